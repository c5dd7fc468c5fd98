//! The driver's fp64 work on the matrix's norms and on whole vectors, and where it is done.

use crate::{
    BackendError, RowSums, Symmetric,
    scaled::{exponent, times_power_of_two},
    vector,
};

/// A processor that does the driver's own fp64 arithmetic, for
/// [`Backend::vector_unit`](crate::Backend::vector_unit). Each method's default is the host's.
///
/// Slices that go together have the same length, which is a whole number of columns.
pub trait VectorUnit {
    /// Forms S A S, where S holds [`scale_for`](crate::scale_for) each diagonal entry of `a`. It is
    /// called once, before anything else.
    ///
    /// It gives two sets of row sums, or `None` to leave them to the host. The first is of the
    /// magnitudes. In the second, each column and then the norm's rows are weighted by the smallest
    /// scale over their own.
    fn scale_matrix(&mut self, a: Symmetric<'_>) -> Result<Option<[RowSums; 2]>, BackendError> {
        let _ = a;
        Ok(None)
    }

    /// The largest magnitude among `values`, each times its weight, or NaN if any is NaN.
    fn largest(&mut self, values: &[f64], weights: Option<&[f64]>) -> Result<f64, BackendError> {
        Ok(match weights {
            Some(weights) => vector::largest_weighted(values, weights),
            None => vector::largest(values),
        })
    }

    /// The largest [`exponent`] among the products of `values` and `scales`, which are powers of
    /// two, or `None` if all values are zero. The products might overflow, so they are not formed.
    fn largest_exponent(
        &mut self,
        values: &[f64],
        scales: &[f64],
    ) -> Result<Option<i32>, BackendError> {
        let nonzero = values.iter().zip(scales).filter(|&(&value, _)| value != 0.0);
        Ok(nonzero.map(|(&value, &scale)| exponent(value) + exponent(scale)).max())
    }

    /// The 1-norm.
    fn sum_of_magnitudes(&mut self, values: &[f64]) -> Result<f64, BackendError> {
        Ok(values.iter().map(|value| value.abs()).sum())
    }

    /// The dot product, summed from left to right.
    fn dot(&mut self, a: &[f64], b: &[f64]) -> Result<f64, BackendError> {
        Ok(a.iter().zip(b).map(|(a, b)| a * b).sum())
    }

    /// Adds `factor` times `term` to `sum`.
    fn add_multiple(
        &mut self,
        sum: &mut [f64],
        factor: f64,
        term: &[f64],
    ) -> Result<(), BackendError> {
        sum.iter_mut().zip(term).for_each(|(sum, term)| *sum += factor * term);
        Ok(())
    }

    /// Multiplies each value by its weight.
    fn multiply(&mut self, values: &mut [f64], weights: &[f64]) -> Result<(), BackendError> {
        values.iter_mut().zip(weights).for_each(|(value, weight)| *value *= weight);
        Ok(())
    }

    /// Multiplies each value by 2 to `power` and by its scale, a power of two, rounding only once.
    fn scale(
        &mut self,
        values: &mut [f64],
        power: i32,
        scales: Option<&[f64]>,
    ) -> Result<(), BackendError> {
        match scales {
            Some(scales) => (values.iter_mut().zip(scales))
                .for_each(|(it, &scale)| *it = times_power_of_two(*it, power + exponent(scale))),
            None => values.iter_mut().for_each(|it| *it = times_power_of_two(*it, power)),
        }
        Ok(())
    }
}

/// The host, for a back end that has no unit of its own.
pub(crate) struct HostVectors;

impl VectorUnit for HostVectors {}

/// Divides by the power of two that brings the largest magnitude into [1, 2), and returns that
/// power.
pub(crate) fn normalise(
    unit: &mut dyn VectorUnit,
    values: &mut [f64],
) -> Result<i32, BackendError> {
    let largest = unit.largest(values, None)?;
    let power = if largest > 0.0 && largest.is_finite() { exponent(largest) } else { 0 };
    unit.scale(values, -power, None)?;
    Ok(power)
}
