//! The solver, through its public interface.

mod backends;
mod common;
mod hard_inputs;
mod kernels;
mod paths;
mod real_matrices;
mod refusals;
