//! C programs and OpenCL C kernels on the Myriad.

use std::path::PathBuf;

use corefield::jobs::myriad::{
    self as job, ProgramOptions, ProgramRequest, Ran,
    opencl::{self, Argument, KernelRequest, Launch, Number},
};
use pyo3::{buffer::PyBuffer, prelude::*, types::PyBytes};

use crate::{
    bytes::{Bytes, borrow, to_values},
    failure::Failure,
    jobs::listener,
    options::Keywords,
    records::to_json,
    work::released,
};

/// A run's record, what it printed, and its fault if it had one.
type Ending<'py> = (String, Bound<'py, PyBytes>, Option<Py<PyAny>>);

fn ending<T>(py: Python<'_>, Ran { finished, output, .. }: Ran<T>) -> Ending<'_> {
    let fault =
        finished.result.err().map(|error| PyErr::from(Failure::of_run(error, &finished.record)));
    (
        to_json(&finished.record),
        PyBytes::new(py, &output),
        fault.map(|it| it.into_value(py).into_any()),
    )
}

fn program_request(programs: Vec<PathBuf>, keywords: &Keywords) -> PyResult<ProgramRequest> {
    Ok(ProgramRequest {
        programs,
        cflags: keywords.get("cflags")?,
        options: keywords.run_options()?,
        myriad: ProgramOptions { main_on: Some(keywords.variant("main_on")?), listing: None },
        engine: keywords.variant("engine")?,
        dirs: keywords.list("dirs")?,
        arguments: keywords.list("args")?,
        captured_input: None,
    })
}

/// Runs a C program, as `corefield run` does on a Myriad.
#[pyfunction]
pub fn run_c<'py>(
    py: Python<'py>,
    files: Vec<PathBuf>,
    input: &[u8],
    keywords: Keywords,
) -> PyResult<Ending<'py>> {
    let request = ProgramRequest {
        captured_input: Some(input.to_vec()),
        ..program_request(files, &keywords)?
    };
    Ok(ending(py, released(py, true, || Ok(job::run_program(&request, listener(false))?))?))
}

/// The schedule of a function of a C program.
#[pyfunction]
pub fn list_c(
    py: Python<'_>,
    files: Vec<PathBuf>,
    function: &str,
    keywords: Keywords,
) -> PyResult<String> {
    let request = program_request(files, &keywords)?;
    released(py, true, || Ok(job::list_program(&request, function, listener(false))?))
}

#[pyclass(frozen, module = "corefield._native")]
pub struct Kernel(opencl::Kernel);

#[pymethods]
impl Kernel {
    #[new]
    fn new(
        py: Python<'_>,
        path: PathBuf,
        name: Option<String>,
        cflags: Vec<String>,
    ) -> PyResult<Self> {
        released(py, true, || {
            Ok(Self(opencl::compile(&path, name.as_deref(), &cflags, &listener(false))?))
        })
    }

    fn name(&self) -> &str {
        &self.0.name
    }

    fn signature(&self) -> String {
        self.0.signature()
    }

    /// Each one's name, and whether it takes an array.
    fn parameters(&self) -> Vec<(String, bool)> {
        let takes_array =
            |passing| matches!(passing, opencl::Passing::Array | opencl::Passing::Structure);
        self.0.parameters.iter().map(|it| (it.name.clone(), takes_array(it.passing))).collect()
    }

    fn listing(&self, py: Python<'_>, keywords: Keywords) -> PyResult<String> {
        let options = keywords.run_options()?;
        released(py, true, || Ok(opencl::listing(&self.0, &options)?))
    }

    /// Each argument is a list of numbers, an array's element type and bytes, or the index of an
    /// earlier array. It also gives the new bytes of each array that has changed.
    fn run<'py>(
        &self,
        py: Python<'py>,
        arguments: Vec<Bound<'py, PyAny>>,
        keywords: Keywords,
    ) -> PyResult<(Ending<'py>, Vec<Option<Bytes>>)> {
        let launch = Launch {
            global_size: keywords.list("global_size")?,
            local_size: keywords.get("local_size")?,
            shaves: keywords.get("shaves")?,
        };
        let (options, engine) = (keywords.run_options()?, keywords.variant("engine")?);
        let request = KernelRequest { launch, options, engine, captures_output: true };
        let mut values = arguments.iter().map(argument).collect::<PyResult<Vec<_>>>()?;
        let ran = released(py, true, || {
            Ok(opencl::run(&self.0, &mut values, &request, listener(false))?)
        })?;
        let changed = |(given, value): (&Bound<PyAny>, Argument)| {
            let Argument::Array { bytes, .. } = value else { return Ok(None) };
            let (_, before): (String, PyBuffer<u8>) = given.extract()?;
            Ok((borrow(&before)? != bytes).then(|| Bytes::new(bytes)))
        };
        Ok((ending(py, ran), arguments.iter().zip(values).map(changed).collect::<PyResult<_>>()?))
    }
}

fn argument(given: &Bound<PyAny>) -> PyResult<Argument> {
    if let Ok((element, bytes)) = given.extract::<(String, PyBuffer<u8>)>() {
        return Ok(Argument::Array { element, bytes: to_values(borrow(&bytes)?)? });
    } else if let Ok(index) = given.extract() {
        return Ok(Argument::Same(index));
    }
    let number = |it: Bound<PyAny>| {
        it.extract().map(Number::Integer).or_else(|_| it.extract().map(Number::Float))
    };
    given.try_iter()?.map(|item| number(item?)).collect::<PyResult<_>>().map(Argument::Numbers)
}
