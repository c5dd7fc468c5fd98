//! Test matrices, and a judge of backward errors that shares no code with the solver.

use corefield_refine::{Method, Options, Symmetric};

/// A dense matrix, column by column.
#[derive(Clone)]
pub struct Dense {
    pub n: usize,
    pub values: Vec<f64>,
}

impl Dense {
    pub fn from_fn(n: usize, mut entry: impl FnMut(usize, usize) -> f64) -> Self {
        let mut values = vec![0.0; n * n];
        for column in 0..n {
            for row in column..n {
                let value = entry(row, column);
                (values[column * n + row], values[row * n + column]) = (value, value);
            }
        }
        Self { n, values }
    }

    /// Random, with a condition number near 10 and an uneven diagonal.
    pub fn random(n: usize, seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let diagonal = 1.5 * (n as f64).sqrt() + 1.0;
        let units: Vec<f64> = (0..n).map(|_| 1.0 + 3.0 * random.f64()).collect();
        Self::from_fn(n, |i, j| {
            units[i] * units[j] * if i == j { diagonal } else { 2.0 * random.f64() - 1.0 }
        })
    }

    pub fn hilbert(n: usize) -> Self {
        Self::from_fn(n, |i, j| 1.0 / (i + j + 1) as f64)
    }

    pub fn view(&self) -> Symmetric<'_> {
        Symmetric::new(&self.values, self.n).unwrap()
    }

    /// A x, rounded once.
    pub fn times(&self, x: &[f64]) -> Vec<f64> {
        self.values.chunks(self.n).map(|row| exact_dot(row, x, 0.0)).collect()
    }

    /// The worst ‖b − A x‖∞ / (‖A‖∞ ‖x‖∞) of any column.
    pub fn backward_error(&self, x: &[f64], b: &[f64]) -> f64 {
        assert!(x.len() == b.len() && x.iter().all(|x| x.is_finite()));
        let rows = || self.values.chunks(self.n);
        let norm = largest(rows().map(|row| row.iter().map(|v| v.abs()).sum()));
        largest(x.chunks(self.n).zip(b.chunks(self.n)).map(|(x, b)| {
            let residual = largest(rows().zip(b).map(|(row, b)| exact_dot(row, x, -b)));
            if residual == 0.0 { 0.0 } else { residual / norm / largest(x.iter().copied()) }
        }))
    }

    #[track_caller]
    pub fn assert_solved(&self, x: &[f64], b: &[f64]) {
        let (error, limit) = (self.backward_error(x, b), (self.n as f64).sqrt() / 2_f64.powi(53));
        assert!(error <= limit, "n = {}: backward error {error:e} is over {limit:e}", self.n);
    }
}

/// `start` plus a dot product, as if in twice the precision (Ogita, Rump and Oishi's Dot2).
fn exact_dot(a: &[f64], b: &[f64], start: f64) -> f64 {
    let (mut high, mut low) = (start, 0.0);
    for (a, b) in a.iter().zip(b) {
        let product = a * b;
        let sum = high + product;
        let part = sum - high;
        low += (high - (sum - part)) + (product - part) + a.mul_add(*b, -product);
        high = sum;
    }
    high + low
}

pub fn largest(values: impl Iterator<Item = f64>) -> f64 {
    values.map(f64::abs).max_by(f64::total_cmp).unwrap_or(0.0)
}

pub fn random_values(count: usize, seed: u64) -> Vec<f64> {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..count).map(|_| 2.0 * random.f64() - 1.0).collect()
}

pub fn with_method(method: Method) -> Options {
    let mut options = Options::default();
    options.method = method;
    options
}
