//! The FPU, where the host's arithmetic gives the same bits as [`crate::cpu::fpu`].
//!
//! That is so when no input is a denormal, or the host reads those as zero, and the result is an
//! ordinary number or an exact zero. No sticky flag changes then, and no exception is raised. The
//! rest is the interpreter's.

use std::mem::offset_of;

use cranelift_codegen::ir::{
    InstBuilder, Value,
    condcodes::{FloatCC, IntCC},
    types::{F32, F64, I32, I64},
};

use super::{Emitter, Step};
use crate::{
    cpu::{Cpu, fpu::EXTRA_BITS, registers::config},
    isa::{Fpu, Instruction},
};

/// The lowest exponent of a result that certainly did not underflow.
const LOWEST_EXPONENT: u32 = 2;
/// The lowest exponent of a sum, rounded to nearest, that a denormal term cannot have changed.
const LOWEST_SUM_EXPONENT: u32 = 30;

impl Emitter<'_> {
    pub(super) fn fpu(&mut self, step: &Step, op: Fpu) {
        if let Some(edge) = &step.wrong_mode {
            let config = self.field(I32, offset_of!(Cpu, config));
            let mode = self.b.ins().band_imm_u(config, i64::from(config::FPU_MODE));
            let wrong = self.b.ins().icmp_imm_u(IntCC::NotEqual, mode, i64::from(step.mode));
            self.follow_if(wrong, edge);
        }
        let (insn, truncate) = (&step.insn, step.mode & config::TRUNCATE != 0);
        let integer_mode = step.mode & config::INTEGER != 0 && op.is_binary();
        let result = match op {
            _ if integer_mode => self.integer_mode(insn, op),
            Fpu::Fix => self.fix(insn, truncate),
            Fpu::Float => {
                let integer = self.get(insn.rn);
                let converted =
                    self.b.ins().fcvt_from_sint(if truncate { F64 } else { F32 }, integer);
                if truncate { self.narrow(converted) } else { converted }
            }
            _ => self.arithmetic(insn, op, truncate),
        };
        self.set(insn.rd, result);
        self.known(insn.rd).normal = !integer_mode && op != Fpu::Fix;
        self.now.fpu_result = Some(result);
    }

    fn integer_mode(&mut self, insn: &Instruction, op: Fpu) -> Value {
        let (mut first, mut second) = (self.get(insn.rn), self.get(insn.rm));
        if op.accumulates() {
            second = self.b.ins().imul(first, second);
            first = self.get(insn.rd);
        }
        match op {
            Fpu::Add | Fpu::MulAdd => self.b.ins().iadd(first, second),
            Fpu::Sub | Fpu::MulSub => self.b.ins().isub(first, second),
            _ => self.b.ins().imul(first, second),
        }
    }

    fn fix(&mut self, insn: &Instruction, truncate: bool) -> Value {
        let value = self.get_as(insn.rn, F32);
        let nan = self.b.ins().fcmp(FloatCC::Unordered, value, value);
        self.bail_out_if(nan);
        let whole = if truncate { value } else { self.b.ins().nearest(value) };
        self.b.ins().fcvt_to_sint_sat(I32, whole)
    }

    fn arithmetic(&mut self, insn: &Instruction, op: Fpu, truncate: bool) -> Value {
        let multiplies = op == Fpu::Mul || op.accumulates();
        let zeroes_denormals = self.plan.source.zeroes_denormals;
        let checks_inputs = !zeroes_denormals && (multiplies || truncate);
        let mut operand = |register: u8| {
            if checks_inputs {
                self.refuse_denormal(register);
            }
            self.get_as(register, F32)
        };
        let n = operand(insn.rn);
        let m = if op.is_binary() { operand(insn.rm) } else { n };
        let d = if op.accumulates() { operand(insn.rd) } else { n };
        let result = match op {
            Fpu::Abs => self.b.ins().fabs(n),
            _ if truncate => self.truncated(op, d, n, m),
            Fpu::Add => self.b.ins().fadd(n, m),
            Fpu::Sub => self.b.ins().fsub(n, m),
            Fpu::Mul => self.b.ins().fmul(n, m),
            Fpu::MulAdd => self.b.ins().fma(n, m, d),
            _ => {
                let negated = self.b.ins().fneg(n);
                self.b.ins().fma(negated, m, d)
            }
        };
        let lowest =
            if checks_inputs || zeroes_denormals { LOWEST_EXPONENT } else { LOWEST_SUM_EXPONENT };
        self.check_result(result, lowest, multiplies.then_some([n, m]));
        result
    }

    /// The bits of `value` moved up by one, which drops the sign.
    fn magnitude(&mut self, value: Value) -> Value {
        let bits = self.cast(value, I32);
        self.b.ins().iadd(bits, bits)
    }

    fn refuse_denormal(&mut self, register: u8) {
        if std::mem::replace(&mut self.known(register).normal, true) {
            return;
        }
        let bits = self.get(register);
        let magnitude = self.magnitude(bits);
        let less_one = self.b.ins().iadd_imm_s(magnitude, -1);
        let denormal = self.b.ins().icmp_imm_u(IntCC::UnsignedLessThan, less_one, 0x00FF_FFFF);
        self.bail_out_if(denormal);
    }

    /// Goes on if `result` is finite with an exponent of at least `lowest`, or is a zero that
    /// is exact: a sum always is, and a product is when one of its `factors` is zero.
    fn check_result(&mut self, result: Value, lowest: u32, factors: Option<[Value; 2]>) {
        let magnitude = self.magnitude(result);
        let above = self.b.ins().iadd_imm_s(magnitude, -i64::from(lowest << 24));
        let unusual = self.b.ins().icmp_imm_u(
            IntCC::UnsignedGreaterThanOrEqual,
            above,
            i64::from((255 - lowest) << 24),
        );
        let accepted = self.b.create_block();
        self.fork(unusual, true, |this| {
            let mut nonzero = this.magnitude(result);
            if let Some(factors) = factors {
                let [n, m] = factors.map(|factor| this.magnitude(factor));
                let smaller = this.b.ins().umin(n, m);
                nonzero = this.b.ins().bor(nonzero, smaller);
            }
            this.bail_out_if(nonzero);
            this.mark_cold();
            this.b.ins().jump(accepted, &[]);
        });
        self.b.ins().jump(accepted, &[]);
        self.b.seal_block(accepted);
        self.b.switch_to_block(accepted);
    }

    /// Rounds toward zero by computing in `f64`, where a product is exact and a sum's error is known.
    fn truncated(&mut self, op: Fpu, d: Value, n: Value, m: Value) -> Value {
        let [d, n, m] = [d, n, m].map(|value| self.b.ins().fpromote(F64, value));
        let (a, mut b) =
            if matches!(op, Fpu::Add | Fpu::Sub) { (n, m) } else { (d, self.b.ins().fmul(n, m)) };
        match op {
            Fpu::Mul => return self.narrow(b),
            Fpu::Sub | Fpu::MulSub => b = self.b.ins().fneg(b),
            _ => {}
        }
        let sum = self.b.ins().fadd(a, b);
        let b_part = self.b.ins().fsub(sum, a);
        let a_part = self.b.ins().fsub(sum, b_part);
        let [a_error, b_error] =
            [(a, a_part), (b, b_part)].map(|(whole, part)| self.b.ins().fsub(whole, part));
        let error = self.b.ins().fadd(a_error, b_error);
        let (direction, zero) = (self.b.ins().fmul(error, sum), self.b.ins().f64const(0.0));
        let rounded_away = self.b.ins().fcmp(FloatCC::LessThan, direction, zero);
        let (bits, step) = (self.cast(sum, I64), self.b.ins().uextend(I64, rounded_away));
        let toward_zero = self.b.ins().isub(bits, step);
        self.narrow(toward_zero)
    }

    /// Cuts the bits of an `f64` down to an `f32`.
    fn narrow(&mut self, wide: Value) -> Value {
        let bits = self.cast(wide, I64);
        let cut = self.b.ins().band_imm_s(bits, !EXTRA_BITS as i64);
        let cut = self.cast(cut, F64);
        self.b.ins().fdemote(F32, cut)
    }
}
