//! The entry points: one-off solves, and a factorisation that is kept.

use crate::{Backend, Error, Native, Options, Path, Solution, Symmetric, driver::Driver};

/// Solves A X = B on the host. `b` holds any number of right-hand sides, one after another.
pub fn solve(a: Symmetric<'_>, b: &[f64], options: &Options) -> Result<Solution, Error> {
    let columns = Driver::check_right_hand_sides(a.order(), b)?;
    Cholesky::expecting(a, columns, options)?.solve(b)
}

/// Solves A X = B on another machine. [`Method::Auto`](crate::Method::Auto) takes the mixed path
/// at every size.
pub fn solve_with(
    backend: &mut dyn Backend,
    a: Symmetric<'_>,
    b: &[f64],
    options: &Options,
) -> Result<Solution, Error> {
    Driver::check_right_hand_sides(a.order(), b)?;
    Driver::on_backend(backend, a, options)?.solve(backend, b)
}

/// A factorisation that can be reused. It borrows the matrix, which every residual needs.
///
/// ```
/// use corefield_refine::{Cholesky, Options, Symmetric};
///
/// let a = [4.0, 1.0, 1.0, 3.0];
/// let mut factor = Cholesky::new(Symmetric::new(&a, 2)?, &Options::default())?;
/// let first = factor.solve(&[5.0, 4.0])?;
/// let second = factor.solve(&first.x)?;
/// assert!((second.x[0] - 2.0 / 11.0).abs() < 1e-15);
/// # Ok::<(), corefield_refine::Error>(())
/// ```
#[derive(Debug)]
pub struct Cholesky<'a, B = Native> {
    driver: Driver<'a>,
    backend: B,
}

impl<'a> Cholesky<'a> {
    /// Factors `a` on the host.
    ///
    /// [`Method::Auto`](crate::Method::Auto) chooses as for one right-hand side. A solve with an
    /// fp64 factor is two to three times cheaper, so ask for that if hundreds are to come.
    pub fn new(a: Symmetric<'a>, options: &Options) -> Result<Self, Error> {
        Self::expecting(a, 1, options)
    }

    fn expecting(a: Symmetric<'a>, columns: usize, options: &Options) -> Result<Self, Error> {
        let mut backend = Native::new();
        Ok(Self { driver: Driver::on_host(&mut backend, a, columns, options)?, backend })
    }
}

impl<'a, B: Backend> Cholesky<'a, B> {
    /// Factors `a` on another machine.
    pub fn with_backend(
        mut backend: B,
        a: Symmetric<'a>,
        options: &Options,
    ) -> Result<Self, Error> {
        Ok(Self { driver: Driver::on_backend(&mut backend, a, options)?, backend })
    }

    /// Solves for the right-hand sides in `b`, which lie one after another.
    ///
    /// If this falls back, the fp64 factor replaces the other and serves all later solves.
    pub fn solve(&mut self, b: &[f64]) -> Result<Solution, Error> {
        self.driver.solve(&mut self.backend, b)
    }

    /// Which factorisation is held, and why.
    pub fn path(&self) -> Path {
        self.driver.path()
    }

    /// The machine that holds the factor.
    pub fn backend(&self) -> &B {
        &self.backend
    }
}
