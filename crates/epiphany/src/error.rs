//! The crate's error.

use std::fmt::Display;

use corefield_fabric::{Finding, MachineError};

/// Bad input, or a run that went wrong. It displays as a message for the user.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: &'static str,
    message: String,
}

impl Error {
    pub(crate) fn new(kind: &'static str, message: impl Display) -> Self {
        Self { kind, message: message.to_string() }
    }

    /// A fault of a file or an argument, at `place`.
    pub(crate) fn input(place: impl Display, problem: impl Display) -> Self {
        Self::new("input", format!("{place}: {problem}"))
    }

    /// A fixed word for the cause: `input`, or for a run `illegal-instruction`, `unaligned`,
    /// `unmapped`, `trap`, `breakpoint`, `output`, `deadlock`, `cycle-limit` or `interrupted`.
    pub fn kind(&self) -> &str {
        self.kind
    }

    pub(crate) fn to_finding(&self) -> Finding {
        Finding::new(self.kind, &self.message)
    }
}

impl From<MachineError> for Error {
    fn from(error: MachineError) -> Self {
        Self::new("input", error)
    }
}

impl From<corefield_program::Error> for Error {
    fn from(error: corefield_program::Error) -> Self {
        Self::new("input", error)
    }
}

impl From<corefield_semihosting::FolderError> for Error {
    fn from(error: corefield_semihosting::FolderError) -> Self {
        Self::new("input", error)
    }
}
