//! The code that keeps the log and the tally. Without them, none is emitted.

use std::mem::offset_of;

use cranelift_codegen::ir::{
    InstBuilder, MemFlagsData, Value,
    types::{I32, I64},
};

use super::{Emitter, Point, TraceOp};
use crate::{
    engine::{
        self, LogKind,
        jit::region::{Budget, CYCLE_SHIFT},
        tally::moves_stack_pointer,
    },
    isa::SP,
};

const _: () = assert!(offset_of!(engine::LogEntry, rn) == offset_of!(engine::LogEntry, pc) + 7);

impl Emitter<'_> {
    /// The core's clock, `cycles` after the head of the trace.
    pub(super) fn clock(&mut self, cycles: u32) -> Value {
        let counter = self.b.use_var(self.counter);
        let left = self.b.ins().sshr_imm_u(counter, i64::from(CYCLE_SHIFT));
        let deadline = self.budget_field(I64, offset_of!(Budget, deadline));
        let at_head = self.b.ins().isub(deadline, left);
        self.b.ins().iadd_imm_u(at_head, i64::from(cycles))
    }

    /// Logs `step`, which has ended `cycles` after the head of the trace.
    pub(super) fn log(
        &mut self,
        step: &TraceOp,
        cycles: u32,
        kind: LogKind,
        (address, size): (Value, u8),
        value: Option<Value>,
    ) {
        if !self.instruments.log {
            return;
        }
        let tail = u32::from_le_bytes([kind as u8, size, step.insn.rd, step.insn.rn]);
        let began = self.now.began.unwrap_or_else(|| self.clock(step.before.cycles));
        let fields = [
            (offset_of!(engine::LogEntry, began), began),
            (offset_of!(engine::LogEntry, cycle), self.clock(cycles)),
            (
                offset_of!(engine::LogEntry, value),
                value.unwrap_or_else(|| self.b.ins().iconst(I64, 0)),
            ),
            (offset_of!(engine::LogEntry, address), address),
            (offset_of!(engine::LogEntry, sp), self.peek(SP)),
            (
                offset_of!(engine::LogEntry, pc),
                self.b.ins().iconst(I64, i64::from(tail) << 32 | i64::from(step.before.pc)),
            ),
        ];
        self.append(offset_of!(Budget, log), size_of::<engine::LogEntry>(), &fields);
    }

    /// Logs that `step` jumps to `to`.
    pub(super) fn log_jump(&mut self, step: &TraceOp, kind: LogKind, to: Point) {
        if self.instruments.log {
            let address = self.constant(to.pc);
            self.log(step, to.cycles, kind, (address, 0), None);
        }
    }

    /// Writes `fields` where the pointer at `cursor` in the budget points, and moves it on.
    pub(super) fn append(&mut self, cursor: usize, bytes: usize, fields: &[(usize, Value)]) {
        let entry = self.budget_field(I64, cursor);
        for &(offset, value) in fields {
            self.b.ins().store(MemFlagsData::trusted(), value, entry, offset as i32);
        }
        let next = self.b.ins().iadd_imm_u(entry, bytes as i64);
        self.set_budget_field(cursor, next);
    }

    /// Counts a run of the present trace up to `point`.
    pub(super) fn count_path(&mut self, point: Point) {
        if self.instruments.tally && point.instructions > 0 {
            let counter = self.meanings.add_path(self.now.index, point);
            let counts = self.budget_field(I64, offset_of!(Budget, counts));
            self.increment(counts, counter);
        }
    }

    /// Counts an access at `offset`, which has been found to lie in local memory.
    pub(super) fn count_access(&mut self, step: &TraceOp, offset: Value) {
        let (pc, timing) = (step.before.pc, self.timing);
        let Some(own_bank) = timing.bank(pc).filter(|_| self.instruments.tally) else {
            return;
        };
        let first =
            self.meanings.add_access(pc, timing.banks, step.issue.exposed.then_some(own_bank));
        let bank = match timing.bank_bytes {
            bytes if bytes.is_power_of_two() => {
                self.b.ins().ushr_imm_u(offset, i64::from(bytes.ilog2()))
            }
            bytes => self.b.ins().udiv_imm_u(offset, i64::from(bytes)),
        };
        let (counts, scaled) =
            (self.budget_field(I64, offset_of!(Budget, counts)), self.b.ins().ishl_imm_u(bank, 3));
        let row = self.b.ins().iadd(counts, scaled);
        self.increment(row, first);
    }

    fn increment(&mut self, counts: Value, index: usize) {
        let (flags, offset) = (MemFlagsData::trusted(), 8 * index as i32);
        let old = self.b.ins().load(I64, flags, counts, offset);
        let weight = self.budget_field(I64, offset_of!(Budget, weight));
        let new = self.b.ins().iadd(old, weight);
        self.b.ins().store(flags, new, counts, offset);
    }

    pub(super) fn note_stack_pointer(&mut self, step: &TraceOp) {
        if self.instruments.tally && moves_stack_pointer(&step.insn) {
            let (lowest, sp) =
                (self.budget_field(I32, offset_of!(Budget, lowest_sp)), self.peek(SP));
            let lowest = self.b.ins().umin(lowest, sp);
            self.set_budget_field(offset_of!(Budget, lowest_sp), lowest);
        }
    }
}
