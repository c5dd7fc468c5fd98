//! Triangular solves for a few right-hand sides, which memory bounds: one pass over L each way.
//!
//! One task finishes one strip's worth of the solution. It subtracts a matrix-vector product for
//! each block that earlier tasks have finished, then solves with the diagonal block.

use std::{marker::PhantomData, ptr::null_mut};

use super::{
    Host,
    buffer::Workspace,
    simd::{
        Isa, MAX_HEIGHT, MAX_STREAMS, Real, STRIP_VECTORS, SimdRoutine, Vector, prefetch, unroll,
    },
    strips::Strips,
    threads::{TaskCount, TaskQueue},
};

/// The most right-hand sides in one pass.
pub const WIDTH: usize = 4;
/// A smaller factor comes from the caches, where one stream is quickest.
const CACHED_BYTES: usize = 3 << 20;

/// Solves for at most [`WIDTH`] columns.
pub fn solve<T: Real>(host: &Host, l: &Strips<T>, columns: &mut [f64]) {
    let padded = l.count() * l.height;
    let count = columns.len() / l.n;
    let mut x = Workspace::new(count * padded);
    for (packed, column) in x.values().chunks_mut(padded).zip(columns.chunks(l.n)) {
        for (packed, value) in packed.iter_mut().zip(column) {
            *packed = T::from_f64(value.flush(T::TINY_IN_SOLUTION.to_f64()));
        }
    }
    let tasks = TaskQueue::new(2 * l.count());
    let routine = Sweeps { l, x: &x, count, padded, tasks, finished: TaskCount::default() };
    host.run(l.n * l.n * size_of::<T>() / 3_000_000, &routine);
    for (packed, column) in x.values().chunks(padded).zip(columns.chunks_mut(l.n)) {
        for (packed, value) in packed.iter().zip(column) {
            *value = packed.to_f64();
        }
    }
}

struct Sweeps<'a, T> {
    l: &'a Strips<T>,
    /// `count` columns of `padded` values, which are zero past the order.
    x: &'a Workspace<T>,
    count: usize,
    padded: usize,
    /// The strips from first to last, then from last to first. Each needs the one before it.
    tasks: TaskQueue,
    finished: TaskCount,
}

impl<T: Real> SimdRoutine for Sweeps<'_, T> {
    #[inline(always)]
    fn run<I: Isa>(&self) {
        assert_eq!(self.l.height, T::Vector::<I>::HEIGHT);
        match self.count {
            1 => Worker::<T::Vector<I>, 1>(self, PhantomData).run(),
            2 => Worker::<T::Vector<I>, 2>(self, PhantomData).run(),
            3 => Worker::<T::Vector<I>, 3>(self, PhantomData).run(),
            WIDTH => Worker::<T::Vector<I>, WIDTH>(self, PhantomData).run(),
            count => unreachable!("{count} right-hand sides in one pass"),
        }
    }
}

/// One thread's view of the sweeps, for `R` right-hand sides.
struct Worker<'a, V: Vector, const R: usize>(&'a Sweeps<'a, V::Real>, PhantomData<V>);

/// A strip's worth of each right-hand side.
#[repr(align(64))]
struct Segment<T, const R: usize>([[T; MAX_HEIGHT]; R]);

impl<V: Vector, const R: usize> Worker<'_, V, R> {
    #[inline(always)]
    fn run(&self) {
        let strips = self.0.l.count();
        while let Some(task) = self.0.tasks.take() {
            let backward = task >= strips;
            let strip = if backward { 2 * strips - 1 - task } else { task };
            let products = if backward { self.below(strip) } else { self.left_of(strip) };
            self.0.finished.wait_for(task);
            // SAFETY: all earlier tasks are done, and later ones wait before they read this segment.
            unsafe {
                if backward {
                    self.solve_diagonal_block::<true>(strip, &products)
                } else {
                    self.solve_diagonal_block::<false>(strip, &products)
                }
            }
            self.0.finished.publish(task + 1);
        }
    }

    #[inline(always)]
    fn x(&self, column: usize, row: usize) -> *mut V::Real {
        self.0.x.pointer(column * self.0.padded + row)
    }

    /// Whether to read several runs of L side by side, which pays only if L outgrows the caches.
    #[inline(always)]
    fn reads_in_streams(&self) -> bool {
        let n = self.0.l.n;
        V::STREAMS > 1 && n * n / 2 * size_of::<V::Real>() >= CACHED_BYTES
    }

    /// The blocks of L to the left of the diagonal in `strip`, times the solution so far.
    #[inline(always)]
    fn left_of(&self, strip: usize) -> Segment<V::Real, R> {
        let mut sums = [[V::zero(); STRIP_VECTORS]; R];
        let mut done = 0;
        // Each round reads one run for each stream. It leaves a run's worth of the last blocks, which
        // other threads may still be solving for. The order of the sums depends only on `strip`.
        while self.reads_in_streams() && strip - done > V::STREAMS {
            let blocks = (strip - done) / (V::STREAMS + 1);
            self.0.finished.wait_for(done + V::STREAMS * blocks);
            for k in done * V::HEIGHT..(done + blocks) * V::HEIGHT {
                unroll!(stream in V::STREAMS => {
                    // SAFETY: the solution is final in the segments just waited for.
                    unsafe { self.add_column(strip, k + stream * blocks * V::HEIGHT, &mut sums) }
                });
            }
            done += V::STREAMS * blocks;
        }
        while done < strip {
            let ready = self.0.finished.wait_for(done + 1).min(strip);
            for k in done * V::HEIGHT..ready * V::HEIGHT {
                let ahead = self.0.l.column(strip, k).wrapping_add(48 * V::HEIGHT);
                unroll!(i in STRIP_VECTORS => { prefetch(ahead.wrapping_add(i * V::LANES)) });
                // SAFETY: the solution is final in the segments just waited for.
                unsafe { self.add_column(strip, k, &mut sums) }
            }
            done = ready;
        }
        let mut products = Segment([[V::Real::ZERO; MAX_HEIGHT]; R]);
        unroll!(r in R => {
            unroll!(i in STRIP_VECTORS => { sums[r][i].store(&mut products.0[r], i * V::LANES) });
        });
        products
    }

    /// Adds column `k` of `strip`, times row `k` of the solution, to `sums`.
    ///
    /// # Safety
    /// The strip must reach the column, and that row be final and visible to this thread.
    #[inline(always)]
    unsafe fn add_column(&self, strip: usize, k: usize, sums: &mut [[V; STRIP_VECTORS]; R]) {
        let column = self.0.l.column(strip, k);
        // SAFETY: L is final, and the caller vouches for the rest.
        unsafe {
            unroll!(i in STRIP_VECTORS => {
                let entries = V::read(column.add(i * V::LANES));
                unroll!(r in R => {
                    sums[r][i] = sums[r][i].add_product(entries, V::splat(*self.x(r, k)));
                });
            });
        }
    }

    /// The transposed blocks of L below the diagonal block of `strip`, times the solution so far.
    #[inline(always)]
    fn below(&self, strip: usize) -> Segment<V::Real, R> {
        let mut sums = [[V::zero(); R]; MAX_HEIGHT];
        let mut end = self.0.l.count();
        // The blocks nearest to the diagonal go one by one, as other threads finish their segments.
        while self.reads_in_streams() && end - strip > 2 * MAX_STREAMS {
            self.add_transposed::<MAX_STREAMS>(strip, end, &mut sums);
            end -= MAX_STREAMS;
        }
        for end in (strip + 2..end + 1).rev() {
            self.add_transposed::<1>(strip, end, &mut sums);
        }
        let mut products = Segment([[V::Real::ZERO; MAX_HEIGHT]; R]);
        for (k, sums) in sums[..V::HEIGHT].iter().enumerate() {
            unroll!(r in R => { products.0[r][k] = sums[r].total() });
        }
        products
    }

    /// Adds to `sums` the terms of [`Self::below`] from the `BLOCKS` strips before `end`, once their
    /// segments of the solution are final.
    #[inline(always)]
    fn add_transposed<const BLOCKS: usize>(
        &self,
        strip: usize,
        end: usize,
        sums: &mut [[V; R]; MAX_HEIGHT],
    ) {
        let (l, left) = (self.0.l, strip * V::HEIGHT);
        self.0.finished.wait_for(2 * l.count() - (end - BLOCKS));
        let mut x = [[[V::zero(); STRIP_VECTORS]; R]; BLOCKS];
        // Each block, and the one that takes its place in the next call.
        let mut blocks = [(null_mut(), null_mut()); BLOCKS];
        // SAFETY: L is final, and so is the solution in the segments just waited for.
        unsafe {
            for (lower, (x, block)) in (0..end).rev().zip(x.iter_mut().zip(&mut blocks)) {
                *block = (l.column(lower, left), l.column(lower - BLOCKS, left));
                unroll!(r in R => {
                    unroll!(i in STRIP_VECTORS => {
                        x[r][i] = V::read(self.x(r, lower * V::HEIGHT + i * V::LANES));
                    });
                });
            }
            for (k, sums) in sums[..V::HEIGHT].iter_mut().enumerate() {
                for (x, (block, next)) in x.iter().zip(blocks) {
                    unroll!(i in STRIP_VECTORS => {
                        let at = k * V::HEIGHT + i * V::LANES;
                        prefetch(next.wrapping_add(at));
                        let entries = V::read(block.add(at));
                        unroll!(r in R => { sums[r] = sums[r].add_product(entries, x[r][i]) });
                    });
                }
            }
        }
    }

    /// Subtracts `products` from this strip's segment of the solution, and solves for it.
    ///
    /// The block holds L and Lᵀ, so whole columns serve both ways. Lanes that are already solved go
    /// on being updated, but nothing reads them.
    #[inline(always)]
    unsafe fn solve_diagonal_block<const BACKWARD: bool>(
        &self,
        strip: usize,
        products: &Segment<V::Real, R>,
    ) {
        let (l, top) = (self.0.l, strip * V::HEIGHT);
        let tiny = V::splat(V::Real::TINY_IN_SOLUTION);
        let mut rest = [[V::zero(); STRIP_VECTORS]; R];
        // SAFETY: L is final, and the caller vouches for this segment of the solution.
        unsafe {
            unroll!(r in R => {
                unroll!(i in STRIP_VECTORS => {
                    let at = i * V::LANES;
                    rest[r][i] = V::read(self.x(r, top + at)).sub(V::load(&products.0[r], at));
                });
            });
            unroll!(turn in STRIP_VECTORS => {
                let own = if BACKWARD { STRIP_VECTORS - 1 - turn } else { turn };
                let first = top + own * V::LANES;
                let lanes = V::LANES.min(l.n.saturating_sub(first));
                for turn in 0..lanes {
                    let lane = if BACKWARD { lanes - 1 - turn } else { turn };
                    let column = l.column(strip, first + lane);
                    let reciprocal = V::splat(*l.reciprocal(first + lane));
                    unroll!(r in R => {
                        let solved = rest[r][own].splat_lane(lane).mul(reciprocal).flush(tiny);
                        self.x(r, first + lane).write(solved.first());
                        unroll!(i in STRIP_VECTORS => {
                            if if BACKWARD { i <= own } else { i >= own } {
                                let entries = V::read(column.add(i * V::LANES));
                                rest[r][i] = rest[r][i].sub_product(entries, solved);
                            }
                        });
                    });
                }
            });
        }
    }
}
