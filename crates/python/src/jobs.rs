//! A job's events and errors in Python's terms, and the sweep.

use std::{ffi::OsString, os::unix::net::UnixStream, path::PathBuf, sync::Arc};

use corefield::jobs::{
    Error, Event, Listener,
    sweep::{self as job, Sweep, SweepOptions, SweepRequest},
};
use corefield_fabric::{Record, interrupt};
use pyo3::prelude::*;

use crate::{failure::Failure, options::Keywords, work::released};

/// Prints a job's messages on `sys.stderr`, unless it is to be `quiet`. Python gives warnings
/// later, from the record.
pub fn listener(quiet: bool) -> Listener {
    Arc::new(move |event| {
        if let (false, Event::Message(text) | Event::Milestone(text)) = (quiet, event) {
            // A stream that is closed or missing does not stop the job.
            Python::try_attach(|py| {
                let stderr = py.import("sys").and_then(|sys| sys.getattr("stderr"));
                drop(stderr.and_then(|it| it.call_method1("write", (format!("{text}\n"),))));
            });
        }
    })
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error {
            Error::Machine(_) => Self::new("MachineError", error),
            Error::Program(_) => Self::new("ProgramError", error),
            Error::Cores(_) => Self::new("IndexError", error),
            _ => Self::of_run(error, &Record::new("")),
        }
    }
}

/// Runs the sweep in a file, or else in the keyword `text`, and gives its table as JSON. `paths` are
/// that file, the folder for the results, and the program that runs each point.
#[pyfunction]
pub fn sweep(py: Python<'_>, paths: [PathBuf; 3], keywords: Keywords) -> PyResult<String> {
    let ([file, output, program], text) = (paths, keywords.get::<String>("text")?);
    let mut options = SweepOptions::default();
    (options.workers, options.retry) = (keywords.get("workers")?, keywords.flag("retry")?);
    options.scheduler = keywords.get("scheduler")?;
    let duplicate = |socket: &Bound<PyAny>| {
        let descriptor = socket.call_method0("dup")?.call_method0("detach")?.extract()?;
        // SAFETY: `detach` has handed over an open descriptor, which nothing else will close.
        Ok(Arc::new(unsafe { <UnixStream as std::os::fd::FromRawFd>::from_raw_fd(descriptor) }))
    };
    options.client = keywords.read("client", duplicate)?;
    let mut simulator = job::simulator(&program, corefield::cli::grammar());
    let variables = keywords.items::<OsString>("environment")?.into_iter();
    simulator.environment = variables.map(|(name, value)| (name.into(), value)).collect();
    let listener = listener(!keywords.flag("progress")?);
    released(py, true, || {
        let sweep = text.map_or_else(|| Sweep::open(&file), |text| Sweep::parse("", &text));
        let (folder, output) = (file.parent().unwrap_or(&file), &output);
        let request = sweep.map(|sweep| SweepRequest { sweep, folder, output, options, simulator });
        match request.and_then(|request| job::sweep(request, listener)) {
            Ok(results) if results.count("pending") == 0 => Ok(results.to_json().to_string()),
            Err(error) if !interrupt::requested() => Err(Failure::new("SweepError", error)),
            _ => Err(Failure::fault("interrupted", "the finished points are stored")),
        }
    })
}
