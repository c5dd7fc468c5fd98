//! Run records, which cross to Python as JSON.

use std::path::PathBuf;

use corefield_fabric::{Record, write_file};
use corefield_observe::profile::Profile;
use corefield_report::parse_record;
use pyo3::prelude::*;

use crate::{
    failure::{Failure, Outcome},
    work::released,
};

pub fn to_json(record: &Record) -> String {
    serde_json::to_string(&record.stored()).expect("a record is plain data")
}

fn from_json(record: &str) -> Outcome<Record> {
    parse_record("the record", record).map_err(Failure::input)
}

#[pyfunction]
pub fn read_record(py: Python<'_>, path: PathBuf) -> PyResult<String> {
    released(py, false, || {
        Ok(to_json(&corefield_report::read_record(&path).map_err(Failure::input)?))
    })
}

/// The report, as a whole HTML page.
#[pyfunction]
pub fn page(py: Python<'_>, record: &str) -> PyResult<String> {
    released(py, false, || {
        let record = from_json(record)?;
        corefield_report::page(&record.machine, &record).map_err(Failure::input)
    })
}

/// The profile's summary, or nothing.
#[pyfunction]
pub fn summary(record: &str) -> PyResult<String> {
    let profile = Profile::of(&from_json(record)?).transpose().map_err(Failure::input)?;
    Ok(profile.map(|profile| profile.to_string()).unwrap_or_default())
}

/// Replaces a file whole, or not at all.
#[pyfunction]
pub fn write_text(py: Python<'_>, path: PathBuf, text: &str) -> PyResult<()> {
    released(py, false, || {
        let written = write_file(&path, |out| out.write_all(text.as_bytes()));
        written.map_err(|error| Failure::new("OSError", error))
    })
}
