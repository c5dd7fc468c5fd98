//! Softmax and the normalising operators.

use super::{
    builder::Builder,
    call::{Call, positive},
};
use crate::{
    curve::Function,
    error::{Checked, require},
    graph::{Binary, Fold, Id, Primitive, Slide},
    tensor::element_count,
    view::{View, around},
};

/// The input as `[outer, axis, inner]`. Before opset 13 the axis takes in all that follow it.
fn softmax_dims(b: &Builder, call: &Call) -> Checked<(Id, [usize; 3])> {
    let x = b.real(call.input(0)?)?;
    let (shape, flattens) = (b.shape(x), call.opset < 13);
    let [outer, length, inner] =
        around(&shape, call.axis(if flattens { 1 } else { -1 }, shape.len())?);
    Ok((x, if flattens { [outer, length * inner, 1] } else { [outer, length, inner] }))
}

pub(super) fn softmax(b: &mut Builder, call: &Call) -> Checked<Id> {
    let (x, dims) = softmax_dims(b, call)?;
    b.emit(Primitive::Softmax(dims), &[x], b.dtype(x), &b.shape(x))
}

pub(super) fn log_softmax(b: &mut Builder, call: &Call) -> Checked<Id> {
    let (x, dims) = softmax_dims(b, call)?;
    let rows = b.reshape(x, &dims)?;
    // The peak's probability is at least 1 / length, so its logarithm is well conditioned.
    let peak = b.reduce(Fold::Max, rows, &[1], false)?;
    let below_peak = b.binary(Binary::Sub, rows, peak)?;
    let shares = b.emit(Primitive::Softmax(dims), &[rows], b.dtype(x), &dims)?;
    let peak_share = b.reduce(Fold::Max, shares, &[1], false)?;
    let peak_log = b.curve(peak_share, |x| x.apply(Function::Log))?;
    let result = b.binary(Binary::Add, below_peak, peak_log)?;
    b.reshape(result, &b.shape(x))
}

/// Normalises each run of `length` elements.
pub(super) fn rows(
    b: &mut Builder,
    x: Id,
    length: usize,
    centred: bool,
    epsilon: f64,
) -> Checked<Id> {
    let primitive = Primitive::Normalise { length, centred, epsilon };
    b.emit(primitive, &[b.real(x)?], b.dtype(x), &b.shape(x))
}

fn normalise(b: &mut Builder, call: &Call, length: usize, centred: bool) -> Checked<Id> {
    rows(b, call.input(0)?, length, centred, call.float("epsilon", 1e-5))
}

pub(super) fn scale_and_shift(b: &mut Builder, x: Id, scale: Id, shift: Option<Id>) -> Checked<Id> {
    let scaled = b.binary(Binary::Mul, x, scale)?;
    shift.map_or(Ok(scaled), |shift| b.binary(Binary::Add, scaled, shift))
}

/// The mean and the variance of `x` along `axes`.
fn moments(b: &mut Builder, x: Id, axes: &[usize]) -> Checked<(Id, Id)> {
    let mean = b.reduce(Fold::Sum, x, axes, true)?;
    let deviation = b.binary(Binary::Sub, x, mean)?;
    let square = b.binary(Binary::Mul, deviation, deviation)?;
    Ok((mean, b.reduce(Fold::Sum, square, axes, true)?))
}

fn inverse_deviation(b: &mut Builder, variance: Id, epsilon: f64) -> Checked<Id> {
    b.curve(variance, |variance| 1.0 / (variance + epsilon).apply(Function::Sqrt))
}

/// The mean and the inverse deviation of `x` from `axis` on. Unless `centred`, the mean counts as 0.
pub(super) fn statistics(
    b: &mut Builder,
    x: Id,
    axis: usize,
    centred: bool,
    epsilon: f64,
) -> Checked<[Id; 2]> {
    let axes: Vec<usize> = (axis..b.rank(x)).collect();
    let (mean, variance) = if centred {
        moments(b, x, &axes)?
    } else {
        let square = b.binary(Binary::Mul, x, x)?;
        let variance = b.reduce(Fold::Sum, square, &axes, true)?;
        (b.filled(b.dtype(x), &b.shape(variance), 0.0)?, variance)
    };
    Ok([mean, inverse_deviation(b, variance, epsilon)?])
}

pub(super) fn layer(b: &mut Builder, call: &Call) -> Checked<Vec<Id>> {
    let x = call.input(0)?;
    let shape = b.shape(x);
    let axis = call.axis(-1, shape.len())?;
    let unit = normalise(b, call, shape[axis..].iter().product(), true)?;
    let result = scale_and_shift(b, unit, call.input(1)?, call.optional(2))?;
    if !call.wants_output(1) && !call.wants_output(2) {
        return Ok(vec![result]);
    }
    let [mean, inverse] = statistics(b, x, axis, true, call.float("epsilon", 1e-5))?;
    Ok(vec![result, mean, inverse])
}

pub(super) fn root_mean_square(b: &mut Builder, call: &Call) -> Checked<Id> {
    let shape = b.shape(call.input(0)?);
    let unit = normalise(b, call, shape[call.axis(-1, shape.len())?..].iter().product(), false)?;
    scale_and_shift(b, unit, call.input(1)?, None)
}

fn channel_count(b: &Builder, call: &Call) -> Checked<usize> {
    let shape = b.shape(call.input(0)?);
    require!(shape.len() >= 2, "its input {shape:?} must have batch and channel axes");
    Ok(shape[1])
}

/// Input `index`, with a value for each channel or each group of channels, shaped to broadcast.
fn per_channel(b: &mut Builder, call: &Call, index: usize) -> Checked<Id> {
    let (channels, values) = (channel_count(b, call)?, call.input(index)?);
    let count = b.len(values);
    require!(
        count > 0 && channels.is_multiple_of(count),
        "its input {index} has {count} values for {channels} channels"
    );
    let mut shape = vec![1; b.rank(call.input(0)?) - 1];
    shape[0] = channels;
    b.view(values, View::broadcast(&[count, 1], &[count, channels / count]), &shape)
}

fn in_groups(b: &mut Builder, call: &Call, groups: usize) -> Checked<Id> {
    let channels = channel_count(b, call)?;
    require!(groups > 0 && channels.is_multiple_of(groups), "{groups} groups do not fit");
    let length = b.shape(call.input(0)?)[1..].iter().product::<usize>() / groups;
    let unit = normalise(b, call, length, true)?;
    let (scale, shift) = (per_channel(b, call, 1)?, per_channel(b, call, 2)?);
    scale_and_shift(b, unit, scale, Some(shift))
}

pub(super) fn instance(b: &mut Builder, call: &Call) -> Checked<Id> {
    in_groups(b, call, channel_count(b, call)?)
}

pub(super) fn group(b: &mut Builder, call: &Call) -> Checked<Id> {
    in_groups(b, call, positive(call.int("num_groups", 0), "num_groups")?)
}

pub(super) fn batch(b: &mut Builder, call: &Call) -> Checked<Vec<Id>> {
    let x = b.real(call.input(0)?)?;
    let (scale, shift) = (per_channel(b, call, 1)?, per_channel(b, call, 2)?);
    let stored = [per_channel(b, call, 3)?, per_channel(b, call, 4)?];
    let training = call.flag("training_mode");
    let others: Vec<usize> = (0..b.rank(x)).filter(|&axis| axis != 1).collect();
    let (mean, variance) = if training { moments(b, x, &others)? } else { stored.into() };
    let inverse = inverse_deviation(b, variance, call.float("epsilon", 1e-5))?;
    let gain = b.binary(Binary::Mul, scale, inverse)?;
    let centre = b.binary(Binary::Mul, mean, gain)?;
    let offset = b.binary(Binary::Sub, shift, centre)?;
    let mut results = vec![scale_and_shift(b, x, gain, Some(offset))?];
    let momentum = call.float("momentum", 0.9);
    for (old, new) in stored.into_iter().zip([mean, variance]).filter(|_| training) {
        let (old, new) =
            (b.with(Binary::Mul, old, momentum)?, b.with(Binary::Mul, new, 1.0 - momentum)?);
        let running = b.binary(Binary::Add, old, new)?;
        results.push(b.reshape(running, &[b.len(running)])?);
    }
    Ok(results)
}

pub(super) fn local_response(b: &mut Builder, call: &Call) -> Checked<Id> {
    let x = b.real(call.input(0)?)?;
    let (shape, channels) = (b.shape(x), channel_count(b, call)?);
    let kernel = positive(call.int("size", 0), "size")?;
    let (alpha, beta) = (call.float("alpha", 1e-4), call.float("beta", 0.75));
    let bias = call.float("bias", 1.0);
    let [batch, _, pixels] = around(&shape, 1);
    element_count(&[batch, channels + kernel, pixels])?;
    let slide = |size: usize, kernel: usize| Slide {
        input: size,
        output: size,
        kernel,
        stride: 1,
        dilation: 1,
        pad_before: (kernel - 1) / 2,
    };
    let squares = b.binary(Binary::Mul, x, x)?;
    let factor = b.number(x, 1.0 / kernel as f64);
    let pool = Primitive::Pool {
        fold: Fold::Sum,
        slides: vec![slide(channels, kernel), slide(pixels, 1)],
    };
    let energy = b.emit(pool, &[squares, factor], b.dtype(x), &shape)?;
    let gain =
        b.curve(energy, |energy| (energy.max(0.0) * alpha + bias).with(Binary::Pow, -beta))?;
    b.binary(Binary::Mul, x, gain)
}
