//! The kernel library, written only against the crate's public interface.
//!
//! Each operand and each result may be in DDR or in OCM. One in OCM is used where it lies. One in
//! DDR passes through whatever OCM is free, in double-buffered blocks, so it may be of any size.
//! A result must not overlap an operand, except that elementwise kernels may work in place.
//!
//! Kernels return as soon as their last transfer is issued.

mod columns;
mod convolution;
mod elementwise;
mod fft;
mod filter;
mod histogram;
mod packing;
mod pool;
mod reduce;
mod resample;
mod resize;
mod staging;
mod stencil;
mod strips;

pub use columns::{PackedWeights, matmul_by_columns, matmul_packed, prefers_columns};
pub use convolution::{Convolution, Mapping, Place, Products, Sums, convolve, matmul, requantise};
pub use elementwise::{add, copy, map, map_many, multiply, subtract, transpose, zip};
pub use fft::{Direction, fft};
pub use filter::{Filter, Sample, gaussian, median, sobel};
pub use histogram::histogram;
pub use pool::{Pooling, pool, pool_with, sum_windows};
pub use reduce::{Reduction, reduce, reduce_cores};
pub use resample::{Blend, resample};
pub use resize::{Interpolation, Sampling, resize};
pub use staging::{Inlet, Outlet, blocks, pipeline};
pub use stencil::{Neighbourhood, stencil};

use crate::{Error, Result, Shape};

#[track_caller]
fn expect_shape(what: &str, found: Shape, expected: Shape) -> Result<()> {
    if found == expected {
        return Ok(());
    }
    Err(Error::argument(format!("{what} must have the shape {expected:?}, not {found:?}")))
}
