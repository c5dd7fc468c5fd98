//! Test matrices, and a judge of backward errors that shares no code with the solver.

use corefield_refine::{Kernel, Method, Options, Solution, Symmetric};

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

    /// Eigenvalues spread geometrically from 1 to `1 / condition`, mixed by three reflections.
    pub fn with_condition(n: usize, condition: f64, seed: u64) -> Self {
        let eigenvalue = |i| condition.powf(-(i as f64) / (n - 1) as f64);
        let mut a = Self::from_fn(n, |i, j| if i == j { eigenvalue(i * 7919 % n) } else { 0.0 });
        for round in 0..3 {
            let mut v = random_values(n, seed + round);
            let length = exact_dot(&v, &v, 0.0).sqrt();
            v.iter_mut().for_each(|v| *v /= length);
            let w = a.times(&v);
            let along = exact_dot(&v, &w, 0.0);
            a = Self::from_fn(n, |i, j| {
                a.values[j * n + i] - 2.0 * (v[i] * w[j] + w[i] * v[j]) + 4.0 * along * v[i] * v[j]
            });
        }
        a
    }

    /// The second-difference matrix, whose inverse is known in closed form.
    pub fn second_difference(n: usize) -> Self {
        Self::from_fn(n, |i, j| [2.0, -1.0, 0.0][(i - j).min(2)])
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

    /// Solves, and checks the solution and the backward error that it claims.
    #[track_caller]
    pub fn solve(&self, b: &[f64], options: &Options) -> Solution {
        let solution = corefield_refine::solve(self.view(), b, options).unwrap();
        let error = self.assert_solved(&solution.x, b);
        let slack = (self.n as f64).sqrt().max(24.0) / 2_f64.powi(55);
        let claimed = solution.backward_error;
        assert!((claimed - error).abs() <= slack, "n = {}: {claimed:e} for {error:e}", self.n);
        solution
    }

    #[track_caller]
    pub fn assert_solved(&self, x: &[f64], b: &[f64]) -> f64 {
        let (error, limit) = (self.backward_error(x, b), (self.n as f64).sqrt() / 2_f64.powi(53));
        assert!(error <= limit, "n = {}: backward error {error:e} is over {limit:e}", self.n);
        error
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

/// `method` on each set of kernels that this processor can run.
pub fn on_every_kernel(method: Method) -> impl Iterator<Item = Options> {
    Kernel::ALL.iter().filter(|kernel| kernel.is_available()).map(move |&kernel| {
        let mut options = with_method(method);
        options.kernel = Some(kernel);
        options
    })
}

/// The largest error in `x`, relative to the largest entry of `expected`.
pub fn forward_error(x: &[f64], expected: &[f64]) -> f64 {
    largest(x.iter().zip(expected).map(|(x, e)| x - e)) / largest(expected.iter().copied())
}
