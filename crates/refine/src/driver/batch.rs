//! The right-hand sides that are refined together.

use super::{
    conjugate::ConjugateGradients,
    errors::{Errors, MatrixNorms},
};
use crate::{
    Error, ScaledMatrix, Step, StepKind, VectorUnit, backward_error_limit, native,
    scaled::{exponent, times_power_of_two},
    vector::larger,
};

/// Scaled right-hand sides, solutions and residuals, column by column.
///
/// The columns still being refined come first, so that they form one block for the back end.
pub struct Batch {
    n: usize,
    pub b: Vec<f64>,
    pub y: Vec<f64>,
    pub r: Vec<f64>,
    /// Empty until conjugate gradients are needed.
    pub cg: ConjugateGradients,
    pub columns: Vec<Column>,
    pub active: usize,
    pub history: Vec<Step>,
    /// The relative size at which corrections in doubled precision stopped shrinking, if they did.
    pub stalled: Option<f64>,
    /// False if the solutions may have no correct digit.
    pub is_trusted: bool,
}

pub struct Column {
    /// Its place among the right-hand sides of this batch.
    index: usize,
    /// S b was divided by 2 to this power.
    power: i32,
    pub errors: Errors,
}

impl Batch {
    pub fn new(
        unit: &mut dyn VectorUnit,
        a: &ScaledMatrix,
        right_hand_sides: &[f64],
    ) -> Result<Self, Error> {
        let n = a.order();
        let mut b = Vec::with_capacity(right_hand_sides.len());
        let mut columns = Vec::new();
        for (index, column) in right_hand_sides.chunks(n).enumerate() {
            let power = unit.largest_exponent(column, &a.scales)?.unwrap_or(0);
            b.extend_from_slice(column);
            unit.scale(&mut b[index * n..], -power, Some(&a.scales))?;
            columns.push(Column { index, power, errors: Errors::default() });
        }
        Ok(Self {
            n,
            y: vec![0.0; b.len()],
            r: vec![0.0; b.len()],
            b,
            cg: ConjugateGradients::default(),
            active: columns.len(),
            columns,
            history: Vec::new(),
            stalled: None,
            is_trusted: true,
        })
    }

    /// The number of values in all columns.
    pub fn len(&self) -> usize {
        self.b.len()
    }

    /// The number of values in the active columns.
    pub fn active_len(&self) -> usize {
        self.active * self.n
    }

    /// Sets every solution to zero and makes every column active.
    pub fn restart(&mut self) {
        self.y.fill(0.0);
        self.r.copy_from_slice(&self.b);
        self.active = self.columns.len();
        (self.cg, self.stalled) = Default::default();
    }

    /// Computes the errors of the active columns from their residuals.
    pub fn measure(&mut self, unit: &mut dyn VectorUnit, norms: &MatrixNorms) -> Result<(), Error> {
        let vectors = self.y.chunks(self.n).zip(self.r.chunks(self.n));
        for (column, (y, r)) in self.columns[..self.active].iter_mut().zip(vectors) {
            column.errors = norms.measure(unit, y, r)?;
        }
        Ok(())
    }

    pub fn record(&mut self, kind: StepKind) {
        self.history.push(Step { kind, backward_error: self.worst_error() });
    }

    /// The largest normwise error of any column.
    pub fn worst_error(&self) -> f64 {
        self.columns.iter().map(|column| column.errors.normwise).fold(0.0, larger)
    }

    /// The largest row-wise error of an active column.
    pub fn worst_active_error(&self) -> f64 {
        self.columns[..self.active].iter().map(|column| column.errors.rowwise).fold(0.0, larger)
    }

    /// Stops refining the columns whose errors pass `test`.
    pub fn retire(&mut self, test: impl Fn(Errors) -> bool) {
        for index in (0..self.active).rev() {
            if test(self.columns[index].errors) {
                self.active -= 1;
                self.swap(index, self.active);
            }
        }
    }

    fn swap(&mut self, first: usize, second: usize) {
        self.columns.swap(first, second);
        let n = self.n;
        let ConjugateGradients { residuals, directions, images } = &mut self.cg;
        for block in [&mut self.b, &mut self.y, &mut self.r, residuals, directions, images] {
            if first < second && block.len() > second * n {
                let (front, back) = block.split_at_mut(second * n);
                front[first * n..][..n].swap_with_slice(&mut back[..n]);
            }
        }
    }

    /// Writes the solutions in the caller's units and order. `first_column` is for messages.
    pub fn unscale(
        &mut self,
        unit: &mut dyn VectorUnit,
        a: &ScaledMatrix,
        norms: &MatrixNorms,
        x: &mut [f64],
        first_column: usize,
    ) -> Result<(), Error> {
        let (n, limit) = (self.n, backward_error_limit(self.n));
        let vectors = self.y.chunks_mut(n).zip(self.b.chunks(n)).zip(self.r.chunks_mut(n));
        for (column, ((y, b), r)) in self.columns.iter_mut().zip(vectors) {
            let x = &mut x[column.index * n..][..n];
            x.copy_from_slice(y);
            unit.scale(x, column.power, Some(&a.scales))?;
            let mut first_rounded = None;
            for (row, ((x, y), &scale)) in x.iter().zip(&mut *y).zip(&a.scales).enumerate() {
                if !x.is_normal() && *y != 0.0 {
                    *y = times_power_of_two(*x, -exponent(scale) - column.power);
                    first_rounded.get_or_insert(row);
                }
            }
            // Where x overflowed or underflowed it is no longer the solution that passed.
            if let Some(row) = first_rounded.filter(|_| column.errors.normwise <= limit) {
                native::doubled_residual(a, y, b, r);
                column.errors = norms.measure(unit, y, r)?;
                if column.errors.normwise.is_nan() || column.errors.normwise > limit {
                    let row = x.iter().position(|x| x.is_infinite()).unwrap_or(row);
                    return Err(Error::OutOfRange { row, column: first_column + column.index });
                }
            }
        }
        Ok(())
    }
}
