//! The solver, on NumPy's own memory.

use std::time::Instant;

use corefield::jobs::{
    self, Finished,
    solve::{self as job, ACCURACIES, METHODS, SolveRequest, SolveSettings},
};
use corefield_fabric::Record;
use corefield_formats::{DOUBLE, HALF, Precision, SINGLE};
use corefield_offload::{NATIVE, record_solution};
use corefield_refine::{self as refine, Error, Operand, Solution, Symmetric, Triangle};
use pyo3::{buffer::PyBuffer, prelude::*};

use crate::{
    bytes::{Bytes, borrow, first_items},
    failure::{Failure, Outcome},
    jobs::listener,
    options::Keywords,
    records::to_json,
    work::{Confined, released},
};

/// A native solve of fewer operations than this ends within about a tenth of a second.
const SHORT_WORK: f64 = 4e9;

/// The solution, its record, and whether that has findings.
type Solved = (Bytes, String, bool);

/// A square array whose rows or whose columns are unbroken, and the triangle to read.
#[derive(FromPyObject)]
pub struct Matrix(PyBuffer<f64>, Option<bool>);

impl Matrix {
    /// Whether the solver's columns are the array's rows.
    fn is_transposed(&self) -> bool {
        self.0.strides().first() != Some(&(size_of::<f64>() as isize))
    }

    fn view(&self) -> Outcome<Symmetric<'_>> {
        let Self(buffer, lower) = self;
        let (n, stride) = match (buffer.shape(), buffer.strides()) {
            (&[n @ 0..=1, m], _) if n == m => (n, n),
            (&[n, m], &[8, apart] | &[apart, 8]) if n == m && apart >= 0 && apart % 8 == 0 => {
                (n, apart as usize / 8)
            }
            _ => return Err(Failure::input("a must be square, with unbroken rows or columns")),
        };
        // SAFETY: that is the distance from the array's first item to its last.
        let values = unsafe { first_items(buffer, n.saturating_sub(1) * stride + n) };
        let whole = Symmetric::with_stride(values, n, stride).map_err(Failure::input)?;
        Ok(match lower.map(|lower| lower != self.is_transposed()) {
            None => whole,
            Some(true) => whole.triangle(Triangle::Lower),
            Some(false) => whole.triangle(Triangle::Upper),
        })
    }

    fn deliver(&self, Finished { record, result }: Finished<Solution>) -> Outcome<Solved> {
        match result {
            Ok(solution) => {
                Ok((Bytes::new(solution.x), to_json(&record), !record.findings.is_empty()))
            }
            Err(jobs::Error::Solver(error)) => Err(self.explain(error, &record)),
            Err(error) => Err(error.into()),
        }
    }

    /// `error` in Python's terms, where indices count from 0.
    fn explain(&self, error: Error, record: &Record) -> Failure {
        let entry = |row: usize, column: usize| match self.is_transposed() {
            true => format!("a[{column}, {row}]"),
            false => format!("a[{row}, {column}]"),
        };
        match error {
            Error::NotFinite { operand: Operand::Matrix, row, column, value } => {
                Failure::input(format!("a is not finite: {} is {value}", entry(row, column)))
            }
            Error::NotSymmetric { row, column, lower, upper } => Failure::input(format!(
                "a is not symmetric: {} is {lower:?}, but {} is {upper:?}; to use one triangle \
                 only, pass lower=True or lower=False",
                entry(row, column),
                entry(column, row)
            )),
            Error::NotPositiveDefinite { .. } => Failure::new("NotPositiveDefinite", error),
            Error::Singular { .. } => Failure::new(
                "LinAlgError",
                format!("{error}; to have it all the same, pass allow_singular=True"),
            ),
            Error::BrokeDown { .. } | Error::NotConverged { .. } | Error::OutOfRange { .. } => {
                Failure::new("LinAlgError", error)
            }
            Error::OutOfMemory { .. } => Failure::new("MemoryError", error),
            Error::Interrupted => Failure::fault("interrupted", error),
            _ => Failure::of_run(error, record),
        }
    }
}

/// The settings, and the precision of the NumPy type whose character code is the keyword `dtype`.
fn settings(keywords: &Keywords) -> PyResult<(SolveSettings, Precision)> {
    let settings = SolveSettings {
        method: keywords.choice("method", METHODS.into())?,
        accuracy: keywords.choice("accuracy", ACCURACIES.into())?,
        symmetry_tolerance: keywords.get("symmetry_tolerance")?,
        max_iterations: keywords.get("max_iterations")?,
        allow_singular: keywords.flag("allow_singular")?,
        kernel: None,
        tile: keywords.get("tile")?,
        tier: keywords.parsed("tier")?,
        split: keywords.parsed("split")?,
        residual: keywords.parsed("residual")?,
        options: keywords.run_options()?,
    };
    let precision = match keywords.get("dtype")? {
        Some('e') => HALF,
        Some('f') => SINGLE,
        _ => DOUBLE,
    };
    Ok((settings, precision))
}

/// Whether a native solve may take long enough to need Ctrl-C. A step of refinement is bound by
/// memory, and costs about as much as 32 operations for each entry.
fn is_long(n: usize, values_in_b: usize) -> bool {
    let n = n as f64;
    n * n * n / 3.0 + 32.0 * n * (n + values_in_b as f64) > SHORT_WORK
}

/// `b` holds one right-hand side after another.
#[pyfunction]
pub fn solve(py: Python<'_>, a: Matrix, b: PyBuffer<f64>, keywords: Keywords) -> PyResult<Solved> {
    let (view, b, (settings, precision)) = (a.view()?, borrow(&b)?, settings(&keywords)?);
    let is_native = settings.options.machine.as_ref().is_none_or(|name| name == NATIVE);
    released(py, !is_native || is_long(view.order(), b.len()), || {
        let request = SolveRequest { a: view, b, precision, settings: &settings };
        a.deliver(job::solve(request, listener(false))?)
    })
}

#[pyclass(frozen, module = "corefield._native")]
pub struct Cholesky {
    /// It borrows from `a`, so it is dropped first.
    factor: Confined<refine::Cholesky<'static>>,
    a: Matrix,
}

#[pymethods]
impl Cholesky {
    #[new]
    fn new(py: Python<'_>, a: Matrix, keywords: Keywords) -> PyResult<Self> {
        let (settings, precision) = settings(&keywords)?;
        settings.target().map_err(Failure::from)?;
        let options = settings.solver_options(precision);
        // SAFETY: the view is of Python's memory, which stays in place for as long as `a` lives.
        let view = unsafe { std::mem::transmute::<Symmetric<'_>, Symmetric<'static>>(a.view()?) };
        let factor = released(py, is_long(view.order(), 0), || {
            let factor = refine::Cholesky::new(view, &options);
            factor.map_err(|error| a.explain(error, &Record::new(NATIVE)))
        })?;
        Ok(Self { factor: Confined::new("factorisation", factor), a })
    }

    fn solve(&self, py: Python<'_>, b: PyBuffer<f64>) -> PyResult<Solved> {
        let (started, n, b) = (Instant::now(), self.a.view()?.order(), borrow(&b)?);
        // A fallback factors again, so its cost counts too.
        released(py, is_long(n, b.len()), || {
            let mut record = Record::new(NATIVE);
            let outcome = self.factor.lock()?.solve(b);
            let solution = outcome.map_err(|error| self.a.explain(error, &record))?;
            record_solution(&mut record, n, &solution);
            record.wall.solve_seconds = Some(started.elapsed().as_secs_f64());
            self.a.deliver(Finished::new(record, Ok(solution), started))
        })
    }

    fn path(&self) -> PyResult<&'static str> {
        Ok(self.factor.lock()?.path().name())
    }
}
