//! What each kind of core has: its registers, and the unit and the latency of each operation.

use corefield_myriad::Timing;
use corefield_myriad_ir::{Lane, LineId, Type};

use crate::code::{Class, Effect, File, Op, Pressure, Registers, Unit};

/// A kind of core.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Core {
    /// The scalar control core.
    Leon,
    /// The VLIW vector core.
    Shave,
}

/// The LEON's multiply, on the GR740.
const LEON_MULTIPLY: u32 = 2;
/// Its divide and its indirect jump, which both hold the pipeline, in LLVM's schedule.
const LEON_DIVIDE: u32 = 35;
const LEON_INDIRECT_JUMP: u32 = 3;
/// The GRFPU's divider is free this long before its result is ready, in GCC's schedule.
pub(crate) const DIVIDER_OVERLAP: u32 = 2;

/// Operations that share a unit and a latency.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Integer,
    IntegerMultiply,
    IntegerDivide,
    Float,
    Divide,
    Root,
    Move,
    Branch,
    IndirectBranch,
}

/// A kind of core on one machine.
#[derive(Clone, Copy)]
pub(crate) struct Target<'a> {
    pub core: Core,
    pub timing: &'a Timing,
}

impl Target<'_> {
    pub fn is_leon(self) -> bool {
        self.core == Core::Leon
    }

    /// The registers that values may have. A SHAVE keeps two scalars for its stack pointer and its
    /// return address, and the SPARC's calling convention keeps eight integers.
    pub fn capacity(self) -> Pressure {
        if self.is_leon() { [24, 0, 32] } else { [30, 32, 0] }
    }

    /// Those that a call leaves alone, which are the `in` and `local` registers of a window.
    pub fn preserved(self) -> Pressure {
        if self.is_leon() { [14, 0, 0] } else { [0; 3] }
    }

    /// The arguments, or the results, that a call passes in registers.
    pub fn argument_registers(self) -> usize {
        if self.is_leon() { 6 } else { 8 }
    }

    /// The registers that a value of this type takes: their class and their number.
    pub fn layout(self, ty: Type) -> (Class, usize) {
        let lanes = usize::from(ty.lanes);
        match (self.core, ty.lane) {
            (Core::Shave, _) if ty.is_vector() => (Class::VECTOR, 1),
            (Core::Shave, Lane::F64) | (_, Lane::I64) => (Class::SCALAR, 2),
            (Core::Leon, Lane::F32) => (Class { file: File::Float, width: 1 }, lanes),
            (Core::Leon, Lane::F64) => (Class { file: File::Float, width: 2 }, lanes),
            _ => (Class::SCALAR, lanes),
        }
    }

    /// An operation on `ty`, with no operands yet.
    pub fn op(self, name: &'static str, kind: Kind, ty: Type, line: LineId) -> Op {
        let (unit, hold, latency) = match self.core {
            Core::Shave => self.on_shave(kind, ty),
            Core::Leon => self.on_leon(kind, ty),
        };
        Op {
            name,
            ty: (ty != Type::I32).then_some(ty),
            unit,
            hold,
            latency,
            count: 1,
            flops: 0,
            bytes: 0,
            operands: Registers::new(),
            results: Registers::new(),
            effect: Effect::None,
            origin: None,
            line,
        }
    }

    fn on_shave(self, kind: Kind, ty: Type) -> (Unit, u32, u32) {
        use corefield_myriad::Unit as Shared;
        let timing = self.timing;
        let unit = |is_float| match Shared::for_arithmetic(ty.lanes.into(), is_float) {
            Shared::Vector => Unit::Vector,
            Shared::Scalar => Unit::Scalar,
            _ => Unit::Integer,
        };
        match kind {
            Kind::Integer | Kind::IntegerMultiply => (unit(false), 1, timing.shave_integer),
            Kind::IntegerDivide => (unit(false), timing.shave_divide, timing.shave_divide),
            Kind::Float => (unit(true), 1, timing.shave_float),
            Kind::Divide | Kind::Root => (unit(true), timing.shave_divide, timing.shave_divide),
            Kind::Move => (Unit::CompareMove, 1, timing.shave_move),
            Kind::Branch | Kind::IndirectBranch => (Unit::Branch, 1, timing.shave_branch.max(1)),
        }
    }

    fn on_leon(self, kind: Kind, ty: Type) -> (Unit, u32, u32) {
        let timing = self.timing;
        // The machine file gives the latencies of fp64, and those of fp32 are one cycle less.
        let slow = |latency: u32| (latency - u32::from(ty.lane == Lane::F32)).max(1);
        match kind {
            Kind::Integer | Kind::Move => (Unit::Integer, 1, 1),
            Kind::IntegerMultiply => (Unit::Integer, 1, LEON_MULTIPLY),
            Kind::IntegerDivide => (Unit::Integer, LEON_DIVIDE, LEON_DIVIDE),
            Kind::Float => (Unit::Scalar, 1, timing.leon_float),
            Kind::Divide => (Unit::Divider, 1, slow(timing.leon_divide)),
            Kind::Root => (Unit::Divider, 1, slow(timing.leon_root)),
            // Each is followed by its delay slot.
            Kind::Branch => (Unit::Branch, 1, 2),
            Kind::IndirectBranch => (Unit::Branch, LEON_INDIRECT_JUMP, LEON_INDIRECT_JUMP + 1),
        }
    }

    /// A load. The LEON's next instruction cannot yet use what it gives.
    pub fn load(self, name: &'static str, bytes: u32, line: LineId) -> Op {
        let (hold, latency) = match self.core {
            Core::Shave => (1, self.timing.own_slice),
            Core::Leon => (self.timing.leon_load(bytes), self.timing.leon_load(bytes) + 1),
        };
        let op = self.op(name, Kind::Move, Type::I32, line);
        Op { unit: Unit::LoadStore, hold, latency, bytes, ..op }
    }

    /// A store.
    pub fn store(self, name: &'static str, bytes: u32, line: LineId) -> Op {
        let hold = if self.is_leon() { self.timing.leon_store(bytes) } else { 1 };
        Op { hold, latency: hold, effect: Effect::Kept, ..self.load(name, bytes, line) }
    }

    /// A call of a routine of `count` integer operations, each of which takes a cycle.
    pub fn routine(self, name: &'static str, count: u32, line: LineId) -> Op {
        let latency = |kind| self.op(name, kind, Type::I32, line).latency;
        let cycles = count + latency(Kind::Branch) + latency(Kind::IndirectBranch);
        let op = self.op(name, Kind::Integer, Type::I32, line);
        Op { hold: cycles, latency: cycles, count, effect: Effect::Call { clobbers: false }, ..op }
    }
}
