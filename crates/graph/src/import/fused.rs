//! The smaller operators into which onnxruntime's optimisers fuse several standard ones.

use super::{
    builder::Builder, call::Call, convolution, elementwise, matrices, normalisation, quantised,
};
use crate::{
    curve::Function,
    error::{Checked, require},
    graph::{Binary, Fold, Id},
    tensor::DType,
};

/// `x` plus the node's input `index`, if it has that.
fn plus(b: &mut Builder, call: &Call, x: Id, index: usize) -> Checked<Id> {
    call.optional(index).map_or(Ok(x), |addend| b.binary(Binary::Add, x, addend))
}

pub(super) fn bias_gelu(b: &mut Builder, call: &Call, approximation: &str) -> Checked<Id> {
    let x = plus(b, call, call.input(0)?, 1)?;
    elementwise::gelu_of(b, x, approximation)
}

pub(super) fn quick_gelu(b: &mut Builder, call: &Call) -> Checked<Id> {
    b.curve(call.input(0)?, |x| x * elementwise::sigmoid(&(x * call.float("alpha", 1.702))))
}

/// Normalises the rows of `x`, and then applies the node's input `gain` and perhaps a shift.
fn normalised(
    b: &mut Builder,
    call: &Call,
    x: Id,
    centred: bool,
    (gain, shift): (usize, Option<Id>),
) -> Checked<Id> {
    let length = *b.shape(x).last().ok_or("its input must have an axis")?;
    let unit = normalisation::rows(b, x, length, centred, call.float("epsilon", 1e-12))?;
    normalisation::scale_and_shift(b, unit, call.input(gain)?, shift)
}

/// `SkipLayerNormalization` if it is `centred`, and otherwise `SkipSimplifiedLayerNormalization`.
pub(super) fn skip_normalisation(b: &mut Builder, call: &Call, centred: bool) -> Checked<Vec<Id>> {
    let sum = b.binary(Binary::Add, call.input(0)?, call.input(1)?)?;
    let sum = plus(b, call, sum, if centred { 4 } else { 3 })?;
    let result = normalised(b, call, sum, centred, (2, call.optional(3).filter(|_| centred)))?;
    if !call.wants_output(1) && !call.wants_output(2) {
        return Ok(vec![result, result, result, sum]);
    }
    let epsilon = call.float("epsilon", 1e-12);
    let [mean, inverse] = normalisation::statistics(b, sum, b.rank(sum) - 1, centred, epsilon)?;
    Ok(vec![result, mean, inverse, sum])
}

pub(super) fn simplified_normalisation(b: &mut Builder, call: &Call) -> Checked<Vec<Id>> {
    let (x, mut results) = (call.input(0)?, vec![normalisation::root_mean_square(b, call)?]);
    if call.wants_output(1) {
        let (axis, epsilon) = (call.axis(-1, b.rank(x))?, call.float("epsilon", 1e-5));
        results.push(normalisation::statistics(b, x, axis, false, epsilon)?[1]);
    }
    Ok(results)
}

pub(super) fn embed_normalisation(b: &mut Builder, call: &Call) -> Checked<Vec<Id>> {
    let tokens = call.input(0)?;
    let [batch, count] = b.shape(tokens)[..] else {
        return Err("its tokens must be a matrix".to_owned());
    };
    let positions = call.optional(8).unwrap_or_else(|| b.count_along(count, 1, 2));
    let rows = |b: &mut Builder, table: usize, indices: Id| {
        require!(b.rank(call.input(table)?) == 2, "its input {table} must be a matrix");
        b.gather(call.input(table)?, 0, indices)
    };
    let (words, places) = (rows(b, 2, tokens)?, rows(b, 3, positions)?);
    let mut sum = b.binary(Binary::Add, words, places)?;
    if let Some(segments) = call.optional(1) {
        let segments = rows(b, 4, segments)?;
        sum = b.binary(Binary::Add, sum, segments)?;
    }
    let result = normalised(b, call, sum, true, (5, call.optional(6)))?;
    let lengths = match call.optional(7) {
        Some(mask) => {
            let mask = b.reshape(mask, &[batch, count])?;
            let is_token = b.with(Binary::Equal, mask, 1.0)?;
            let ones = b.cast(is_token, DType::I32)?;
            b.reduce(Fold::Sum, ones, &[1], false)?
        }
        None => b.filled(DType::I32, &[batch], 0.0)?,
    };
    Ok(vec![result, b.reshape(lengths, &[batch])?, sum])
}

pub(super) fn matmul(b: &mut Builder, call: &Call) -> Checked<Id> {
    let (mut left, mut right) = (b.real(call.input(0)?)?, b.real(call.input(1)?)?);
    for (x, name) in [(&mut left, "transBatchA"), (&mut right, "transBatchB")] {
        if let (true, rank @ 3..) = (call.flag(name), b.rank(*x)) {
            *x = b.transpose(*x, &(1..rank - 1).chain([0, rank - 1]).collect::<Vec<_>>())?;
        }
    }
    if let (true, rank @ 2..) = (call.flag("transA"), b.rank(left)) {
        left = b.transpose(left, &(0..rank - 2).chain([rank - 1, rank - 2]).collect::<Vec<_>>())?;
    }
    let sums = matrices::product(b, left, right, call.flag("transB"), b.dtype(left))?;
    b.with(Binary::Mul, sums, call.float("alpha", 1.0))
}

/// The node's `activation` of `x`.
fn activated(b: &mut Builder, call: &Call, x: Id, [alpha, beta]: [f64; 2]) -> Checked<Id> {
    match call.text("activation", "") {
        "" => Ok(x),
        "Relu" => b.with(Binary::Max, x, 0.0),
        "Clip" => b.with(Binary::Max, x, alpha).and_then(|x| b.with(Binary::Min, x, beta)),
        "Elu" => b.curve(x, |x| x.if_less(0.0, x.apply(Function::Expm1) * alpha, x)),
        "HardSigmoid" => b.curve(x, |x| (x * alpha + beta).max(0.0).min(1.0)),
        "LeakyRelu" => b.curve(x, |x| x.if_less(0.0, x * alpha, x)),
        name => {
            let curve = elementwise::activation(name);
            let curve = curve.ok_or_else(|| format!("its activation `{name}` is not supported"))?;
            b.curve(x, |_| curve)
        }
    }
}

pub(super) fn gemm(b: &mut Builder, call: &Call) -> Checked<Id> {
    let sums = matrices::gemm(b, call)?;
    activated(
        b,
        call,
        sums,
        ["activation_alpha", "activation_beta"].map(|own| call.float(own, 0.0)),
    )
}

pub(super) fn conv(b: &mut Builder, call: &Call) -> Checked<Id> {
    let sums = convolution::conv(b, call)?;
    let sums = plus(b, call, sums, 3)?;
    let given = call.attribute("activation_params").map_or(&[][..], |own| &own.floats);
    activated(b, call, sums, [0, 1].map(|at| given.get(at).map_or(0.0, |&own| own.into())))
}

/// The product of two `[codes, scale, zero]`s as real numbers, plus the node's input `bias`.
fn scaled_product(
    b: &mut Builder,
    call: &Call,
    [left, right]: [[Option<Id>; 3]; 2],
    bias: usize,
) -> Checked<Id> {
    let sums = quantised::matmul_integer(b, &call.on(&[left[0], right[0], left[2], right[2]]))?;
    let (first, second) = left[1].zip(right[1]).ok_or("one of its scales is missing")?;
    let scale = b.binary(Binary::Mul, first, second)?;
    let sums = b.cast(sums, b.dtype(scale))?;
    let real = b.binary(Binary::Mul, sums, scale)?;
    plus(b, call, real, bias)
}

pub(super) fn matmul_integer_to_float(b: &mut Builder, call: &Call) -> Checked<Id> {
    scaled_product(b, call, [[0, 2, 4], [1, 3, 5]].map(|own| own.map(|at| call.optional(at))), 6)
}

pub(super) fn dynamic_quantize_matmul(b: &mut Builder, call: &Call) -> Checked<Id> {
    let left = quantised::dynamic_quantize_linear(b, call)?;
    let operands = [[0, 1, 2].map(|at| Some(left[at])), [1, 2, 3].map(|at| call.optional(at))];
    scaled_product(b, call, operands, 4)
}
