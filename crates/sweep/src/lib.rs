//! Runs a corefield workload over a grid of machines and parameters.
