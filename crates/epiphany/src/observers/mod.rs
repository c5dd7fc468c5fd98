//! The Epiphany's checker and profiler. They are given events, the programs and a read-only view of
//! memory, and never the board, so an observed run takes the same cycles as a plain one.

mod check;
mod memory;
mod profile;

pub(crate) use check::Checker;
use corefield_observe::Observer;
pub(crate) use corefield_observe::{AccessKind, Agent, Signal, Transfer};
pub(crate) use memory::MemoryView;
pub(crate) use profile::{ChipTotals, IDLE, Profiler, link_ends};

use crate::{
    Program,
    engine::{LogEntry, Tally},
};

/// The DMA channels of a node. As an engine, a channel has the number `CHANNELS * node + channel`.
pub(crate) const CHANNELS: usize = 2;

/// Where an access or a transaction comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Origin {
    pub agent: Agent,
    /// The instruction, for a core. For a DMA channel, the global address that it copies from.
    pub pc: u32,
    /// For a core, the cycle of the instruction's [`LogEntry`]. For the others, when they set out.
    pub cycle: u64,
}

/// The events that only the Epiphany has. In the common ones a location is an [`Origin::pc`], and
/// accesses are those that go through the board. A TESTSET that finds zero is a read and a write.
///
/// A core's log comes before the events that it causes, and before any later event at its tile.
pub(crate) trait CoreObserver: Observer<u32> {
    /// The next event happens in this cycle.
    fn clock(&mut self, _now: u64) {}
    /// A core has made these accesses and jumps.
    fn executed(&mut self, _node: usize, _log: &[LogEntry]) {}
    /// `reader` is about to read a register of a core that is not running.
    fn found_stopped(&mut self, _reader: Agent, _node: usize) {}
    /// A core and its DMA have been reset.
    fn reset(&mut self, _node: usize) {}
    /// A program is about to replace the core's present one, whose tally this is.
    fn loading(&mut self, _node: usize, _: &Program, _: &Tally) {}
    /// The program is in memory.
    fn loaded(&mut self, _node: usize) {}
    /// The host may have written anything, through a mapped pointer.
    fn unseen_writes(&mut self) {}
}
