//! The log of a core's accesses and jumps. Both engines write the same one.

use crate::isa::{Instruction, Op, SP};

/// What a [`LogEntry`] did, and so what its `address` is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum LogKind {
    /// The address is as the program gave it. MOVFS and MOVTS of a register outside the
    /// processor, such as a DMA channel's, count too.
    Load,
    Store,
    TestSet,
    /// A branch was taken, or a hardware loop went round, to the address.
    Branch,
    Call,
    /// JR, which is usually a return, or a write to PC.
    Jump,
    /// The handler at the address was entered, before the instruction at `pc`.
    Interrupt,
    Rti,
    /// Any other instruction that writes the stack pointer.
    Stack,
    /// TRAP, WAND, SYNC, IDLE or a breakpoint.
    Control,
}

impl LogKind {
    /// The kind of `insn`, when it has jumped.
    pub(super) fn of_jump(insn: &Instruction) -> Self {
        match insn.op {
            Op::Branch(_) => Self::Branch,
            Op::BranchAndLink | Op::JumpAndLink => Self::Call,
            Op::Rti => Self::Rti,
            _ => Self::Jump,
        }
    }
}

/// One instruction of interest. Between two of them, the core ran straight on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub(crate) struct LogEntry {
    /// The core's clock beforehand, which places the entry among the board's events.
    pub began: u64,
    /// The core's clock afterwards, before any wait for the mesh. It differs for each access.
    pub cycle: u64,
    /// For a store, its register pair: the low `size` bytes are written. Otherwise 0.
    pub value: u64,
    pub address: u32,
    /// The stack pointer afterwards.
    pub sp: u32,
    // Translated code writes the rest as one constant.
    pub pc: u32,
    pub kind: LogKind,
    /// Bytes accessed, or 0.
    pub size: u8,
    /// The instruction's data register and base register.
    pub rd: u8,
    pub rn: u8,
}

pub(super) fn writes_stack_pointer(insn: &Instruction) -> bool {
    insn.writes >> SP & 1 != 0
}
