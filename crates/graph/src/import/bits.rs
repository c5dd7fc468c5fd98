//! Operators on the bits of integers.

use super::{builder::Builder, call::Call};
use crate::{
    error::{Checked, require},
    graph::{Binary, Id},
    tensor::DType,
};

fn integer(b: &Builder, x: Id) -> Checked<Id> {
    require!(!b.dtype(x).is_float(), "it needs integers, not {}", b.dtype(x));
    Ok(x)
}

pub(super) fn combine(b: &mut Builder, call: &Call, operator: Binary) -> Checked<Id> {
    b.binary(operator, integer(b, call.input(0)?)?, call.input(1)?)
}

pub(super) fn invert(b: &mut Builder, call: &Call) -> Checked<Id> {
    b.with(Binary::Xor, integer(b, call.input(0)?)?, -1.0)
}

/// A barrel shifter: each bit of the distance multiplies or divides by its own power of two.
pub(super) fn shift(b: &mut Builder, call: &Call) -> Checked<Id> {
    let (x, distance) = (integer(b, call.input(0)?)?, call.input(1)?);
    b.same_kind(x, distance)?;
    let is_left = match call.text("direction", "") {
        "LEFT" => true,
        "RIGHT" => false,
        other => return Err(format!("its direction `{other}` is unknown")),
    };
    let range = b.dtype(x).range();
    let width = range.end().abs_diff(*range.start()).count_ones();
    let [zero, one] = [0.0, 1.0].map(|number| b.number(x, number));
    let beyond = b.with(Binary::And, distance, -f64::from(width))?;
    let beyond = b.cast(beyond, DType::Bool)?;
    let (distance, mut shifted) = (b.select(beyond, zero, distance)?, x);
    for step in (0..width.ilog2()).map(|bit| 1 << bit) {
        let is_set = b.with(Binary::And, distance, step.into())?;
        let is_set = b.cast(is_set, DType::Bool)?;
        if b.graph.constant(is_set).is_some_and(|truths| !truths.ints().contains(&1)) {
            continue;
        }
        let power = b.number(x, libm::exp2(step.into()));
        let factor = b.select(is_set, power, one)?;
        shifted = if is_left {
            b.binary(Binary::Mul, shifted, factor)?
        } else {
            // Without its low bits a negative number is rounded down too.
            let low = b.binary(Binary::Sub, factor, one)?;
            let low = b.binary(Binary::And, shifted, low)?;
            let multiple = b.binary(Binary::Sub, shifted, low)?;
            b.binary(Binary::Div, multiple, factor)?
        };
    }
    let mut fill = zero;
    if !is_left && *range.start() < 0 && b.dtype(x) != DType::U64 {
        let (is_negative, ones) = (b.with(Binary::Less, x, 0.0)?, b.number(x, -1.0));
        fill = b.select(is_negative, ones, zero)?;
    }
    b.select(beyond, fill, shifted)
}
