//! The LEON scales the matrix to a diagonal near 1, and takes its norms.

use std::{ops::Range, rc::Rc};

use corefield_myriad::{Buffer, Leon};
use corefield_refine::scale_for;

use super::{
    fp64::{next_row, share_rows},
    system::System,
    vectors::largest,
};

/// Integer operations to make a scale from an entry's exponent, and to keep the smallest.
const SCALE_OPS: u32 = 10;

/// What the system's four vectors hold while the matrix is scaled.
struct Vectors {
    scales: Buffer<f64>,
    /// The smallest scale over each.
    weights: Buffer<f64>,
    sums: Buffer<f64>,
    weighted_sums: Buffer<f64>,
}

impl Vectors {
    fn of(system: &System) -> Self {
        Self { scales: system.x, weights: system.b, sums: system.r, weighted_sums: system.spare }
    }
}

/// Overwrites A with S A S. For its plain row sums and then its weighted ones, this gives the norm
/// and the buffer that holds the sums' reciprocals.
pub(super) async fn scale_matrix(leon: &mut Leon, system: &Rc<System>) -> [(f64, Buffer<f64>); 2] {
    let Vectors { scales, weights, sums, weighted_sums } = Vectors::of(system);
    let mut smallest = f64::INFINITY;
    for row in 0..system.order {
        let scale = scale_for(leon.load(system.row(row), row));
        smallest = smallest.min(scale);
        leon.integer_ops(SCALE_OPS);
        leon.store(scales, row, scale);
        leon.loop_back();
    }
    divide_by_each(leon, smallest, scales, weights);
    share_rows(leon, system, scale_rows).await;
    [(sums, None), (weighted_sums, Some(weights))].map(|(sums, weights)| {
        let norm = largest(leon, 0.0, sums, weights);
        divide_by_each(leon, 1.0, sums, sums);
        (norm, sums)
    })
}

/// Sets each quotient to `dividend` over its divisor, or to the largest finite number if that is less.
fn divide_by_each(leon: &mut Leon, dividend: f64, divisors: Buffer<f64>, quotients: Buffer<f64>) {
    for at in 0..divisors.len() {
        let divisor = leon.load(divisors, at);
        let quotient = leon.div(dividend, divisor).min(f64::MAX);
        leon.integer_ops(2);
        leon.store(quotients, at, quotient);
        leon.loop_back();
    }
}

async fn scale_rows(leon: &mut Leon, system: &System, rows: Range<usize>) {
    let vectors = Vectors::of(system);
    for row in rows {
        scale_row(leon, &vectors, row, system.row(row));
        next_row(leon, row).await;
    }
}

fn scale_row(leon: &mut Leon, vectors: &Vectors, row: usize, entries: Buffer<f64>) {
    let own_scale = leon.load(vectors.scales, row);
    let (mut sum, mut weighted_sum) = (0.0, 0.0);
    for column in 0..entries.len() {
        let (entry, scale) = (leon.load(entries, column), leon.load(vectors.scales, column));
        let entry = leon.mul(entry, scale);
        let weight = leon.load(vectors.weights, column);
        let entry = leon.mul(entry, own_scale);
        leon.store(entries, column, entry);
        let size = leon.abs(entry);
        sum = leon.add(sum, size);
        let weighted = leon.mul(size, weight);
        weighted_sum = leon.add(weighted_sum, weighted);
        leon.loop_back();
    }
    leon.store(vectors.sums, row, sum);
    leon.store(vectors.weighted_sums, row, weighted_sum);
}
