//! Solves symmetric positive definite systems to fp64 accuracy at fp32 speed.
//!
//! The matrix is scaled and factored in fp32, and the solution is corrected from fp64 residuals
//! until its computed backward error meets the limit of LAPACK's `dsposv`, √n · 2⁻⁵³. Where plain
//! corrections stall, conjugate gradients take over; where those would cost more than an fp64
//! factorisation, the solver falls back to one and says why.
//!
//! ```
//! use corefield_refine::{Options, Symmetric, solve};
//!
//! let a = [4.0, 1.0, 1.0, 3.0];
//! let solution = solve(Symmetric::new(&a, 2)?, &[6.0, 7.0], &Options::default())?;
//! assert!((solution.x[0] - 1.0).abs() < 1e-15 && (solution.x[1] - 2.0).abs() < 1e-15);
//! println!("{}, backward error {:.1e}", solution.path, solution.backward_error);
//! # Ok::<(), corefield_refine::Error>(())
//! ```
//!
//! [`Cholesky`] keeps a factorisation for later right-hand sides. [`Backend`] puts the arithmetic
//! on another machine, under the same driver.

mod backend;
mod cholesky;
mod driver;
mod error;
mod matrix;
mod native;
mod options;
mod scaled;
mod solution;
mod vector;
mod vector_unit;

pub use backend::{Backend, BackendError, Pivots, Task, Work};
pub use cholesky::{Cholesky, solve, solve_with};
pub use error::{Error, Operand};
pub use matrix::{Symmetric, Triangle};
pub use native::{Kernel, Native};
pub use options::{Accuracy, Method, Options, Progress, ProgressCallback};
pub use scaled::{RowSums, ScaledMatrix, exponent, scale_for, times_power_of_two_by};
pub use solution::{Condition, Fallback, Path, Solution, Step, StepKind, Warning};
pub use vector_unit::VectorUnit;

/// The unit roundoff of fp64, 2⁻⁵³.
const ROUNDOFF: f64 = f64::EPSILON / 2.0;

/// The backward error that a solution of order `n` must meet: √n · 2⁻⁵³, as in LAPACK's `dsposv`.
pub fn backward_error_limit(n: usize) -> f64 {
    (n as f64).sqrt() * ROUNDOFF
}
