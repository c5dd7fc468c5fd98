//! Climbing the ladder of number formats until a run keeps the promise.
//!
//! Each plan is run whole, on a twin of the chip, and its outputs are judged against the float run.
//! The only way out with a result is a run that passed. The last plan is floating point throughout,
//! which fails only where the model magnifies the rounding of `float32` itself.
//!
//! The first plan to be tried is the one that an earlier input has left, if there is one.

use std::{collections::BTreeSet, rc::Rc};

use corefield_epu::{Epu, ErrorKind, Profile};
use corefield_fabric::interrupt;
use corefield_graph::{
    promise::{Failures, FinalTrial},
    report::Row,
    workload::{Notify, Workload, warn},
};

use crate::{
    Error,
    calibrate::{Calibration, Headroom},
    format::Storage,
    lower::Refusal,
    plan::Method,
    planner::{Planned, Planner},
    precision::{Choice, Chosen, Effects, Formats, choose, long_integers},
    reference::Values,
    samples::Samples,
    trial::{self, Trial},
};

/// The share of the tolerance that the first plan aims at, since an output's worst part has more
/// than the average error, and another input may have more too.
pub(crate) const FIRST_BUDGET: f64 = 0.5;
/// A plan for this share may well fail, so it is tried only if it takes under [`BOLD_SHARE`] of
/// the cycles.
const BOLD_BUDGET: f64 = 0.85;
const BOLD_SHARE: f64 = 0.6;
/// The share of the tolerance that a later plan aims its worst part at.
const LATER_AIM: f64 = 0.6;
/// The plans that are chosen by measured effects, before every tensor gets floats.
const MEASURED_PLANS: u32 = 5;
/// The most by which one plan's budget is divided for the next.
const MOST_SHRINKING: f64 = 16.0;
/// A layer whose error is this many times that of its operands is given floats.
const SUSPICIOUS_GROWTH: f64 = 16.0;

/// A plan that later inputs may use.
pub(crate) struct Kept {
    pub planned: Planned,
    /// For each value, whether it has two words in the plan.
    is_long: Vec<bool>,
    fallback: Fallback,
    /// The plans that were tried to find it.
    plans: usize,
    /// The digest of the input whose ranges it was made for, if it was made for one alone.
    input: Option<String>,
    /// Without samples, the ranges of all the inputs that have needed a new plan.
    seen: Calibration,
}

impl Kept {
    pub fn new(planned: Planned, is_long: Vec<bool>) -> Self {
        let (fallback, seen) = (Fallback::DearerPlan, Calibration::default());
        Self { planned, is_long, fallback, plans: 1, input: None, seen }
    }
}

type LastRun = FinalTrial<Profile>;
/// The last run, and what the record says that its formats were chosen on.
type Outcome = Result<(LastRun, &'static str), Error>;

enum Attempt {
    Final(LastRun),
    Inaccurate(Trial, Failures),
    Refused(Error),
}

#[derive(Clone, Copy, PartialEq)]
enum Fallback {
    /// A dearer plan may follow.
    DearerPlan,
    /// The same, but what follows from the model's own quantisation has no formats of ours in it.
    OwnArithmetic,
    /// This is the last plan.
    None,
}

pub(crate) struct Search<'a> {
    workload: &'a Workload<'a>,
    expected: &'a Values,
    planner: &'a mut Planner,
    kept: &'a mut Option<Kept>,
    notify: Notify<'a>,
    is_long: Vec<bool>,
    /// The plans tried so far.
    plans: usize,
    /// The last of them, unless that was the kept one.
    latest: Option<Kept>,
}

impl<'a> Search<'a> {
    /// `kept` is for the workload's graph, samples and settings.
    pub fn new(
        workload: &'a Workload,
        planner: &'a mut Planner,
        kept: &'a mut Option<Kept>,
        notify: Notify<'a>,
    ) -> Self {
        let expected = workload.expected.as_ref().expect("the float run comes first");
        let is_long = long_integers(&workload.graph, expected);
        kept.take_if(|kept| kept.is_long != is_long);
        Self { workload, expected, planner, kept, notify, is_long, plans: 0, latest: None }
    }

    fn lower(&mut self, ranges: &Rc<Calibration>, choice: &Choice) -> Result<Kept, Error> {
        let Workload { model, graph, .. } = self.workload;
        let plan = self.planner.lower(&Formats::new(graph, Some(ranges)), choice, &self.is_long);
        let plan = plan.map_err(|refusal| match refusal {
            Refusal::Unfit { node, problem } => model.error_at(node, problem),
            Refusal::NeedsCalibration => Error::at(model.path.display(), "a tensor has no range"),
        })?;
        let planned = Planned { plan, ranges: Some(Rc::clone(ranges)) };
        self.latest = None;
        self.planner.keep_only(self.kept.iter().map(|kept| &kept.planned).chain([&planned]));
        Ok(Kept::new(planned, self.is_long.clone()))
    }

    fn run(&mut self, epu: &Epu, planned: &mut Planned) -> Result<Trial, Error> {
        trial::run(self.workload, epu, planned, &mut self.planner.session, self.notify)
    }

    /// One run in the formats that the user asked for. They are the model's own if it `is_fixed`.
    pub fn force(
        mut self,
        epu: &Epu,
        samples: Option<Samples>,
        is_fixed: bool,
        choice: &Choice,
    ) -> Outcome {
        let graph = &self.workload.graph;
        let (mut ranges, basis) = match samples {
            Some(Samples { ranges, name, .. }) => (ranges, name),
            None if is_fixed => (Calibration::default(), "nothing"),
            None => (Calibration::default(), self.workload.warn_of_self_calibration(self.notify)),
        };
        // No trial guards these formats, so those that depend on an input serve that input alone.
        let input = ranges.complete(graph, self.expected).then(|| self.workload.digest_of_inputs());
        let mut kept = match self.kept.take().filter(|kept| kept.input == input) {
            Some(kept) => kept,
            None => {
                let ranges = Rc::new(ranges.with_headroom(Headroom::FORCED));
                Kept { input, ..self.lower(&ranges, choice)? }
            }
        };
        epu.set_cycles_only(self.workload.settings.cycles_only && graph.assumed.is_empty());
        let trial = self.run(epu, &mut kept.planned);
        *self.kept = Some(kept);
        Ok((self.workload.accept_forced(trial?, self.notify)?, basis))
    }

    /// Runs ever dearer plans until one keeps every output within the tolerance.
    pub fn climb(mut self, epu: &Epu, samples: Option<Samples>, is_fixed: bool) -> Outcome {
        let Some(samples) = samples else { return self.climb_without_samples(epu, is_fixed) };
        let basis = samples.name;
        let cause = match self.try_samples(epu, samples)? {
            Ok(ending) => return Ok((ending, basis)),
            Err(cause) => cause,
        };
        let text = format!("the network is planned again, for the input itself: {cause}");
        warn(self.notify, "replanned", &text);
        Ok((self.climb_on_input(epu, false)?, basis))
    }

    /// Tries the plan that the samples call for, and says why if it does not do.
    fn try_samples(
        &mut self,
        epu: &Epu,
        samples: Samples,
    ) -> Result<Result<LastRun, String>, Error> {
        let (graph, Samples { mut ranges, effects, .. }) = (&self.workload.graph, samples);
        let input = ranges.complete(graph, self.expected).then(|| self.workload.digest_of_inputs());
        let ranges = Rc::new(ranges.with_headroom(Headroom::SAMPLES));
        if let Some(cause) = self.saturation(&ranges) {
            return Ok(Err(cause));
        }
        self.kept.take_if(|kept| kept.input != input);
        let attempt = match self.attempt_kept(epu)? {
            Some(attempt) => attempt,
            None => {
                let attempt = self.attempt_for_any_input(epu, &ranges, &effects)?;
                *self.kept = self.latest.take().map(|latest| Kept { input, ..latest });
                attempt
            }
        };
        Ok(self.explain(attempt, "the samples'"))
    }

    /// The first input is its own sample. Later ones take its plan while that does, and then one for
    /// the ranges of all that did not fit, so that a stream of like inputs soon needs no more.
    fn climb_without_samples(mut self, epu: &Epu, is_fixed: bool) -> Outcome {
        let (graph, input) = (&self.workload.graph, Some(self.workload.digest_of_inputs()));
        let (mut ending, mut seen) = (None, None);
        if let Some(kept) = &*self.kept {
            let (is_own, plans) = (kept.input == input, kept.plans);
            let saturation = kept.planned.ranges.as_ref().and_then(|own| self.saturation(own));
            let attempt = if saturation.is_none() { self.attempt_kept(epu)? } else { None };
            let cause = match attempt.map(|attempt| self.explain(attempt, "an earlier input's")) {
                Some(Ok(last)) if is_own || is_fixed => {
                    return Ok((FinalTrial { plans, ..last }, self.name_input(is_fixed)));
                }
                Some(Ok(last)) => return Ok((last, self.name_earlier_inputs())),
                Some(Err(cause)) => cause,
                None => saturation.unwrap_or_default(),
            };
            warn(self.notify, "replanned", &format!("the network is planned again: {cause}"));
            seen = self.kept.as_ref().map(|kept| kept.seen.clone()).filter(|_| !is_fixed);
        }
        if let Some(seen) = &mut seen {
            seen.add(graph, self.expected);
            let ranges = Rc::new(seen.clone().with_headroom(Headroom::SAMPLES));
            let budget = FIRST_BUDGET * self.workload.settings.relative_tolerance();
            let effects = Effects::measure(graph, self.expected, budget);
            if let Attempt::Final(last) = self.attempt_for_any_input(epu, &ranges, &effects)? {
                ending = Some((last, self.name_earlier_inputs(), None));
            }
        }
        let (last, basis, input) = match ending {
            Some(ending) => ending,
            None => {
                let basis = self.name_input(is_fixed);
                (self.climb_on_input(epu, is_fixed)?, basis, input)
            }
        };
        // Where the model fixes the formats, a plan past the first is dearer than most inputs need.
        let is_worth_keeping = last.failure.is_none() && !(is_fixed && self.plans > 1);
        if let Some(latest) = self.latest.take().filter(|_| is_worth_keeping) {
            let own = || latest.planned.ranges.as_deref().cloned().unwrap_or_default();
            *self.kept =
                Some(Kept { seen: seen.unwrap_or_else(own), plans: self.plans, input, ..latest });
        }
        Ok((last, basis))
    }

    fn name_input(&mut self, is_fixed: bool) -> &'static str {
        if is_fixed { "nothing" } else { self.workload.warn_of_self_calibration(self.notify) }
    }

    fn name_earlier_inputs(&mut self) -> &'static str {
        let text = "the model has float tensors and no --calibrate was given, so it is calibrated on \
                    the inputs so far; its number formats and cycles depend on those";
        warn(self.notify, "self-calibration", text);
        "earlier inputs"
    }

    /// Why formats for `ranges` cannot hold the input's values, if they cannot.
    fn saturation(&self, ranges: &Calibration) -> Option<String> {
        let count = Formats::new(&self.workload.graph, Some(ranges)).count_beyond(self.expected);
        (count > 0).then(|| {
            format!("the input outgrows its calibration, and {count} values would saturate")
        })
    }

    /// The run if it was final, or else what was wrong with it in `whose` formats.
    fn explain(&self, attempt: Attempt, whose: &str) -> Result<LastRun, String> {
        match attempt {
            Attempt::Final(ending) => Ok(ending),
            Attempt::Inaccurate(trial, failures) => {
                Err(format!("in {whose} formats {}", self.workload.describe(&trial, failures[0].0)))
            }
            Attempt::Refused(error) => Err(error.to_string()),
        }
    }

    /// Tries a plan that leaves a margin for other inputs.
    fn attempt_for_any_input(
        &mut self,
        epu: &Epu,
        ranges: &Rc<Calibration>,
        effects: &Effects,
    ) -> Result<Attempt, Error> {
        let budget = FIRST_BUDGET * self.workload.settings.relative_tolerance();
        let formats = Formats::new(&self.workload.graph, Some(ranges));
        let Chosen { choice, .. } = choose(&formats, effects, budget, &BTreeSet::new());
        self.attempt(epu, ranges, &choice, Fallback::DearerPlan)
    }

    /// Plans for the input's own ranges.
    fn climb_on_input(&mut self, epu: &Epu, is_fixed: bool) -> Result<LastRun, Error> {
        let graph = &self.workload.graph;
        let ranges = Rc::new(Calibration::of(graph, self.expected).with_headroom(Headroom::INPUT));
        let fallback = if is_fixed { Fallback::OwnArithmetic } else { Fallback::DearerPlan };
        let mut rungs = vec![(Storage::F32, Method::Words)];
        if is_fixed {
            rungs.insert(0, (Storage::I16, Method::Halves));
        } else if let Some(ending) = self.climb_by_effects(epu, &ranges)? {
            return Ok(ending);
        }
        let rungs = rungs.into_iter().map(|rung| (rung, fallback));
        for ((width, method), fallback) in
            rungs.chain([((Storage::F32, Method::Float), Fallback::None)])
        {
            let choice = Choice::uniform(graph, width, method);
            if let Attempt::Final(ending) = self.attempt(epu, &ranges, &choice, fallback)? {
                return Ok(ending);
            }
        }
        unreachable!("the last attempt is always final")
    }

    /// Tries plans chosen on the input's own effects, each for a smaller budget than the last.
    fn climb_by_effects(
        &mut self,
        epu: &Epu,
        ranges: &Rc<Calibration>,
    ) -> Result<Option<LastRun>, Error> {
        let formats = &Formats::new(&self.workload.graph, Some(ranges));
        let tolerance = self.workload.settings.relative_tolerance();
        let (mut budget, mut lifted) = (FIRST_BUDGET * tolerance, BTreeSet::new());
        let (effects, mut tried) = (Effects::measure(formats.graph, self.expected, budget), None);
        let [careful, bold] = [budget, BOLD_BUDGET * tolerance]
            .map(|budget| choose(formats, &effects, budget, &lifted));
        if bold.cycles < BOLD_SHARE * careful.cycles
            && let Attempt::Final(ending) =
                self.attempt(epu, ranges, &bold.choice, Fallback::DearerPlan)?
        {
            return Ok(Some(ending));
        }
        for round in 0..MEASURED_PLANS {
            let Chosen { choice, error: predicted, .. } =
                choose(formats, &effects, budget, &lifted);
            let is_new = tried.as_ref() != Some(&choice);
            let attempt = is_new.then(|| self.attempt(epu, ranges, &choice, Fallback::DearerPlan));
            tried = Some(choice);
            let mut shrink = MOST_SHRINKING;
            match attempt.transpose()? {
                Some(Attempt::Final(ending)) => return Ok(Some(ending)),
                Some(Attempt::Inaccurate(trial, failures)) => {
                    // Aim lower by as much as the estimate fell short, and by more each time.
                    let excess = failures.iter().map(|&(_, excess)| excess).fold(0.0, f64::max);
                    shrink =
                        shrink.min(excess / LATER_AIM * libm::exp2(f64::from(round * round) / 3.0));
                    if excess > 4.0 || round > 1 {
                        lifted.extend(
                            self.suspects(&trial).into_iter().flat_map(|layer| &layer.nodes),
                        );
                    }
                }
                Some(Attempt::Refused(_)) | None => {}
            }
            budget = predicted.clamp(budget / 4.0, budget) / shrink;
        }
        Ok(None)
    }

    /// Makes a plan and tries it.
    fn attempt(
        &mut self,
        epu: &Epu,
        ranges: &Rc<Calibration>,
        choice: &Choice,
        fallback: Fallback,
    ) -> Result<Attempt, Error> {
        let mut latest = match self.lower(ranges, choice) {
            Ok(latest) => Kept { fallback, ..latest },
            Err(error) if fallback == Fallback::None || interrupt::requested() => {
                return Err(error);
            }
            Err(error) => {
                self.plans += 1;
                return Ok(Attempt::Refused(error));
            }
        };
        let attempt = self.judge(epu, &mut latest.planned, fallback);
        self.latest = Some(latest);
        attempt
    }

    /// Tries the kept plan, if there is one.
    fn attempt_kept(&mut self, epu: &Epu) -> Result<Option<Attempt>, Error> {
        let Some(mut kept) = self.kept.take() else { return Ok(None) };
        let fallback = match kept.fallback {
            Fallback::DearerPlan => Fallback::DearerPlan,
            Fallback::OwnArithmetic | Fallback::None => Fallback::OwnArithmetic,
        };
        let attempt = self.judge(epu, &mut kept.planned, fallback);
        *self.kept = Some(kept);
        attempt.map(Some)
    }

    /// Runs one plan on a twin of `epu`. If no other plan is to follow, `epu` takes the run on. A chip
    /// that keeps the weights in its OCM has to run every plan itself.
    fn judge(
        &mut self,
        epu: &Epu,
        planned: &mut Planned,
        fallback: Fallback,
    ) -> Result<Attempt, Error> {
        self.plans += 1;
        let twin =
            (!self.planner.is_resident).then(|| epu.twin()).transpose().map_err(Error::new)?;
        let outcome = self.run(twin.as_ref().unwrap_or(epu), planned);
        let failures = match &outcome {
            Ok(trial) => self.workload.failures(trial, fallback == Fallback::DearerPlan)?,
            Err(_) => Vec::new(),
        };
        // A format may be unfit for a layer, and an inaccurate index out of range. But no dearer
        // plan mends a full memory, a cycle limit or an interruption.
        let is_stopped = match &twin {
            Some(twin) => twin.check().is_err_and(|fault| fault.kind() != ErrorKind::Argument),
            None => epu.check().is_err(),
        };
        let may_climb = fallback != Fallback::None && !is_stopped && !interrupt::requested();
        let trial = match outcome {
            Ok(trial) if may_climb && !failures.is_empty() => {
                return Ok(Attempt::Inaccurate(trial, failures));
            }
            Err(error) if may_climb => return Ok(Attempt::Refused(error)),
            outcome if twin.is_none_or(|twin| epu.adopt(&twin)) => outcome?,
            _ => self.run(epu, planned)?,
        };
        let advice = match fallback {
            Fallback::None => {
                "; that is with floating point throughout, and --precision float gives those outputs as they are"
            }
            _ => "; the search for dearer formats was interrupted",
        };
        let failure =
            failures.first().map(|&(output, _)| self.workload.describe(&trial, output) + advice);
        Ok(Attempt::Final(FinalTrial { trial, plans: self.plans, failure }))
    }

    /// The layers that lost much more than their formats should: to a table that is too coarse, say.
    fn suspects<'t>(&self, trial: &'t Trial) -> Vec<&'t Row> {
        let least = self.workload.settings.relative_tolerance() / 4.0;
        let is_suspect = |&(layer, error, inherited): &(&Row, f64, f64)| {
            !layer.takes_bytes && error > least && error > SUSPICIOUS_GROWTH * inherited
        };
        self.workload
            .errors(trial)
            .into_iter()
            .filter(is_suspect)
            .map(|(layer, ..)| layer)
            .collect()
    }
}
