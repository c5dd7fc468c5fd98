//! The condition estimate.
//!
//! One round of Hager's method gives a lower bound on the 1-norm of an inverse in three solves.
//! Those travel as extra columns with the solves that refinement makes anyway.
//!
//! That describes the factor, which is the matrix only to within the factor's precision: a singular
//! matrix often has an fp32 factor with a condition number near 10⁷. A large estimate from a
//! low-precision factor is therefore verified against the matrix itself.

use std::sync::Arc;

use super::{Stop, conjugate::ConjugateGradients, errors::MatrixNorms, machine::Machine};
use crate::{Condition, Error, Fallback, ScaledMatrix, VectorUnit, vector::larger};

const SOLVES: usize = 3;
/// An estimate is verified once it reaches this fraction of 1 / roundoff.
const TRUSTED_FRACTION: f64 = 1.0 / 64.0;

/// Estimates for one factor. The default estimates nothing.
#[derive(Debug, Default)]
pub struct Estimator {
    /// For the scaled matrix and then, if its scales differ, for the unscaled one.
    probes: Vec<Probe>,
    solves_left: usize,
    trust: Trust,
    /// Whether the matrix stands clear of a singular one, once that had to be asked.
    pub is_clearly_definite: Option<bool>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Trust {
    #[default]
    IfEstimateIsSmall,
    /// The factor is of a shifted matrix.
    None,
    Verified,
}

/// Estimates the 1-norm of W H⁻¹ W, for the scaled matrix H and a diagonal W.
#[derive(Debug)]
struct Probe {
    /// `None` for the identity.
    weights: Option<Arc<[f64]>>,
    /// The next vector to apply it to.
    vector: Vec<f64>,
    norm: f64,
}

impl Estimator {
    pub fn new(a: &ScaledMatrix) -> Self {
        let n = a.order();
        // All positive, as is best for an inverse with no negative entries, yet uneven, so as not
        // to be orthogonal to the oscillating vectors that other inverses favour.
        let start: Vec<f64> = (0..n).map(|index| 0.55 + 0.45 * pseudo_random(index)).collect();
        let probe = |weights| Probe { weights, vector: start.clone(), norm: 0.0 };
        let mut probes = vec![probe(None)];
        if a.spread != 1.0 {
            probes.push(probe(Some(Arc::clone(&a.solution_weights))));
        }
        Self { probes, solves_left: SOLVES, ..Self::default() }
    }

    pub fn distrust_factor(&mut self) {
        self.trust = Trust::None;
    }

    /// Solves for `columns`, and advances the estimate in the same pass over the factor.
    pub fn solve_along_with(
        &mut self,
        machine: &mut Machine,
        columns: &mut [f64],
    ) -> Result<(), Error> {
        if self.solves_left == 0 {
            return machine.solve(columns);
        }
        let mut block = Vec::with_capacity(columns.len() + self.probes.len() * machine.order());
        block.extend_from_slice(columns);
        for probe in &self.probes {
            let start = block.len();
            block.extend_from_slice(&probe.vector);
            probe.weigh(machine.vectors(), &mut block[start..])?;
        }
        machine.solve(&mut block)?;
        let (solved, images) = block.split_at_mut(columns.len());
        columns.copy_from_slice(solved);
        self.solves_left -= 1;
        for (probe, image) in self.probes.iter_mut().zip(images.chunks_mut(machine.order())) {
            probe.advance(machine.vectors(), image, self.solves_left)?;
        }
        machine.charge_vector_work(images.len(), 4)
    }

    /// Makes whichever solves refinement did not.
    pub fn finish(&mut self, machine: &mut Machine) -> Result<(), Error> {
        while self.solves_left > 0 {
            self.solve_along_with(machine, &mut [])?;
        }
        Ok(())
    }

    pub fn condition(&self, norms: &MatrixNorms) -> Option<Condition> {
        // `min` also turns the NaN of an overflow into the largest number.
        Some(Condition {
            scaled: (norms.scaled_norm * self.probes.first()?.norm).min(f64::MAX),
            unscaled: (norms.norm * self.probes.last()?.norm / norms.spread / norms.spread)
                .min(f64::MAX),
        })
    }

    /// Checks a large estimate from a low-precision factor, and corrects it.
    pub fn verify(
        &mut self,
        machine: &mut Machine,
        norms: &MatrixNorms,
        budget: usize,
    ) -> Result<(), Stop> {
        let Some(condition) = self.condition(norms) else { return Ok(()) };
        let is_small = condition.scaled * machine.roundoff() < TRUSTED_FRACTION;
        if self.trust == Trust::Verified || (self.trust == Trust::IfEstimateIsSmall && is_small) {
            return Ok(());
        }
        let growth = growth_of_true_inverse(machine, budget)?;
        for probe in &mut self.probes {
            probe.norm *= growth;
        }
        self.trust = Trust::Verified;
        Ok(())
    }
}

impl Probe {
    /// Multiplies by W.
    fn weigh(&self, unit: &mut dyn VectorUnit, values: &mut [f64]) -> Result<(), Error> {
        Ok(self.weights.as_deref().map_or(Ok(()), |weights| unit.multiply(values, weights))?)
    }

    /// Takes H⁻¹ W times the last vector, and chooses the next one.
    fn advance(
        &mut self,
        unit: &mut dyn VectorUnit,
        image: &mut [f64],
        solves_left: usize,
    ) -> Result<(), Error> {
        self.weigh(unit, image)?;
        // The operator is symmetric, so its 1-norm and its ∞-norm are the same number.
        let peak = unit.largest(image, None)?;
        self.norm = larger(self.norm, peak / unit.largest(&self.vector, None)?);
        let growth = unit.sum_of_magnitudes(image)? / unit.sum_of_magnitudes(&self.vector)?;
        self.norm = larger(self.norm, growth);
        if solves_left > 1 {
            for (next, value) in self.vector.iter_mut().zip(image) {
                *next = 1.0_f64.copysign(*value);
            }
        } else {
            self.vector.fill(0.0);
            self.vector[image.iter().position(|value| value.abs() == peak).unwrap_or(0)] = 1.0;
        }
        Ok(())
    }
}

/// Solves for a pseudo-random right-hand side by conjugate gradients, and returns how much larger
/// the solution is than the factor alone makes it.
///
/// No residual can be shorter than the part of that vector which lies along a null vector, and a
/// part along a negative eigenvector cannot be removed without meeting negative curvature. Success
/// is therefore strong evidence, though not proof, that the matrix is positive definite.
fn growth_of_true_inverse(machine: &mut Machine, budget: usize) -> Result<f64, Stop> {
    /// The part along any one direction is about 0.5, and under this with a chance near 10⁻⁴.
    const GOAL: f64 = 1e-4;
    let n = machine.order();
    let mut cg = ConjugateGradients::new(&(n..2 * n).map(pseudo_random).collect::<Vec<_>>());
    let mut solution = vec![0.0; n];
    let mut size_from_factor = None;
    for _ in 0..=budget {
        let mut fresh = cg.residuals.clone();
        machine.solve(&mut fresh)?;
        let size_from_factor = match size_from_factor {
            Some(size) => size,
            None => *size_from_factor.insert(machine.vectors().largest(&fresh, None)?),
        };
        cg.step(machine, fresh, &mut solution)?;
        if machine.vectors().dot(&cg.residuals, &cg.residuals)? <= GOAL * GOAL {
            return Ok(machine.vectors().largest(&solution, None)? / size_from_factor);
        }
    }
    Err(Fallback::NearlySingular.into())
}

/// A fixed pseudo-random value in [-1, 1) for each index (the SplitMix64 finaliser).
pub fn pseudo_random(index: usize) -> f64 {
    let mut bits = (index as u64 + 1).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    bits = (bits ^ bits >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    bits = (bits ^ bits >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
    f64::from((bits >> 32) as i32) / 2_147_483_648.0
}
