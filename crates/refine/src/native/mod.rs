//! The host as a back end: SIMD kernels chosen at run time, on several threads.

mod block;
mod buffer;
mod factor;
mod kernel;
mod pack;
mod panel;
mod residual_few;
mod residual_many;
mod scan;
mod simd;
mod solve_few;
mod solve_many;
mod strips;
mod threads;
mod update;

pub(crate) use buffer::zeroed_vector;
pub use kernel::Kernel;
pub(crate) use scan::scan;
use simd::Real;
use strips::Strips;
pub(crate) use threads::Host;

use crate::{Backend, BackendError, Pivots, ScaledMatrix};

/// From this many right-hand sides on, solves and residuals run as matrix products.
const MANY: usize = 13;

/// The host's own [`Backend`], which [`Cholesky::new`](crate::Cholesky::new) uses.
#[derive(Debug)]
pub struct Native {
    promoted: bool,
    held: Option<(Host, Factor)>,
}

#[derive(Debug)]
enum Factor {
    Fp32(Strips<f32>),
    Fp64(Strips<f64>),
}

impl Native {
    pub(crate) fn new() -> Self {
        Self { promoted: false, held: None }
    }
}

impl Backend for Native {
    fn factor(&mut self, a: &ScaledMatrix, shift: f64) -> Result<Pivots, BackendError> {
        // The old factor goes first, so that the two are never in memory together.
        self.held = None;
        let outcome = if self.promoted {
            factor::factor(a, shift)?.map(Factor::Fp64)
        } else {
            factor::factor(a, shift)?.map(Factor::Fp32)
        };
        Ok(outcome.map_or_else(Pivots::FailedAt, |factor| {
            self.held = Some((a.host.clone(), factor));
            Pivots::Positive
        }))
    }

    fn solve(&mut self, columns: &mut [f64]) -> Result<(), BackendError> {
        match self.held.as_ref().ok_or("no factor is held")? {
            (host, Factor::Fp32(l)) => solve(host, l, columns),
            (host, Factor::Fp64(l)) => solve(host, l, columns),
        }
        Ok(())
    }

    fn promote(&mut self) -> bool {
        self.promoted = true;
        true
    }

    /// Fitted to timings: steps are bound by memory for a few columns, and by arithmetic for many.
    fn fallback_cost(&self, n: usize, columns: usize) -> usize {
        n / (100 + 15 * columns)
    }
}

/// Whether an fp64 factorisation beats the mixed path on a well-conditioned system. Fitted to
/// timings: fp32 saves half of the factorisation, and pays two more steps for every column.
/// With AVX2 the factorisation weighs more, so the mixed path wins sooner for one or two columns.
pub(crate) fn fp64_is_quicker(kernel: Kernel, n: usize, columns: usize) -> bool {
    n < 160 + 36 * columns && (kernel != Kernel::Avx2 || n < 30 + 90 * columns.max(1))
}

fn solve<T: Real>(host: &Host, l: &Strips<T>, columns: &mut [f64]) {
    if columns.len() >= MANY * l.n {
        return solve_many::solve(host, l, columns);
    }
    for columns in columns.chunks_mut(solve_few::WIDTH * l.n) {
        solve_few::solve(host, l, columns);
    }
}

/// Sets `r` to `b − a x`.
pub(crate) fn residual(a: &ScaledMatrix, x: &[f64], b: &[f64], r: &mut [f64]) {
    // With rows this uneven the fp64 kernels, which scale x and not A, could underflow.
    if a.spread < 1e-60 {
        doubled_residual(a, x, b, r);
    } else if x.len() >= MANY * a.order() {
        residual_many::residual(a, x, b, r);
    } else {
        in_passes(residual_few::residual, a, x, b, r);
    }
}

/// Sets `r` to `b − a x`, as if computed in twice the precision.
pub(crate) fn doubled_residual(a: &ScaledMatrix, x: &[f64], b: &[f64], r: &mut [f64]) {
    in_passes(residual_few::doubled_residual, a, x, b, r);
}

type Pass = fn(&ScaledMatrix, &[f64], &[f64], &mut [f64]);

fn in_passes(pass: Pass, a: &ScaledMatrix, x: &[f64], b: &[f64], r: &mut [f64]) {
    let length = residual_few::WIDTH * a.order();
    for ((x, b), r) in x.chunks(length).zip(b.chunks(length)).zip(r.chunks_mut(length)) {
        pass(a, x, b, r);
    }
}
