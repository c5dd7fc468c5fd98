//! Taint tracking: follows values that nobody wrote through a core's registers.
//!
//! Compilers copy padding, fill bit-fields one at a time and read past the ends of strings. So a
//! value that is only partly unwritten is carried along but never reported, and one that has been
//! masked is_whole as written once it is stored.

use corefield_observe::check::{At, Use};

use crate::isa::{Alu, Condition, Instruction, Op};

/// The flags of the integer unit and of the FPU count as two more registers.
const FLAGS: u8 = 64;
const WHOLE: u8 = 0xF;

/// The load that first fetched a value that nobody wrote.
#[derive(Clone, Copy, Debug)]
pub(super) struct Source {
    pub at: At,
    pub address: u32,
    pub size: u8,
    pub is_stack: bool,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Tainted {
    pub source: Source,
    /// The bytes that a store of it leaves unwritten.
    pub bytes: u8,
    /// Whether all of it is unwritten, so that using it is a finding.
    pub is_whole: bool,
}

/// The registers that some instructions read and write.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Usage {
    reads: u128,
    writes: u128,
}

fn flags_of(condition: Condition) -> Option<u8> {
    (condition != Condition::ALWAYS).then_some(FLAGS + u8::from(condition.tests_fpu_flags()))
}

fn flags_set_by(insn: &Instruction) -> Option<u8> {
    match insn.op {
        Op::Alu(_) | Op::AluImmediate(_) => Some(FLAGS),
        Op::Fpu(_) => Some(FLAGS + 1),
        _ => None,
    }
}

impl Usage {
    pub fn add(&mut self, insn: &Instruction) {
        let bit = |register: Option<u8>| register.map_or(0, |register| 1u128 << register);
        // A conditional move may keep its old value, and TRAP takes its argument in r0.
        let hidden = match insn.op {
            Op::Move(condition) if condition != Condition::ALWAYS => Some(insn.rd),
            Op::Trap => Some(0),
            _ => None,
        };
        let reads = u128::from(insn.reads | insn.stored_registers());
        self.reads |= (reads | bit(hidden) | bit(flags_of(insn.condition()))) & !self.writes;
        self.writes |= u128::from(insn.writes) | bit(flags_set_by(insn));
    }
}

/// The taints on one core's registers.
#[derive(Default)]
pub(super) struct Taint {
    tainted: u128,
    taints: Vec<Option<Tainted>>,
}

impl Taint {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.tainted == 0
    }

    pub fn get(&self, register: u8) -> Option<Tainted> {
        (self.tainted >> register & 1 != 0).then(|| self.taints[usize::from(register)]).flatten()
    }

    pub fn set(&mut self, register: u8, taint: Option<Tainted>) {
        self.tainted &= !(1 << register);
        if taint.is_some() {
            self.taints.resize(usize::from(FLAGS) + 2, None);
            self.taints[usize::from(register)] = taint;
            self.tainted |= 1 << register;
        }
    }

    /// A handler keeps and restores the flags by a way that is not followed.
    pub fn forget_flags(&mut self) {
        self.tainted &= u128::from(u64::MAX);
    }

    /// Passes over some instructions, if they read no tainted register.
    #[inline]
    pub fn skip(&mut self, usage: Usage) -> bool {
        let is_unaffected = usage.reads & self.tainted == 0;
        if is_unaffected {
            self.tainted &= !usage.writes;
        }
        is_unaffected
    }

    /// The bytes that a store of `size` from `rd` leaves unwritten, and where they came from.
    pub fn stored(&self, rd: u8, size: u8) -> Option<(u8, Source)> {
        let (low, high) = (self.get(rd), self.get(rd | 1).filter(|_| size == 8));
        let bytes = low.map_or(0, |taint| taint.bytes) | high.map_or(0, |taint| taint.bytes << 4);
        let bytes = bytes & ((1u16 << size) - 1) as u8;
        Some((bytes, low.or(high)?.source)).filter(|_| bytes != 0)
    }

    /// Follows one instruction; a load leaves its register untainted. Gives any tainted value that
    /// it lets decide something.
    pub fn run(&mut self, insn: &Instruction) -> Option<(Use, Source)> {
        let counted = |register: u8| self.get(register).filter(|taint| taint.is_whole);
        let inputs = (0..64).filter(|register| insn.reads >> register & 1 != 0);
        let input = inputs.clone().find_map(counted);
        let tested = flags_of(insn.condition()).and_then(counted);
        let computed = input.map(|taint| Tainted { bytes: WHOLE, ..taint });
        let (rn, rm) = (counted(insn.rn), counted(insn.rm));
        let (result, used) = match insn.op {
            Op::Branch(_) => (None, tested.map(|taint| (Use::Branch, taint))),
            Op::Load(_) | Op::Store(_) | Op::Jump | Op::JumpAndLink => {
                (None, input.map(|taint| (Use::Address, taint)))
            }
            Op::TestSet => (None, rn.or(rm).map(|taint| (Use::Address, taint))),
            Op::Trap if insn.imm == 3 => (None, counted(0).map(|taint| (Use::Output, taint))),
            Op::Move(Condition::ALWAYS) => (self.get(insn.rn), None),
            Op::Move(_) => (tested.or(counted(insn.rd).and(rn)), None),
            Op::Alu(Alu::Eor | Alu::Sub) if insn.rn == insn.rm => (None, None),
            Op::Alu(Alu::Orr) => (rn.and(rm), None),
            Op::Alu(Alu::And) => (input.map(|taint| Tainted { bytes: 0, ..taint }), None),
            Op::Alu(_) | Op::AluImmediate(_) | Op::Fpu(_) => (computed, None),
            _ => (None, None),
        };
        self.tainted &= !u128::from(insn.writes);
        if result.is_some() {
            self.set(insn.rd, result);
        }
        flags_set_by(insn).inspect(|&flags| self.set(flags, result));
        used.map(|(purpose, taint)| (purpose, taint.source))
    }
}
