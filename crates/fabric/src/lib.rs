//! What every corefield chip shares: machine files, run options and the run record.
//!
//! This crate knows no chip. A chip reads its parameters from a [`Machine`], runs, and describes
//! the run in a [`Record`].

mod chip;
pub mod interrupt;
mod machine;
mod options;
mod outcome;
mod output;
mod record;
mod source_line;
mod text;

pub use chip::{BoxedError, Chip, report_error};
pub use machine::{Machine, MachineError, pasting_hint, suggest};
pub use options::RunOptions;
pub use outcome::Outcome;
pub use output::{
    FileKind, OutputError, claim_output, guard_files, note_input, open_input, write_file,
};
pub use record::{Finding, Record, Severity, SolveSummary, Wall};
pub use source_line::SourceLine;
pub use text::decode_text;
