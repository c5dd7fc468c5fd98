//! `TopK` and `NonMaxSuppression`, as fixed networks of comparisons.

use super::{
    builder::Builder,
    call::{Call, sizes},
    elementwise::differ,
};
use crate::{
    error::{Checked, require},
    graph::{Binary, Fold, Id, Primitive},
    tensor::{DType, Tensor},
    view::{View, around},
};

/// The most boxes of one class that pass the score threshold. Every pair of them is compared.
const MOST_BOXES: usize = 4096;

/// Rows of keys, and the position that each came from.
type Entries = [Id; 2];

/// The first and the second halves of each stretch of `2 * stride` entries.
fn halves(b: &mut Builder, entries: Entries, stride: usize) -> Checked<[Entries; 2]> {
    let shape = b.shape(entries[0]);
    let stretches = View::dense(&[shape[0], shape[1] / (2 * stride), 2, stride]);
    let mut half = |x: Id, side: usize| {
        let view = stretches.clone().slice(2, side, 1, 1);
        b.view(x, view.clone(), &view.dims)
    };
    Ok([[half(entries[0], 0)?, half(entries[1], 0)?], [half(entries[0], 1)?, half(entries[1], 1)?]])
}

/// Whether `first` has the greater key, or the same key from an earlier position.
fn precedes(b: &mut Builder, first: Entries, second: Entries) -> Checked<Id> {
    let (greater, same) = (
        b.binary(Binary::Less, second[0], first[0])?,
        b.binary(Binary::Equal, first[0], second[0])?,
    );
    let earlier = b.binary(Binary::Less, first[1], second[1])?;
    b.select(same, earlier, greater)
}

/// Sorts each block of `size` entries that rises and then falls, or the reverse. The blocks come
/// out falling and rising in turn.
fn merge(b: &mut Builder, mut entries: Entries, size: usize) -> Checked<Entries> {
    let shape = b.shape(entries[0]);
    for stride in (0..size.ilog2()).rev().map(|bit| 1 << bit) {
        let [first, second] = halves(b, entries, stride)?;
        let rises = (0..shape[1]).step_by(2 * stride).map(|start| (start / size % 2) as i64);
        let rises = b.constant(Tensor::integer(
            DType::Bool,
            &[shape[1] / (2 * stride), 1, 1],
            rises.collect(),
        ));
        let falls = precedes(b, first, second)?;
        let stays = differ(b, falls, rises)?;
        for (part, (first, second)) in entries.iter_mut().zip(first.into_iter().zip(second)) {
            let pair = [b.select(stays, first, second)?, b.select(stays, second, first)?];
            let joined = b.concat(&pair, 2)?;
            *part = b.reshape(joined, &shape)?;
        }
    }
    Ok(entries)
}

/// The positions of the `count` greatest elements in each row of a matrix, greatest first.
///
/// A bitonic network sorts blocks of about that many. Then each pair of blocks leaves its better
/// half, until one is left.
fn greatest(b: &mut Builder, x: Id, count: usize) -> Checked<Id> {
    let shape = b.shape(x);
    let (rows, length, block) = (shape[0], shape[1], count.next_power_of_two());
    let mut width = length.next_power_of_two();
    // A key has too few bits for a `float64`, which is compared as it is.
    let keys = match matches!(b.dtype(x), DType::F16 | DType::F32) {
        true => b.emit(Primitive::OrderKey { length, count }, &[x], DType::I32, &shape)?,
        false => x,
    };
    let least = b.reduce(Fold::Min, keys, &[1], false)?;
    let (padding, positions) =
        (b.expand(least, &[rows, width - length])?, b.count_along(width, 1, 2));
    let mut entries = [b.concat(&[keys, padding], 1)?, b.expand(positions, &[rows, width])?];
    for bit in 1..=block.ilog2() {
        entries = merge(b, entries, 1 << bit)?;
    }
    while width > block {
        width /= 2;
        let [first, second] = halves(b, entries, block)?;
        let wins = precedes(b, first, second)?;
        for (part, (first, second)) in entries.iter_mut().zip(first.into_iter().zip(second)) {
            let better = b.select(wins, first, second)?;
            *part = b.reshape(better, &[rows, width])?;
        }
        entries = merge(b, entries, block)?;
    }
    b.slice(entries[1], 1, 0, count)
}

pub(super) fn top_k(b: &mut Builder, call: &Call) -> Checked<Vec<Id>> {
    let x = call.input(0)?;
    let mut shape = b.shape(x);
    let axis = call.axis(-1, shape.len())?;
    let count = match call.optional(1) {
        Some(count) => b.assume_number(count, "`K`")? as i64,
        None => call.required("k")?.int,
    };
    let ([outer, length, inner], count) = (around(&shape, axis), sizes(&[count], "`K`")?[0]);
    require!(count <= length, "it asks for {count} of {length} elements");
    let mut rows = b.view(
        x,
        View::dense(&[outer, length, inner]).permute(&[0, 2, 1]),
        &[outer * inner, length],
    )?;
    if call.int("largest", 1) == 0 {
        // For integers, -1 - x reverses the order and cannot overflow.
        let top = b.number(x, if b.dtype(x).is_float() { 0.0 } else { -1.0 });
        let (top, signed) = match b.dtype(x) {
            DType::U32 | DType::U64 => {
                (b.constant(Tensor::scalar(DType::I64, -1.0)), b.cast(rows, DType::I64)?)
            }
            _ => (top, rows),
        };
        rows = b.binary(Binary::Sub, top, signed)?;
    }
    let found = greatest(b, rows, count)?;
    shape[axis] = count;
    let indices = b.view(found, View::dense(&[outer, inner, count]).permute(&[0, 2, 1]), &shape)?;
    Ok(vec![b.gather_elements(x, axis, indices)?, indices])
}

/// For each pair of rows of `boxes`, their intersection over their union.
fn overlaps(b: &mut Builder, boxes: Id, by_centre: bool) -> Checked<Id> {
    let count = b.shape(boxes)[0];
    let mut lengths = Vec::new();
    for axis in 0..2 {
        let (first, second) = (b.slice(boxes, 1, axis, 1)?, b.slice(boxes, 1, axis + 2, 1)?);
        let (low, high) = if by_centre {
            let half = b.with(Binary::Div, second, 2.0)?;
            (b.binary(Binary::Sub, first, half)?, b.binary(Binary::Add, first, half)?)
        } else {
            (b.binary(Binary::Min, first, second)?, b.binary(Binary::Max, first, second)?)
        };
        let across = [b.reshape(low, &[count])?, b.reshape(high, &[count])?];
        let (start, end) =
            (b.binary(Binary::Max, low, across[0])?, b.binary(Binary::Min, high, across[1])?);
        let shared = b.binary(Binary::Sub, end, start)?;
        lengths.push([b.binary(Binary::Sub, high, low)?, b.with(Binary::Max, shared, 0.0)?]);
    }
    let areas = b.binary(Binary::Mul, lengths[0][0], lengths[1][0])?;
    let (across, shared) =
        (b.reshape(areas, &[count])?, b.binary(Binary::Mul, lengths[0][1], lengths[1][1])?);
    let both = b.binary(Binary::Add, areas, across)?;
    let union = b.binary(Binary::Sub, both, shared)?;
    let union = b.with(Binary::Max, union, f32::MIN_POSITIVE.into())?;
    b.binary(Binary::Div, shared, union)
}

/// Which of `boxes`, best first, no better box that is kept overlaps by more than `limit`.
///
/// Each round drops the boxes that those kept in the round before overlap. That settles on the
/// greedy answer, usually within a few rounds, whose number is assumed.
fn survivors(b: &mut Builder, boxes: Id, limit: Id, by_centre: bool) -> Checked<Id> {
    let (count, overlaps) = (b.shape(boxes)[0], overlaps(b, boxes, by_centre)?);
    let (better, worse) = (b.count_along(count, 0, 2), b.count_along(count, 1, 2));
    let (is_ahead, is_close) =
        (b.binary(Binary::Less, better, worse)?, b.binary(Binary::Less, limit, overlaps)?);
    let suppresses = b.binary(Binary::Min, is_ahead, is_close)?;
    let mut kept = b.filled(DType::Bool, &[count, 1], 1.0)?;
    loop {
        let active = b.binary(Binary::Min, suppresses, kept)?;
        let dropped = b.reduce(Fold::Max, active, &[0], false)?;
        let dropped = b.reshape(dropped, &[count, 1])?;
        let changes = b.binary(Binary::Equal, dropped, kept)?;
        let changed = b.reduce(Fold::Max, changes, &[0], false)?;
        if b.assume_number(changed, "state")? == 0.0 {
            return Ok(kept);
        }
        kept = b.not(dropped)?;
    }
}

pub(super) fn non_max_suppression(b: &mut Builder, call: &Call) -> Checked<Id> {
    let (boxes, scores) = (b.real(call.input(0)?)?, b.real(call.input(1)?)?);
    let (batches, classes, length) = match (&b.shape(boxes)[..], &b.shape(scores)[..]) {
        (&[batches, length, 4], &[same, classes, as_many])
            if (batches, length) == (same, as_many) =>
        {
            (batches, classes, length)
        }
        (boxes, scores) => {
            return Err(format!("its boxes {boxes:?} do not suit its scores {scores:?}"));
        }
    };
    let most = call.optional(2).map_or(Ok(0.0), |most| b.assume_number(most, "limit"))? as usize;
    let limit = call.optional(3).unwrap_or_else(|| b.number(boxes, 0.0));
    let mut selected = vec![b.filled(DType::I64, &[0, 3], 0.0)?];
    for row in (0..batches * classes).filter(|_| most > 0 && length > 0) {
        let own = b.view(
            scores,
            View { offset: row * length, ..View::dense(&[1, length]) },
            &[1, length],
        )?;
        let mut count = length;
        if let Some(least) = call.optional(4) {
            let passes = b.binary(Binary::Less, least, own)?;
            let ones = b.cast(passes, DType::I32)?;
            let total = b.reduce(Fold::Sum, ones, &(0..b.rank(ones)).collect::<Vec<_>>(), false)?;
            count = b.assume_number(total, "count")? as usize;
        }
        require!(
            count <= MOST_BOXES,
            "{count} boxes of a class pass its score threshold; the limit is {MOST_BOXES}"
        );
        if count == 0 {
            continue;
        }
        let (order, all) = (greatest(b, own, count)?, b.slice(boxes, 0, row / classes, 1)?);
        let (order, all) = (b.reshape(order, &[count])?, b.reshape(all, &[length, 4])?);
        let sorted = b.gather(all, 0, order)?;
        let kept = survivors(b, sorted, limit, call.flag("center_point_box"))?;
        let ranks = b.true_positions(kept)?;
        let count = b.len(ranks).min(most);
        let ranks = b.view(ranks, View::dense(&[count]), &[count, 1])?;
        let columns = [
            b.filled(DType::I64, &[count, 1], (row / classes) as f64)?,
            b.filled(DType::I64, &[count, 1], (row % classes) as f64)?,
            b.gather(order, 0, ranks)?,
        ];
        selected.push(b.concat(&columns, 1)?);
    }
    b.concat(&selected, 0)
}
