//! How much rounding a product's operands moves the outputs.

use super::effects::weighted_energy;
use crate::{
    calibrate::Range,
    format::{Format, Storage, nearest},
    graph::{Conv, MatMul},
    lower::{Balance, Layout},
    plan::Geometry,
    reference::{
        convolve, convolve_backwards, multiply, multiply_backwards, multiply_packed_backwards,
    },
    tensor::Tensor,
};

/// The random filters from which the size of the weights' gradient is estimated.
const SAMPLED_FILTERS: usize = 16;

/// Squared effects on the outputs.
#[derive(Clone, Copy, Default)]
pub(super) struct ProductEffect {
    /// Of errors with a variance of 1 in each operand. Weights are left to the next field.
    pub operands: [f64; 2],
    /// The same for the data's actual errors in 8 bits, which add up where a channel is flat.
    pub bytes: f64,
    /// Of errors in the weights with a variance of their own channel's peak squared.
    pub weights: f64,
    /// Of errors in both operands with a variance of their own row's peak squared.
    pub rows: f64,
}

/// The effects, and the gradient for each operand other than weights.
pub(super) fn measure(
    geometry: Geometry,
    has_weights: bool,
    [left, right]: [&Tensor; 2],
    gradient: &[f32],
    random: &mut fastrand::Rng,
) -> (ProductEffect, [Option<Vec<f32>>; 2]) {
    let (layout, x) = (Layout::of(geometry), left.floats());
    // Weights that are packed by column are not rounded, and so are never expanded whole.
    if let Geometry::MatMul(product) = geometry
        && let Some(weights) = product.packed_columns(right).filter(|_| has_weights)
    {
        let for_left = multiply_packed_backwards(&product, weights, gradient);
        let (data, rows) = (weighted_energy(&for_left, &x), by_rows(&x, &for_left, layout.left));
        let bytes = in_bytes(geometry, &x, &for_left).max(data);
        let effect = ProductEffect { operands: [data, 0.0], bytes, weights: 0.0, rows };
        return (effect, [Some(for_left), None]);
    }
    let w = right.floats();
    let (for_left, for_right) = match geometry {
        Geometry::Conv(conv) => (convolve_backwards(&conv, &w, gradient), None),
        Geometry::MatMul(product) => multiply_backwards(product, &x, &w, gradient, !has_weights),
    };
    let mut effect = ProductEffect::default();
    effect.operands[0] = weighted_energy(&for_left, &x);
    if let Some(for_right) = &for_right {
        effect.operands[1] = weighted_energy(for_right, &w);
        effect.rows = by_rows(&x, &for_left, layout.left) + by_rows(&w, for_right, layout.right);
    } else {
        effect.bytes = in_bytes(geometry, &x, &for_left).max(effect.operands[0]);
        let Balance { peaks, shares } = Balance::of(&w, geometry);
        let energies = weight_energies(geometry, left, gradient, random);
        effect.weights = peaks.iter().zip(energies).map(|(&p, e)| f64::from(p).powi(2) * e).sum();
        let shares = layout.shares.read(&shares);
        let balanced: Vec<f32> = x.iter().zip(&shares).map(|(x, share)| x * share).collect();
        let inverse = |(g, &share): (&f32, &f32)| if share > 0.0 { g / share } else { 0.0 };
        let gradient: Vec<f32> = for_left.iter().zip(&shares).map(inverse).collect();
        // Balanced weights lose about as much as the data does.
        effect.rows = 2.0 * by_rows(&balanced, &gradient, layout.left);
    }
    (effect, [Some(for_left), for_right])
}

/// The effect of rounding `x` to 8 bits, per unit of variance, if only its channels' errors are
/// independent.
fn in_bytes(geometry: Geometry, x: &[f32], gradient: &[f32]) -> f64 {
    let per_step = Format::fitting(Storage::I8, &Range::of(x)).scale.recip() as f32;
    let term =
        |(&x, g): (&f32, &f32)| g * (nearest(x * per_step, -256.0, 256.0) as f32 - x * per_step);
    let sums: Vec<f32> = match geometry {
        Geometry::Conv(Conv { slides: [down, across], .. }) => {
            let planes =
                x.chunks(down.input * across.input).zip(gradient.chunks(down.input * across.input));
            planes.map(|(x, gradient)| x.iter().zip(gradient).map(term).sum()).collect()
        }
        Geometry::MatMul(MatMul { depth, .. }) => {
            let mut sums = vec![0.0; depth];
            for (x, gradient) in x.chunks(depth).zip(gradient.chunks(depth)) {
                sums.iter_mut()
                    .zip(x.iter().zip(gradient))
                    .for_each(|(sum, pair)| *sum += term(pair));
            }
            sums
        }
    };
    12.0 * sums.iter().map(|&sum| f64::from(sum).powi(2)).sum::<f64>()
}

/// The sum over the rows of `[outer, row, inner]` of the peak squared times the gradient's energy.
fn by_rows(values: &[f32], gradient: &[f32], [_, length, inner]: [usize; 3]) -> f64 {
    let mut total = 0.0;
    for (values, gradient) in values.chunks(length * inner).zip(gradient.chunks(length * inner)) {
        for first in 0..inner {
            let peak = values[first..].iter().step_by(inner).fold(0.0, |peak, x| x.abs().max(peak));
            let squares = gradient[first..].iter().step_by(inner).map(|&g| f64::from(g).powi(2));
            total += f64::from(peak).powi(2) * squares.sum::<f64>();
        }
    }
    total
}

/// For each output channel, an estimate of the energy of its weights' gradient: the mean square of
/// that gradient's products with a few filters of random signs. The gradient itself would cost as
/// much as the product.
fn weight_energies(
    geometry: Geometry,
    x: &Tensor,
    gradient: &[f32],
    random: &mut fastrand::Rng,
) -> Vec<f64> {
    let mut filters = |count: usize, depth: usize| {
        let signs = (0..count * depth).map(|_| if random.bool() { 1.0 } else { -1.0 });
        (Tensor::float(&[count, depth], signs.collect()), Tensor::float(&[count], vec![0.0; count]))
    };
    let mean_square = |sums: &[f32]| {
        sums.iter().map(|&sum| f64::from(sum).powi(2)).sum::<f64>() / sums.len() as f64
    };
    match geometry {
        Geometry::Conv(conv) => {
            let (each, pixels) = (conv.filters / conv.groups, conv.pixels());
            let count = SAMPLED_FILTERS.min(each);
            let (signs, bias) = filters(count * conv.groups, conv.depth());
            let sampled =
                convolve(&Conv { filters: count * conv.groups, ..conv }, x, &signs, &bias);
            let mut sums = vec![0.0; conv.filters * count];
            for (plane, gradient) in gradient.chunks(pixels).enumerate() {
                let own = sampled[plane / each * count * pixels..].chunks(pixels);
                for (sum, own) in sums[plane % conv.filters * count..][..count].iter_mut().zip(own)
                {
                    *sum += own.iter().zip(gradient).map(|(a, b)| a * b).sum::<f32>();
                }
            }
            sums.chunks(count).map(mean_square).collect()
        }
        Geometry::MatMul(product) => {
            let (signs, bias) = filters(SAMPLED_FILTERS, product.depth);
            let narrow = MatMul { columns: SAMPLED_FILTERS, transposed: true, ..product };
            let sampled = multiply(&narrow, x, &signs, &bias);
            let mut sums = vec![[0.0; SAMPLED_FILTERS]; product.columns];
            for (own, row) in sampled.chunks(SAMPLED_FILTERS).zip(gradient.chunks(product.columns))
            {
                for (sums, g) in sums.iter_mut().zip(row) {
                    sums.iter_mut().zip(own).for_each(|(sum, own)| *sum += g * own);
                }
            }
            sums.iter().map(|sums| mean_square(sums)).collect()
        }
    }
}
