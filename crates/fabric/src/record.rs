//! The run record: the JSON account of one run.

use std::{collections::BTreeMap, path::Path};

use serde::{Deserialize, Serialize, de::IgnoredAny};

use crate::{OutputError, write_file};

const FORMAT: u32 = 1;

/// What one run did. Everything outside [`Record::wall`] is the same on every run of an input.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Record {
    /// The version of this format.
    pub format: u32,
    /// The machine's name.
    pub machine: String,
    /// Simulated cycles; absent for a native run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cycles: Option<u64>,
    /// The simulated time of the whole run: its cycles at the chip's clock, and for a solve the
    /// time of the chip's host too. Absent for a native run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seconds: Option<f64>,
    /// The status with which the user's program exited, if it did (Epiphany).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exit_status: Option<i32>,
    /// An error that may have left no finding. [`Record::stored`] writes this and `outcome`.
    #[serde(default, skip_serializing)]
    pub(crate) failure: Option<String>,
    /// It keeps a stored outcome out of `sections`.
    #[serde(default, skip_serializing, rename = "outcome")]
    _outcome: IgnoredAny,
    /// Instructions executed by all cores (Epiphany).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub instructions: Option<u64>,
    /// Faults and warnings.
    pub findings: Vec<Finding>,
    /// The outcome of a solve.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub solve: Option<SolveSummary>,
    /// Further top-level fields, each belonging to one chip or workload.
    #[serde(flatten)]
    pub sections: BTreeMap<String, serde_json::Value>,
    /// Host time.
    pub wall: Wall,
}

impl Record {
    /// An empty record of a run on `machine`.
    pub fn new(machine: &str) -> Self {
        Self {
            format: FORMAT,
            machine: machine.to_owned(),
            cycles: None,
            seconds: None,
            exit_status: None,
            failure: None,
            _outcome: IgnoredAny,
            instructions: None,
            findings: Vec::new(),
            solve: None,
            sections: BTreeMap::new(),
            wall: Wall::default(),
        }
    }

    /// The findings that make the run fail.
    pub fn errors(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(|finding| finding.severity == Severity::Error)
    }

    /// Writes the record as JSON.
    pub fn save(&self, path: &Path) -> Result<(), OutputError> {
        write_file(path, |out| {
            serde_json::to_writer_pretty(&mut *out, &self.stored())?;
            writeln!(out)
        })
    }
}

/// Something wrong that a run showed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Finding {
    /// A short fixed word, such as `deadlock`.
    pub kind: String,
    /// The text that the user saw.
    pub message: String,
    /// How much it matters.
    #[serde(default)]
    pub severity: Severity,
    /// Further fields, which depend on the kind.
    #[serde(flatten)]
    pub details: BTreeMap<String, serde_json::Value>,
}

impl Finding {
    /// An error of the given kind.
    pub fn new(kind: &str, message: impl ToString) -> Self {
        let (severity, details) = Default::default();
        Self { kind: kind.to_owned(), message: message.to_string(), severity, details }
    }

    /// A warning of the given kind.
    pub fn warning(kind: &str, message: impl ToString) -> Self {
        Self { severity: Severity::Warning, ..Self::new(kind, message) }
    }
}

/// How much a [`Finding`] matters.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Severity {
    /// The run fails.
    #[default]
    Error,
    /// Probably a bug, but one that the chip forgives.
    Warning,
    /// Correct, but slower than it need be.
    Advice,
}

/// The outcome of a solve.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SolveSummary {
    /// The computed backward error of the solution.
    pub backward_error: f64,
    /// Correction steps taken.
    pub iterations: usize,
    /// Whether fp64 had to factor after the mixed path was tried.
    pub fell_back: bool,
    /// Further fields of the `solve` object.
    #[serde(flatten)]
    pub details: BTreeMap<String, serde_json::Value>,
}

/// All that may differ between two runs of the same input.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Wall {
    /// Host seconds for the whole run.
    pub seconds: f64,
    /// Host seconds for a solve, without reading and writing files.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub solve_seconds: Option<f64>,
}
