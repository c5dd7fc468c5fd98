//! The FPU, where the host's arithmetic gives the same bits as [`crate::cpu::fpu`].
//!
//! That is so when the result is finite, and either the host flushes denormals as the chip does or
//! there are none. An instruction that has been seen to make an infinity or a NaN gets code for
//! those too. An exception and the rest are the interpreter's.

use cranelift_codegen::ir::{
    Block, BlockArg, InstBuilder, Value,
    condcodes::{FloatCC, IntCC},
    types::{F32, F64, I32, I64},
};

use super::{Emitter, TraceOp, flags::Held};
use crate::{
    cpu::{
        fpu::{DEFAULT_NAN, EXTRA_BITS, QUIET, SIGN},
        registers::{config, status},
    },
    engine::jit::host_mode::HostMode,
    isa::{Fpu, Instruction, Op},
};

/// The [magnitude](Emitter::magnitude) of an infinity. That of a NaN is greater.
const INFINITE: u32 = 0xFF << 24;
/// The lowest exponent of a result that certainly did not underflow.
const LOWEST_EXPONENT: u32 = 2;
/// The lowest exponent of a sum, rounded to nearest, that a denormal term cannot have changed.
const LOWEST_SUM_EXPONENT: u32 = 30;

fn multiplies(op: Fpu) -> bool {
    op == Fpu::Mul || op.accumulates()
}

impl Emitter<'_> {
    pub(super) fn fpu(&mut self, step: &TraceOp, op: Fpu) {
        let insn = &step.insn;
        let integer_mode = step.has_config(config::INTEGER) && op.is_binary();
        let (result, overflow) = match op {
            _ if integer_mode => (self.integer_mode(insn, op), None),
            Fpu::Fix => (self.fix(step), None),
            Fpu::Float => {
                let (integer, cuts) = (self.get(insn.rn), self.truncates_itself(step));
                let converted = self.b.ins().fcvt_from_sint(if cuts { F64 } else { F32 }, integer);
                (if cuts { self.narrow(converted) } else { converted }, None)
            }
            _ => self.arithmetic(step, op),
        };
        self.now.fpu_result = None;
        self.set(insn.rd, result);
        self.known(insn.rd).normal = !integer_mode && op != Fpu::Fix;
        (self.now.fpu_result, self.now.fpu_overflow) = (Some(Held::Register(insn.rd)), overflow);
    }

    /// Whether `step` rounds toward zero, and the host does not.
    fn truncates_itself(&self, step: &TraceOp) -> bool {
        step.has_config(config::TRUNCATE)
            && self.plan.source.host_mode != HostMode::FlushingAndTruncating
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

    fn fix(&mut self, step: &TraceOp) -> Value {
        let value = self.get_as(step.insn.rn, F32);
        let nan = self.b.ins().fcmp(FloatCC::Unordered, value, value);
        let accepted = self.b.create_block();
        self.b.append_block_param(accepted, I32);
        self.fork(nan, true, |this| {
            if !step.is_unusual || step.has_config(config::TRAP_INVALID) {
                return this.bail_out();
            }
            this.raise(status::BIS);
            let all_ones = this.constant(u32::MAX);
            this.b.ins().jump(accepted, &[all_ones.into()]);
        });
        let whole =
            if step.has_config(config::TRUNCATE) { value } else { self.b.ins().nearest(value) };
        let result = self.b.ins().fcvt_to_sint_sat(I32, whole);
        self.join(accepted, result)
    }

    /// What `block` takes: a result, and perhaps whether that has overflowed.
    fn arguments(&mut self, block: Block, result: Value, has_overflowed: bool) -> Vec<BlockArg> {
        let takes_both = self.b.block_params(block).len() == 2;
        let overflow = takes_both.then(|| self.constant(has_overflowed.into()));
        [result].into_iter().chain(overflow).map(BlockArg::from).collect()
    }

    /// Goes on in `block`, with the `usual` result. Returns the result of whichever path led there.
    fn join(&mut self, block: Block, usual: Value) -> Value {
        let arguments = self.arguments(block, usual, false);
        self.b.ins().jump(block, &arguments);
        self.b.seal_block(block);
        self.b.switch_to_block(block);
        self.b.block_params(block)[0]
    }

    /// Returns the result, and BV if that may be set.
    fn arithmetic(&mut self, step: &TraceOp, op: Fpu) -> (Value, Option<Value>) {
        let (insn, truncate) = (&step.insn, self.truncates_itself(step));
        let flushes = self.plan.source.host_mode != HostMode::Default;
        let checks_inputs = !flushes && (multiplies(op) || truncate);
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
        let lowest = match op {
            Fpu::Abs => 1,
            _ if flushes => 0,
            _ if checks_inputs => LOWEST_EXPONENT,
            _ => LOWEST_SUM_EXPONENT,
        };
        let operands =
            &[n, m, d][..1 + usize::from(op.is_binary()) + usize::from(op.accumulates())];
        self.check_result(step, result, lowest, operands)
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

    /// Goes on if `result` is finite with an exponent of at least `lowest`, or can be seen to be
    /// right from the `operands`. Returns the chip's result, and BV if that may be set.
    fn check_result(
        &mut self,
        step: &TraceOp,
        result: Value,
        lowest: u32,
        operands: &[Value],
    ) -> (Value, Option<Value>) {
        // A host that rounds toward zero gives the largest number for an overflow.
        let saturates = self.plan.source.host_mode == HostMode::FlushingAndTruncating;
        let (least, limit) = (lowest << 24, INFINITE - 2 * u32::from(saturates));
        let magnitude = self.magnitude(result);
        let above = match least {
            0 => magnitude,
            _ => self.b.ins().iadd_imm_s(magnitude, -i64::from(least)),
        };
        let unusual = self.b.ins().icmp_imm_u(
            IntCC::UnsignedGreaterThanOrEqual,
            above,
            i64::from(limit - least),
        );
        let handles_specials = step.is_unusual && !step.has_config(config::TRAP_INVALID);
        if lowest == 0 && !handles_specials {
            self.bail_out_if(unusual);
            return (result, None);
        }
        let accepted = self.b.create_block();
        self.b.append_block_param(accepted, F32);
        let overflow = handles_specials.then(|| self.b.append_block_param(accepted, I32));
        self.fork(unusual, true, |this| {
            if handles_specials {
                this.accept_specials(step, result, operands, accepted);
            }
            // A zero is exact if it is a sum, or a product with a factor of zero.
            let mut nonzero = this.magnitude(result);
            if matches!(step.insn.op, Op::Fpu(op) if multiplies(op)) {
                let [n, m] = [operands[0], operands[1]].map(|factor| this.magnitude(factor));
                let smaller = this.b.ins().umin(n, m);
                nonzero = this.b.ins().bor(nonzero, smaller);
            }
            this.bail_out_if(nonzero);
            this.mark_cold();
            let arguments = this.arguments(accepted, result, false);
            this.b.ins().jump(accepted, &arguments);
        });
        (self.join(accepted, result), overflow)
    }

    /// Goes to `accepted` with the chip's NaN if `result` is one, or with `result` if it is an
    /// infinity.
    fn accept_specials(
        &mut self,
        step: &TraceOp,
        result: Value,
        operands: &[Value],
        accepted: Block,
    ) {
        let is_nan = self.b.ins().fcmp(FloatCC::Unordered, result, result);
        self.fork(is_nan, true, |this| {
            let mut nan = this.constant(DEFAULT_NAN);
            for &operand in operands.iter().rev() {
                let (bits, size) = (this.cast(operand, I32), this.magnitude(operand));
                let wins =
                    this.b.ins().icmp_imm_u(IntCC::UnsignedGreaterThan, size, i64::from(INFINITE));
                nan = this.b.ins().select(wins, bits, nan);
            }
            nan = this.b.ins().bor_imm_u(nan, i64::from(QUIET));
            if step.insn.op == Op::Fpu(Fpu::Abs) {
                nan = this.b.ins().band_imm_u(nan, i64::from(!SIGN));
            }
            this.raise(status::BIS);
            let nan = this.cast(nan, F32);
            let arguments = this.arguments(accepted, nan, false);
            this.b.ins().jump(accepted, &arguments);
        });
        // With no NaN in the result, an infinite operand has made it infinite.
        for &operand in operands {
            self.mark_cold();
            let (size, onward) = (self.magnitude(operand), self.b.create_block());
            let is_infinite = self.b.ins().icmp_imm_u(IntCC::Equal, size, i64::from(INFINITE));
            let arguments = self.arguments(accepted, result, false);
            self.b.ins().brif(is_infinite, accepted, &arguments, onward, &[]);
            self.b.seal_block(onward);
            self.b.switch_to_block(onward);
        }
        self.mark_cold();
        if !step.has_config(config::TRUNCATE | config::TRAP_OVERFLOW) {
            let size = self.magnitude(result);
            let overflows = self.b.ins().icmp_imm_u(IntCC::Equal, size, i64::from(INFINITE));
            self.fork(overflows, true, |this| {
                this.raise(status::BVS);
                let arguments = this.arguments(accepted, result, true);
                this.b.ins().jump(accepted, &arguments);
            });
            self.mark_cold();
        }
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
