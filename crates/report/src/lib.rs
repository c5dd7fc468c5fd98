//! Ends a corefield run: its findings, its record and its HTML page.

mod launch;

use std::io::Write;

use corefield_fabric::{Finding, OutputError, Record, RunOptions};
use corefield_observe::check;
pub use launch::launch;

/// Why a run that the chip completed still fails.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum FinishError {
    /// A file could not be written.
    #[error(transparent)]
    Output(#[from] OutputError),
    /// The checker found this many errors.
    #[error("--check found {0} error{s}", s = if *.0 == 1 { "" } else { "s" })]
    Checked(usize),
}

/// Prints what the checker found, and writes the files that `options` ask for.
pub fn finish(options: &RunOptions, record: &Record) -> Result<(), FinishError> {
    let checked = |finding: &&Finding| check::KINDS.contains(&finding.kind.as_str());
    for finding in record.findings.iter().filter(checked) {
        // With standard error closed, the files are still worth having.
        let _ = writeln!(std::io::stderr(), "{}\n", finding.message);
    }
    if let Some(path) = &options.record {
        record.save(path)?;
    }
    match record.errors().filter(checked).count() {
        0 => Ok(()),
        count => Err(FinishError::Checked(count)),
    }
}
