//! The loader, the interpreter and the JIT.

mod faults;
mod generated;
mod generator;
mod observers;
mod program;
mod timing;
