//! The instructions of one function, and the ways from each to the next.

use std::collections::BTreeMap;

use super::Program;
use crate::isa::{self, Condition, Instruction, Op, SP};

/// No more than this is read on each side of the place in question.
const MAX_REACH: u32 = 16 << 10;
/// A signal and the loop that awaits its answer are at most this many instructions apart.
const MAX_STEPS_TO_POLL: usize = 16;
const FP: u8 = 11;

/// A function as it is in the program's file, by the addresses of its instructions.
pub(crate) struct Flow(pub BTreeMap<u32, Instruction>);

impl Flow {
    /// The function around `pc`. Without symbols, the code near it, which falls into step within a
    /// few instructions even if reading starts in the middle of one.
    pub fn around(program: &Program, pc: u32) -> Option<Self> {
        let holds = |start: u32, len: usize| (pc.wrapping_sub(start) as usize) < len;
        let segment = program.segments().iter().find(|it| holds(it.address, it.data.len()))?;
        let (start, end) = match program.symbol_holding(pc).filter(|symbol| symbol.size > 0) {
            Some(symbol) => (symbol.address, symbol.address.saturating_add(symbol.size)),
            None => (pc.saturating_sub(256), pc.saturating_add(256)),
        };
        let mut at = start.max(pc.saturating_sub(MAX_REACH)).max(segment.address);
        let mut code = BTreeMap::new();
        while at < end.min(pc.saturating_add(MAX_REACH)) {
            let half = |at| program.bytes(at, 2).map(|it| u32::from(it[0]) | u32::from(it[1]) << 8);
            let Some(low) = half(at) else { break };
            code.insert(at, Instruction::decode(low | half(at.wrapping_add(2)).unwrap_or(0) << 16));
            at = at.saturating_add(isa::length(low));
        }
        code.contains_key(&pc).then_some(Self(code))
    }

    /// Where the instruction at `pc` may lead within the function. A call is taken to return.
    pub fn successors(&self, pc: u32) -> impl Iterator<Item = u32> + use<> {
        let both = self.0.get(&pc).map_or([None; 2], |insn| {
            let (next, target) = (pc.wrapping_add(insn.len.into()), pc.wrapping_add(insn.imm));
            match insn.op {
                Op::Branch(Condition::ALWAYS) => [Some(target), None],
                Op::Branch(_) => [Some(target), Some(next)],
                Op::Jump | Op::Rti | Op::Illegal => [None; 2],
                _ => [Some(next), None],
            }
        });
        both.into_iter().flatten()
    }

    /// The stores, other than to the stack, that a loop which only loads and tests soon follows.
    pub fn stores_before_polls(&self) -> impl Iterator<Item = u32> {
        let is_signal =
            |insn: &Instruction| matches!(insn.op, Op::Store(_)) && ![SP, FP].contains(&insn.rn);
        let is_load = |pc: &u32| self.0.get(pc).is_some_and(|insn| matches!(insn.op, Op::Load(_)));
        let reach = move |from: u32| {
            let (mut reached, mut front) = (Vec::new(), vec![from]);
            for _ in 0..MAX_STEPS_TO_POLL {
                front = front.iter().flat_map(|&pc| self.successors(pc)).collect();
                front.sort_unstable();
                front.dedup();
                front.retain(|pc| {
                    !reached.contains(pc) && self.0.get(pc).is_some_and(|insn| !is_signal(insn))
                });
                reached.extend(&front);
            }
            reached
        };
        let signals = self.0.iter().filter(move |(_, insn)| is_signal(insn)).map(|(&pc, _)| pc);
        signals.filter(move |&pc| {
            reach(pc).into_iter().filter(is_load).any(|load| reach(load).contains(&load))
        })
    }
}
