//! The checker, profiler and trace that all corefield chips share. They see events, never a chip.

pub mod check;
pub mod profile;

use serde::{Deserialize, Serialize};

/// One level of a backtrace, or any place in a user's program.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Frame {
    /// The function's name, if known.
    pub function: Option<String>,
    /// The source file, if known.
    pub file: Option<String>,
    /// The line in it, counted from 1.
    pub line: Option<u32>,
    /// The instruction's address, on a chip that runs machine code.
    pub pc: Option<u32>,
}

impl From<&std::panic::Location<'_>> for Frame {
    fn from(site: &std::panic::Location<'_>) -> Self {
        Self { file: Some(site.file().to_owned()), line: Some(site.line()), ..Self::default() }
    }
}

impl From<corefield_fabric::SourceLine> for Frame {
    fn from(site: corefield_fabric::SourceLine) -> Self {
        Self { file: Some(site.file().to_owned()), line: Some(site.line()), ..Self::default() }
    }
}
