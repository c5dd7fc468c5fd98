//! The state that tasks, the engine and the host share.

use std::{
    cell::{Cell, RefCell},
    ops::Range,
    rc::Rc,
};

use corefield_observe::{Frame, Observers, Stall};

use super::{Action, Stream, Wait};
use crate::{
    Usage,
    config::{Config, CoreId},
    fault::Line,
    leon::DataCache,
    memory::{Arena, Memory},
    observers::{Cause, Checker, Profiler, Signal},
    sync::Message,
};

/// The state of a chip that outlasts a run.
#[derive(Default)]
pub(crate) struct Hardware {
    pub memory: Memory,
    pub slices: Vec<Arena>,
    /// Each LEON's.
    pub caches: RefCell<Vec<DataCache>>,
    pub streams: RefCell<Vec<Stream>>,
    pub usage: RefCell<Usage>,
    pub observers: Observers<Checker, Profiler>,
    /// The source of `--perturb`'s delays.
    pub jitter: Option<RefCell<fastrand::Rng>>,
}

impl Hardware {
    #[inline(always)]
    pub fn signal(&self, signal: Signal) {
        self.observers.emit(|observer| observer.signal(signal));
    }

    #[inline(always)]
    pub fn stall(&self, core: usize, cause: Cause, location: Line, cycles: Range<u64>) {
        let stall = Stall { core, cause: cause as usize, location, cycles };
        self.observers.emit(|observer| observer.stall(stall.clone()));
    }

    /// Tells of a new buffer, and whether its zeros count as written.
    pub fn note_buffer(&self, addresses: Range<usize>, line: Line, is_written: bool) {
        if let Some(mut checker) = self.observers.checker() {
            checker.allocate(addresses.clone(), line, is_written);
        }
        if let Some(mut profiler) = self.observers.profiler() {
            profiler.allocate(addresses, line);
        }
    }
}

/// Gives the call stack of a task that runs compiled code, innermost frame first.
pub(crate) type CallStack = Rc<dyn Fn() -> Vec<Frame>>;

/// What the tasks of a run share with the engine.
pub(crate) struct Shared {
    pub config: Config,
    pub hardware: Hardware,
    pub time: Cell<u64>,
    /// Counts the moments at which memory may have changed.
    pub changes: Cell<u64>,
    /// For each core that is in compiled code, or that a fault has stopped there.
    pub call_stacks: RefCell<Vec<Option<CallStack>>>,
    /// If the task being polled waits in a passive service, the turn that its wait counts as.
    pub passive: Cell<Option<Wait>>,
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
            changes: Cell::new(0),
            call_stacks: RefCell::new(vec![None; config.leons + config.shaves]),
            passive: Cell::new(None),
            actions: RefCell::default(),
            delivery: Cell::default(),
            // The main program is task 0.
            tasks: Cell::new(1),
            transfers: Cell::new(0),
            mutexes: Cell::new(0),
            mailboxes: Cell::new(0),
        }
    }

    /// Memory may have changed.
    pub fn note_change(&self) {
        self.changes.set(self.changes.get() + 1);
    }

    /// The call stack of a core. It is empty unless that runs compiled code.
    pub fn call_stack(&self, core: CoreId) -> Vec<Frame> {
        let stacks = self.call_stacks.borrow();
        stacks[self.config.position(core)].as_ref().map_or_else(Vec::new, |frames| frames())
    }
}
