//! A dense real matrix.

use crate::{error::Fault, memory};

/// A dense real matrix, stored column by column.
#[derive(Clone, Debug, PartialEq)]
pub struct Matrix {
    rows: usize,
    columns: usize,
    values: Vec<f64>,
    is_vector: bool,
}

impl Matrix {
    /// A matrix from its columns, one after another, or `None` if their length does not fit.
    pub fn new(rows: usize, columns: usize, values: Vec<f64>) -> Option<Self> {
        (rows.checked_mul(columns) == Some(values.len()))
            .then(|| Self::from_columns(rows, columns, values))
    }

    /// One column, which `.npy` stores with shape `(n,)` and not `(n, 1)`.
    pub fn vector(values: Vec<f64>) -> Self {
        Self { rows: values.len(), columns: 1, values, is_vector: true }
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The number of columns.
    pub fn columns(&self) -> usize {
        self.columns
    }

    /// Whether this is a one-dimensional array.
    pub fn is_vector(&self) -> bool {
        self.is_vector
    }

    /// The entries, column by column.
    pub fn values(&self) -> &[f64] {
        &self.values
    }

    /// The entries, column by column.
    pub fn into_values(self) -> Vec<f64> {
        self.values
    }

    pub(crate) fn row(&self, row: usize) -> impl Iterator<Item = f64> {
        self.values.iter().skip(row).step_by(self.rows).copied()
    }

    /// Makes row `order[i]` row `i`. In a matrix of one row, the same for the columns.
    pub(crate) fn reorder(&mut self, order: &[usize]) {
        for column in self.values.chunks_mut(order.len()) {
            let reordered: Vec<f64> = order.iter().map(|&from| column[from]).collect();
            column.copy_from_slice(&reordered);
        }
    }

    pub(crate) fn from_columns(rows: usize, columns: usize, values: Vec<f64>) -> Self {
        Self { rows, columns, values, is_vector: false }
    }

    /// A matrix from its rows, one after another. A square one needs no second copy.
    pub(crate) fn from_rows(
        rows: usize,
        columns: usize,
        mut values: Vec<f64>,
    ) -> Result<Self, Fault> {
        if rows == columns {
            transpose_square(&mut values, rows);
        } else if rows > 1 && columns > 1 {
            let mut by_column = memory::room_for(rows, columns)?;
            for column in 0..columns {
                by_column.extend(values[column..].iter().step_by(columns));
            }
            values = by_column;
        }
        Ok(Self::from_columns(rows, columns, values))
    }
}

fn transpose_square(values: &mut [f64], n: usize) {
    const BLOCK: usize = 16;
    for first_column in (0..n).step_by(BLOCK) {
        for first_row in (first_column..n).step_by(BLOCK) {
            for column in first_column..n.min(first_column + BLOCK) {
                for row in first_row.max(column + 1)..n.min(first_row + BLOCK) {
                    values.swap(column * n + row, row * n + column);
                }
            }
        }
    }
}
