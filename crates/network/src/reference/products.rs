//! Convolution and matrix multiplication in `f32`.

use crate::{
    graph::{Conv, MatMul},
    tensor::Tensor,
};

/// The most elements in the matrix of patches that stands for part of a convolution's input.
const PATCH_ELEMENTS: usize = 1 << 20;

/// Adds `left * right` to `sums`, whose rows are `pitch` apart.
fn accumulate(shape: MatMul, left: &[f32], right: &[f32], sums: &mut [f32], pitch: usize) {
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
    let (a_pitch, c_pitch) = (depth as isize, pitch as isize);
    // SAFETY: the assertions keep every strided element inside its slice, the rows of `sums` do
    // not overlap, and `sums` is borrowed exclusively.
    unsafe {
        matrixmultiply::sgemm(
            rows, depth, columns, 1.0, a, a_pitch, 1, b, down, across, 1.0, c, c_pitch, 1,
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

pub(super) fn multiply(shape: &MatMul, left: &Tensor, right: &Tensor, bias: &Tensor) -> Vec<f32> {
    let &MatMul { batch, rows, depth, columns, .. } = shape;
    let (left, right) = (left.floats(), right.floats());
    let mut sums = bias.floats().repeat(batch * rows);
    for (item, sums) in sums.chunks_mut(rows * columns).enumerate() {
        let (left, right) = (&left[item * rows * depth..], &right[item * depth * columns..]);
        accumulate(*shape, left, right, sums, columns);
    }
    sums
}

pub(super) fn convolve(conv: &Conv, x: &Tensor, weights: &Tensor, bias: &Tensor) -> Vec<f32> {
    let (x, weights, bias) = (x.floats(), weights.floats(), bias.floats());
    let [down, across] = conv.slides;
    let (depth, pixels, filters) = (conv.depth(), conv.pixels(), conv.filters / conv.groups);
    let group_input = conv.channels / conv.groups * down.input * across.input;
    let planes = bias.iter().cycle().take(conv.batch * conv.filters);
    let mut sums: Vec<f32> = planes.flat_map(|&bias| std::iter::repeat_n(bias, pixels)).collect();
    let band = (PATCH_ELEMENTS / (depth * across.output)).clamp(1, down.output);
    let mut patches = Vec::new();
    for (part, sums) in sums.chunks_mut(filters * pixels).enumerate() {
        let image = &x[part * group_input..][..group_input];
        let weights = &weights[part % conv.groups * filters * depth..];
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
                let first = (tap_column * across.dilation).wrapping_sub(across.pad_before);
                let at = |column: usize| line.get(first.wrapping_add(column * across.stride));
                patches.extend((0..across.output).map(|x| at(x).copied().unwrap_or(0.0)));
            }
        }
    }
}
