//! What a host does that the board cannot see for itself, and that its observers need to know.

use corefield_observe::Frame;

use crate::{
    Board, Error,
    observers::{Agent, Checker},
};

#[doc(hidden)]
impl Board {
    /// The host has been loading a program from cycle `start` until now.
    pub fn note_loading(&self, start: u64) {
        self.with_profiler(|profiler| profiler.note_loading(start));
    }

    /// The profile leaves out all that has happened so far.
    pub fn restart_profile(&mut self) {
        // This charges the waiting cores for their time up to now.
        self.notice_external_writes();
        self.with_profiler(|profiler| profiler.restart(self.totals().links, self.tallies()));
    }

    /// The profile leaves out all that happens from now on.
    pub fn end_profile(&self) {
        self.with_profiler(|profiler| profiler.end(self.totals(), self.tallies()));
    }

    /// Reads memory at a global address with no effect at all. False if it is not all one memory.
    pub fn peek_memory(&self, address: u32, bytes: &mut [u8]) -> bool {
        self.peek(address, bytes)
    }

    /// The name of the program that was last loaded on the core with this id.
    pub fn program_name(&self, id: u32) -> Option<&str> {
        Some(self.program(self.layout.node(id)?)?.name())
    }

    /// The host has read or written memory through [`Board::memory_fd`].
    pub fn note_host_copy(&self, address: u32, len: u32, is_write: bool) {
        if self.is_memory(address, len as usize) {
            self.with_checker(|checker| match is_write {
                true => checker.host_copied(address, len),
                false => checker.host_reads(address, len),
            });
        }
    }

    /// The host's next accesses are made at this place in its program.
    pub fn note_host_caller(&self, backtrace: &[Frame]) {
        self.with_checker(|checker| checker.host_calls_from(backtrace));
    }

    /// The host has woken from a sleep.
    pub fn note_host_sleep(&self) {
        self.with_checker(Checker::host_slept);
    }

    /// From now on the host may read and write memory without saying so.
    pub fn note_host_pointers(&self) {
        self.with_checker(Checker::host_uses_pointers);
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
