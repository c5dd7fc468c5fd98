//! Tells from the code whether a load [polls](corefield_observe::polling), even if its first read
//! succeeds.
//!
//! An *iteration* is a path from the load back to itself, through the callers that it has at the
//! time. The load polls if some iteration reads the same address again, after a branch that depends
//! on its value, and either that branch leaves the loop, or the iteration changes nothing and so
//! could go on for ever. Compilers peel a loop's first test off in front of it; that copy polls too.

use std::collections::VecDeque;

use corefield_observe::check::Location;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    code::{Code, is_call, is_return, is_stack_register},
    symbolic::{SymbolicCpu, Value},
};
use crate::{
    isa::{Condition, Instruction, Op},
    layout::OFFSET_MASK,
};

/// Limits on the search: callers, points visited, iterations tried, instructions from a peeled test
/// to its loop, and calls inside a pure call.
const MAX_CALLERS: usize = 6;
const MAX_POINTS: usize = 6000;
const MAX_ITERATIONS: usize = 16;
const MAX_STEPS_TO_LOOP: usize = 200;
const PURITY_DEPTH: u32 = 2;

/// Whether the load at `location`, which has read `address`, polls.
pub(super) fn is_poll(code: Code, location: Location, address: u32) -> bool {
    let levels = code.calls.levels(location).take(1 + MAX_CALLERS);
    let levels = levels.map(|(pc, call)| Level { pc, entry: call.entry }).collect();
    let mut search = Search { code, levels, purity: FxHashMap::default() };
    let is_lock = code.at(search.levels[0].pc).is_some_and(|insn| insn.op == Op::TestSet);
    is_lock || search.has_polling_iteration() || search.is_peeled_test(address)
}

/// A function in progress: the load itself or the call that leads to it, and the function's start.
#[derive(Clone, Copy)]
struct Level {
    pc: u32,
    entry: u32,
}

/// An instruction in one of the levels; level 0 holds the load.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Point {
    level: usize,
    pc: u32,
}

/// Paths that differ in one of these are worth telling apart.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Path {
    end: Point,
    /// The level, length and address of the backward jump that closes the outermost loop.
    widest_jump: Option<(usize, u32, u32)>,
    has_effects: bool,
}

struct Search<'a> {
    code: Code<'a>,
    levels: Vec<Level>,
    purity: FxHashMap<u32, bool>,
}

impl Search<'_> {
    fn load(&self) -> Point {
        Point { level: 0, pc: self.levels[0].pc }
    }

    /// Whether `point` is one of the calls that lead to the load. All others are passed over.
    fn descends(&self, point: Point) -> bool {
        point.level > 0 && point.pc == self.levels[point.level].pc
    }

    fn successors(&self, point: Point, insn: &Instruction) -> Vec<Point> {
        let Point { level, pc } = point;
        if self.descends(point) {
            return vec![Point { level: level - 1, pc: self.levels[level - 1].entry }];
        }
        if is_return(insn) {
            let after = |call: &Level| Some(call.pc + u32::from(self.code.at(call.pc)?.len));
            let back = self.levels.get(level + 1).and_then(after);
            return back.map(|pc| Point { level: level + 1, pc }).into_iter().collect();
        }
        self.code.successors(pc, insn).map(|pc| Point { level, pc }).collect()
    }

    fn is_pure(&mut self, pc: u32, call: &Instruction) -> bool {
        *self.purity.entry(pc).or_insert_with(|| self.code.is_pure_call(pc, call, PURITY_DEPTH))
    }

    fn run(&mut self, cpu: &mut SymbolicCpu, point: Point, insn: &Instruction) {
        match is_call(insn) && !self.descends(point) {
            true => cpu.skip_call(point.pc, self.is_pure(point.pc, insn)),
            false => cpu.run(insn, point == self.load()),
        }
    }

    /// Tries the shortest iteration of each sort of [`Path`].
    fn has_polling_iteration(&mut self) -> bool {
        let start = Path { end: self.load(), widest_jump: None, has_effects: false };
        // Each path is its last instruction and the index of the path before that.
        let mut steps: Vec<(Point, Instruction, Option<usize>)> = Vec::new();
        let (mut waiting, mut seen) = (VecDeque::from([(start, None)]), FxHashSet::default());
        let mut iterations = 0;
        while let Some((path, before)) = waiting.pop_front() {
            if path.end == start.end && before.is_some() {
                let backward = std::iter::successors(before, |&index: &usize| steps[index].2);
                let mut iteration: Vec<_> =
                    backward.map(|index| (steps[index].0, steps[index].1)).collect();
                iteration.reverse();
                if self.polls_on(&iteration) {
                    return true;
                }
                iterations += 1;
                continue;
            }
            if iterations >= MAX_ITERATIONS || steps.len() >= MAX_POINTS {
                break;
            }
            let Some(insn) = self.code.at(path.end.pc) else { continue };
            steps.push((path.end, insn, before));
            let acts = match insn.op {
                Op::Store(_) => !is_stack_register(insn.rn),
                _ => {
                    is_call(&insn) && !self.descends(path.end) && !self.is_pure(path.end.pc, &insn)
                }
            };
            for end in self.successors(path.end, &insn) {
                let Point { level, pc } = path.end;
                let jump = (end.level == level && end.pc <= pc).then(|| (level, pc - end.pc, pc));
                let widest_jump = jump.max(path.widest_jump);
                let next = Path { end, widest_jump, has_effects: path.has_effects || acts };
                waiting.extend(seen.insert(next).then_some((next, Some(steps.len() - 1))));
            }
        }
        false
    }

    /// Runs the iteration three times on symbolic values, and compares the last two. The first only
    /// sets up what the iteration itself initialises.
    fn polls_on(&mut self, iteration: &[(Point, Instruction)]) -> bool {
        let Op::Load(access) = iteration[0].1.op else { return false };
        let mut cpu = SymbolicCpu::new();
        let mut rounds: [Round; 3] = Default::default();
        for round in &mut rounds {
            let (effects, mut decided) = (cpu.effects, None);
            for (index, (point, insn)) in iteration.iter().enumerate() {
                match insn.op {
                    Op::Branch(condition) if condition != Condition::ALWAYS => {
                        let tested = cpu.tested(condition);
                        if tested.depends {
                            round.decisions.push(index);
                            decided = Some(point.level);
                        } else {
                            round.other_tests.push(tested.value);
                        }
                    }
                    // `if (flag) return 1;` passes the value on without touching it.
                    _ if is_return(insn) => cpu.r[0].depends |= decided == Some(point.level),
                    _ => self.run(&mut cpu, *point, insn),
                }
            }
            round.next_address = Some(cpu.address(&iteration[0].1, access).0);
            round.has_effects = cpu.effects != effects;
        }
        let [_, second, third] = &rounds;
        let is_idle = !third.has_effects && second.other_tests == third.other_tests;
        second.next_address == third.next_address
            && third.decisions.iter().any(|&index| is_idle || self.leaves_loop(iteration, index))
    }

    /// Whether the iteration stays in the innermost loop around a branch that can leave that loop.
    fn leaves_loop(&self, iteration: &[(Point, Instruction)], index: usize) -> bool {
        let (Point { level, pc }, branch) = iteration[index];
        let body = self.code.innermost_loop(self.levels[level].entry, pc);
        let is_inside =
            |point: &Point| point.level < level || point.level == level && body.contains(&point.pc);
        iteration.iter().all(|(point, _)| is_inside(point))
            && self.code.successors(pc, &branch).any(|next| !body.contains(&next))
    }

    /// Whether a branch on the value leads to a load of the same address that polls, with nothing
    /// done on the way outside that load's loop.
    fn is_peeled_test(&mut self, address: u32) -> bool {
        let load = self.load();
        let Some(original @ Instruction { op: Op::Load(access), .. }) = self.code.at(load.pc)
        else {
            return false;
        };
        let wanted = SymbolicCpu::new().address(&original, access).0;
        let mut waiting = VecDeque::from([(load, SymbolicCpu::new(), false, None)]);
        let (mut seen, mut copies, mut loaded) = (FxHashSet::default(), Vec::new(), Vec::new());
        while let Some((point, mut cpu, mut decided, mut first_effect)) = waiting.pop_front() {
            let Some(insn) = self.code.at(point.pc).filter(|_| point.level == 0) else { continue };
            if first_effect.is_some() && !decided
                || !seen.insert((point, decided))
                || seen.len() > MAX_STEPS_TO_LOOP
            {
                continue;
            }
            if let Op::Load(other) = insn.op
                && decided
                && other.size == access.size
            {
                let (found, base) = (cpu.address(&insn, other).0, cpu.r[usize::from(insn.rn)]);
                let is_same = found == wanted
                    || found.as_constant().is_some_and(|found| (found ^ address) & OFFSET_MASK == 0)
                    // Both tests fetch the pointer anew, and the first did so before the load.
                    || loaded.contains(&base.value) && insn.imm == original.imm;
                copies.extend(is_same.then_some((point.pc, first_effect)));
            }
            decided |= matches!(insn.op, Op::Branch(condition)
                if condition != Condition::ALWAYS && cpu.tested(condition).depends);
            self.run(&mut cpu, point, &insn);
            first_effect = first_effect.or((cpu.effects > 0).then_some(point.pc));
            if matches!(insn.op, Op::Load(_)) && decided {
                loaded.push(cpu.r[usize::from(insn.rd)].value);
            }
            let onward = self.successors(point, &insn).into_iter();
            waiting.extend(onward.map(|next| (next, cpu.clone(), decided, first_effect)));
        }
        copies.into_iter().filter(|&(pc, _)| pc != load.pc).any(|(pc, first_effect)| {
            self.levels[0].pc = pc;
            let body = || self.code.innermost_loop(self.levels[0].entry, pc);
            first_effect.is_none_or(|effect| body().contains(&effect))
                && self.has_polling_iteration()
        })
    }
}

/// What one run of an iteration did.
#[derive(Default)]
struct Round {
    /// Where in the iteration the branches on the loaded value are.
    decisions: Vec<usize>,
    other_tests: Vec<Value>,
    next_address: Option<Value>,
    has_effects: bool,
}
