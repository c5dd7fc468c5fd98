//! What a trace knows of the processor without looking: its mode, and where its flags can be found.

use crate::{
    cpu::{Cpu, flags::Source, registers::status},
    isa::{Alu, Instruction, Op},
};

/// The state that changes seldom, and for which code is translated separately. Reading or changing
/// it then costs nothing at run time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Mode {
    pub config: u32,
    /// GID in STATUS.
    pub interrupts_disabled: bool,
    /// Whether an interrupt that is not masked is latched, so that GIE may let it in.
    pub interrupt_latched: bool,
}

impl Mode {
    #[inline]
    pub fn of(cpu: &Cpu) -> Self {
        Self {
            config: cpu.config,
            interrupts_disabled: cpu.status & status::GID != 0,
            interrupt_latched: cpu.ilat & !cpu.imask != 0,
        }
    }

    /// Gives `cpu` the mode in which translated code has left it.
    #[inline]
    pub fn apply(self, cpu: &mut Cpu) {
        cpu.config = self.config;
        cpu.status =
            cpu.status & !status::GID | (u32::from(self.interrupts_disabled) * status::GID);
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Operand {
    Constant(u32),
    Register(u8),
}

/// An integer operation whose result and second operand are still in their registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct LastOperation {
    pub source: Source,
    pub result: u8,
    pub operand: Operand,
}

/// How the flags can be worked out from the general registers.
///
/// A trace may leave at any instruction, and must then leave the flags exact. If it is translated
/// for what this says at its head, a loop need not store them on every turn.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct FlagOrigins {
    pub integer: Option<LastOperation>,
    /// The register that holds the FPU's last result.
    pub fpu: Option<u8>,
}

impl FlagOrigins {
    pub fn after(self, insn: &Instruction) -> Self {
        let survives = |register: u8| insn.writes >> register & 1 == 0;
        let integer = self.integer.filter(|it| {
            survives(it.result) && !matches!(it.operand, Operand::Register(r) if !survives(r))
        });
        let fpu = self.fpu.filter(|&register| survives(register));
        match insn.op {
            Op::Alu(op) | Op::AluImmediate(op) => {
                let source = flag_source(op);
                let operand = match insn.op {
                    _ if source == Source::Logic => Some(Operand::Constant(0)),
                    Op::AluImmediate(_) => Some(Operand::Constant(insn.imm)),
                    _ => (insn.rm != insn.rd).then_some(Operand::Register(insn.rm)),
                };
                let integer =
                    operand.map(|operand| LastOperation { source, result: insn.rd, operand });
                Self { integer, fpu }
            }
            Op::Fpu(_) => Self { integer, fpu: Some(insn.rd) },
            Op::MoveToSpecial => Self::default(),
            _ => Self { integer, fpu },
        }
    }
}

pub(super) fn flag_source(op: Alu) -> Source {
    match op {
        Alu::Add => Source::Add,
        Alu::Sub => Source::Sub,
        _ => Source::Logic,
    }
}
