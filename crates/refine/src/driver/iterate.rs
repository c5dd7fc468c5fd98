//! The iterations: plain corrections, conjugate gradients, and corrections in doubled precision.
//!
//! Every step ends with a true residual, so a solution is only ever accepted on an error that was
//! computed for it. Every test is written so that NaN fails it.

use super::{
    Stop, batch::Batch, condition::Estimator, conjugate::ConjugateGradients, errors::MatrixNorms,
    machine::Machine, singular,
};
use crate::{Error, Fallback, ROUNDOFF, StepKind, backward_error_limit, vector::larger};

/// Plain corrections that shrink the error by less than this give way to conjugate gradients.
const SLOW_RATE: f64 = 0.05;
/// Conjugate gradients are erratic at first; their rate is judged only after this many steps.
const STEPS_BEFORE_JUDGING: usize = 10;
/// The fp64 factor gets this many corrections to pass the row-wise test as well as the normwise.
const FP64_ROWWISE_STEPS: usize = 3;
const FP64_STEPS: usize = 30;
/// Enough to gain all of fp64's digits at the slowest rate accepted, which is one bit a step.
const FORWARD_STEPS: usize = 60;
/// Where the condition number allows this forward error, a small residual vouches for no digit.
pub const DOUBTFUL_FORWARD_ERROR: f64 = 0.05;
/// Corrections in doubled precision confirm a solution once they change it by no more than this.
const CONFIRMING_CHANGE: f64 = 1e-8;

/// One attempt at a batch, with one factor.
pub struct Refinement<'a> {
    pub machine: Machine<'a>,
    pub estimator: &'a mut Estimator,
    pub norms: &'a MatrixNorms,
    pub batch: &'a mut Batch,
    /// The most corrections that a low-precision factor may make.
    pub budget: usize,
    /// See [`Options::entry_epsilon`](crate::Options::entry_epsilon).
    pub entry_epsilon: f64,
}

/// How residuals are formed, and so how far they can be believed.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Sums {
    Fp64,
    Doubled,
}

impl Refinement<'_> {
    /// Plain corrections until `dsposv`'s test passes or the budget is spent.
    pub fn textbook(&mut self) -> Result<(), Error> {
        let limit = self.limit();
        self.batch.restart();
        for step in 0..=self.budget {
            if self.batch.active == 0 || (step > 0 && !self.batch.worst_error().is_finite()) {
                break;
            }
            self.correct()?;
            self.measure(Sums::Fp64)?;
            self.batch.record(if step == 0 { StepKind::Solve } else { StepKind::Correction });
            self.batch.retire(|errors| errors.normwise <= limit);
        }
        Ok(())
    }

    /// Solves the batch and completes the condition estimate.
    pub fn run(&mut self, low_precision: bool, forward_accuracy: bool) -> Result<(), Stop> {
        self.batch.restart();
        if self.batch.active > 0 {
            self.correct()?;
            let mut sums = if self.fp64_sums_can_pass() { Sums::Fp64 } else { Sums::Doubled };
            let kind = if low_precision { StepKind::Solve } else { StepKind::Fp64Solve };
            self.finish_step(kind, &mut sums, f64::INFINITY)?;
            self.converge(low_precision, sums)?;
        }
        self.estimator.finish(&mut self.machine)?;
        if low_precision {
            self.estimator.verify(&mut self.machine, self.norms, self.budget)?;
        }
        let condition = self.estimator.condition(self.norms).map_or(0.0, |it| it.scaled);
        let needs_confirming = condition * ROUNDOFF >= DOUBTFUL_FORWARD_ERROR;
        if needs_confirming && low_precision {
            return Err(Fallback::NearlySingular.into());
        }
        let is_definite = self.is_clearly_definite(condition, needs_confirming)?;
        let needs_doubled = forward_accuracy || (needs_confirming && is_definite);
        if needs_doubled && !self.batch.columns.is_empty() {
            self.reduce_forward_error(low_precision)?;
        }
        let is_confirmed = self.batch.stalled.is_none_or(|change| change <= CONFIRMING_CHANGE);
        self.batch.is_trusted = is_definite && (is_confirmed || !needs_confirming);
        self.batch.stalled = self.batch.stalled.filter(|_| forward_accuracy);
        Ok(())
    }

    /// Whether the matrix stands clear of a singular one. Only a doubtful one is examined, once.
    fn is_clearly_definite(&mut self, condition: f64, is_doubtful: bool) -> Result<bool, Error> {
        if let Some(verdict) = self.estimator.is_clearly_definite {
            return Ok(verdict);
        }
        let is_suspect = is_doubtful
            || condition * self.entry_epsilon / 2.0 >= DOUBTFUL_FORWARD_ERROR
            || singular::asymmetry_may_matter(self.machine.matrix(), condition);
        let verdict = !is_suspect
            || singular::is_clearly_definite(&mut self.machine, self.entry_epsilon, is_doubtful)?;
        Ok(*self.estimator.is_clearly_definite.insert(verdict))
    }

    fn limit(&self) -> f64 {
        backward_error_limit(self.machine.order())
    }

    /// How far rounding in an fp64 residual can move a backward error.
    fn noise(&self) -> f64 {
        (self.limit() / 4.0).max(6.0 * ROUNDOFF)
    }

    /// Whether the limit leaves room for that noise; for a small matrix it does not.
    fn fp64_sums_can_pass(&self) -> bool {
        self.limit() - self.noise() >= 3.0 * ROUNDOFF
    }

    /// The computed error that shows the true error to be within the limit.
    fn threshold(&self, sums: Sums) -> f64 {
        self.limit() - if sums == Sums::Fp64 { self.noise() } else { 0.0 }
    }

    fn converge(&mut self, low_precision: bool, sums: Sums) -> Result<(), Stop> {
        if low_precision {
            self.converge_from_low(sums)
        } else {
            Ok(self.converge_from_fp64(sums)?)
        }
    }

    fn converge_from_low(&mut self, mut sums: Sums) -> Result<(), Stop> {
        let mut steps = 0;
        let mut previous = f64::INFINITY;
        while let Some(error) = self.remaining_error(steps)? {
            if error > SLOW_RATE * previous {
                return self.conjugate_gradients(sums, steps);
            }
            self.correct()?;
            self.finish_step(StepKind::Correction, &mut sums, error)?;
            (previous, steps) = (error, steps + 1);
        }
        Ok(())
    }

    fn conjugate_gradients(&mut self, mut sums: Sums, steps_before: usize) -> Result<(), Stop> {
        let initial = self.batch.worst_active_error();
        let (mut steps, mut best) = (0, initial);
        self.batch.cg = ConjugateGradients::new(&self.batch.r[..self.batch.active_len()]);
        while let Some(error) = self.remaining_error(steps_before + steps)? {
            best = best.min(error);
            let gain_per_step = (initial / best).ln() / steps as f64;
            let gain_needed = (best / self.limit()).ln();
            // Convergence tends to speed up, so the forecast gets twice the steps that remain.
            let steps_allowed = 2.0 * (self.budget - steps_before - steps) as f64;
            if steps >= STEPS_BEFORE_JUDGING && gain_per_step * steps_allowed < gain_needed {
                return Err(Fallback::TooSlow.into());
            }
            self.conjugate_step()?;
            self.finish_step(StepKind::ConjugateGradient, &mut sums, error)?;
            steps += 1;
        }
        Ok(())
    }

    /// The worst error still to be removed, or `None` if every column has passed.
    fn remaining_error(&self, steps: usize) -> Result<Option<f64>, Fallback> {
        match self.batch.worst_active_error() {
            _ if self.batch.active == 0 => Ok(None),
            error if !error.is_finite() => Err(Fallback::NotFinite),
            _ if steps >= self.budget => Err(Fallback::TooSlow),
            error => Ok(Some(error)),
        }
    }

    fn converge_from_fp64(&mut self, mut sums: Sums) -> Result<(), Error> {
        for steps in 0..=FP64_STEPS {
            if steps >= FP64_ROWWISE_STEPS {
                let threshold = self.threshold(sums);
                self.batch.retire(|errors| errors.normwise <= threshold);
                sums = Sums::Doubled;
            }
            if self.batch.active == 0 {
                return Ok(());
            }
            let error = self.batch.worst_active_error();
            self.correct()?;
            self.finish_step(StepKind::Correction, &mut sums, error)?;
        }
        if self.batch.active == 0 {
            return Ok(());
        }
        Err(Error::NotConverged { backward_error: self.batch.worst_error(), limit: self.limit() })
    }

    /// Corrects from residuals in doubled precision until the solution stops changing.
    fn reduce_forward_error(&mut self, low_precision: bool) -> Result<(), Stop> {
        self.batch.active = self.batch.columns.len();
        self.measure(Sums::Doubled)?;
        let mut previous = f64::INFINITY;
        for steps in 1.. {
            self.correct()?;
            let n = self.machine.order();
            let mut change = 0.0;
            for (y, d) in self.batch.y.chunks(n).zip(self.batch.r.chunks(n)) {
                change = larger(change, self.norms.relative_change(self.machine.vectors(), y, d)?);
            }
            self.measure(Sums::Doubled)?;
            self.batch.record(StepKind::DoubledCorrection);
            if change <= 2.0 * ROUNDOFF {
                break;
            }
            let allowed = if low_precision { self.budget } else { FORWARD_STEPS };
            if !(change <= previous / 2.0 && steps < allowed) {
                if low_precision {
                    return Err(Fallback::TooSlow.into());
                }
                self.batch.stalled = Some(change);
                break;
            }
            previous = change;
        }
        let limit = self.limit();
        self.batch.retire(|errors| errors.rowwise <= limit);
        self.converge(low_precision, Sums::Doubled)
    }

    /// Measures, records and retires after a step that began with the error `before`.
    fn finish_step(&mut self, kind: StepKind, sums: &mut Sums, before: f64) -> Result<(), Error> {
        self.measure(*sums)?;
        let error = self.batch.worst_active_error();
        let lost_in_noise = error > self.threshold(*sums) && error <= self.limit() + self.noise();
        if *sums == Sums::Fp64 && lost_in_noise && error > before / 2.0 {
            *sums = Sums::Doubled;
            self.measure(*sums)?;
        }
        self.batch.record(kind);
        let threshold = self.threshold(*sums);
        self.batch.retire(|errors| errors.rowwise <= threshold);
        Ok(())
    }

    /// Forms the residuals of the active columns, and their errors.
    fn measure(&mut self, sums: Sums) -> Result<(), Error> {
        let length = self.batch.active_len();
        let Batch { y, b, r, .. } = &mut *self.batch;
        let (y, b, r) = (&y[..length], &b[..length], &mut r[..length]);
        match sums {
            Sums::Fp64 => self.machine.residual(y, b, r)?,
            Sums::Doubled => self.machine.doubled_residual(y, b, r)?,
        }
        self.batch.measure(self.machine.vectors(), self.norms)?;
        self.machine.charge_vector_work(length, 5)
    }

    /// Replaces the active residuals by corrections, and adds those to the solutions.
    fn correct(&mut self) -> Result<(), Error> {
        let length = self.batch.active_len();
        let corrections = &mut self.batch.r[..length];
        self.estimator.solve_along_with(&mut self.machine, corrections)?;
        self.machine.vectors().add_multiple(&mut self.batch.y[..length], 1.0, corrections)?;
        self.machine.charge_vector_work(length, 1)
    }

    fn conjugate_step(&mut self) -> Result<(), Stop> {
        let (n, length) = (self.machine.order(), self.batch.active_len());
        let Batch { y, r, cg, columns, .. } = &mut *self.batch;
        // A recurrence that has fallen well below the true residual has nothing more to give.
        for (start, column) in (0..length).step_by(n).zip(columns) {
            let span = start..start + n;
            let (y, recurrence) = (&y[span.clone()], &cg.residuals[span.clone()]);
            let believed = self.norms.measure(self.machine.vectors(), y, recurrence)?;
            if believed.rowwise < column.errors.rowwise / 4.0 {
                cg.residuals[span.clone()].copy_from_slice(&r[span.clone()]);
                cg.images[span].fill(0.0);
            }
        }
        self.machine.charge_vector_work(length, 5)?;
        let mut fresh = cg.residuals[..length].to_vec();
        self.estimator.solve_along_with(&mut self.machine, &mut fresh)?;
        cg.step(&mut self.machine, fresh, &mut y[..length])
    }
}
