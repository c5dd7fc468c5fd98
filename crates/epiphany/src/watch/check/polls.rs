//! Tells from the code whether a load polls, even if its first read succeeds.
//!
//! A *lap* is a path from the load back to itself, through the callers that it has at the time. The
//! load polls if some lap reads the same address again, after a branch that depends on its value,
//! and either that branch leaves the loop, or the lap changes nothing and so could go on for ever.
//! Compilers copy a loop's first test in front of it; such a copy polls too.

use std::collections::VecDeque;

use corefield_observe::check::{Site, Wait};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    code::{Code, is_call, is_return, is_stack_register},
    symbolic::{Machine, Value},
};
use crate::{
    isa::{Condition, Instruction, Op},
    layout::OFFSET_MASK,
};

/// Limits on the search: callers, places visited, laps tried, and steps from a copy to its loop.
const MAX_CALLERS: usize = 6;
const MAX_PLACES: usize = 6000;
const MAX_LAPS: usize = 16;
const MAX_STEPS_TO_LOOP: usize = 200;
const PURITY_DEPTH: u32 = 2;

/// What the load at `site`, which has read `address`, is for.
pub(super) fn classify(code: Code, site: Site, address: u32) -> Wait {
    let levels = code.calls.levels(site).take(1 + MAX_CALLERS);
    let levels = levels.map(|(pc, call)| Level { pc, entry: call.entry }).collect();
    let mut search = Search { code, levels, purity: FxHashMap::default() };
    let is_lock = code.at(search.levels[0].pc).is_some_and(|insn| insn.op == Op::TestSet);
    match is_lock || search.has_waiting_lap() || search.leads_to_waiting_twin(address) {
        true => Wait::Flag,
        false => Wait::No,
    }
}

/// A function in progress: the load itself or the call that leads to it, and the function's start.
#[derive(Clone, Copy)]
struct Level {
    pc: u32,
    entry: u32,
}

/// An instruction in one of the levels; level 0 holds the load.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Place {
    level: usize,
    pc: u32,
}

/// Paths that differ in one of these are worth telling apart.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Path {
    end: Place,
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
    fn load(&self) -> Place {
        Place { level: 0, pc: self.levels[0].pc }
    }

    /// Whether `place` is one of the calls that lead to the load. All others are passed over.
    fn descends(&self, place: Place) -> bool {
        place.level > 0 && place.pc == self.levels[place.level].pc
    }

    fn successors(&self, place: Place, insn: &Instruction) -> Vec<Place> {
        let Place { level, pc } = place;
        if self.descends(place) {
            return vec![Place { level: level - 1, pc: self.levels[level - 1].entry }];
        }
        if is_return(insn) {
            let after = |call: &Level| Some(call.pc + u32::from(self.code.at(call.pc)?.len));
            let back = self.levels.get(level + 1).and_then(after);
            return back.map(|pc| Place { level: level + 1, pc }).into_iter().collect();
        }
        self.code.successors(pc, insn).map(|pc| Place { level, pc }).collect()
    }

    fn is_pure(&mut self, pc: u32, call: &Instruction) -> bool {
        *self.purity.entry(pc).or_insert_with(|| self.code.is_pure_call(pc, call, PURITY_DEPTH))
    }

    fn run(&mut self, machine: &mut Machine, place: Place, insn: &Instruction) {
        match is_call(insn) && !self.descends(place) {
            true => machine.skip_call(place.pc, self.is_pure(place.pc, insn)),
            false => machine.run(insn, place == self.load()),
        }
    }

    /// Tries the shortest lap of each sort.
    fn has_waiting_lap(&mut self) -> bool {
        let start = Path { end: self.load(), widest_jump: None, has_effects: false };
        // Each path is its last instruction and the index of the path before that.
        let mut steps: Vec<(Place, Instruction, Option<usize>)> = Vec::new();
        let (mut waiting, mut seen) = (VecDeque::from([(start, None)]), FxHashSet::default());
        let mut laps = 0;
        while let Some((path, before)) = waiting.pop_front() {
            if path.end == start.end && before.is_some() {
                let backward = std::iter::successors(before, |&index: &usize| steps[index].2);
                let mut lap: Vec<_> =
                    backward.map(|index| (steps[index].0, steps[index].1)).collect();
                lap.reverse();
                if self.lap_waits(&lap) {
                    return true;
                }
                laps += 1;
                continue;
            }
            if laps >= MAX_LAPS || steps.len() >= MAX_PLACES {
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
                let Place { level, pc } = path.end;
                let jump = (end.level == level && end.pc <= pc).then(|| (level, pc - end.pc, pc));
                let widest_jump = jump.max(path.widest_jump);
                let next = Path { end, widest_jump, has_effects: path.has_effects || acts };
                waiting.extend(seen.insert(next).then_some((next, Some(steps.len() - 1))));
            }
        }
        false
    }

    /// Goes round three times. After the first, whatever is set up inside the lap has been.
    fn lap_waits(&mut self, lap: &[(Place, Instruction)]) -> bool {
        let Op::Load(access) = lap[0].1.op else { return false };
        let mut machine = Machine::new();
        let mut rounds: [Round; 3] = Default::default();
        for round in &mut rounds {
            let (effects, mut decided) = (machine.effects, None);
            for (index, (place, insn)) in lap.iter().enumerate() {
                match insn.op {
                    Op::Branch(condition) if condition != Condition::ALWAYS => {
                        let tested = machine.tested(condition);
                        if tested.depends {
                            round.decisions.push(index);
                            decided = Some(place.level);
                        } else {
                            round.other_tests.push(tested.value);
                        }
                    }
                    // `if (flag) return 1;` passes the value on without touching it.
                    _ if is_return(insn) => machine.r[0].depends |= decided == Some(place.level),
                    _ => self.run(&mut machine, *place, insn),
                }
            }
            round.next_address = Some(machine.address(&lap[0].1, access).0);
            round.has_effects = machine.effects != effects;
        }
        let [_, second, third] = &rounds;
        let is_idle = !third.has_effects && second.other_tests == third.other_tests;
        second.next_address == third.next_address
            && third.decisions.iter().any(|&index| is_idle || self.leaves_loop(lap, index))
    }

    /// Whether the lap stays in the innermost loop around one of its branches, which can leave it.
    fn leaves_loop(&self, lap: &[(Place, Instruction)], index: usize) -> bool {
        let (Place { level, pc }, branch) = lap[index];
        let body = self.code.innermost_loop(self.levels[level].entry, pc);
        let is_inside =
            |place: &Place| place.level < level || place.level == level && body.contains(&place.pc);
        lap.iter().all(|(place, _)| is_inside(place))
            && self.code.successors(pc, &branch).any(|next| !body.contains(&next))
    }

    /// Whether a branch on the value leads to a load of the same address that polls, with nothing
    /// done on the way outside that load's loop.
    fn leads_to_waiting_twin(&mut self, address: u32) -> bool {
        let load = self.load();
        let Some(original @ Instruction { op: Op::Load(access), .. }) = self.code.at(load.pc)
        else {
            return false;
        };
        let wanted = Machine::new().address(&original, access).0;
        let mut waiting = VecDeque::from([(load, Machine::new(), false, None)]);
        let (mut seen, mut twins, mut loaded) = (FxHashSet::default(), Vec::new(), Vec::new());
        while let Some((place, mut machine, mut decided, mut first_effect)) = waiting.pop_front() {
            let Some(insn) = self.code.at(place.pc).filter(|_| place.level == 0) else { continue };
            if first_effect.is_some() && !decided
                || !seen.insert((place, decided))
                || seen.len() > MAX_STEPS_TO_LOOP
            {
                continue;
            }
            if let Op::Load(other) = insn.op
                && decided
                && other.size == access.size
            {
                let (found, base) =
                    (machine.address(&insn, other).0, machine.r[usize::from(insn.rn)]);
                let is_same = found == wanted
                    || found.as_constant().is_some_and(|found| (found ^ address) & OFFSET_MASK == 0)
                    // Both tests fetch the pointer anew, and the first did so before the load.
                    || loaded.contains(&base.value) && insn.imm == original.imm;
                twins.extend(is_same.then_some((place.pc, first_effect)));
            }
            decided |= matches!(insn.op, Op::Branch(condition)
                if condition != Condition::ALWAYS && machine.tested(condition).depends);
            self.run(&mut machine, place, &insn);
            first_effect = first_effect.or((machine.effects > 0).then_some(place.pc));
            if matches!(insn.op, Op::Load(_)) && decided {
                loaded.push(machine.r[usize::from(insn.rd)].value);
            }
            let onward = self.successors(place, &insn).into_iter();
            waiting.extend(onward.map(|next| (next, machine.clone(), decided, first_effect)));
        }
        twins.into_iter().filter(|&(pc, _)| pc != load.pc).any(|(pc, first_effect)| {
            self.levels[0].pc = pc;
            let body = || self.code.innermost_loop(self.levels[0].entry, pc);
            first_effect.is_none_or(|effect| body().contains(&effect)) && self.has_waiting_lap()
        })
    }
}

/// What one turn of a lap did.
#[derive(Default)]
struct Round {
    /// Where in the lap the branches on the loaded value are.
    decisions: Vec<usize>,
    other_tests: Vec<Value>,
    next_address: Option<Value>,
    has_effects: bool,
}
