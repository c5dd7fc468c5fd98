//! Values in the register files: one lane for each core.

mod accumulator;
mod arithmetic;
mod functions;
mod layout;
mod local;
mod mask;
mod neighbours;
mod operation;
mod print;
mod register;
mod var;

pub use accumulator::Accumulator;
pub(crate) use layout::{Form, Layout};
pub(crate) use local::Words;
pub use local::{LocalArray, Table};
pub use mask::{Block, Mask};
pub use neighbours::{Neighbours, Side};
pub(crate) use operation::Cost;
pub use register::Source;
pub(crate) use register::{Register, Word};
pub use var::{Operand, Var};
