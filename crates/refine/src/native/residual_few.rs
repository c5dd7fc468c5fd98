//! Residuals for a few right-hand sides, in one pass over one triangle.
//!
//! Each stored column gives a dot product for its own row and a multiple of itself for the others.
//! One task takes a band of columns and keeps its own sums, which are added in order afterwards.
//! Short chains of additions at three levels keep the rounding far below the backward-error limit.
//!
//! The fp64 kernel reads the matrix unscaled, as b − S (A (S x)), which is the same arithmetic
//! unless it underflows.

use std::ops::Range;

use super::{
    buffer::Workspace,
    simd::{Isa, MAX_GROUP, SimdRoutine, Vector, WideVector, prefetch, unroll},
    threads::TaskQueue,
};
use crate::{ScaledMatrix, Symmetric, Triangle};

/// The most right-hand sides in one pass.
pub const WIDTH: usize = 4;
/// The vectors in one chain of a dot product.
const CHAIN: usize = 16;

/// Sets `r` to `b − a x`, for at most [`WIDTH`] columns.
pub fn residual(a: &ScaledMatrix, x: &[f64], b: &[f64], r: &mut [f64]) {
    let n = a.order();
    let mut bands = Bands::new(a, x, 1);
    for x in bands.x.chunks_mut(bands.padded) {
        x.iter_mut().zip(&a.scales).for_each(|(x, scale)| *x *= scale);
    }
    a.host.run(n * x.len() / 150_000, &Plain(&bands));
    r.fill(0.0);
    bands.for_each_sum(|column, rows, sums| {
        for (total, sum) in r[column * n..][rows.clone()].iter_mut().zip(&sums[rows]) {
            *total += sum;
        }
    });
    for (r, b) in r.chunks_mut(n).zip(b.chunks(n)) {
        for ((r, b), scale) in r.iter_mut().zip(b).zip(&a.scales) {
            *r = b - *r * scale;
        }
    }
}

/// Like [`residual`], as if computed in twice the precision and rounded once.
pub fn doubled_residual(a: &ScaledMatrix, x: &[f64], b: &[f64], r: &mut [f64]) {
    let n = a.order();
    let mut bands = Bands::new(a, x, 2);
    a.host.run(n * x.len() / 50_000, &Doubled { bands: &bands, scales: &a.scales });
    let padded = bands.padded;
    let mut lost = vec![0.0; r.len()];
    r.copy_from_slice(b);
    bands.for_each_sum(|column, rows, sums| {
        for row in rows {
            let at = column * n + row;
            let error;
            (r[at], error) = two_sum(r[at], -sums[row]);
            lost[at] += error - sums[padded + row];
        }
    });
    for (r, lost) in r.iter_mut().zip(lost) {
        *r += lost;
    }
}

/// A sum and its rounding error (Knuth).
#[inline(always)]
fn two_sum(a: f64, b: f64) -> (f64, f64) {
    let sum = a + b;
    let part = sum - a;
    (sum, (a - (sum - part)) + (b - part))
}

struct Bands<'a> {
    matrix: Symmetric<'a>,
    /// The columns in a band.
    width: usize,
    /// The order, rounded up to whole vectors and groups.
    padded: usize,
    /// In columns of `padded` values.
    x: Vec<f64>,
    /// The vectors in one sum: two in doubled precision.
    terms: usize,
    /// For each band and each right-hand side, `terms` times `padded` values.
    sums: Workspace<f64>,
    tasks: TaskQueue,
}

impl<'a> Bands<'a> {
    fn new(a: &ScaledMatrix<'a>, columns: &[f64], terms: usize) -> Self {
        let n = a.order();
        let (width, padded) = (if n < 2000 { 96 } else { 192 }, n.next_multiple_of(24));
        let mut x = vec![0.0; columns.len() / n * padded];
        for (x, column) in x.chunks_mut(padded).zip(columns.chunks(n)) {
            x[..n].copy_from_slice(column);
        }
        let bands = n.div_ceil(width);
        let sums = Workspace::new(bands * terms * x.len());
        Self { matrix: a.unscaled, width, padded, x, terms, sums, tasks: TaskQueue::new(bands) }
    }

    /// The columns and the sums of a band that no thread has had yet, the longest first.
    #[inline(always)]
    #[expect(clippy::mut_from_ref, reason = "each band's sums are handed out once")]
    fn take(&self) -> Option<(Range<usize>, &mut [f64])> {
        let (n, task) = (self.matrix.order(), self.tasks.take()?);
        let band = match self.matrix.in_use() {
            Triangle::Lower => task,
            Triangle::Upper => n.div_ceil(self.width) - 1 - task,
        };
        let length = self.terms * self.x.len();
        // SAFETY: each task is one band, and is handed out once.
        let sums = unsafe { self.sums.part(band * length, length) };
        Some((band * self.width..n.min((band + 1) * self.width), sums))
    }

    /// The rows of a stored column that are in use, without the diagonal.
    #[inline(always)]
    fn off_diagonal(&self, column: usize) -> Range<usize> {
        match self.matrix.in_use() {
            Triangle::Lower => column + 1..self.matrix.order(),
            Triangle::Upper => 0..column,
        }
    }

    /// Calls `visit` with the right-hand side, the rows touched and the sums, band after band.
    fn for_each_sum(&mut self, mut visit: impl FnMut(usize, Range<usize>, &[f64])) {
        let (n, count) = (self.matrix.order(), self.x.len() / self.padded);
        for (index, sums) in self.sums.values().chunks(self.terms * self.padded).enumerate() {
            let first = index / count * self.width;
            let rows = match self.matrix.in_use() {
                Triangle::Lower => first..n,
                Triangle::Upper => 0..n.min(first + self.width),
            };
            visit(index % count, rows, sums);
        }
    }
}

struct Plain<'a>(&'a Bands<'a>);

impl SimdRoutine for Plain<'_> {
    #[inline(always)]
    fn run<I: Isa>(&self) {
        let bands = self.0;
        while let Some((columns, sums)) = bands.take() {
            for first in columns.step_by(I::F64::GROUP) {
                for (x, sums) in bands.x.chunks(bands.padded).zip(sums.chunks_mut(bands.padded)) {
                    self.add_group::<I::F64>(first, x, sums);
                }
            }
        }
    }
}

impl Plain<'_> {
    /// Adds the contributions of the group of stored columns from `first` on.
    #[inline(always)]
    fn add_group<V: WideVector>(&self, first: usize, x: &[f64], sums: &mut [f64]) {
        let (bands, matrix) = (self.0, self.0.matrix);
        let end = matrix.order().min(first + V::GROUP);
        let (top, bottom) = (bands.off_diagonal(first), bands.off_diagonal(end - 1));
        // Whole vectors of rows that every column of a whole group has. The rest need masks.
        let shared = bottom.start.next_multiple_of(V::LANES)..top.end - top.end % V::LANES;
        let shared = if end - first == V::GROUP && !shared.is_empty() {
            shared
        } else {
            bottom.end..bottom.end
        };

        let mut factors = [V::zero(); MAX_GROUP];
        let mut dots = [V::zero(); MAX_GROUP];
        unroll!(j in V::GROUP => { factors[j] = V::splat(x[first + j]) });

        let (corner, stride) = (matrix.address(0, first), matrix.stride());
        assert!(shared.end <= matrix.order() && x.len().min(sums.len()) >= matrix.order());
        for start in shared.clone().step_by(CHAIN * V::LANES) {
            let mut chains = [V::zero(); MAX_GROUP];
            for row in (start..shared.end.min(start + CHAIN * V::LANES)).step_by(V::LANES) {
                // SAFETY: the group is whole, and these rows are inside the matrix, as asserted.
                unsafe {
                    let (x, mut sum) = (V::read(x.as_ptr().add(row)), V::zero());
                    unroll!(j in V::GROUP => {
                        let address = corner.add(j * stride + row);
                        prefetch(address.wrapping_add(V::GROUP * stride));
                        let entries = V::read(address);
                        chains[j] = chains[j].add_product(entries, x);
                        sum = sum.add_product(entries, factors[j]);
                    });
                    let place = sums.as_mut_ptr().add(row);
                    V::read(place).add(sum).write(place);
                }
            }
            unroll!(j in V::GROUP => { dots[j] = dots[j].add(chains[j]) });
        }

        for edge in [top.start - top.start % V::LANES..shared.start, shared.end..bottom.end] {
            for row in edge.step_by(V::LANES) {
                let (x, mut sum) = (V::load(x, row), V::zero());
                unroll!(j in V::GROUP => {
                    if first + j < end {
                        let wanted = bands.off_diagonal(first + j);
                        let entries = V::load_part(matrix.column(first + j), row, &wanted);
                        dots[j] = dots[j].add_product(entries, x);
                        sum = sum.add_product(entries, factors[j]);
                    }
                });
                V::load(sums, row).add(sum).store(sums, row);
            }
        }
        unroll!(j in V::GROUP => {
            let column = first + j;
            if column < end {
                sums[column] += dots[j].total() + matrix.column(column)[column] * x[column];
            }
        });
    }
}

struct Doubled<'a> {
    bands: &'a Bands<'a>,
    scales: &'a [f64],
}

impl SimdRoutine for Doubled<'_> {
    #[inline(always)]
    fn run<I: Isa>(&self) {
        let bands = self.bands;
        while let Some((columns, sums)) = bands.take() {
            for column in columns {
                let sums = sums.chunks_mut(2 * bands.padded);
                for (x, sums) in bands.x.chunks(bands.padded).zip(sums) {
                    self.add_column::<I::F64>(column, x, sums);
                }
            }
        }
    }
}

impl Doubled<'_> {
    #[inline(always)]
    fn add_column<V: WideVector>(&self, column: usize, x: &[f64], sums: &mut [f64]) {
        let (high, low) = sums.split_at_mut(self.bands.padded);
        let (stored, wanted) = (self.bands.matrix.column(column), self.bands.off_diagonal(column));
        let (factor, scale) = (V::splat(x[column]), V::splat(self.scales[column]));
        let mut dot = Pair { high: V::zero(), low: V::zero() };
        let diagonal = V::load_part(stored, column, &(column..column + 1));
        dot.add_product(diagonal.mul(scale).mul(scale), factor);
        for row in (wanted.start - wanted.start % V::LANES..wanted.end).step_by(V::LANES) {
            let row_scales = V::load_part(self.scales, row, &wanted);
            let entries = V::load_part(stored, row, &wanted).mul(scale).mul(row_scales);
            dot.add_product(entries, V::load(x, row));
            let mut sum = Pair { high: V::load(high, row), low: V::load(low, row) };
            sum.add_product(entries, factor);
            sum.high.store(high, row);
            sum.low.store(low, row);
        }
        let mut lanes = [0.0; MAX_GROUP];
        dot.high.store(&mut lanes, 0);
        low[column] += dot.low.total();
        for &lane in &lanes[..V::LANES] {
            let error;
            (high[column], error) = two_sum(high[column], lane);
            low[column] += error;
        }
    }
}

/// A sum, and the rounding errors that it has lost (Ogita, Rump and Oishi's Dot2).
struct Pair<V> {
    high: V,
    low: V,
}

impl<V: WideVector> Pair<V> {
    #[inline(always)]
    fn add_product(&mut self, a: V, b: V) {
        let product = a.mul(b);
        let excess = product.fused_sub_product(a, b);
        let sum = self.high.add(product);
        let part = sum.sub(self.high);
        let error = self.high.sub(sum.sub(part)).add(product.sub(part));
        (self.high, self.low) = (sum, self.low.add(error.sub(excess)));
    }
}
