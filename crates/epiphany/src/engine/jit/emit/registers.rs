//! Where the guest's 64 registers live in translated code.
//!
//! The busiest become variables, which stay in host registers across the region. The rest stay in
//! the [`Cpu`], where a write goes at once, so that leaving the region has little to save.

use std::{cmp::Reverse, mem::offset_of};

use cranelift_codegen::ir::{
    InstBuilder, MemFlagsData, Type, Value,
    types::{F32, I32},
};
use cranelift_frontend::{FunctionBuilder, Variable};

use super::{Emitter, Plan};
use crate::{
    cpu::{Cpu, registers::config},
    isa::Op,
};

/// What x86-64 has room for, beside the emitter's own values and temporaries.
const INTEGER_VARIABLES: usize = 7;
const FLOAT_VARIABLES: usize = 10;
/// A value in memory is reused from a host register for this many instructions.
const REUSE_DISTANCE: u32 = 3;

#[derive(Clone, Copy)]
pub(super) enum Home {
    Memory,
    Variable { variable: Variable, kind: Type, written: bool },
}

/// What the present trace knows of a register.
#[derive(Clone, Copy, Default)]
pub(super) struct Known {
    pub constant: Option<u32>,
    /// Whether it is certainly not a denormal.
    pub normal: bool,
    /// The value, and the instruction of the trace that last used it.
    recent: Option<(Value, u32)>,
}

pub(super) fn choose_homes(b: &mut FunctionBuilder, plan: &Plan) -> [Home; 64] {
    let (mut uses, mut float_lead, mut written) = ([0u64; 64], [0i64; 64], 0);
    for trace in &plan.traces {
        for step in &trace.steps {
            let insn = &step.insn;
            let (floats, integers) = match insn.op {
                Op::Fpu(_) if step.mode & config::INTEGER == 0 => (insn.reads | insn.writes, 0),
                Op::Load(_) | Op::Store(_) => (0, insn.reads),
                _ => (0, insn.reads | insn.writes),
            };
            written |= insn.writes;
            for register in 0..64 {
                let has = |set: u64| set >> register & 1;
                let count = has(insn.reads | insn.stored_registers()) + 2 * has(insn.writes);
                uses[register] += count * u64::from(trace.weight);
                float_lead[register] +=
                    (has(floats) as i64 - has(integers) as i64) * i64::from(trace.weight);
            }
        }
    }
    let mut busiest: Vec<usize> = (0..64).filter(|&register| uses[register] > 0).collect();
    busiest.sort_by_key(|&register| Reverse(uses[register]));
    let mut homes = [Home::Memory; 64];
    for (kind, room) in [(I32, INTEGER_VARIABLES), (F32, FLOAT_VARIABLES)] {
        for &register in busiest
            .iter()
            .filter(|&&register| (float_lead[register] > 0) == (kind == F32))
            .take(room)
        {
            let written = written >> register & 1 != 0;
            homes[register] = Home::Variable { variable: b.declare_var(kind), kind, written };
        }
    }
    homes
}

fn offset(register: usize) -> usize {
    offset_of!(Cpu, r) + 4 * register
}

impl Emitter<'_> {
    pub(super) fn load_variables(&mut self) {
        for (register, home) in self.homes.into_iter().enumerate() {
            if let Home::Variable { variable, kind, .. } = home {
                let value = self.field(kind, offset(register));
                self.b.def_var(variable, value);
            }
        }
    }

    pub(super) fn save_variables(&mut self) {
        for (register, home) in self.homes.into_iter().enumerate() {
            if let Home::Variable { variable, written: true, .. } = home {
                let value = self.b.use_var(variable);
                self.set_field(offset(register), value);
            }
        }
    }

    pub(super) fn known(&mut self, register: u8) -> &mut Known {
        &mut self.now.registers[usize::from(register)]
    }

    /// The type in which `register` is cheapest to move.
    pub(super) fn natural_type(&self, register: u8) -> Type {
        match self.homes[usize::from(register)] {
            Home::Variable { kind, .. } => kind,
            Home::Memory => I32,
        }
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
        let known = *self.known(register);
        let value = self.get(register);
        *self.known(register) = known;
        value
    }

    pub(super) fn get_as(&mut self, register: u8, kind: Type) -> Value {
        let (known, now) = (*self.known(register), self.now.before.instructions);
        let recent =
            known.recent.filter(|&(_, used)| now - used <= REUSE_DISTANCE).map(|(value, _)| value);
        let value = match (known.constant, recent, self.homes[usize::from(register)]) {
            (Some(constant), ..) if kind == I32 => return self.constant(constant),
            (_, Some(value), _) if self.b.func.dfg.value_type(value) == kind => value,
            (_, _, Home::Variable { variable, .. }) => self.b.use_var(variable),
            (_, Some(value), Home::Memory) => value,
            (_, None, Home::Memory) => self.field(kind, offset(register.into())),
        };
        self.known(register).recent = Some((value, now));
        self.cast(value, kind)
    }

    /// Writes `register`. No check of the same instruction may follow: it would leave too late.
    pub(super) fn set(&mut self, register: u8, value: Value) {
        match self.homes[usize::from(register)] {
            Home::Variable { variable, kind, .. } => {
                let value = self.cast(value, kind);
                self.b.def_var(variable, value);
            }
            Home::Memory => self.set_field(offset(register.into()), value),
        }
        let recent = Some((value, self.now.before.instructions));
        *self.known(register) = Known { recent, ..Known::default() };
    }

    pub(super) fn set_constant(&mut self, register: u8, constant: u32) {
        let value = self.constant(constant);
        self.set(register, value);
        self.known(register).constant = Some(constant);
    }
}
