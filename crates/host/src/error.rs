//! Why a run ends early, or a call fails.

use std::{fmt::Display, io};

/// The run could not start, or the simulator had to stop it.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct HostError {
    /// The kind of finding that the run record gets, unless the board has added its own.
    pub(crate) kind: Option<&'static str>,
    message: String,
}

impl HostError {
    pub(crate) fn new(kind: &'static str, message: impl Display) -> Self {
        Self { kind: Some(kind), message: message.to_string() }
    }

    pub(crate) fn plain(message: impl Display) -> Self {
        Self { kind: None, message: message.to_string() }
    }
}

impl From<io::Error> for HostError {
    fn from(cause: io::Error) -> Self {
        Self::new("host-link", format!("cannot talk to the host program: {cause}"))
    }
}

/// Why one call of the host's did not succeed.
#[derive(Debug, derive_more::From)]
pub(crate) enum Failure {
    /// The call returns `E_ERR`, and the library prints this.
    Refused(String),
    /// The call returns `E_ERR`, and the library sets `errno` to this.
    Errno(rustix::io::Errno),
    /// The run ends.
    #[from]
    Fatal(HostError),
}
