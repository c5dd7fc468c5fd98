//! The trial run that tells whether a core spins.
//!
//! A core spins if a copy of it comes back to exactly its present state, with memory as it is. Its
//! future is then known until somebody writes what it reads, so it can be parked: it is not
//! executed, and on waking it is charged the turns that it would have made. This is the one
//! test behind parking, the profile's `polling` and the report of a deadlock.

mod trials;

pub(crate) use trials::{SpinTrials, is_short_loop};

use super::{
    Core, FetchBuffer, Rules, View,
    interpreter::{self, Flow, NearMemory, Request},
    view::may_store,
};
use crate::{
    cpu::{
        Cpu,
        pipeline::Pipeline,
        registers::{self, DMA_STATUS},
    },
    isa::Op,
    layout::OFFSET_MASK,
    memory::item_mask,
};

/// The most instructions of a trial run, and the most 8-byte lines that it may store to.
pub(crate) const MAX_STEPS: u32 = 400;
const MAX_LINES: usize = 16;

/// One turn of a loop that repeats exactly.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Spin {
    pub cycles: u64,
    pub instructions: u64,
    /// The backward branch that closes it.
    pub branch: Option<u32>,
    /// The last address that it reads and does not itself write, if it reads any memory.
    pub polled: Option<u32>,
    /// The near memory that it uses, and the part that it changes and changes back.
    pub footprint: Footprint,
    pub changes: Footprint,
}

/// Covers the code and data that a loop uses in near memory, and a little more.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Footprint {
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

    /// [`Footprint::touches`] for what lies within one 8-byte line.
    #[inline(always)]
    pub fn holds(&self, address: u32) -> bool {
        self.pages.rotate_right(address >> 9) & self.lines.rotate_right(address >> 3) & 1 != 0
    }

    #[inline]
    pub fn touches(&self, address: u32, len: usize) -> bool {
        if address as usize % 8 + len <= 8 {
            return self.holds(address);
        }
        let item = Self::of(address, len);
        self.pages & item.pages != 0 && self.lines & item.lines != 0
    }
}

/// Finds the branch that closes a loop: the longest backward one in the outermost routine.
#[derive(Default)]
struct Branches {
    /// Returns less calls.
    height: i32,
    /// The height, length and address of the best so far.
    best: Option<(i32, u32, u32)>,
}

impl Branches {
    fn note(&mut self, op: Op, from: u32, to: u32) {
        match op {
            Op::BranchAndLink | Op::JumpAndLink => self.height -= 1,
            Op::Jump => self.height += 1,
            Op::Branch(_) if to <= from => {
                self.best = self.best.max(Some((self.height, from - to, from)))
            }
            _ => {}
        }
    }

    fn outermost(&self) -> Option<u32> {
        self.best.map(|(.., address)| address)
    }
}

/// A core's memory with the stores of a trial run laid over it.
struct TrialMemory<'a> {
    view: &'a View,
    lines: Vec<(u32, u64)>,
    polled: Option<u32>,
    footprint: Footprint,
    changes: Footprint,
}

impl TrialMemory<'_> {
    /// The line in memory that holds `address`.
    fn line(&self, address: u32) -> Option<u64> {
        Some(self.view.near(address & !7, 8)?.load(address & !7, 8))
    }

    fn stored(&self, address: u32) -> Option<usize> {
        self.lines.iter().position(|&(at, _)| at == address & !7)
    }

    /// Reads an item, on which the trial's verdict then depends.
    fn item(&mut self, address: u32, size: u8) -> Option<u64> {
        let stored = self.stored(address).map(|index| self.lines[index].1);
        let line = stored.or_else(|| self.line(address))?;
        self.view.note_load(address, size);
        self.footprint.add(address, size);
        Some(line >> (address % 8 * 8) & item_mask(size))
    }

    fn changed_nothing(&self) -> bool {
        self.lines.iter().all(|&(address, line)| self.line(address) == Some(line))
    }
}

impl NearMemory for TrialMemory<'_> {
    fn load(&mut self, address: u32, size: u8) -> Option<u64> {
        let value = self.item(address, size)?;
        if self.stored(address).is_none() || self.polled.is_none() {
            self.polled = Some(address);
        }
        Some(value)
    }

    fn store(&mut self, address: u32, size: u8, value: u64) -> bool {
        let (Some(ram), Some(line), Some(old)) =
            (self.view.near(address, size.into()), self.line(address), self.item(address, size))
        else {
            return false;
        };
        let new = value & item_mask(size);
        if !may_store(ram.item_marks(address, size), old, new) {
            return false;
        }
        if old != new {
            self.changes.add(address, size);
        }
        let index = self.stored(address).unwrap_or_else(|| {
            self.lines.push((address & !7, line));
            self.lines.len() - 1
        });
        self.lines[index].1 ^= (old ^ new) << (address % 8 * 8);
        true
    }
}

/// A copy of a core on its trial run.
struct TrialCore<'a> {
    cpu: Cpu,
    fetched: FetchBuffer,
    memory: TrialMemory<'a>,
    branches: Branches,
}

impl<'a> TrialCore<'a> {
    fn of(Core { cpu, view, .. }: &'a Core) -> Self {
        let (lines, polled, footprint, changes) = Default::default();
        let memory = TrialMemory { view, lines, polled, footprint, changes };
        Self { cpu: *cpu, fetched: view.fetched, memory, branches: Branches::default() }
    }

    /// Executes one instruction, unless what it does depends on the time.
    #[inline(always)]
    fn step(&mut self, rules: &mut Rules) -> Option<Flow> {
        let pc = self.cpu.pc;
        if self.cpu.interrupt_due() || self.memory.lines.len() > MAX_LINES {
            return None;
        }
        let insn = match self.memory.view.fetch_through(&self.fetched, pc) {
            Ok(word) => rules.decoder.decode(word),
            Err(address) => return Some(Flow::Request(Request::Fetch(address))),
        };
        let timeless =
            matches!(insn.imm, registers::CONFIG | registers::STATUS | registers::COREID);
        match insn.op {
            Op::MoveFromSpecial if DMA_STATUS.contains(&insn.imm) => {}
            Op::MoveFromSpecial | Op::MoveToSpecial if !timeless => return None,
            Op::Idle => return None,
            _ => {}
        }
        self.memory.footprint.add(pc, insn.len);
        let flow = interpreter::execute(&mut self.cpu, insn, &mut self.memory, &rules.timing);
        if flow == Flow::Taken {
            self.branches.note(insn.op, pc, self.cpu.pc);
            self.fetched = FetchBuffer::default();
        }
        Some(flow)
    }

    /// Carries out `request` if it changes nothing. `read` gives the value of an item beyond the
    /// core, and the cycles that reading it takes.
    fn serve(
        &mut self,
        request: Request,
        mut read: impl FnMut(u32, u8) -> Option<(u64, u64)>,
    ) -> Option<()> {
        let cycles = match request {
            Request::Fetch(address) if address % 2 == 0 => {
                let (line, cycles) = read(address, 8)?;
                // After a jump, an unwanted line comes first.
                let lines = if self.fetched == FetchBuffer::default() { 2 } else { 1 };
                self.fetched.fill(address, line);
                lines * cycles
            }
            Request::Load { address, rd, .. } | Request::TestSet { address, rd } => {
                let size = if let Request::Load { size, .. } = request { size } else { 4 };
                let (value, cycles) = read(address, size)?;
                if value == 0 && matches!(request, Request::TestSet { .. }) {
                    return None;
                }
                interpreter::finish_load(&mut self.cpu, rd, size, value);
                self.memory.polled = Some(address);
                cycles
            }
            Request::Store { address, size, value }
                if address >> 20 != 0 && self.cpu.control_mode() == 0 =>
            {
                let is_status = DMA_STATUS.contains(&(address & OFFSET_MASK));
                (!is_status && read(address, size)?.0 == value & item_mask(size)).then_some(0)?
            }
            _ => return None,
        };
        if cycles > 0 {
            (self.cpu.cycle, self.cpu.pipeline) = (self.cpu.cycle + cycles, Pipeline::default());
        }
        Some(())
    }
}

/// Runs a copy of `core` for at most `steps` instructions, and returns its turn if it spins.
///
/// The turn starts with the `pending` request if the core has one. `read` gives the value of an
/// item beyond the core and the cycles that reading it takes, or else ends the trial.
pub(crate) fn find_spin(
    core: &Core,
    rules: &mut Rules,
    steps: u32,
    pending: Option<Request>,
    mut read: impl FnMut(u32, u8) -> Option<(u64, u64)>,
) -> Option<Spin> {
    if !core.cpu.is_active() || core.cpu.timers_watch_instructions() {
        return None;
    }
    let (mut copy, mut request, mut laps) = (TrialCore::of(core), pending, 0);
    for _ in 0..steps {
        if let Some(request) = request {
            copy.serve(request, &mut read)?;
        }
        request = match copy.step(rules)? {
            Flow::Request(request) => Some(request),
            _ => None,
        };
        let TrialCore { cpu, fetched, memory, branches } = &copy;
        if cpu.pc == core.cpu.pc && *fetched == core.view.fetched && request == pending {
            if cpu.repeats(&core.cpu) && memory.changed_nothing() {
                return Some(Spin {
                    cycles: cpu.cycle - core.cpu.cycle,
                    instructions: cpu.instructions - core.cpu.instructions,
                    branch: branches.outermost(),
                    polled: memory.polled,
                    footprint: memory.footprint,
                    changes: memory.changes,
                });
            }
            // A routine that the loop calls may pass here a few times in one turn.
            laps += 1;
            if laps == 4 {
                return None;
            }
        }
    }
    None
}
