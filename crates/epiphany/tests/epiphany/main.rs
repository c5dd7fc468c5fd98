//! Tests of the Epiphany simulator through its public interface.
//!
//! Those marked `ignore` need the SDK; `scripts/test` installs it and runs them.

mod assembler;
mod binutils;
mod c_programs;
mod communicating;
mod dma;
mod exactness;
mod faults;
mod instructions;
mod interrupts;
mod loading;
mod mesh;
mod random;
mod schedule;
mod support;
mod timing;
mod torture;
mod translation;
