//! Conjugate gradients, preconditioned by the factor.
//!
//! This is the flexible form, which tolerates a preconditioner that rounding makes slightly
//! different each time. It is driven by its own recurrence for the residual. A true residual would
//! bring fresh rounding errors to every step, which an ill-conditioned matrix magnifies faster than
//! a low-precision factor can remove them.

use super::{Stop, machine::Machine};
use crate::{Fallback, vector_unit::normalise};

/// The state of the iteration, column by column.
#[derive(Default)]
pub struct ConjugateGradients {
    /// By the recurrence.
    pub residuals: Vec<f64>,
    /// The last directions p.
    pub directions: Vec<f64>,
    /// −A p for each of them, or zero where the search starts afresh.
    pub images: Vec<f64>,
}

impl ConjugateGradients {
    pub fn new(residuals: &[f64]) -> Self {
        let zeros = vec![0.0; residuals.len()];
        Self { residuals: residuals.to_vec(), directions: zeros.clone(), images: zeros }
    }

    /// Improves the solutions `y`, given the factor's solutions for their `residuals`.
    pub fn step(
        &mut self,
        machine: &mut Machine,
        mut fresh: Vec<f64>,
        y: &mut [f64],
    ) -> Result<(), Stop> {
        let (n, unit) = (machine.order(), machine.vectors());
        let old = self.directions.chunks(n).zip(self.images.chunks(n));
        for (fresh, (direction, image)) in fresh.chunks_mut(n).zip(old) {
            let curvature = unit.dot(direction, image)?;
            if curvature != 0.0 {
                let factor = -unit.dot(fresh, image)? / curvature;
                unit.add_multiple(fresh, factor, direction)?;
            }
            normalise(unit, fresh)?;
        }
        if !unit.largest(&fresh, None)?.is_finite() {
            return Err(Fallback::NotFinite.into());
        }
        self.directions = fresh;
        self.images.truncate(y.len());
        machine.negated_product(&self.directions, &mut self.images)?;
        machine.charge_vector_work(y.len(), 9)?;
        let unit = machine.vectors();
        let new = self.directions.chunks(n).zip(self.images.chunks(n));
        for ((y, r), (direction, image)) in
            y.chunks_mut(n).zip(self.residuals.chunks_mut(n)).zip(new)
        {
            let curvature = -unit.dot(direction, image)?;
            if curvature <= 0.0 {
                // Only a search that has run out of directions can be excused.
                if unit.largest(direction, None)? == 0.0 {
                    continue;
                }
                return Err(Fallback::NearlySingular.into());
            }
            let length = unit.dot(direction, r)? / curvature;
            unit.add_multiple(y, length, direction)?;
            unit.add_multiple(r, length, image)?;
        }
        Ok(())
    }
}
