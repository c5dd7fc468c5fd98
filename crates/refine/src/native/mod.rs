//! The host as a back end.

use std::fmt;

use crate::{Backend, BackendError, Error, Options, Pivots, ScaledMatrix, scaled::RowSums};

/// A set of SIMD kernels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Kernel {
    /// Plain Rust, which gives the same bits on every processor.
    Portable,
}

impl Kernel {
    /// Every set.
    pub const ALL: &[Self] = &[Self::Portable];

    /// The name in lower case.
    pub fn name(self) -> &'static str {
        "portable"
    }

    /// The fastest kernels that this processor can run.
    pub fn fastest() -> Self {
        Self::Portable
    }
}

impl fmt::Display for Kernel {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("portable")
    }
}

#[derive(Debug)]
pub(crate) struct Host;

impl Host {
    pub fn new(_: &Options, _: Kernel) -> Result<Self, Error> {
        Ok(Self)
    }
}

/// The host's own [`Backend`], which [`Cholesky::new`](crate::Cholesky::new) uses.
#[derive(Debug)]
pub struct Native {
    fp64: bool,
    rows: Vec<Vec<f64>>,
}

impl Native {
    pub(crate) fn new() -> Self {
        Self { fp64: false, rows: Vec::new() }
    }

    fn round(&self, value: f64) -> f64 {
        if self.fp64 { value } else { f64::from(value as f32) }
    }
}

impl Backend for Native {
    fn factor(&mut self, a: &ScaledMatrix, shift: f64) -> Result<Pivots, BackendError> {
        let _ = &a.host;
        self.rows.clear();
        for i in 0..a.order() {
            let mut row: Vec<f64> = Vec::new();
            for (j, above) in self.rows.iter().enumerate() {
                let sum: f64 = row.iter().zip(above).map(|(a, b)| a * b).sum();
                row.push(self.round((a.get(i, j) - sum) / above[j]));
            }
            let pivot = a.get(i, i) * (1.0 + shift) - row.iter().map(|v| v * v).sum::<f64>();
            if pivot.is_nan() || pivot <= 0.0 {
                return Ok(Pivots::FailedAt(i));
            }
            row.push(self.round(pivot.sqrt()));
            self.rows.push(row);
        }
        Ok(Pivots::Positive)
    }

    fn solve(&mut self, columns: &mut [f64]) -> Result<(), BackendError> {
        for x in columns.chunks_mut(self.rows.len()) {
            for (i, row) in self.rows.iter().enumerate() {
                x[i] = (x[i] - (0..i).map(|j| row[j] * x[j]).sum::<f64>()) / row[i];
            }
            for (i, row) in self.rows.iter().enumerate().rev() {
                x[i] = self.round(x[i] / row[i]);
                (0..i).for_each(|j| x[j] -= row[j] * x[i]);
            }
        }
        Ok(())
    }

    fn promote(&mut self) -> bool {
        self.fp64 = true;
        true
    }
}

pub(crate) fn fp64_is_quicker(n: usize, columns: usize) -> bool {
    n < 100 || columns > n / 30
}

pub(crate) fn zeroed_vector(length: usize) -> Result<Vec<f64>, Error> {
    Ok(vec![0.0; length])
}

pub(crate) fn residual(a: &ScaledMatrix, x: &[f64], b: &[f64], r: &mut [f64]) {
    doubled_residual(a, x, b, r);
}

pub(crate) fn doubled_residual(a: &ScaledMatrix, x: &[f64], b: &[f64], r: &mut [f64]) {
    let n = a.order();
    for (at, r) in r.iter_mut().enumerate() {
        let (mut high, mut low) = (b[at], 0.0);
        for (j, x) in x[at / n * n..][..n].iter().enumerate() {
            let entry = -a.get(at % n, j);
            let product = entry * x;
            let sum = high + product;
            let part = sum - high;
            low += (high - (sum - part)) + (product - part) + entry.mul_add(*x, -product);
            high = sum;
        }
        *r = high + low;
    }
}

pub(crate) fn row_sums(a: &ScaledMatrix) -> RowSums {
    let n = a.order();
    let sums = |weights: &[f64]| {
        (0..n).map(|i| (0..n).map(|j| a.get(i, j).abs() * weights[j]).sum()).collect()
    };
    RowSums { plain: sums(&vec![1.0; n]), weighted: sums(&a.weights) }
}

pub(crate) fn check_symmetry(a: &ScaledMatrix, tolerance: f64) -> Result<(), Error> {
    a.unscaled.check_finite()?;
    for column in 0..a.order() {
        for row in column..a.order() {
            let (lower, upper) = (a.unscaled.column(column)[row], a.unscaled.column(row)[column]);
            if (lower - upper).abs() * a.scales[row] * a.scales[column] > tolerance {
                return Err(Error::NotSymmetric { row, column, lower, upper });
            }
        }
    }
    Ok(())
}
