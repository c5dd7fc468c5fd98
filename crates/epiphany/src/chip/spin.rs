//! Parking cores that spin.
//!
//! A core spins if a trial run from its present state comes back to exactly that state without
//! having changed anything. Its future is then known until somebody writes what it reads, so it is
//! not executed, and on waking it is charged the whole turns that it would have made.

use super::{Board, node::State};
use crate::{
    cpu::registers::DMA_STATUS,
    engine::{Cause, Limits, interpreter::Request},
    layout::{OFFSET_MASK, Place},
    memory::mark,
};

/// The effort between trial runs of a core not known to poll: at first, and at most.
const MIN_INTERVAL: u64 = 1 << 13;
const MAX_INTERVAL: u64 = 1 << 21;
/// The effort of a trip to the board, in cycles of translated code.
const STOP_EFFORT: u64 = 256;
/// How often a core loads one remote address before it is tried. Until then its requests really
/// cross the mesh and get in others' way.
const REPEATS: u32 = 16;

/// One turn of a loop that repeats exactly.
#[derive(Clone, Copy, Debug)]
pub(super) struct Spin {
    pub cycles: u64,
    pub instructions: u64,
    /// Whether it reaches beyond the core. Its traffic is left out while it is parked.
    pub remote: bool,
    /// The request with which a turn starts, if it does, and the cycles until that reads.
    pub request: Option<(Request, u64)>,
    /// The backward branch that closes it.
    pub branch: Option<u32>,
    /// The last address that it reads and does not itself write, if it reads any memory.
    pub polled: Option<u32>,
    pub footprint: Footprint,
}

/// Covers the code and data that a loop uses in near memory, and a little more.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Footprint {
    /// A bit for each 8 bytes, and one for each 512, both going round.
    lines: u64,
    pages: u64,
}

impl Footprint {
    #[inline]
    fn of(address: u32, len: usize) -> Self {
        let bits = |shift: u32| {
            let (first, last) = (
                u64::from(address) >> shift,
                (u64::from(address) + len.max(1) as u64 - 1) >> shift,
            );
            (u64::MAX >> 63u64.saturating_sub(last - first)).rotate_left(first as u32)
        };
        Self { lines: bits(3), pages: bits(9) }
    }

    #[inline]
    pub fn add(&mut self, address: u32, len: u8) {
        let item = Self::of(address, len.into());
        (self.lines, self.pages) = (self.lines | item.lines, self.pages | item.pages);
    }

    /// [`Footprint::touches`] for an aligned item.
    #[inline]
    pub fn holds(&self, address: u32) -> bool {
        self.pages.rotate_right(address >> 9) & self.lines.rotate_right(address >> 3) & 1 != 0
    }

    #[inline]
    pub fn touches(&self, address: u32, len: usize) -> bool {
        let item = Self::of(address, len);
        self.pages & item.pages != 0 && self.lines & item.lines != 0
    }
}

/// The parked core of `node` reads `len` bytes at a global address.
pub(super) struct Watch {
    pub node: usize,
    pub address: u32,
    pub len: u8,
}

/// Spaces trial runs so that they cost a small part of the time spent executing.
#[derive(Default)]
pub(super) struct Prober {
    effort: u64,
    interval: u64,
    /// The instruction and address of the last load beyond the core, and how often it has repeated.
    load: (u32, u32),
    repeats: u32,
}

impl Prober {
    #[inline]
    pub fn count_turn(&mut self, cycles: u64, stopped_early: bool) {
        self.effort += cycles + if stopped_early { STOP_EFFORT } else { 0 };
    }

    #[inline]
    fn take_due(&mut self) -> bool {
        let interval = self.interval.max(MIN_INTERVAL);
        let due = self.effort >= interval;
        if due {
            (self.effort, self.interval) = (0, (2 * interval).min(MAX_INTERVAL));
        }
        due
    }

    /// Counts a load, and says whether it is time for a trial.
    fn repeats_load(&mut self, pc: u32, address: u32) -> bool {
        self.repeats = if self.load == (pc, address) { self.repeats.wrapping_add(1) } else { 0 };
        self.load = (pc, address);
        let least = if DMA_STATUS.contains(&(address & OFFSET_MASK)) { 1 } else { REPEATS };
        self.repeats >= least && self.repeats.is_power_of_two()
    }
}

impl Board {
    /// Parks the core if it is time to look and it spins.
    #[inline]
    pub(super) fn try_to_park(&mut self, node: usize) -> bool {
        let this = &mut self.nodes[node];
        let (thorough, known_to_poll) =
            (this.prober.take_due(), matches!(this.state, State::Polling));
        if !(thorough || known_to_poll) {
            return false;
        }
        let Some(spin) = self.park(node, thorough, None) else {
            return false;
        };
        if let Some(branch) = spin.branch.filter(|_| !spin.remote && !known_to_poll) {
            self.nodes[node].prober = Prober::default();
            self.longest_poll = self.longest_poll.max(spin.instructions);
            if self.engine.learn_poll(branch, &self.nodes[node].core.view) {
                self.engine.forget(branch, self.nodes.iter_mut().map(|node| &mut node.core));
                // Their engines do not know of it.
                self.batches.crew = None;
            }
        }
        true
    }

    /// Parks the core in place of serving `request`, if that is a load on which it spins.
    #[inline]
    pub(super) fn try_to_park_at(&mut self, node: usize, request: Request) -> bool {
        let (Request::Load { address, .. } | Request::TestSet { address, .. }) = request else {
            return false;
        };
        let this = &mut self.nodes[node];
        this.halt.is_none()
            && this.prober.repeats_load(this.asking.pc, address)
            && self.park(node, true, Some(request)).is_some()
    }

    /// Parks the core if it spins, which it may do on what lies `afar`.
    fn park(&mut self, node: usize, afar: bool, request: Option<Request>) -> Option<Spin> {
        let cpu = &self.nodes[node].core.cpu;
        if !cpu.is_active() || cpu.timers_watch_instructions() {
            return None;
        }
        let mut watches = Vec::new();
        let spin = self.trial_run(node, afar.then_some(&mut watches), request)?;
        for watch in &watches {
            match self.layout.place(watch.address, watch.len.into()) {
                Some(Place::Sram { node, offset }) => {
                    self.nodes[node].core.view.local.set_mark(
                        offset,
                        watch.len.into(),
                        mark::WATCHED,
                        true,
                    );
                }
                Some(Place::Register { node, .. }) => {
                    self.nodes[node].dma_watched = Some(self.nodes[node].dma_statuses())
                }
                _ => {}
            }
        }
        if spin.remote {
            let prober = &mut self.nodes[node].prober;
            (prober.effort, prober.repeats) = (0, 0);
        }
        self.watches.append(&mut watches);
        self.nodes[node].state = State::Parked(spin);
        Some(spin)
    }

    /// Wakes a parked core, with the state that it would have reached by now.
    #[inline]
    pub(super) fn unpark(&mut self, node: usize) {
        if let State::Parked(spin) = self.nodes[node].state {
            self.resume(node, &spin);
        }
    }

    fn resume(&mut self, node: usize, spin: &Spin) {
        let this = &mut self.nodes[node];
        this.state = spin.request.map_or(State::Ready, |(request, _)| State::Requesting(request));
        let cpu = &mut this.core.cpu;
        let behind = self.now.saturating_sub(cpu.cycle + spin.request.map_or(0, |(_, lead)| lead));
        // Nothing can be read in the past, so a remote spin ends on a whole turn.
        let turns = if spin.remote { behind.div_ceil(spin.cycles) } else { behind / spin.cycles };
        let (pc, from) = (spin.branch.unwrap_or(cpu.pc), cpu.cycle);
        cpu.cycle += turns * spin.cycles;
        cpu.instructions += turns * spin.instructions;
        self.skipped_instructions += turns * spin.instructions;
        self.account(node, pc, Cause::Polling, from, from + turns * spin.cycles);
        if spin.remote {
            self.watches.retain(|watch| watch.node != node);
        }
        while self.nodes[node].core.cpu.cycle < self.now
            && self.nodes[node].core.cpu.is_active()
            && self.ending.is_none()
            && matches!(self.nodes[node].state, State::Ready | State::Polling)
        {
            self.execute(node, Limits::exactly(self.now));
        }
    }

    /// Wakes the cores that wait on any of `len` bytes at a global address.
    pub(super) fn wake_watchers(&mut self, address: u32, len: usize) {
        let (start, end) = (address as usize, address as usize + len);
        let touched = |watch: &&Watch| {
            (watch.address as usize) < end
                && start < watch.address as usize + usize::from(watch.len)
        };
        while let Some(&Watch { node, .. }) = self.watches.iter().find(touched) {
            self.unpark(node);
            self.reschedule(node);
        }
    }

    /// Wakes the cores that wait on the status of a node's DMA, if that has changed.
    pub(super) fn wake_dma_watchers(&mut self, node: usize) {
        let this = &mut self.nodes[node];
        if this.dma_watched != Some(this.dma_statuses()) {
            this.dma_watched = None;
            DMA_STATUS
                .into_iter()
                .for_each(|offset| self.wake_watchers(self.address_of(node, offset), 4));
        }
    }
}
