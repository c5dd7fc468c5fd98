//! The crate's one error type.

use std::fmt::Display;

use corefield_fabric::{Finding, Record};

use crate::Report;

/// A model, an input or a run was refused. The message names the place and the cause.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    message: String,
    /// That of a run which ended, but whose outputs cannot be used.
    report: Option<Box<Report>>,
}

impl Error {
    pub(crate) fn new(message: impl Display) -> Self {
        Self { message: message.to_string(), report: None }
    }

    pub(crate) fn inaccurate(self, report: Report) -> Self {
        Self { report: Some(Box::new(report)), ..self }
    }

    /// If the run ended with outputs that are not accurate enough, puts its report and an
    /// `inaccurate` finding in `record`, and says so.
    pub fn fill_record(&self, record: &mut Record) -> bool {
        if let Some(report) = &self.report {
            record.sections.insert("network".to_owned(), report.to_json());
            record.findings.push(Finding::new("inaccurate", self));
        }
        self.report.is_some()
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
