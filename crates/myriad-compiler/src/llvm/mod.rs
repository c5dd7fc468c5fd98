//! Reads the textual IR that clang 15 and later write.
//!
//! A [`Module`] only indexes its text. A function, a variable or a metadata node is parsed when the
//! linker reaches it, so the unused parts of a library cost almost nothing, and an unsupported
//! construct matters only in code that the program can reach. Attributes and flags that do not
//! change a result are skipped without being known, which keeps the reader working as LLVM adds more.

mod definition;
mod instruction;
mod lexer;
mod metadata;
mod module;
mod operand;
mod types;

pub(crate) use definition::{Body, Signature, Variable};
pub(crate) use instruction::{Call, Instruction, Kind};
pub(crate) use module::{Definition, Form, Linkage, Module};
pub(crate) use operand::{Attributes, Operand, Term};
pub(crate) use types::Ty;

/// An error says what is unsupported or wrong. The caller adds the place.
pub(crate) type Result<T> = std::result::Result<T, String>;
