//! Moves and the integer unit.

use cranelift_codegen::ir::InstBuilder;

use super::{
    Emitter,
    flags::{Held, LazyFlags},
    registers::is_small,
};
use crate::{
    engine::jit::state::flag_source,
    isa::{Alu, Condition, Instruction, Op},
};

impl Emitter<'_> {
    pub(super) fn move_top(&mut self, insn: &Instruction) {
        if let Some(low) = self.known(insn.rd).constant {
            return self.set_constant(insn.rd, low & 0xFFFF | insn.imm << 16);
        }
        let old = self.get(insn.rd);
        let low = self.b.ins().band_imm_u(old, 0xFFFF);
        let value = self.b.ins().bor_imm_u(low, i64::from(insn.imm << 16));
        self.set(insn.rd, value);
    }

    pub(super) fn move_if(&mut self, insn: &Instruction, condition: Condition) {
        if condition == Condition::ALWAYS {
            if let Some(constant) = self.known(insn.rn).constant {
                return self.set_constant(insn.rd, constant);
            }
            let value = self.get_as(insn.rn, self.natural_type(insn.rn));
            return self.set(insn.rd, value);
        }
        let (new, old) = (self.get(insn.rn), self.get(insn.rd));
        let holds = self.test(condition);
        let value = self.b.ins().select(holds, new, old);
        self.set(insn.rd, value);
    }

    pub(super) fn alu(&mut self, insn: &Instruction, op: Alu) {
        let immediate = matches!(insn.op, Op::AluImmediate(_));
        let (known, other) = (*self.known(insn.rn), *self.known(insn.rm));
        let constant = if immediate { Some(insn.imm) } else { other.constant };
        let first = self.get(insn.rn);
        let operand = if immediate { self.constant(insn.imm) } else { self.get(insn.rm) };
        let operand_is_small = constant.map_or(other.small, is_small);
        let may_overflow = !(self.plan.source.has_overflowed || known.small && operand_is_small);
        let result = match op {
            Alu::Add | Alu::Sub if constant == Some(0) => first,
            Alu::Add | Alu::Sub if may_overflow => {
                let (result, overflow) = match op {
                    Alu::Add => self.b.ins().sadd_overflow(first, operand),
                    _ => self.b.ins().ssub_overflow(first, operand),
                };
                let sticky = self.b.use_var(self.overflowed);
                let sticky = self.b.ins().bor(sticky, overflow);
                self.b.def_var(self.overflowed, sticky);
                result
            }
            Alu::Add => self.b.ins().iadd(first, operand),
            Alu::Sub => self.b.ins().isub(first, operand),
            Alu::And => self.b.ins().band(first, operand),
            Alu::Orr => self.b.ins().bor(first, operand),
            Alu::Eor => self.b.ins().bxor(first, operand),
            Alu::Lsl => self.b.ins().ishl(first, operand),
            Alu::Lsr => self.b.ins().ushr(first, operand),
            Alu::Asr => self.b.ins().sshr(first, operand),
            Alu::Bitr => self.b.ins().bitrev(first),
        };
        // The compiler switches the FPU's mode with these three.
        let folded = known.constant.zip(constant).and_then(|(first, operand)| match op {
            Alu::And => Some(first & operand),
            Alu::Orr => Some(first | operand),
            Alu::Eor => Some(first ^ operand),
            _ => None,
        });
        self.now.flags = None;
        match folded {
            Some(value) => self.set_constant(insn.rd, value),
            None => self.set(insn.rd, result),
        }
        self.known(insn.rd).small |= match op {
            Alu::And => constant.is_some_and(|mask| mask < 1 << 30),
            Alu::Lsr | Alu::Asr => constant.is_some_and(|bits| bits % 32 >= 2),
            _ => false,
        };
        let operand = match constant {
            _ if !matches!(op, Alu::Add | Alu::Sub) => Held::Constant(0),
            Some(constant) => Held::Constant(constant),
            None if insn.rm != insn.rd => Held::Register(insn.rm),
            None => Held::Value(operand),
        };
        let (source, result) = (flag_source(op), Held::Register(insn.rd));
        self.now.flags = Some(LazyFlags { source, result, first: Some(first), operand });
    }
}
