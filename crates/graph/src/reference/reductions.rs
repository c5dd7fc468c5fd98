//! Primitives that combine many elements: folds, pools, softmax and normalisation.

use crate::{
    graph::{Binary, Fold, Slide, Value},
    tensor::{DType, Tensor},
    view::View,
    windows::Windows,
};

fn fold_axis<T: Copy>(values: &[T], dims: [usize; 3], combine: impl Fn(T, T) -> T) -> Vec<T> {
    let [outer, length, inner] = dims;
    if inner == 1 {
        let fold = |row: &[T]| row[1..].iter().fold(row[0], |a, &b| combine(a, b));
        return values.chunks(length).map(fold).collect();
    }
    let mut folded = Vec::with_capacity(outer * inner);
    for block in values.chunks(length * inner) {
        let start = folded.len();
        folded.extend_from_slice(&block[..inner]);
        for row in block[inner..].chunks(inner) {
            folded[start..].iter_mut().zip(row).for_each(|(a, &b)| *a = combine(*a, b));
        }
    }
    folded
}

pub(super) fn reduce(
    fold: Fold,
    x: &Tensor,
    dims: [usize; 3],
    factor: f64,
    output: &Value,
) -> Tensor {
    if x.dtype == DType::F64 {
        let folded = fold_axis(&x.doubles(), dims, |a, b| fold.operator().on_reals(a, b));
        return Tensor::double(&output.shape, folded.iter().map(|own| own * factor).collect());
    }
    if !x.dtype.is_float() {
        let combine = match fold {
            Fold::Sum => i64::wrapping_add,
            Fold::Max => i64::max,
            Fold::Min => i64::min,
        };
        return Tensor::integer(output.dtype, &output.shape, fold_axis(&x.ints(), dims, combine));
    }
    let values: Vec<f64> = x.floats().iter().map(|&value| value.into()).collect();
    let folded = match fold {
        Fold::Sum => fold_axis(&values, dims, |a, b| a + b),
        Fold::Max => fold_axis(&values, dims, |a, b| Binary::Max.on_reals(a, b)),
        Fold::Min => fold_axis(&values, dims, |a, b| Binary::Min.on_reals(a, b)),
    };
    let scaled = folded.iter().map(|value| (value * factor) as f32).collect();
    Tensor::float(&output.shape, scaled).cast(output.dtype)
}

pub(super) fn pool(
    fold: Fold,
    x: &Tensor,
    slides: &[Slide],
    factors: Option<&Tensor>,
    count: usize,
) -> Vec<f32> {
    let windows = Windows::new(x.len(), slides);
    let neutral = if fold == Fold::Sum { 0.0 } else { f32::NEG_INFINITY };
    let mut padded = vec![neutral; windows.padded_length];
    windows.interior.write(&x.floats(), &mut padded);
    let mut pooled = vec![neutral; count];
    windows.taps.for_each(|offset| {
        let tap = View { offset, ..windows.corners.clone() }.read(&padded);
        let pairs = pooled.iter_mut().zip(tap);
        match fold {
            Fold::Sum => pairs.for_each(|(sum, value)| *sum += value),
            Fold::Max | Fold::Min => pairs.for_each(|(most, value)| *most = most.max(value)),
        }
    });
    if let Some(factors) = factors {
        pooled.iter_mut().zip(factors.floats().iter().cycle()).for_each(|(sum, by)| *sum *= by);
    }
    pooled
}

pub(super) fn softmax(x: &Tensor, dims: [usize; 3]) -> Vec<f32> {
    let [outer, _, inner] = dims;
    let rows = View::broadcast(&[outer, 1, inner], &dims);
    let spread = |values: &[f32]| rows.read(values);
    let x = match x.dtype {
        DType::F64 => {
            let x = x.doubles();
            let peaks = rows.read(&fold_axis(&x, dims, f64::max));
            x.iter().zip(peaks).map(|(x, peak)| (x - peak) as f32).collect()
        }
        _ => x.floats(),
    };
    let peaks = spread(&fold_axis(&x, dims, f32::max));
    let powers: Vec<f32> = x.iter().zip(peaks).map(|(x, peak)| libm::expf(x - peak)).collect();
    let sums = spread(&fold_axis(&powers, dims, |a, b| a + b));
    powers.iter().zip(sums).map(|(power, sum)| power / sum).collect()
}

pub(super) fn normalise(x: &Tensor, length: usize, centred: bool, epsilon: f64) -> Vec<f32> {
    let mut values = Vec::with_capacity(x.len());
    for row in x.doubles().chunks(length) {
        let mean = if centred { row.iter().sum::<f64>() / length as f64 } else { 0.0 };
        let squares: f64 = row.iter().map(|value| (value - mean).powi(2)).sum();
        let spread = (squares / length as f64 + epsilon).sqrt();
        values.extend(row.iter().map(|value| ((value - mean) / spread) as f32));
    }
    values
}
