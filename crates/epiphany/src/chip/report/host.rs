//! What a host does that the board cannot see for itself, and that the checker needs to know.

use corefield_observe::Frame;

use crate::{
    Board, Error,
    watch::{Agent, check::Checker},
};

#[doc(hidden)]
impl Board {
    pub(in crate::chip) fn tell_checker(&self, tell: impl FnOnce(&mut Checker)) {
        if let Some(watchers) = &self.watchers {
            watchers.borrow_mut().checker.as_mut().map(tell);
        }
    }

    /// The host has read or written memory through [`Board::memory_fd`].
    pub fn note_host_copy(&self, address: u32, len: u32, is_write: bool) {
        if self.is_memory(address, len as usize) {
            self.tell_checker(|checker| match is_write {
                true => checker.host_copied(self, address, len),
                false => checker.host_reads(self, address, len),
            });
        }
    }

    /// The host's next accesses are made at this place in its program.
    pub fn note_host_caller(&self, backtrace: &[Frame]) {
        self.tell_checker(|checker| checker.host_calls_from(backtrace));
    }

    /// The host has woken from a sleep.
    pub fn note_host_sleep(&self) {
        self.tell_checker(Checker::host_slept);
    }

    /// From now on the host may read and write memory without saying so.
    pub fn note_host_pointers(&self) {
        self.tell_checker(Checker::host_uses_pointers);
    }

    /// [`Board::read`] for the board's own housekeeping, which is no party to a race.
    pub fn read_as_system(&mut self, address: u32, bytes: &mut [u8]) -> Result<(), Error> {
        self.acting_as(Agent::Loader, |board| board.read(address, bytes))
    }

    /// The same for [`Board::write`].
    pub fn write_as_system(&mut self, address: u32, bytes: &[u8]) -> Result<(), Error> {
        self.acting_as(Agent::Loader, |board| board.write(address, bytes))
    }
}
