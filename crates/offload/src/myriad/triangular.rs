//! The kernels that involve a diagonal tile: POTRF, TRSM, SYRK, SYRVf and SYRVb.
//!
//! Each walks the diagonal in corners of `N` by `N`: single elements on the naive tier, and one
//! vector's width on the others. A corner is dealt with in scalars, and the rest by the tier's
//! products. The diagonal of a factored tile holds reciprocals, so only POTRF divides.

use corefield_myriad::{
    F32, Reg, Shave,
    kernels::{Matrix, Tier, sub_outer_product},
};

use super::gemv;

/// The lower triangle of a corner, by row and column.
type Corner<const N: usize> = [[F32; N]; N];

/// Overwrites the lower triangle of `tile` with its Cholesky factor, or gives the pivot that failed.
pub(super) fn potrf(shave: &mut Shave, tier: Tier, tile: Matrix) -> Option<usize> {
    fn in_corners<const N: usize>(shave: &mut Shave, tier: Tier, tile: Matrix) -> Option<usize> {
        let size = tile.rows().next_multiple_of(N);
        for at in (0..size).step_by(N) {
            let (panel, left) =
                (tile.block(at, at, size - at, N), tile.block(at, 0, size - at, at));
            sub_outer_product(shave, tier, panel, left, left);
            let mut corner = load_corner::<N>(shave, panel);
            if let Some(pivot) = factor_corner(shave, &mut corner, panel) {
                return Some(at + pivot);
            }
            divide_panel(shave, tier, panel.block(N, 0, size - at - N, N), &corner);
            shave.loop_back();
        }
        None
    }
    (if tier == Tier::Naive { in_corners::<1> } else { in_corners::<4> })(shave, tier, tile)
}

/// Overwrites `tile` with `tile · L⁻ᵀ`.
pub(super) fn trsm(shave: &mut Shave, tier: Tier, tile: Matrix, l: Matrix) {
    fn in_corners<const N: usize>(shave: &mut Shave, tier: Tier, tile: Matrix, l: Matrix) {
        let rows = tile.rows().next_multiple_of(N);
        for at in (0..tile.columns()).step_by(N) {
            let panel = tile.block(0, at, rows, N);
            sub_outer_product(
                shave,
                tier,
                panel,
                tile.block(0, 0, rows, at),
                l.block(at, 0, N, at),
            );
            let corner = load_corner::<N>(shave, l.block(at, at, N, N));
            divide_panel(shave, tier, panel, &corner);
            shave.loop_back();
        }
    }
    (if tier == Tier::Naive { in_corners::<1> } else { in_corners::<4> })(shave, tier, tile, l);
}

/// Subtracts `a · aᵀ` from the lower triangle of `tile`.
pub(super) fn syrk(shave: &mut Shave, tier: Tier, tile: Matrix, a: Matrix) {
    let width = if tier == Tier::Naive { 1 } else { 4 };
    for at in (0..tile.columns()).step_by(width) {
        let rows = tile.rows() - at;
        let below = a.block(at, 0, rows, a.columns());
        sub_outer_product(shave, tier, tile.block(at, at, rows, width), below, below);
    }
}

/// Overwrites `x` with `L⁻¹ x`.
pub(super) fn syrv_forward(shave: &mut Shave, tier: Tier, x: Matrix, l: Matrix) {
    fn in_corners<const N: usize>(shave: &mut Shave, tier: Tier, x: Matrix, l: Matrix) {
        let size = x.rows().next_multiple_of(N);
        for at in (0..size).step_by(N) {
            let (part, rest) = (x.block(at, 0, N, 1), size - at - N);
            // Compiled code gathers each row's sum. Scheduled code updates all the rows below, which
            // gives it independent sums to overlap.
            if tier != Tier::Scheduled {
                gemv::sub_product(shave, tier, part, l.block(at, 0, N, at), x.block(0, 0, at, 1));
            }
            solve_corner::<N, false>(shave, part, l.block(at, at, N, N));
            if tier == Tier::Scheduled {
                let below = x.block(at + N, 0, rest, 1);
                gemv::sub_product(shave, tier, below, l.block(at + N, at, rest, N), part);
            }
            shave.loop_back();
        }
    }
    (if tier == Tier::Naive { in_corners::<1> } else { in_corners::<4> })(shave, tier, x, l);
}

/// Overwrites `x` with `L⁻ᵀ x`.
pub(super) fn syrv_backward(shave: &mut Shave, tier: Tier, x: Matrix, l: Matrix) {
    fn in_corners<const N: usize>(shave: &mut Shave, tier: Tier, x: Matrix, l: Matrix) {
        let size = x.rows().next_multiple_of(N);
        for at in (0..size).step_by(N).rev() {
            let (part, rest) = (x.block(at, 0, N, 1), size - at - N);
            let below = x.block(at + N, 0, rest, 1);
            gemv::sub_transposed_product(shave, tier, part, l.block(at + N, at, rest, N), below);
            solve_corner::<N, true>(shave, part, l.block(at, at, N, N));
            shave.loop_back();
        }
    }
    (if tier == Tier::Naive { in_corners::<1> } else { in_corners::<4> })(shave, tier, x, l);
}

#[inline(always)]
fn load_corner<const N: usize>(shave: &mut Shave, from: Matrix) -> Corner<N> {
    let mut corner = [[F32::splat(0.0); N]; N];
    for column in 0..N {
        for (row, values) in corner.iter_mut().enumerate().skip(column) {
            values[column] = from.load(shave, row, column);
        }
    }
    corner
}

/// Factors a corner in registers and stores it at the top of `home`, or gives the failed pivot.
#[inline(always)]
fn factor_corner<const N: usize>(
    shave: &mut Shave,
    corner: &mut Corner<N>,
    home: Matrix,
) -> Option<usize> {
    for pivot in 0..N {
        let [value] = shave.read(corner[pivot][pivot]);
        if value.is_nan() || value <= 0.0 {
            return Some(pivot);
        }
        let root = shave.sqrt(corner[pivot][pivot]);
        let reciprocal = shave.div(F32::splat(1.0), root);
        corner[pivot][pivot] = reciprocal;
        for row in &mut corner[pivot + 1..] {
            row[pivot] = shave.mul(row[pivot], reciprocal);
        }
        for column in pivot + 1..N {
            let factor = corner[column][pivot];
            for row in &mut corner[column..] {
                row[column] = shave.sub_product(row[column], row[pivot], factor);
            }
        }
        for (row, values) in corner.iter().enumerate().skip(pivot) {
            home.store(shave, row, pivot, values[pivot]);
        }
    }
    None
}

/// Overwrites the `N` columns of `panel` with `panel · corner⁻ᵀ`.
#[inline(always)]
fn divide_panel<const N: usize>(shave: &mut Shave, tier: Tier, panel: Matrix, corner: &Corner<N>) {
    let mut row = 0;
    while row < panel.rows() {
        // Four strips at once hide the latency of each other's arithmetic.
        if tier == Tier::Scheduled && row + 4 * N <= panel.rows() {
            divide_strips::<N, 4>(shave, panel.block(row, 0, 4 * N, N), corner);
            row += 4 * N;
        } else {
            divide_strips::<N, 1>(shave, panel.block(row, 0, N, N), corner);
            row += N;
        }
        shave.loop_back();
    }
}

fn divide_strips<const N: usize, const STRIPS: usize>(
    shave: &mut Shave,
    block: Matrix,
    corner: &Corner<N>,
) {
    shave.within_registers(
        #[inline(always)]
        move |shave| {
            let mut columns = [[Reg::<f32, N>::splat(0.0); STRIPS]; N];
            for (column, strips) in columns.iter_mut().enumerate() {
                for (strip, value) in strips.iter_mut().enumerate() {
                    *value = block.load(shave, strip * N, column);
                }
            }
            for column in 0..N {
                let solved =
                    columns[column].map(|x| shave.mul(x, corner[column][column].broadcast(0)));
                for later in column + 1..N {
                    for (value, &solved) in columns[later].iter_mut().zip(&solved) {
                        *value =
                            shave.sub_product(*value, solved, corner[later][column].broadcast(0));
                    }
                }
                for (strip, &solved) in solved.iter().enumerate() {
                    block.store(shave, strip * N, column, solved);
                }
            }
        },
    );
}

/// Overwrites the `N` elements of `x` with `l⁻¹ x`, or with `l⁻ᵀ x`.
#[inline(always)]
fn solve_corner<const N: usize, const TRANSPOSED: bool>(shave: &mut Shave, x: Matrix, l: Matrix) {
    let mut values: [F32; N] = std::array::from_fn(|row| x.load(shave, row, 0));
    let corner = load_corner::<N>(shave, l);
    let nth = |step: usize| if TRANSPOSED { N - 1 - step } else { step };
    for step in 0..N {
        let at = nth(step);
        let solved = shave.mul(values[at], corner[at][at]);
        for other in (step + 1..N).map(nth) {
            let factor = corner[other.max(at)][other.min(at)];
            values[other] = shave.sub_product(values[other], solved, factor);
        }
        x.store(shave, at, 0, solved);
    }
}
