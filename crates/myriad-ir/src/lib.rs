//! The form that compiled C takes on the simulated Myriad.
//!
//! A [`Program`] is linked, and its functions are in static single assignment form. The compiler
//! writes it, the scheduler gives each block its cycles on a LEON or on a SHAVE, and the engines
//! run it. One function serves both kinds of core. Memory is little-endian, and a pointer is an
//! [`Lane::I32`].
//!
//! Every operation has a defined result or a defined fault, so that the engines agree even on a
//! program whose C leaves the result open.

mod dominators;
mod function;
mod operation;
mod print;
mod types;
mod uses;
mod verify;

pub use dominators::Dominators;
pub use function::{Block, BlockId, Edge, Function, Instruction, Terminator, Value};
pub use operation::{Access, Binary, Callee, Comparison, Conversion, Operation, Unary};
pub use types::{Lane, Type};
pub use verify::verify;

/// The index of a function in its program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FunctionId(pub u32);

/// The index of a variable in its program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GlobalId(pub u32);

/// The index of a source line in its program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LineId(pub u32);

/// Something that has an address once the program is loaded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Symbol {
    /// A function.
    Function(FunctionId),
    /// A variable.
    Global(GlobalId),
}

/// A linked program, with only what its entry points can reach.
#[derive(Clone, Debug, Default)]
pub struct Program {
    /// By [`FunctionId`].
    pub functions: Vec<Function>,
    /// By [`GlobalId`].
    pub globals: Vec<Global>,
    /// By [`LineId`].
    pub lines: Vec<Line>,
    /// The names of the functions that the simulator provides, by [`Callee::Service`].
    pub services: Vec<String>,
    /// By [`FunctionId`], as far as they are known: the names and offsets of a frame's variables.
    pub frame_variables: Vec<Vec<(String, std::ops::Range<u32>)>>,
}

impl Program {
    /// The function of that name.
    pub fn function(&self, name: &str) -> Option<FunctionId> {
        let index = self.functions.iter().position(|function| function.name == name)?;
        Some(FunctionId(index as u32))
    }
}

/// A line of the source.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Line {
    /// The file, as the compiler was given it.
    pub file: String,
    /// From 1.
    pub number: u32,
    /// The function that the line is in.
    pub function: String,
    /// The call through which that function was inlined.
    pub inlined_at: Option<LineId>,
    /// Whether the file is one of corefield's headers or of the C library. A message about such a
    /// line names the user's line that called it.
    pub is_library: bool,
}

/// The memory that holds a variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placement {
    /// DDR.
    Ddr,
    /// CMX, in one copy that all cores share.
    Cmx,
    /// Each core that uses it has a copy, which for a SHAVE is in its own slice of CMX.
    EachCore,
}

/// A variable with static storage.
#[derive(Clone, Debug)]
pub struct Global {
    /// Its name in the source.
    pub name: String,
    /// Where it is declared.
    pub line: Option<LineId>,
    /// Where it lies.
    pub placement: Placement,
    /// Its size.
    pub bytes: u32,
    /// A power of two.
    pub alignment: u32,
    /// Its first bytes. The rest are zero. `None` is for memory that starts unwritten, as OpenCL's
    /// local memory does.
    pub contents: Option<Vec<u8>>,
    /// The loader adds each symbol's address to the 32-bit word at that offset.
    pub relocations: Vec<(u32, Symbol)>,
    /// Whether the program may only read it.
    pub is_constant: bool,
}
