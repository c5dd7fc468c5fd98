//! The tiled Cholesky factorisation.
//!
//! One task makes one tile of L from start to finish: it subtracts the products of the tiles to its
//! left from zero, adds the tile of A, and solves with the diagonal tile above it. It waits for each
//! tile only when it gets there, so later columns start while a diagonal tile is being factored.
//! A comes last so that the many small products do not each round against its larger entries.

use std::{
    ops::Range,
    sync::atomic::{AtomicBool, AtomicUsize, Ordering},
};

use super::{
    block::{Elimination, Prefetcher, Rows},
    pack::Packer,
    scan::Scanner,
    simd::{Isa, MAX_GROUP, Real, SimdRoutine, Vector, unroll},
    strips::{Strips, strips_of},
    threads::{TaskCount, TaskQueue},
    update::TileUpdate,
};
use crate::{Error, Progress, ProgressCallback, ScaledMatrix};

/// Published in place of a count of tiles, to release every thread that waits.
const ABANDONED: usize = usize::MAX;

/// The factor, or the first pivot that is not positive.
///
/// Asymmetry also ends the work early, as a failure at pivot 0: the caller checks the scan first.
pub fn factor<T: Real>(a: &ScaledMatrix, shift: f64) -> Result<Result<Strips<T>, usize>, Error> {
    let l = Strips::new(a.order(), a.host.strip_height::<T>())?;
    let scanner = Scanner::new(a);
    let tiling = scanner.tiling;
    let routine = Factorisation {
        a,
        shift,
        l,
        scanner,
        tasks: TaskQueue::new(tiling.count()),
        rows: (0..tiling.side()).map(|_| TaskCount::default()).collect(),
        failed_pivot: AtomicUsize::new(usize::MAX),
        interrupted: AtomicBool::new(false),
    };
    a.host.run(tiling.side() / 2, &routine);
    if routine.interrupted.into_inner() {
        return Err(Error::Interrupted);
    }
    Ok(match routine.failed_pivot.into_inner() {
        usize::MAX => {
            a.scan.get_or_init(|| routine.scanner.finish());
            Ok(routine.l)
        }
        pivot => Err(pivot),
    })
}

struct Factorisation<'a, T> {
    a: &'a ScaledMatrix<'a>,
    shift: f64,
    l: Strips<T>,
    scanner: Scanner<'a>,
    tasks: TaskQueue,
    /// How many tiles are final in each row of tiles.
    rows: Vec<TaskCount>,
    failed_pivot: AtomicUsize,
    interrupted: AtomicBool,
}

/// The factorisation has failed, in this task or in another.
struct Abandoned;

impl<T: Real> SimdRoutine for Factorisation<'_, T> {
    #[inline(always)]
    fn run<I: Isa>(&self) {
        assert_eq!(self.l.height, T::Vector::<I>::HEIGHT);
        let tiling = self.scanner.tiling;
        while let Some(task) = self.tasks.take() {
            if self.a.host.check_interrupt().is_err() {
                self.interrupted.store(true, Ordering::Relaxed);
                self.abandon(0);
                return;
            }
            let (row, column) = tiling.place(task);
            // SAFETY: each task is one tile, and goes to one thread.
            if unsafe { self.make_tile::<I, T::Vector<I>>(row, column) }.is_err() {
                return;
            }
            self.rows[row].publish(column + 1);
            if row == column {
                // The work in a column of tiles is its height times the width to its left.
                let part = tiling.span(column).end as f64 / tiling.n as f64;
                let fraction = part * part * (3.0 - 2.0 * part);
                ProgressCallback::report(
                    self.a.host.progress.as_ref(),
                    Progress::Factoring(fraction),
                );
            }
        }
    }
}

impl<T: Real> Factorisation<'_, T> {
    /// # Safety
    /// The tile must belong to this thread.
    #[inline(always)]
    unsafe fn make_tile<I: Isa, V: Vector<Real = T>>(
        &self,
        row: usize,
        column: usize,
    ) -> Result<(), Abandoned> {
        let tiling = self.scanner.tiling;
        let (strips, columns) = (strips_of::<V>(tiling.span(row)), tiling.span(column));
        let triangle = self.a.unscaled.in_use();
        // SAFETY: the tile is this thread's.
        let mut packer = unsafe { Packer::<V>::new(&self.l, strips.clone(), &columns, triangle) };
        let update = TileUpdate { l: &self.l, scanner: &self.scanner, row, column };
        for left in 0..column {
            self.wait_for(row, left + 1)?;
            self.wait_for(column, left + 1)?;
            // SAFETY: the tile is cleared, and the two to its left have been waited for.
            unsafe { update.subtract_product::<V>(left) }
        }
        // SAFETY: the tile is this thread's.
        unsafe { self.scanner.read_tile::<I::F64>((row, column), self.shift, &mut packer) }
        if self.scanner.found_asymmetry() {
            return Err(self.abandon(0));
        }

        if row != column {
            self.wait_for(column, column + 1)?;
        }
        for first in columns.clone().step_by(V::GROUP) {
            let mut below = strips.clone();
            let depth = columns.start..first;
            if row == column {
                below.start = first / V::HEIGHT + 1;
                // SAFETY: the tile is this thread's, and its columns before `first` are final.
                unsafe { self.factor_diagonal_strip::<V>(depth.clone())? }
            }
            let finish = Some(T::TINY_IN_FACTOR);
            let elimination = Elimination::<T, false> { l: &self.l, column: first, depth, finish };
            for strip in below {
                // SAFETY: the diagonal tile is final as far as this group, and visible.
                unsafe {
                    elimination
                        .apply(Rows::<V>::of_factor(&self.l, strip, first), Prefetcher::idle())
                }
            }
        }
        if row == column {
            // SAFETY: these blocks are in this thread's tile.
            strips.for_each(|strip| unsafe { self.mirror_diagonal_block(strip) });
        }
        Ok(())
    }

    /// Finishes the group of columns after `depth`, in the strip that holds its pivots.
    ///
    /// Lanes above the diagonal compute values that nothing reads.
    #[inline(always)]
    unsafe fn factor_diagonal_strip<V: Vector<Real = T>>(
        &self,
        depth: Range<usize>,
    ) -> Result<(), Abandoned> {
        let first = depth.end;
        let rows = Rows::<V>::of_factor(&self.l, first / V::HEIGHT, first);
        let corner = self.l.entry(V::HEIGHT, first, first);
        let mut block = [[T::ZERO; MAX_GROUP]; MAX_GROUP];
        let mut elimination =
            Elimination::<T, false> { l: &self.l, column: first, depth, finish: None };
        // SAFETY: the caller vouches for the tile, which holds all of these addresses.
        unsafe {
            elimination.apply(rows, Prefetcher::idle());
            unroll!(j in V::GROUP => {
                block[j].as_mut_ptr().copy_from_nonoverlapping(corner.add(j * V::HEIGHT), V::GROUP);
            });
            for j in 0..V::GROUP {
                let pivot = block[j][j];
                if pivot.partial_cmp(&T::ZERO).is_none_or(|order| order.is_le()) {
                    return Err(self.abandon(first + j));
                }
                let reciprocal = T::ONE / pivot.sqrt();
                self.l.reciprocal(first + j).write(reciprocal);
                let mut column = block[j];
                for entry in &mut column {
                    *entry = (*entry * reciprocal).flush(T::TINY_IN_FACTOR);
                }
                for k in j + 1..V::GROUP {
                    for (entry, &factor) in block[k].iter_mut().zip(&column) {
                        *entry = *entry - factor * column[k];
                    }
                }
                block[j] = column;
            }
            let write_block = || {
                for (j, column) in block[..V::GROUP].iter().enumerate() {
                    corner.add(j * V::HEIGHT).copy_from_nonoverlapping(column.as_ptr(), V::GROUP);
                }
            };
            // The rows below share vectors with the block, so solving for them overwrites it.
            write_block();
            (elimination.depth, elimination.finish) = (first..first, Some(T::TINY_IN_FACTOR));
            elimination.apply(rows, Prefetcher::idle());
            write_block();
        }
        Ok(())
    }

    unsafe fn mirror_diagonal_block(&self, strip: usize) {
        let height = self.l.height;
        let block = self.l.column(strip, strip * height);
        for column in 1..height.min(self.l.n - strip * height) {
            for row in 0..column {
                // SAFETY: both entries are in the block, for which the caller vouches.
                unsafe { *block.add(column * height + row) = *block.add(row * height + column) }
            }
        }
    }

    /// Waits until `count` tiles of a row are final.
    fn wait_for(&self, row: usize, count: usize) -> Result<(), Abandoned> {
        if self.rows[row].wait_for(count) == ABANDONED { Err(Abandoned) } else { Ok(()) }
    }

    #[cold]
    fn abandon(&self, pivot: usize) -> Abandoned {
        self.failed_pivot.fetch_min(pivot, Ordering::Relaxed);
        self.rows.iter().for_each(|row| row.publish(ABANDONED));
        Abandoned
    }
}
