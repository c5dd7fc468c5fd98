//! GEMV on one tile, in three tiers. Vectors are matrices of one column.
//!
//! A GEMV uses each element once, so the best it can do is one load a cycle. The scheduled tier
//! refills each register for the next step as soon as it has used it, and so never waits for a load.

use std::array;

use corefield_myriad::{
    F32, Reg, Shave,
    kernels::{Matrix, Tier},
};

/// `y -= a · x`.
pub(super) fn sub_product(shave: &mut Shave, tier: Tier, y: Matrix, a: Matrix, x: Matrix) {
    let mut row = 0;
    while row < y.rows() && a.columns() > 0 {
        let rest = y.rows() - row;
        let (y, a) = (y.block(row, 0, rest, 1), a.block(row, 0, rest, a.columns()));
        row += match (tier, rest.div_ceil(4)) {
            (Tier::Naive, _) => along_rows::<1, 1, false>(shave, y, a, x),
            (Tier::Intrinsics, _) => along_rows::<4, 1, false>(shave, y, a, x),
            (Tier::Scheduled, 1) => along_rows::<4, 1, true>(shave, y, a, x),
            (Tier::Scheduled, 2 | 3) => along_rows::<4, 2, true>(shave, y, a, x),
            (Tier::Scheduled, _) => along_rows::<4, 4, true>(shave, y, a, x),
        };
        shave.loop_back();
    }
}

/// `y -= aᵀ · x`.
pub(super) fn sub_transposed_product(
    shave: &mut Shave,
    tier: Tier,
    y: Matrix,
    a: Matrix,
    x: Matrix,
) {
    let mut column = 0;
    while column < y.rows() && a.rows() > 0 {
        let rest = y.rows() - column;
        let (y, a) = (y.block(column, 0, rest, 1), a.block(0, column, a.rows(), rest));
        column += match (tier, rest.div_ceil(4)) {
            (Tier::Naive, _) => down_columns::<1, 1, false>(shave, y, a, x),
            (Tier::Intrinsics, _) => down_columns::<4, 4, false>(shave, y, a, x),
            (Tier::Scheduled, 1) => down_columns::<4, 4, true>(shave, y, a, x),
            (Tier::Scheduled, _) => down_columns::<4, 8, true>(shave, y, a, x),
        };
        shave.loop_back();
    }
}

/// Updates the first `STRIPS * N` elements of `y`, `N` columns a step, and gives that number.
fn along_rows<const N: usize, const STRIPS: usize, const PIPELINED: bool>(
    shave: &mut Shave,
    y: Matrix,
    a: Matrix,
    x: Matrix,
) -> usize {
    shave.within_registers(
        #[inline(always)]
        move |shave| {
            let mut sums: [Reg<f32, N>; STRIPS] =
                array::from_fn(|strip| y.load(shave, strip * N, 0));
            let (mut factors, mut block) = (sums[0], [sums; N]);
            for at in (0..a.columns()).step_by(N) {
                if !PIPELINED || at == 0 {
                    factors = x.load(shave, at, 0);
                    for (column, strips) in block.iter_mut().enumerate() {
                        for (strip, value) in strips.iter_mut().enumerate() {
                            *value = a.load(shave, strip * N, at + column);
                        }
                    }
                }
                let (current, refill) = (factors, PIPELINED && at + N < a.columns());
                if refill {
                    factors = x.load(shave, at + N, 0);
                }
                for (column, strips) in block.iter_mut().enumerate() {
                    for (strip, value) in strips.iter_mut().enumerate() {
                        sums[strip] =
                            shave.sub_product(sums[strip], *value, current.broadcast(column));
                        if refill {
                            *value = a.load(shave, strip * N, at + N + column);
                        }
                    }
                }
                if !PIPELINED {
                    shave.loop_back();
                }
            }
            for (strip, sum) in sums.into_iter().enumerate() {
                y.store(shave, strip * N, 0, sum);
            }
            STRIPS * N
        },
    )
}

/// Updates the first `COLUMNS` elements of `y`, `N` rows a step, and gives that number.
fn down_columns<const N: usize, const COLUMNS: usize, const PIPELINED: bool>(
    shave: &mut Shave,
    y: Matrix,
    a: Matrix,
    x: Matrix,
) -> usize {
    shave.within_registers(
        #[inline(always)]
        move |shave| {
            let mut sums = [Reg::<f32, N>::splat(0.0); COLUMNS];
            let (mut factors, mut block) = (sums[0], sums);
            for at in (0..a.rows()).step_by(N) {
                if !PIPELINED || at == 0 {
                    factors = x.load(shave, at, 0);
                    for (column, value) in block.iter_mut().enumerate() {
                        *value = a.load(shave, at, column);
                    }
                }
                let (current, refill) = (factors, PIPELINED && at + N < a.rows());
                if refill {
                    factors = x.load(shave, at + N, 0);
                }
                for (column, value) in block.iter_mut().enumerate() {
                    sums[column] = shave.add_product(sums[column], *value, current);
                    if refill {
                        *value = a.load(shave, at + N, column);
                    }
                }
                if !PIPELINED {
                    shave.loop_back();
                }
            }
            let old: [F32; COLUMNS] = array::from_fn(|column| y.load(shave, column, 0));
            let totals = sums.map(|sum| if N == 1 { sum.broadcast(0) } else { shave.sum(sum) });
            let new: [F32; COLUMNS] =
                array::from_fn(|column| shave.sub(old[column], totals[column]));
            for (column, value) in new.into_iter().enumerate() {
                y.store(shave, column, 0, value);
            }
            COLUMNS
        },
    )
}
