//! Runs instructions on unknown values, to tell which are equal and which depend on one load.

use std::hash::{BuildHasher, Hash};

use rustc_hash::FxBuildHasher;

use super::code::FP;
use crate::isa::{Access, Alu, Condition, Instruction, Op, SP};

/// The registers that a call may change, apart from the flags.
const SCRATCH: u64 = 0xFFFF_F000_0FFF_500F;

/// An unknown plus a constant. Equal values are equal whatever the unknowns are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Value {
    /// Names the unknown by how it was computed; zero for none.
    base: u64,
    offset: u32,
}

impl Value {
    fn constant(offset: u32) -> Self {
        Self { base: 0, offset }
    }

    fn unknown(recipe: impl Hash) -> Self {
        Self { base: FxBuildHasher.hash_one(recipe) | 1, offset: 0 }
    }

    pub fn as_constant(self) -> Option<u32> {
        (self.base == 0).then_some(self.offset)
    }

    fn add(self, other: Self, subtract: bool) -> Self {
        let offset = match subtract {
            true => self.offset.wrapping_sub(other.offset),
            false => self.offset.wrapping_add(other.offset),
        };
        let base = match (self.base, other.base) {
            (base, 0) => base,
            (0, base) if !subtract => base,
            (a, b) if a == b && subtract => 0,
            bases => Self::unknown((bases, subtract)).base,
        };
        Self { base, offset }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Register {
    pub value: Value,
    /// Whether it depends on the load in question.
    pub depends: bool,
}

impl Register {
    fn plain(value: Value) -> Self {
        Self { value, depends: false }
    }

    fn of(operation: impl Hash, inputs: &[Self]) -> Self {
        let values: Vec<Value> = inputs.iter().map(|input| input.value).collect();
        let depends = inputs.iter().any(|input| input.depends);
        Self { value: Value::unknown((operation, values)), depends }
    }
}

#[derive(Clone)]
pub(super) struct SymbolicCpu {
    pub r: [Register; 64],
    /// Of the integer unit, and of the FPU.
    flags: [Register; 2],
    /// What has been stored, by address.
    memory: Vec<(Value, Register)>,
    /// Stores that are more than bookkeeping: not to the stack, and not of a count.
    pub effects: u32,
}

impl SymbolicCpu {
    pub fn new() -> Self {
        let unknown = |name: usize| Register::plain(Value::unknown(name));
        let flags = [64, 65].map(unknown);
        Self { r: std::array::from_fn(unknown), flags, memory: Vec::new(), effects: 0 }
    }

    /// What a branch or a move on `condition` tests.
    pub fn tested(&self, condition: Condition) -> Register {
        self.flags[usize::from(condition.tests_fpu_flags())]
    }

    /// The address of a load or store, and its base register's value if that moves.
    pub fn address(&self, insn: &Instruction, access: Access) -> (Value, Value) {
        let base = self.r[usize::from(insn.rn)].value;
        let offset = match access.indexed {
            true => self.r[usize::from(insn.rm)].value,
            false => Value::constant(insn.imm),
        };
        let moved = base.add(offset, insn.subtract);
        (if access.post_modify { base } else { moved }, moved)
    }

    /// Runs `insn`, apart from any jump. With `is_subject`, it is the load in question.
    pub fn run(&mut self, insn: &Instruction, is_subject: bool) {
        let rd = usize::from(insn.rd);
        let (old, rn, rm) =
            (self.r[rd], self.r[usize::from(insn.rn)], self.r[usize::from(insn.rm)]);
        let immediate = Register::plain(Value::constant(insn.imm));
        self.r[rd] = match insn.op {
            Op::Load(access) | Op::Store(access) => return self.transfer(insn, access, is_subject),
            Op::MoveImmediate => immediate,
            Op::MoveTop => match old.value.as_constant() {
                Some(low) => Register::plain(Value::constant(low & 0xFFFF | insn.imm << 16)),
                None => Register::of("top", &[old, immediate]),
            },
            Op::Move(Condition::ALWAYS) => rn,
            Op::Move(condition) => Register::of(condition.0, &[old, rn, self.tested(condition)]),
            Op::Alu(op) => self.alu(op, rn, rm),
            Op::AluImmediate(op) => self.alu(op, rn, immediate),
            Op::Fpu(op) => {
                let inputs = [rn, rm, old];
                let count = 1 + usize::from(op.is_binary()) + usize::from(op.accumulates());
                self.flags[1] = Register::of(("fpu", op as u8), &inputs[..count]);
                self.flags[1]
            }
            Op::MoveFromSpecial => Register::of("special", &[immediate]),
            Op::TestSet | Op::Wand | Op::Trap => {
                self.effects += 1;
                if insn.op != Op::TestSet {
                    return;
                }
                Register::plain(Value::unknown(("lock", rn.value)))
            }
            _ => return,
        };
    }

    /// Passes over the call at `pc`. A pure one gives the same result for the same arguments.
    pub fn skip_call(&mut self, pc: u32, is_pure: bool) {
        self.effects += u32::from(!is_pure);
        let result = Register::of((pc, if is_pure { 0 } else { self.effects }), &self.r[..3]);
        let scrap = Register::plain(Value::unknown(pc));
        for register in (0..64).filter(|register| SCRATCH >> register & 1 != 0) {
            self.r[register] = scrap;
        }
        (self.r[0], self.flags) = (result, [scrap; 2]);
    }

    fn alu(&mut self, op: Alu, a: Register, b: Register) -> Register {
        let mut result = Register::of(op as u8, &[a, b]);
        self.flags[0] = result;
        match op {
            Alu::Add | Alu::Sub => result.value = a.value.add(b.value, op == Alu::Sub),
            Alu::Orr | Alu::And if a.value == b.value => result.value = a.value,
            _ => {}
        }
        result
    }

    fn transfer(&mut self, insn: &Instruction, access: Access, is_subject: bool) {
        let (start, moved) = self.address(insn, access);
        let rn = usize::from(insn.rn);
        let is_stack =
            [SP, FP].iter().any(|&base| self.r[usize::from(base)].value.base == start.base);
        let is_looked_up =
            self.r[rn].depends || access.indexed && self.r[usize::from(insn.rm)].depends;
        for word in 0..access.size.div_ceil(4) {
            let address = start.add(Value::constant(4 * u32::from(word)), false);
            let (rd, untouched) = (usize::from(insn.rd + word), Value::unknown(("at", address)));
            let known = self.memory.iter().position(|&(other, _)| other == address);
            if matches!(insn.op, Op::Load(_)) {
                self.r[rd] = known.map_or(Register::plain(untouched), |index| self.memory[index].1);
                self.r[rd].depends |= is_subject || is_looked_up;
            } else {
                self.effects += u32::from(!is_stack && self.r[rd].value.base != untouched.base);
                known.map(|index| self.memory.swap_remove(index));
                self.memory.push((address, self.r[rd]));
            }
        }
        if access.post_modify {
            self.r[rn].value = moved;
        }
    }
}
