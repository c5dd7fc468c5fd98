//! A function as the operations of one kind of core, on registers that are not yet numbered.

use corefield_myriad_ir::{LineId, Type};
use smallvec::SmallVec;

/// A count of cycles.
pub type Cycle = u64;

/// A value that needs a register. Each is defined once, apart from its reloads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Register(pub u32);

impl Register {
    /// Its place in [`Code::registers`].
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A register file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum File {
    /// Registers of 32 bits: a SHAVE's scalars, or the LEON's integers.
    Scalar,
    /// A SHAVE's vectors.
    Vector,
    /// The LEON's floats.
    Float,
}

impl File {
    /// In the order of a [`Pressure`].
    pub const ALL: [Self; 3] = [Self::Scalar, Self::Vector, Self::Float];
}

/// A number of registers in each [`File`].
pub type Pressure = [u32; 3];

/// The room that a value takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Class {
    /// The file that holds it.
    pub file: File,
    /// The registers that it takes there: two for a double, and none for the LEON's flags.
    pub width: u32,
}

impl Class {
    pub(crate) const SCALAR: Self = Self { file: File::Scalar, width: 1 };
    pub(crate) const VECTOR: Self = Self { file: File::Vector, width: 1 };
    pub(crate) const FLAGS: Self = Self { file: File::Scalar, width: 0 };

    /// The stack that it takes when it is spilled.
    pub(crate) fn bytes(self) -> u32 {
        if self.file == File::Vector { 16 } else { 4 * self.width }
    }
}

/// How a constant gets into a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Recipe {
    /// One operation.
    Short,
    /// Two operations, for its high bits and its low bits.
    Long,
    /// A load from a table beside the code.
    Table,
}

/// A value that can be made again at any time, and so is never stored on the stack.
#[derive(Clone, Copy, Debug)]
pub struct Constant {
    /// How it is made.
    pub recipe: Recipe,
    /// The loop throughout which it may keep a register. Without one, it lasts for one block.
    pub home: Option<usize>,
}

/// What is known of a [`Register`].
#[derive(Clone, Copy, Debug)]
pub struct RegisterInfo {
    /// The room that it takes.
    pub class: Class,
    /// Present if it is a constant.
    pub constant: Option<Constant>,
}

/// The unit that takes an operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Unit {
    /// Arithmetic on vectors.
    Vector,
    /// Arithmetic on one float.
    Scalar,
    /// Arithmetic on one integer.
    Integer,
    /// Compares, moves, shuffles and conversions.
    CompareMove,
    /// Loads and stores.
    LoadStore,
    /// Branches and calls.
    Branch,
    /// The part of the LEON's floating-point unit that divides and takes roots.
    Divider,
}

impl Unit {
    /// In the order of their numbers.
    pub const ALL: [Self; 7] = [
        Self::Vector,
        Self::Scalar,
        Self::Integer,
        Self::CompareMove,
        Self::LoadStore,
        Self::Branch,
        Self::Divider,
    ];
}

/// What is known of the address of one of the program's own accesses.
#[derive(Clone, Copy, Debug)]
pub struct Location {
    /// Accesses whose objects differ, and are both not 0, never overlap.
    pub object: u32,
    /// Addresses with the same base differ only by their offsets.
    pub base: u32,
    /// From the base.
    pub offset: i32,
    /// What the base gains in each turn of the innermost loop, if that is a constant.
    pub step: Option<i32>,
    /// Whether it keeps its place among all other accesses.
    pub is_volatile: bool,
}

/// What an operation does beside giving its results.
#[derive(Clone, Copy, Debug)]
pub enum Effect {
    /// Nothing, so it is dropped if nothing uses its results.
    None,
    /// Something that no other operation of the block depends on.
    Kept,
    /// One of the program's loads.
    Load(Location),
    /// One of the program's stores.
    Store(Location),
    /// Stores a value in the place on the stack of that register.
    Spill(Register),
    /// Loads a value from the place on the stack of that register.
    Reload(Register),
    /// Runs other code. No operation moves across it.
    Call {
        /// Whether the callee may overwrite registers.
        clobbers: bool,
    },
    /// Ends the block.
    Branch,
}

/// A few registers.
pub type Registers = SmallVec<[Register; 4]>;

/// One operation of a core.
#[derive(Clone, Debug)]
pub struct Op {
    /// Its name in a listing. These names are ours.
    pub name: &'static str,
    /// The type that it works on, for a listing.
    pub ty: Option<Type>,
    /// The unit that takes it.
    pub unit: Unit,
    /// The cycles for which it holds that unit, or the LEON's whole pipeline.
    pub hold: u32,
    /// The cycles until its results can be used, or until a branch's target can issue.
    pub latency: u32,
    /// The operations that it stands for, which is more than one for a routine.
    pub count: u32,
    /// Its floating-point operations.
    pub flops: u32,
    /// The bytes that it loads or stores.
    pub bytes: u32,
    /// What it reads.
    pub operands: Registers,
    /// What it writes.
    pub results: Registers,
    /// What else it does.
    pub effect: Effect,
    /// The instruction of the block that it comes from.
    pub origin: Option<u32>,
    /// The source line that it comes from.
    pub line: LineId,
}

impl Op {
    /// How many of a SHAVE's two load/store units it takes, if it is a load or a store.
    pub(crate) fn ports(&self) -> u32 {
        1 + u32::from(self.bytes > 8)
    }

    pub(crate) fn is_call(&self) -> bool {
        matches!(self.effect, Effect::Call { .. })
    }

    pub(crate) fn clobbers(&self) -> bool {
        matches!(self.effect, Effect::Call { clobbers: true })
    }
}

/// A way out of a block.
#[derive(Clone, Debug)]
pub struct Edge {
    /// The block that it leads to.
    pub target: usize,
    /// What runs only when this edge is taken.
    pub ops: Vec<Op>,
    /// Each of the target's parameters, with the value that it gets.
    pub arguments: Vec<(Register, Register)>,
}

/// A block. Its branch, if it needs one, is its last operation.
#[derive(Clone, Debug)]
pub struct Block {
    /// What its edges give it.
    pub parameters: Vec<Register>,
    /// In an order in which they could run one at a time.
    pub ops: Vec<Op>,
    /// In the order of the terminator's.
    pub edges: Vec<Edge>,
    /// Whether it is a whole loop that a SHAVE repeats with no branch.
    pub is_hardware_loop: bool,
    /// The line of its terminator.
    pub line: LineId,
}

/// A function. Its blocks are those of the compiled form.
#[derive(Clone, Debug, Default)]
pub struct Code {
    /// In reverse postorder.
    pub blocks: Vec<Block>,
    /// By [`Register`].
    pub registers: Vec<RegisterInfo>,
    /// The stack that it needs for arguments and results that do not fit in registers.
    pub argument_bytes: u32,
}

impl Code {
    pub(crate) fn register(&mut self, class: Class, constant: Option<Constant>) -> Register {
        self.registers.push(RegisterInfo { class, constant });
        Register(self.registers.len() as u32 - 1)
    }

    /// The room that a value takes.
    pub fn class(&self, register: Register) -> Class {
        self.registers[register.index()].class
    }

    /// The registers that these values take together.
    pub(crate) fn pressure(&self, registers: impl IntoIterator<Item = Register>) -> Pressure {
        let mut pressure = [0; 3];
        for class in registers.into_iter().map(|register| self.class(register)) {
            pressure[class.file as usize] += class.width;
        }
        pressure
    }

    /// Present if the value is a constant.
    pub fn constant(&self, register: Register) -> Option<Constant> {
        self.registers[register.index()].constant
    }
}
