//! The error function, rounded to `f32`. It takes most of a GELU's time in the float run.

use std::{f64::consts::FRAC_2_SQRT_PI, sync::LazyLock};

/// Taylor series are centred on the multiples of the reciprocal of this.
const STEPS: f64 = 64.0;
/// From here on the function rounds to 1.
const END: f64 = 4.0;
const TERMS: usize = 7;
/// Far more than the relative error of a series, and far less than a step of `f32`.
const DOUBT: f64 = 1e-12;

static SERIES: LazyLock<Vec<[f64; TERMS]>> =
    LazyLock::new(|| (0..=(END * STEPS) as u32).map(|at| series(f64::from(at) / STEPS)).collect());

/// The coefficients about `x`, the constant first. The derivatives follow Hermite's recurrence.
fn series(x: f64) -> [f64; TERMS] {
    let mut terms = [libm::erf(x); TERMS];
    let (mut earlier, mut derivative, mut factorial) =
        (0.0, FRAC_2_SQRT_PI * libm::exp(-x * x), 1.0);
    for (order, term) in (1..).map(f64::from).zip(&mut terms[1..]) {
        factorial *= order;
        *term = derivative / factorial;
        (earlier, derivative) = (derivative, -2.0 * (x * derivative + (order - 1.0) * earlier));
    }
    terms
}

/// Replaces each value by `libm::erf(value) as f32`, which it calls only where a short series leaves
/// the rounding in doubt.
pub(crate) fn rounded(values: &mut [f64]) {
    let all = &SERIES[..];
    for value in values {
        let size = if value.abs() < END { value.abs() } else { END };
        let centre = (size * STEPS + 0.5) as u32;
        let (distance, terms) = (size - f64::from(centre) / STEPS, &all[centre as usize]);
        let near = terms.iter().rev().fold(0.0, |sum, term| sum * distance + term);
        let [low, high] = [1.0 - DOUBT, 1.0 + DOUBT].map(|factor| (near * factor) as f32);
        let is_sure = low == high && !value.is_nan();
        *value = if is_sure {
            f64::from(low).copysign(*value)
        } else {
            (libm::erf(*value) as f32).into()
        };
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn it_has_the_bits_that_libm_gives() {
        let mut random = fastrand::Rng::with_seed(0);
        let mut arguments = vec![0.0, -0.0, 4.0, f32::INFINITY, f32::MIN, f32::NAN];
        arguments.extend((0..400_000).map(|_| 10.0 * random.f32() - 5.0));
        arguments.extend((0..100_000).map(|_| f32::from_bits(random.u32(..))));
        let mut values: Vec<f64> = arguments.iter().map(|&x| x.into()).collect();
        super::rounded(&mut values);
        for (x, found) in arguments.into_iter().zip(values) {
            let expected = libm::erf(x.into()) as f32;
            assert!(
                (found as f32).to_bits() == expected.to_bits() || x.is_nan() && found.is_nan(),
                "{x}"
            );
        }
    }
}
