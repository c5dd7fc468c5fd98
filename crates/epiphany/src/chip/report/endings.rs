//! Cores that stop without leaving `main`: by choice, or because the compiler broke their wait.
//!
//! A compiler may read a flag that is not volatile once, and turn `while (!flag);` into
//! `if (!flag) for (;;);`. Programs also write the latter on purpose, and the code is the same. What
//! tells them apart is that the flag has changed since: every way into the loop is tried again on
//! the memory as it is now, and none leads there any more.

use std::collections::BTreeMap;

use super::CoreState;
use crate::{
    Board,
    cpu::flags::{self, Flags, FpuFlags, Source},
    isa::{Access, Alu, Condition, Instruction, Op},
    layout::globalise,
    program::Flow,
};

/// The limits of the search: the instructions of one way into a loop, and the number of ways.
const MAX_PATH: usize = 40;
const MAX_PATHS: usize = 256;

/// A value that is known, and the address of a load that it depends on.
#[derive(Clone, Copy)]
struct Known<T = u32> {
    value: T,
    origin: Option<u32>,
}

/// What becomes of a way into a loop when it is tried again.
enum Outcome {
    /// It may still lead there.
    Enters,
    /// The code's own constants rule it out.
    Impossible,
    /// What is now at this address turns it aside.
    TurnsAway(u32),
}

impl Board {
    /// Says which cores loop for ever on a flag that has changed, if any do.
    #[doc(hidden)]
    pub fn describe_hoisted_flags(&self) -> Option<String> {
        let hung = (0..self.tiles.len()).filter_map(|node| Some((node, self.hoisted_flag(node)?)));
        let hung: Vec<(usize, u32)> = hung.collect();
        let &(first, address) = hung.first()?;
        let name = self.program(first)?.variable_at(address, 1);
        let flag = name.map_or(format!("the word at {address:#x}"), |name| format!("`{name}`"));
        Some(format!(
            "a core waits for {flag}, which has changed, but the compiler has hoisted the read out \
             of the loop; declare the flag volatile\n{}",
            self.describe_nodes(hung.iter().map(|&(node, _)| &self.tiles[node]))
        ))
    }

    /// Names the cores that are idle or in an endless loop, in a program that has a `main`.
    pub(super) fn describe_stops_in_main(&self) -> Option<String> {
        let stopped = self.used_nodes().filter(|node| {
            matches!(node.core_state(), CoreState::Idle | CoreState::Looping)
                && node
                    .program
                    .as_ref()
                    .and_then(|it| it.symbol("main").or(it.symbol("_main")))
                    .is_some()
        });
        let cores = Some(self.describe_nodes(stopped)).filter(|text| !text.is_empty())?;
        Some(format!(
            "a core has stopped without leaving main; unless that is meant, look for a lost \
             interrupt, or a flag that is not volatile\n{cores}"
        ))
    }

    /// The address, as the program has it, of the flag that a looping core has missed.
    fn hoisted_flag(&self, node: usize) -> Option<u32> {
        let pc = self.tiles[node].core.cpu.pc;
        let program =
            self.program(node).filter(|_| self.tiles[node].core_state() == CoreState::Looping)?;
        let flow = Flow::around(program, pc)?;
        let mut flag = None;
        for path in ways_to(&flow, pc)? {
            match self.retry(node, &flow, &path) {
                Outcome::Enters => return None,
                Outcome::Impossible => {}
                Outcome::TurnsAway(address) => flag = Some(address),
            }
        }
        flag
    }

    /// Follows `path`, and then goes on round the loop, with the present contents of memory.
    fn retry(&self, node: usize, flow: &Flow, path: &[u32]) -> Outcome {
        let cpu = &self.tiles[node].core.cpu;
        // A register that the path leaves alone still holds what it held then.
        let written = path.iter().fold(0, |all, pc| all | flow.0[pc].writes);
        let held = |number: usize| Known { value: cpu.r[number], origin: None };
        let mut machine = Machine {
            r: std::array::from_fn(|number| (written >> number & 1 == 0).then(|| held(number))),
            flags: None,
        };
        let load = |address: u32, size: u8| {
            let mut bytes = [0; 4];
            let is_read = self.peek(globalise(address, cpu.id), &mut bytes[..size.min(4).into()]);
            is_read.then(|| u32::from_le_bytes(bytes))
        };
        let (mut pc, mut flag, mut stored) = (path[0], None, Vec::new());
        // What the core itself has changed on the way is no flag that it has missed.
        let turn_away = |flag: u32, stored: &[u32]| match stored.contains(&flag) {
            true => Outcome::Enters,
            false => Outcome::TurnsAway(flag),
        };
        for step in 1..path.len() + MAX_PATH {
            let wanted = path.get(step).copied();
            let insn = flow.0.get(&pc).filter(|insn| wanted.is_some() || !has_effects(insn));
            let Some(insn) = insn else {
                return flag.map_or(Outcome::Enters, |flag| turn_away(flag, &stored));
            };
            if let Op::Store(access) = insn.op {
                stored.extend(machine.address(insn, access));
            }
            machine.run(insn, load);
            let mut next = pc.wrapping_add(insn.len.into());
            if let Op::Branch(condition) = insn.op {
                match (machine.test(condition), wanted) {
                    (Some(taken), _) => {
                        next = if taken.value { pc.wrapping_add(insn.imm) } else { next };
                        if wanted.is_some_and(|wanted| wanted != next) {
                            return taken
                                .origin
                                .map_or(Outcome::Impossible, |flag| turn_away(flag, &stored));
                        }
                        flag = taken.origin.filter(|_| wanted.is_none()).or(flag);
                    }
                    (None, Some(wanted)) => next = wanted,
                    (None, None) => break,
                }
            }
            pc = next;
        }
        Outcome::Enters
    }
}

fn has_effects(insn: &Instruction) -> bool {
    !matches!(
        insn.op,
        Op::Branch(_)
            | Op::Nop
            | Op::MoveImmediate
            | Op::MoveTop
            | Op::Move(_)
            | Op::Alu(_)
            | Op::AluImmediate(_)
            | Op::Fpu(_)
    )
}

/// The ways into the loop at `end`, each as far back as is worth following; none if too many.
fn ways_to(flow: &Flow, end: u32) -> Option<Vec<Vec<u32>>> {
    let mut before: BTreeMap<u32, Vec<u32>> = BTreeMap::new();
    for &pc in flow.0.keys() {
        flow.successors(pc).for_each(|next| before.entry(next).or_default().push(pc));
    }
    let (mut open, mut ways) = (vec![vec![end]], Vec::new());
    for _ in 0..MAX_PATHS * MAX_PATH {
        let Some(path) = open.pop() else { return Some(ways) };
        let is_test = |pc: &u32| matches!(flow.0[pc].op, Op::Branch(it) if it != Condition::ALWAYS);
        let earlier = before.get(&path[0]).map_or(&[][..], Vec::as_slice);
        let mut is_whole = earlier.is_empty() || path.len() == MAX_PATH;
        for &pc in earlier.iter().filter(|pc| !path.contains(pc) && path.len() < MAX_PATH) {
            // A call may change anything, and a store after the last test may change the flag.
            match flow.0[&pc].op {
                Op::BranchAndLink | Op::JumpAndLink | Op::Trap | Op::Idle => is_whole = true,
                Op::Store(_) if !path.iter().any(is_test) => is_whole = true,
                _ => open.push([&[pc], &path[..]].concat()),
            }
        }
        ways.extend(is_whole.then_some(path));
    }
    None
}

/// Registers and integer flags, where they are known.
struct Machine {
    r: [Option<Known>; 64],
    flags: Option<Known<Flags>>,
}

impl Machine {
    fn test(&self, condition: Condition) -> Option<Known<bool>> {
        if condition == Condition::ALWAYS {
            return Some(Known { value: true, origin: None });
        }
        let Known { value, origin } = self.flags.filter(|_| !condition.tests_fpu_flags())?;
        Some(Known { value: flags::holds(condition, value, FpuFlags::default()), origin })
    }

    fn address(&self, insn: &Instruction, access: Access) -> Option<u32> {
        let offset = match access {
            Access { post_modify: true, .. } => 0,
            Access { indexed: true, .. } => self.r[usize::from(insn.rm)]?.value,
            _ => insn.imm,
        };
        let offset = if insn.subtract { offset.wrapping_neg() } else { offset };
        Some(self.r[usize::from(insn.rn)]?.value.wrapping_add(offset))
    }

    fn run(&mut self, insn: &Instruction, load: impl Fn(u32, u8) -> Option<u32>) {
        let [old, rn, rm] = [insn.rd, insn.rn, insn.rm].map(|number| self.r[usize::from(number)]);
        let immediate = Some(Known { value: insn.imm, origin: None });
        let result = match insn.op {
            Op::MoveImmediate => immediate,
            Op::MoveTop => {
                old.map(|old| Known { value: old.value & 0xFFFF | insn.imm << 16, ..old })
            }
            Op::Move(condition) => self.test(condition).and_then(|moves| {
                let chosen = if moves.value { rn } else { old }?;
                Some(Known { origin: moves.origin.or(chosen.origin), ..chosen })
            }),
            Op::Alu(op) => self.calculate(op, rn, rm),
            Op::AluImmediate(op) => self.calculate(op, rn, immediate),
            Op::Load(access) => self.address(insn, access).and_then(|address| {
                Some(Known { value: load(address, access.size)?, origin: Some(address) })
            }),
            _ => None,
        };
        for number in (0..64).filter(|number| insn.writes >> number & 1 != 0) {
            self.r[usize::from(number)] = result.filter(|_| number == insn.rd);
        }
    }

    fn calculate(&mut self, op: Alu, a: Option<Known>, b: Option<Known>) -> Option<Known> {
        self.flags = None;
        let (origin, a, b) = (a?.origin.or(b?.origin), a?.value, b?.value);
        let (source, result) = match op {
            Alu::Add => (Source::Add, a.wrapping_add(b)),
            Alu::Sub => (Source::Sub, a.wrapping_sub(b)),
            Alu::And => (Source::Logic, a & b),
            Alu::Orr => (Source::Logic, a | b),
            Alu::Eor => (Source::Logic, a ^ b),
            Alu::Lsl => (Source::Logic, a.wrapping_shl(b)),
            Alu::Lsr => (Source::Logic, a.wrapping_shr(b)),
            Alu::Asr => (Source::Logic, a.cast_signed().wrapping_shr(b).cast_unsigned()),
            Alu::Bitr => (Source::Logic, a.reverse_bits()),
        };
        self.flags = Some(Known { value: Flags { source, result, operand: b }, origin });
        Some(Known { value: result, origin })
    }
}
