//! The matrix scaled to a diagonal near 1, and the powers of two that do it.

use std::sync::{Arc, OnceLock};

use crate::{
    Error, Symmetric,
    native::{self, Host},
    vector::largest,
};

/// The matrix as a [`Backend`](crate::Backend) sees it: S A S, where S is diagonal and holds powers
/// of two.
///
/// The scaling is exact. For a positive definite matrix it puts the diagonal in [1/2, 2), so that
/// every entry is less than 2 in magnitude.
#[derive(Debug)]
pub struct ScaledMatrix<'a> {
    pub(crate) unscaled: Symmetric<'a>,
    /// The diagonal of S.
    pub(crate) scales: Vec<f64>,
    /// The diagonal of S⁻¹, divided by its largest entry so that no norm of A overflows.
    pub(crate) weights: Arc<[f64]>,
    /// The diagonal of S, divided by its largest entry.
    pub(crate) solution_weights: Arc<[f64]>,
    /// The smallest scale over the largest.
    pub(crate) spread: f64,
    pub(crate) host: Host,
    pub(crate) symmetry_tolerance: f64,
    /// The host's factorisation fills this as it reads the matrix, which saves a pass.
    pub(crate) scan: OnceLock<MatrixScan>,
}

/// What one pass over S A S shows.
#[derive(Debug)]
pub(crate) struct MatrixScan {
    /// The sums of magnitudes along the rows.
    pub plain: RowSums,
    /// The same, with each column multiplied by its weight.
    pub weighted: RowSums,
    /// Whether the triangles had to agree, and some pair of entries does not.
    pub asymmetric: bool,
}

/// Row sums, in the form in which backward errors use them.
#[derive(Debug)]
pub struct RowSums {
    /// The ∞-norm that they give. It is not finite if an entry is not.
    pub norm: f64,
    /// The reciprocal of each, or the largest finite number if that is less.
    pub inverses: Arc<[f64]>,
}

impl RowSums {
    pub(crate) fn new(sums: &[f64], norm: f64) -> Self {
        Self { norm, inverses: sums.iter().map(|sum| sum.recip().min(f64::MAX)).collect() }
    }
}

impl<'a> ScaledMatrix<'a> {
    pub(crate) fn new(unscaled: Symmetric<'a>, host: Host, symmetry_tolerance: f64) -> Self {
        let scale = |index| scale_for(unscaled.get(index, index));
        let scales: Vec<f64> = (0..unscaled.order()).map(scale).collect();
        let smallest = scales.iter().copied().fold(f64::INFINITY, f64::min);
        let weights: Arc<[f64]> = scales.iter().map(|scale| smallest / scale).collect();
        let spread = weights.iter().copied().fold(1.0, f64::min);
        let solution_weights = if spread == 1.0 {
            Arc::clone(&weights)
        } else {
            let largest = largest(&scales);
            scales.iter().map(|scale| scale / largest).collect()
        };
        // `max` turns NaN into zero too.
        let symmetry_tolerance = symmetry_tolerance.max(0.0);
        Self {
            unscaled,
            scales,
            weights,
            solution_weights,
            spread,
            host,
            symmetry_tolerance,
            scan: OnceLock::new(),
        }
    }

    /// The number of rows, and of columns.
    pub fn order(&self) -> usize {
        self.unscaled.order()
    }

    /// An entry, from either side of the diagonal.
    ///
    /// # Panics
    /// If `row` or `column` is not less than the order.
    #[inline]
    pub fn get(&self, row: usize, column: usize) -> f64 {
        self.unscaled.get(row, column) * self.scales[row] * self.scales[column]
    }

    /// Sets `r` to `b` minus this matrix times `x`, on the host, with blocked fp64 sums.
    ///
    /// # Panics
    /// Unless the three slices hold the same number of whole columns.
    pub fn residual(&self, x: &[f64], b: &[f64], r: &mut [f64]) {
        assert!(x.len() == b.len() && x.len() == r.len() && x.len().is_multiple_of(self.order()));
        native::residual(self, x, b, r);
    }

    pub(crate) fn scan(&self) -> &MatrixScan {
        self.scan.get_or_init(|| native::scan(self))
    }

    /// Refuses a matrix that is not finite or not symmetric. Once the scan exists, this costs
    /// almost nothing for one that is.
    pub(crate) fn check(&self) -> Result<(), Error> {
        let scan = self.scan();
        if scan.asymmetric || !scan.plain.norm.is_finite() {
            self.unscaled.check_finite()?;
        }
        if !scan.asymmetric {
            return Ok(());
        }
        for column in 0..self.order() {
            for (row, &lower) in self.unscaled.column(column).iter().enumerate().skip(column) {
                let upper = self.unscaled.column(row)[column];
                let gap = |first: usize, second: usize| {
                    (lower - upper).abs() * self.scales[first] * self.scales[second]
                };
                // The scan multiplies in either order, and may round differently if it underflows.
                let gap = gap(row, column).max(gap(column, row));
                if gap > 0.0 && gap >= self.symmetry_tolerance {
                    return Err(Error::NotSymmetric { row, column, lower, upper });
                }
            }
        }
        Ok(())
    }
}

/// The power of two whose square brings a diagonal entry into [1/2, 2).
pub fn scale_for(diagonal: f64) -> f64 {
    // The factorisation will refuse such an entry, unless an earlier pivot fails first.
    if diagonal == 0.0 || !diagonal.is_finite() {
        return 1.0;
    }
    power_of_two(-(exponent(diagonal) + 1).div_euclid(2))
}

/// ⌊log₂ |value|⌋, for a finite value that is not zero.
#[inline]
pub fn exponent(value: f64) -> i32 {
    let bits = value.abs().to_bits();
    match (bits >> 52) as i32 {
        0 => -1011 - bits.leading_zeros() as i32,
        biased => biased - 1023,
    }
}

/// 2 to a power from -1022 to 1023.
#[inline]
pub(crate) fn power_of_two(power: i32) -> f64 {
    debug_assert!((-1022..=1023).contains(&power));
    f64::from_bits(((power + 1023) as u64) << 52)
}

/// `value` times 2 to any power.
#[inline]
pub(crate) fn times_power_of_two(value: f64, power: i32) -> f64 {
    times_power_of_two_by(value, power, |a, b| a * b)
}

/// `value` times 2 to any power, with each product formed by `multiply`.
#[inline]
pub fn times_power_of_two_by(
    mut value: f64,
    mut power: i32,
    mut multiply: impl FnMut(f64, f64) -> f64,
) -> f64 {
    while power.abs() > 1000 {
        let part = 1000 * power.signum();
        // The remainder goes first, so that only the last product can round.
        let first = if power.abs() > 2000 { part } else { power - part };
        value = multiply(value, power_of_two(first));
        power -= first;
    }
    multiply(value, power_of_two(power))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exponents_and_powers_cover_the_whole_range() {
        for (value, expected) in [(1.0, 0), (-0.75, -1), (f64::MAX, 1023), (5e-324, -1074)] {
            assert_eq!(exponent(value), expected);
        }
        assert_eq!(times_power_of_two(5e-324, 2097), 2.0_f64.powi(1023));
        assert_eq!(times_power_of_two(2.0_f64.powi(1023), -2097), 5e-324);
        assert_eq!(times_power_of_two(1.0, 1024), f64::INFINITY);
    }
}
