//! Solver back ends for the simulated chips.
