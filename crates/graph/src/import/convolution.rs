//! Convolutions of any rank, and their transposes, as two-dimensional ones.

use super::{
    builder::Builder,
    call::{Call, positive, sizes},
    movement::surround,
    pooling::{output_shape, per_axis, slides, spatial},
};
use crate::{
    error::{Checked, require},
    graph::{Conv, Id, Primitive, Slide},
    tensor::{DType, Tensor, element_count},
    view::View,
};

/// A window of one element that visits each of `size` positions.
fn pointwise(size: usize) -> Slide {
    Slide { input: size, output: size, kernel: 1, stride: 1, dilation: 1, pad_before: 0 }
}

/// A convolution's constant operands.
pub(super) struct Filters {
    pub weights: Tensor,
    pub bias: Tensor,
    pub groups: usize,
}

impl Filters {
    fn read(b: &mut Builder, call: &Call, transposed: bool) -> Checked<Self> {
        let (shape, weights) = (b.shape(call.input(0)?), b.known(call.input(1)?, "weight tensor")?);
        let groups = positive(call.int("group", 1), "group")?;
        spatial(&shape)?;
        let own = &weights.shape;
        let suits = own.len() == shape.len()
            && weights.len() > 0
            && own[0].is_multiple_of(groups)
            && shape[1] == if transposed { own[0] } else { own[1] * groups };
        require!(suits, "its weights {own:?} in {groups} group(s) do not suit its input {shape:?}");
        let count = if transposed { own[1] * groups } else { own[0] };
        let bias = match call.optional(2) {
            Some(bias) => b.known(bias, "bias")?,
            None => Tensor::float(&[count], vec![0.0; count]),
        };
        require!(bias.shape == [count], "its bias {:?} does not suit {count} filters", bias.shape);
        Ok(Self { weights, bias, groups })
    }
}

pub(super) fn conv(b: &mut Builder, call: &Call) -> Checked<Id> {
    conv_giving(b, call, b.dtype(b.real(call.input(0)?)?))
}

/// The convolution of a `Conv` node's operands, with a result of type `dtype`.
pub(super) fn conv_giving(b: &mut Builder, call: &Call, dtype: DType) -> Checked<Id> {
    let x = call.input(0)?;
    let filters = Filters::read(b, call, false)?;
    let (slides, _): (Vec<_>, Vec<_>) =
        slides(call, &b.shape(x), &filters.weights.shape[2..])?.into_iter().unzip();
    convolve(b, x, filters, &slides, dtype)
}

fn convolve(
    b: &mut Builder,
    x: Id,
    filters: Filters,
    slides: &[Slide],
    dtype: DType,
) -> Checked<Id> {
    let shape = b.shape(x);
    let (batch, channels, count) = (shape[0], shape[1], filters.bias.len());
    let result = output_shape(batch, count, slides);
    let slides = match *slides {
        [across] => [pointwise(1), across],
        [down, across] => [down, across],
        _ => return convolve_by_slices(b, x, filters, slides, dtype),
    };
    let conv = Conv { batch, channels, filters: count, groups: filters.groups, slides };
    let operands = [x, b.constant(filters.weights), b.constant(filters.bias)];
    b.emit(Primitive::Conv(conv), &operands, dtype, &result)
}

/// Removes the first spatial axis: its positions join the batch, and its taps the channels.
fn convolve_by_slices(
    b: &mut Builder,
    x: Id,
    mut filters: Filters,
    slides: &[Slide],
    dtype: DType,
) -> Checked<Id> {
    let (shape, first, count) = (b.shape(x), slides[0], filters.bias.len());
    let mut margins = vec![[0, 0]; shape.len()];
    margins[2] = [first.pad_before as i64, first.pad_after() as i64];
    let padded = surround(b, x, &margins, 0.0)?;
    let plane: usize = shape[3..].iter().product();
    let (step, channel) = (plane as isize, (first.padded() * plane) as isize);
    let slices = View {
        offset: 0,
        dims: vec![shape[0], first.output, shape[1], first.kernel, plane],
        strides: vec![
            channel * shape[1] as isize,
            step * first.stride as isize,
            channel,
            step * first.dilation as isize,
            1,
        ],
    };
    let stacked = [&[shape[0] * first.output, shape[1] * first.kernel], &shape[3..]].concat();
    let x = b.view(padded, slices, &stacked)?;
    let own = &filters.weights.shape;
    filters.weights = filters.weights.reshaped(&[&[own[0], own[1] * own[2]], &own[3..]].concat());
    let y = convolve(b, x, filters, &slides[1..], dtype)?;
    let pixels = slides[1..].iter().map(|slide| slide.output).product();
    let by_filter = View::dense(&[shape[0], first.output, count, pixels]).permute(&[0, 2, 1, 3]);
    b.view(y, by_filter, &output_shape(shape[0], count, slides))
}

/// Mixes the positions of `axis` by a `[new size, old size]` matrix.
pub(super) fn mix_axis(b: &mut Builder, x: Id, axis: usize, matrix: Tensor) -> Checked<Id> {
    let mut shape = b.shape(x);
    let ([outer, length, inner], count) = (crate::view::around(&shape, axis), matrix.shape[0]);
    let planes = b.reshape(x, &[outer, length, inner])?;
    let bias = Tensor::float(&[count], vec![0.0; count]);
    let filters = Filters { weights: matrix.reshaped(&[count, length, 1]), bias, groups: 1 };
    let mixed = convolve(b, planes, filters, &[pointwise(inner)], b.dtype(x))?;
    shape[axis] = count;
    b.reshape(mixed, &shape)
}

pub(super) fn conv_transpose(b: &mut Builder, call: &Call) -> Checked<Id> {
    let x = b.real(call.input(0)?)?;
    let (shape, mut filters) = (b.shape(x), Filters::read(b, call, true)?);
    let slides = transposed_slides(call, &shape[2..], &filters.weights.shape[2..])?;
    let own = filters.weights.shape.clone();
    let (groups, taps) = (filters.groups, own[2..].iter().product());
    let by_group = View::dense(&[groups, own[0] / groups, own[1], taps]);
    let tiles = |(slide, margins): &(Slide, [i64; 2])| {
        slide.stride == slide.kernel
            && slide.dilation == 1
            && *margins == [slide.kernel as i64 - 1; 2]
    };
    if slides.iter().all(tiles) {
        filters.weights = filters.weights.viewed(&by_group.permute(&[0, 2, 3, 1]));
        return upsample_by_blocks(b, x, filters, &own[2..]);
    }
    // In general: spread the input out with zeros, and convolve it with the mirrored filters.
    let mirrored = by_group.permute(&[0, 2, 1, 3]).slice(3, taps - 1, taps, -1);
    let as_conv = [&[own[1] * groups, own[0] / groups], &own[2..]].concat();
    filters.weights = filters.weights.viewed(&mirrored).reshaped(&as_conv);
    let mut spread = shape[..2].to_vec();
    spread.extend(slides.iter().map(|(slide, _)| (slide.input - 1) * slide.stride + 1));
    element_count(&spread)?;
    let mut view = View::dense(&spread);
    let mut crops = vec![[0, 0]; 2];
    let mut dense_slides = Vec::new();
    for (axis, &(slide, margins)) in (2..).zip(&slides) {
        view = view.slice(axis, 0, slide.input, slide.stride as isize);
        crops.push(margins.map(|margin| margin.min(0)));
        let input = (spread[axis] as i64 + crops[axis][0] + crops[axis][1]).max(0) as usize;
        dense_slides.push(Slide {
            input,
            stride: 1,
            pad_before: margins[0].max(0) as usize,
            ..slide
        });
    }
    let padded = dense_slides.iter().map(Slide::padded);
    element_count(&shape[..2].iter().copied().chain(padded).collect::<Vec<_>>())?;
    let mut x = x;
    if spread != shape {
        x = b.emit(Primitive::Place { view, fill: 0.0 }, &[x], b.dtype(x), &spread)?;
    }
    let x = surround(b, x, &crops, 0.0)?;
    convolve(b, x, filters, &dense_slides, b.dtype(x))
}

/// For each axis, the sizes, and the margins around the spread-out input.
fn transposed_slides(
    call: &Call,
    inputs: &[usize],
    kernel: &[usize],
) -> Checked<Vec<(Slide, [i64; 2])>> {
    let rank = inputs.len();
    let strides = per_axis(call, "strides", rank, 1)?;
    let dilations = per_axis(call, "dilations", rank, 1)?;
    let pads = per_axis(call, "pads", 2 * rank, 0)?;
    let extra = per_axis(call, "output_padding", rank, 0)?;
    let asked = call.attribute("output_shape").map(|list| sizes(&list.ints, "`output_shape`"));
    let asked = asked.transpose()?;
    require!(asked.as_ref().is_none_or(|list| list.len() >= rank), "its `output_shape` is short");
    let auto_pad = call.text("auto_pad", "NOTSET");
    let slide_along = |axis: usize| {
        let (input, kernel) = (inputs[axis], kernel[axis]);
        let (stride, dilation) = (strides[axis], dilations[axis]);
        let reach = ((kernel - 1) * dilation) as i64;
        let full = ((input - 1) * stride + extra[axis] + 1) as i64 + reach;
        let target = match &asked {
            Some(list) => Some(list[list.len() - rank + axis]),
            None => auto_pad.starts_with("SAME").then_some(input * stride),
        };
        let (before, output) = match target.map(|size| (size as i64, (full - size as i64).max(0))) {
            Some((size, total)) if auto_pad == "SAME_UPPER" => (total / 2, size),
            Some((size, total)) => (total - total / 2, size),
            None => (pads[axis] as i64, full - (pads[axis] + pads[axis + rank]) as i64),
        };
        let after = output + before - ((input - 1) * stride + 1) as i64;
        let output = positive(output, "output size")?;
        Ok((
            Slide { input, output, kernel, stride, dilation, pad_before: 0 },
            [reach - before, after],
        ))
    };
    (0..rank).map(slide_along).collect()
}

/// A transposed convolution whose blocks do not overlap: a pointwise convolution makes each
/// block's elements as channels, and a view interleaves them. No product is spent on a zero.
fn upsample_by_blocks(
    b: &mut Builder,
    x: Id,
    mut filters: Filters,
    block: &[usize],
) -> Checked<Id> {
    let (shape, count, taps) = (b.shape(x), filters.bias.len(), block.iter().product::<usize>());
    let (rank, pixels) = (block.len(), shape[2..].iter().product());
    filters.weights = filters.weights.reshaped(&[count * taps, shape[1] / filters.groups, 1]);
    filters.bias = filters
        .bias
        .viewed(&View::broadcast(&[count, 1], &[count, taps]))
        .reshaped(&[count * taps]);
    let flat = b.reshape(x, &[shape[0], shape[1], pixels])?;
    let blocks = convolve(b, flat, filters, &[pointwise(pixels)], b.dtype(x))?;
    let order: Vec<usize> =
        [0].into_iter().chain((1..=rank).flat_map(|axis| [rank + axis, axis])).collect();
    let view = View::dense(&[&[shape[0] * count], block, &shape[2..]].concat()).permute(&order);
    let sizes = shape[2..].iter().zip(block).map(|(size, block)| size * block);
    b.view(blocks, view, &[shape[0], count].into_iter().chain(sizes).collect::<Vec<_>>())
}
