//! Window geometry, and the pooling operators.

use super::{
    builder::Builder,
    call::{Call, sizes},
};
use crate::{
    error::{Checked, require},
    graph::{Binary, Fold, Id, Primitive, Slide},
    tensor::{DType, Tensor, element_count},
    view::View,
    windows::Windows,
};

/// An attribute with `count` sizes, each `default` if it is absent.
pub(super) fn per_axis(
    call: &Call,
    name: &str,
    count: usize,
    default: usize,
) -> Checked<Vec<usize>> {
    let Some(attribute) = call.attribute(name) else { return Ok(vec![default; count]) };
    let list = sizes(&attribute.ints, &format!("`{name}`"))?;
    require!(list.len() == count, "its `{name}` {list:?} must have {count} entries");
    require!(list.iter().all(|&size| size >= default), "its `{name}` {list:?} must be positive");
    Ok(list)
}

/// The axes after batch and channel.
pub(super) fn spatial(shape: &[usize]) -> Checked<&[usize]> {
    require!(shape.len() >= 3, "its input {shape:?} must have batch, channel and spatial axes");
    require!(!shape[1..].contains(&0), "its input {shape:?} has no elements");
    Ok(&shape[2..])
}

/// How `kernel` slides over `shape`, with the padding declared after each axis.
pub(super) fn slides(
    call: &Call,
    shape: &[usize],
    kernel: &[usize],
) -> Checked<Vec<(Slide, usize)>> {
    let inputs = spatial(shape)?;
    let rank = inputs.len();
    require!(
        kernel.len() == rank && !kernel.contains(&0),
        "its kernel {kernel:?} does not suit its input {shape:?}"
    );
    let strides = per_axis(call, "strides", rank, 1)?;
    let dilations = per_axis(call, "dilations", rank, 1)?;
    let pads = per_axis(call, "pads", 2 * rank, 0)?;
    let mut slides = Vec::new();
    for (axis, &input) in inputs.iter().enumerate() {
        let (kernel, stride, dilation) = (kernel[axis], strides[axis], dilations[axis]);
        let extent = (kernel - 1) * dilation + 1;
        let same = ((input.div_ceil(stride) - 1) * stride + extent).saturating_sub(input);
        let (pad_before, after) = match call.text("auto_pad", "NOTSET") {
            "NOTSET" | "" => (pads[axis], pads[axis + rank]),
            "VALID" => (0, 0),
            "SAME_UPPER" => (same / 2, same.div_ceil(2)),
            "SAME_LOWER" => (same.div_ceil(2), same / 2),
            other => return Err(format!("its `auto_pad` `{other}` is unknown")),
        };
        let rounding = if call.flag("ceil_mode") { stride - 1 } else { 0 };
        let room =
            (pad_before + input + after + rounding).checked_sub(extent).ok_or_else(|| {
                format!("its window of {extent} is larger than the padded input {shape:?}")
            })?;
        let mut output = room / stride + 1;
        if rounding > 0 && output > 1 && (output - 1) * stride >= pad_before + input {
            output -= 1;
        }
        slides.push((Slide { input, output, kernel, stride, dilation, pad_before }, after));
    }
    let padded = slides.iter().map(|(slide, _)| slide.padded());
    element_count(&shape[..2].iter().copied().chain(padded).collect::<Vec<_>>())?;
    Ok(slides)
}

pub(super) fn output_shape(batch: usize, channels: usize, slides: &[Slide]) -> Vec<usize> {
    [batch, channels].into_iter().chain(slides.iter().map(|slide| slide.output)).collect()
}

fn pool_slides(call: &Call, shape: &[usize]) -> Checked<(Vec<Slide>, Vec<usize>)> {
    let kernel = sizes(&call.required("kernel_shape")?.ints, "`kernel_shape`")?;
    Ok(slides(call, shape, &kernel)?.into_iter().unzip())
}

pub(super) fn max_pool(b: &mut Builder, call: &Call) -> Checked<Vec<Id>> {
    let x = call.input(0)?;
    let shape = b.shape(x);
    let (slides, _) = pool_slides(call, &shape)?;
    let primitive = Primitive::Pool { fold: Fold::Max, slides: slides.clone() };
    let pooled = b.emit(primitive, &[x], b.dtype(x), &output_shape(shape[0], shape[1], &slides))?;
    if !call.wants_output(1) {
        return Ok(vec![pooled]);
    }
    Ok(vec![pooled, positions_of_maxima(b, call, &slides, pooled)?])
}

/// `MaxPool`'s second output: the first position in each window that holds its maximum.
fn positions_of_maxima(b: &mut Builder, call: &Call, slides: &[Slide], pooled: Id) -> Checked<Id> {
    let x = call.input(0)?;
    let (shape, count, result) = (b.shape(x), b.len(x), b.shape(pooled));
    let mut numbering = View::dense(&shape);
    if call.flag("storage_order") {
        let reversed: Vec<usize> = [0, 1].into_iter().chain((2..shape.len()).rev()).collect();
        numbering = View::dense(&numbering.permute(&reversed).dims).permute(&reversed);
    }
    let numbers = numbering.read(&(0..count as i64).collect::<Vec<_>>());
    let numbers = b.constant(Tensor::integer(DType::I64, &shape, numbers));
    let windows = Windows::new(count, slides);
    let mut padded = |x: Id, fill: f64| {
        let place = Primitive::Place { view: windows.interior.clone(), fill };
        b.emit(place, &[x], b.dtype(x), &[windows.padded_length])
    };
    let (values, numbers) = (padded(x, 0.0)?, padded(numbers, -1.0)?);
    let mut offsets = Vec::new();
    windows.taps.for_each(|offset| offsets.push(offset));
    require!(offsets.len() <= 1024, "it gives indices only for windows of up to 1024 elements");
    let mut found = b.filled(DType::I64, &result, -1.0)?;
    for offset in offsets.into_iter().rev() {
        let tap = View { offset, ..windows.corners.clone() };
        let (value, number) =
            (b.view(values, tap.clone(), &result)?, b.view(numbers, tap, &result)?);
        let (is_most, outside) =
            (b.binary(Binary::Equal, value, pooled)?, b.with(Binary::Less, number, 0.0)?);
        let inside = b.not(outside)?;
        let wins = b.binary(Binary::Min, is_most, inside)?;
        found = b.select(wins, number, found)?;
    }
    Ok(found)
}

pub(super) fn average_pool(b: &mut Builder, call: &Call) -> Checked<Id> {
    let x = b.real(call.input(0)?)?;
    let shape = b.shape(x);
    let (slides, declared_after) = pool_slides(call, &shape)?;
    let result = output_shape(shape[0], shape[1], &slides);
    let mut factors = vec![1.0];
    for (slide, after) in slides.iter().zip(declared_after) {
        let end = slide.pad_before + slide.input;
        let counted =
            if call.flag("count_include_pad") { 0..end + after } else { slide.pad_before..end };
        let share = |position: usize| {
            let taps_below = |limit: usize| {
                let reach = limit.saturating_sub(position * slide.stride);
                reach.div_ceil(slide.dilation).min(slide.kernel)
            };
            1.0 / (taps_below(counted.end) - taps_below(counted.start)).max(1) as f32
        };
        let shares: Vec<f32> = (0..slide.output).map(share).collect();
        factors = factors.iter().flat_map(|a| shares.iter().map(move |b| a * b)).collect();
    }
    let factors = b.constant(if factors.iter().all(|&factor| factor == factors[0]) {
        Tensor::float(&[], vec![factors[0]])
    } else {
        Tensor::float(&result[2..], factors)
    });
    b.emit(Primitive::Pool { fold: Fold::Sum, slides }, &[x, factors], b.dtype(x), &result)
}

fn global(b: &mut Builder, call: &Call, fold: Fold) -> Checked<Id> {
    let x = b.real(call.input(0)?)?;
    let axes: Vec<usize> = (2..2 + spatial(&b.shape(x))?.len()).collect();
    b.reduce(fold, x, &axes, fold == Fold::Sum)
}

pub(super) fn global_average_pool(b: &mut Builder, call: &Call) -> Checked<Id> {
    global(b, call, Fold::Sum)
}

pub(super) fn global_max_pool(b: &mut Builder, call: &Call) -> Checked<Id> {
    global(b, call, Fold::Max)
}
