//! The storage of a factor, which is also the packed form that the micro-kernel reads.
//!
//! Rows are cut into strips, three vectors high. A strip holds its columns one after another, from
//! the first to the end of its diagonal block. The matrix is packed into this form once, and both
//! operands of every later product are read in place.
//!
//! Rows past the order are rows of the identity. The last strip ends soon after the order, since no
//! kernel goes beyond a whole group of columns. Each diagonal block holds Lᵀ above its diagonal, so
//! that the backward solve also works on columns.

use std::ops::Range;

use super::{
    buffer::Buffer,
    simd::{MAX_GROUP, Real, Vector},
};
use crate::Error;

#[derive(Debug)]
pub struct Strips<T> {
    pub n: usize,
    /// The rows in a strip.
    pub height: usize,
    /// The columns in the last strip.
    pub width: usize,
    entries: Buffer<T>,
    /// The reciprocals of the diagonal of L.
    reciprocals: Buffer<T>,
}

impl<T: Real> Strips<T> {
    /// Storage whose contents are yet to be written.
    pub fn new(n: usize, height: usize) -> Result<Self, Error> {
        let count = n.div_ceil(height);
        let width = (count * height).min(n + MAX_GROUP - 1);
        let columns = count * count.saturating_sub(1) / 2 * height + width;
        let entries = Buffer::uninitialised(columns * height)?;
        Ok(Self { n, height, width, entries, reciprocals: Buffer::uninitialised(width)? })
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

/// The strips that hold these rows.
#[inline(always)]
pub fn strips_of<V: Vector>(rows: Range<usize>) -> Range<usize> {
    rows.start / V::HEIGHT..rows.end.div_ceil(V::HEIGHT)
}
