//! Errors on their way to becoming exceptions. They can be made without the GIL.

use std::fmt::Display;

use corefield_fabric::{MachineError, Record, interrupt};
use pyo3::prelude::*;

use crate::records::to_json;

pub type Outcome<T> = Result<T, Failure>;

/// An exception to be raised.
#[derive(Clone)]
pub struct Failure {
    /// A class in `corefield.errors`, or a built-in one.
    class: &'static str,
    message: String,
    /// The kind of a fault.
    kind: Option<String>,
    /// The record of the run that failed, as JSON.
    record: Option<String>,
}

impl Failure {
    pub fn new(class: &'static str, message: impl Display) -> Self {
        Self { class, message: format!("{message:#}"), kind: None, record: None }
    }

    /// A file or an argument that cannot be used.
    pub fn input(message: impl Display) -> Self {
        Self::new("InputError", message)
    }

    /// A fault of the simulated program. Its kind, as in a record, chooses the class.
    pub fn fault(kind: &str, message: impl Display) -> Self {
        Self { kind: Some(kind.to_owned()), ..Self::new("Fault", message) }
    }

    /// The error of a run: a fault if `record` has one, and otherwise bad input.
    pub fn of_run(error: impl Display, record: &Record) -> Self {
        let checked = |kind: &str| corefield_observe::check::KINDS.contains(&kind);
        match record.errors().filter(|finding| !checked(&finding.kind)).last() {
            Some(fault) => {
                Self { record: Some(to_json(record)), ..Self::fault(&fault.kind, error) }
            }
            None if interrupt::requested() => Self::fault("interrupted", error),
            None => Self::input(error),
        }
    }
}

impl From<MachineError> for Failure {
    fn from(error: MachineError) -> Self {
        Self::new("MachineError", error)
    }
}

impl From<corefield_epiphany::Error> for Failure {
    fn from(error: corefield_epiphany::Error) -> Self {
        match error.kind() {
            "input" => Self::input(error),
            kind => Self::fault(kind, &error),
        }
    }
}

impl From<corefield_epu::Error> for Failure {
    fn from(error: corefield_epu::Error) -> Self {
        match error.kind() {
            corefield_epu::ErrorKind::Machine => Self::new("MachineError", error),
            corefield_epu::ErrorKind::Argument | corefield_epu::ErrorKind::File => {
                Self::input(error)
            }
            kind => Self::fault(kind.name(), error),
        }
    }
}

impl From<corefield_myriad::Fault> for Failure {
    fn from(fault: corefield_myriad::Fault) -> Self {
        Self::fault(fault.kind().name(), fault)
    }
}

impl From<Failure> for PyErr {
    fn from(Failure { class, message, kind, record }: Failure) -> Self {
        Python::attach(|py| {
            let errors = py.import("corefield.errors");
            errors
                .and_then(|errors| errors.call_method1("_make", (class, message, kind, record)))
                .map_or_else(|error| error, Self::from_value)
        })
    }
}

/// Refuses an allocation that would end the process if Rust's own collections asked for it.
pub fn ensure_memory(bytes: usize) -> Outcome<()> {
    let mut trial = Vec::<u8>::new();
    let outcome = trial.try_reserve_exact(bytes);
    std::hint::black_box(trial);
    outcome.map_err(|_| Failure::new("MemoryError", format!("cannot allocate {bytes} bytes")))
}
