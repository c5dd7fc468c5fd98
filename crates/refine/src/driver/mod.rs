//! The one driver: scale, factor, refine, and fall back, over any [`Backend`].
//!
//! With S from [`ScaledMatrix`] and a power of two σ for each right-hand side, everything below
//! this module works on (S A S) y = σ S b, and x = S y / σ. All of these scalings are exact.

mod batch;
mod condition;
mod conjugate;
mod errors;
mod iterate;
mod machine;
mod singular;

use batch::Batch;
use condition::Estimator;
use errors::MatrixNorms;
use iterate::{DOUBTFUL_FORWARD_ERROR, Refinement};
use machine::Machine;

use crate::{
    Accuracy, Backend, BackendError, Error, Fallback, Kernel, Method, Native, Operand, Options,
    Path, Pivots, Progress, ProgressCallback, ROUNDOFF, ScaledMatrix, Solution, Symmetric, Warning,
    Work, backward_error_limit,
    native::{self, Host},
    vector,
    vector_unit::HostVectors,
};

/// The corrections that `dsposv` allows.
const LAPACK_ITERATIONS: usize = 30;
/// A shifted factor needs many steps, so it is tried only where the fallback costs this many.
const STEPS_TO_AFFORD_A_SHIFT: usize = 150;
/// The shifts to try in turn, in units of the back end's roundoff.
const SHIFTS: [f64; 2] = [4.0, 64.0];

/// A factored matrix, without the back end that holds the factor.
#[derive(Debug)]
pub(crate) struct Driver<'a> {
    a: ScaledMatrix<'a>,
    options: Options,
    path: Path,
    /// The fp64 factor, when the back end cannot hold one.
    host_factor: Option<Native>,
    /// Belongs to the factor now held.
    estimator: Estimator,
    /// Why no factor is held, after a fallback that failed.
    lost_factor: Option<Fallback>,
    /// What [`Self::examine_on_host`] found, once it has run.
    host_verdict: Option<Option<f64>>,
}

impl<'a> Driver<'a> {
    /// The number of right-hand sides in `b`, if they are whole and finite.
    pub fn check_right_hand_sides(n: usize, b: &[f64]) -> Result<usize, Error> {
        if !b.len().is_multiple_of(n) {
            return Err(Error::RightHandShape { n, length: b.len() });
        }
        if let Some(at) = b.iter().position(|value| !value.is_finite()) {
            let operand = Operand::RightHandSide;
            return Err(Error::NotFinite { operand, row: at % n, column: at / n, value: b[at] });
        }
        Ok(b.len().checked_div(n).unwrap_or(0))
    }

    pub fn on_host(
        backend: &mut Native,
        a: Symmetric<'a>,
        columns: usize,
        options: &Options,
    ) -> Result<Self, Error> {
        let mut driver = Self::new(a, options, Kernel::fastest())?;
        let kernel = driver.a.host.kernel;
        if options.method == Method::Auto && native::fp64_is_quicker(kernel, a.order(), columns) {
            driver.path = Path::Fp64Quicker;
        }
        driver.factor(backend)?;
        Ok(driver)
    }

    pub fn on_backend(
        backend: &mut dyn Backend,
        a: Symmetric<'a>,
        options: &Options,
    ) -> Result<Self, Error> {
        let mut driver = Self::new(a, options, Kernel::Portable)?;
        driver.a.check()?;
        match backend.vector_unit() {
            None => backend.charge(Work::scale(a.order()))?,
            Some(_) if a.order() == 0 => {}
            Some(unit) => {
                if let Some((sums, scan)) = unit.scale_matrix(a)?.zip(driver.a.scan.get_mut()) {
                    [scan.plain, scan.weighted] = sums;
                }
            }
        }
        if options.method == Method::Auto {
            driver.options.method = Method::Mixed;
        }
        driver.factor(backend)?;
        Ok(driver)
    }

    fn new(a: Symmetric<'a>, options: &Options, default: Kernel) -> Result<Self, Error> {
        Ok(Self {
            a: ScaledMatrix::new(a, Host::new(options, default)?, options.symmetry_tolerance),
            options: options.clone(),
            path: if options.method == Method::Fp64 { Path::Fp64Requested } else { Path::Mixed },
            host_factor: None,
            estimator: Estimator::default(),
            lost_factor: None,
            host_verdict: None,
        })
    }

    pub fn path(&self) -> Path {
        self.path
    }

    fn factor(&mut self, backend: &mut dyn Backend) -> Result<(), Error> {
        let n = self.a.order();
        if n == 0 {
            return Ok(());
        }
        if self.path != Path::Mixed {
            return self.factor_in_fp64(backend);
        }
        let pivots = backend.factor(&self.a, 0.0)?;
        self.a.check()?;
        self.restart_estimator();
        let Pivots::FailedAt(pivot) = pivots else { return Ok(()) };
        if self.options.method == Method::Plain {
            return Err(Error::BrokeDown { pivot });
        }
        // Only the condition estimate can vouch for a matrix whose factor needed a shift.
        if self.options.estimate_condition && backend.fallback_cost(n, 1) >= STEPS_TO_AFFORD_A_SHIFT
        {
            for shift in SHIFTS {
                if backend.factor(&self.a, shift * backend.roundoff())? == Pivots::Positive {
                    self.estimator.distrust_factor();
                    return Ok(());
                }
            }
        }
        self.fall_back(backend, Fallback::BrokeDown { pivot })
    }

    fn fall_back(&mut self, backend: &mut dyn Backend, reason: Fallback) -> Result<(), Error> {
        self.path = Path::FellBack(reason);
        self.lost_factor = Some(reason);
        self.factor_in_fp64(backend)?;
        self.lost_factor = None;
        Ok(())
    }

    fn factor_in_fp64(&mut self, backend: &mut dyn Backend) -> Result<(), Error> {
        let pivots = if backend.promote() {
            backend.factor(&self.a, 0.0)?
        } else {
            let factor = self.host_factor.insert(Native::new());
            factor.promote();
            let pivots = factor.factor(&self.a, 0.0)?;
            backend.charge(Work::factor(self.a.order()))?;
            pivots
        };
        self.a.check()?;
        self.restart_estimator();
        match pivots {
            Pivots::Positive => Ok(()),
            Pivots::FailedAt(pivot) => Err(Error::NotPositiveDefinite { pivot }),
        }
    }

    fn restart_estimator(&mut self) {
        if self.options.estimate_condition && self.options.method != Method::Plain {
            self.estimator = Estimator::new(&self.a);
        }
    }

    pub fn solve(&mut self, backend: &mut dyn Backend, b: &[f64]) -> Result<Solution, Error> {
        let n = self.a.order();
        let columns = Self::check_right_hand_sides(n, b)?;
        let mut solution = Solution {
            x: native::zeroed_vector(b.len())?,
            backward_error: 0.0,
            converged: true,
            condition: None,
            history: Vec::new(),
            path: self.path,
            warnings: Vec::new(),
        };
        if n == 0 {
            return Ok(solution);
        }
        if let Some(reason) = self.lost_factor {
            self.fall_back(backend, reason)?;
        }
        let norms = MatrixNorms::new(&self.a);
        let budget = self.budget(backend, columns);
        let mut stalled_change: Option<f64> = None;
        let mut untrusted_at = None;
        // No right-hand side is still one batch, which gives the condition estimate.
        for first in (0..columns.max(1)).step_by(batch_width(n)) {
            let span = first * n..columns.min(first + batch_width(n)) * n;
            let host = &mut HostVectors;
            let mut batch =
                Batch::new(backend.vector_unit().unwrap_or(host), &self.a, &b[span.clone()])?;
            while let Err(reason) = self.refine(backend, &norms, &mut batch, budget)? {
                self.fall_back(backend, reason)?;
            }
            if let Some(condition) = self.estimator.condition(&norms).filter(|_| !batch.is_trusted)
            {
                if !self.options.allow_singular {
                    return Err(Error::Singular { condition: condition.scaled });
                }
                untrusted_at = Some(condition.scaled);
            }
            let fraction = span.end as f64 / b.len().max(1) as f64;
            let mut machine = Machine::new(&self.a, backend, None);
            batch.unscale(machine.vectors(), &self.a, &norms, &mut solution.x[span], first)?;
            machine.charge_vector_work(batch.len(), 2)?;
            solution.backward_error = vector::larger(solution.backward_error, batch.worst_error());
            stalled_change = stalled_change.into_iter().chain(batch.stalled).reduce(f64::max);
            if batch.history.len() > solution.history.len() {
                solution.history = batch.history;
            }
            ProgressCallback::report(self.options.progress.as_ref(), Progress::Solving(fraction));
        }
        solution.path = self.path;
        solution.converged = solution.backward_error <= backward_error_limit(n);
        solution.condition = self.estimator.condition(&norms);
        if self.options.method == Method::Plain && solution.converged {
            untrusted_at = self.examine_on_host()?;
        }
        let warnings = [
            (!solution.converged).then_some(Warning::LimitMissed),
            untrusted_at.map(|condition| Warning::NoTrustworthyDigit { condition }),
            stalled_change.map(|change| Warning::ForwardErrorStalled { change }),
        ];
        solution.warnings.extend(warnings.into_iter().flatten());
        Ok(solution)
    }

    /// Judges the matrix for textbook refinement, which converges on a singular one too. The back
    /// end is not charged, so that its cycles stay those of the textbook's method. Gives the scaled
    /// condition number if no digit can be trusted and the options allow that.
    fn examine_on_host(&mut self) -> Result<Option<f64>, Error> {
        if self.options.estimate_condition && self.host_verdict.is_none() {
            let options = Options {
                method: Method::Auto,
                max_iterations: None,
                allow_singular: true,
                progress: None,
                ..self.options.clone()
            };
            let mut host = Native::new();
            let Solution { condition, warnings, .. } =
                Self::on_host(&mut host, self.a.unscaled, 0, &options)?.solve(&mut host, &[])?;
            let is_doubtful = |&condition: &f64| {
                !warnings.is_empty() || condition * ROUNDOFF >= DOUBTFUL_FORWARD_ERROR
            };
            self.host_verdict = Some(condition.map(|it| it.scaled).filter(is_doubtful));
        }
        match self.host_verdict.flatten() {
            Some(condition) if !self.options.allow_singular => Err(Error::Singular { condition }),
            verdict => Ok(verdict),
        }
    }

    /// How many corrections the low-precision factor may make.
    fn budget(&self, backend: &dyn Backend, columns: usize) -> usize {
        let cost = backend.fallback_cost(self.a.order(), columns);
        self.options.max_iterations.unwrap_or(match self.options.method {
            Method::Plain => LAPACK_ITERATIONS,
            Method::Mixed => cost.max(LAPACK_ITERATIONS),
            // The fallback has solves and residuals of its own to pay for.
            Method::Auto | Method::Fp64 => cost + 4,
        })
    }

    /// Solves `batch` from the start with the factor now held, or says why fp64 is needed.
    fn refine(
        &mut self,
        backend: &mut dyn Backend,
        norms: &MatrixNorms,
        batch: &mut Batch,
        budget: usize,
    ) -> Result<Result<(), Fallback>, Error> {
        let low_precision = self.path == Path::Mixed;
        let machine = Machine::new(&self.a, backend, self.host_factor.as_mut());
        let (estimator, entry_epsilon) = (&mut self.estimator, self.options.entry_epsilon);
        let mut refinement = Refinement { machine, estimator, norms, batch, budget, entry_epsilon };
        if self.options.method == Method::Plain {
            return refinement.textbook().map(Ok);
        }
        let outcome = refinement.run(low_precision, self.options.accuracy == Accuracy::Forward);
        match outcome {
            Ok(()) => Ok(Ok(())),
            Err(Stop::NeedsFp64(reason)) => Ok(Err(reason)),
            Err(Stop::Failed(error)) => Err(error),
        }
    }
}

/// Why work with the present factor ended early.
#[derive(derive_more::From)]
enum Stop {
    /// Never raised once the factor is fp64.
    #[from]
    NeedsFp64(Fallback),
    #[from(Error, BackendError)]
    Failed(Error),
}

/// How many right-hand sides are refined together: enough for matrix products to run at speed, and
/// few enough that the workspace stays small beside a large matrix.
fn batch_width(n: usize) -> usize {
    (n / 32).max((1 << 15) / n).next_multiple_of(96)
}
