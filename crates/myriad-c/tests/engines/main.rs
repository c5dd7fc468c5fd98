//! The loader, the interpreter and the JIT.

mod generated;
mod generator;
