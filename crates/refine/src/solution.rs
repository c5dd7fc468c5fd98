//! What a solve returns.

use derive_more::Display;
use strum::IntoStaticStr;

/// A solution and the evidence for it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Solution {
    /// The solution, column by column like the right-hand sides.
    pub x: Vec<f64>,
    /// The computed ‖b − A x‖∞ / (‖A‖∞ ‖x‖∞) of the worst column.
    pub backward_error: f64,
    /// Whether that meets [`backward_error_limit`](crate::backward_error_limit). Always true,
    /// except with [`Method::Plain`](crate::Method::Plain).
    pub converged: bool,
    /// The estimated condition number, if one was asked for.
    pub condition: Option<Condition>,
    /// Every solve and correction, in order. Very many right-hand sides are solved in batches, and
    /// this is then the longest history of any batch.
    pub history: Vec<Step>,
    /// Which factorisation gave the solution, and why.
    pub path: Path,
    /// Reasons to distrust `x` although its backward error is small.
    pub warnings: Vec<Warning>,
}

impl Solution {
    /// The number of corrections made.
    pub fn iterations(&self) -> usize {
        let is_solve = |step: &&Step| matches!(step.kind, StepKind::Solve | StepKind::Fp64Solve);
        self.history.len() - self.history.iter().filter(is_solve).count()
    }

    /// Whether fp64 had to factor after the mixed path was tried.
    pub fn fell_back(&self) -> bool {
        matches!(self.path, Path::FellBack(_))
    }
}

/// Estimates of ‖A‖₁ ‖A⁻¹‖₁, usually low by less than a factor of 3.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Condition {
    /// Of the matrix as given.
    pub unscaled: f64,
    /// Of the matrix scaled to a diagonal near 1. This is the one that limits accuracy.
    pub scaled: f64,
}

/// One solve or correction.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Step {
    /// What was done.
    pub kind: StepKind,
    /// The backward error of the worst column afterwards, from a computed residual.
    pub backward_error: f64,
}

/// What a [`Step`] did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum StepKind {
    /// The first solve, with the low-precision factor.
    Solve,
    /// The first solve with the fp64 factor.
    Fp64Solve,
    /// A plain correction.
    Correction,
    /// A step of conjugate gradients, preconditioned by the low-precision factor.
    ConjugateGradient,
    /// A plain correction from a residual in doubled precision.
    DoubledCorrection,
}

impl StepKind {
    /// A fixed word for this kind, for records and tables.
    pub fn name(self) -> &'static str {
        self.into()
    }
}

/// Which factorisation gave the solution. It displays as a phrase that says why.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display)]
#[non_exhaustive]
pub enum Path {
    /// The low-precision factor.
    #[display("mixed precision")]
    Mixed,
    /// fp64, because the caller asked for it.
    #[display("fp64, as asked")]
    Fp64Requested,
    /// fp64, because it is quicker for this order and this many right-hand sides.
    #[display("fp64, which is quicker for a system of this shape")]
    Fp64Quicker,
    /// fp64, after the mixed path was tried.
    #[display("fell back to fp64, because {_0}")]
    FellBack(Fallback),
}

impl Path {
    /// A fixed word for this path, for records and tables: `mixed`, `fp64` or `fallback`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Mixed => "mixed",
            Self::Fp64Requested | Self::Fp64Quicker => "fp64",
            Self::FellBack(_) => "fallback",
        }
    }
}

/// Why the mixed path was given up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display)]
#[non_exhaustive]
pub enum Fallback {
    /// The low-precision factorisation met a pivot that is not positive.
    #[display("the low-precision factorisation broke down at pivot {}", pivot + 1)]
    BrokeDown {
        /// The pivot, counted from 0.
        pivot: usize,
    },
    /// Finishing would have cost more than an fp64 factorisation, or more corrections than allowed.
    #[display("refinement was converging too slowly")]
    TooSlow,
    /// A correction was not finite.
    #[display("a low-precision correction overflowed")]
    NotFinite,
    /// The low-precision factor cannot tell this matrix from a singular or indefinite one.
    #[display("low precision cannot tell the matrix from a singular one")]
    NearlySingular,
}

/// A reason to distrust a solution.
#[derive(Clone, Copy, Debug, PartialEq, Display)]
#[non_exhaustive]
pub enum Warning {
    /// The matrix is singular to the precision of its entries, and
    /// [`Options::allow_singular`](crate::Options::allow_singular) was set.
    #[display(
        "no digit of the solution can be trusted: the matrix is singular to the precision of its \
         entries (condition number about {condition:.0e} after scaling)"
    )]
    NoTrustworthyDigit {
        /// The estimated condition number after scaling.
        condition: f64,
    },
    /// [`Accuracy::Forward`](crate::Accuracy::Forward) was asked for and not reached.
    #[display(
        "the forward error did not reach the limit of fp64: corrections stalled at {change:.0e} of \
         the solution"
    )]
    ForwardErrorStalled {
        /// The last correction, relative to the solution.
        change: f64,
    },
    /// [`Method::Plain`](crate::Method::Plain) stopped short of the backward-error limit.
    #[display("plain refinement missed the backward-error limit")]
    LimitMissed,
}

impl Warning {
    /// A fixed word for this warning, for records.
    pub fn name(self) -> &'static str {
        match self {
            Self::NoTrustworthyDigit { .. } => "ill-conditioned",
            Self::ForwardErrorStalled { .. } => "forward-error-stalled",
            Self::LimitMissed => "not-converged",
        }
    }
}
