//! Rounding a tile of the scaled matrix into the strips of the factor.

use std::ops::Range;

use super::{
    scan::{MAX_TILE, Sink},
    simd::{MAX_HEIGHT, Real, Vector},
    strips::Strips,
};
use crate::Triangle;

/// Adds the entries that it is given to one tile.
pub struct Packer<'a, V: Vector> {
    l: &'a Strips<V::Real>,
    strips: Range<usize>,
    width: usize,
    /// A stored column of the upper triangle is a row of the tile.
    triangle: Triangle,
}

impl<'a, V: Vector> Packer<'a, V> {
    /// Clears a tile: to zero, and to the identity past the order of the matrix.
    ///
    /// # Safety
    /// The tile must belong to this thread, and the packer be given only that tile's columns.
    #[inline(always)]
    pub unsafe fn new(
        l: &'a Strips<V::Real>,
        strips: Range<usize>,
        columns: &Range<usize>,
        triangle: Triangle,
    ) -> Self {
        let padded_end = columns.end.next_multiple_of(V::HEIGHT).min(l.width);
        // SAFETY: these are the tile's own columns, as far as each strip reaches.
        unsafe {
            for strip in strips.clone() {
                let width = padded_end.min((strip + 1) * V::HEIGHT) - columns.start;
                l.column(strip, columns.start).write_bytes(0, width * V::HEIGHT);
            }
            for index in columns.end..padded_end {
                l.entry(V::HEIGHT, index, index).write(V::Real::ONE);
            }
        }
        Self { l, strips, width: columns.len(), triangle }
    }

    #[inline(always)]
    unsafe fn add(entry: *mut V::Real, value: f64) {
        let rounded = V::Real::from_f64(value.flush(V::Real::TINY_IN_FACTOR.to_f64()));
        // SAFETY: the caller passes an entry of the tile, which `new` has written.
        unsafe { *entry = *entry + rounded }
    }
}

impl<V: Vector> Sink for Packer<'_, V> {
    #[inline(always)]
    fn take(&mut self, stored_column: usize, first: usize, values: &[f64; MAX_TILE]) {
        if self.triangle == Triangle::Upper {
            let row = self.l.entry(V::HEIGHT, stored_column, first);
            let width = self.width.min(stored_column + 1 - first);
            for (column, &value) in values[..width].iter().enumerate() {
                // SAFETY: the entry is in this tile, and not above the diagonal.
                unsafe { Self::add(row.add(column * V::HEIGHT), value) }
            }
            return;
        }
        for strip in self.strips.start.max(stored_column / V::HEIGHT)..self.strips.end {
            let column = self.l.column(strip, stored_column);
            // A copy, so that the compiler can see that the stores below do not change it.
            let mut part = [0.0; MAX_HEIGHT];
            part[..V::HEIGHT].copy_from_slice(&values[strip * V::HEIGHT - first..][..V::HEIGHT]);
            for (row, &value) in part[..V::HEIGHT].iter().enumerate() {
                // SAFETY: the column is in this tile, and the strip reaches it.
                unsafe { Self::add(column.add(row), value) }
            }
        }
    }
}
