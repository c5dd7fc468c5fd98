//! The crate's error.

use std::{fmt::Display, io, path::Path};

pub(crate) type Result<T, E = SweepError> = std::result::Result<T, E>;

/// A sweep was refused, or could not go on. A point that fails is a result, not an error.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct SweepError(String);

impl SweepError {
    /// An error with this message.
    pub fn new(problem: impl Display) -> Self {
        Self(problem.to_string())
    }

    /// A sweep that came from no file has an empty `place`.
    pub(crate) fn at(place: impl Display, problem: impl Display) -> Self {
        let place = place.to_string();
        Self(format!("{place}{}{problem}", if place.is_empty() { "" } else { ": " }))
    }
}

pub(crate) trait Context<T> {
    /// Turns a failure into "cannot `verb` `path`".
    fn doing(self, verb: &str, path: &Path) -> Result<T>;
}

impl<T> Context<T> for io::Result<T> {
    fn doing(self, verb: &str, path: &Path) -> Result<T> {
        self.map_err(|cause| SweepError(format!("cannot {verb} {}: {cause}", path.display())))
    }
}
