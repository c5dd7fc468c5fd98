//! The driver's calls, each turned into one or more runs of the chip.
//!
//! The driver's vectors stand for the LEON's own, so copying them in and out takes no time.

use std::rc::Rc;

use corefield_myriad::{Buffer, Fault, Leon, Myriad};
use corefield_refine::{
    Backend, BackendError, Pivots, Progress, ProgressCallback, ScaledMatrix, VectorUnit,
};

use super::{
    Phases, Plan, Residual, Statistics,
    float_float::Terms,
    fp64::{self, Sums},
    graph::Pass,
    scheduler::Scheduler,
    system::System,
    tiles::Tiles,
};

/// One of the fields of [`Phases`].
#[derive(Clone, Copy)]
pub(super) enum Phase {
    Prepare,
    Factor,
    FirstSolve,
    LeonResidual,
    ShaveResidual,
    Corrections,
    Vectors,
    Fallback,
}

impl Phase {
    fn entry(self, phases: &mut Phases) -> (&'static str, &mut u64) {
        match self {
            Self::Prepare => ("prepare", &mut phases.prepare),
            Self::Factor => ("factor", &mut phases.factor),
            Self::FirstSolve => ("first solve", &mut phases.first_solve),
            Self::LeonResidual => ("residual on the LEON", &mut phases.leon_residual),
            Self::ShaveResidual => ("residual on the SHAVEs", &mut phases.shave_residual),
            Self::Corrections => ("correction", &mut phases.corrections),
            Self::Vectors => ("vectors", &mut phases.vectors),
            Self::Fallback => ("fallback", &mut phases.fallback),
        }
    }
}

/// A back end for one matrix.
pub(super) struct MyriadBackend<'a> {
    pub chip: &'a mut Myriad,
    pub plan: Plan,
    progress: Option<ProgressCallback>,
    statistics: Statistics,
    pub system: Option<Rc<System>>,
    factor: Option<Factor>,
    terms: Option<Terms>,
    is_promoted: bool,
    /// Whether the first residual has been asked for.
    is_refining: bool,
}

#[derive(Clone)]
enum Factor {
    Fp32(Rc<Tiles>),
    Fp64(Buffer<f64>),
}

impl<'a> MyriadBackend<'a> {
    pub fn new(chip: &'a mut Myriad, plan: Plan, progress: Option<ProgressCallback>) -> Self {
        Self {
            chip,
            plan,
            progress,
            statistics: Statistics::default(),
            system: None,
            factor: None,
            terms: None,
            is_promoted: false,
            is_refining: false,
        }
    }

    pub fn into_statistics(self) -> Statistics {
        self.statistics
    }

    /// Runs `main` on the LEON, and gives its cycles to `phase`.
    pub fn run<R>(
        &mut self,
        phase: Phase,
        main: impl AsyncFnOnce(&mut Leon) -> R,
    ) -> Result<R, Fault> {
        let start = self.chip.cycles();
        let result = self.chip.run(main)?;
        let (name, cycles) = phase.entry(&mut self.statistics.phases);
        *cycles += self.chip.cycles() - start;
        self.chip.name_phase(name, start);
        Ok(result)
    }

    /// `phase` during refinement; before it, everything belongs to the first solve.
    pub fn once_refining(&self, phase: Phase) -> Phase {
        if self.is_refining { phase } else { Phase::FirstSolve }
    }

    pub fn system(&self) -> Result<Rc<System>, BackendError> {
        Ok(self.system.clone().ok_or("the matrix has not been scaled")?)
    }

    /// Runs the tile tasks of `passes`, and gives the pivot if one failed.
    fn run_passes(
        &mut self,
        phase: Phase,
        tiles: Rc<Tiles>,
        passes: &[Pass],
        progress: &dyn Fn(f64),
    ) -> Result<Option<usize>, Fault> {
        let (plan, before) = (self.plan, self.chip.cycles());
        let (failure, tasks) = self.run(phase, async |leon| {
            let mut scheduler = Scheduler::new(leon, tiles, plan);
            let mut failure = None;
            for &pass in passes {
                failure = scheduler.run(leon, pass, progress).await;
            }
            (failure, scheduler.stop_workers(leon).await)
        })?;
        self.statistics.tasks += tasks;
        self.statistics.shave_cycles += self.chip.cycles() - before;
        Ok(failure)
    }

    /// Forms `r = b - a x` one column at a time.
    fn residuals(
        &mut self,
        a: &ScaledMatrix,
        (x, b, r): (&[f64], &[f64], &mut [f64]),
        sums: Sums,
    ) -> Result<(), BackendError> {
        let (system, n) = (&self.system()?, a.order());
        self.is_refining = true;
        // Float-float sums are not doubled ones, and after a fallback x may be beyond fp32's range.
        let on_shaves = self.plan.residual == Residual::FloatFloat
            && matches!(sums, Sums::Pairwise)
            && !self.is_promoted;
        let on_leon = Phase::LeonResidual;
        for ((x, b), r) in x.chunks(n).zip(b.chunks(n)).zip(r.chunks_mut(n)) {
            self.chip.write(system.x, x);
            self.chip.write(system.b, b);
            if on_shaves {
                let terms = self.terms.map_or_else(|| Terms::allocate(self.chip, n), Ok)?;
                let (terms, tier) = (*self.terms.insert(terms), self.plan.tier);
                self.run(on_leon, async |leon| terms.cut(leon, system))?;
                let multiply = async |leon: &mut Leon| terms.multiply(leon, system, tier).await;
                let before = self.chip.cycles();
                self.run(Phase::ShaveResidual, multiply)?;
                self.statistics.shave_cycles += self.chip.cycles() - before;
                self.run(on_leon, async |leon| terms.subtract(leon, system))?;
            } else {
                self.run(on_leon, async |leon| fp64::residual(leon, system, sums).await)?;
            }
            r.copy_from_slice(&self.chip.read(system.r));
        }
        Ok(())
    }
}

impl Backend for MyriadBackend<'_> {
    fn factor(&mut self, a: &ScaledMatrix, shift: f64) -> Result<Pivots, BackendError> {
        let (system, n) = (&self.system()?, a.order());
        let callback = self.progress.clone();
        let progress =
            |done| ProgressCallback::report(callback.as_ref(), Progress::Factoring(done));
        let failure = if self.is_promoted {
            let l = self.chip.ddr(n * (n + 1) / 2)?;
            self.factor = Some(Factor::Fp64(l));
            let factor = async |leon: &mut Leon| fp64::factor(leon, system, l, &progress).await;
            self.run(Phase::Fallback, factor)?
        } else {
            let tiles = match self.factor.take() {
                Some(Factor::Fp32(tiles)) => tiles,
                _ => Rc::new(Tiles::allocate(self.chip, &self.plan, n)?),
            };
            (self.statistics.tile, self.statistics.streamed) = (tiles.side, tiles.streamed);
            self.factor = Some(Factor::Fp32(Rc::clone(&tiles)));
            let round =
                async |leon: &mut Leon| fp64::round_matrix(leon, system, &tiles, shift).await;
            self.run(Phase::Prepare, round)?;
            self.run_passes(Phase::Factor, tiles, &[Pass::Factor], &progress)?
        };
        Ok(failure.map_or(Pivots::Positive, Pivots::FailedAt))
    }

    fn solve(&mut self, columns: &mut [f64]) -> Result<(), BackendError> {
        let System { order, r, .. } = *self.system()?;
        let factor = self.factor.clone().ok_or("a solve was asked for before a factorisation")?;
        let on_leon = self.once_refining(Phase::Vectors);
        let on_shaves = self.once_refining(Phase::Corrections);
        for column in columns.chunks_mut(order) {
            self.chip.write(r, column);
            match &factor {
                Factor::Fp32(tiles) => {
                    self.run(on_leon, async |leon| fp64::round_vector(leon, r, tiles.vector))?;
                    let passes = [Pass::Forward, Pass::Backward];
                    self.run_passes(on_shaves, Rc::clone(tiles), &passes, &|_| ())?;
                    self.run(on_leon, async |leon| fp64::widen_vector(leon, tiles.vector, r))?;
                }
                &Factor::Fp64(l) => {
                    let solve = async |leon: &mut Leon| fp64::solve(leon, l, r).await;
                    self.run(Phase::Fallback, solve)?;
                }
            }
            column.copy_from_slice(&self.chip.read(r));
        }
        Ok(())
    }

    fn residual(
        &mut self,
        a: &ScaledMatrix,
        x: &[f64],
        b: &[f64],
        r: &mut [f64],
    ) -> Result<(), BackendError> {
        self.residuals(a, (x, b, r), Sums::Pairwise)
    }

    fn doubled_residual(
        &mut self,
        a: &ScaledMatrix,
        x: &[f64],
        b: &[f64],
        r: &mut [f64],
    ) -> Result<(), BackendError> {
        self.residuals(a, (x, b, r), Sums::Doubled)
    }

    fn promote(&mut self) -> bool {
        self.is_promoted = true;
        true
    }

    fn vector_unit(&mut self) -> Option<&mut dyn VectorUnit> {
        Some(self)
    }

    /// The fallback takes the LEON n³/6 multiply-adds. A step takes it 2n², or about an eighth of
    /// that time with the residuals on the SHAVEs.
    fn fallback_cost(&self, n: usize, columns: usize) -> usize {
        let speed_up = if self.plan.residual == Residual::FloatFloat { 8 } else { 1 };
        speed_up * n / (13 * columns.max(1))
    }
}
