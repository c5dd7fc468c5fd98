//! What can go wrong.

use std::{io, path::Path};

/// The result of an operation on the SDK.
pub type Result<T> = std::result::Result<T, SdkError>;

/// The SDK could not be found or built. The message says what to do next.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct SdkError(pub(crate) String);

/// Returns an [`SdkError`] with a formatted message.
macro_rules! refuse {
    ($($message:tt)*) => { return Err($crate::SdkError(format!($($message)*))) };
}
pub(crate) use refuse;

/// Names the file in an I/O error.
pub(crate) trait Context<T> {
    fn at(self, action: &'static str, path: impl AsRef<Path>) -> Result<T>;
}

impl<T> Context<T> for io::Result<T> {
    fn at(self, action: &'static str, path: impl AsRef<Path>) -> Result<T> {
        self.map_err(|cause| {
            SdkError(format!("cannot {action} {}: {cause}", path.as_ref().display()))
        })
    }
}
