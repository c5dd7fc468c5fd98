//! Where the guest's 64 registers live in translated code.
//!
//! The busiest become variables, which stay in host registers from trace to trace. The rest stay in
//! the [`Cpu`], where a write goes at once, so that leaving the region has little to save. A long
//! inner loop chooses its own variables, and the edges into it and out of it move the others.

use std::{cmp::Reverse, mem::offset_of, ops::RangeInclusive};

use cranelift_codegen::ir::{
    InstBuilder, MemFlagsData, Type, Value,
    types::{F32, I32},
};

use super::{Emitter, TraceGraph, TraceOp};
use crate::{cpu::Cpu, isa::Op};

/// What x86-64 has room for, beside the emitter's own values and temporaries.
const VARIABLES: [(Type, usize); 2] = [(I32, 8), (F32, 12)];
/// A loop that uses fewer integer registers than this keeps others in variables too.
const KEPT_IN_LOOP: usize = 6;
/// A value in memory is reused from a host register for this many instructions.
const REUSE_DISTANCE: u32 = 3;

/// For each register, the type of its variable if it has one.
pub(super) type Homes = [Option<Type>; 64];

/// What the present trace knows of a register.
#[derive(Clone, Copy, Default)]
pub(super) struct Known {
    pub constant: Option<u32>,
    /// Whether it is certainly not a denormal.
    pub normal: bool,
    /// Whether it is so near zero that adding or subtracting another such value cannot overflow.
    pub small: bool,
    /// The accesses relative to it that are known to be aligned and inside the memory.
    pub checked: Option<Checked>,
    /// The value, and the instruction of the trace that last used it.
    recent: Option<(Value, u32)>,
}

#[derive(Clone, Copy)]
pub(super) struct Checked {
    pub lowest: i32,
    pub highest: i32,
    pub size: u8,
}

/// The registers that some weighted steps use, busiest first, each with the type that suits it.
fn busiest<'a>(steps: impl Iterator<Item = (&'a TraceOp, u32)>) -> Vec<(usize, Type)> {
    let (mut uses, mut float_lead) = ([0i64; 64], [0i64; 64]);
    for (step, weight) in steps {
        let insn = &step.insn;
        let (floats, integers) = match insn.op {
            _ if step.is_float_arithmetic() => (insn.reads | insn.writes, 0),
            Op::Load(_) | Op::Store(_) => (0, insn.reads),
            Op::MoveImmediate | Op::MoveTop => (0, 0),
            _ => (0, insn.reads | insn.writes),
        };
        let mut rest = insn.reads | insn.writes | insn.stored_registers();
        while rest != 0 {
            let register = rest.trailing_zeros() as usize;
            let has = |set: u64| (set >> register & 1) as i64 * i64::from(weight);
            uses[register] += has(insn.reads | insn.stored_registers()) + 2 * has(insn.writes);
            float_lead[register] += has(floats) - has(integers);
            rest &= rest - 1;
        }
    }
    let mut used: Vec<usize> = (0..64).filter(|&register| uses[register] > 0).collect();
    used.sort_by_key(|&register| Reverse(uses[register]));
    used.into_iter().map(|it| (it, if float_lead[it] > 0 { F32 } else { I32 })).collect()
}

/// Gives variables to the first of `candidates`, for as long as there is room.
fn allot(candidates: impl Iterator<Item = (usize, Type)>) -> Homes {
    let (mut homes, mut seen, mut room) = ([None; 64], [false; 64], VARIABLES);
    for (register, kind) in candidates {
        let left = &mut room[usize::from(kind == F32)].1;
        if !std::mem::replace(&mut seen[register], true) && *left > 0 {
            (homes[register], *left) = (Some(kind), *left - 1);
        }
    }
    homes
}

/// The different choices of homes in a region, and which of them each trace has.
pub(super) fn choose_homes(plan: &TraceGraph) -> (Vec<Homes>, Vec<usize>) {
    let weighted = || {
        let traces = plan.traces.iter();
        traces.flat_map(|trace| trace.steps.iter().map(|step| (step, trace.weight)))
    };
    let usual = allot(busiest(weighted()).into_iter());
    let of_loop = |span: &RangeInclusive<u32>| {
        let own = busiest(weighted().filter(|(step, _)| span.contains(&step.before.pc)));
        // Other variables stay, which spares the edges, while that leaves the loop ample room.
        let integers = own.iter().filter(|(_, kind)| *kind == I32).count();
        let is_other = |register: &usize| own.iter().all(|(used, _)| used != register);
        let others = |kind| {
            (0..64)
                .filter(move |&it| usual[it] == Some(kind) && is_other(&it))
                .map(move |it| (it, kind))
        };
        let kept = others(I32).take(KEPT_IN_LOOP.saturating_sub(integers)).chain(others(F32));
        allot(own.iter().copied().chain(kept))
    };
    let (mut choices, mut chosen) = (vec![usual], vec![0; plan.traces.len()]);
    for span in &plan.inner_loops {
        let homes = of_loop(span);
        let index = choices.iter().position(|known| *known == homes).unwrap_or(choices.len());
        choices.extend((index == choices.len()).then_some(homes));
        for (trace, choice) in plan.traces.iter().zip(&mut chosen) {
            *choice = if span.contains(&trace.head.pc) { index } else { *choice };
        }
    }
    (choices, chosen)
}

fn offset(register: usize) -> usize {
    offset_of!(Cpu, r) + 4 * register
}

impl Emitter<'_> {
    /// Takes the registers `from` their homes `to` others.
    pub(super) fn move_homes(&mut self, from: Homes, to: Homes) {
        let moves = || (0..64).filter(|&register| from[register] != to[register]);
        for register in moves() {
            let Some(kind) = from[register] else { continue };
            let value = self.b.use_var(self.variables[register][usize::from(kind == F32)]);
            match to[register] {
                Some(kind) => self.define(register, kind, value),
                None if self.written >> register & 1 != 0 => {
                    self.set_field(offset(register), value)
                }
                None => {}
            }
        }
        for register in moves() {
            if let (None, Some(kind)) = (from[register], to[register]) {
                let value = self.field(kind, offset(register));
                self.define(register, kind, value);
            }
        }
    }

    fn define(&mut self, register: usize, kind: Type, value: Value) {
        let value = self.cast(value, kind);
        self.b.def_var(self.variables[register][usize::from(kind == F32)], value);
    }

    fn home(&self, register: u8) -> Option<Type> {
        self.homes[self.homes_of[self.now.index]][usize::from(register)]
    }

    pub(super) fn known(&mut self, register: u8) -> &mut Known {
        &mut self.now.registers[usize::from(register)]
    }

    /// The type in which `register` is cheapest to move.
    pub(super) fn natural_type(&self, register: u8) -> Type {
        self.home(register).unwrap_or(I32)
    }

    /// The same bits as `kind`.
    pub(super) fn cast(&mut self, value: Value, kind: Type) -> Value {
        if self.b.func.dfg.value_type(value) == kind {
            return value;
        }
        self.b.ins().bitcast(kind, MemFlagsData::new(), value)
    }

    pub(super) fn get(&mut self, register: u8) -> Value {
        self.get_as(register, I32)
    }

    /// Like `get`, but remembers nothing, so that it can be used on one side of a fork.
    pub(super) fn peek(&mut self, register: u8) -> Value {
        self.peek_as(register, I32)
    }

    pub(super) fn peek_as(&mut self, register: u8, kind: Type) -> Value {
        let known = *self.known(register);
        let value = self.get_as(register, kind);
        *self.known(register) = known;
        value
    }

    pub(super) fn get_as(&mut self, register: u8, kind: Type) -> Value {
        let (known, now) = (*self.known(register), self.now.before.instructions);
        let recent =
            known.recent.filter(|&(_, used)| now - used <= REUSE_DISTANCE).map(|(value, _)| value);
        let value = match (known.constant, recent, self.home(register)) {
            (Some(constant), ..) if kind == I32 => return self.constant(constant),
            (_, Some(value), _) if self.b.func.dfg.value_type(value) == kind => value,
            (_, _, Some(home)) => {
                self.b.use_var(self.variables[usize::from(register)][usize::from(home == F32)])
            }
            (_, Some(value), None) => value,
            (_, None, None) => self.field(kind, offset(register.into())),
        };
        self.known(register).recent = Some((value, now));
        self.cast(value, kind)
    }

    /// Writes `register`. No check of the same instruction may follow: it would leave too late.
    pub(super) fn set(&mut self, register: u8, value: Value) {
        self.keep_flags_in(register);
        match self.home(register) {
            Some(kind) => self.define(register.into(), kind, value),
            None => self.set_field(offset(register.into()), value),
        }
        let recent = Some((value, self.now.before.instructions));
        *self.known(register) = Known { recent, ..Known::default() };
    }

    pub(super) fn set_constant(&mut self, register: u8, constant: u32) {
        let value = self.constant(constant);
        self.set(register, value);
        let known = self.known(register);
        (known.constant, known.small) = (Some(constant), is_small(constant));
    }
}

/// [`Known::small`].
pub(super) fn is_small(value: u32) -> bool {
    (value as i32).unsigned_abs() < 1 << 30
}
