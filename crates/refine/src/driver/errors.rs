//! Backward errors of a solution of the scaled system.

use std::sync::Arc;

use crate::{Error, ScaledMatrix, VectorUnit, vector::larger};

/// Two backward errors of one column. Either is NaN or infinite if the solution is not finite.
#[derive(Clone, Copy, Debug, Default)]
pub struct Errors {
    /// ‖r‖∞ / (‖A‖∞ ‖x‖∞) in the caller's units, which is what `dsposv` tests.
    pub normwise: f64,
    /// The largest |rᵢ| / (‖row i‖₁ ‖x‖∞), in the caller's units and in the scaled ones. It is never
    /// below `normwise`, and it sees the small rows that `normwise` is blind to.
    pub rowwise: f64,
}

/// The norms of the matrix, arranged so that no choice of units makes them overflow.
#[derive(Debug)]
pub struct MatrixNorms {
    /// Turns a scaled residual into the caller's units, up to a constant.
    residual_weights: Arc<[f64]>,
    /// Turns a scaled solution into the caller's units, up to a constant.
    solution_weights: Arc<[f64]>,
    /// The smallest scale over the largest, which is what those two constants leave behind.
    pub spread: f64,
    /// ‖A‖∞, up to the square of the first constant.
    pub norm: f64,
    pub scaled_norm: f64,
    inverse_row_sums: Arc<[f64]>,
    inverse_weighted_row_sums: Arc<[f64]>,
}

impl MatrixNorms {
    pub fn new(a: &ScaledMatrix) -> Self {
        let sums = a.scan();
        Self {
            residual_weights: Arc::clone(&a.weights),
            solution_weights: Arc::clone(&a.solution_weights),
            spread: a.spread,
            norm: sums.weighted.norm,
            scaled_norm: sums.plain.norm,
            inverse_row_sums: Arc::clone(&sums.plain.inverses),
            inverse_weighted_row_sums: Arc::clone(&sums.weighted.inverses),
        }
    }

    /// The errors of the scaled solution `y`, whose scaled residual is `r`.
    pub fn measure(
        &self,
        unit: &mut dyn VectorUnit,
        y: &[f64],
        r: &[f64],
    ) -> Result<Errors, Error> {
        let (size, scaled_size) =
            (unit.largest(y, Some(&self.solution_weights))?, unit.largest(y, None)?);
        let mut residual = |weights: &[f64]| unit.largest(r, Some(weights));
        let relative = |residual: f64| ratio(residual, size) * self.spread;
        let scaled = ratio(residual(&self.inverse_row_sums)?, scaled_size);
        let normwise = relative(residual(&self.residual_weights)?) / self.norm;
        let rowwise = larger(relative(residual(&self.inverse_weighted_row_sums)?), scaled);
        Ok(Errors { normwise, rowwise: larger(rowwise, normwise) })
    }

    /// The size of the correction `d` beside `y`, in whichever units make it larger.
    pub fn relative_change(
        &self,
        unit: &mut dyn VectorUnit,
        y: &[f64],
        d: &[f64],
    ) -> Result<f64, Error> {
        let mut change = |weights| -> Result<f64, Error> {
            Ok(ratio(unit.largest(d, weights)?, unit.largest(y, weights)?))
        };
        Ok(larger(change(Some(&self.solution_weights))?, change(None)?))
    }
}

/// `error / size`, where no error in nothing is 0 and an infinite size excuses nothing.
fn ratio(error: f64, size: f64) -> f64 {
    if !size.is_finite() {
        f64::NAN
    } else if error == 0.0 {
        0.0
    } else {
        error / size
    }
}
