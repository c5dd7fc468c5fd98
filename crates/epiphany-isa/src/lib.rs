//! The Epiphany-III instruction set. One table drives decoding, printing and assembling.

#![expect(missing_docs, reason = "registers, bits and operations have the manual's own names")]

mod field;
pub mod names;
mod print;
pub mod registers;
pub mod table;

pub use field::Field;
pub use print::{Disassembly, disassemble};

/// The link register.
pub const LR: u8 = 14;
/// The stack pointer.
pub const SP: u8 = 13;

/// An operation of the integer unit, numbered as in the encoding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Alu {
    Eor,
    Add,
    Lsl,
    Sub,
    Lsr,
    And,
    Asr,
    Orr,
    Bitr,
}

/// An operation of the floating-point unit. The first five also have an integer mode.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fpu {
    Add,
    Sub,
    Mul,
    MulAdd,
    MulSub,
    Float,
    Fix,
    Abs,
}

impl Fpu {
    /// Whether `rm` is an operand.
    #[inline]
    pub fn is_binary(self) -> bool {
        !matches!(self, Self::Float | Self::Fix | Self::Abs)
    }

    /// Whether `rd` is an operand.
    #[inline]
    pub fn accumulates(self) -> bool {
        matches!(self, Self::MulAdd | Self::MulSub)
    }
}

/// A condition code, 0 to 14.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Condition(pub u8);

impl Condition {
    pub const ALWAYS: Self = Self(14);

    #[inline]
    pub fn tests_fpu_flags(self) -> bool {
        (10..14).contains(&self.0)
    }
}

/// How a load or store forms its address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Access {
    /// Bytes moved: 1, 2, 4 or 8.
    pub size: u8,
    /// The offset is `rm`, not the immediate.
    pub indexed: bool,
    /// The access is at `rn`, which then moves by the offset.
    pub post_modify: bool,
}

/// What an instruction does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Op {
    Branch(Condition),
    BranchAndLink,
    Jump,
    JumpAndLink,
    Load(Access),
    Store(Access),
    TestSet,
    MoveImmediate,
    MoveTop,
    Move(Condition),
    Alu(Alu),
    AluImmediate(Alu),
    Fpu(Fpu),
    MoveToSpecial,
    MoveFromSpecial,
    Trap,
    Swi,
    Wand,
    Gie,
    Gid,
    Nop,
    Idle,
    Breakpoint,
    BreakpointAll,
    Rti,
    Sync,
    /// No Epiphany-III instruction, although binutils may have a name for it.
    Illegal,
}

/// The part of the pipeline that an instruction uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Integer,
    Memory,
    Fpu,
    Control,
}

/// A decoded instruction.
#[derive(Clone, Copy, Debug)]
pub struct Instruction {
    pub op: Op,
    pub unit: Unit,
    /// Length in bytes: 2 or 4.
    pub len: u8,
    pub rd: u8,
    pub rn: u8,
    pub rm: u8,
    /// The offset of a memory access is subtracted.
    pub subtract: bool,
    /// The immediate, sign-extended where signed. For a memory access or a branch it is in
    /// bytes; for a special register it is the register's address within a core.
    pub imm: u32,
    /// The registers read, one bit each, apart from a store's data.
    pub reads: u64,
    /// The registers written.
    pub writes: u64,
}

/// The length in bytes of the instruction whose first halfword is the low half of `word`.
#[inline]
pub fn length(word: u32) -> u32 {
    if 0xBB00 >> (word & 15) & 1 == 0 { 2 } else { 4 }
}

/// `word` without the upper half if it holds a 16-bit instruction.
#[inline]
pub fn crop(word: u32) -> u32 {
    word & u32::MAX >> (32 - 8 * length(word))
}

impl Instruction {
    pub fn decode(word: u32) -> Self {
        let word = crop(word);
        let form = table::find(word);
        let mut insn = Self {
            op: form.map_or(Op::Illegal, |form| form.op),
            unit: Unit::Control,
            len: length(word) as u8,
            rd: Field::Rd.extract(word) as u8,
            rn: Field::Rn.extract(word) as u8,
            rm: Field::Rm.extract(word) as u8,
            subtract: false,
            imm: 0,
            reads: 0,
            writes: 0,
        };
        for field in form.iter().flat_map(|form| form.fields()) {
            let value = field.extract(word) as u32;
            match field {
                Field::Rd | Field::Rn | Field::Rm => {}
                Field::IndexSign | Field::OffsetSign => insn.subtract = value != 0,
                _ => insn.imm = value,
            }
        }
        if let Op::Load(access) | Op::Store(access) = insn.op {
            insn.imm *= u32::from(access.size);
            if access.size == 8 && insn.rd % 2 == 1 {
                insn.op = Op::Illegal;
            }
        }
        (insn.unit, insn.reads, insn.writes) = insn.usage();
        insn
    }

    fn usage(&self) -> (Unit, u64, u64) {
        let [rd, rn, rm, lr] = [self.rd, self.rn, self.rm, LR].map(|register| 1u64 << register);
        let only_if = |condition: bool, registers: u64| if condition { registers } else { 0 };
        match self.op {
            Op::BranchAndLink => (Unit::Control, 0, lr),
            Op::Jump => (Unit::Control, rn, 0),
            Op::JumpAndLink => (Unit::Control, rn, lr),
            Op::Load(access) | Op::Store(access) => (
                Unit::Memory,
                rn | only_if(access.indexed, rm),
                only_if(access.post_modify, rn)
                    | only_if(matches!(self.op, Op::Load(_)), self.data_registers(access)),
            ),
            Op::TestSet => (Unit::Memory, rd | rn | rm, rd),
            Op::MoveImmediate => (Unit::Integer, 0, rd),
            Op::MoveTop => (Unit::Integer, rd, rd),
            Op::Move(_) | Op::AluImmediate(_) => (Unit::Integer, rn, rd),
            Op::Alu(_) => (Unit::Integer, rn | rm, rd),
            Op::Fpu(op) => {
                (Unit::Fpu, rn | only_if(op.is_binary(), rm) | only_if(op.accumulates(), rd), rd)
            }
            Op::MoveToSpecial => (Unit::Control, rd, 0),
            Op::MoveFromSpecial => (Unit::Control, 0, rd),
            _ => (Unit::Control, 0, 0),
        }
    }

    #[inline]
    fn data_registers(&self, access: Access) -> u64 {
        (if access.size == 8 { 3 } else { 1 }) << self.rd
    }

    /// The registers whose contents a store writes to memory.
    #[inline]
    pub fn stored_registers(&self) -> u64 {
        match self.op {
            Op::Store(access) => self.data_registers(access),
            _ => 0,
        }
    }

    /// The condition of a branch or move.
    #[inline]
    pub fn condition(&self) -> Condition {
        match self.op {
            Op::Branch(condition) | Op::Move(condition) => condition,
            _ => Condition::ALWAYS,
        }
    }
}
