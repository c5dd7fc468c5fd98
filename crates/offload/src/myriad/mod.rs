//! The solver on a Myriad: fp32 tile tasks on the SHAVEs, and the scheduler and all fp64 on the LEON.

mod backend;
mod float_float;
mod fp64;
mod gemv;
mod graph;
mod plan;
mod scaling;
mod scheduler;
mod system;
mod tiles;
mod triangular;
mod vectors;
mod worker;

use corefield_fabric::{Chip, Record};
use corefield_myriad::Myriad;
use corefield_refine::{Error, Options, Solution, Symmetric, solve_with};
#[doc(hidden)]
pub use plan::Plan;
pub use plan::{PlanError, Residual, Split};
use serde::Serialize;
use serde_json::json;

use crate::request::{ChipReport, Request};

/// [`Target::solve`](crate::Target::solve) on a Myriad. The LEON is the SHAVEs' host.
pub(crate) fn run(
    request: Request<'_>,
    record: &mut Record,
) -> Result<(Solution, ChipReport), Error> {
    let mut chip = Myriad::build(request.machine, request.run)?;
    let plan = Plan {
        tier: request.tuning.tier.unwrap_or_default(),
        split: request.tuning.split,
        tile: request.tuning.tile,
        residual: request.tuning.residual.unwrap_or_default(),
        starts_each_task: false,
    };
    let outcome = solve(&mut chip, &plan, request.a, request.b, request.options);
    chip.fill_record(record);
    let (solution, statistics) = outcome?;
    let mut section = json!(statistics);
    section["tier"] = json!(plan.tier.name());
    section["residual"] = json!(plan.residual.to_string());
    section["split"] = json!(plan.split.map(|split| split.to_string()));
    let seconds = |cycles: u64| cycles as f64 / chip.clock_hz();
    let report = ChipReport {
        chip_seconds: seconds(statistics.shave_cycles),
        host_seconds: seconds(chip.cycles() - statistics.shave_cycles),
        section,
    };
    Ok((solution, report))
}

/// Solves A X = B on `chip`, which is reset first and afterwards holds the cycles and the usage.
///
/// A [`PlanError`] or a [`Fault`](corefield_myriad::Fault) comes back as [`Error::Backend`].
#[doc(hidden)]
pub fn solve(
    chip: &mut Myriad,
    plan: &Plan,
    a: Symmetric<'_>,
    b: &[f64],
    options: &Options,
) -> Result<(Solution, Statistics), Error> {
    plan.check(chip).map_err(|error| Error::Backend(error.into()))?;
    chip.reset();
    let mut backend = backend::MyriadBackend::new(chip, *plan, options.progress.clone());
    let solution = solve_with(&mut backend, a, b, options)?;
    Ok((solution, backend.into_statistics()))
}

/// How a solve used the chip.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
#[doc(hidden)]
pub struct Statistics {
    /// The side of a tile.
    pub tile: usize,
    /// Whether the factor was too large for CMX, and so was streamed from DDR.
    pub streamed: bool,
    /// The tile tasks that the LEON handed out.
    pub tasks: u64,
    /// Where the cycles went.
    pub phases: Phases,
    /// The cycles, among those, that come from a formula. It is 0: each is of an operation that ran.
    pub priced_cycles: u64,
    /// The cycles, among those, in which the SHAVEs had the work and the LEON only handed it out.
    pub shave_cycles: u64,
}

/// The cycles of a solve, by what was being done. They add up to the whole.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
#[doc(hidden)]
pub struct Phases {
    /// The LEON scales A, takes its norms and rounds it to fp32.
    pub prepare: u64,
    /// SPOTRF on the SHAVEs.
    pub factor: u64,
    /// The first SPOTRS, with the LEON's work on its vectors.
    pub first_solve: u64,
    /// Refinement: residuals on the LEON, or its part in those on the SHAVEs.
    pub leon_residual: u64,
    /// Refinement: float-float residuals on the SHAVEs.
    pub shave_residual: u64,
    /// Refinement: every later SPOTRS, those of the condition estimate included.
    pub corrections: u64,
    /// Refinement: the LEON's conversions, norms and updates of vectors.
    pub vectors: u64,
    /// The fp64 factorisation and its solves, on the LEON.
    pub fallback: u64,
}

impl Phases {
    /// The whole solve.
    pub fn total(&self) -> u64 {
        self.prepare + self.factor + self.first_solve + self.refinement() + self.fallback
    }

    /// Everything from the first residual on, apart from a fallback.
    pub fn refinement(&self) -> u64 {
        self.refinement_on_leon() + self.shave_residual + self.corrections
    }

    /// The part of refinement in which the LEON does fp64 and the SHAVEs are idle.
    pub fn refinement_on_leon(&self) -> u64 {
        self.leon_residual + self.vectors
    }
}
