//! Residuals for many right-hand sides, as a matrix product that reads A in place.

use std::ops::Range;

use super::{
    block::{Block, Prefetcher, Scalars},
    panel::Panel,
    simd::{Isa, MAX_GROUP, SimdRoutine, Vector},
    threads::TaskQueue,
};
use crate::{ScaledMatrix, Symmetric, Triangle};

/// The rows of the result in one task.
const BAND: usize = 96;
/// Sums are taken in chains of this many terms, for the reason given in `residual_few`.
const CHAIN: usize = 24;
/// The terms that are summed before they join the result.
const BLOCK_DEPTH: usize = 8 * CHAIN;

/// Sets `r` to `b − a x`.
pub fn residual(a: &ScaledMatrix, x: &[f64], b: &[f64], r: &mut [f64]) {
    let n = a.order();
    let panel = || Panel::zeros(n, x.len() / n, a.host.strip_height::<f64>());
    let (mut scaled, mut negated) = (panel(), panel());
    scaled.for_each(|row, at, packed| *packed = x[at] * a.scales[row]);
    let tasks = TaskQueue::new(n.div_ceil(BAND));
    let routine = Product { matrix: a.unscaled, x: &scaled, negated: &negated, tasks };
    a.host.run(n.div_ceil(BAND).min(n * x.len() / 1_000_000), &routine);
    negated.for_each(|row, at, packed| r[at] = b[at] + *packed * a.scales[row]);
}

struct Product<'a> {
    matrix: Symmetric<'a>,
    x: &'a Panel<f64>,
    /// −A x
    negated: &'a Panel<f64>,
    tasks: TaskQueue,
}

impl SimdRoutine for Product<'_> {
    #[inline(always)]
    fn run<I: Isa>(&self) {
        let n = self.matrix.order();
        let mut spare = [0.0; BLOCK_DEPTH * MAX_GROUP];
        while let Some(band) = self.tasks.take() {
            for start in (0..n).step_by(BLOCK_DEPTH) {
                let depth = start..n.min(start + BLOCK_DEPTH);
                for first in (band * BAND..n.min((band + 1) * BAND)).step_by(I::F64::GROUP) {
                    let entries = self.entries(first..first + I::F64::GROUP, &depth, &mut spare);
                    for strip in 0..self.x.strips() {
                        let place = (strip, first);
                        // SAFETY: each task is one band of the result, and goes to one thread.
                        unsafe {
                            match self.x.rows::<I::F64>(strip).vectors {
                                1 => self.subtract::<I::F64, 1>(place, entries, &depth),
                                2 => self.subtract::<I::F64, 2>(place, entries, &depth),
                                _ => self.subtract::<I::F64, 3>(place, entries, &depth),
                            }
                        }
                    }
                }
            }
        }
    }
}

impl Product<'_> {
    /// The entries of A in `rows` and in the columns `depth`: in place, or copied to `spare` where
    /// they cross the diagonal or the edge.
    #[inline(always)]
    fn entries(&self, rows: Range<usize>, depth: &Range<usize>, spare: &mut [f64]) -> Scalars<f64> {
        let (matrix, stride) = (self.matrix, self.matrix.stride());
        let is_below = depth.end <= rows.start;
        if rows.end <= matrix.order() && (is_below || rows.end <= depth.start) {
            return if is_below == (matrix.in_use() == Triangle::Lower) {
                let start = matrix.address(rows.start, depth.start);
                Scalars { start, depth_stride: stride, column_stride: 1 }
            } else {
                let start = matrix.address(depth.start, rows.start);
                Scalars { start, depth_stride: 1, column_stride: stride }
            };
        }
        for (column, spare) in depth.clone().zip(spare.chunks_mut(MAX_GROUP)) {
            for (row, spare) in rows.clone().zip(spare) {
                *spare = if row < matrix.order() { matrix.get(row, column) } else { 0.0 };
            }
        }
        Scalars { start: spare.as_ptr(), depth_stride: MAX_GROUP, column_stride: 1 }
    }

    /// # Safety
    /// The group of the result at `first` must belong to this thread, and `entries` cover `depth`.
    #[inline(always)]
    unsafe fn subtract<V: Vector<Real = f64>, const M: usize>(
        &self,
        (strip, first): (usize, usize),
        mut entries: Scalars<f64>,
        depth: &Range<usize>,
    ) {
        let x = self.x.rows::<V>(strip).start;
        let mut total = Block::<V, M>::zero();
        // SAFETY: both panels are padded to whole groups; the caller vouches for the rest.
        unsafe {
            for start in depth.clone().step_by(CHAIN) {
                let mut chain = Block::zero();
                let length = CHAIN.min(depth.end - start);
                chain.add_product(x.add(start * V::HEIGHT), entries, length, Prefetcher::idle());
                total.add(&chain);
                entries.start = entries.start.wrapping_add(CHAIN * entries.depth_stride);
            }
            let result = self.negated.rows::<V>(strip).start.add(first * V::HEIGHT);
            total.subtract_from(result);
            total.write(result);
        }
    }
}
