//! Reductions along axes.

use super::{
    builder::Builder,
    call::{Call, axes},
    elementwise::abs,
};
use crate::{
    error::{Checked, require},
    graph::{Binary, Fold, Id},
    tensor::{DType, Tensor},
};

/// `x`, reduced along `axes`, without them unless the node keeps them.
fn finish(b: &mut Builder, call: &Call, x: Id, axes: &[usize]) -> Checked<Id> {
    let keep = call.int("keepdims", 1) != 0;
    let kept = b.shape(x).into_iter().enumerate().filter(|(axis, _)| keep || !axes.contains(axis));
    b.reshape(x, &kept.map(|(_, size)| size).collect::<Vec<_>>())
}

fn reduce(b: &mut Builder, call: &Call, x: Id, fold: Fold, average: bool) -> Checked<Id> {
    let mut chosen = axes(&call.list(b, "axes", 1)?.unwrap_or_default(), b.rank(x))?;
    if chosen.is_empty() && !call.flag("noop_with_empty_axes") {
        chosen = (0..b.rank(x)).collect();
    }
    let is_real = b.dtype(x).is_float();
    let mut reduced = b.reduce(fold, x, &chosen, average && is_real)?;
    if average && !is_real {
        reduced = b.with(Binary::Div, reduced, (b.len(x) / b.len(reduced).max(1)) as f64)?;
    }
    finish(b, call, reduced, &chosen)
}

pub(super) fn plain(b: &mut Builder, call: &Call, fold: Fold) -> Checked<Id> {
    reduce(b, call, call.input(0)?, fold, false)
}

pub(super) fn mean(b: &mut Builder, call: &Call) -> Checked<Id> {
    reduce(b, call, call.input(0)?, Fold::Sum, true)
}

pub(super) fn l1(b: &mut Builder, call: &Call) -> Checked<Id> {
    let magnitudes = abs(b, call.input(0)?)?;
    reduce(b, call, magnitudes, Fold::Sum, false)
}

pub(super) fn sum_square(b: &mut Builder, call: &Call) -> Checked<Id> {
    let squares = b.binary(Binary::Mul, call.input(0)?, call.input(0)?)?;
    reduce(b, call, squares, Fold::Sum, false)
}

pub(super) fn l2(b: &mut Builder, call: &Call) -> Checked<Id> {
    let sum = sum_square(b, call)?;
    b.curve(sum, f64::sqrt)
}

/// `ArgMax` and `ArgMin`: the first, or last, position that holds the extreme.
pub(super) fn position_of(b: &mut Builder, call: &Call, fold: Fold) -> Checked<Id> {
    let x = call.input(0)?;
    let shape = b.shape(x);
    let axis = call.axis(0, shape.len())?;
    let length = shape[axis];
    require!(length > 0, "its axis has no elements");
    let extreme = b.reduce(fold, x, &[axis], false)?;
    let holds = b.binary(Binary::Equal, x, extreme)?;
    let mut along = vec![1; shape.len()];
    along[axis] = length;
    let positions = b.constant(Tensor::integer(DType::I64, &along, (0..length as i64).collect()));
    let (pick, loser) =
        if call.flag("select_last_index") { (Fold::Max, 0) } else { (Fold::Min, length - 1) };
    let loser = b.number(positions, loser as f64);
    let candidates = b.select(holds, positions, loser)?;
    let position = b.reduce(pick, candidates, &[axis], false)?;
    finish(b, call, position, &[axis])
}
