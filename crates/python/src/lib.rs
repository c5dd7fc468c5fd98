//! `corefield._native`, the private half of the Python package in `python/corefield`.

use std::{ffi::OsString, path::PathBuf, process::ExitCode};

use pyo3::prelude::*;

/// Runs the command line `words`, and gives its exit status. `program` runs it again.
#[pyfunction]
fn main(py: Python<'_>, words: Vec<OsString>, program: PathBuf) -> u8 {
    corefield::cli::set_program(program);
    let status = py.detach(|| corefield::cli::main(words));
    (0..=u8::MAX).find(|&code| ExitCode::from(code) == status).unwrap_or(1)
}

#[pymodule(gil_used = true)]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("VERSION", env!("CARGO_PKG_VERSION"))?;
    module.add_function(wrap_pyfunction!(main, module)?)
}
