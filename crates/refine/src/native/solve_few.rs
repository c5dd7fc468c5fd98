//! Triangular solves for a few right-hand sides, which memory bounds: one pass over L each way.
//!
//! One task finishes one strip's worth of the solution. It subtracts a matrix-vector product for
//! each block that earlier tasks have finished, then solves with the diagonal block.

use std::marker::PhantomData;

use super::{
    Host,
    buffer::Workspace,
    simd::{Isa, Job, MAX_HEIGHT, Real, STRIP_VECTORS, Vector, prefetch, unroll},
    strips::Strips,
    team::{Finished, Tickets},
};

/// The most right-hand sides in one pass.
pub const WIDTH: usize = 4;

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
    let tickets = Tickets::new(2 * l.count());
    let job = Sweeps { l, x: &x, count, padded, tickets, finished: Finished::default() };
    host.run(l.n * l.n * size_of::<T>() / 3_000_000, &job);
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
    tickets: Tickets,
    finished: Finished,
}

impl<T: Real> Job for Sweeps<'_, T> {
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
struct Piece<T, const R: usize>([[T; MAX_HEIGHT]; R]);

impl<V: Vector, const R: usize> Worker<'_, V, R> {
    #[inline(always)]
    fn run(&self) {
        let strips = self.0.l.count();
        while let Some(ticket) = self.0.tickets.take() {
            let backward = ticket >= strips;
            let strip = if backward { 2 * strips - 1 - ticket } else { ticket };
            let products = if backward { self.below(strip) } else { self.left_of(strip) };
            self.0.finished.wait_for(ticket);
            // SAFETY: all earlier tasks are done, and later ones wait before they read this piece.
            unsafe {
                if backward {
                    self.solve_diagonal_block::<true>(strip, &products)
                } else {
                    self.solve_diagonal_block::<false>(strip, &products)
                }
            }
            self.0.finished.publish(ticket + 1);
        }
    }

    #[inline(always)]
    fn x(&self, column: usize, row: usize) -> *mut V::Real {
        self.0.x.pointer(column * self.0.padded + row)
    }

    /// The blocks of L to the left of the diagonal in `strip`, times the solution so far.
    #[inline(always)]
    fn left_of(&self, strip: usize) -> Piece<V::Real, R> {
        let mut sums = [[V::zero(); STRIP_VECTORS]; R];
        let mut done = 0;
        while done < strip {
            let ready = self.0.finished.wait_for(done + 1).min(strip);
            for k in done * V::HEIGHT..ready * V::HEIGHT {
                let column = self.0.l.column(strip, k);
                // SAFETY: L is final, and so is the solution in the pieces just waited for.
                unsafe {
                    unroll!(i in STRIP_VECTORS => {
                        prefetch(column.wrapping_add(48 * V::HEIGHT + i * V::LANES));
                        let entries = V::read(column.add(i * V::LANES));
                        unroll!(r in R => {
                            sums[r][i] = sums[r][i].add_product(entries, V::splat(*self.x(r, k)));
                        });
                    });
                }
            }
            done = ready;
        }
        let mut products = Piece([[V::Real::ZERO; MAX_HEIGHT]; R]);
        unroll!(r in R => {
            unroll!(i in STRIP_VECTORS => { sums[r][i].store(&mut products.0[r], i * V::LANES) });
        });
        products
    }

    /// The transposed blocks of L below the diagonal block of `strip`, times the solution so far.
    #[inline(always)]
    fn below(&self, strip: usize) -> Piece<V::Real, R> {
        let (l, strips) = (self.0.l, self.0.l.count());
        let mut sums = [[V::zero(); R]; MAX_HEIGHT];
        for lower in (strip + 1..strips).rev() {
            self.0.finished.wait_for(2 * strips - lower);
            let (block, next) =
                (l.column(lower, strip * V::HEIGHT), l.column(lower - 1, strip * V::HEIGHT));
            let mut x = [[V::zero(); STRIP_VECTORS]; R];
            // SAFETY: L is final, and so is the solution in the piece just waited for.
            unsafe {
                unroll!(r in R => {
                    unroll!(i in STRIP_VECTORS => {
                        x[r][i] = V::read(self.x(r, lower * V::HEIGHT + i * V::LANES));
                    });
                });
                for (k, sums) in sums[..V::HEIGHT].iter_mut().enumerate() {
                    unroll!(i in STRIP_VECTORS => {
                        let at = k * V::HEIGHT + i * V::LANES;
                        prefetch(next.wrapping_add(at));
                        let entries = V::read(block.add(at));
                        unroll!(r in R => { sums[r] = sums[r].add_product(entries, x[r][i]) });
                    });
                }
            }
        }
        let mut products = Piece([[V::Real::ZERO; MAX_HEIGHT]; R]);
        for (k, sums) in sums[..V::HEIGHT].iter().enumerate() {
            unroll!(r in R => { products.0[r][k] = sums[r].total() });
        }
        products
    }

    /// Subtracts `products` from this strip's piece of the solution, and solves for it.
    ///
    /// The block holds L and Lᵀ, so whole columns serve both ways. Lanes that are already solved go
    /// on being updated, but nothing reads them.
    #[inline(always)]
    unsafe fn solve_diagonal_block<const BACKWARD: bool>(
        &self,
        strip: usize,
        products: &Piece<V::Real, R>,
    ) {
        let (l, top) = (self.0.l, strip * V::HEIGHT);
        let tiny = V::splat(V::Real::TINY_IN_SOLUTION);
        let mut rest = [[V::zero(); STRIP_VECTORS]; R];
        // SAFETY: L is final, and the caller vouches for this piece of the solution.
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
                        let solved = rest[r][own].spread(lane).mul(reciprocal).flush(tiny);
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
