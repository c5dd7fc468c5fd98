//! What instructions do. Arithmetic works lane by lane, on operands of the result's type.

use crate::{FunctionId, Symbol, Value};

/// An operation on two values. Integers wrap, and floats follow IEEE 754 with subnormals.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Binary {
    /// The sum of integers or of floats.
    Add,
    /// Their difference.
    Sub,
    /// Their product.
    Mul,
    /// The quotient of floats or of signed integers. Dividing an integer by zero is a fault.
    Div,
    /// The quotient of unsigned integers.
    DivUnsigned,
    /// The remainder of signed integers.
    Rem,
    /// The remainder of unsigned integers.
    RemUnsigned,
    /// The upper half of the product of signed integers.
    MulHigh,
    /// The upper half of the product of unsigned integers.
    MulHighUnsigned,
    /// The lesser of signed integers or of floats. If one float is NaN, it is the other.
    Min,
    /// The greater of them.
    Max,
    /// The lesser of unsigned integers.
    MinUnsigned,
    /// The greater of unsigned integers.
    MaxUnsigned,
    /// The bits that both integers have.
    And,
    /// The bits that either has.
    Or,
    /// The bits that just one has.
    Xor,
    /// A shift to the left. The count of any shift is taken modulo the lane's bits.
    Shl,
    /// A shift to the right that copies the sign.
    Shr,
    /// A shift to the right that brings in zeros.
    ShrUnsigned,
}

/// An operation on one value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Unary {
    /// A float with its sign bit inverted.
    Negate,
    /// The magnitude of a float or of a signed integer.
    Abs,
    /// The square root of a float.
    Sqrt,
    /// The zero bits above an integer's highest one.
    LeadingZeros,
    /// The one bits of an integer.
    CountOnes,
}

/// A test of two values. Of those that apply to floats, only `NotEqual` and `Unordered` hold for
/// NaN.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    LessUnsigned,
    LessOrEqualUnsigned,
    Unordered,
}

/// How a value becomes one of the result's type. All but `Bits` keep the number of lanes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Conversion {
    /// Between any two lanes, with integers signed. A narrower integer keeps the low bits, and a
    /// float is rounded to the nearest. A float becomes an integer by rounding toward zero and
    /// saturating, and NaN becomes 0.
    Signed,
    /// The same, with integers unsigned.
    Unsigned,
    /// The same bytes, as another type of the same size.
    Bits,
}

/// What a call runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Callee {
    /// A function of the program, whose types the call's match.
    Function(FunctionId),
    /// The function at an address. It is a fault if there is none, or if its types do not fit.
    Pointer(Value),
    /// One of the program's [`services`](crate::Program::services).
    Service(u32),
}

/// What an instruction does.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Operation {
    /// These bits, with lane 0 in the lowest.
    Constant(u128),
    /// A symbol's address, plus an offset.
    Address(Symbol, i32),
    /// The address of this byte of the function's frame.
    Frame(u32),
    /// Takes this many bytes of stack until the function returns, and gives their address, which is
    /// a multiple of 16.
    Allocate(Value),
    /// The stack pointer.
    SaveStack,
    /// Frees what was allocated since `SaveStack` gave this value.
    RestoreStack(Value),
    /// Arithmetic on one value.
    Unary(Unary, Value),
    /// Arithmetic on two values.
    Binary(Binary, Value, Value),
    /// `a * b + c` in floats. It rounds twice, unless the core is one that fuses them.
    MulAdd([Value; 3]),
    /// For scalars, an `I32` that is 0 or 1. For vectors, integer lanes as wide as the operands',
    /// each with no bits or with all.
    Compare(Comparison, Value, Value),
    /// The second value where the first is not zero, and otherwise the third. The first is an `I32`,
    /// or a vector such as `Compare` gives for the others' type.
    Select([Value; 3]),
    /// A change of type.
    Convert(Conversion, Value),
    /// A scalar in every lane.
    Splat(Value),
    /// One lane of a vector.
    Extract(Value, u8),
    /// A vector with one lane replaced by a scalar.
    Insert(Value, u8, Value),
    /// For each of the result's lanes, the one of that number in two vectors of one type, joined.
    Shuffle([Value; 2], Box<[u8]>),
    /// The sum of a vector's lanes, added from the first to the last.
    Sum(Value),
    /// Reads memory.
    Load(Access),
    /// Writes a value to memory.
    Store(Access, Value),
    /// Calls a function with these arguments.
    Call(Callee, Vec<Value>),
}

/// Where a load or a store goes. The address need not be aligned.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Access {
    /// A pointer.
    pub base: Value,
    /// Added to the pointer.
    pub offset: i32,
    /// Whether the access is volatile or atomic, so that it keeps its order and may see what another
    /// core has just stored.
    pub is_volatile: bool,
    /// Accesses of one function whose objects differ, and are both not 0, never overlap. An object is
    /// a variable, or all that a `restrict` parameter points at.
    pub object: u32,
}
