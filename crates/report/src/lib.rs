//! Ends a corefield run: its findings, its record and its HTML page.

mod html;
mod launch;
mod page;
pub mod plot;
mod read;

use std::io::Write;

use corefield_fabric::{Finding, OutputError, Record, RunOptions, write_file};
use corefield_observe::{
    check,
    profile::{Profile, TRACE_FAILED, TRACE_FULL},
};
pub use html::{document, escape};
pub use launch::launch;
pub use page::{comparison, page};
pub use read::{RecordError, parse_record, read_record};

/// Why a run that the chip completed still fails.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum FinishError {
    /// A file could not be written.
    #[error(transparent)]
    Output(#[from] OutputError),
    /// The trace could not be written.
    #[error("{0}")]
    Trace(String),
    /// No page can be made from the record.
    #[error(transparent)]
    Page(#[from] RecordError),
    /// The checker found this many errors.
    #[error("--check found {0} error{s}", s = if *.0 == 1 { "" } else { "s" })]
    Checked(usize),
}

/// Prints what the checker and the profiler found, and writes the files that `options` ask for.
pub fn finish(options: &RunOptions, record: &Record) -> Result<(), FinishError> {
    let checked = |finding: &&Finding| check::KINDS.contains(&finding.kind.as_str());
    for finding in record.findings.iter().filter(checked) {
        // With standard error closed, the files are still worth having.
        let _ = writeln!(std::io::stderr(), "{}\n", finding.message);
    }
    if options.profiles() {
        let _ = writeln!(std::io::stderr(), "{}", profile_summary(options, record));
    }
    // One file that cannot be written does not cost the other.
    let saved = options.record.as_ref().map_or(Ok(()), |path| record.save(path));
    if let Some(path) = &options.report {
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        let page = page(&name, record)?;
        write_file(path, |out| out.write_all(page.as_bytes()))?;
    }
    saved?;
    if let Some(failure) = record.errors().find(|finding| finding.kind == TRACE_FAILED) {
        return Err(FinishError::Trace(failure.message.clone()));
    }
    match record.errors().filter(checked).count() {
        0 => Ok(()),
        count => Err(FinishError::Checked(count)),
    }
}

fn profile_summary(options: &RunOptions, record: &Record) -> String {
    let Some(Ok(profile)) = Profile::of(record) else {
        let trace = if options.trace.is_some() { ", and no trace was written" } else { "" };
        return format!("note: no chip was simulated, so there are no cycles to profile{trace}");
    };
    let full = record.findings.iter().find(|finding| finding.kind == TRACE_FULL);
    let warning = full.map_or(String::new(), |full| format!("\nwarning: {}", full.message));
    format!("{profile}{warning}")
}
