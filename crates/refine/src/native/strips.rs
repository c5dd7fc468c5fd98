//! The storage of a factor, which is also the packed form that the micro-kernel reads.
//!
//! Rows are cut into strips, three vectors high. A strip holds its columns one after another, from
//! the first to the end of its diagonal block. The matrix is packed into this form once, and both
//! operands of every later product are read in place.
//!
//! Rows past the order are rows of the identity. Each diagonal block holds Lᵀ above its diagonal,
//! so that the backward solve also works on columns.

use super::{buffer::Buffer, simd::Real};
use crate::Error;

#[derive(Debug)]
pub struct Strips<T> {
    pub n: usize,
    /// The rows in a strip.
    pub height: usize,
    entries: Buffer<T>,
    /// The reciprocals of the diagonal of L.
    reciprocals: Buffer<T>,
}

impl<T: Real> Strips<T> {
    /// Storage whose contents are yet to be written.
    pub fn new(n: usize, height: usize) -> Result<Self, Error> {
        let count = n.div_ceil(height);
        let entries = Buffer::uninitialised(count * (count + 1) / 2 * height * height)?;
        Ok(Self { n, height, entries, reciprocals: Buffer::uninitialised(count * height)? })
    }

    /// The number of strips.
    pub fn count(&self) -> usize {
        self.n.div_ceil(self.height)
    }

    /// The start of a column of a strip.
    #[inline(always)]
    pub fn column(&self, strip: usize, column: usize) -> *mut T {
        self.entries.pointer((strip * (strip + 1) / 2 * self.height + column) * self.height)
    }

    /// The address of an entry. `height` repeats the field as a constant, to spare a division.
    #[inline(always)]
    pub fn entry(&self, height: usize, row: usize, column: usize) -> *mut T {
        debug_assert_eq!(height, self.height);
        self.column(row / height, column).wrapping_add(row % height)
    }

    #[inline(always)]
    pub fn reciprocal(&self, index: usize) -> *mut T {
        self.reciprocals.pointer(index)
    }
}
