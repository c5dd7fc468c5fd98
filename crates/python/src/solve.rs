//! The solver, on NumPy's own memory.

use std::{num::NonZeroUsize, str::FromStr, time::Instant};

use corefield_fabric::{Record, RunOptions, interrupt};
use corefield_offload::{NATIVE, Target, TargetError, Tuning, record_solution};
use corefield_refine::{
    self as refine, Accuracy, Error, Method, Operand, Options, Solution, Symmetric, Triangle,
};
use pyo3::{buffer::PyBuffer, prelude::*};

use crate::{
    bytes::{Bytes, borrow, first_items},
    datum::choose,
    failure::{Failure, Outcome},
    options::{Words, parse},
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

/// Method, accuracy, most iterations, symmetry tolerance, threads, whether a singular matrix is
/// allowed, and the machine epsilon of the matrix's own type.
#[derive(FromPyObject)]
pub struct Choices(String, String, Option<u16>, f64, Option<NonZeroUsize>, bool, f64);

impl Choices {
    fn options(&self) -> Outcome<Options> {
        let mut options = Options::default();
        let methods = [
            ("auto", Method::Auto),
            ("mixed", Method::Mixed),
            ("fp64", Method::Fp64),
            ("plain", Method::Plain),
        ];
        options.method = choose(&self.0, &methods)?;
        options.accuracy =
            choose(&self.1, &[("backward", Accuracy::Backward), ("forward", Accuracy::Forward)])?;
        options.max_iterations = self.2.map(usize::from);
        (options.symmetry_tolerance, options.threads) = (self.3, self.4);
        (options.allow_singular, options.entry_epsilon) = (self.5, self.6);
        options.interrupted = Some(interrupt::requested);
        Ok(options)
    }
}

/// Tile, tier, split and residual.
#[derive(FromPyObject)]
pub struct Tuned(Option<usize>, Option<String>, Option<String>, Option<String>);

impl Tuned {
    fn tuning(&self) -> Outcome<Tuning> {
        fn read<T: FromStr<Err: std::fmt::Display>>(word: &Option<String>) -> Outcome<Option<T>> {
            word.as_deref().map(str::parse).transpose().map_err(Failure::input)
        }
        let mut tuning = Tuning::default();
        (tuning.tile, tuning.tier) = (self.0, read(&self.1)?);
        (tuning.split, tuning.residual) = (read(&self.2)?, read(&self.3)?);
        Ok(tuning)
    }
}

/// Whether a native solve may take long enough to need Ctrl-C. A step of refinement is bound by
/// memory, and costs about as much as 32 operations for each entry.
fn is_long(n: usize, values_in_b: usize) -> bool {
    let n = n as f64;
    n * n * n / 3.0 + 32.0 * n * (n + values_in_b as f64) > SHORT_WORK
}

fn deliver(solution: Solution, mut record: Record, started: Instant) -> Solved {
    record.wall.seconds = started.elapsed().as_secs_f64();
    (Bytes::new(solution.x), to_json(&record), !record.findings.is_empty())
}

/// `b` holds one right-hand side after another.
#[pyfunction]
pub fn solve(
    py: Python<'_>,
    a: Matrix,
    b: PyBuffer<f64>,
    choices: Choices,
    tuned: Tuned,
    words: Words,
) -> PyResult<Solved> {
    let started = Instant::now();
    let (view, b, options) = (a.view()?, borrow(&b)?, choices.options()?);
    let mut run: RunOptions = parse(&words)?;
    run.threads = options.threads;
    let target = Target::new(&run, tuned.tuning()?).map_err(|error| match error {
        TargetError::Machine(_) | TargetError::Unknown(_) => Failure::new("MachineError", error),
        _ => Failure::input(error),
    })?;
    released(py, target.name() != NATIVE || is_long(view.order(), b.len()), || {
        let mut record = Record::new(target.name());
        match target.solve(view, b, &options, &mut record) {
            Ok(solution) => Ok(deliver(solution, record, started)),
            Err(error) => Err(a.explain(error, &record)),
        }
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
    fn new(py: Python<'_>, a: Matrix, choices: Choices) -> PyResult<Self> {
        let options = choices.options()?;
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
            Ok(deliver(solution, record, started))
        })
    }

    fn path(&self) -> PyResult<&'static str> {
        Ok(self.factor.lock()?.path().name())
    }
}
