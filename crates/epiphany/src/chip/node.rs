//! One node of the mesh: a core, its DMA channels, and the transactions on their way to it.

use std::collections::{BTreeMap, VecDeque};

use super::{
    NEVER,
    dma::Channel,
    fetch::Prefetch,
    pace::Pace,
    spin::{Prober, Spin},
    transaction::Transaction,
    writers::Writers,
};
use crate::{
    Program,
    cpu::{Cpu, registers},
    engine::{Core, FetchBuffer, Installed, Outbox, View, interpreter::Request},
    memory::{Ram, mark},
    watch::{Agent, Origin},
};

/// The size of the pages that MEMPROTECT guards.
const PAGE_BYTES: u32 = 0x1000;

#[derive(Clone, Copy, Debug)]
pub(super) enum State {
    /// Executing, or idle.
    Ready,
    /// About to go round a polling loop again.
    Polling,
    /// The node's `asking` instruction reaches the board at the core's present cycle.
    Requesting(Request),
    /// Stalled since cycle `since` until a load's reply comes.
    Waiting { rd: u8, size: u8, since: u64 },
    /// In a loop that repeats exactly, and so not executed until something changes.
    Parked(Spin),
}

/// Why a core is not executing, whatever its [`State`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Halt {
    /// By DEBUGCMD, a breakpoint or a fault.
    Debug,
    Exited(i32),
    Reset,
}

pub(super) struct Node {
    pub core: Core,
    pub state: State,
    /// The instruction that last needed the board.
    pub asking: Origin,
    pub halt: Option<Halt>,
    /// In order of arrival, and among equals of sending.
    pub inbox: VecDeque<(u64, Transaction)>,
    pub dma: [Channel; 2],
    /// The registers that hold whatever was written to them.
    pub registers: BTreeMap<u32, u32>,
    /// While a parked core waits on the channels' statuses, what they were.
    pub dma_watched: Option<[u32; 2]>,
    pub pace: Pace,
    pub prober: Prober,
    /// The cycle at which the core last executed an instruction.
    pub last_active: u64,
    pub prefetch: Prefetch,
    pub program: Option<Program>,
    pub writers: Writers,
}

impl Node {
    pub fn new(id: u32, local: Ram, flat: Option<Ram>, outbox: Outbox) -> Self {
        let view =
            View { local, flat, fetched: FetchBuffer::default(), code_changed: false, outbox };
        Self {
            core: Core {
                cpu: Cpu::new(id),
                view,
                code: Installed::default(),
                bad_loop_seen: false,
                tally: None,
            },
            asking: Origin { agent: Agent::Host, pc: 0, cycle: 0 },
            writers: Writers::default(),
            state: State::Ready,
            halt: None,
            inbox: VecDeque::new(),
            dma: Default::default(),
            registers: BTreeMap::new(),
            dma_watched: None,
            pace: Pace::default(),
            prober: Prober::default(),
            last_active: 0,
            prefetch: Prefetch::default(),
            program: None,
        }
    }

    pub fn register(&self, offset: u32) -> u32 {
        self.registers.get(&offset).copied().unwrap_or(0)
    }

    pub fn dma_statuses(&self) -> [u32; 2] {
        self.dma.each_ref().map(|channel| channel.read(registers::DMA_STATUS[0] % 32))
    }

    /// When the core next has something to do.
    #[inline]
    pub fn core_time(&self) -> u64 {
        if let Some(time) = self.core.view.outbox.time() {
            return time;
        }
        let cpu = &self.core.cpu;
        match self.state {
            State::Requesting(_) => cpu.cycle,
            _ if self.halt.is_some() => NEVER,
            State::Waiting { .. } => NEVER,
            State::Parked(_) => cpu.timer_deadline(!cpu.imask),
            _ if cpu.is_active() || cpu.interrupt_due() => cpu.cycle,
            _ => cpu.timer_deadline(cpu.open_interrupts()),
        }
    }

    #[inline]
    pub fn inbox_time(&self) -> u64 {
        self.inbox.front().map_or(NEVER, |&(time, _)| time)
    }

    #[inline]
    pub fn next_time(&self) -> u64 {
        self.inbox_time().min(self.dma[0].time).min(self.dma[1].time).min(self.core_time())
    }

    /// Sets MEMPROTECT, and marks the pages that it guards.
    pub fn protect(&mut self, pages: u32) {
        let changed = pages ^ self.registers.insert(registers::MEMPROTECT, pages).unwrap_or(0);
        let local = &self.core.view.local;
        for page in (0..8).filter(|page| changed >> page & 1 != 0 && page * PAGE_BYTES < local.size)
        {
            local.set_mark(
                page * PAGE_BYTES,
                PAGE_BYTES as usize,
                mark::PROTECTED,
                pages >> page & 1 != 0,
            );
        }
    }

    /// Resets the core and its DMA. Memory and the general registers stay.
    pub fn reset(&mut self) {
        self.core.cpu.reset();
        (self.core.view.fetched, self.prefetch) = Default::default();
        self.core.view.outbox.clear();
        self.pace = Pace::default();
        self.protect(0);
        self.registers.clear();
        self.inbox.retain(|(_, transaction)| !matches!(transaction, Transaction::Reply(_)));
        (self.state, self.halt, self.dma, self.prober) =
            (State::Ready, None, Default::default(), Prober::default());
    }
}
