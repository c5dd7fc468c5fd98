//! The interface between the driver and a machine that does the arithmetic.

use crate::{ScaledMatrix, VectorUnit};

/// A machine's own error. It reaches the caller as [`Error::Backend`](crate::Error::Backend), from
/// which it can be downcast.
pub type BackendError = Box<dyn std::error::Error + Send + Sync>;

/// A machine that factors in low precision and solves with the factor.
///
/// A back end sees only the scaled system, whose values suit fp32 and fixed point. Blocks of
/// vectors are whole columns of `n` values, one after another, and `n` is never 0.
///
/// Only [`factor`](Self::factor) and [`solve`](Self::solve) are required. A machine may also do the
/// fp64 work, through [`residual`](Self::residual), [`promote`](Self::promote) and
/// [`vector_unit`](Self::vector_unit). Whatever it does not do, the host does and reports to
/// [`charge`](Self::charge).
pub trait Backend {
    /// Computes and keeps the Cholesky factor of `a`, with its diagonal multiplied by `1 + shift`.
    ///
    /// A later call replaces the factor. A pivot fails unless it is greater than zero, so NaN fails.
    fn factor(&mut self, a: &ScaledMatrix, shift: f64) -> Result<Pivots, BackendError>;

    /// Overwrites each column `c` with `(L Lᵀ)⁻¹ c`, rounding to and from the factor's precision.
    ///
    /// The largest magnitude in each column is in [1, 2), unless the column is zero.
    fn solve(&mut self, columns: &mut [f64]) -> Result<(), BackendError>;

    /// Sets `r` to `b − a x`, column by column, at least as accurately as blocked fp64 sums do.
    ///
    /// A long sum taken left to right is not accurate enough. Conjugate gradients get their
    /// products from this method, with `b` zero.
    fn residual(
        &mut self,
        a: &ScaledMatrix,
        x: &[f64],
        b: &[f64],
        r: &mut [f64],
    ) -> Result<(), BackendError> {
        a.residual(x, b, r);
        self.charge(Work::residual(a.order(), x.len() / a.order()))
    }

    /// [`Backend::residual`], as accurate as if it were formed in twice the precision of fp64.
    fn doubled_residual(
        &mut self,
        a: &ScaledMatrix,
        x: &[f64],
        b: &[f64],
        r: &mut [f64],
    ) -> Result<(), BackendError> {
        crate::native::doubled_residual(a, x, b, r);
        self.charge(Work::doubled_residual(a.order(), x.len() / a.order()))
    }

    /// Asks that `factor` and `solve` work in fp64 from now on, for the fallback. If the answer is
    /// `false`, they are not called again: the host factors and solves, and charges for it.
    fn promote(&mut self) -> bool {
        false
    }

    /// The part of the machine that scales the matrix, takes norms and updates vectors, if any does.
    fn vector_unit(&mut self) -> Option<&mut dyn VectorUnit> {
        None
    }

    /// Accounts for fp64 work that the host has done on this machine's behalf.
    fn charge(&mut self, work: Work) -> Result<(), BackendError> {
        let _ = work;
        Ok(())
    }

    /// The unit roundoff of the low precision.
    fn roundoff(&self) -> f64 {
        f64::from(f32::EPSILON) / 2.0
    }

    /// How many conjugate-gradient steps on `columns` right-hand sides cost as much as an fp64
    /// factorisation of order `n`. The default compares their operation counts.
    fn fallback_cost(&self, n: usize, columns: usize) -> usize {
        n / (18 * columns.max(1))
    }
}

/// How a factorisation ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pivots {
    /// Every pivot was positive.
    Positive,
    /// The first pivot that was not positive, counted from 0 over the whole matrix.
    FailedAt(usize),
}

/// The fp64 operations of one piece of work that the host did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Work {
    /// What the work was for.
    pub task: Task,
    /// Multiplications.
    pub multiplies: u64,
    /// Additions, subtractions and comparisons.
    pub adds: u64,
    /// Divisions and square roots.
    pub divides: u64,
    /// Values read or written, each counted once.
    pub words: u64,
}

/// The purpose of a piece of [`Work`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Task {
    /// Scaling the matrix and taking its norms.
    Scale,
    /// A residual, in fp64 or in doubled precision.
    Residual,
    /// Norms, scalings, dot products and updates of vectors.
    Vector,
    /// The fp64 factorisation, or a solve with it.
    Fallback,
}

impl Work {
    fn new(task: Task, multiplies: usize, adds: usize, divides: usize, words: usize) -> Self {
        let [multiplies, adds, divides, words] =
            [multiplies, adds, divides, words].map(|count| count as u64);
        Self { task, multiplies, adds, divides, words }
    }

    pub(crate) fn scale(n: usize) -> Self {
        Self::new(Task::Scale, 2 * n * n, 2 * n * n, 2 * n, triangle(n))
    }

    pub(crate) fn residual(n: usize, columns: usize) -> Self {
        let products = n * n * columns;
        Self::new(Task::Residual, products, products, 0, triangle(n) + 3 * n * columns)
    }

    /// Each product is split exactly in two and added with its rounding error.
    pub(crate) fn doubled_residual(n: usize, columns: usize) -> Self {
        let products = n * n * columns;
        Self::new(Task::Residual, 2 * products, 9 * products, 0, triangle(n) + 3 * n * columns)
    }

    /// `passes` sweeps over `length` elements, each with one multiplication and one addition.
    pub(crate) fn vector(length: usize, passes: usize) -> Self {
        Self::new(Task::Vector, length * passes, length * passes, 0, 2 * length * passes)
    }

    pub(crate) fn factor(n: usize) -> Self {
        let updates = (n * n * n - n) / 6;
        Self::new(Task::Fallback, updates + triangle(n), updates, 2 * n, 2 * triangle(n))
    }

    pub(crate) fn solve(n: usize, columns: usize) -> Self {
        let products = n * n * columns;
        Self::new(Task::Fallback, products, products, 0, 2 * (triangle(n) + n * columns))
    }
}

fn triangle(n: usize) -> usize {
    n * (n + 1) / 2
}
