//! Why a file was refused.

use std::{
    io,
    path::{Path, PathBuf},
};

/// A file could not be read. The message names the file, the line where there is one, and the cause.
#[derive(Debug, thiserror::Error)]
#[error("{path}{}: {}", fault.line.map_or(String::new(), |line| format!(", line {line}")), fault.cause)]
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

    pub fn at(line: usize, cause: impl Into<String>) -> Self {
        Self { line: Some(line), cause: cause.into() }
    }

    pub fn on_line(self, line: usize) -> Self {
        Self { line: Some(line), ..self }
    }

    /// The same fault, with `more` at the end of its message.
    pub fn with(self, more: &str) -> Self {
        Self { cause: self.cause + more, ..self }
    }

    pub fn in_file(self, path: &Path) -> ReadError {
        ReadError { path: path.to_owned(), fault: self }
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        // Reads never ask for an exact length, so only decompression raises these kinds.
        Self::new(match error.kind() {
            io::ErrorKind::UnexpectedEof => "the gzip data is cut short".to_owned(),
            io::ErrorKind::InvalidInput => format!("the gzip data is damaged: {error}"),
            _ => format!("cannot be read: {error}"),
        })
    }
}

/// A piece of a file, quoted, escaped and cut short for a message.
pub(crate) fn excerpt(text: &str) -> String {
    match text.char_indices().nth(40) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}
