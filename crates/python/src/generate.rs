//! Text generation on the EPU.

use std::{ops::ControlFlow, path::PathBuf};

use corefield::jobs::{
    Finished,
    generate::{self as job, GenerateOptions, GenerateRequest},
};
use pyo3::prelude::*;

use crate::{
    failure::Failure, jobs::listener, options::Keywords, records::to_json, work::released,
};

fn generation(keywords: &Keywords) -> PyResult<GenerateOptions> {
    let mut options = GenerateOptions::default();
    options.prompt = keywords.get("prompt")?.unwrap_or_default();
    options.tokens = keywords.get("tokens")?.unwrap_or(options.tokens);
    (options.ignore_eos, options.onnx) = (keywords.flag("ignore_eos")?, keywords.get("onnx")?);
    (options.seed, options.temperature) = (keywords.get("seed")?, keywords.get("temperature")?);
    options.precision = keywords.variant("precision")?;
    options.tolerance = keywords.get("tolerance")?.unwrap_or(options.tolerance);
    options.cycles_only = keywords.flag("cycles_only")?;
    Ok(options)
}

/// Calls `on_text` with each piece of the text. Once a run has begun, it then calls `on_end` with
/// the record and the table of tokens, also if it goes on to raise.
#[pyfunction]
pub fn generate(
    py: Python<'_>,
    folder: PathBuf,
    keywords: Keywords,
    on_text: Py<PyAny>,
    on_end: Py<PyAny>,
) -> PyResult<()> {
    let (options, generation) = (&keywords.run_options()?, &generation(&keywords)?);
    let (mut made, mut told) = (None, Ok(()));
    let ended = released(py, true, || {
        let mut tell = |text: &str| {
            let called = Python::try_attach(|py| on_text.call1(py, (text,)).map(drop));
            told = called.unwrap_or(Ok(()));
            if told.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        };
        let request = GenerateRequest { folder: &folder, generation, options };
        let (generation, Finished { record, result }) =
            job::generate(request, listener(false), &mut tell)?;
        made = Some((to_json(&record), generation.to_string()));
        result.map_err(|error| Failure::of_run(error, &record))
    });
    made.map(|made| on_end.call1(py, made)).transpose()?;
    told.and(ended)
}
