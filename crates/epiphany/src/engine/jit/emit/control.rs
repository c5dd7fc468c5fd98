//! Branches, edges between traces, and the ways out of a region.

use std::mem::offset_of;

use cranelift_codegen::ir::{
    InstBuilder, Value,
    condcodes::IntCC,
    types::{I8, I32, I64},
};

use super::Emitter;
use crate::{
    cpu::Cpu,
    engine::jit::{
        plan::{Control, Edge, Leave, Point, Step},
        region::{Budget, CYCLE_SHIFT, Exit},
    },
    engine::{LogKind, Tracking},
    isa::{Condition, LR, Op},
};

impl Emitter<'_> {
    /// Emits `side`, which must end its block, to run if `condition` is not zero, and goes on
    /// with the other case.
    pub(super) fn fork(&mut self, condition: Value, rare: bool, side: impl FnOnce(&mut Self)) {
        let (taken, onward) = (self.b.create_block(), self.b.create_block());
        self.b.ins().brif(condition, taken, &[], onward, &[]);
        if rare {
            self.b.set_cold_block(taken);
        }
        self.b.seal_block(taken);
        self.b.seal_block(onward);
        self.b.switch_to_block(taken);
        side(self);
        self.b.switch_to_block(onward);
    }

    /// Leaves the present instruction to the interpreter if `condition` is not zero.
    pub(super) fn bail_out_if(&mut self, condition: Value) {
        let (onward, existing) = (self.b.create_block(), self.now.bail_out);
        let stub = existing.unwrap_or_else(|| self.b.create_block());
        self.b.ins().brif(condition, stub, &[], onward, &[]);
        if existing.is_none() {
            self.now.bail_out = Some(stub);
            self.b.set_cold_block(stub);
            self.b.switch_to_block(stub);
            self.leave(Exit {
                point: self.now.before,
                computed_pc: false,
                leave: self.now.bailing,
            });
        }
        self.b.seal_block(onward);
        self.b.switch_to_block(onward);
    }

    fn leave(&mut self, exit: Exit) {
        self.save_flags(true);
        self.leave_with_flags_saved(exit);
    }

    fn leave_with_flags_saved(&mut self, exit: Exit) {
        self.count_path(exit.point);
        let number = self.constant(self.exits.len() as u32);
        self.exits.push(exit);
        self.b.ins().jump(self.epilogue, &[number.into()]);
    }

    /// Ends the block by going along `edge`.
    pub(super) fn follow(&mut self, edge: &Edge) {
        let Some(next) = self.plan.successor(edge) else {
            return self.leave(Exit { point: edge.to, computed_pc: false, leave: edge.leave });
        };
        self.count_path(edge.to);
        let Point { cycles, instructions, .. } = edge.to;
        let counter = self.b.use_var(self.counter);
        let counter = self
            .b
            .ins()
            .iadd_imm_s(counter, i64::from(instructions) - (i64::from(cycles) << CYCLE_SHIFT));
        self.b.def_var(self.counter, counter);
        let flags_live = self.needs_flags(next);
        self.save_flags(flags_live);
        let point = Point { cycles: 0, instructions: 0, ..edge.to };
        let leave = |this: &mut Self, leave| {
            let exit = Exit { point, computed_pc: false, leave };
            if flags_live { this.leave_with_flags_saved(exit) } else { this.leave(exit) }
        };
        // A tally is taken back by running the slice again, which must then end at the same place.
        if self.plan.source.tracking == Tracking::Stamps
            && !self.instruments.tally
            && self.plan.traces[next].polls()
        {
            let least = self.budget_field(I64, offset_of!(Budget, polls_above));
            let early = self.b.ins().icmp(IntCC::SignedLessThan, counter, least);
            self.fork(early, true, |this| leave(this, Leave::BeforePoll));
        }
        if !self.plan.is_unchecked(self.now.index, edge, next) {
            let needed = (i64::from(self.plan.traces[next].horizon) + 1) << CYCLE_SHIFT;
            let late = self.b.ins().icmp_imm_s(IntCC::SignedLessThan, counter, needed);
            self.fork(late, true, |this| {
                let stops = this.must_stop(counter, edge.to.follows_backward_jump());
                this.fork(stops, true, |this| leave(this, Leave::Onward));
                this.mark_cold();
                this.b.ins().jump(this.heads[next], &[]);
            });
        }
        self.b.ins().jump(self.heads[next], &[]);
    }

    /// With little time left: whether to leave now, or to run on to a backward jump.
    fn must_stop(&mut self, counter: Value, backward: bool) -> Value {
        let may_overrun = self.budget_field(I8, offset_of!(Budget, may_overrun));
        let strict = self.b.ins().bxor_imm_u(may_overrun, 1);
        if !backward {
            return strict;
        }
        let spent = self.b.ins().icmp_imm_s(IntCC::SignedLessThan, counter, 1 << CYCLE_SHIFT);
        self.b.ins().bor(strict, spent)
    }

    /// Moves the block being filled out of the way of the hot path.
    pub(super) fn mark_cold(&mut self) {
        let block = self.b.current_block().expect("a block is being filled");
        self.b.set_cold_block(block);
    }

    pub(super) fn follow_if(&mut self, condition: Value, edge: &Edge) {
        let rare = self.plan.successor(edge).is_none();
        self.fork(condition, rare, |this| this.follow(edge));
    }

    /// Whether a trace may test the integer flags, or leave, before it sets them.
    fn needs_flags(&self, trace: usize) -> bool {
        for step in &self.plan.traces[trace].steps {
            match step.insn.op {
                Op::Alu(_) | Op::AluImmediate(_) => return false,
                Op::MoveImmediate
                | Op::MoveTop
                | Op::Move(Condition::ALWAYS)
                | Op::Nop
                | Op::Gid
                    if step.loop_back.is_none() => {}
                _ => break,
            }
        }
        true
    }

    pub(super) fn transfer_control(&mut self, step: &Step) {
        let (insn, condition) = (&step.insn, step.insn.condition());
        let target = matches!(step.control, Control::Jump { .. }).then(|| self.get(insn.rn));
        if insn.writes != 0 {
            self.set_constant(LR, step.before.pc.wrapping_add(insn.len.into()));
        }
        match (&step.control, target) {
            (Control::Branch(edge), _) => {
                let branch = |this: &mut Self| {
                    this.log_jump(step, LogKind::of_jump(insn), edge.to);
                    this.follow(edge);
                };
                if condition == Condition::ALWAYS {
                    return branch(self);
                }
                let taken = self.test(condition);
                self.fork(taken, self.plan.successor(edge).is_none(), branch);
            }
            (Control::Poll, _) => {
                let taken = self.test(condition);
                self.bail_out_if(taken);
            }
            (Control::Jump { known, other }, Some(target)) => {
                self.log(step, other.to.cycles, LogKind::of_jump(insn), (target, 0), None);
                // Save the flags once, and not again for each target.
                self.save_flags(true);
                (self.now.flags, self.now.fpu_result) = (None, None);
                for edge in known {
                    let expected =
                        self.b.ins().icmp_imm_u(IntCC::Equal, target, i64::from(edge.to.pc));
                    self.follow_if(expected, edge);
                }
                self.set_field(offset_of!(Cpu, pc), target);
                self.leave(Exit { point: other.to, computed_pc: true, leave: other.leave });
            }
            _ => unreachable!("the planner admits no other instruction"),
        }
    }

    /// The end of a hardware loop: counts LC down, unless it is zero already.
    pub(super) fn hardware_loop(&mut self, step: &Step, back: &Edge) {
        let count = self.field(I32, offset_of!(Cpu, lc));
        let again = self.b.ins().icmp_imm_u(IntCC::UnsignedGreaterThan, count, 1);
        self.fork(again, false, |this| {
            let count = this.b.ins().iadd_imm_s(count, -1);
            this.set_field(offset_of!(Cpu, lc), count);
            this.log_jump(step, LogKind::Branch, back.to);
            this.follow(back);
        });
        let zero = self.constant(0);
        self.set_field(offset_of!(Cpu, lc), zero);
    }
}
