//! A borrowed symmetric matrix.

use std::ops::Range;

use crate::{Error, Operand};

/// One side of the diagonal, with the diagonal itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Triangle {
    /// Entries whose row is at least their column.
    Lower,
    /// Entries whose row is at most their column.
    Upper,
}

/// A view of a dense symmetric matrix, stored column by column. The solver never changes it.
///
/// A matrix stored row by row is its own transpose: pass it as it is, and name the other triangle.
#[derive(Clone, Copy, Debug)]
pub struct Symmetric<'a> {
    values: &'a [f64],
    n: usize,
    stride: usize,
    /// `None` until a triangle is named: the lower is used, and the upper must agree with it.
    named: Option<Triangle>,
}

impl<'a> Symmetric<'a> {
    /// An `n` x `n` matrix with both triangles stored. A solve checks that they agree.
    pub fn new(values: &'a [f64], n: usize) -> Result<Self, Error> {
        if n.checked_mul(n) != Some(values.len()) {
            return Err(Error::MatrixShape { n, stride: n, length: values.len() });
        }
        Self::with_stride(values, n, n)
    }

    /// An `n` x `n` matrix whose columns start `stride` values apart, as with LAPACK's `lda`.
    pub fn with_stride(values: &'a [f64], n: usize, stride: usize) -> Result<Self, Error> {
        let needed = n.saturating_sub(1).checked_mul(stride).and_then(|start| start.checked_add(n));
        if stride < n || needed.is_none_or(|needed| values.len() < needed) {
            return Err(Error::MatrixShape { n, stride, length: values.len() });
        }
        Ok(Self { values, n, stride, named: None })
    }

    /// Uses one triangle only. The other may hold anything.
    #[must_use]
    pub fn triangle(self, triangle: Triangle) -> Self {
        Self { named: Some(triangle), ..self }
    }

    /// The number of rows, and of columns.
    pub fn order(&self) -> usize {
        self.n
    }

    /// An entry, read from the triangle in use.
    ///
    /// # Panics
    /// If `row` or `column` is not less than the order.
    #[inline]
    pub fn get(&self, row: usize, column: usize) -> f64 {
        let (low, high) = (row.min(column), row.max(column));
        assert!(high < self.n, "index {high} is outside a matrix of order {}", self.n);
        match self.in_use() {
            Triangle::Lower => self.values[low * self.stride + high],
            Triangle::Upper => self.values[high * self.stride + low],
        }
    }

    #[inline]
    pub(crate) fn in_use(&self) -> Triangle {
        self.named.unwrap_or(Triangle::Lower)
    }

    pub(crate) fn needs_symmetry_check(&self) -> bool {
        self.named.is_none()
    }

    /// A whole stored column, whichever triangle is in use.
    #[inline]
    pub(crate) fn column(&self, column: usize) -> &'a [f64] {
        &self.values[column * self.stride..][..self.n]
    }

    pub(crate) fn stride(&self) -> usize {
        self.stride
    }

    /// The address of a stored entry, from which all later ones can be reached.
    #[inline]
    pub(crate) fn address(&self, row: usize, column: usize) -> *const f64 {
        self.values[column * self.stride + row..].as_ptr()
    }

    /// The rows of `column` that lie in the triangle in use.
    fn rows_in_use(&self, column: usize) -> Range<usize> {
        match self.in_use() {
            Triangle::Lower => column..self.n,
            Triangle::Upper => 0..column + 1,
        }
    }

    /// Refuses the first entry that is not finite, among those that a solve reads.
    pub(crate) fn check_finite(&self) -> Result<(), Error> {
        (0..self.n).try_for_each(|column| {
            let mut rows = if self.named.is_some() { self.rows_in_use(column) } else { 0..self.n };
            let values = self.column(column);
            rows.find(|&row| !values[row].is_finite()).map_or(Ok(()), |row| {
                Err(Error::NotFinite { operand: Operand::Matrix, row, column, value: values[row] })
            })
        })
    }
}
