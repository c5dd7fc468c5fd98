//! Functions, their blocks and their control flow.

use crate::{LineId, Operation, Type};

/// The index of a value in its function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Value(pub u32);

/// The index of a block in its function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct BlockId(pub u32);

/// A function. A variadic one has a last parameter that points at its further arguments, which the
/// caller has stored in its own frame.
#[derive(Clone, Debug)]
pub struct Function {
    /// Its name in the source.
    pub name: String,
    /// Where it begins.
    pub line: LineId,
    /// The types of what it returns. A small structure or a wide vector is several values.
    pub results: Vec<Type>,
    /// The type of each [`Value`].
    pub types: Vec<Type>,
    /// In reverse postorder, so a value is defined before it is used, and all can be reached. The
    /// parameters of the first are the function's, and nothing jumps to it.
    pub blocks: Vec<Block>,
    /// The stack that its variables take, as a multiple of 16 bytes. The scheduler adds the room for
    /// spills and saved registers.
    pub frame_bytes: u32,
}

/// Instructions that run one after another.
#[derive(Clone, Debug)]
pub struct Block {
    /// Each edge into the block gives these their values, all at once.
    pub parameters: Vec<Value>,
    /// In the order of the program.
    pub instructions: Vec<Instruction>,
    /// Where control goes afterwards.
    pub terminator: Terminator,
    /// The terminator's line.
    pub line: LineId,
    /// Whether it begins a loop that the source asks to have software-pipelined.
    pub is_pipelined: bool,
}

/// An operation, with the values that it defines.
#[derive(Clone, Debug)]
pub struct Instruction {
    /// What it does.
    pub operation: Operation,
    /// None for a store, any number for a call, and otherwise one.
    pub results: Vec<Value>,
    /// The line that it comes from.
    pub line: LineId,
}

/// A jump to a block.
#[derive(Clone, Debug)]
pub struct Edge {
    /// The target.
    pub block: BlockId,
    /// One for each of the target's parameters.
    pub arguments: Vec<Value>,
}

/// The end of a block.
#[derive(Clone, Debug)]
pub enum Terminator {
    /// Goes on at another block.
    Jump(Edge),
    /// Takes the first edge if the `I32` is not zero, and otherwise the second.
    Branch(Value, [Edge; 2]),
    /// Takes the edge that the `I32` numbers, or the last if it is past the end.
    Table(Value, Vec<Edge>),
    /// Returns to the caller.
    Return(Vec<Value>),
    /// Ends the run with a fault that gives this reason.
    Trap(String),
}

impl Terminator {
    /// The edges that it may take.
    pub fn edges(&self) -> &[Edge] {
        match self {
            Self::Jump(edge) => std::slice::from_ref(edge),
            Self::Branch(_, edges) => edges,
            Self::Table(_, edges) => edges,
            Self::Return(_) | Self::Trap(_) => &[],
        }
    }
}
