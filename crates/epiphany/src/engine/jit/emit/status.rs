//! The special registers that hot code uses: around a multiply, or to wait.

use std::mem::offset_of;

use cranelift_codegen::ir::{
    InstBuilder, Value,
    condcodes::IntCC,
    types::{I8, I32},
};

use super::{
    Emitter, TraceOp,
    flags::{FPU_FLAGS, Held, LazyFlags},
};
use crate::{
    cpu::{
        Cpu,
        flags::Source,
        registers::{self, status},
        timers,
    },
    engine::jit::{
        plan::Control,
        region::{Budget, CYCLE_SHIFT},
    },
    isa::Condition,
};

const STATUS: usize = offset_of!(Cpu, status);

impl Emitter<'_> {
    pub(super) fn move_from_special(&mut self, step: &TraceOp) {
        let insn = &step.insn;
        let value = match insn.imm {
            _ if let Some(timer) = step.timer() => self.read_timer(timer, step),
            registers::CONFIG => return self.set_constant(insn.rd, step.before.mode.config),
            registers::COREID => self.field(I32, offset_of!(Cpu, id)),
            _ => self.read_status(),
        };
        self.set(insn.rd, value);
    }

    fn read_timer(&mut self, timer: usize, step: &TraceOp) -> Value {
        let ticking = self.field(I32, offset_of!(Cpu, timers.ticking) + 4 * timer);
        let floor = self.field(I32, offset_of!(Cpu, timers.floor) + 4 * timer);
        if timers::watches_instructions(step.before.mode.config, timer) {
            let at_head = self.budget_field(I32, offset_of!(Budget, events) + 4 * timer);
            let events = self.b.ins().iadd_imm_u(at_head, i64::from(step.after.events[timer]));
            let counted = self.b.ins().band(events, ticking);
            return self.b.ins().isub(floor, counted);
        }
        let counter = self.b.use_var(self.counter);
        let at_head = self.b.ins().ushr_imm_u(counter, i64::from(CYCLE_SHIFT));
        let at_head = self.b.ins().ireduce(I32, at_head);
        let left = self.b.ins().iadd_imm_s(at_head, -i64::from(step.after.cycles));
        let to_come = self.b.ins().band(left, ticking);
        self.b.ins().iadd(floor, to_come)
    }

    fn read_status(&mut self) -> Value {
        let (integer, zero, result) =
            (self.flag_bits(), self.test(Condition(10)), self.fpu_result());
        let negative = self.b.ins().ushr_imm_u(result, 31);
        let overflow = if self.now.fpu_result.is_some() {
            self.now.fpu_overflow.unwrap_or_else(|| self.constant(0))
        } else {
            self.field(I32, FPU_FLAGS + 4)
        };
        let overflowed = self.b.use_var(self.overflowed);
        let (stored, disabled) =
            (self.field(I32, STATUS), self.now.before.mode.interrupts_disabled);
        let parts = [
            self.b.ins().band_imm_u(stored, i64::from(!status::GID)),
            self.constant(u32::from(disabled) * status::GID),
            self.place(integer, 1 << status::A_FLAGS_SHIFT),
            self.place(zero, status::BZ),
            self.place(negative, status::BN),
            self.place(overflow, status::BV),
            self.place(overflowed, status::AVS),
        ];
        self.union(&parts)
    }

    pub(super) fn move_to_special(&mut self, step: &TraceOp) {
        let (register, usual) = (step.insn.rd, step.after.mode.config);
        let value = self.get(register);
        let Control::OtherModes(edges) = &step.control else {
            return self.write_status(value);
        };
        if self.known(register).constant != Some(usual) {
            let differs = self.b.ins().icmp_imm_u(IntCC::NotEqual, value, i64::from(usual));
            self.fork(differs, edges.is_empty(), |this| {
                for edge in edges {
                    let config = i64::from(edge.to.mode.config);
                    let matches = this.b.ins().icmp_imm_u(IntCC::Equal, value, config);
                    this.follow_if(matches, edge);
                }
                this.bail_out();
            });
        }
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
        let (result, operand) = (Held::Value(result), Held::Constant(0));
        self.now.flags = Some(LazyFlags { source: Source::Bits, result, first: None, operand });
        let parts = [self.b.ins().bxor_imm_u(zero, 1), self.place(negative, 1 << 31)];
        let fpu_result = self.union(&parts);
        self.set_field(FPU_FLAGS, fpu_result);
        self.set_field(FPU_FLAGS + 4, overflow);
        self.now.fpu_result = None;
        let overflowed = self.b.ins().ireduce(I8, overflowed);
        self.b.def_var(self.overflowed, overflowed);
    }

    /// Sets one of the sticky bits of STATUS.
    pub(super) fn raise(&mut self, bit: u32) {
        let old = self.field(I32, STATUS);
        let new = self.b.ins().bor_imm_u(old, i64::from(bit));
        self.set_field(STATUS, new);
    }

    /// Adds `events` to what `timer` has counted.
    pub(super) fn count_events(&mut self, timer: usize, events: Value) {
        let field = offset_of!(Budget, events) + 4 * timer;
        let old = self.budget_field(I32, field);
        let new = self.b.ins().iadd(old, events);
        self.set_budget_field(field, new);
    }
}
