//! The options that mean the same on every command.

use std::{num::NonZeroUsize, path::PathBuf, thread};

use crate::{FileKind, Machine, MachineError, OutputError, claim_output};

/// The common command-line options. Flatten them into a `clap` parser.
#[derive(Clone, Debug, Default, clap::Args)]
#[non_exhaustive]
pub struct RunOptions {
    /// A built-in machine (see `corefield machines`) or a machine file
    #[arg(long, value_name = "NAME|FILE")]
    pub machine: Option<String>,
    /// Change one parameter of the machine
    #[arg(long, value_name = "KEY=VALUE")]
    pub set: Vec<String>,
    /// Most host threads to use; results do not depend on it [default: all]
    #[arg(long, value_name = "N")]
    pub threads: Option<NonZeroUsize>,
    /// Stop with an error after this many simulated cycles
    #[arg(long, value_name = "N")]
    pub max_cycles: Option<u64>,
    /// Write the run record, as JSON
    #[arg(long, value_name = "FILE.json")]
    pub record: Option<PathBuf>,
    /// Look for races, ordering hazards and corrupted memory
    #[arg(long)]
    pub check: bool,
    /// Leave out the findings that this file describes
    #[arg(long, value_name = "FILE")]
    pub suppress: Vec<PathBuf>,
    /// Vary latencies within what the hardware allows; the same seed gives the same run
    #[arg(long, value_name = "SEED")]
    pub perturb: Option<u64>,
    /// Say where the cycles go, on the terminal and in the record
    #[arg(long)]
    pub profile: bool,
    /// Profile the run, and write a page on it
    #[arg(long, value_name = "FILE.html")]
    pub report: Option<PathBuf>,
    /// Profile the run, and write a Perfetto trace of it
    #[arg(long, value_name = "FILE")]
    pub trace: Option<PathBuf>,
}

impl RunOptions {
    /// The machine that `--machine` names, or else `default`, with every `--set` applied.
    pub fn load_machine(&self, default: &str) -> Result<Machine, MachineError> {
        let mut machine = Machine::load(self.machine.as_deref().unwrap_or(default))?;
        for setting in &self.set {
            machine.set(setting)?;
        }
        Ok(machine)
    }

    /// Refuses, before any work, a record, page or trace that would replace an input, another
    /// output, or a file of another kind.
    pub fn claim_outputs(&self) -> Result<(), OutputError> {
        let outputs = [
            (&self.record, "--record", FileKind::Record),
            (&self.report, "--report", FileKind::Page),
            (&self.trace, "--trace", FileKind::Trace),
        ];
        outputs.into_iter().try_for_each(|(path, option, kind)| {
            path.as_ref().map_or(Ok(()), |path| claim_output(path, option, kind))
        })
    }

    /// The number of host threads to use.
    pub fn thread_count(&self) -> usize {
        self.threads.or_else(|| thread::available_parallelism().ok()).map_or(1, NonZeroUsize::get)
    }

    /// Whether any option needs the profiler.
    pub fn profiles(&self) -> bool {
        self.profile || self.report.is_some() || self.trace.is_some()
    }
}
