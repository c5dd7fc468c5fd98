//! Branches, edges between traces, and the ways out of a region.

use std::mem::offset_of;

use cranelift_codegen::ir::{
    Block, InstBuilder, InstructionData, JumpTableData, MemFlagsData, Value,
    condcodes::{CondCode, IntCC},
    types::{I8, I32, I64},
};

use super::{Emitter, flags::Units, registers::Known};
use crate::{
    cpu::Cpu,
    engine::jit::{
        plan::{Control, Edge, Leave, Point, TraceOp},
        region::{Budget, CYCLE_SHIFT, Exit},
    },
    engine::{LogKind, Tracking},
    isa::{Condition, LR, Op},
};

/// A jump with more targets than this looks them up in a table, if they lie within so many bytes.
const MAX_COMPARED_TARGETS: usize = 8;
const MAX_TABLE_BYTES: u32 = 1 << 16;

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

    /// [`Emitter::fork`] for a `side` that is the likelier, and so had better come next.
    fn fork_likely(&mut self, condition: Value, side: impl FnOnce(&mut Self)) {
        let dfg = &self.b.func.dfg;
        let opposite = match dfg.value_def(condition).inst().map(|inst| dfg.insts[inst]) {
            Some(InstructionData::IntCompare { cond, args: [left, right], .. }) => {
                self.b.ins().icmp(cond.complement(), left, right)
            }
            _ => self.b.ins().icmp_imm_u(IntCC::Equal, condition, 0),
        };
        // Cranelift puts the second target of a branch straight after it.
        let (taken, onward) = (self.b.create_block(), self.b.create_block());
        self.b.ins().brif(opposite, onward, &[], taken, &[]);
        self.b.seal_block(taken);
        self.b.seal_block(onward);
        self.b.switch_to_block(taken);
        side(self);
        self.b.switch_to_block(onward);
    }

    /// Ends the block by leaving the present instruction to the interpreter.
    pub(super) fn bail_out(&mut self) {
        let (stub, is_new) = self.bail_out_block();
        self.b.ins().jump(stub, &[]);
        if is_new {
            self.fill_bail_out(stub);
        }
    }

    /// Leaves the present instruction to the interpreter if `condition` is not zero.
    pub(super) fn bail_out_if(&mut self, condition: Value) {
        let (onward, (stub, is_new)) = (self.b.create_block(), self.bail_out_block());
        self.b.ins().brif(condition, stub, &[], onward, &[]);
        if is_new {
            self.fill_bail_out(stub);
        }
        self.b.seal_block(onward);
        self.b.switch_to_block(onward);
    }

    fn bail_out_block(&mut self) -> (Block, bool) {
        let is_new = self.now.bail_out.is_none();
        (*self.now.bail_out.get_or_insert_with(|| self.b.create_block()), is_new)
    }

    fn fill_bail_out(&mut self, stub: Block) {
        self.b.set_cold_block(stub);
        self.b.switch_to_block(stub);
        // Other paths lead here too, on which nothing may have been fetched.
        let known = std::mem::replace(&mut self.now.registers, [Known::default(); 64]);
        self.leave(self.now.before, self.now.bailing, Units::BOTH);
        self.now.registers = known;
    }

    /// Ends the block by leaving the region at `point`, once the `unsaved` flags are saved.
    fn leave(&mut self, point: Point, leave: Leave, unsaved: Units) {
        self.save_flags(unsaved);
        self.exit(Exit { point, computed_pc: false, leave });
    }

    fn exit(&mut self, exit: Exit) {
        self.count_path(exit.point);
        let number = self.constant(self.exits.len() as u32);
        self.exits.push(exit);
        self.b.ins().jump(self.epilogues[self.homes_of[self.now.index]], &[number.into()]);
    }

    /// Ends the block by going along `edge`.
    pub(super) fn follow(&mut self, edge: &Edge) {
        let Some(next) = self.plan.successor(edge) else {
            let leave = if edge.leave == Leave::Onward { Leave::Truncated } else { edge.leave };
            return self.leave(edge.to, leave, Units::BOTH);
        };
        self.count_path(edge.to);
        let Point { cycles, instructions, events, .. } = edge.to;
        for (timer, events) in events.into_iter().enumerate().filter(|&(_, events)| events > 0) {
            let events = self.constant(events);
            self.count_events(timer, events);
        }
        let counter = self.b.use_var(self.counter);
        let counter =
            self.advance(counter, i64::from(instructions) - (i64::from(cycles) << CYCLE_SHIFT));
        self.b.def_var(self.counter, counter);
        let carried = self.plan.traces[next].head.flags;
        let saved = Units {
            integer: carried.integer.is_none() && self.needs_flags(next),
            fpu: carried.fpu.is_none(),
        };
        self.save_flags(saved);
        let leave = |this: &mut Self, leave| this.leave(edge.to.restarted(), leave, saved.others());
        if self.plan.source.tracking != Tracking::Off && self.plan.traces[next].polls() {
            let least = self.budget_field(I64, offset_of!(Budget, polls_above));
            let early = self.b.ins().icmp(IntCC::SignedLessThan, counter, least);
            self.fork(early, true, |this| leave(this, Leave::BeforePoll));
        }
        let [from, to] = [self.now.index, next].map(|trace| self.homes[self.homes_of[trace]]);
        let onward = if from == to { self.heads[next] } else { self.b.create_block() };
        if !self.plan.is_unchecked(self.now.index, edge, next) {
            let needed = (i64::from(self.plan.traces[next].horizon) + 1) << CYCLE_SHIFT;
            let late = self.b.ins().icmp_imm_s(IntCC::SignedLessThan, counter, needed);
            self.fork(late, true, |this| {
                let stops = this.must_stop(counter, edge.to.follows_backward_jump());
                this.fork(stops, true, |this| leave(this, Leave::Onward));
                this.mark_cold();
                this.b.ins().jump(onward, &[]);
            });
        }
        self.b.ins().jump(onward, &[]);
        if from != to {
            self.b.seal_block(onward);
            self.b.switch_to_block(onward);
            self.move_homes(from, to);
            self.b.ins().jump(self.heads[next], &[]);
        }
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

    pub(super) fn transfer_control(&mut self, step: &TraceOp) {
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
                match self.plan.successor(edge) {
                    Some(_) if step.is_mostly_taken => self.fork_likely(taken, branch),
                    next => self.fork(taken, next.is_none(), branch),
                }
            }
            (Control::Poll, _) => {
                let taken = self.test(condition);
                self.bail_out_if(taken);
            }
            (Control::Jump { known, other }, Some(target)) => {
                self.log(step, other.to.cycles, LogKind::of_jump(insn), (target, 0), None);
                // Save the flags once, and not again for each target.
                self.save_flags(Units::BOTH);
                (self.now.flags, self.now.fpu_result) = (None, None);
                self.dispatch(target, known);
                self.set_field(offset_of!(Cpu, pc), target);
                self.exit(Exit { point: other.to, computed_pc: true, leave: other.leave });
            }
            _ => unreachable!("the planner admits no other instruction"),
        }
    }

    /// Follows whichever of the `known` edges leads to `target`, and goes on if none does.
    fn dispatch(&mut self, target: Value, known: &[Edge]) {
        let addresses = || known.iter().map(|edge| edge.to.pc);
        let first = addresses().min().unwrap_or(0);
        let bytes = addresses().max().unwrap_or(0) - first;
        if known.len() <= MAX_COMPARED_TARGETS || bytes >= MAX_TABLE_BYTES {
            for edge in known {
                let expected = self.b.ins().icmp_imm_u(IntCC::Equal, target, i64::from(edge.to.pc));
                self.follow_if(expected, edge);
            }
            return;
        }
        // The table has the number of the edge for each address, and one more place for the rest.
        let mut table = vec![u8::MAX; bytes as usize + 2].into_boxed_slice();
        (0..).zip(addresses()).for_each(|(number, pc): (u32, _)| {
            table[(pc - first) as usize] = number as u8;
        });
        let offset = self.b.ins().iadd_imm_u(target, i64::from(first.wrapping_neg()));
        let last_place = self.constant(bytes + 1);
        let place = self.b.ins().umin(offset, last_place);
        let place = self.b.ins().uextend(I64, place);
        let pointer = self.b.ins().iadd_imm_u(place, table.as_ptr().expose_provenance() as i64);
        let number = self.b.ins().uload8(I32, MemFlagsData::trusted(), pointer, 0);
        self.jump_tables.push(table);
        let cases: Vec<Block> = known.iter().map(|_| self.b.create_block()).collect();
        let onward = self.b.create_block();
        self.switch(number, &cases, onward);
        for (block, edge) in cases.into_iter().zip(known) {
            self.b.seal_block(block);
            self.b.switch_to_block(block);
            self.follow(edge);
        }
        self.b.seal_block(onward);
        self.b.switch_to_block(onward);
    }

    /// Ends the block by going to the one of `cases` that has this `number`, or else to `default`.
    pub(super) fn switch(&mut self, number: Value, cases: &[Block], default: Block) {
        if cases.is_empty() {
            self.b.ins().jump(default, &[]);
            return;
        }
        let mut call = |block| self.b.func.dfg.block_call(block, &[]);
        let cases: Vec<_> = cases.iter().map(|&block| call(block)).collect();
        let table = JumpTableData::new(call(default), &cases);
        let table = self.b.create_jump_table(table);
        self.b.ins().br_table(number, table);
    }

    /// The end of a hardware loop: counts LC down, unless it is zero already.
    pub(super) fn hardware_loop(&mut self, step: &TraceOp, back: &Edge) {
        let count = self.field(I32, offset_of!(Cpu, lc));
        let again = self.b.ins().icmp_imm_u(IntCC::UnsignedGreaterThan, count, 1);
        self.fork_likely(again, |this| {
            let count = this.b.ins().iadd_imm_s(count, -1);
            this.set_field(offset_of!(Cpu, lc), count);
            this.log_jump(step, LogKind::Branch, back.to);
            this.follow(back);
        });
        let zero = self.constant(0);
        self.set_field(offset_of!(Cpu, lc), zero);
    }
}
