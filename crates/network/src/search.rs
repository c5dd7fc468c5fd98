//! Climbing the ladder of number formats until a run keeps the promise.
//!
//! Each plan is run whole, on a twin of the chip, and its outputs are judged against the float run.
//! The only way out with a result is a run that passed. The last plan is floating point throughout,
//! which fails only where the model magnifies the rounding of `float32` itself.

use std::collections::BTreeSet;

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
    graph::Graph,
    lower::{Refusal, lower},
    plan::Method,
    precision::{Choice, Chosen, Effects, Formats, choose, long_integers},
    reference::Values,
    trial::{self, Trial},
};

/// The share of the tolerance that the first plan aims at, since an output's worst part has more
/// than the average error, and another input may have more too.
const FIRST_BUDGET: f64 = 0.5;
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

/// What the first plan's formats are chosen on.
pub(crate) enum Ranges {
    /// The model fixes them all.
    Nothing,
    /// The ranges of all the samples, and the last one's float run, with its graph if that is not
    /// the input's.
    Samples {
        calibration: Calibration,
        graph: Option<Graph>,
        values: Values,
    },
    Input,
}

type LastRun = FinalTrial<Profile>;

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
    notify: Notify<'a>,
    is_long: Vec<bool>,
    /// The plans tried so far.
    plans: usize,
}

impl<'a> Search<'a> {
    pub fn new(workload: &'a Workload, notify: Notify<'a>) -> Self {
        let expected = workload.expected.as_ref().expect("the float run comes first");
        let is_long = long_integers(&workload.graph, expected);
        Self { workload, expected, notify, is_long, plans: 0 }
    }

    fn run(&mut self, epu: &Epu, formats: &Formats, choice: &Choice) -> Result<Trial, Error> {
        let model = self.workload.model;
        let plan = lower(formats, choice, &self.is_long).map_err(|refusal| match refusal {
            Refusal::Unfit { node, problem } => model.error_at(node, problem),
            Refusal::NeedsCalibration => Error::at(model.path.display(), "a tensor has no range"),
        })?;
        trial::run(self.workload, epu, plan, formats, self.notify)
    }

    /// One run in the formats that the user asked for.
    pub fn force(mut self, epu: &Epu, ranges: Ranges, choice: &Choice) -> Result<LastRun, Error> {
        let graph = &self.workload.graph;
        let mut calibration = match ranges {
            Ranges::Samples { calibration, .. } => calibration,
            Ranges::Nothing | Ranges::Input => Calibration::default(),
        };
        calibration.complete(graph, self.expected);
        let calibration = calibration.with_headroom(Headroom::FORCED);
        epu.set_cycles_only(self.workload.settings.cycles_only && graph.assumed.is_empty());
        let trial = self.run(epu, &Formats::new(graph, Some(&calibration)), choice)?;
        self.workload.accept_forced(trial, self.notify)
    }

    /// Runs ever dearer plans until one keeps every output within the tolerance.
    pub fn climb(mut self, epu: &Epu, ranges: Ranges) -> Result<LastRun, Error> {
        let graph = &self.workload.graph;
        let is_fixed = matches!(ranges, Ranges::Nothing);
        if let Ranges::Samples { mut calibration, graph: own, values } = ranges {
            calibration.complete(graph, self.expected);
            let calibration = calibration.with_headroom(Headroom::SAMPLES);
            let formats = Formats::new(graph, Some(&calibration));
            let cause = match formats.count_beyond(self.expected) {
                0 => {
                    let budget = FIRST_BUDGET * self.workload.settings.relative_tolerance();
                    let effects =
                        Effects::measure(own.as_ref().unwrap_or(graph), &{ values }, budget);
                    let Chosen { choice, .. } =
                        choose(&formats, &effects, budget, &BTreeSet::new());
                    match self.attempt(epu, &formats, &choice, Fallback::DearerPlan)? {
                        Attempt::Final(ending) => return Ok(ending),
                        Attempt::Inaccurate(trial, failures) => {
                            format!(
                                "in the samples' formats {}",
                                self.workload.describe(&trial, failures[0].0)
                            )
                        }
                        Attempt::Refused(error) => error.to_string(),
                    }
                }
                count => {
                    format!("the input outgrows its calibration, and {count} values would saturate")
                }
            };
            warn(
                self.notify,
                "replanned",
                &format!("the network is planned again, for the input itself: {cause}"),
            );
        }

        let calibration = Calibration::of(graph, self.expected).with_headroom(Headroom::INPUT);
        let formats = Formats::new(graph, Some(&calibration));
        let fallback = if is_fixed { Fallback::OwnArithmetic } else { Fallback::DearerPlan };
        let mut rungs = vec![(Storage::F32, Method::Words)];
        if is_fixed {
            rungs.insert(0, (Storage::I16, Method::Halves));
        } else if let Some(ending) = self.climb_by_effects(epu, &formats)? {
            return Ok(ending);
        }
        let rungs = rungs.into_iter().map(|rung| (rung, fallback));
        for ((width, method), fallback) in
            rungs.chain([((Storage::F32, Method::Float), Fallback::None)])
        {
            let choice = Choice::uniform(graph, width, method);
            if let Attempt::Final(ending) = self.attempt(epu, &formats, &choice, fallback)? {
                return Ok(ending);
            }
        }
        unreachable!("the last attempt is always final")
    }

    /// Tries plans chosen on the input's own effects, each for a smaller budget than the last.
    fn climb_by_effects(&mut self, epu: &Epu, formats: &Formats) -> Result<Option<LastRun>, Error> {
        let tolerance = self.workload.settings.relative_tolerance();
        let (mut budget, mut lifted) = (FIRST_BUDGET * tolerance, BTreeSet::new());
        let (effects, mut tried) = (Effects::measure(formats.graph, self.expected, budget), None);
        let [careful, bold] = [budget, BOLD_BUDGET * tolerance]
            .map(|budget| choose(formats, &effects, budget, &lifted));
        if bold.cycles < BOLD_SHARE * careful.cycles
            && let Attempt::Final(ending) =
                self.attempt(epu, formats, &bold.choice, Fallback::DearerPlan)?
        {
            return Ok(Some(ending));
        }
        for round in 0..MEASURED_PLANS {
            let Chosen { choice, error: predicted, .. } =
                choose(formats, &effects, budget, &lifted);
            let is_new = tried.as_ref() != Some(&choice);
            let attempt = is_new.then(|| self.attempt(epu, formats, &choice, Fallback::DearerPlan));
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

    /// Runs one plan on a twin of `epu`. If no other plan is to follow, `epu` takes the run on.
    fn attempt(
        &mut self,
        epu: &Epu,
        formats: &Formats,
        choice: &Choice,
        fallback: Fallback,
    ) -> Result<Attempt, Error> {
        self.plans += 1;
        let twin = epu.twin().map_err(Error::new)?;
        let outcome = self.run(&twin, formats, choice);
        let failures = match &outcome {
            Ok(trial) => self.workload.failures(trial, fallback == Fallback::DearerPlan)?,
            Err(_) => Vec::new(),
        };
        // A format may be unfit for a layer, and an inaccurate index out of range. But no dearer
        // plan mends a full memory, a cycle limit or an interruption.
        let is_stopped = twin.check().is_err_and(|fault| fault.kind() != ErrorKind::Argument);
        let may_climb = fallback != Fallback::None && !is_stopped && !interrupt::requested();
        let trial = match outcome {
            Ok(trial) if may_climb && !failures.is_empty() => {
                return Ok(Attempt::Inaccurate(trial, failures));
            }
            Err(error) if may_climb => return Ok(Attempt::Refused(error)),
            outcome if epu.adopt(&twin) => outcome?,
            _ => self.run(epu, formats, choice)?,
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
