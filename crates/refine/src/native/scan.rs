//! The one pass that reads the matrix for a factorisation: it scales each tile, sums its rows and
//! checks its symmetry.

use std::{
    ops::Range,
    sync::atomic::{AtomicBool, Ordering},
};

use super::{
    buffer::Workspace,
    simd::{Isa, MAX_GROUP, SimdRoutine, WideVector, prefetch, unroll},
    threads::TaskQueue,
};
use crate::{
    ScaledMatrix, Triangle,
    scaled::{MatrixScan, RowSums},
    vector::{largest, largest_weighted},
};

/// The longest side of a tile.
pub const MAX_TILE: usize = 192;
/// How many columns ahead of the one being read are prefetched.
const COLUMNS_AHEAD: usize = 8;

/// Square tiles on and below the diagonal, numbered down each column of tiles in turn.
#[derive(Clone, Copy)]
pub struct Tiling {
    pub n: usize,
    pub size: usize,
}

impl Tiling {
    /// Small matrices get small tiles, so that there are enough to share among threads.
    pub fn new(n: usize) -> Self {
        Self { n, size: if (MAX_TILE + 1..1200).contains(&n) { MAX_TILE / 2 } else { MAX_TILE } }
    }

    /// The tiles along one side.
    pub fn side(self) -> usize {
        self.n.div_ceil(self.size)
    }

    pub fn count(self) -> usize {
        self.side() * (self.side() + 1) / 2
    }

    /// The row and column of a numbered tile.
    pub fn place(self, number: usize) -> (usize, usize) {
        let from_end = self.count() - 1 - number;
        let columns_after = ((8 * from_end + 1).isqrt() - 1) / 2;
        let rows_after = from_end - columns_after * (columns_after + 1) / 2;
        (self.side() - 1 - rows_after, self.side() - 1 - columns_after)
    }

    /// The indices that a row or column of tiles covers.
    #[inline(always)]
    pub fn span(self, index: usize) -> Range<usize> {
        index * self.size..self.n.min((index + 1) * self.size)
    }
}

/// Takes the scaled entries of a tile.
pub trait Sink {
    /// `values` are part of a stored column, from row `first` on, with zeros outside the triangle.
    fn take(&mut self, stored_column: usize, first: usize, values: &[f64; MAX_TILE]);
}

impl Sink for () {
    #[inline(always)]
    fn take(&mut self, _: usize, _: usize, _: &[f64; MAX_TILE]) {}
}

/// The findings of tiles that are read in any order, by any thread.
pub struct Scanner<'a> {
    a: &'a ScaledMatrix<'a>,
    pub tiling: Tiling,
    /// For each column of tiles, its share of every plain row sum, then of every weighted one.
    shares: Workspace<f64>,
    asymmetric: AtomicBool,
}

/// A tile's worth of values, aligned for vectors.
#[repr(align(64))]
struct Line([f64; MAX_TILE]);

impl Line {
    #[inline(always)]
    fn padded(values: &[f64]) -> Self {
        let mut line = Self([0.0; MAX_TILE]);
        line.0[..values.len()].copy_from_slice(values);
        line
    }
}

impl<'a> Scanner<'a> {
    pub fn new(a: &'a ScaledMatrix<'a>) -> Self {
        let tiling = Tiling::new(a.order());
        let shares = Workspace::new(2 * tiling.side() * a.order());
        Self { a, tiling, shares, asymmetric: AtomicBool::new(false) }
    }

    pub fn found_asymmetry(&self) -> bool {
        self.asymmetric.load(Ordering::Relaxed)
    }

    /// The place of a tile in the stored triangle. Stored columns are contiguous, and each is one run
    /// along the tile.
    #[inline(always)]
    fn along_and_across(&self, (tile_row, tile_column): (usize, usize)) -> (usize, usize) {
        match self.a.unscaled.in_use() {
            Triangle::Lower => (tile_row, tile_column),
            Triangle::Upper => (tile_column, tile_row),
        }
    }

    /// Where each stored column of a tile starts, for prefetching.
    #[inline(always)]
    pub fn stored_columns(&self, tile: (usize, usize)) -> impl Iterator<Item = *const f64> {
        let (along, across) = self.along_and_across(tile);
        let (matrix, top) = (self.a.unscaled, self.tiling.span(along).start);
        self.tiling.span(across).map(move |column| matrix.address(top, column))
    }

    /// Reads one tile into `sink`, with its diagonal multiplied by `1 + shift`.
    ///
    /// # Safety
    /// No other thread may be reading the same tile.
    #[inline(always)]
    pub unsafe fn read_tile<V: WideVector>(
        &self,
        (tile_row, tile_column): (usize, usize),
        shift: f64,
        sink: &mut impl Sink,
    ) {
        let (a, matrix) = (self.a, self.a.unscaled);
        let (along_tile, across_tile) = self.along_and_across((tile_row, tile_column));
        let (along, across) = (self.tiling.span(along_tile), self.tiling.span(across_tile));
        let scales = Line::padded(&a.scales[along.clone()]);
        let weights = Line::padded(&a.weights[along.clone()]);
        let [mut scaled, mut plain, mut weighted] = [const { Line([0.0; MAX_TILE]) }; 3];
        let [mut plain_across, mut weighted_across] = [const { Line([0.0; MAX_TILE]) }; 2];

        for (offset, column) in across.clone().enumerate() {
            let run = &matrix.column(column)[along.clone()];
            let ahead = run.as_ptr().wrapping_add(COLUMNS_AHEAD * matrix.stride());
            let (scale, weight) = (V::splat(a.scales[column]), V::splat(a.weights[column]));
            let (mut plain_run, mut weighted_run) = (V::zero(), V::zero());
            let wanted = match matrix.in_use() {
                _ if tile_row != tile_column => 0..run.len(),
                Triangle::Lower => offset + 1..run.len(),
                Triangle::Upper => 0..offset,
            };
            let whole = wanted.start.next_multiple_of(V::LANES)..wanted.end / V::LANES * V::LANES;
            for vector in wanted.start / V::LANES..wanted.end.min(MAX_TILE).div_ceil(V::LANES) {
                let at = vector * V::LANES;
                prefetch(ahead.wrapping_add(at));
                let stored = if whole.contains(&at) {
                    V::load(run, at)
                } else {
                    V::load_part(run, at, &wanted)
                };
                let entries = stored.mul(scale).mul(V::load(&scales.0, at));
                entries.store(&mut scaled.0, at);
                let sizes = entries.abs();
                plain_run = plain_run.add(sizes);
                weighted_run = weighted_run.add_product(sizes, V::load(&weights.0, at));
                V::load(&plain.0, at).add(sizes).store(&mut plain.0, at);
                V::load(&weighted.0, at).add_product(sizes, weight).store(&mut weighted.0, at);
            }
            prefetch(ahead.wrapping_add(run.len() - 1));
            (plain_across.0[offset], weighted_across.0[offset]) =
                (plain_run.total(), weighted_run.total());
            if tile_row == tile_column {
                let diagonal = a.get(column, column);
                plain_across.0[offset] += diagonal.abs();
                weighted_across.0[offset] += diagonal.abs() * a.weights[column];
                scaled.0[offset] = diagonal * (1.0 + shift);
            }
            sink.take(column, along.start, &scaled.0);
            if tile_row == tile_column {
                scaled.0[offset] = 0.0;
            }
        }

        for (tile, rows, sums) in [
            (across_tile, along, [&plain, &weighted]),
            (along_tile, across, [&plain_across, &weighted_across]),
        ] {
            for (kind, sums) in sums.into_iter().enumerate() {
                let offset = (2 * tile + kind) * a.order() + rows.start;
                // SAFETY: only this tile and its mirror image, which are one task, have these shares.
                let shares = unsafe { self.shares.part(offset, rows.len()) };
                for (share, sum) in shares.iter_mut().zip(&sums.0) {
                    *share += sum;
                }
            }
        }
        if matrix.needs_symmetry_check() && !self.is_symmetric::<V>(tile_row, tile_column) {
            self.asymmetric.store(true, Ordering::Relaxed);
        }
    }

    /// Compares a tile, which is in the cache by now, with its mirror image. NaN fails.
    #[inline(always)]
    fn is_symmetric<V: WideVector>(&self, tile_row: usize, tile_column: usize) -> bool {
        let (a, matrix) = (self.a, self.a.unscaled);
        let (rows, columns) = (self.tiling.span(tile_row), self.tiling.span(tile_column));
        let tolerance = V::splat(a.symmetry_tolerance);
        let mut excess = V::zero();
        let stride = matrix.stride();
        for row in rows.clone().step_by(V::LANES) {
            let row_scales = V::load_part(&a.scales, row, &rows);
            for column in (columns.start..columns.end.min(row + 1)).step_by(V::LANES) {
                let [mut own, mut mirror] = [[V::zero(); MAX_GROUP]; 2];
                let mut column_scales = [0.0; MAX_GROUP];
                if row + V::LANES <= rows.end {
                    let (below, above) = (matrix.address(row, column), matrix.address(column, row));
                    unroll!(lane in V::LANES => {
                        prefetch(above.wrapping_add((lane + V::LANES) * stride));
                        // SAFETY: both blocks are inside the matrix, since `column <= row`.
                        unsafe {
                            own[lane] = V::read(below.add(lane * stride));
                            mirror[lane] = V::read(above.add(lane * stride));
                        }
                    });
                    column_scales[..V::LANES].copy_from_slice(&a.scales[column..][..V::LANES]);
                } else {
                    unroll!(lane in V::LANES => {
                        if column + lane < columns.end {
                            own[lane] = V::load_part(matrix.column(column + lane), row, &rows);
                            column_scales[lane] = a.scales[column + lane];
                        }
                        if row + lane < rows.end {
                            mirror[lane] = V::load_part(matrix.column(row + lane), column, &columns);
                        }
                    });
                }
                V::transpose(&mut mirror);
                let mut block_excess = V::zero();
                unroll!(lane in V::LANES => {
                    let gap = own[lane].sub(mirror[lane]).abs().mul(V::splat(column_scales[lane]));
                    block_excess = block_excess.add(gap.mul(row_scales).flush(tolerance));
                });
                excess = excess.add(block_excess);
            }
        }
        excess.total() == 0.0
    }

    /// The findings, once every tile has been read.
    pub fn finish(mut self) -> MatrixScan {
        let (n, asymmetric) = (self.a.order(), self.found_asymmetry());
        let mut sums = vec![0.0; 2 * n];
        for shares in self.shares.values().chunks(2 * n.max(1)) {
            for (sum, share) in sums.iter_mut().zip(shares) {
                *sum += share;
            }
        }
        let (plain, weighted) = sums.split_at(n);
        MatrixScan {
            plain: RowSums::new(plain, largest(plain)),
            weighted: RowSums::new(weighted, largest_weighted(weighted, &self.a.weights)),
            asymmetric,
        }
    }
}

/// Scans a matrix without factoring it.
pub fn scan(a: &ScaledMatrix) -> MatrixScan {
    struct FullScan<'a>(Scanner<'a>, TaskQueue);
    impl SimdRoutine for FullScan<'_> {
        #[inline(always)]
        fn run<I: Isa>(&self) {
            let Self(scanner, tasks) = self;
            while let Some(task) = tasks.take() {
                // SAFETY: each task is one tile, and goes to one thread.
                unsafe { scanner.read_tile::<I::F64>(scanner.tiling.place(task), 0.0, &mut ()) }
            }
        }
    }
    let scanner = Scanner::new(a);
    let tasks = TaskQueue::new(scanner.tiling.count());
    let routine = FullScan(scanner, tasks);
    a.host.run(a.order() / 500, &routine);
    routine.0.finish()
}
