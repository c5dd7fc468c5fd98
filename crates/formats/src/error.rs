//! Why a file was refused.

use std::{
    fmt, io,
    path::{Path, PathBuf},
};

/// A file could not be read. The message names the file, the line where there is one, and the cause.
#[derive(Debug)]
pub struct ReadError {
    path: PathBuf,
    fault: Fault,
}

impl ReadError {
    /// The line at fault, counted from 1.
    pub fn line(&self) -> Option<usize> {
        self.fault.line
    }
}

impl fmt::Display for ReadError {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}", self.path.display())?;
        if let Some(line) = self.fault.line {
            write!(out, ", line {line}")?;
        }
        write!(out, ": {}", self.fault.cause)
    }
}

impl std::error::Error for ReadError {}

/// A [`ReadError`] that does not know its file yet.
#[derive(Debug)]
pub(crate) struct Fault {
    line: Option<usize>,
    cause: String,
}

impl Fault {
    pub fn new(cause: impl Into<String>) -> Self {
        Self { line: None, cause: cause.into() }
    }

    pub fn in_file(self, path: &Path) -> ReadError {
        ReadError { path: path.to_owned(), fault: self }
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Self::new(format!("cannot be read: {error}"))
    }
}
