//! Solves a symmetric positive definite system, on the host or on a simulated chip.

mod settings;
mod system;

use std::time::Instant;

use corefield_fabric::Record;
use corefield_formats::Precision;
use corefield_offload::Target;
use corefield_refine::{Progress, ProgressCallback, Solution, Symmetric};
pub use settings::{ACCURACIES, METHODS, SolveSettings};
pub use system::{System, SystemFiles};

use crate::{Event, Finished, Listener, Result};

/// The system A X = B, in memory.
pub struct SolveRequest<'a> {
    /// The matrix.
    pub a: Symmetric<'a>,
    /// The right-hand sides, one after another.
    pub b: &'a [f64],
    /// How precise the entries of A were before they became fp64.
    pub precision: Precision,
    /// How to solve, and on what.
    pub settings: &'a SolveSettings,
}

/// Solves the system. The plain method may return a solution that has not `converged`.
pub fn solve(request: SolveRequest, listener: Listener) -> Result<Finished<Solution>> {
    Ok(solve_on(&request.settings.target()?, request, listener, Instant::now()))
}

/// Reads a system and solves it. An error of the solver names the file that it is about.
pub fn solve_files(
    files: &SystemFiles,
    settings: &SolveSettings,
    listener: Listener,
) -> Result<(Finished<Solution>, System)> {
    // A mistyped option should not wait for a large file to be read.
    let (started, target) = (Instant::now(), settings.target()?);
    let system = System::read(files, &listener)?;
    let mut finished = solve_on(&target, system.request(settings)?, listener, started);
    finished.result = finished.result.map_err(|error| files.explain(error));
    Ok((finished, system))
}

fn solve_on(
    target: &Target,
    SolveRequest { a, b, precision, settings }: SolveRequest,
    listener: Listener,
    started: Instant,
) -> Finished<Solution> {
    let mut options = settings.solver_options(precision);
    listener(Event::Progress("factoring", 0.0));
    options.progress = Some(ProgressCallback::new(move |progress| match progress {
        Progress::Factoring(fraction) => listener(Event::Progress("factoring", fraction)),
        Progress::Solving(fraction) => listener(Event::Progress("solving", fraction)),
        _ => {}
    }));
    let mut record = Record::new(target.name());
    let result = target.solve(a, b, &options, &mut record);
    Finished::new(record, result.map_err(Into::into), started)
}
