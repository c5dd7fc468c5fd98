//! A fast, deterministic simulator and SDK for many-core chips with scratchpads and DMA.
//!
//! This crate gathers the parts under one name. Each sits behind a Cargo feature, all on by
//! default, so a program that needs one chip need not build the others. [`jobs`] has a function for
//! each thing that the command line does.

pub mod cli;
mod commands;
mod console;

#[cfg(feature = "epiphany")]
pub use corefield_epiphany as epiphany;
#[cfg(feature = "epu")]
pub use corefield_epu as epu;
pub use corefield_fabric::{Chip, Machine, Record, RunOptions};
pub use corefield_jobs as jobs;
#[cfg(feature = "myriad")]
pub use corefield_myriad as myriad;
#[cfg(feature = "network")]
pub use corefield_network as network;
#[cfg(feature = "solver")]
pub use corefield_offload as offload;
#[cfg(feature = "solver")]
pub use corefield_refine as refine;
pub use corefield_report::launch;
