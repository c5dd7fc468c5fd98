//! Flags, conditions, and the special registers that hot code uses: around a multiply, or to wait.

use std::mem::offset_of;

use cranelift_codegen::ir::{
    InstBuilder, Value,
    condcodes::IntCC,
    types::{I8, I32, I64},
};

use super::{Emitter, Step};
use crate::{
    cpu::{
        Cpu,
        flags::{self, Source},
        registers::{self, config, status},
    },
    engine::jit::region::CYCLE_SHIFT,
    isa::{Condition, Instruction},
};

const SOURCE: usize = offset_of!(Cpu, flags.source);
const RESULT: usize = offset_of!(Cpu, flags.result);
const OPERAND: usize = offset_of!(Cpu, flags.operand);
const FPU_FLAGS: usize = offset_of!(Cpu, fpu_flags);
const STATUS: usize = offset_of!(Cpu, status);
const CONFIG: usize = offset_of!(Cpu, config);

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

/// [`flags::Flags`] as host values, with the operation's first operand too.
#[derive(Clone, Copy)]
pub(super) struct LazyFlags {
    pub source: Source,
    pub result: Value,
    pub first: Value,
    pub operand: Value,
}

impl Emitter<'_> {
    /// Writes the FPU flags to the [`Cpu`], and the integer flags too if `integer` is set.
    pub(super) fn save_flags(&mut self, integer: bool) {
        if let Some(LazyFlags { source, result, operand, .. }) = self.now.flags.filter(|_| integer)
        {
            let code = self.b.ins().iconst(I8, source as i64);
            self.set_field(SOURCE, code);
            self.set_field(RESULT, result);
            if matches!(source, Source::Add | Source::Sub) {
                self.set_field(OPERAND, operand);
            }
        }
        if let Some(result) = self.now.fpu_result {
            let bits = self.cast(result, I32);
            let without_overflow = self.b.ins().uextend(I64, bits);
            self.set_field(FPU_FLAGS, without_overflow);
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
                self.b.ins().icmp_imm_s(COMPARISONS[code], flags.result, 0)
            }
            (Some((Source::Sub, flags)), _) => {
                self.b.ins().icmp(COMPARISONS[code], flags.first, flags.operand)
            }
            _ => {
                let (truth, bits) = (self.constant(flags::TRUTH[code].into()), self.flag_bits());
                let shifted = self.b.ins().ushr(truth, bits);
                self.b.ins().band_imm_u(shifted, 1)
            }
        }
    }

    fn fpu_result(&mut self) -> Value {
        match self.now.fpu_result {
            Some(result) => self.cast(result, I32),
            None => self.field(I32, FPU_FLAGS),
        }
    }

    /// `bit` if `truth` is 1, and otherwise 0.
    fn place(&mut self, truth: Value, bit: u32) -> Value {
        let narrow = self.b.func.dfg.value_type(truth) == I8;
        let word = if narrow { self.b.ins().uextend(I32, truth) } else { truth };
        self.b.ins().ishl_imm_u(word, i64::from(bit.trailing_zeros()))
    }

    fn union(&mut self, parts: &[Value]) -> Value {
        parts[1..].iter().fold(parts[0], |all, &part| self.b.ins().bor(all, part))
    }

    /// [`flags::Flags::bits`].
    fn flag_bits(&mut self) -> Value {
        if let Some(flags) = self.now.flags {
            return self.flag_bits_of(flags.source, flags.result, flags.operand);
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

    pub(super) fn move_from_special(&mut self, step: &Step) {
        let insn = &step.insn;
        let value = match insn.imm {
            _ if let Some(timer) = step.timer() => self.read_timer(timer, step.issued),
            registers::CONFIG => self.field(I32, CONFIG),
            registers::COREID => self.field(I32, offset_of!(Cpu, id)),
            _ => self.read_status(),
        };
        self.set(insn.rd, value);
    }

    fn read_timer(&mut self, timer: usize, elapsed: u32) -> Value {
        let counter = self.b.use_var(self.counter);
        let at_head = self.b.ins().ushr_imm_u(counter, i64::from(CYCLE_SHIFT));
        let at_head = self.b.ins().ireduce(I32, at_head);
        let left = self.b.ins().iadd_imm_s(at_head, -i64::from(elapsed));
        let ticking = self.field(I32, offset_of!(Cpu, timers.ticking) + 4 * timer);
        let floor = self.field(I32, offset_of!(Cpu, timers.floor) + 4 * timer);
        let to_come = self.b.ins().band(left, ticking);
        self.b.ins().iadd(floor, to_come)
    }

    fn read_status(&mut self) -> Value {
        let (integer, zero, result) =
            (self.flag_bits(), self.test(Condition(10)), self.fpu_result());
        let negative = self.b.ins().ushr_imm_u(result, 31);
        let overflow = if self.now.fpu_result.is_some() {
            self.constant(0)
        } else {
            self.field(I32, FPU_FLAGS + 4)
        };
        let overflowed = self.b.use_var(self.overflowed);
        let parts = [
            self.field(I32, STATUS),
            self.place(integer, 1 << status::A_FLAGS_SHIFT),
            self.place(zero, status::BZ),
            self.place(negative, status::BN),
            self.place(overflow, status::BV),
            self.place(overflowed, status::AVS),
        ];
        self.union(&parts)
    }

    pub(super) fn move_to_special(&mut self, insn: &Instruction) {
        let value = self.get(insn.rd);
        if insn.imm == registers::STATUS {
            return self.write_status(value);
        }
        let old = self.field(I32, CONFIG);
        let changed = self.b.ins().bxor(old, value);
        let beyond_mode = self.b.ins().band_imm_u(changed, i64::from(!config::FPU_MODE));
        self.bail_out_if(beyond_mode);
        self.set_field(CONFIG, value);
    }

    fn write_status(&mut self, value: Value) {
        let old = self.field(I32, STATUS);
        let changed = self.b.ins().bxor(old, value);
        let seen_by_others = self.b.ins().band_imm_u(changed, i64::from(status::WAND));
        self.bail_out_if(seen_by_others);
        let kept = self.b.ins().band_imm_u(old, i64::from(status::PROTECTED));
        let written = self.b.ins().band_imm_u(value, i64::from(status::PLAIN & !status::PROTECTED));
        let new = self.b.ins().bor(kept, written);
        self.set_field(STATUS, new);

        let fields = [15 << status::A_FLAGS_SHIFT, status::BZ, status::BN, status::BV, status::AVS];
        let [result, zero, negative, overflow, overflowed] = fields.map(|mask: u32| {
            let bits = self.b.ins().band_imm_u(value, i64::from(mask));
            self.b.ins().ushr_imm_u(bits, i64::from(mask.trailing_zeros()))
        });
        self.now.flags =
            Some(LazyFlags { source: Source::Bits, result, first: result, operand: result });
        let parts = [self.b.ins().bxor_imm_u(zero, 1), self.place(negative, 1 << 31)];
        let fpu_result = self.union(&parts);
        self.set_field(FPU_FLAGS, fpu_result);
        self.set_field(FPU_FLAGS + 4, overflow);
        self.now.fpu_result = None;
        let overflowed = self.b.ins().ireduce(I8, overflowed);
        self.b.def_var(self.overflowed, overflowed);
    }

    pub(super) fn enable_interrupts(&mut self, enable: bool) {
        if enable {
            let (latched, masked) =
                (self.field(I32, offset_of!(Cpu, ilat)), self.field(I32, offset_of!(Cpu, imask)));
            let waiting = self.b.ins().band_not(latched, masked);
            self.bail_out_if(waiting);
        }
        let old = self.field(I32, STATUS);
        let new = match enable {
            true => self.b.ins().band_imm_u(old, i64::from(!status::GID)),
            false => self.b.ins().bor_imm_u(old, i64::from(status::GID)),
        };
        self.set_field(STATUS, new);
    }
}
