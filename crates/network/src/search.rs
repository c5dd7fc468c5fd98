//! Climbing the ladder of number formats until a run keeps the promise.
//!
//! Each plan is run whole, on a twin of the chip, and its outputs are judged against the float run.
//! The only way out with a result is a run that passed. The last plan is floating point throughout,
//! which fails only where the model magnifies the rounding of `float32` itself.

use std::collections::BTreeSet;

use corefield_epu::{Epu, ErrorKind};
use corefield_fabric::{Finding, interrupt};

use crate::{
    Error, Event, Settings,
    calibrate::{Calibration, Headroom},
    error::printable,
    format::Storage,
    graph::{Graph, Id, Operation},
    lower::{Refusal, lower},
    plan::Method,
    precision::{Choice, Chosen, Effects, Formats, Verdict, choose, long_integers},
    reference::{self, Values},
    tensor::Tensor,
    trial::{Bench, Suspect, Trial},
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
pub(crate) enum Basis {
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

/// The last run, the number of plans that were run, and why its outputs cannot be used.
type Ending = (Trial, usize, Option<String>);

/// The outputs that break the promise, each with its error over what it may have.
type Failures = Vec<(usize, f64)>;

enum Attempt {
    Final(Ending),
    Inaccurate(Trial, Failures),
    Refused(Error),
}

#[derive(Clone, Copy, PartialEq)]
enum Stakes {
    /// A dearer plan may follow.
    MayClimb,
    /// The same, but what follows from the model's own quantisation has no formats of ours in it.
    OwnArithmetic,
    Last,
}

pub(crate) struct Search<'a> {
    bench: Bench<'a>,
    expected: &'a Values,
    settings: &'a Settings,
    notify: &'a mut dyn FnMut(Event),
    is_long: Vec<bool>,
    /// For each value, whether it follows from the model's own quantisation.
    quantised: Vec<bool>,
    /// For each output, how far the model's own rounding moves it, once that has been needed.
    own_noise: Option<Vec<Verdict>>,
    /// The plans tried so far.
    plans: usize,
}

impl<'a> Search<'a> {
    pub fn new(
        bench: Bench<'a>,
        expected: &'a Values,
        settings: &'a Settings,
        notify: &'a mut dyn FnMut(Event),
    ) -> Self {
        let (is_long, quantised) =
            (long_integers(bench.graph, expected), bench.graph.after_quantisation());
        Self { bench, expected, settings, notify, is_long, quantised, own_noise: None, plans: 0 }
    }

    fn warn(&mut self, kind: &str, message: &str) {
        (self.notify)(Event::Warning(&Finding::warning(kind, message)));
    }

    fn run(&mut self, epu: &Epu, formats: &Formats, choice: &Choice) -> Result<Trial, Error> {
        let model = self.bench.model;
        let plan = lower(formats, choice, &self.is_long).map_err(|refusal| match refusal {
            Refusal::Unfit { node, problem } => model.error_at(node, problem),
            Refusal::NeedsCalibration => Error::at(model.path.display(), "a tensor has no range"),
        })?;
        self.bench.run(epu, plan, formats, self.notify)
    }

    /// One run in the formats that the user asked for. Inaccurate outputs earn a warning.
    pub fn force(mut self, epu: &Epu, basis: Basis, choice: &Choice) -> Result<Ending, Error> {
        let graph = self.bench.graph;
        let mut calibration = match basis {
            Basis::Samples { calibration, .. } => calibration,
            Basis::Nothing | Basis::Input => Calibration::default(),
        };
        calibration.complete(graph, self.expected);
        let calibration = calibration.with_headroom(Headroom::FORCED);
        epu.set_cycles_only(self.settings.cycles_only && graph.assumed.is_empty());
        let trial = self.run(epu, &Formats::new(graph, Some(&calibration)), choice)?;
        let failures = self.failures(&trial, true)?;
        let advice = "; without --precision, formats are chosen that keep it";
        if let Some(&(output, _)) =
            failures.iter().find(|(output, _)| *output >= graph.own_outputs().len())
        {
            let problem = self.describe(&trial, output) + advice;
            return Ok((trial, 1, Some(problem)));
        }
        for (output, _) in failures {
            self.warn("inaccurate", &(self.describe(&trial, output) + advice));
        }
        Ok((trial, 1, None))
    }

    /// Runs ever dearer plans until one keeps every output within the tolerance.
    pub fn climb(mut self, epu: &Epu, basis: Basis) -> Result<Ending, Error> {
        let graph = self.bench.graph;
        let is_fixed = matches!(basis, Basis::Nothing);
        if let Basis::Samples { mut calibration, graph: own, values } = basis {
            calibration.complete(graph, self.expected);
            let calibration = calibration.with_headroom(Headroom::SAMPLES);
            let formats = Formats::new(graph, Some(&calibration));
            let cause = match formats.count_beyond(self.expected) {
                0 => {
                    let budget = FIRST_BUDGET * self.settings.relative_tolerance();
                    let effects =
                        Effects::measure(own.as_ref().unwrap_or(graph), &{ values }, budget);
                    let Chosen { choice, .. } =
                        choose(&formats, &effects, budget, &BTreeSet::new());
                    match self.attempt(epu, &formats, &choice, Stakes::MayClimb)? {
                        Attempt::Final(ending) => return Ok(ending),
                        Attempt::Inaccurate(trial, failures) => {
                            format!(
                                "in the samples' formats {}",
                                self.describe(&trial, failures[0].0)
                            )
                        }
                        Attempt::Refused(error) => error.to_string(),
                    }
                }
                count => {
                    format!("the input outgrows its calibration, and {count} values would saturate")
                }
            };
            self.warn(
                "replanned",
                &format!("the network is planned again, for the input itself: {cause}"),
            );
        }

        let calibration = Calibration::of(graph, self.expected).with_headroom(Headroom::INPUT);
        let formats = Formats::new(graph, Some(&calibration));
        let stakes = if is_fixed { Stakes::OwnArithmetic } else { Stakes::MayClimb };
        let mut rungs = vec![(Storage::F32, Method::Words)];
        if is_fixed {
            rungs.insert(0, (Storage::I16, Method::Halves));
        } else if let Some(ending) = self.climb_by_effects(epu, &formats)? {
            return Ok(ending);
        }
        let rungs = rungs.into_iter().map(|rung| (rung, stakes));
        for ((width, method), stakes) in
            rungs.chain([((Storage::F32, Method::Float), Stakes::Last)])
        {
            let choice = Choice::uniform(graph, width, method);
            if let Attempt::Final(ending) = self.attempt(epu, &formats, &choice, stakes)? {
                return Ok(ending);
            }
        }
        unreachable!("the last attempt is always final")
    }

    /// Tries plans chosen on the input's own effects, each for a smaller budget than the last.
    fn climb_by_effects(&mut self, epu: &Epu, formats: &Formats) -> Result<Option<Ending>, Error> {
        let tolerance = self.settings.relative_tolerance();
        let (mut budget, mut lifted) = (FIRST_BUDGET * tolerance, BTreeSet::new());
        let (effects, mut tried) = (Effects::measure(formats.graph, self.expected, budget), None);
        let [careful, bold] = [budget, BOLD_BUDGET * tolerance]
            .map(|budget| choose(formats, &effects, budget, &lifted));
        if bold.cycles < BOLD_SHARE * careful.cycles
            && let Attempt::Final(ending) =
                self.attempt(epu, formats, &bold.choice, Stakes::MayClimb)?
        {
            return Ok(Some(ending));
        }
        for round in 0..MEASURED_PLANS {
            let Chosen { choice, error: predicted, .. } =
                choose(formats, &effects, budget, &lifted);
            let is_new = tried.as_ref() != Some(&choice);
            let attempt = is_new.then(|| self.attempt(epu, formats, &choice, Stakes::MayClimb));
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
        stakes: Stakes,
    ) -> Result<Attempt, Error> {
        self.plans += 1;
        let twin = epu.twin().map_err(Error::new)?;
        let outcome = self.run(&twin, formats, choice);
        let failures = match &outcome {
            Ok(trial) => self.failures(trial, stakes == Stakes::MayClimb)?,
            Err(_) => Vec::new(),
        };
        // A format may be unfit for a layer, and an inaccurate index out of range. But no dearer
        // plan mends a full memory, a cycle limit or an interruption.
        let is_stopped = twin.check().is_err_and(|fault| fault.kind() != ErrorKind::Argument);
        let may_climb = stakes != Stakes::Last && !is_stopped && !interrupt::requested();
        let trial = match outcome {
            Ok(trial) if may_climb && !failures.is_empty() => {
                return Ok(Attempt::Inaccurate(trial, failures));
            }
            Err(error) if may_climb => return Ok(Attempt::Refused(error)),
            outcome if epu.adopt(&twin) => outcome?,
            _ => self.run(epu, formats, choice)?,
        };
        let advice = match stakes {
            Stakes::Last => {
                "; that is with floating point throughout, and --precision float gives those outputs as they are"
            }
            _ => "; the search for dearer formats was interrupted",
        };
        let failure = failures.first().map(|&(output, _)| self.describe(&trial, output) + advice);
        Ok(Attempt::Final((trial, self.plans, failure)))
    }

    /// Two runtimes that round a quantised tensor differently in one place soon do so everywhere.
    /// So what follows the model's own quantisation is also allowed twice the noise of that
    /// rounding, and counts only if `holds_quantised`. That noise excuses nothing that our own
    /// formats lose after the last quantiser.
    fn failures(&mut self, trial: &Trial, holds_quantised: bool) -> Result<Failures, Error> {
        let (graph, tolerance) = (self.bench.graph, self.settings.relative_tolerance());
        let mut failures = Vec::new();
        for (output, (verdict, &(_, id))) in trial.verdicts.iter().zip(&graph.outputs).enumerate() {
            let is_own = output < graph.own_outputs().len();
            let allowed = match (is_own && self.quantised[id], is_own && graph.varies(id)) {
                (true, _) if !holds_quantised || verdict.worst <= tolerance => continue,
                (true, _) => tolerance + 2.0 * self.own_noise(output)?,
                (false, true) => tolerance,
                (false, false) => 0.0,
            };
            if verdict.worst > allowed {
                failures.push((output, verdict.worst / allowed));
            }
        }
        let is_doubtful = |&(output, &(_, id)): &(usize, &(String, Id))| {
            let limit = if graph.varies(id) { tolerance } else { 0.0 };
            self.quantised[id] && trial.verdicts.get(output).is_some_and(|own| own.worst > limit)
        };
        let doubtful: Vec<_> = graph.own_outputs().iter().enumerate().filter(is_doubtful).collect();
        if holds_quantised && failures.is_empty() && !doubtful.is_empty() {
            let (verdicts, is_early) =
                (self.bench.verdicts_on_tail(trial)?, graph.up_to_quantisation());
            for (output, &(_, id)) in doubtful.into_iter().filter(|(_, own)| !is_early[own.1]) {
                let allowed = if graph.varies(id) { tolerance } else { 0.0 };
                if verdicts[output].worst > allowed {
                    failures.push((output, verdicts[output].worst / allowed));
                }
            }
        }
        Ok(failures)
    }

    fn own_noise(&mut self, output: usize) -> Result<f64, Error> {
        if self.own_noise.is_none() {
            let Bench { model, graph, inputs, .. } = self.bench;
            let values = reference::run_dithered(graph, inputs)
                .map_err(|(node, problem)| model.error_at(node, problem))?;
            let outputs: Vec<Tensor> =
                graph.outputs.iter().flat_map(|&(_, id)| values[id].clone()).collect();
            self.own_noise = Some(self.bench.verdicts(&outputs));
        }
        Ok(self.own_noise.as_ref().map_or(0.0, |verdicts| verdicts[output].worst))
    }

    /// Each layer with its error, and with the greatest among the layers that it reads.
    fn errors<'t>(&self, trial: &'t Trial) -> Vec<(&'t Suspect, f64, f64)> {
        let graph = self.bench.graph;
        let mut layers = vec![None; graph.values.len()];
        trial.layers.iter().for_each(|layer| {
            layers[layer.value] = layer.measured.error.map(|error| (layer, error))
        });
        let (mut errors, mut found) = (vec![0.0; graph.values.len()], Vec::new());
        for Operation { inputs, output, .. } in &graph.operations {
            let inherited = inputs.iter().map(|&id| errors[id]).fold(0.0, f64::max);
            errors[*output] = layers[*output].map_or(inherited, |(_, error)| error);
            found.extend(layers[*output].map(|(layer, error)| (layer, error, inherited)));
        }
        found
    }

    /// The layers that lost much more than their formats should: to a table that is too coarse, say.
    fn suspects<'t>(&self, trial: &'t Trial) -> Vec<&'t Suspect> {
        let least = self.settings.relative_tolerance() / 4.0;
        let is_suspect = |&(layer, error, inherited): &(&Suspect, f64, f64)| {
            let takes_bytes = layer.method.is_some_and(|method| method < Method::Halves);
            !takes_bytes && error > least && error > SUSPICIOUS_GROWTH * inherited
        };
        self.errors(trial).into_iter().filter(is_suspect).map(|(layer, ..)| layer).collect()
    }

    /// The node where the error of `value` arose: the first layer on the way that is over the
    /// tolerance, or else the one that adds most.
    fn origin(&self, trial: &Trial, value: Id) -> Option<usize> {
        let graph = self.bench.graph;
        let mut leads = vec![false; graph.values.len()];
        leads[value] = true;
        for Operation { inputs, output, .. } in graph.operations.iter().rev() {
            if leads[*output] {
                inputs.iter().for_each(|&id| leads[id] = true);
            }
        }
        let mut layers = self.errors(trial);
        layers.retain(|(layer, ..)| leads[layer.value]);
        let first =
            layers.iter().find(|&&(_, error, _)| error > self.settings.relative_tolerance());
        let most = layers.iter().max_by(|a, b| (a.1 - a.2).total_cmp(&(b.1 - b.2)));
        first.or(most).map(|(layer, ..)| layer.nodes[0])
    }

    /// What is wrong with an output, and where that began.
    fn describe(&self, trial: &Trial, output: usize) -> String {
        let (Bench { model, graph, .. }, Verdict { worst, part, .. }) =
            (self.bench, &trial.verdicts[output]);
        let ((name, id), percent) = (&graph.outputs[output], 100.0 * worst);
        let digits = if percent < 0.1 { 4 } else { 2 };
        let mut text = if output >= graph.own_outputs().len() {
            format!("a shape or a condition of {name} is not the float run's")
        } else if graph.varies(*id) || self.quantised[*id] {
            format!(
                "output `{}` is {percent:.digits$} % from the float run in {part}, where the tolerance is {} %",
                printable(name),
                self.settings.tolerance
            )
        } else {
            format!(
                "output `{}` differs from the float run in {percent:.2} % of its integers",
                printable(name)
            )
        };
        if let Some(node) = self.origin(trial, *id) {
            text += &format!("; the error arises at {}", model.place(node));
        }
        text
    }
}
