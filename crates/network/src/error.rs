//! The crate's one error type.

use std::fmt::Display;

/// A model, an input or a run was refused. The message names the place and the cause.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    message: String,
}

impl Error {
    pub(crate) fn new(message: impl Display) -> Self {
        Self { message: message.to_string() }
    }

    pub(crate) fn at(place: impl Display, problem: impl Display) -> Self {
        Self::new(format!("{place}: {problem}"))
    }
}

/// A result whose failure does not yet say where it happened; the caller adds the place.
pub(crate) type Checked<T> = Result<T, String>;

/// Returns the formatted problem unless the condition holds.
macro_rules! require {
    ($condition:expr, $($problem:tt)+) => {
        match $condition {
            true => {}
            false => return Err(format!($($problem)+)),
        }
    };
}
pub(crate) use require;

/// Text from a model file with its control characters escaped, so that a terminal only shows it.
pub(crate) fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}
