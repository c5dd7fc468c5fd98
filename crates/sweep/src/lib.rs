//! Runs a corefield workload over a grid of machines and parameters.
//!
//! A [`Sweep`] is a parsed file. [`Sweep::plan`] checks it against the machines and the command
//! line, and [`SweepPlan::run`] runs each point that is not yet stored, as a process of its own in a
//! folder that holds only its inputs. `docs/scripting/sweeps.md` describes the formats.

mod calibration;
mod error;
mod execute;
mod file;
mod plan;
mod results;
mod run;
mod store;

pub use error::SweepError;
pub use execute::{serve_point, stop_on_signals};
pub use file::Sweep;
pub use plan::{Compilation, Simulator, SweepPlan};
pub use results::Results;
pub use run::{Progress, SweepOptions};
