//! The state that tasks, the engine and the host share.

use std::{
    cell::{Cell, RefCell, RefMut},
    ops::Range,
};

use super::{Action, Stream};
use crate::{
    Usage,
    config::Config,
    fault::Line,
    memory::{Arena, Memory},
    sync::Message,
    watch::{Checker, Recorder},
};

/// The state of a chip that outlasts a run.
#[derive(Default)]
pub(crate) struct Hardware {
    pub memory: Memory,
    pub slices: Vec<Arena>,
    pub streams: RefCell<Vec<Stream>>,
    pub usage: RefCell<Usage>,
    pub checker: Option<Box<RefCell<Checker>>>,
    pub recorder: Option<Box<RefCell<Recorder>>>,
    /// The source of `--perturb`'s delays.
    pub jitter: Option<RefCell<fastrand::Rng>>,
}

impl Hardware {
    #[inline]
    pub fn checker(&self) -> Option<RefMut<'_, Checker>> {
        self.checker.as_ref().map(|checker| checker.borrow_mut())
    }

    #[inline]
    pub fn recorder(&self) -> Option<RefMut<'_, Recorder>> {
        self.recorder.as_ref().map(|recorder| recorder.borrow_mut())
    }

    /// Tells of a new buffer, and whether its zeros count as written.
    pub fn note_buffer(&self, addresses: Range<usize>, line: Line, is_written: bool) {
        if let Some(mut checker) = self.checker() {
            checker.allocate(addresses.clone(), line, is_written);
        }
        if let Some(mut recorder) = self.recorder() {
            recorder.allocate(addresses, line);
        }
    }
}

/// What the tasks of a run share with the engine.
pub(crate) struct Shared {
    pub config: Config,
    pub hardware: Hardware,
    pub time: Cell<u64>,
    /// The actions of the task being polled.
    pub actions: RefCell<Vec<Action>>,
    /// The last message that the task being polled received.
    pub delivery: Cell<Message>,
    /// How many of each have been numbered so far.
    pub tasks: Cell<usize>,
    pub transfers: Cell<usize>,
    pub mutexes: Cell<usize>,
    pub mailboxes: Cell<usize>,
}

impl Shared {
    pub fn new(config: Config, hardware: Hardware, time: u64) -> Self {
        Self {
            config,
            hardware,
            time: Cell::new(time),
            actions: RefCell::default(),
            delivery: Cell::default(),
            // The main program is task 0.
            tasks: Cell::new(1),
            transfers: Cell::new(0),
            mutexes: Cell::new(0),
            mailboxes: Cell::new(0),
        }
    }
}
