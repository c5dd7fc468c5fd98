//! Moves and the integer unit.

use cranelift_codegen::ir::InstBuilder;

use super::{Emitter, status::LazyFlags};
use crate::{
    cpu::flags::Source,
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
        let first = self.get(insn.rn);
        let operand = if immediate { self.constant(insn.imm) } else { self.get(insn.rm) };
        let (source, result) = match op {
            Alu::Add if immediate && insn.imm == 0 => (Source::Add, first),
            Alu::Sub if immediate && insn.imm == 0 => (Source::Sub, first),
            Alu::Add | Alu::Sub => {
                let (source, (result, overflow)) = match op {
                    Alu::Add => (Source::Add, self.b.ins().sadd_overflow(first, operand)),
                    _ => (Source::Sub, self.b.ins().ssub_overflow(first, operand)),
                };
                let sticky = self.b.use_var(self.overflowed);
                let sticky = self.b.ins().bor(sticky, overflow);
                self.b.def_var(self.overflowed, sticky);
                (source, result)
            }
            Alu::And => (Source::Logic, self.b.ins().band(first, operand)),
            Alu::Orr => (Source::Logic, self.b.ins().bor(first, operand)),
            Alu::Eor => (Source::Logic, self.b.ins().bxor(first, operand)),
            Alu::Lsl => (Source::Logic, self.b.ins().ishl(first, operand)),
            Alu::Lsr => (Source::Logic, self.b.ins().ushr(first, operand)),
            Alu::Asr => (Source::Logic, self.b.ins().sshr(first, operand)),
            Alu::Bitr => (Source::Logic, self.b.ins().bitrev(first)),
        };
        self.now.flags = Some(LazyFlags { source, result, first, operand });
        self.set(insn.rd, result);
    }
}
