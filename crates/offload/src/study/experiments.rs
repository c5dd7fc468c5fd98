//! The solves that the study makes, all on the simulated chip and all by plain refinement.

use std::{
    num::NonZeroUsize,
    sync::atomic::{AtomicUsize, Ordering},
};

use corefield_fabric::{BoxedError, Machine};
use corefield_myriad::{Myriad, kernels::Tier};
use corefield_refine::{Error, Method, Options, Symmetric};
use rayon::prelude::*;

use super::{
    MAX_ITERATIONS, MAX_WIDTH, Settings,
    figures::Figures,
    published::{self, Comparison},
    systems::{self, Generator, System},
    unknowns::{self, Variation},
};
use crate::myriad::{self, Phases, Plan, Residual, Split};

/// The tier on which the poster is judged. It does not say which one it timed, but it does say that
/// its SHAVE code could still be three times as fast, so that was not yet its assembly.
pub(super) const POSTER_TIER: Tier = Tier::Intrinsics;
pub(super) const RESIDUALS: [Residual; 2] = [Residual::Leon, Residual::FloatFloat];
/// The chips, by their place in [`Measurements::machines`].
pub(super) const SUBJECT: usize = 0;
pub(super) const SUCCESSOR: usize = 1;
/// Each further generator gets one system for this many of the main one.
const MAIN_TO_OTHER_SYSTEMS: usize = 10;
/// Other values of the unknowns are timed at widths this far apart, and at the largest.
const WIDTHS_APART: usize = 5;
/// A thread builds a chip for this many solves.
const SOLVES_A_CHIP: usize = 25;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Outcome {
    Converged,
    /// The corrections ran out, or ceased to be finite.
    NotConverged,
    /// The fp32 factorisation failed.
    BrokeDown,
}

impl Outcome {
    pub fn name(self) -> &'static str {
        match self {
            Self::Converged => "converged",
            Self::NotConverged => "did not converge",
            Self::BrokeDown => "fp32 broke down",
        }
    }
}

/// Where and how a system is solved.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Setup {
    pub machine: usize,
    pub plan: Plan,
}

impl Setup {
    pub fn new(machine: usize, tier: Tier, residual: Residual) -> Self {
        Self { machine, plan: Plan { tier, residual, starts_each_task: true, ..Plan::default() } }
    }

    /// The poster's own arrangement.
    pub fn poster() -> Self {
        Self::new(SUBJECT, POSTER_TIER, Residual::Leon)
    }

    /// Both chips with both kinds of residual, on each of `tiers`.
    fn all(tiers: &[Tier]) -> Vec<Self> {
        let on = |machine, tier| RESIDUALS.map(|residual| Self::new(machine, tier, residual));
        let tiers_on = |machine| tiers.iter().flat_map(move |&tier| on(machine, tier));
        [SUBJECT, SUCCESSOR].into_iter().flat_map(tiers_on).collect()
    }
}

/// One solve.
#[derive(Clone, Debug)]
pub(super) struct Trial {
    pub setup: Setup,
    pub width: usize,
    pub outcome: Outcome,
    /// The backward error after the first solve and after each correction.
    pub errors: Vec<f64>,
    /// All zero after a breakdown.
    pub phases: Phases,
    pub seconds: f64,
    pub joules: f64,
}

impl Trial {
    pub fn iterations(&self) -> usize {
        self.errors.len().saturating_sub(1)
    }

    /// The corrections that reached double precision, if any number did.
    pub fn needed(&self) -> Option<usize> {
        (self.outcome == Outcome::Converged).then(|| self.iterations())
    }

    pub fn refinement_share(&self) -> f64 {
        self.phases.refinement() as f64 / self.phases.total() as f64
    }

    pub fn leon_share(&self) -> f64 {
        self.phases.refinement_on_leon() as f64 / self.phases.refinement() as f64
    }

    /// The cycles of SPOTRF and of every SPOTRS.
    pub fn shave_cycles(&self) -> u64 {
        self.phases.factor + self.phases.first_solve + self.phases.corrections
    }
}

/// All that the study measured.
#[derive(Debug)]
pub(super) struct Measurements {
    pub seed: u64,
    pub machines: [Machine; 2],
    /// The random systems, in order, in the poster's arrangement.
    pub random: Vec<Trial>,
    /// The same systems with float-float residuals.
    pub float_float: Vec<Trial>,
    /// Systems from each of the other generators.
    pub other_generators: Vec<(Generator, Vec<Trial>)>,
    /// The typical system of each width, in every setup without a split.
    pub typical: Vec<Trial>,
    /// The widest typical system, on both chips and every tier, with every split.
    pub splits: Vec<Trial>,
    /// That system again, by the cycles that a LEON's multiply-add takes with its loads.
    pub leon_speeds: Vec<(usize, Trial)>,
    /// The figures that other values of the unknown parameters give.
    pub variations: Vec<(Variation, Figures)>,
    /// The real-life matrices by name, each in four setups.
    pub real: Vec<(String, Vec<Trial>)>,
    pub published: Vec<Comparison>,
}

impl Measurements {
    /// Every generator with its systems in the poster's arrangement, the main one first.
    pub fn by_generator(&self) -> impl Iterator<Item = (Generator, &[Trial])> {
        let others = self.other_generators.iter().map(|(it, trials)| (*it, &trials[..]));
        [(Generator::Gram, &self.random[..])].into_iter().chain(others)
    }

    /// The figures of the chips as they were given.
    pub fn figures(&self) -> Figures {
        Figures::of(&self.typical, &self.splits)
    }

    /// The typical systems in one setup, narrowest first.
    pub fn by_width(&self, setup: Setup) -> impl DoubleEndedIterator<Item = &Trial> {
        self.typical.iter().filter(move |trial| trial.setup == setup)
    }

    /// The widest typical system in one setup.
    pub fn widest(&self, setup: Setup) -> &Trial {
        self.by_width(setup).next_back().expect("every setup has a typical system")
    }
}

#[derive(Clone)]
struct Runner<'a> {
    machines: [Machine; 2],
    settings: &'a Settings,
    progress: &'a (dyn Fn(f64) + Sync),
    done: &'a AtomicUsize,
    /// Near enough for a progress bar.
    expected: usize,
}

pub(super) fn measure(
    subject: &Machine,
    settings: &Settings,
    progress: &(dyn Fn(f64) + Sync),
) -> Result<Measurements, BoxedError> {
    let (seed, count) = (settings.seed, settings.systems);
    let (others, variations) =
        ((count / MAIN_TO_OTHER_SYSTEMS).max(MAX_WIDTH), unknowns::variations());
    let setups = Setup::all(&Tier::ALL);
    let runner = Runner {
        machines: [subject.clone(), Machine::load("myriad2")?],
        settings,
        progress,
        done: &AtomicUsize::new(0),
        expected: 2 * count
            + (Generator::ALL.len() - 1) * others
            + (MAX_WIDTH + 6) * setups.len()
            + (MAX_WIDTH / WIDTHS_APART + 11) * variations.len(),
    };
    runner.chip(subject)?;
    // The users' files come first, so that a bad one is refused at once.
    let real = runner.real_life()?;

    let gram = |index| Generator::Gram.system(seed, index);
    let pair = [Setup::poster(), Setup::new(SUBJECT, Tier::Scheduled, Residual::FloatFloat)];
    let trials = runner.solve_all(count, gram, &pair)?;
    let (random, float_float): (Vec<_>, _) =
        trials.into_iter().partition(|trial| trial.setup == pair[0]);
    let mut other_generators = Vec::new();
    for &generator in &Generator::ALL[1..] {
        let trials = runner.solve_all(others, |index| generator.system(seed, index), &pair[..1])?;
        other_generators.push((generator, trials));
    }

    let chosen: Vec<System> = typical(&random).into_par_iter().map(gram).collect();
    let widest = chosen.last().ok_or("no random system converged, so there is nothing to time")?;
    let vary = |variation: Variation| Ok((variation.clone(), runner.vary(&variation, &chosen)?));
    Ok(Measurements {
        seed,
        typical: runner.solve_all(chosen.len(), |at| chosen[at].clone(), &setups)?,
        splits: runner.solve_all(1, |_| widest.clone(), &runner.split_setups()?)?,
        variations: variations.into_iter().map(vary).collect::<Result<_, BoxedError>>()?,
        leon_speeds: runner.leon_speeds(widest)?,
        published: published::compare()?,
        machines: runner.machines,
        random,
        float_float,
        other_generators,
        real,
    })
}

/// The number of each width's typical system: the median, by iterations, of those that converged.
pub(super) fn typical(trials: &[Trial]) -> Vec<usize> {
    let median = |first: usize| {
        let same_width = trials.iter().enumerate().skip(first).step_by(MAX_WIDTH);
        let mut converged: Vec<_> =
            same_width.filter_map(|(index, trial)| Some((trial.needed()?, index))).collect();
        converged.sort_unstable();
        converged.get(converged.len() / 2).map(|&(_, index)| index)
    };
    (0..MAX_WIDTH).filter_map(median).collect()
}

impl Runner<'_> {
    fn chip(&self, machine: &Machine) -> Result<Myriad, BoxedError> {
        let mut chip = Myriad::new(machine)?;
        chip.set_max_cycles(self.settings.max_cycles);
        Ok(chip)
    }

    /// Solves `count` systems in each of `setups`. The trials come system by system.
    fn solve_all(
        &self,
        count: usize,
        system: impl Fn(usize) -> System + Sync,
        setups: &[Setup],
    ) -> Result<Vec<Trial>, BoxedError> {
        let step = SOLVES_A_CHIP.div_ceil(setups.len());
        let batch = |number: usize| {
            let mut chips = [None, None];
            let mut trials = Vec::new();
            for system in (number * step..count.min((number + 1) * step)).map(&system) {
                for &setup in setups {
                    let chip = match &mut chips[setup.machine] {
                        Some(chip) => chip,
                        empty => empty.insert(self.chip(&self.machines[setup.machine])?),
                    };
                    trials.push(self.solve(chip, setup, &system)?);
                }
            }
            Ok(trials)
        };
        let batches = (0..count.div_ceil(step)).into_par_iter().map(batch);
        Ok(batches.collect::<Result<Vec<_>, BoxedError>>()?.into_iter().flatten().collect())
    }

    fn solve(&self, chip: &mut Myriad, setup: Setup, system: &System) -> Result<Trial, Error> {
        let mut options = Options::default();
        options.method = Method::Plain;
        // The study counts iterations, and uses no solution.
        options.estimate_condition = false;
        options.max_iterations = Some(MAX_ITERATIONS);
        options.threads = Some(NonZeroUsize::MIN);
        let a = Symmetric::new(&system.a, system.order)?;
        let (outcome, errors, phases) =
            match myriad::solve(chip, &setup.plan, a, &system.b, &options) {
                Ok((solution, statistics)) => (
                    if solution.converged { Outcome::Converged } else { Outcome::NotConverged },
                    solution.history.iter().map(|step| step.backward_error).collect(),
                    statistics.phases,
                ),
                Err(Error::BrokeDown { .. }) => (Outcome::BrokeDown, Vec::new(), Phases::default()),
                Err(error) => return Err(error),
            };
        let done = self.done.fetch_add(1, Ordering::Relaxed);
        (self.progress)((done as f64 / self.expected as f64).min(1.0));
        let (width, seconds, joules) = (system.order, chip.seconds(), chip.joules());
        Ok(Trial { setup, width, outcome, errors, phases, seconds, joules })
    }

    fn real_life(&self) -> Result<Vec<(String, Vec<Trial>)>, BoxedError> {
        let setups = Setup::all(&[Tier::Scheduled]);
        let mut real = vec![(
            systems::BRIDGE_NAME.to_owned(),
            self.solve_all(1, |_| systems::bridge(), &setups)?,
        )];
        for matrix in &self.settings.matrices {
            let in_setup = |setup: &Setup| self.solve_all(1, |_| matrix.into(), &[*setup]);
            let trials: Result<Vec<_>, _> = setups.par_iter().map(in_setup).collect();
            let trials = trials.map_err(|error| format!("{}: {error}", matrix.name))?;
            real.push((matrix.name.clone(), trials.into_iter().flatten().collect()));
        }
        Ok(real)
    }

    fn split_setups(&self) -> Result<Vec<Setup>, BoxedError> {
        let mut setups = Vec::new();
        for (machine, description) in self.machines.iter().enumerate() {
            let shaves = u8::try_from(self.chip(description)?.shave_count())?;
            for tier in Tier::ALL {
                // The first of these is `None`: no split.
                let splits = (0..shaves).map(|first| Split::new(first, shaves - first));
                let plans = splits.map(|split| Plan { tier, split, ..Setup::poster().plan });
                setups.extend(plans.map(|plan| Setup { machine, plan }));
            }
        }
        Ok(setups)
    }

    /// Times the `typical` systems again, on chips with other values of some parameters.
    fn vary(&self, variation: &Variation, typical: &[System]) -> Result<Figures, BoxedError> {
        let mut runner = self.clone();
        for setting in &variation.settings {
            runner.machines[variation.machine].set(setting)?;
        }
        let widest = |_| typical[typical.len() - 1].clone();
        let sample: Vec<&System> =
            typical.iter().step_by(WIDTHS_APART).chain(typical.last()).collect();
        let mut trials =
            runner.solve_all(sample.len(), |at| sample[at].clone(), &[Setup::poster()])?;
        let compared = [(SUBJECT, Tier::Scheduled), (SUCCESSOR, POSTER_TIER)];
        let compared = compared.map(|(machine, tier)| Setup::new(machine, tier, Residual::Leon));
        trials.extend(runner.solve_all(1, widest, &compared)?);
        let mut splits = runner.split_setups()?;
        splits.retain(|setup| setup.machine == SUBJECT && setup.plan.tier == POSTER_TIER);
        Ok(Figures::of(&trials, &runner.solve_all(1, widest, &splits)?))
    }

    fn leon_speeds(&self, system: &System) -> Result<Vec<(usize, Trial)>, BoxedError> {
        let at_speed = |cycles: usize| {
            let mut machine = self.machines[SUBJECT].clone();
            machine.set(&format!("leon.float_cycles={cycles}"))?;
            machine.set(&format!("leon.memory_cycles={cycles}"))?;
            Ok((4 * cycles, self.solve(&mut self.chip(&machine)?, Setup::poster(), system)?))
        };
        (1..=8).map(at_speed).collect()
    }
}
