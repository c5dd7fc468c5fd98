//! Mutexes and mailboxes, by their numbers.

use std::cell::RefCell;

use corefield_myriad::{Fault, FaultKind, Leon, Mailbox, Mutex};

use crate::Core;

const MAILBOXES: usize = 64;

#[derive(Default)]
pub(super) struct State {
    mutex_count: usize,
    mutexes: RefCell<Vec<Mutex>>,
    mailboxes: RefCell<Vec<Mailbox<u32>>>,
}

impl State {
    pub fn new(mutex_count: usize) -> Self {
        Self { mutex_count, ..Self::default() }
    }

    pub fn claim(&self, leon: &mut Leon) {
        self.mutexes.replace((0..self.mutex_count).map(|_| leon.mutex()).collect());
        self.mailboxes.replace((0..MAILBOXES).map(|_| leon.mailbox()).collect());
    }

    /// One of the program's own mutexes, which are all of the chip's but the last.
    pub fn mutex(&self, core: &Core, number: u32) -> Result<Mutex, Fault> {
        let count = self.mutex_count.saturating_sub(1);
        self.mutexes.borrow()[..count].get(number as usize).copied().ok_or_else(|| {
            let problem = format!(
                "there is no mutex {number}: a program has {count}, which is `sync.mutexes` less one \
                 for the C library"
            );
            core.fault(FaultKind::Misuse, problem)
        })
    }

    /// The mutex of the C library and of atomic operations.
    pub fn library_mutex(&self, core: &Core) -> Result<Mutex, Fault> {
        let missing =
            || core.fault(FaultKind::Misuse, "the C library needs a mutex (`sync.mutexes`)");
        self.mutexes.borrow().last().copied().ok_or_else(missing)
    }

    pub fn mailbox(&self, core: &Core, number: u32) -> Result<Mailbox<u32>, Fault> {
        self.mailboxes.borrow().get(number as usize).copied().ok_or_else(|| {
            let problem = format!("there is no mailbox {number}: a program has {MAILBOXES}");
            core.fault(FaultKind::Misuse, problem)
        })
    }
}
