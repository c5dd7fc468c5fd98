//! The driver's norms, dot products and updates of vectors, run on the LEON.
//!
//! The driver goes on with what the LEON computed. Its vectors stand for the LEON's own, so putting
//! a column into the chip's memory and taking it out takes no time.

use std::rc::Rc;

use corefield_myriad::{Buffer, Leon};
use corefield_refine::{
    BackendError, RowSums, Symmetric, VectorUnit, exponent, times_power_of_two_by,
};

use super::{
    backend::{MyriadBackend, Phase},
    scaling,
    system::System,
};

/// Integer operations to take a number's exponent, or to make a power of two from one.
const EXPONENT_OPS: u32 = 3;

/// The larger of `start` and the largest magnitude among `values`, each times its weight.
pub(super) fn largest(
    leon: &mut Leon,
    start: f64,
    values: Buffer<f64>,
    weights: Option<Buffer<f64>>,
) -> f64 {
    (0..values.len()).fold(start, |largest, at| {
        let mut value = leon.load(values, at);
        if let Some(weights) = weights {
            let weight = leon.load(weights, at);
            value = leon.mul(value, weight);
        }
        let size = leon.abs(value);
        let largest = leon.max(largest, size);
        leon.loop_back();
        largest
    })
}

impl MyriadBackend<'_> {
    /// Runs `kernel` on each column of `first`, with that of `second`. Each run is given the result
    /// of the one before, or `start`.
    fn reduce<R>(
        &mut self,
        (first, second): (&[f64], Option<&[f64]>),
        start: R,
        kernel: impl Fn(&mut Leon, R, Buffer<f64>, Option<Buffer<f64>>) -> R,
    ) -> Result<R, BackendError> {
        let System { order, x, b, .. } = *self.system()?;
        let (phase, mut result) = (self.once_refining(Phase::Vectors), start);
        for (number, column) in first.chunks(order).enumerate() {
            self.chip.write(x, column);
            second.inspect(|second| self.chip.write(b, &second[number * order..][..order]));
            result = self.run(phase, async |leon| kernel(leon, result, x, second.map(|_| b)))?;
        }
        Ok(result)
    }

    /// Folds each value into a result, with its partner from `others`, or with 1 if there are none.
    fn fold<R>(
        &mut self,
        operands: (&[f64], Option<&[f64]>),
        start: R,
        combine: impl Fn(&mut Leon, R, f64, f64) -> R,
    ) -> Result<R, BackendError> {
        self.reduce(operands, start, |leon, start, values, others| {
            (0..values.len()).fold(start, |result, at| {
                let value = leon.load(values, at);
                let other = others.map_or(1.0, |others| leon.load(others, at));
                let result = combine(leon, result, value, other);
                leon.loop_back();
                result
            })
        })
    }

    /// Replaces each value by what `change` makes of it and its partner, as for `fold`.
    fn update(
        &mut self,
        values: &mut [f64],
        others: Option<&[f64]>,
        change: impl Fn(&mut Leon, f64, f64) -> f64,
    ) -> Result<(), BackendError> {
        let System { order, x, .. } = *self.system()?;
        for (number, column) in values.chunks_mut(order).enumerate() {
            let others = others.map(|others| &others[number * order..]);
            self.reduce((column, others), (), |leon, (), values, others| {
                for at in 0..order {
                    let value = leon.load(values, at);
                    let other = others.map_or(1.0, |others| leon.load(others, at));
                    let value = change(leon, value, other);
                    leon.store(values, at, value);
                    leon.loop_back();
                }
            })?;
            column.copy_from_slice(&self.chip.read(x));
        }
        Ok(())
    }
}

impl VectorUnit for MyriadBackend<'_> {
    fn scale_matrix(&mut self, a: Symmetric<'_>) -> Result<Option<[RowSums; 2]>, BackendError> {
        let system = Rc::new(System::load(self.chip, &self.plan, a)?);
        self.system = Some(Rc::clone(&system));
        let sums =
            self.run(Phase::Prepare, async |leon| scaling::scale_matrix(leon, &system).await)?;
        Ok(Some(
            sums.map(|(norm, inverses)| RowSums {
                norm,
                inverses: self.chip.read(inverses).into(),
            }),
        ))
    }

    fn largest(&mut self, values: &[f64], weights: Option<&[f64]>) -> Result<f64, BackendError> {
        self.reduce((values, weights), 0.0, largest)
    }

    fn largest_exponent(
        &mut self,
        values: &[f64],
        scales: &[f64],
    ) -> Result<Option<i32>, BackendError> {
        self.fold((values, Some(scales)), None, |leon, largest, value, scale| {
            // Two exponents, their sum, a test for zero, and a compare and branch.
            leon.integer_ops(2 * EXPONENT_OPS + 4);
            largest.max((value != 0.0).then(|| exponent(value) + exponent(scale)))
        })
    }

    fn sum_of_magnitudes(&mut self, values: &[f64]) -> Result<f64, BackendError> {
        self.fold((values, None), 0.0, |leon, sum, value, _| {
            let size = leon.abs(value);
            leon.add(sum, size)
        })
    }

    fn dot(&mut self, a: &[f64], b: &[f64]) -> Result<f64, BackendError> {
        self.fold((a, Some(b)), -0.0, |leon, sum, a, b| {
            let product = leon.mul(a, b);
            leon.add(sum, product)
        })
    }

    fn add_multiple(
        &mut self,
        sum: &mut [f64],
        factor: f64,
        term: &[f64],
    ) -> Result<(), BackendError> {
        self.update(sum, Some(term), |leon, sum, term| {
            let product = leon.mul(factor, term);
            leon.add(sum, product)
        })
    }

    fn multiply(&mut self, values: &mut [f64], weights: &[f64]) -> Result<(), BackendError> {
        self.update(values, Some(weights), Leon::mul)
    }

    fn scale(
        &mut self,
        values: &mut [f64],
        power: i32,
        scales: Option<&[f64]>,
    ) -> Result<(), BackendError> {
        self.update(values, scales, |leon, value, scale| {
            // Without scales the factor is the same for all, and stays in a register.
            if scales.is_some() {
                leon.integer_ops(2 * EXPONENT_OPS + 1);
            }
            times_power_of_two_by(value, power + exponent(scale), |a, b| leon.mul(a, b))
        })
    }
}
