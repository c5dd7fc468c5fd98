//! A core's code as a graph: what follows an instruction, and which loop it lies in.

use rustc_hash::{FxHashMap, FxHashSet};

use super::calls::{Calls, Context};
use crate::{
    isa::{Condition, Instruction, LR, Op, SP},
    observers::MemoryView,
};

/// The most instructions of one function that are looked at.
const MAX_INSTRUCTIONS: usize = 4096;
/// How many bytes before a call the loading of its target is looked for.
const CALL_PREAMBLE: u32 = 24;
/// The frame pointer.
pub(super) const FP: u8 = 11;

/// Whether an access through this base register is most likely one to the stack.
#[inline(always)]
pub(super) fn is_stack_register(base: u8) -> bool {
    base == SP || base == FP
}

pub(super) fn is_return(insn: &Instruction) -> bool {
    insn.op == Op::Jump && insn.rn == LR
}

pub(super) fn is_call(insn: &Instruction) -> bool {
    matches!(insn.op, Op::BranchAndLink | Op::JumpAndLink)
}

/// The code of one core.
#[derive(Clone, Copy)]
pub(super) struct Code<'a> {
    pub memory: &'a MemoryView,
    pub id: u32,
    pub calls: &'a Calls,
    /// Any context of its program.
    pub context: Context,
}

impl Code<'_> {
    pub fn at(&self, pc: u32) -> Option<Instruction> {
        self.memory.fetch(self.id, pc)
    }

    /// Where a call or a jump leads, if that is known.
    pub fn target(&self, pc: u32, insn: &Instruction) -> Option<u32> {
        match insn.op {
            Op::Branch(_) | Op::BranchAndLink => Some(pc.wrapping_add(insn.imm)),
            _ => self.calls.target(self.context, pc),
        }
    }

    /// Where a call that has not run would lead, if its register is given a constant just before.
    fn constant_target(&self, pc: u32, call: &Instruction) -> Option<u32> {
        // Instructions are of two lengths, so each place is tried as the start of `mov`.
        (1..=CALL_PREAMBLE / 2).find_map(|back| {
            let (mut at, mut value) = (pc.checked_sub(2 * back)?, None);
            while at < pc {
                let insn = self.at(at)?;
                value = match insn.op {
                    Op::MoveImmediate if insn.rd == call.rn => Some(insn.imm),
                    Op::MoveTop if insn.rd == call.rn => Some(value? & 0xFFFF | insn.imm << 16),
                    Op::Store(_) => Some(value?),
                    Op::MoveImmediate | Op::MoveTop | Op::Move(_) | Op::Load(_) => {
                        Some(value.filter(|_| insn.rd != call.rn)?)
                    }
                    _ => return None,
                };
                at += u32::from(insn.len);
            }
            value.filter(|_| at == pc)
        })
    }

    /// What may run next in the same function. A call is taken to return.
    pub fn successors(&self, pc: u32, insn: &Instruction) -> impl Iterator<Item = u32> + use<> {
        let next = Some(pc.wrapping_add(insn.len.into()));
        let both = match insn.op {
            Op::Jump if insn.rn == LR => [None, None],
            Op::Branch(Condition::ALWAYS) | Op::Jump => [self.target(pc, insn), None],
            Op::Branch(_) => [self.target(pc, insn), next],
            Op::Trap if (3..=5).contains(&insn.imm) => [None, None],
            Op::Rti | Op::Illegal => [None, None],
            _ => [next, None],
        };
        both.into_iter().flatten()
    }

    /// The instructions that `starts` lead to within their function, each with its successors.
    fn graph(&self, starts: &[u32]) -> FxHashMap<u32, (Instruction, Vec<u32>)> {
        let (mut graph, mut waiting) = (FxHashMap::default(), starts.to_vec());
        while let Some(pc) = waiting.pop().filter(|_| graph.len() < MAX_INSTRUCTIONS) {
            if let Some(insn) = self.at(pc).filter(|_| !graph.contains_key(&pc)) {
                let successors: Vec<u32> = self.successors(pc, &insn).collect();
                waiting.extend(&successors);
                graph.insert(pc, (insn, successors));
            }
        }
        graph
    }

    /// The instructions of the function that starts at `entry`.
    pub fn function(&self, entry: u32) -> Vec<Instruction> {
        self.graph(&[entry]).into_values().map(|(insn, _)| insn).collect()
    }

    /// Whether the call at `pc` stores to nothing but the stack, looking `depth` calls deep.
    pub fn is_pure_call(&self, pc: u32, call: &Instruction, depth: u32) -> bool {
        let is_pure = |(&pc, (insn, _)): (&u32, &(Instruction, _))| match insn.op {
            Op::Store(_) => is_stack_register(insn.rn),
            Op::TestSet | Op::Wand | Op::Trap => false,
            _ => !is_call(insn) || depth > 0 && self.is_pure_call(pc, insn, depth - 1),
        };
        let entry = self.target(pc, call).or_else(|| self.constant_target(pc, call));
        entry.is_some_and(|entry| self.graph(&[entry]).iter().all(is_pure))
    }

    /// The instructions of the innermost loop around `pc`, in the function that starts at `entry`.
    ///
    /// The outermost loop is all that both leads to `pc` and follows it. With the ways back to its
    /// heads cut, the same search gives the next loop in.
    pub fn innermost_loop(&self, entry: u32, pc: u32) -> FxHashSet<u32> {
        let graph = self.graph(&[entry, pc]);
        let mut edges: Vec<(u32, u32)> = graph
            .iter()
            .flat_map(|(&from, (_, next))| next.iter().map(move |&to| (from, to)))
            .collect();
        let mut innermost = FxHashSet::default();
        loop {
            let after = reach(pc, edges.iter().copied());
            if !after.contains(&pc) {
                return innermost;
            }
            innermost = &after & &reach(pc, edges.iter().map(|&(from, to)| (to, from)));
            let entering = edges.iter().filter(|(from, _)| !innermost.contains(from));
            let mut heads: FxHashSet<u32> = entering
                .map(|&(_, to)| to)
                .chain([entry])
                .filter(|to| innermost.contains(to))
                .collect();
            if heads.is_empty() {
                heads.extend(innermost.iter().min());
            }
            edges.retain(|(from, to)| !(heads.contains(to) && innermost.contains(from)));
        }
    }
}

/// All that lies one or more edges on from `start`.
fn reach(start: u32, edges: impl Iterator<Item = (u32, u32)>) -> FxHashSet<u32> {
    let mut edges: Vec<(u32, u32)> = edges.collect();
    edges.sort_unstable();
    let (mut reached, mut waiting) = (FxHashSet::default(), vec![start]);
    while let Some(node) = waiting.pop() {
        let onward = edges[edges.partition_point(|&(from, _)| from < node)..].iter();
        let onward = onward.take_while(|&&(from, _)| from == node).map(|&(_, to)| to);
        waiting.extend(onward.filter(|&to| reached.insert(to)));
    }
    reached
}
