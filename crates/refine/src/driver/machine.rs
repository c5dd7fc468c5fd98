//! Sends each operation to the back end, or does it on the host and charges the back end.

use crate::{
    Backend, Error, Native, ScaledMatrix, VectorUnit, Work,
    vector_unit::{HostVectors, normalise},
};

pub struct Machine<'a> {
    a: &'a ScaledMatrix<'a>,
    backend: &'a mut dyn Backend,
    host_factor: Option<&'a mut Native>,
    host_vectors: HostVectors,
}

impl<'a> Machine<'a> {
    pub fn new(
        a: &'a ScaledMatrix<'a>,
        backend: &'a mut dyn Backend,
        host_factor: Option<&'a mut Native>,
    ) -> Self {
        Self { a, backend, host_factor, host_vectors: HostVectors }
    }

    pub fn order(&self) -> usize {
        self.a.order()
    }

    pub fn matrix(&self) -> &'a ScaledMatrix<'a> {
        self.a
    }

    /// Where norms and updates of vectors are computed.
    pub fn vectors(&mut self) -> &mut dyn VectorUnit {
        self.backend.vector_unit().unwrap_or(&mut self.host_vectors)
    }

    /// The unit roundoff of the low-precision factor.
    pub fn roundoff(&self) -> f64 {
        self.backend.roundoff()
    }

    /// Solves with the factor, for columns of any magnitude.
    pub fn solve(&mut self, columns: &mut [f64]) -> Result<(), Error> {
        let n = self.order();
        let powers = columns.chunks_mut(n).map(|column| normalise(self.vectors(), column));
        let powers: Vec<i32> = powers.collect::<Result<_, _>>()?;
        match &mut self.host_factor {
            Some(factor) => {
                factor.solve(columns)?;
                self.backend.charge(Work::solve(n, powers.len()))?;
            }
            None => self.backend.solve(columns)?,
        }
        for (column, power) in columns.chunks_mut(n).zip(powers) {
            self.vectors().scale(column, power, None)?;
        }
        self.charge_vector_work(columns.len(), 2)
    }

    /// Every step of every iteration forms a residual, so this is where they can be interrupted.
    pub fn residual(&mut self, y: &[f64], b: &[f64], r: &mut [f64]) -> Result<(), Error> {
        self.a.host.check_interrupt()?;
        Ok(self.backend.residual(self.a, y, b, r)?)
    }

    pub fn doubled_residual(&mut self, y: &[f64], b: &[f64], r: &mut [f64]) -> Result<(), Error> {
        self.a.host.check_interrupt()?;
        Ok(self.backend.doubled_residual(self.a, y, b, r)?)
    }

    /// Sets `images` to −A times `directions`, which have been through [`normalise`].
    pub fn negated_product(&mut self, directions: &[f64], images: &mut [f64]) -> Result<(), Error> {
        self.residual(directions, &vec![0.0; directions.len()], images)
    }

    /// Charges for work on vectors, if the host did it.
    pub fn charge_vector_work(&mut self, length: usize, passes: usize) -> Result<(), Error> {
        if self.backend.vector_unit().is_some() {
            return Ok(());
        }
        Ok(self.backend.charge(Work::vector(length, passes))?)
    }
}
