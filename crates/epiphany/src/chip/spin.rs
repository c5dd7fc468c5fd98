//! Parking cores that spin.
//!
//! A core spins if a trial run from its present state comes back to exactly that state without
//! having changed anything. Its future is then known until somebody writes what it reads, so it is
//! not executed, and on waking it is charged the whole turns that it would have made.

use super::{Board, node::State};
use crate::{
    engine::{Cause, Limits},
    layout::Place,
    memory::mark,
};

/// The effort between trial runs of a core not known to poll: at first, and at most.
const MIN_INTERVAL: u64 = 1 << 13;
const MAX_INTERVAL: u64 = 1 << 21;
/// The effort of a turn itself, in cycles of translated code.
const TURN_EFFORT: u64 = 512;

/// One turn of a loop that repeats exactly.
#[derive(Clone, Copy, Debug)]
pub(super) struct Spin {
    pub cycles: u64,
    pub instructions: u64,
    /// Whether it uses the mesh. Its traffic is left out while it is parked.
    pub remote: bool,
    /// The backward branch that closes it.
    pub branch: Option<u32>,
    /// The last address that it reads and does not itself write, if it reads any memory.
    pub polled: Option<u32>,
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
}

impl Prober {
    pub fn count_turn(&mut self, cycles: u64) {
        self.effort += cycles + TURN_EFFORT;
    }

    fn take_due(&mut self) -> bool {
        let interval = self.interval.max(MIN_INTERVAL);
        let due = self.effort >= interval;
        if due {
            *self = Self { effort: 0, interval: (2 * interval).min(MAX_INTERVAL) };
        }
        due
    }
}

impl Board {
    /// Parks the core if it is time to look and it spins.
    pub(super) fn try_to_park(&mut self, node: usize) -> bool {
        let this = &mut self.nodes[node];
        let thorough = this.prober.take_due();
        let known_to_poll = matches!(this.state, State::Polling);
        if !(thorough || known_to_poll)
            || !this.core.cpu.is_active()
            || this.core.cpu.timers_watch_instructions()
        {
            return false;
        }
        let mut watches = Vec::new();
        let Some(spin) = self.trial_run(node, thorough.then_some(&mut watches)) else {
            return false;
        };
        for watch in &watches {
            if let Some(Place::Sram { node, offset }) =
                self.layout.place(watch.address, watch.len.into())
            {
                self.nodes[node].core.view.local.set_mark(
                    offset,
                    watch.len.into(),
                    mark::WATCHED,
                    true,
                );
            }
        }
        self.watches.append(&mut watches);
        self.nodes[node].state = State::Parked(spin);
        if thorough {
            self.nodes[node].prober = Prober::default();
        }
        if let Some(branch) = spin.branch.filter(|_| !spin.remote && !known_to_poll)
            && self.engine.learn_poll(branch, &self.nodes[node].core.view)
        {
            self.engine.forget(branch, self.nodes.iter_mut().map(|node| &mut node.core));
        }
        true
    }

    /// Wakes a parked core, with the state that it would have reached by now.
    pub(super) fn unpark(&mut self, node: usize) {
        let State::Parked(spin) = self.nodes[node].state else {
            return;
        };
        self.nodes[node].state = State::Ready;
        let cpu = &mut self.nodes[node].core.cpu;
        let behind = self.now.saturating_sub(cpu.cycle);
        // Transactions cannot be sent in the past, so a remote spin ends on a whole turn.
        let turns = if spin.remote { behind.div_ceil(spin.cycles) } else { behind / spin.cycles };
        let (pc, from) = (spin.branch.unwrap_or(cpu.pc), cpu.cycle);
        cpu.cycle += turns * spin.cycles;
        cpu.instructions += turns * spin.instructions;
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
}
