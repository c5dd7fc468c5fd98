//! Subtracting from a tile of the factor the product of two finished tiles, which is nearly all of
//! the factorisation's arithmetic. The order of the loops decides which cache holds each operand.

use std::ops::Range;

use super::{
    block::{Elimination, Prefetcher, Rows},
    scan::{MAX_TILE, Scanner},
    simd::{MicroKernel, Real, STRIP_VECTORS, Vector},
    strips::{Strips, strips_of},
};

/// The columns in one pass of [`TileUpdate::by_strips`]. It divides both sizes of tile. Two AVX2 strips
/// of this depth take 18 KiB of a 32 KiB cache, which leaves room for what is being prefetched.
const PASS_DEPTH: usize = MAX_TILE / 2;

/// The tile that is being made.
pub struct TileUpdate<'a, T> {
    pub l: &'a Strips<T>,
    pub scanner: &'a Scanner<'a>,
    pub row: usize,
    pub column: usize,
}

impl<T: Real> TileUpdate<'_, T> {
    /// Subtracts the product of the two tiles in the column `left`.
    ///
    /// # Safety
    /// The tile must be written and belong to this thread, and the other two be final and visible.
    #[inline(always)]
    pub unsafe fn subtract_product<V: Vector<Real = T>>(&self, left: usize) {
        let depth = self.scanner.tiling.span(left);
        let Some(kernel) = V::MICRO_KERNEL else {
            // SAFETY: the caller's promise is passed on.
            return unsafe { self.by_groups::<V>(depth) };
        };
        for start in depth.step_by(PASS_DEPTH) {
            // SAFETY: likewise. Only the last column of tiles is narrow, so every pass is whole.
            unsafe { self.by_strips::<V>(kernel, start..start + PASS_DEPTH) }
        }
    }

    /// Takes each group of columns down the whole tile, with the strips read from the second-level
    /// cache. That suits wide groups, which do much arithmetic for each vector that they load.
    #[inline(always)]
    unsafe fn by_groups<V: Vector<Real = T>>(&self, depth: Range<usize>) {
        let (l, tiling) = (self.l, self.scanner.tiling);
        let columns = tiling.span(self.column);
        let (strips, above) =
            (strips_of::<V>(tiling.span(self.row)), strips_of::<V>(columns.clone()));
        for (group, first) in columns.step_by(V::GROUP).enumerate() {
            let elimination =
                Elimination::<T, false> { l, column: first, depth: depth.clone(), finish: None };
            for strip in strips.start.max(first / V::HEIGHT)..strips.end {
                // Groups take turns to fetch the two tiles of the next product.
                let fetched =
                    if group % 2 == 0 { strip } else { strip - strips.start + above.start };
                let start = l.column(fetched, depth.end + (group - group % 2) * V::GROUP);
                let prefetcher = Prefetcher::new(start, 2 * V::GROUP * V::HEIGHT, tiling.size);
                // SAFETY: the caller vouches for all three tiles.
                unsafe { elimination.apply(Rows::<V>::of_factor(l, strip, first), prefetcher) }
            }
        }
    }

    /// Takes one strip of each operand at a time. Both stay in the first-level cache for all of the
    /// groups that they make, which AVX2's narrow groups need.
    ///
    /// Even groups prefetch the next strip of the upper tile, and odd ones this tile's own strips for
    /// the next pass. After the last pass comes the tile of A, so there the odd groups prefetch that.
    #[inline(always)]
    unsafe fn by_strips<V: Vector<Real = T>>(&self, kernel: MicroKernel<T>, depth: Range<usize>) {
        let (l, tiling) = (self.l, self.scanner.tiling);
        let columns = tiling.span(self.column);
        let (strips, above) =
            (strips_of::<V>(tiling.span(self.row)), strips_of::<V>(columns.clone()));
        let groups = V::HEIGHT / V::GROUP;
        // A strip meets every group of the tile's width, and half of those prefetch for it.
        let share = PASS_DEPTH * V::HEIGHT / (tiling.size / V::GROUP / 2);
        let mut input = self.scanner.stored_columns((self.row, self.column));
        for upper in above.clone() {
            let (top, b) = (upper * V::HEIGHT, l.column(upper, depth.start));
            let next_b = if upper + 1 < above.end {
                l.column(upper + 1, depth.start)
            } else {
                l.column(above.start, depth.end)
            };
            for strip in strips.start.max(upper)..strips.end {
                let rows = Rows::<V>::of_factor(l, strip, top);
                if strip == upper || rows.vectors < STRIP_VECTORS {
                    // SAFETY: the caller vouches for all three tiles.
                    unsafe { self.partial_blocks::<V>(strip, upper, &depth) };
                    continue;
                }
                let [c, a, next_a] =
                    [top, depth.start, depth.end].map(|at| rows.start.wrapping_add(at * V::HEIGHT));
                for group in 0..groups {
                    let (operand, turn) = if group % 2 == 0 {
                        (next_b, (strip - strips.start) * groups + group)
                    } else {
                        (next_a, (upper - above.start) * groups + group)
                    };
                    let prefetcher = if group % 2 == 1
                        && depth.end == columns.start
                        && let Some(start) = input.next()
                    {
                        Prefetcher::new(start, tiling.size, PASS_DEPTH)
                    } else {
                        Prefetcher::new(operand.wrapping_add(turn / 2 * share), share, PASS_DEPTH)
                    };
                    let first = group * V::GROUP;
                    // SAFETY: likewise, and a strip that has another below it is full.
                    unsafe {
                        kernel(c.add(first * V::HEIGHT), [a, b.add(first)], PASS_DEPTH, prefetcher)
                    }
                }
            }
        }
    }

    /// The product of two strips, where the diagonal or the last row cuts its blocks short.
    #[inline(always)]
    unsafe fn partial_blocks<V: Vector<Real = T>>(
        &self,
        strip: usize,
        upper: usize,
        depth: &Range<usize>,
    ) {
        let (l, top) = (self.l, upper * V::HEIGHT);
        for first in (top..l.n.min(top + V::HEIGHT)).step_by(V::GROUP) {
            let elimination =
                Elimination::<T, false> { l, column: first, depth: depth.clone(), finish: None };
            // SAFETY: the caller vouches for all three tiles.
            unsafe { elimination.apply(Rows::<V>::of_factor(l, strip, first), Prefetcher::idle()) }
        }
    }
}
