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
        "value" => value.tensor.clone(),
        "value_float" => Some(Tensor::float(&[], vec![value.float])),
        "value_floats" => Some(Tensor::float(&[value.floats.len()], value.floats.clone())),
        "value_int" => Some(Tensor::integer(DType::I64, &[], vec![value.int])),
        "value_ints" => Some(Tensor::integer(DType::I64, &[value.ints.len()], value.ints.clone())),
        _ => None,
    });
    Ok(b.constant(tensor.ok_or("only dense numeric constants are supported")?))
}

pub(super) fn constant_of_shape(b: &mut Builder, call: &Call) -> Checked<Id> {
    let shape = sizes(&b.known(call.input(0)?, "shape")?.ints(), "shape")?;
    let value = call.attribute("value").and_then(|attribute| attribute.tensor.clone());
    let value = b.constant(value.unwrap_or_else(|| Tensor::scalar(DType::F32, 0.0)));
    let value = b.reshape(value, &[])?;
    b.expand(value, &shape)
}

pub(super) fn range(b: &mut Builder, call: &Call) -> Checked<Id> {
    let mut scalar = |index: usize, what: &str| {
        b.known(call.input(index)?, what)?.only().ok_or(format!("its {what} must be a scalar"))
    };
    let (start, limit, delta) = (scalar(0, "start")?, scalar(1, "limit")?, scalar(2, "delta")?);
    require!(delta != 0.0, "its delta is zero");
    let count = element_count(&[((limit - start) / delta).ceil() as usize])?;
    let values = (0..count).map(|step| start + step as f64 * delta);
    let dtype = b.dtype(call.input(0)?);
    Ok(b.constant(if dtype.is_float() {
        Tensor::float(&[count], values.map(|value| value as f32).collect()).cast(dtype)
    } else {
        Tensor::integer(dtype, &[count], values.map(|value| value as i64).collect())
    }))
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
