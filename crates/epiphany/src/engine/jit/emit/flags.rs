//! The flags, which are worked out only when they are tested, and stored only when they must be.

use std::mem::offset_of;

use cranelift_codegen::ir::{
    InstBuilder, Value,
    condcodes::IntCC,
    types::{I8, I32, I64},
};

use super::Emitter;
use crate::{
    cpu::{
        Cpu,
        flags::{self, Source},
    },
    engine::jit::state::{LastOperation, Operand},
    isa::Condition,
};

const SOURCE: usize = offset_of!(Cpu, flags.source);
const RESULT: usize = offset_of!(Cpu, flags.result);
const OPERAND: usize = offset_of!(Cpu, flags.operand);
pub(super) const FPU_FLAGS: usize = offset_of!(Cpu, fpu_flags);

/// The comparison that each integer condition makes after a subtraction.
const COMPARISONS: [IntCC; 10] = [
    IntCC::Equal,
    IntCC::NotEqual,
    IntCC::UnsignedGreaterThan,
    IntCC::UnsignedGreaterThanOrEqual,
    IntCC::UnsignedLessThanOrEqual,
    IntCC::UnsignedLessThan,
    IntCC::SignedGreaterThan,
    IntCC::SignedGreaterThanOrEqual,
    IntCC::SignedLessThan,
    IntCC::SignedLessThanOrEqual,
];

/// Where a value is to be found.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Held {
    Constant(u32),
    Register(u8),
    Value(Value),
}

/// [`flags::Flags`] that have not been stored, with the operation's first operand if that is at hand.
#[derive(Clone, Copy)]
pub(super) struct LazyFlags {
    pub source: Source,
    pub result: Held,
    pub first: Option<Value>,
    pub operand: Held,
}

impl From<LastOperation> for LazyFlags {
    fn from(LastOperation { source, result, operand }: LastOperation) -> Self {
        let operand = match operand {
            Operand::Constant(constant) => Held::Constant(constant),
            Operand::Register(register) => Held::Register(register),
        };
        Self { source, result: Held::Register(result), first: None, operand }
    }
}

/// The integer unit's flags, the FPU's, both or neither.
#[derive(Clone, Copy)]
pub(super) struct Units {
    pub integer: bool,
    pub fpu: bool,
}

impl Units {
    pub const BOTH: Self = Self { integer: true, fpu: true };

    pub fn others(self) -> Self {
        Self { integer: !self.integer, fpu: !self.fpu }
    }
}

impl Emitter<'_> {
    fn value_of(&mut self, held: Held) -> Value {
        match held {
            Held::Constant(constant) => self.constant(constant),
            Held::Register(register) => self.peek(register),
            Held::Value(value) => self.cast(value, I32),
        }
    }

    /// Keeps what the flags need of `register`, which is about to be written.
    pub(super) fn keep_flags_in(&mut self, register: u8) {
        let (mut flags, mut fpu_result) = (self.now.flags, self.now.fpu_result);
        let of_integers = flags.iter_mut().flat_map(|it| [&mut it.result, &mut it.operand]);
        for held in of_integers.chain(&mut fpu_result) {
            if *held == Held::Register(register) {
                *held = match self.known(register).constant {
                    Some(constant) => Held::Constant(constant),
                    None => Held::Value(self.peek_as(register, self.natural_type(register))),
                };
            }
        }
        (self.now.flags, self.now.fpu_result) = (flags, fpu_result);
    }

    /// Writes the flags of `units` to the [`Cpu`].
    pub(super) fn save_flags(&mut self, units: Units) {
        if let Some(flags) = self.now.flags.filter(|_| units.integer) {
            let code = self.b.ins().iconst(I8, flags.source as i64);
            self.set_field(SOURCE, code);
            let result = self.value_of(flags.result);
            self.set_field(RESULT, result);
            if matches!(flags.source, Source::Add | Source::Sub) {
                let operand = self.value_of(flags.operand);
                self.set_field(OPERAND, operand);
            }
        }
        if let Some(result) = self.now.fpu_result.filter(|_| units.fpu) {
            let bits = self.value_of(result);
            let without_overflow = self.b.ins().uextend(I64, bits);
            self.set_field(FPU_FLAGS, without_overflow);
            if let Some(overflow) = self.now.fpu_overflow {
                self.set_field(FPU_FLAGS + 4, overflow);
            }
        }
    }

    /// A value that is not zero if `condition` holds.
    pub(super) fn test(&mut self, condition: Condition) -> Value {
        let code = usize::from(condition.0);
        if condition.tests_fpu_flags() {
            let result = self.fpu_result();
            let magnitude = self.b.ins().iadd(result, result);
            return match code {
                10 | 11 => self.b.ins().icmp_imm_u(COMPARISONS[code - 10], magnitude, 0),
                12 => self.b.ins().icmp_imm_u(IntCC::UnsignedGreaterThan, result, 1 << 31),
                _ => self.b.ins().icmp_imm_s(IntCC::SignedLessThanOrEqual, result, 0),
            };
        }
        match (self.now.flags.map(|flags| (flags.source, flags)), code) {
            (Some((Source::Add | Source::Sub | Source::Logic, flags)), 0 | 1)
            | (Some((Source::Logic, flags)), 6..) => {
                let result = self.value_of(flags.result);
                self.b.ins().icmp_imm_s(COMPARISONS[code], result, 0)
            }
            (Some((Source::Sub, flags)), _) => {
                let operand = self.value_of(flags.operand);
                let first = flags.first.unwrap_or_else(|| {
                    let result = self.value_of(flags.result);
                    self.b.ins().iadd(result, operand)
                });
                self.b.ins().icmp(COMPARISONS[code], first, operand)
            }
            // Arithmetic on wider numbers tests the carry of an addition.
            (Some((Source::Add, flags)), 3 | 5) => {
                let [result, operand] = [flags.result, flags.operand].map(|it| self.value_of(it));
                self.b.ins().icmp(COMPARISONS[8 - code], result, operand)
            }
            _ => {
                let (truth, bits) = (self.constant(flags::TRUTH[code].into()), self.flag_bits());
                let shifted = self.b.ins().ushr(truth, bits);
                self.b.ins().band_imm_u(shifted, 1)
            }
        }
    }

    pub(super) fn fpu_result(&mut self) -> Value {
        match self.now.fpu_result {
            Some(result) => self.value_of(result),
            None => self.field(I32, FPU_FLAGS),
        }
    }

    /// `bit` if `truth` is 1, and otherwise 0.
    pub(super) fn place(&mut self, truth: Value, bit: u32) -> Value {
        let narrow = self.b.func.dfg.value_type(truth) == I8;
        let word = if narrow { self.b.ins().uextend(I32, truth) } else { truth };
        self.b.ins().ishl_imm_u(word, i64::from(bit.trailing_zeros()))
    }

    pub(super) fn union(&mut self, parts: &[Value]) -> Value {
        parts[1..].iter().fold(parts[0], |all, &part| self.b.ins().bor(all, part))
    }

    /// [`flags::Flags::bits`].
    pub(super) fn flag_bits(&mut self) -> Value {
        if let Some(flags) = self.now.flags {
            let [result, operand] = [flags.result, flags.operand].map(|it| self.value_of(it));
            return self.flag_bits_of(flags.source, result, operand);
        }
        let (source, result, operand) =
            (self.field(I8, SOURCE), self.field(I32, RESULT), self.field(I32, OPERAND));
        [Source::Logic, Source::Add, Source::Sub].into_iter().fold(result, |other, candidate| {
            let bits = self.flag_bits_of(candidate, result, operand);
            let chosen = self.b.ins().icmp_imm_u(IntCC::Equal, source, candidate as i64);
            self.b.ins().select(chosen, bits, other)
        })
    }

    fn flag_bits_of(&mut self, source: Source, result: Value, operand: Value) -> Value {
        let zero = self.b.ins().icmp_imm_u(IntCC::Equal, result, 0);
        let negative = self.b.ins().ushr_imm_u(result, 31);
        let mut parts = vec![self.place(zero, flags::AZ), self.place(negative, flags::AN)];
        // Undoing the operation overflows exactly when the operation did.
        let (carry, overflow) = match source {
            Source::Bits => return result,
            Source::Logic => return self.union(&parts),
            Source::Add => {
                let overflow = self.b.ins().ssub_overflow(result, operand).1;
                (self.b.ins().icmp(IntCC::UnsignedLessThan, result, operand), overflow)
            }
            Source::Sub => {
                let (first, overflow) = self.b.ins().sadd_overflow(result, operand);
                (self.b.ins().icmp(IntCC::UnsignedGreaterThanOrEqual, first, operand), overflow)
            }
        };
        parts.extend([self.place(carry, flags::AC), self.place(overflow, flags::AV)]);
        self.union(&parts)
    }
}
