//! The trial run that tells whether a core spins.

use super::{
    Board,
    spin::{Spin, Watch},
};
use crate::{
    cpu::{pipeline::Pipeline, registers},
    engine::{
        FetchBuffer, View,
        interpreter::{self, Flow, NearMemory, Request},
    },
    isa::Op,
    layout::{Place, globalise},
    memory::{Ram, mark},
};

/// The most instructions of a trial run, and the most 8-byte lines that it may store to.
const MAX_STEPS: usize = 400;
const MAX_LINES: usize = 16;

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

impl Board {
    /// Runs a copy of the core. It may use the mesh only if there are `watches` to note that in.
    pub(super) fn trial_run(
        &mut self,
        node: usize,
        mut watches: Option<&mut Vec<Watch>>,
    ) -> Option<Spin> {
        let Self { nodes, engine, layout, external, mesh, .. } = self;
        let core = &nodes[node].core;
        let (mut cpu, mut fetched, mut laps) = (core.cpu.clone(), core.view.fetched, 0);
        let mut memory = Trial { view: &core.view, lines: Vec::new(), polled: None };
        let (mut remote, mut branches) = (false, Branches::default());
        // The value of an item beyond the core, and the cycles that reading it takes.
        let mut read_far = |address: u32, len: u8| {
            let address = globalise(address, core.cpu.id);
            watches.as_mut()?.push(Watch { node, address, len });
            match layout.place(address, len.into())? {
                Place::Sram { node: other, offset } => Some((
                    nodes[other].core.view.local.load(offset, len),
                    mesh.quiet_read(node, Some(other)),
                )),
                Place::External => Some((external.load(address, len), mesh.quiet_read(node, None))),
                Place::Register { .. } => None,
            }
        };
        for _ in 0..MAX_STEPS {
            if cpu.interrupt_due() || memory.lines.len() > MAX_LINES {
                return None;
            }
            let flow = match core.view.fetch_through(&fetched, cpu.pc) {
                Err(address) => Flow::Request(Request::Fetch(address)),
                Ok(word) => {
                    let insn = engine.rules.decoder.decode(word);
                    let special = matches!(insn.op, Op::MoveFromSpecial | Op::MoveToSpecial);
                    let timeless = matches!(
                        insn.imm,
                        registers::CONFIG | registers::STATUS | registers::COREID
                    );
                    if insn.op == Op::Idle || special && !timeless {
                        return None;
                    }
                    let pc = cpu.pc;
                    let flow =
                        interpreter::execute(&mut cpu, insn, &mut memory, &engine.rules.timing);
                    if flow == Flow::Taken {
                        branches.note(insn.op, pc, cpu.pc);
                    }
                    flow
                }
            };
            if let Flow::Request(request) = flow {
                remote = true;
                cpu.cycle += match request {
                    Request::Fetch(address) if address % 2 == 0 => {
                        let (line, cycles) = read_far(address, 8)?;
                        // After a jump, an unwanted line comes first.
                        let lines = if fetched == FetchBuffer::default() { 2 } else { 1 };
                        fetched.fill(address, line);
                        lines * cycles
                    }
                    Request::Load { address, rd, .. } | Request::TestSet { address, rd } => {
                        let size = if let Request::Load { size, .. } = request { size } else { 4 };
                        let (value, cycles) = read_far(address, size)?;
                        if value == 0 && matches!(request, Request::TestSet { .. }) {
                            return None;
                        }
                        interpreter::finish_load(&mut cpu, rd, size, value);
                        memory.polled = Some(address);
                        cycles
                    }
                    Request::Store { address, size, value }
                        if address >> 20 != 0 && cpu.control_mode() == 0 =>
                    {
                        (read_far(address, size)?.0 == value & item_mask(size)).then_some(0)?
                    }
                    _ => return None,
                };
                if !matches!(request, Request::Store { .. }) {
                    cpu.pipeline = Pipeline::default();
                }
            } else if flow == Flow::Taken {
                fetched = FetchBuffer::default();
            }
            if cpu.pc == core.cpu.pc && fetched == core.view.fetched {
                if cpu.repeats(&core.cpu) && memory.changed_nothing() {
                    let (cycles, instructions) =
                        (cpu.cycle - core.cpu.cycle, cpu.instructions - core.cpu.instructions);
                    return Some(Spin {
                        cycles,
                        instructions,
                        remote,
                        branch: branches.outermost(),
                        polled: memory.polled,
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
}
