//! The crate's one error type.

use std::fmt::Display;

use corefield_fabric::{Finding, Record};
use serde_json::Value;

/// A model, an input or a run was refused. The message names the place and the cause.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    message: String,
    /// That of a run which ended, but whose outputs cannot be used.
    report: Option<Box<Value>>,
}

impl Error {
    pub fn new(message: impl Display) -> Self {
        Self { message: message.to_string(), report: None }
    }

    pub(crate) fn inaccurate(self, report: Value) -> Self {
        Self { report: Some(Box::new(report)), ..self }
    }

    /// If the run ended with outputs that are not accurate enough, puts its report and an
    /// `inaccurate` finding in `record`, and says so.
    pub fn fill_record(&self, record: &mut Record) -> bool {
        if let Some(report) = &self.report {
            record.sections.insert("network".to_owned(), Value::clone(report));
            record.findings.push(Finding::new("inaccurate", self));
        }
        self.report.is_some()
    }

    /// The same error with `place` in front.
    pub fn within(self, place: impl Display) -> Self {
        Self { message: format!("{place}: {}", self.message), ..self }
    }

    pub fn at(place: impl Display, problem: impl Display) -> Self {
        Self::new(format!("{place}: {problem}"))
    }
}

/// A result whose failure does not yet say where it happened; the caller adds the place.
pub type Checked<T> = Result<T, String>;

/// Returns the formatted problem unless the condition holds.
#[macro_export]
macro_rules! require {
    ($condition:expr, $($problem:tt)+) => {
        match $condition {
            true => {}
            false => return Err(format!($($problem)+)),
        }
    };
}
pub use require;

/// Text from a model file with its control characters escaped, so that a terminal only shows it.
pub fn printable(text: &str) -> String {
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
