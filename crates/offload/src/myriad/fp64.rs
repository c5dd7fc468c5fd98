//! What the LEON does in fp64: conversions, residuals, and the fallback factorisation.

use std::{ops::Range, rc::Rc};

use corefield_myriad::{Buffer, Leon};

use super::{system::System, tiles::Tiles};

/// Sums of up to this many terms go left to right, and longer ones in halves.
const SHORT_SUM: usize = 16;
/// Integer operations to find the middle of a sum, and to call for each half and return.
const HALVING_OPS: u32 = 12;
/// Below this order a second LEON saves less than it costs to start.
const ORDER_FOR_TWO_LEONS: usize = 16;
/// A long loop lets the rest of the chip catch up after this many rows.
const ROWS_BETWEEN_PAUSES: usize = 32;

/// Ends a turn of a loop over rows, and now and then lets the rest of the chip catch up.
pub(super) async fn next_row(leon: &mut Leon, row: usize) {
    leon.loop_back();
    if (row + 1).is_multiple_of(ROWS_BETWEEN_PAUSES) {
        leon.pause(1).await;
    }
}

/// Runs `work` on every LEON, each with its share of the rows.
pub(super) async fn share_rows(
    leon: &mut Leon,
    system: &Rc<System>,
    work: impl AsyncFn(&mut Leon, &System, Range<usize>) + Copy + 'static,
) {
    let leons = if system.order < ORDER_FOR_TWO_LEONS { 1 } else { leon.leon_count() };
    let share = |index: usize| system.order * index / leons..system.order * (index + 1) / leons;
    let mut helpers = Vec::new();
    for index in 1..leons {
        let (system, rows) = (Rc::clone(system), share(index));
        helpers.push(leon.spawn_leon(index, async move |leon| work(leon, &system, rows).await));
        leon.loop_back();
    }
    work(leon, system, share(0)).await;
    for helper in helpers {
        leon.join(helper).await;
        leon.loop_back();
    }
}

/// Rounds the lower triangle to fp32 tiles, with the diagonal multiplied by `1 + shift`.
pub(super) async fn round_matrix(leon: &mut Leon, system: &System, tiles: &Tiles, shift: f64) {
    let (n, side) = (system.order, tiles.side);
    for column in 0..n.next_multiple_of(4) {
        // The vector tiers also read what lies above the diagonal within a corner of 4 by 4.
        let entries = system.row(column.min(n - 1));
        let top = column - column % 4;
        for tile_row in column / side..tiles.count {
            let tile = tiles.buffer(tile_row, column / side).slice(column % side * side..);
            let first = tile_row * side;
            for row in top.max(first)..first + tiles.extent(tile_row).next_multiple_of(4) {
                let mut value = f32::from(row == column);
                if (column..n).contains(&row) {
                    let mut entry = leon.load(entries, row);
                    if row == column {
                        entry = leon.mul(entry, 1.0 + shift);
                    }
                    value = leon.narrow(entry);
                }
                leon.store(tile, row - first, value);
                leon.loop_back();
            }
            leon.loop_back();
        }
        next_row(leon, column).await;
    }
}

/// Rounds `from` into `to`, whose padding becomes zero.
pub(super) fn round_vector(leon: &mut Leon, from: Buffer<f64>, to: Buffer<f32>) {
    for at in 0..from.len() {
        let value = leon.load(from, at);
        let value = leon.narrow(value);
        leon.store(to, at, value);
        leon.loop_back();
    }
    for at in from.len()..to.len() {
        leon.store(to, at, 0.0);
        leon.loop_back();
    }
}

pub(super) fn widen_vector(leon: &mut Leon, from: Buffer<f32>, to: Buffer<f64>) {
    for at in 0..to.len() {
        let value = leon.load(from, at);
        let value = leon.widen(value);
        leon.store(to, at, value);
        leon.loop_back();
    }
}

/// How a residual is summed.
#[derive(Clone, Copy)]
pub(super) enum Sums {
    Pairwise,
    /// As if in twice the precision of fp64.
    Doubled,
}

/// `r = b - a x`, with the rows shared among the LEONs.
pub(super) async fn residual(leon: &mut Leon, system: &Rc<System>, sums: Sums) {
    let work = async move |leon: &mut Leon, system: &System, rows| {
        residual_rows(leon, system, sums, rows).await;
    };
    share_rows(leon, system, work).await;
}

async fn residual_rows(leon: &mut Leon, system: &System, sums: Sums, rows: Range<usize>) {
    for row in rows {
        let b = leon.load(system.b, row);
        let r = match sums {
            Sums::Pairwise => {
                let product = dot(leon, system.row(row), system.x, 0..system.order);
                leon.sub(b, product)
            }
            Sums::Doubled => doubled_difference(leon, b, system.row(row), system.x),
        };
        leon.store(system.r, row, r);
        next_row(leon, row).await;
    }
}

fn dot(leon: &mut Leon, a: Buffer<f64>, b: Buffer<f64>, range: Range<usize>) -> f64 {
    if range.len() > SHORT_SUM {
        leon.integer_ops(HALVING_OPS);
        let middle = range.start + (range.len() / 2).next_multiple_of(SHORT_SUM);
        let first = dot(leon, a, b, range.start..middle);
        let second = dot(leon, a, b, middle..range.end);
        return leon.add(first, second);
    }
    let mut sum = 0.0;
    for at in range {
        let (a, b) = (leon.load(a, at), leon.load(b, at));
        let product = leon.mul(a, b);
        sum = leon.add(sum, product);
        leon.loop_back();
    }
    sum
}

/// `start - a · b` by Ogita, Rump and Oishi's Dot2. The LEON has no fused multiply-add, so each
/// product is made exact by Dekker's splitting.
fn doubled_difference(leon: &mut Leon, start: f64, a: Buffer<f64>, b: Buffer<f64>) -> f64 {
    let halves = |leon: &mut Leon, value: f64| {
        let spread = leon.mul(value, 134_217_729.0);
        let excess = leon.sub(spread, value);
        let high = leon.sub(spread, excess);
        (high, leon.sub(value, high))
    };
    let (mut sum, mut lost) = (start, 0.0);
    for at in 0..a.len() {
        let (a, b) = (leon.load(a, at), leon.load(b, at));
        let product = leon.mul(a, b);
        let ((a_high, a_low), (b_high, b_low)) = (halves(leon, a), halves(leon, b));
        let mut excess = product;
        for (left, right) in [(a_high, b_high), (a_high, b_low), (a_low, b_high), (a_low, b_low)] {
            let part = leon.mul(left, right);
            excess = leon.sub(excess, part);
        }
        let next = leon.sub(sum, product);
        let taken = leon.sub(sum, next);
        let restored = leon.add(next, taken);
        let errors = [leon.sub(sum, restored), leon.sub(taken, product)];
        let error = leon.add(errors[0], errors[1]);
        let error = leon.add(error, excess);
        (sum, lost) = (next, leon.add(lost, error));
        leon.loop_back();
    }
    leon.add(sum, lost)
}

/// A row of a lower triangle that is packed row by row.
fn packed_row(l: Buffer<f64>, row: usize) -> Buffer<f64> {
    l.slice(row * (row + 1) / 2..).slice(..=row)
}

/// Writes the Cholesky factor of A to `l`, packed, or gives the pivot that failed.
pub(super) async fn factor(
    leon: &mut Leon,
    system: &System,
    l: Buffer<f64>,
    progress: &dyn Fn(f64),
) -> Option<usize> {
    for row in 0..system.order {
        let own = packed_row(l, row);
        for column in 0..=row {
            let other = packed_row(l, column);
            let entry = leon.load(system.row(row), column);
            let known = dot(leon, own, other, 0..column);
            let rest = leon.sub(entry, known);
            let value = if column < row {
                let pivot = leon.load(other, column);
                leon.div(rest, pivot)
            } else if rest > 0.0 {
                leon.sqrt(rest)
            } else {
                return Some(row);
            };
            leon.store(own, column, value);
            next_row(leon, column).await;
        }
        leon.loop_back();
        progress(((row + 1) as f64 / system.order as f64).powi(3));
    }
    None
}

/// Overwrites `x` with `(L Lᵀ)⁻¹ x`.
pub(super) async fn solve(leon: &mut Leon, l: Buffer<f64>, x: Buffer<f64>) {
    let divide = |leon: &mut Leon, row: usize, value: f64| {
        let pivot = leon.load(packed_row(l, row), row);
        let solved = leon.div(value, pivot);
        leon.store(x, row, solved);
        solved
    };
    for row in 0..x.len() {
        let (value, known) = (leon.load(x, row), dot(leon, packed_row(l, row), x, 0..row));
        let rest = leon.sub(value, known);
        divide(leon, row, rest);
        next_row(leon, row).await;
    }
    for row in (0..x.len()).rev() {
        let (value, own) = (leon.load(x, row), packed_row(l, row));
        let solved = divide(leon, row, value);
        for column in 0..row {
            let (value, entry) = (leon.load(x, column), leon.load(own, column));
            let product = leon.mul(entry, solved);
            let rest = leon.sub(value, product);
            leon.store(x, column, rest);
            leon.loop_back();
        }
        next_row(leon, row).await;
    }
}
