//! The time that passes for a core while it does not execute: stalled, parked, idle or halted.

use super::{State, Tile};
use crate::{
    cpu::{pipeline::Pipeline, registers::DMA_STATUS, timers::Event},
    engine::{Cause, interpreter::Request, spin::Spin},
    layout::OFFSET_MASK,
};

/// How often a core loads one remote address before it is tried. Until then its requests really
/// cross the mesh and get in others' way.
const REPEATS: u32 = 16;
/// The accesses beyond the core between trials for any other reason: at first, and at most.
const MIN_INTERVAL: u32 = 1 << 5;
const MAX_INTERVAL: u32 = 1 << 13;

/// Cycles that the board has added to a core's clock, and the instruction that they count for.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub(in crate::chip) struct Wait {
    pub pc: u32,
    pub cause: Cause,
    pub from: u64,
    pub to: u64,
}

/// The loop of a parked core.
#[derive(Clone, Copy, Debug)]
pub(in crate::chip) struct Parked {
    pub spin: Spin,
    /// If it reaches beyond the core: the request with which a turn starts, and the cycles until
    /// that reads. Its traffic is left out while it is parked.
    pub request: Option<(Request, u64)>,
}

/// The line that a core has asked for ahead of need. Its route is booked only when the core next
/// needs a line, which spares the board an event.
#[derive(Clone, Copy, Debug, Default)]
pub(in crate::chip) struct Prefetch {
    pub address: u32,
    /// When it was asked for, if there has been any.
    pub since: Option<u64>,
    /// The cycles since then for which loads have held up the core.
    pub load_stalls: u64,
}

/// Decides at which of its accesses beyond the core a core is tried, to see whether it polls.
pub(in crate::chip) struct FarPolls {
    /// The accesses until the next occasional trial, and those between the last two.
    left: u32,
    interval: u32,
    /// The instruction and address of the last load, and how often it has repeated.
    load: (u32, u32),
    repeats: u32,
}

impl Default for FarPolls {
    fn default() -> Self {
        Self { left: MIN_INTERVAL, interval: MIN_INTERVAL, load: (0, 0), repeats: 0 }
    }
}

impl FarPolls {
    /// Counts the request of the instruction at `pc`, and says whether it is time for a trial.
    #[inline]
    pub fn count(&mut self, pc: u32, request: Request) -> bool {
        let repeats = match request {
            Request::Load { address, .. } | Request::TestSet { address, .. } => {
                self.repeats_load(pc, address)
            }
            Request::Store { .. } | Request::Fetch(_) => false,
            _ => return false,
        };
        if !self.is_due_at_store() {
            return repeats;
        }
        self.interval = (2 * self.interval).min(MAX_INTERVAL);
        self.left = self.interval;
        true
    }

    /// Counts a store, unless it is time for a trial. Then it must be counted as a request.
    #[inline]
    pub fn is_due_at_store(&mut self) -> bool {
        self.left.checked_sub(1).map(|left| self.left = left).is_none()
    }

    fn repeats_load(&mut self, pc: u32, address: u32) -> bool {
        self.repeats = if self.load == (pc, address) { self.repeats.wrapping_add(1) } else { 0 };
        self.load = (pc, address);
        let least = if DMA_STATUS.contains(&(address & OFFSET_MASK)) { 1 } else { REPEATS };
        self.repeats >= least && self.repeats.is_power_of_two()
    }

    pub fn parked(&mut self) {
        (self.left, self.repeats) = (self.interval, 0);
    }
}

impl Tile {
    /// Holds the core up from cycle `since` to the later cycle `until`. The read mesh takes
    /// `read_interval` cycles to accept a load.
    #[inline]
    pub fn stall(&mut self, since: u64, until: u64, cause: Cause, read_interval: u64) -> Wait {
        let (cpu, cycles) = (&mut self.core.cpu, until - since);
        let from = cpu.cycle;
        (cpu.cycle, cpu.pipeline) = (from.max(until), Pipeline::default());
        self.last_active = cpu.cycle;
        match cause {
            Cause::ExternalFetch => cpu.count(Event::ExternalFetchStall, cycles),
            Cause::RemoteLoad => {
                self.prefetch.load_stalls += cycles;
                if cpu.timers_watch_instructions() {
                    // The load waits in E1 for the read mesh to take it, and the instruction
                    // after it waits in RA throughout.
                    cpu.count(Event::LoadStall, cycles.min(read_interval));
                    cpu.count(Event::RegisterStall, cycles);
                    cpu.count(Event::ExternalLoadStall, cycles);
                }
            }
            _ => {}
        }
        Wait { pc: self.asking.pc, cause, from, to: until }
    }

    /// Wakes a parked core, and charges it the whole turns that it would have made by `horizon`.
    ///
    /// A loop within the core is left just short of that, and has part of a turn yet to run. One
    /// that reaches further cannot read in the past, so it is left at the start of its next turn.
    /// With `to_read`, that is the first turn whose read is still to come.
    pub fn unpark(&mut self, parked: &Parked, horizon: u64, to_read: bool) -> Wait {
        let (Parked { spin, request }, cpu) = (parked, &mut self.core.cpu);
        let turns = match *request {
            None => horizon.saturating_sub(cpu.cycle) / spin.cycles,
            Some((_, lead)) => {
                let next = cpu.cycle + if to_read { lead } else { 0 };
                horizon.saturating_sub(next).div_ceil(spin.cycles)
            }
        };
        self.state = request.map_or(State::Ready, |(request, _)| State::Requesting(request));
        let (pc, from) = (spin.branch.unwrap_or(cpu.pc), cpu.cycle);
        cpu.cycle += turns * spin.cycles;
        cpu.instructions += turns * spin.instructions;
        self.skipped_instructions += turns * spin.instructions;
        Wait { pc, cause: Cause::Polling, from, to: cpu.cycle }
    }

    /// Brings the clock of a core that is not executing up to `horizon`, and any core's timers up to
    /// its clock.
    pub fn rest_until(&mut self, horizon: u64) -> Wait {
        let is_running = self.is_running();
        let cpu = &mut self.core.cpu;
        let (from, rests) = (cpu.cycle, self.halt.is_some() || !cpu.is_active());
        let (pc, cause) = match self.state {
            State::Waiting { .. } => (self.asking.pc, Cause::RemoteLoad),
            // It is behind only if a host has changed what it polled without a call. It then left
            // its loop in the turn that it was making up, and cannot act in the past.
            _ if is_running => (cpu.pc, Cause::Polling),
            _ => (cpu.pc, Cause::Idle),
        };
        if rests || cause != Cause::Idle {
            cpu.cycle = from.max(horizon);
        }
        cpu.update_timers();
        Wait { pc, cause, from, to: cpu.cycle }
    }
}
