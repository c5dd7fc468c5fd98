//! The product of two matrices in CMX, on one SHAVE.
//!
//! Every tier adds the terms of an element in the same order, so all give the same bits.

use super::{Matrix, Tier};
use crate::{F32, F32x4, Reg, Shave};

/// A loop of at most four turns, spelled out so that the compiler keeps no array in memory.
macro_rules! unrolled {
    ($index:ident < $count:expr, $body:expr) => {
        unrolled!($index in [0 1 2 3] below $count, $body)
    };
    ($index:ident in [$($number:literal)*] below $count:expr, $body:expr) => {$(
        if const { $number < $count } {
            let $index: usize = const { $number % $count };
            $body;
        }
    )*};
}

/// `c += a * b`. The shape is that of `c`, and the depth is the number of columns of `a`.
pub fn add_product(shave: &mut Shave, tier: Tier, c: Matrix, a: Matrix, b: Matrix) {
    product::<false>(shave, tier, c, a, b);
}

/// `c -= a * transpose(b)`, the update of a Cholesky factorisation.
pub fn sub_outer_product(shave: &mut Shave, tier: Tier, c: Matrix, a: Matrix, b: Matrix) {
    product::<true>(shave, tier, c, a, b);
}

/// `OUTER` chooses between the two products above.
fn product<const OUTER: bool>(shave: &mut Shave, tier: Tier, c: Matrix, a: Matrix, b: Matrix) {
    if a.columns() == 0 {
        return;
    }
    if tier == Tier::Naive {
        return naive::<OUTER>(shave, c, a, b);
    }
    let height = if tier == Tier::Scheduled { 16 } else { 4 };
    for column in (0..c.columns()).step_by(4) {
        let b = if OUTER {
            b.block(column, 0, 4, a.columns())
        } else {
            b.block(0, column, a.columns(), 4)
        };
        for row in (0..c.rows()).step_by(height) {
            let rows = height.min(c.rows() - row);
            let (c, a) = (c.block(row, column, rows, 4), a.block(row, 0, rows, a.columns()));
            match (tier, rows.div_ceil(4)) {
                (Tier::Intrinsics, _) => intrinsics::<OUTER>(shave, c, a, b),
                (_, 1) => scheduled::<OUTER, 1>(shave, c, a, b),
                (_, 2) => scheduled::<OUTER, 2>(shave, c, a, b),
                (_, 3) => scheduled::<OUTER, 3>(shave, c, a, b),
                _ => scheduled::<OUTER, 4>(shave, c, a, b),
            }
            shave.loop_back();
        }
        shave.loop_back();
    }
}

#[inline(always)]
fn accumulate<const OUTER: bool, const N: usize>(
    shave: &mut Shave,
    sum: Reg<f32, N>,
    a: Reg<f32, N>,
    b: Reg<f32, N>,
) -> Reg<f32, N> {
    if OUTER { shave.sub_product(sum, a, b) } else { shave.add_product(sum, a, b) }
}

/// Three loops and scalars. Each multiply-add waits for its loads.
#[inline(never)]
fn naive<const OUTER: bool>(shave: &mut Shave, c: Matrix, a: Matrix, b: Matrix) {
    for column in 0..c.columns() {
        for row in 0..c.rows() {
            let mut sum: F32 = c.load(shave, row, column);
            for k in 0..a.columns() {
                let left = a.load(shave, row, k);
                let right = if OUTER { b.load(shave, column, k) } else { b.load(shave, k, column) };
                sum = accumulate::<OUTER, 1>(shave, sum, left, right);
                shave.loop_back();
            }
            c.store(shave, row, column, sum);
            shave.loop_back();
        }
        shave.loop_back();
    }
}

/// The values of `b` that step `k` multiplies four columns by, each in all lanes.
#[inline(always)]
fn factors<const OUTER: bool>(shave: &mut Shave, b: &Matrix, k: usize) -> [F32x4; 4] {
    if OUTER {
        let all: F32x4 = b.load(shave, 0, k);
        return [all.broadcast(0), all.broadcast(1), all.broadcast(2), all.broadcast(3)];
    }
    let mut factors = [F32x4::splat(0.0); 4];
    for (column, factor) in factors.iter_mut().enumerate() {
        *factor = b.load::<1>(shave, k, column).broadcast(0);
    }
    factors
}

/// A block of 4 by 4. Each turn of the loop still waits for its own loads.
fn intrinsics<const OUTER: bool>(shave: &mut Shave, c: Matrix, a: Matrix, b: Matrix) {
    shave.within_registers(
        #[inline(always)]
        move |shave| {
            let mut sums = [F32x4::splat(0.0); 4];
            for (column, sum) in sums.iter_mut().enumerate() {
                *sum = c.load(shave, 0, column);
            }
            for k in 0..a.columns() {
                let left = a.load(shave, 0, k);
                let right = factors::<OUTER>(shave, &b, k);
                for column in 0..4 {
                    sums[column] = accumulate::<OUTER, 4>(shave, sums[column], left, right[column]);
                }
                shave.loop_back();
            }
            for (column, sum) in sums.into_iter().enumerate() {
                c.store(shave, 0, column, sum);
            }
        },
    );
}

/// A block of `V` vectors by 4 columns, in a hardware loop. The loads for the next step share cycles
/// with this step's multiply-adds, so at `V = 4` the vector unit never waits. That takes 16 sums and
/// two sets of five operands: 26 of the 32 vector registers.
fn scheduled<const OUTER: bool, const V: usize>(
    shave: &mut Shave,
    c: Matrix,
    a: Matrix,
    b: Matrix,
) {
    shave.within_registers(
        #[inline(always)]
        move |shave| {
            let (mut left, mut right) = ([F32x4::splat(0.0); V], factors::<OUTER>(shave, &b, 0));
            unrolled!(vector < V, left[vector] = a.load(shave, 4 * vector, 0));
            let mut sums = [left; 4];
            unrolled!(column < 4, {
                unrolled!(vector < V, sums[column][vector] = c.load(shave, 4 * vector, column));
            });
            for next in 1..a.columns() {
                let mut next_left = left;
                unrolled!(vector < V, {
                    next_left[vector] = a.load(shave, 4 * vector, next);
                    let sum = &mut sums[0][vector];
                    *sum = accumulate::<OUTER, 4>(shave, *sum, left[vector], right[0]);
                });
                let next_right = factors::<OUTER>(shave, &b, next);
                update_column::<OUTER, V>(shave, &mut sums[1], &left, right[1]);
                update_column::<OUTER, V>(shave, &mut sums[2], &left, right[2]);
                update_column::<OUTER, V>(shave, &mut sums[3], &left, right[3]);
                (left, right) = (next_left, next_right);
            }
            // The last step has nothing to load, and stores each column while it works on the next.
            update_column::<OUTER, V>(shave, &mut sums[0], &left, right[0]);
            unrolled!(column < 4, {
                unrolled!(vector < V, {
                    if let Some((sums, &right)) =
                        sums.get_mut(column + 1).zip(right.get(column + 1))
                    {
                        sums[vector] =
                            accumulate::<OUTER, 4>(shave, sums[vector], left[vector], right);
                    }
                    c.store(shave, 4 * vector, column, sums[column][vector]);
                });
            });
        },
    );
}

#[inline(always)]
fn update_column<const OUTER: bool, const V: usize>(
    shave: &mut Shave,
    sums: &mut [F32x4; V],
    left: &[F32x4; V],
    right: F32x4,
) {
    unrolled!(vector < V, {
        sums[vector] = accumulate::<OUTER, 4>(shave, sums[vector], left[vector], right);
    });
}
