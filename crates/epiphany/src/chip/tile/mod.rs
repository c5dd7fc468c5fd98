//! A tile: a core, its memory, its DMA channels and the registers around them.
//!
//! A tile owns this state, and knows no other tile. The board hands it the messages that arrive,
//! and carries out the requests of its core.

mod banks;
pub(super) mod dma;
mod registers;
mod rollback;
mod waiting;
mod writers;

use std::{collections::BTreeMap, ops::Range};

use banks::Banks;
use dma::Channel;
use rollback::History;
pub(super) use waiting::{FarPolls, Parked, Prefetch, Wait};
pub(super) use writers::{Writers, Written};

use super::{NEVER, bursts::Bursts};
use crate::{
    Program,
    chip::Probe,
    cpu::{
        pipeline::Timing,
        registers::{DMA_STATUS, MEMSTATUS, interrupt},
    },
    engine::{Core, Engine, Limits, SpinTrials, Stop, interpreter::Request},
    memory::{Ram, WordTable, mark},
    observers::{Agent, Origin},
};

/// The bit of MEMSTATUS that records a write to a protected page.
const PROTECTION_FAULT: u32 = 1 << 2;

#[derive(Clone, Copy, Debug)]
#[repr(u8)]
pub(super) enum State {
    /// Executing, or idle.
    Ready,
    /// The tile's `asking` instruction reaches the board at the core's present cycle.
    Requesting(Request),
    /// Stalled since cycle `since` until a load's reply comes.
    Waiting { rd: u8, size: u8, since: u64 },
    /// In a loop that repeats exactly, and so not executed until something changes.
    Parked(Parked),
}

/// Why a core is not executing, whatever its [`State`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Halt {
    /// By DEBUGCMD, a breakpoint or a fault.
    Debug,
    Exited(i32),
    Reset,
}

pub(super) struct Tile {
    /// Its number, counted row by row.
    pub node: usize,
    pub core: Core,
    pub state: State,
    /// The instruction that last needed the board.
    pub asking: Origin,
    pub halt: Option<Halt>,
    /// The cycle at which the core last executed an instruction.
    pub last_active: u64,
    /// The instructions that the core has been charged while it was parked.
    pub skipped_instructions: u64,
    pub dma: [Channel; 2],
    /// The registers that hold whatever was written to them.
    pub registers: BTreeMap<u32, u32>,
    /// While a parked core waits on the channels' statuses, what they were.
    pub dma_watched: Option<[u32; 2]>,
    pub far_polls: FarPolls,
    /// The core's count of instructions when it was last reset or loaded.
    pub instructions_at_reset: u64,
    pub prefetch: Prefetch,
    pub program: Option<Program>,
    pub writers: Writers,
    pub banks: Banks,
    pub bursts: Bursts,
    history: History,
}

impl Tile {
    pub fn new(node: usize, core: Core, timing: &Timing) -> Self {
        Self {
            node,
            core,
            state: State::Ready,
            asking: Origin { agent: Agent::Host, pc: 0, cycle: 0 },
            halt: None,
            last_active: 0,
            skipped_instructions: 0,
            dma: Default::default(),
            registers: BTreeMap::new(),
            dma_watched: None,
            far_polls: FarPolls::default(),
            instructions_at_reset: 0,
            prefetch: Prefetch::default(),
            program: None,
            writers: Writers::default(),
            banks: Banks::new(timing),
            bursts: Bursts::default(),
            history: History::default(),
        }
    }

    #[inline]
    pub fn memory(&self) -> &Ram {
        &self.core.view.local
    }

    #[inline]
    pub fn dma_statuses(&self) -> [u32; 2] {
        self.dma.each_ref().map(|channel| channel.read(DMA_STATUS[0] % 32))
    }

    /// When the core next has something to do.
    #[inline(always)]
    pub fn core_time(&self) -> u64 {
        self.core.view.outbox.next().map_or_else(|| self.time_without_outbox(), |store| store.cycle)
    }

    #[inline]
    fn time_without_outbox(&self) -> u64 {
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

    /// Whether the core can go on executing.
    #[inline]
    pub fn is_running(&self) -> bool {
        matches!(self.state, State::Ready) && self.halt.is_none() && self.core.cpu.is_active()
    }

    /// Whether the core is neither idle nor halted at cycle `now`, even if it has run past that.
    #[inline]
    pub fn is_awake_at(&self, now: u64) -> bool {
        self.halt.is_none() && (self.core.cpu.is_active() || self.last_active > now)
    }

    /// Whether the core has executed BKPT or MBKPT, and is about to halt.
    #[inline]
    pub fn is_at_bkpt(&self) -> bool {
        matches!(self.state, State::Requesting(Request::Breakpoint | Request::BreakpointAll))
    }

    /// Whether it is at one of those, or has come to one of the debugger's breakpoints.
    #[inline]
    pub fn is_at_breakpoint(&self) -> bool {
        self.is_at_bkpt() || self.is_running() && self.core.view.has_breakpoint(self.core.cpu.pc)
    }

    /// Runs the core on its own memory, for good. Returns whether `probe` wants a pause.
    #[inline]
    pub fn run(
        &mut self,
        engine: &mut Engine,
        limits: Limits,
        probe: Option<&mut (dyn Probe + '_)>,
    ) -> bool {
        let pauses = self.execute(engine, limits, probe);
        self.commit();
        pauses
    }

    #[inline]
    fn execute(
        &mut self,
        engine: &mut Engine,
        limits: Limits,
        probe: Option<&mut (dyn Probe + '_)>,
    ) -> bool {
        let start = self.core.cpu.cycle;
        let stop = engine.run(&mut self.core, limits, probe);
        let cycle = self.core.cpu.cycle;
        if cycle > start {
            self.last_active = cycle;
        }
        self.state = match stop {
            Stop::Paused | Stop::ForProbe => State::Ready,
            Stop::Spinning(spin) => State::Parked(Parked { spin, request: None }),
            Stop::Request { pc, request } => {
                self.asking = Origin { agent: Agent::Core(self.node as u16), pc, cycle };
                State::Requesting(request)
            }
        };
        matches!(stop, Stop::ForProbe)
    }

    /// Whether the core is parked in a loop that uses any of these bytes of its memory.
    #[inline]
    pub fn waits_on(&self, offset: u32, len: usize) -> bool {
        matches!(&self.state, State::Parked(it) if it.spin.footprint.touches(offset, len))
    }

    /// Whether it is parked in a loop that changes any of them, and changes them back.
    #[inline]
    pub fn keeps_changing(&self, offset: u32, len: usize) -> bool {
        matches!(&self.state, State::Parked(it) if it.spin.changes.touches(offset, len))
    }

    /// Whether a write to these bytes at `horizon` could matter to the core, or to what it has done
    /// since. Its marks are another reason.
    #[inline]
    pub fn feels_write(&self, offset: u32, len: usize, horizon: u64) -> bool {
        self.waits_on(offset, len) || self.has_used(offset, len, horizon)
    }

    /// Whether the core may have loaded or stored any of these bytes since `horizon`.
    #[inline]
    fn has_used(&self, offset: u32, len: usize, horizon: u64) -> bool {
        self.has_stamped(horizon, |ram| {
            let latest = |table| ram.latest_stamp(table, offset, len);
            latest(WordTable::Loads).max(latest(WordTable::Stores))
        })
    }

    /// The same for an aligned item.
    #[inline(always)]
    pub fn feels_item(&self, offset: u32, size: u8, horizon: u64) -> bool {
        matches!(&self.state, State::Parked(it) if it.spin.footprint.holds(offset))
            || self.has_stamped(horizon, |ram| ram.latest_item_stamp(offset, size))
    }

    /// Whether each item of `size` in these bytes can be written from `horizon` on with no more thought.
    pub fn ignores_writes(&self, bytes: Range<u32>, size: u32, horizon: u64) -> bool {
        let (offset, len) = (bytes.start, bytes.len());
        let is_awaited = self.waits_on(offset, len)
            && bytes.step_by(size as usize).any(|item| self.waits_on(item, 1));
        !is_awaited && self.memory().marks(offset, len) == 0 && !self.has_used(offset, len, horizon)
    }

    /// The channel that has a stream of consecutive items, if the other has nothing due.
    #[inline]
    pub fn lone_stream(&self) -> Option<usize> {
        let channel = usize::from(self.dma[0].time == NEVER);
        (self.dma[1 - channel].time == NEVER && self.dma[channel].stream.is_consecutive())
            .then_some(channel)
    }

    /// Whether these bytes of the memory may not be as they were at `horizon`.
    #[inline]
    pub fn may_have_changed(&self, offset: u32, len: usize, horizon: u64) -> bool {
        self.keeps_changing(offset, len)
            || self.has_stamped(horizon, |ram| ram.latest_stamp(WordTable::Stores, offset, len))
    }

    /// Whether the core is neither ahead of `horizon` nor parked on the aligned item at `offset`, so
    /// that the item can be read with no more thought.
    #[inline(always)]
    pub fn ignores(&self, offset: u32, horizon: u64) -> bool {
        !self.is_ahead(horizon)
            && !matches!(&self.state, State::Parked(it) if it.spin.footprint.holds(offset))
    }

    /// Writes to the memory from outside. Returns whether a parked core elsewhere was watching.
    pub fn write_memory(&mut self, offset: u32, bytes: &[u8], marks: u8) -> bool {
        if marks & mark::PROTECTED != 0 {
            *self.registers.entry(MEMSTATUS).or_default() |= PROTECTION_FAULT;
            self.core.cpu.ilat |= interrupt::MEMORY_FAULT;
            return false;
        }
        self.core.view.code_changed |= marks & mark::CODE != 0;
        self.memory().write(offset, bytes);
        if marks & mark::WATCHED != 0 {
            self.memory().set_mark(offset, bytes.len(), mark::WATCHED, false);
        }
        marks & mark::WATCHED != 0
    }

    /// Marks the code of `program`, and nothing else, as what the checker reads.
    pub fn mark_checked_code(&self, program: &Program) {
        let memory = self.memory();
        memory.set_mark(0, memory.size as usize, mark::CHECKED, false);
        for (start, code) in program.code() {
            if memory.contains(start, code.len() as u32) {
                memory.set_mark(start, code.len(), mark::CHECKED, true);
            }
        }
    }

    /// Resets the core, which must be settled, and its DMA. Memory and the general registers stay.
    pub fn reset(&mut self) {
        self.core.cpu.reset();
        self.instructions_at_reset = self.core.cpu.instructions;
        self.core.polls = SpinTrials::new(self.core.cpu.cycle);
        (self.core.view.fetched, self.prefetch, self.far_polls, self.dma) = Default::default();
        self.protect(0);
        self.registers.clear();
        (self.state, self.halt) = (State::Ready, None);
    }
}
