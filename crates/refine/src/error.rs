//! Why a solve was refused.

use crate::{BackendError, Kernel, Warning};

/// Why there is no solution. Fields count rows, columns and pivots from 0; messages, from 1.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The values given do not make a matrix of the stated order.
    #[error("{length} values do not make a {n} x {n} matrix with columns {stride} apart")]
    MatrixShape {
        /// The order asked for.
        n: usize,
        /// The distance between columns asked for.
        stride: usize,
        /// The number of values given.
        length: usize,
    },
    /// The right-hand sides are not whole columns.
    #[error("the right-hand sides have {length} values, which is not whole columns of {n}")]
    RightHandShape {
        /// The order of the matrix.
        n: usize,
        /// The number of values given.
        length: usize,
    },
    /// An entry is NaN or infinite.
    #[error("{operand} is not finite: row {}, column {} is {value}", row + 1, column + 1)]
    NotFinite {
        /// Which input holds the entry.
        operand: Operand,
        /// The entry's row.
        row: usize,
        /// The entry's column.
        column: usize,
        /// The entry.
        value: f64,
    },
    /// Two entries that mirror each other differ by more than the tolerance.
    #[error(
        "the matrix is not symmetric: row {r}, column {c} is {lower:?}, but row {c}, column {r} is {upper:?}",
        r = row + 1, c = column + 1
    )]
    NotSymmetric {
        /// The row of the entry below the diagonal.
        row: usize,
        /// Its column.
        column: usize,
        /// Its value.
        lower: f64,
        /// The value of its mirror image.
        upper: f64,
    },
    /// The fp64 factorisation met a pivot that is not positive.
    #[error(
        "the matrix is not positive definite: the fp64 factorisation fails at pivot {}", pivot + 1
    )]
    NotPositiveDefinite {
        /// The first such pivot.
        pivot: usize,
    },
    /// The matrix cannot be told from a singular one, at the precision of its entries or by
    /// residuals in doubled precision. [`Options::allow_singular`](crate::Options::allow_singular)
    /// returns the solution all the same.
    #[error("{}", Warning::NoTrustworthyDigit { condition: *condition })]
    Singular {
        /// The estimated condition number after scaling.
        condition: f64,
    },
    /// The low-precision factorisation failed, and [`Method::Plain`](crate::Method::Plain) allows
    /// no fallback. The matrix may still be positive definite.
    #[error("the low-precision factorisation fails at pivot {}, and fallback is off", pivot + 1)]
    BrokeDown {
        /// The first pivot that was not positive.
        pivot: usize,
    },
    /// The solution overflows fp64, or underflows so far that it misses the backward-error limit.
    #[error(
        "the solution is outside the range of fp64 at row {}, column {}; change the units",
        row + 1, column + 1
    )]
    OutOfRange {
        /// The row of the first such entry.
        row: usize,
        /// Its column.
        column: usize,
    },
    /// Even refinement with the fp64 factor did not meet the backward-error limit.
    #[error("the backward error stays at {backward_error:.1e}, over the limit of {limit:.1e}")]
    NotConverged {
        /// The last backward error computed.
        backward_error: f64,
        /// The limit.
        limit: f64,
    },
    /// The workspace could not be allocated.
    #[error("the system is too large for memory: {bytes} more bytes are needed")]
    OutOfMemory {
        /// The size of the allocation that was refused.
        bytes: usize,
    },
    /// The kernels asked for need instructions that this processor lacks.
    #[error("this processor cannot run the {0} kernels")]
    UnavailableKernel(Kernel),
    /// [`Options::interrupted`](crate::Options::interrupted) asked for the work to stop. A kept
    /// factorisation can still be used.
    #[error("interrupted")]
    Interrupted,
    /// The back end failed.
    #[error(transparent)]
    Backend(BackendError),
}

impl From<BackendError> for Error {
    fn from(error: BackendError) -> Self {
        error.downcast().map_or_else(Self::Backend, |own| *own)
    }
}

/// One of the two inputs of a solve.
#[derive(Clone, Copy, Debug, PartialEq, Eq, derive_more::Display)]
pub enum Operand {
    /// A, in A X = B.
    #[display("the matrix")]
    Matrix,
    /// B, in A X = B.
    #[display("the right-hand side")]
    RightHandSide,
}
