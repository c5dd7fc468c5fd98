//! What a task tells the engine.

use std::pin::Pin;

use super::Demands;
use crate::{Transfer, compiled::Spin, config::CoreId, fault::Line, sync::Message};

/// A task's code.
pub(crate) struct TaskCode<'a> {
    pub id: usize,
    pub future: Pin<Box<dyn Future<Output = ()> + 'a>>,
}

/// Something that a task did.
pub(crate) enum Action {
    /// Operations that take `cycles` if the memories can meet their `demands`.
    Work {
        cycles: u64,
        demands: Demands,
    },
    Start {
        ticket: usize,
        transfer: Box<Transfer>,
    },
    Spawn(CoreId, TaskCode<'static>),
    Unlock(usize, Line),
    Wait(Wait, Line),
}

/// What a task is waiting for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Wait {
    Nothing,
    /// Compiled code lets the others catch up. It says whether it has written memory since its last
    /// wait, and whether it is known to be in a loop that it cannot leave by itself.
    Turn {
        has_written: bool,
        spin: Option<Spin>,
    },
    /// The end of the whole run, whatever else is under way.
    Exit,
    /// Another look at a flag, the element `index` of a buffer allocated at this line.
    Flag {
        buffer: Line,
        index: usize,
    },
    Transfer(usize),
    Task(usize, CoreId),
    Lock(usize),
    Send(usize, Message),
    Receive(usize),
}
