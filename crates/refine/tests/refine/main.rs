//! The solver, through its public interface.

mod backends;
mod common;
