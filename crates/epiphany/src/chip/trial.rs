//! The trial run that tells whether a core spins.

use super::{
    Board,
    spin::{Footprint, Spin, Watch},
};
use crate::{
    cpu::{
        Cpu,
        pipeline::Pipeline,
        registers::{self, DMA_STATUS},
    },
    engine::{
        Core, FetchBuffer, Rules, View,
        interpreter::{self, Flow, NearMemory, Request},
    },
    isa::Op,
    layout::{OFFSET_MASK, Place, globalise},
    memory::{Ram, mark},
};

/// The most instructions of a trial run, and the most 8-byte lines that it may store to.
const MAX_STEPS: u64 = 400;
const MAX_LINES: usize = 16;
/// Enough for a turn of any loop that is known by its code to poll.
const SHORT_POLL_STEPS: u64 = 26;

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
struct Trial<'a> {
    view: &'a View,
    lines: Vec<(u32, u64)>,
    polled: Option<u32>,
    footprint: Footprint,
}

impl Trial<'_> {
    fn line(&self, address: u32) -> Option<u64> {
        Some(self.view.near(address & !7, 8)?.load(address & !7, 8))
    }

    fn changed_nothing(&self) -> bool {
        self.lines.iter().all(|&(address, line)| self.line(address) == Some(line))
    }
}

fn item_mask(size: u8) -> u64 {
    u64::MAX >> (64 - 8 * u32::from(size))
}

impl NearMemory for Trial<'_> {
    fn load(&mut self, address: u32, size: u8) -> Option<u64> {
        let stored = self.lines.iter().find(|&&(at, _)| at == address & !7).map(|&(_, line)| line);
        let line = stored.or_else(|| self.line(address))?;
        self.footprint.add(address, size);
        if stored.is_none() || self.polled.is_none() {
            self.polled = Some(address);
        }
        Some(line >> (address % 8 * 8) & item_mask(size))
    }

    fn store(&mut self, address: u32, size: u8, value: u64) -> bool {
        let writable = |ram: &&Ram| ram.item_marks(address, size) & mark::PROTECTED == 0;
        let Some(old) =
            self.view.near(address, size.into()).filter(writable).and(self.line(address))
        else {
            return false;
        };
        self.footprint.add(address, size);
        let index =
            self.lines.iter().position(|&(at, _)| at == address & !7).unwrap_or_else(|| {
                self.lines.push((address & !7, old));
                self.lines.len() - 1
            });
        let (line, mask, shift) = (&mut self.lines[index].1, item_mask(size), address % 8 * 8);
        *line = *line & !(mask << shift) | (value & mask) << shift;
        true
    }
}

/// A copy of a core on its trial run.
struct Double<'a> {
    cpu: Cpu,
    fetched: FetchBuffer,
    memory: Trial<'a>,
    branches: Branches,
}

impl<'a> Double<'a> {
    fn of(Core { cpu, view, .. }: &'a Core) -> Self {
        let memory =
            Trial { view, lines: Vec::new(), polled: None, footprint: Footprint::default() };
        Self { cpu: cpu.clone(), fetched: view.fetched, memory, branches: Branches::default() }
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

impl Board {
    /// Runs a copy of the core, from its `pending` request if it has one. It may reach beyond the
    /// core only if there are `watches` to note that in.
    pub(super) fn trial_run(
        &mut self,
        node: usize,
        mut watches: Option<&mut Vec<Watch>>,
        pending: Option<Request>,
    ) -> Option<Spin> {
        let steps = match watches {
            Some(_) => MAX_STEPS,
            None => SHORT_POLL_STEPS.max(2 * self.longest_poll),
        };
        let Self { nodes, engine, layout, external, mesh, .. } = self;
        let core = &nodes[node].core;
        let (mut copy, mut laps, mut reads, mut lead) = (Double::of(core), 0, 0, 0);
        let mut read = |given: u32, len: u8| {
            let address = globalise(given, core.cpu.id);
            watches.as_mut()?.push(Watch { node, address, len });
            reads += 1;
            let (other, value) = match layout.place(address, len.into())? {
                Place::External => {
                    return Some((external.load(address, len), mesh.quiet_read(node, None)));
                }
                Place::Sram { node: other, offset } => {
                    (other, nodes[other].core.view.local.load(offset, len))
                }
                Place::Register { node: other, offset } => {
                    let channel =
                        DMA_STATUS.iter().position(|&status| status == offset && len == 4)?;
                    (other, nodes[other].dma_statuses()[channel].into())
                }
            };
            let cycles = if given >> 20 == 0 { 0 } else { mesh.quiet_read(node, Some(other)) };
            lead = cycles.saturating_sub(mesh.quiet_write(other, node));
            Some((value, cycles))
        };
        if let Some(request) = pending {
            copy.serve(request, &mut read)?;
        }
        for _ in 0..steps {
            let mut request = match copy.step(&mut engine.rules)? {
                Flow::Request(request) => Some(request),
                _ => None,
            };
            if let Some(request) = request.take_if(|_| pending.is_none()) {
                copy.serve(request, &mut read)?;
            }
            let Double { cpu, fetched, memory, branches } = &copy;
            if cpu.pc == core.cpu.pc && *fetched == core.view.fetched && request == pending {
                if cpu.repeats(&core.cpu) && memory.changed_nothing() {
                    return Some(Spin {
                        cycles: cpu.cycle - core.cpu.cycle,
                        instructions: cpu.instructions - core.cpu.instructions,
                        remote: reads > 0,
                        request: pending
                            .map(|request| (request, if reads == 1 { lead } else { 0 })),
                        branch: branches.outermost(),
                        polled: memory.polled,
                        footprint: memory.footprint,
                    });
                }
                // A routine that the loop calls may pass here a few times in one turn.
                laps += 1;
                if laps == 4 {
                    return None;
                }
            }
            if let Some(request) = request {
                copy.serve(request, &mut read)?;
            }
        }
        None
    }

    /// Whether the core is about to load any of `size` bytes of its own memory, within `cycles`.
    pub(super) fn would_read(&mut self, node: usize, offset: u32, size: u8, cycles: u64) -> bool {
        let (core, rules) = (&self.nodes[node].core, &mut self.engine.rules);
        let mut copy = Double::of(core);
        while copy.cpu.cycle < core.cpu.cycle + cycles && copy.cpu.is_active() {
            copy.memory.polled = None;
            let flow = copy.step(rules);
            if copy.memory.polled.is_some_and(|address| {
                address & !7 == offset & !7
                    && address < offset + u32::from(size)
                    && offset < address + 4
            }) {
                return true;
            }
            if matches!(flow, None | Some(Flow::Request(_))) {
                break;
            }
        }
        false
    }
}
