//! Convolution and matrix multiplication in `f32`, and their gradients.

use crate::{
    graph::{Conv, MatMul, Slide},
    tensor::Tensor,
};

/// The most elements in the matrix of patches that stands for part of a convolution's input.
const PATCH_ELEMENTS: usize = 1 << 20;

/// Adds `left * right` to `sums`, whose rows are `pitch` apart.
fn accumulate(shape: MatMul, left: &[f32], right: &[f32], sums: &mut [f32], pitch: usize) {
    accumulate_turned(false, shape, left, right, sums, pitch);
}

/// The same, with `left` stored as `[depth, rows]` if it is `turned`.
fn accumulate_turned(
    turned: bool,
    shape: MatMul,
    left: &[f32],
    right: &[f32],
    sums: &mut [f32],
    pitch: usize,
) {
    let MatMul { rows, depth, columns, transposed, .. } = shape;
    if rows * depth * columns == 0 {
        return;
    }
    assert!(left.len() >= rows * depth && right.len() >= depth * columns);
    assert!(pitch >= columns && sums.len() >= (rows - 1) * pitch + columns);
    if rows == 1 {
        return accumulate_row(transposed, &left[..depth], right, &mut sums[..columns]);
    }
    let (down, across) = if transposed { (1, depth as isize) } else { (columns as isize, 1) };
    let (a, b, c) = (left.as_ptr(), right.as_ptr(), sums.as_mut_ptr());
    let (a_down, a_across) = if turned { (1, rows as isize) } else { (depth as isize, 1) };
    // SAFETY: the assertions keep every strided element inside its slice, the rows of `sums` do
    // not overlap, and `sums` is borrowed exclusively.
    unsafe {
        matrixmultiply::sgemm(
            rows,
            depth,
            columns,
            1.0,
            a,
            a_down,
            a_across,
            b,
            down,
            across,
            1.0,
            c,
            pitch as isize,
            1,
        );
    }
}

/// A single row, for which packing the right operand would cost more than the product.
fn accumulate_row(transposed: bool, left: &[f32], right: &[f32], sums: &mut [f32]) {
    if transposed {
        for (sum, column) in sums.iter_mut().zip(right.chunks(left.len())) {
            let mut partial = [0.0; 16];
            for (a, b) in left.chunks(16).zip(column.chunks(16)) {
                partial.iter_mut().zip(a.iter().zip(b)).for_each(|(sum, (a, b))| *sum += a * b);
            }
            *sum += partial.iter().sum::<f32>();
        }
    } else {
        for (a, row) in left.iter().zip(right.chunks(sums.len())) {
            sums.iter_mut().zip(row).for_each(|(sum, b)| *sum += a * b);
        }
    }
}

pub fn multiply(shape: &MatMul, left: &Tensor, right: &Tensor, bias: &Tensor) -> Vec<f32> {
    let &MatMul { batch, rows, depth, columns, .. } = shape;
    let (left, right) = (left.floats(), right.floats());
    let mut sums = bias.floats().repeat(batch * rows);
    for (item, sums) in sums.chunks_mut(rows * columns).enumerate() {
        let (left, right) = (&left[item * rows * depth..], &right[item * depth * columns..]);
        accumulate(*shape, left, right, sums, columns);
    }
    sums
}

/// The same in `float64`.
pub(super) fn multiply_doubles(
    shape: &MatMul,
    left: &Tensor,
    right: &Tensor,
    bias: &Tensor,
) -> Vec<f64> {
    let &MatMul { batch, rows, depth, columns, transposed } = shape;
    let (left, right) = (left.doubles(), right.doubles());
    let (down, across) = if transposed { (1, depth) } else { (columns, 1) };
    let mut sums = bias.doubles().repeat(batch * rows);
    for (row, (sums, terms)) in sums.chunks_mut(columns).zip(left.chunks(depth)).enumerate() {
        for (column, sum) in sums.iter_mut().enumerate() {
            let factors =
                right[row / rows * depth * columns + column * across..].iter().step_by(down);
            *sum += terms.iter().zip(factors).map(|(term, factor)| term * factor).sum::<f64>();
        }
    }
    sums
}

pub fn convolve(conv: &Conv, x: &Tensor, weights: &Tensor, bias: &Tensor) -> Vec<f32> {
    let (x, weights, bias) = (x.floats(), weights.floats(), bias.floats());
    let [down, across] = conv.slides;
    let (depth, pixels, filters) = (conv.depth(), conv.pixels(), conv.filters / conv.groups);
    let group_input = conv.channels / conv.groups * down.input * across.input;
    let planes = bias.iter().cycle().take(conv.batch * conv.filters);
    let mut sums = Vec::with_capacity(conv.batch * conv.filters * pixels);
    planes.for_each(|&bias| sums.resize(sums.len() + pixels, bias));
    let is_pointwise = conv
        .slides
        .iter()
        .all(|own| (own.kernel, own.stride, own.pad_before, own.output) == (1, 1, 0, own.input));
    let band = (PATCH_ELEMENTS / (depth * across.output)).clamp(1, down.output);
    let mut patches = Vec::new();
    for (part, sums) in sums.chunks_mut(filters * pixels).enumerate() {
        let image = &x[part * group_input..][..group_input];
        let weights = &weights[part % conv.groups * filters * depth..];
        if is_pointwise {
            // The image is its own matrix of patches.
            let shape =
                MatMul { batch: 1, rows: filters, depth, columns: pixels, transposed: false };
            accumulate(shape, weights, image, sums, pixels);
            continue;
        }
        for top in (0..down.output).step_by(band) {
            let rows = top..down.output.min(top + band);
            let columns = rows.len() * across.output;
            unfold(conv, image, rows, &mut patches);
            let shape = MatMul { batch: 1, rows: filters, depth, columns, transposed: false };
            accumulate(shape, weights, &patches, &mut sums[top * across.output..], pixels);
        }
    }
    sums
}

/// Fills `patches` with one row for each weight: the input that it meets at each output pixel.
fn unfold(conv: &Conv, image: &[f32], rows: std::ops::Range<usize>, patches: &mut Vec<f32>) {
    let [down, across] = conv.slides;
    patches.clear();
    for plane in image.chunks(down.input * across.input) {
        for (tap_row, tap_column) in
            (0..down.kernel).flat_map(|row| (0..across.kernel).map(move |column| (row, column)))
        {
            for row in rows.clone() {
                let y = (row * down.stride + tap_row * down.dilation).wrapping_sub(down.pad_before);
                let line =
                    if y < down.input { &plane[y * across.input..][..across.input] } else { &[] };
                let (start, (columns, first)) = (patches.len(), inside(across, tap_column));
                patches.resize(start + across.output, 0.0);
                let (places, line) =
                    (&mut patches[start..][columns], line.get(first..).unwrap_or_default());
                match across.stride {
                    1 => places.iter_mut().zip(line).for_each(|(place, &x)| *place = x),
                    stride => places
                        .iter_mut()
                        .zip(line.iter().step_by(stride))
                        .for_each(|(place, &x)| *place = x),
                }
            }
        }
    }
}

/// The output positions at which a tap is past the padding before the input, and the input that it
/// meets at the first of them.
fn inside(slide: Slide, tap: usize) -> (std::ops::Range<usize>, usize) {
    let offset = tap * slide.dilation;
    let first = slide.pad_before.saturating_sub(offset).div_ceil(slide.stride).min(slide.output);
    (first..slide.output, (first * slide.stride + offset).wrapping_sub(slide.pad_before))
}

/// The gradients for a product's left operand and, if `both`, for its right one.
pub fn multiply_backwards(
    shape: MatMul,
    left: &[f32],
    right: &[f32],
    gradient: &[f32],
    both: bool,
) -> (Vec<f32>, Option<Vec<f32>>) {
    let MatMul { rows, depth, columns, transposed, .. } = shape;
    let (mut for_left, mut for_right) =
        (vec![0.0; left.len()], both.then(|| vec![0.0; right.len()]));
    for (item, gradient) in gradient.chunks(rows * columns).enumerate() {
        let (own_left, own_right) = (item * rows * depth.., item * depth * columns..);
        let back = MatMul { depth: columns, columns: depth, transposed: !transposed, ..shape };
        accumulate(
            back,
            gradient,
            &right[own_right.clone()],
            &mut for_left[own_left.clone()],
            depth,
        );
        let Some(sums) = &mut for_right else { continue };
        let [(first, height), (second, width)] = match transposed {
            true => [(gradient, columns), (&left[own_left], depth)],
            false => [(&left[own_left], depth), (gradient, columns)],
        };
        let back =
            MatMul { batch: 1, rows: height, depth: rows, columns: width, transposed: false };
        accumulate_turned(true, back, first, second, &mut sums[own_right], width);
    }
    (for_left, for_right)
}

/// The gradient for a convolution's input.
pub fn convolve_backwards(conv: &Conv, weights: &[f32], gradient: &[f32]) -> Vec<f32> {
    let [down, across] = conv.slides;
    let (depth, pixels, filters) = (conv.depth(), conv.pixels(), conv.filters / conv.groups);
    let (plane, taps) = (down.input * across.input, down.kernel * across.kernel);
    let mut sums = vec![0.0; conv.batch * conv.channels * plane];
    let band = (PATCH_ELEMENTS / (depth * across.output)).clamp(1, down.output);
    for (part, image) in sums.chunks_mut(conv.channels / conv.groups * plane).enumerate() {
        let weights = &weights[part % conv.groups * filters * depth..];
        for top in (0..down.output).step_by(band) {
            let columns = band.min(down.output - top) * across.output;
            let planes = gradient[part * filters * pixels..].chunks(pixels).take(filters);
            let own = planes
                .map(|plane| &plane[top * across.output..][..columns])
                .collect::<Vec<_>>()
                .concat();
            let mut patches = vec![0.0; depth * columns];
            let shape =
                MatMul { batch: 1, rows: depth, depth: filters, columns, transposed: false };
            accumulate_turned(true, shape, weights, &own, &mut patches, columns);
            for (weight, patch) in patches.chunks(columns).enumerate() {
                let (tap_row, (places, first)) =
                    (weight % taps / across.kernel, inside(across, weight % across.kernel));
                for (row, parts) in (top..).zip(patch.chunks(across.output)) {
                    let y =
                        (row * down.stride + tap_row * down.dilation).wrapping_sub(down.pad_before);
                    if y < down.input && first < across.input {
                        let line = &mut image[weight / taps * plane + y * across.input..]
                            [first..across.input];
                        let pairs =
                            line.iter_mut().step_by(across.stride).zip(&parts[places.clone()]);
                        pairs.for_each(|(sum, part)| *sum += part);
                    }
                }
            }
        }
    }
    sums
}
