//! Operators whose results are known while planning.

use super::{
    builder::Builder,
    call::{Call, sizes},
};
use crate::{
    error::{Checked, require},
    graph::Id,
    tensor::{DType, Tensor, element_count},
};

pub(super) fn constant(b: &mut Builder, call: &Call) -> Checked<Id> {
    let tensor = call.node.attributes.iter().find_map(|(name, value)| match name.as_str() {
        "value" | "sparse_value" => value.tensor.clone(),
        "value_float" => Some(Tensor::float(&[], vec![value.float])),
        "value_floats" => Some(Tensor::float(&[value.floats.len()], value.floats.clone())),
        "value_int" => Some(Tensor::integer(DType::I64, &[], vec![value.int])),
        "value_ints" => Some(Tensor::integer(DType::I64, &[value.ints.len()], value.ints.clone())),
        _ => None,
    });
    Ok(b.constant(tensor.ok_or("only numeric constants are supported")?))
}

pub(super) fn constant_of_shape(b: &mut Builder, call: &Call) -> Checked<Id> {
    let shape = sizes(&b.assume(call.input(0)?)?.ints(), "shape")?;
    let value = call.attribute("value").and_then(|attribute| attribute.tensor.clone());
    let value = b.constant(value.unwrap_or_else(|| Tensor::scalar(DType::F32, 0.0)));
    let value = b.reshape(value, &[])?;
    b.expand(value, &shape)
}

pub(super) fn range(b: &mut Builder, call: &Call) -> Checked<Id> {
    let mut scalar = |index: usize, what: &str| b.assume_number(call.input(index)?, what);
    let (start, limit, delta) = (scalar(0, "start")?, scalar(1, "limit")?, scalar(2, "delta")?);
    require!(delta != 0.0, "its delta is zero");
    let dtype = b.dtype(call.input(0)?);
    let tensor = if dtype.is_float() {
        let count = element_count(&[((limit - start) / delta).ceil() as usize])?;
        let values = (0..count).map(|step| start + step as f64 * delta);
        Tensor::double(&[count], values.collect()).cast(dtype)
    } else {
        // A float would round integers of over 53 bits.
        let mut whole = |index: usize| b.assume(call.input(index)?).map(|own| own.ints()[0]);
        let (start, limit, delta) = (whole(0)?, whole(1)?, whole(2)?);
        require!(delta != 0, "its delta is zero");
        let distance = if (limit > start) == (delta > 0) { limit.abs_diff(start) } else { 0 };
        let count = element_count(&[distance.div_ceil(delta.unsigned_abs()) as usize])?;
        let value = |step: i64| start.wrapping_add(step.wrapping_mul(delta));
        Tensor::integer(dtype, &[count], (0..count as i64).map(value).collect())
    };
    Ok(b.constant(tensor))
}

pub(super) fn shape(b: &mut Builder, call: &Call) -> Checked<Id> {
    let shape = b.shape(call.input(0)?);
    let rank = shape.len() as i64;
    let bound = |given: i64| (if given < 0 { given + rank } else { given }).clamp(0, rank) as usize;
    let (start, end) = (bound(call.int("start", 0)), bound(call.int("end", rank)));
    let kept: Vec<i64> = shape[start..end.max(start)].iter().map(|&size| size as i64).collect();
    Ok(b.constant(Tensor::integer(DType::I64, &[kept.len()], kept)))
}

pub(super) fn size(b: &mut Builder, call: &Call) -> Checked<Id> {
    let count = b.len(call.input(0)?);
    Ok(b.constant(Tensor::scalar(DType::I64, count as f64)))
}

/// Noise from the node's `seed`, or else from its number, so that every run has the same.
pub(super) fn noise(b: &mut Builder, call: &Call, is_normal: bool) -> Checked<Id> {
    let (shape, dtype) = match call.optional(0) {
        Some(like) => (b.shape(like), call.dtype(b.dtype(like))?),
        None => (sizes(&call.required("shape")?.ints, "shape")?, call.dtype(DType::F32)?),
    };
    let seed = call.attribute("seed").map_or(b.node as u64, |seed| seed.float.to_bits().into());
    // Each turn of a loop has another key.
    // Seeds that lie close together give related numbers, so each is mixed first.
    let mixed = (seed ^ (b.next_key().1 as u64) << 32).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let mut random = fastrand::Rng::with_seed(fastrand::Rng::with_seed(mixed).u64(..));
    let (mean, scale) = (call.float("mean", 0.0), call.float("scale", 1.0));
    let (low, high) = (call.float("low", 0.0), call.float("high", 1.0));
    let draw = |_| {
        if !is_normal {
            return (low + (high - low) * f64::from(random.f32())) as f32;
        }
        let radius = (-2.0 * libm::log1p(-random.f64())).sqrt();
        (mean + scale * radius * libm::cos(std::f64::consts::TAU * random.f64())) as f32
    };
    let values = (0..element_count(&shape)?).map(draw).collect();
    Ok(b.constant(Tensor::float(&shape, values).cast(dtype)))
}
