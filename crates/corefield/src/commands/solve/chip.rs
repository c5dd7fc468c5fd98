//! `corefield solve` on a simulated chip.

use corefield_fabric::{Record, RunOptions};
use corefield_refine::{Options, Solution, Symmetric};

/// The options of `solve` that only a chip understands.
#[derive(clap::Args)]
pub struct ChipArguments {}

impl ChipArguments {
    /// The name of an option that was given, so that a native run can refuse it.
    pub fn first_given(&self) -> Option<&'static str> {
        None
    }
}

/// Solves on the machine that `run` names, which is not `native`.
///
/// This fills the machine's part of `record`: its name, cycles, findings and sections. The caller
/// fills `solve` and `wall`, prints the cycles and saves the record, after a failure too if there
/// are findings. A `corefield_refine::Error` passed on as it is gains the name of the file at fault.
pub fn solve(
    _arguments: &ChipArguments,
    _a: Symmetric<'_>,
    _b: &[f64],
    _options: &Options,
    run: &RunOptions,
    record: &mut Record,
) -> anyhow::Result<Solution> {
    record.machine = run.machine.clone().unwrap_or_default();
    anyhow::bail!("`solve` does not run on the machine {}", record.machine)
}
