//! The systems that are timed, and an independent check of their solutions.

use corefield_refine::{Method, Options, Solution, Symmetric, Triangle};

pub struct Problem {
    pub n: usize,
    pub a: Vec<f64>,
    pub b: Vec<f64>,
}

impl Problem {
    /// Entries uniform in (-1, 1), and a diagonal that gives a condition number near 10.
    pub fn random(n: usize, columns: usize) -> Self {
        let mut random = fastrand::Rng::with_seed(1);
        let diagonal = 1.4 * (n as f64).sqrt();
        Self::from_fn(n, columns, |i, j| if i == j { diagonal } else { 2.0 * random.f64() - 1.0 })
    }

    /// A covariance matrix whose entries fall through fp32's subnormals to 1e-60 across its width.
    pub fn decaying(n: usize) -> Self {
        let rate = 138.0 / n as f64;
        let nugget = |i, j| if i == j { 1.0 } else { 0.0 };
        Self::from_fn(n, 1, |i, j| (-rate * (i - j) as f64).exp() + nugget(i, j))
    }

    fn from_fn(n: usize, columns: usize, mut entry: impl FnMut(usize, usize) -> f64) -> Self {
        let mut a = vec![0.0; n * n];
        for column in 0..n {
            for row in column..n {
                let value = entry(row, column);
                (a[column * n + row], a[row * n + column]) = (value, value);
            }
        }
        let mut random = fastrand::Rng::with_seed(2);
        Self { n, a, b: (0..n * columns).map(|_| 2.0 * random.f64() - 1.0).collect() }
    }

    /// Solves with corefield. Without a named triangle, symmetry is checked.
    pub fn solve(&self, method: Method, threads: usize, triangle: Option<Triangle>) -> Solution {
        let options = options(method, threads);
        corefield_refine::solve(self.view(triangle), &self.b, &options).expect("it is definite")
    }

    pub fn view(&self, triangle: Option<Triangle>) -> Symmetric<'_> {
        let whole = Symmetric::new(&self.a, self.n).expect("it is square");
        triangle.map_or(whole, |triangle| whole.triangle(triangle))
    }

    /// ‖b − A x‖∞ / (‖A‖∞ ‖x‖∞) for the first column, with sums in doubled precision.
    pub fn backward_error(&self, x: &[f64]) -> f64 {
        let (mut residual, mut norm) = (Vec::new(), Vec::new());
        for (row, b) in self.a.chunks(self.n).zip(&self.b) {
            let (mut high, mut low) = (-b, 0.0);
            for (a, x) in row.iter().zip(x) {
                let product = a * x;
                let sum = high + product;
                let part = sum - high;
                low += (high - (sum - part)) + (product - part) + a.mul_add(*x, -product);
                high = sum;
            }
            residual.push(high + low);
            norm.push(row.iter().map(|a| a.abs()).sum());
        }
        let largest =
            |values: &[f64]| values.iter().map(|v| v.abs()).max_by(f64::total_cmp).unwrap();
        largest(&residual) / largest(&norm) / largest(&x[..self.n])
    }
}

pub fn options(method: Method, threads: usize) -> Options {
    let mut options = Options::default();
    (options.method, options.threads) = (method, threads.try_into().ok());
    options
}
