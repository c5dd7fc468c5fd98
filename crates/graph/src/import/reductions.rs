//! Reductions along axes.

use super::{
    builder::Builder,
    call::{Call, axes, axis},
    elementwise::{abs, differ},
    movement::surround,
};
use crate::{
    curve::Function,
    error::{Checked, require},
    graph::{Binary, Fold, Id},
    tensor::DType,
};

/// `x`, reduced along `axes`, without them unless the node keeps them.
fn finish(b: &mut Builder, call: &Call, x: Id, axes: &[usize]) -> Checked<Id> {
    let keep = call.int("keepdims", 1) != 0;
    let kept = b.shape(x).into_iter().enumerate().filter(|(axis, _)| keep || !axes.contains(axis));
    b.reshape(x, &kept.map(|(_, size)| size).collect::<Vec<_>>())
}

fn chosen_axes(b: &mut Builder, call: &Call, x: Id) -> Checked<Vec<usize>> {
    let chosen = axes(&call.list(b, "axes", 1)?.unwrap_or_default(), b.rank(x))?;
    let takes_all = chosen.is_empty() && !call.flag("noop_with_empty_axes");
    Ok(if takes_all { (0..b.rank(x)).collect() } else { chosen })
}

fn reduce(b: &mut Builder, call: &Call, x: Id, fold: Fold, average: bool) -> Checked<Id> {
    let (chosen, is_real) = (chosen_axes(b, call, x)?, b.dtype(x).is_float());
    let reduced = if average && !is_real {
        // The sum may pass the ends of a type that holds the mean.
        let wide = b.cast(x, DType::I64)?;
        let sum = b.reduce(fold, wide, &chosen, false)?;
        let mean = b.with(Binary::Div, sum, (b.len(x) / b.len(sum).max(1)) as f64)?;
        b.cast(mean, b.dtype(x))?
    } else {
        b.reduce(fold, x, &chosen, average)?
    };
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
    b.curve(sum, |x| x.apply(Function::Sqrt))
}

pub(super) fn log_sum(b: &mut Builder, call: &Call) -> Checked<Id> {
    let sum = plain(b, call, Fold::Sum)?;
    b.curve(sum, |x| x.apply(Function::Log))
}

pub(super) fn log_sum_exp(b: &mut Builder, call: &Call) -> Checked<Id> {
    let x = b.real(call.input(0)?)?;
    let chosen = chosen_axes(b, call, x)?;
    // A peak of minus infinity would leave NaN.
    let peak = b.reduce(Fold::Max, x, &chosen, false)?;
    let peak = b.with(Binary::Max, peak, f32::MIN.into())?;
    let below_peak = b.binary(Binary::Sub, x, peak)?;
    let powers = b.curve(below_peak, |x| x.apply(Function::Exp))?;
    let sum = b.reduce(Fold::Sum, powers, &chosen, false)?;
    let logarithm = b.curve(sum, |x| x.apply(Function::Log))?;
    let result = b.binary(Binary::Add, logarithm, peak)?;
    finish(b, call, result, &chosen)
}

/// Multiplies the two halves of each axis until one position is left.
pub(super) fn product(b: &mut Builder, call: &Call) -> Checked<Id> {
    let mut x = call.input(0)?;
    let chosen = chosen_axes(b, call, x)?;
    for &axis in &chosen {
        while b.shape(x)[axis] != 1 {
            let (length, mut margins) = (b.shape(x)[axis], vec![[0, 0]; b.rank(x)]);
            let half = length.div_ceil(2).max(1);
            margins[axis][1] = (2 * half - length) as i64;
            let even = surround(b, x, &margins, 1.0)?;
            let (first, second) = (b.slice(even, axis, 0, half)?, b.slice(even, axis, half, half)?);
            x = b.binary(Binary::Mul, first, second)?;
        }
    }
    finish(b, call, x, &chosen)
}

/// `x` moved along `axis` by `distance`, with zeros coming in.
fn shifted(b: &mut Builder, x: Id, axis: usize, distance: i64) -> Checked<Id> {
    let mut margins = vec![[0, 0]; b.rank(x)];
    margins[axis] = [distance, -distance];
    surround(b, x, &margins, 0.0)
}

/// The running sums along `axis`, forwards if `direction` is 1 and backwards if it is -1. Each
/// round adds the sums from twice as far away as the round before.
pub(super) fn running(b: &mut Builder, mut x: Id, axis: usize, direction: i64) -> Checked<Id> {
    for bit in 0..b.shape(x)[axis].next_power_of_two().ilog2() {
        let earlier = shifted(b, x, axis, direction << bit)?;
        x = b.binary(Binary::Add, x, earlier)?;
    }
    Ok(x)
}

pub(super) fn cumulative_sum(b: &mut Builder, call: &Call) -> Checked<Id> {
    let mut x = call.input(0)?;
    let axis = axis(b.assume_number(call.input(1)?, "axis")? as i64, b.rank(x))?;
    let direction = if call.flag("reverse") { -1 } else { 1 };
    if call.flag("exclusive") && b.len(x) > 0 {
        x = shifted(b, x, axis, direction)?;
    }
    running(b, x, axis, direction)
}

/// `ArgMax` and `ArgMin`: the first, or last, position that holds the extreme.
pub(super) fn position_of(b: &mut Builder, call: &Call, fold: Fold) -> Checked<Id> {
    let x = call.input(0)?;
    let shape = b.shape(x);
    let axis = call.axis(0, shape.len())?;
    let length = shape[axis];
    require!(length > 0, "its axis has no elements");
    let extreme = b.reduce(fold, x, &[axis], false)?;
    let mut holds = b.binary(Binary::Equal, x, extreme)?;
    if b.dtype(x).is_float() {
        // NaN is the extreme of any row that has one.
        let is_nan = differ(b, x, x)?;
        holds = b.binary(Binary::Max, holds, is_nan)?;
    }
    let positions = b.count_along(length, axis, shape.len());
    let (pick, loser) =
        if call.flag("select_last_index") { (Fold::Max, 0) } else { (Fold::Min, length - 1) };
    let loser = b.number(positions, loser as f64);
    let candidates = b.select(holds, positions, loser)?;
    let position = b.reduce(pick, candidates, &[axis], false)?;
    finish(b, call, position, &[axis])
}
