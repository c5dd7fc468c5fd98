//! The events that all corefield chips emit, and the parts of the checker and the profiler that
//! all chips share. Nothing here knows a chip.

pub mod check;
mod event;
pub mod polling;
pub mod profile;
mod source;

pub use event::*;
use serde::{Deserialize, Serialize};

/// Numbers its items from 0, in the order of their first insertion.
pub type Numbering<T> = indexmap::IndexSet<T, rustc_hash::FxBuildHasher>;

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

impl From<corefield_fabric::SourceLine> for Frame {
    fn from(site: corefield_fabric::SourceLine) -> Self {
        Self { file: Some(site.file().to_owned()), line: Some(site.line()), ..Self::default() }
    }
}
