//! What a chip gives to the entry point of a user's own kernel.

use std::{error::Error, fmt::Display, io::Write, process::ExitCode};

use crate::{Machine, Record, RunOptions};

/// Any error that a kernel may return.
pub type BoxedError = Box<dyn Error + Send + Sync>;

/// A simulated chip that runs kernels written in Rust.
pub trait Chip: Sized {
    /// The machine used when `--machine` is not given.
    const DEFAULT_MACHINE: &'static str;

    /// Builds the chip that `machine` describes.
    fn build(machine: &Machine, options: &RunOptions) -> Result<Self, BoxedError>;

    /// Adds the cycles and their time, a finding for each fault, and the chip's own section.
    fn fill_record(&self, record: &mut Record);

    /// A few lines for the terminal on what has run.
    fn summary(&self) -> String;
}

/// Prints `error` on standard error and gives the failing exit status.
pub fn report_error(error: impl Display) -> ExitCode {
    // With standard error closed there is nobody left to tell.
    let _ = writeln!(std::io::stderr(), "error: {error:#}");
    ExitCode::FAILURE
}
