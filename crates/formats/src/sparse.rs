//! Filling a dense matrix from the entries of a sparse one.

use crate::{Matrix, error::Fault, memory};

/// A matrix that starts as zeros. Entries at the same place add up, as in SciPy and MATLAB.
pub(crate) struct Entries {
    rows: usize,
    columns: usize,
    values: Vec<f64>,
}

impl Entries {
    pub fn new(rows: usize, columns: usize) -> Result<Self, Fault> {
        Ok(Self { rows, columns, values: memory::zeros(rows, columns)? })
    }

    pub fn add(&mut self, row: usize, column: usize, value: f64) -> Result<(), Fault> {
        if row >= self.rows || column >= self.columns {
            return Err(damaged("an entry lies outside its shape"));
        }
        self.values[column * self.rows + row] += value;
        Ok(())
    }

    pub fn finish(self) -> Matrix {
        Matrix::from_columns(self.rows, self.columns, self.values)
    }
}

/// Calls `visit` with the row (or column) and the position of each of `count` stored entries, where
/// `starts` has the first position of each of `lines` rows, and last the end.
pub(crate) fn for_each_compressed(
    starts: &[usize],
    lines: usize,
    count: usize,
    mut visit: impl FnMut(usize, usize) -> Result<(), Fault>,
) -> Result<(), Fault> {
    let is_sound = starts.len().checked_sub(1) == Some(lines)
        && starts.is_sorted()
        && starts[0] == 0
        && starts[lines] <= count;
    if !is_sound {
        return Err(damaged("its index pointers do not fit its entries"));
    }
    let mut spans = starts.windows(2).enumerate();
    spans.try_for_each(|(line, span)| (span[0]..span[1]).try_for_each(|at| visit(line, at)))
}

pub(crate) fn damaged(cause: &str) -> Fault {
    Fault::new(format!("the sparse matrix is damaged: {cause}"))
}
