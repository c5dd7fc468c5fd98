//! A double-buffered SGEMM on all SHAVEs, for matrices in DDR.
//!
//! Each SHAVE takes blocks of C in turn. While it multiplies one pair of blocks of A and B, DMA
//! brings the next pair into a second set of buffers.

use super::{Matrix, Tier, add_product};
use crate::{Buffer, F32x4, Leon, Shave, Ticket, Transfer};

/// The side of a block. Five blocks take 80 KiB, of the 96 that a slice has for data.
const BLOCK: usize = 64;

/// The product `c = a * b` of column-major matrices.
#[derive(Clone, Copy, Debug)]
pub struct Sgemm {
    /// `m` by `k`.
    pub a: Buffer<f32>,
    /// `k` by `n`.
    pub b: Buffer<f32>,
    /// `m` by `n`.
    pub c: Buffer<f32>,
    /// The rows of `c`.
    pub m: usize,
    /// The columns of `c`.
    pub n: usize,
    /// The columns of `a`.
    pub k: usize,
}

/// Computes `problem` on every SHAVE.
pub async fn sgemm(leon: &mut Leon, tier: Tier, problem: Sgemm) {
    let tasks: Vec<_> = (0..leon.shave_count())
        .map(|index| leon.spawn(index, async move |shave| work(shave, tier, problem).await))
        .collect();
    for task in tasks {
        leon.join(task).await;
    }
}

/// One SHAVE's share of the blocks of C.
async fn work(shave: &mut Shave, tier: Tier, problem: Sgemm) {
    let Sgemm { a, b, c, m, n, k } = problem;
    let sums = shave.alloc::<f32>(BLOCK * BLOCK);
    let sets = [(); 2].map(|()| [(); 2].map(|()| shave.alloc::<f32>(BLOCK * BLOCK)));
    let corners = (0..n).step_by(BLOCK).flat_map(|j| (0..m).step_by(BLOCK).map(move |i| (i, j)));
    for (row, column) in corners.skip(shave.index()).step_by(shave.shave_count()) {
        let (rows, columns) = (BLOCK.min(m - row), BLOCK.min(n - column));
        let depth = |step: usize| BLOCK.min(k - step * BLOCK);
        // Two linked, strided descriptors bring the blocks for one step, if there is such a step.
        let fetch = |shave: &mut Shave, step: usize| -> Option<Ticket> {
            let (at, [left, right]) = (step * BLOCK, sets[step % 2]);
            let depth = (at < k).then(|| depth(step))?;
            let transfer = Transfer::new(
                a.rows(at * m + row, rows, depth, m),
                left.rows(0, rows, depth, BLOCK),
            )
            .then(b.rows(column * k + at, depth, columns, k), right.rows(0, depth, columns, BLOCK));
            Some(shave.start(transfer))
        };
        let mut arriving = fetch(shave, 0);
        for at in (0..sums.len()).step_by(4) {
            shave.store(sums, at, F32x4::splat(0.0));
        }
        let mut step = 0;
        while let Some(ticket) = arriving {
            shave.wait(ticket).await;
            arriving = fetch(shave, step + 1);
            let [left, right] = sets[step % 2];
            add_product(
                shave,
                tier,
                Matrix::new(sums, rows, columns, BLOCK),
                Matrix::new(left, rows, depth(step), BLOCK),
                Matrix::new(right, depth(step), columns, BLOCK),
            );
            step += 1;
        }
        let destination = c.rows(column * m + row, rows, columns, m);
        shave.copy(sums.rows(0, rows, columns, BLOCK), destination).await;
    }
}
