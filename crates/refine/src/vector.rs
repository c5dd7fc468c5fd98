//! Work on single vectors. Every maximum here lets NaN win, unlike `f64::max`.

/// The larger of two magnitudes, or NaN if either is.
#[inline]
pub fn larger(a: f64, b: f64) -> f64 {
    // Magnitudes order as their bits do, with NaN above infinity.
    f64::from_bits(a.abs().to_bits().max(b.abs().to_bits()))
}

pub fn largest(values: &[f64]) -> f64 {
    largest_of(values, values, |value, _| value)
}

/// The largest magnitude among `values[i] * weights[i]`.
pub fn largest_weighted(values: &[f64], weights: &[f64]) -> f64 {
    largest_of(values, weights, |value, weight| value * weight)
}

/// Keeps several maxima, which the compiler turns into vectors. They drop NaN, but the sums do not.
#[inline]
fn largest_of(a: &[f64], b: &[f64], combine: impl Fn(f64, f64) -> f64) -> f64 {
    const LANES: usize = 8;
    let ((a_chunks, a_rest), (b_chunks, b_rest)) = (a.as_chunks::<LANES>(), b.as_chunks::<LANES>());
    let (mut maxima, mut sums) = ([0.0; LANES], [0.0; LANES]);
    for (a, b) in a_chunks.iter().zip(b_chunks) {
        for lane in 0..LANES {
            let size = combine(a[lane], b[lane]).abs();
            maxima[lane] = if maxima[lane] > size { maxima[lane] } else { size };
            sums[lane] += size;
        }
    }
    if sums.iter().sum::<f64>().is_nan() {
        return f64::NAN;
    }
    let rest = a_rest.iter().zip(b_rest).map(|(&a, &b)| combine(a, b));
    let bits = maxima.into_iter().chain(rest).map(|value| value.abs().to_bits());
    f64::from_bits(bits.max().unwrap_or(0))
}
