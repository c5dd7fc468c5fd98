//! The promise of accuracy: whether a chip's outputs are close enough to the float run's, and where
//! they went wrong if not.

use corefield_formats::npy::Array;

use crate::{
    Error,
    accuracy::{Verdict, judge},
    error::printable,
    graph::{Id, Operation},
    inputs::to_array,
    reference::{self, Values},
    report::{Accuracy, Report, Row, Total},
    tensor::Tensor,
    workload::{Notify, Workload, warn},
};

/// The results of one inference. `T` is the chip's own account of its work.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Inference<T> {
    /// The model's outputs, by name and in its own order. A cycles-only run has none.
    pub outputs: Vec<(String, Array)>,
    /// What each layer did.
    pub report: Report<T>,
}

impl<T> Inference<T> {
    /// The same without the chip's own account, for code that serves every chip.
    pub fn for_any_chip(self) -> Inference<()> {
        let Self { outputs, report: Report { rows, total, accuracy, classes } } = self;
        let Total { machine, clock_mhz, cycles, seconds, cells, counts: _ } = total;
        let total = Total { machine, clock_mhz, cycles, seconds, cells, counts: () };
        Inference { outputs, report: Report { rows, total, accuracy, classes } }
    }
}

/// One run of the graph on a chip, in one choice of number formats.
pub struct Trial<T> {
    /// Each of the graph's outputs; nothing after a cycles-only run.
    pub outputs: Vec<Tensor>,
    /// The same against the float run, if there was one.
    pub verdicts: Vec<Verdict>,
    pub rows: Vec<Row>,
    pub total: Total<T>,
    /// The layers' results up to the model's last own quantisation, if there was a float run.
    pub quantised: Vec<(Id, Tensor)>,
}

/// The run that a search for number formats ends with.
pub struct FinalTrial<T> {
    pub trial: Trial<T>,
    /// The plans that were run to find it.
    pub plans: usize,
    /// Why its outputs cannot be used.
    pub failure: Option<String>,
}

/// The outputs that break the promise, each with its error over what it may have.
pub type Failures = Vec<(usize, f64)>;

/// The position of the first greatest element in each row of a `[batch, classes]` tensor, which may
/// have further axes of size 1. A tensor of any other shape has no classes.
fn highest_scores(tensor: &Tensor) -> Vec<usize> {
    let (&[batch, classes, ..], length) = (&tensor.shape[..], tensor.len()) else {
        return Vec::new();
    };
    if classes < 2 || batch * classes != length {
        return Vec::new();
    }
    let highest =
        |row: &[f32]| (0..classes).fold(0, |best, at| if row[at] > row[best] { at } else { best });
    tensor.floats().chunks(classes).map(highest).collect()
}

impl Workload<'_> {
    /// The outputs against a float run that starts from the trial's own quantised values, so that
    /// only the errors made after the model's last quantisation show.
    fn verdicts_on_tail<T>(&self, trial: &Trial<T>) -> Result<Vec<Verdict>, Error> {
        let values =
            reference::run(self.model, &self.graph, &self.inputs, &trial.quantised, |_, _| {})?;
        let verdict = |(found, &(_, id)): (&Tensor, &(String, Id))| {
            let expected = values[id].as_ref()?;
            Some(if found.dtype.is_float() {
                judge(found, expected)
            } else {
                Verdict::exact(found, expected)
            })
        };
        Ok(trial.outputs.iter().zip(self.graph.own_outputs()).flat_map(verdict).collect())
    }

    /// `outputs` against the float run's. Integers that follow from the model's own quantisation
    /// stand for real numbers, and are judged as such.
    pub fn verdicts(&self, outputs: &[Tensor]) -> Vec<Verdict> {
        let (graph, quantised) = (&self.graph, self.graph.after_quantisation());
        let verdict = |(index, (found, &(_, id))): (usize, (&Tensor, &(String, Id)))| {
            let expected = self.expected.as_ref()?[id].as_ref()?;
            Some(match index.checked_sub(graph.own_outputs().len()) {
                Some(assumption) => Verdict::exact(found, &graph.assumed[assumption]),
                None if found.dtype.is_float() || quantised[id] => judge(found, expected),
                None => Verdict::exact(found, expected),
            })
        };
        outputs.iter().zip(&graph.outputs).enumerate().flat_map(verdict).collect()
    }

    pub(crate) fn verdicts_on_values(&self, values: &Values) -> Vec<Verdict> {
        let outputs = self.graph.outputs.iter().flat_map(|&(_, id)| values[id].clone());
        self.verdicts(&outputs.collect::<Vec<_>>())
    }

    /// Real numbers may be off by the tolerance, and integers by nothing.
    pub(crate) fn tolerance_for(&self, id: Id) -> f64 {
        if self.graph.varies(id) { self.settings.relative_tolerance() } else { 0.0 }
    }

    /// Two runtimes that round a quantised tensor differently in one place soon do so everywhere.
    /// So what follows the model's own quantisation is also allowed twice the noise of that
    /// rounding, and counts only if `holds_quantised`. That noise excuses nothing that our own
    /// formats lose after the last quantiser.
    pub fn failures<T>(&self, trial: &Trial<T>, holds_quantised: bool) -> Result<Failures, Error> {
        let (graph, tolerance) = (&self.graph, self.settings.relative_tolerance());
        let (quantised, mut failures) = (graph.after_quantisation(), Vec::new());
        for (output, (verdict, &(_, id))) in trial.verdicts.iter().zip(&graph.outputs).enumerate() {
            let is_own = output < graph.own_outputs().len();
            let allowed = match (is_own && quantised[id], is_own && graph.varies(id)) {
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
            let limit = self.tolerance_for(id);
            quantised[id] && trial.verdicts.get(output).is_some_and(|own| own.worst > limit)
        };
        let doubtful: Vec<_> = graph.own_outputs().iter().enumerate().filter(is_doubtful).collect();
        if holds_quantised && failures.is_empty() && !doubtful.is_empty() {
            let (verdicts, is_early) = (self.verdicts_on_tail(trial)?, graph.up_to_quantisation());
            for (output, &(_, id)) in doubtful.into_iter().filter(|(_, own)| !is_early[own.1]) {
                let allowed = self.tolerance_for(id);
                if verdicts[output].worst > allowed {
                    failures.push((output, verdicts[output].worst / allowed));
                }
            }
        }
        Ok(failures)
    }

    fn own_noise(&self, output: usize) -> Result<f64, Error> {
        let verdicts = self.own_noise.get_or_init(|| {
            let mut random = fastrand::Rng::with_seed(0);
            let dither = |own: &_, operands: &mut _| reference::dither(own, operands, &mut random);
            let values = reference::run(self.model, &self.graph, &self.inputs, &[], dither)?;
            Ok(self.verdicts_on_values(&values))
        });
        Ok(verdicts.as_ref().map_err(Error::clone)?[output].worst)
    }

    /// Takes a run in the formats that the user asked for. Inaccurate outputs only earn a warning.
    pub fn accept_forced<T>(
        &self,
        trial: Trial<T>,
        notify: Notify,
    ) -> Result<FinalTrial<T>, Error> {
        let failures = self.failures(&trial, true)?;
        let explain = |&(output, _): &(usize, f64)| {
            self.describe(&trial, output) + "; without --precision, formats are chosen that keep it"
        };
        let of_shape =
            failures.iter().find(|(output, _)| *output >= self.graph.own_outputs().len());
        let failure = of_shape.map(explain);
        if failure.is_none() {
            failures.iter().for_each(|own| warn(notify, "inaccurate", &explain(own)));
        }
        Ok(FinalTrial { trial, plans: 1, failure })
    }

    /// The result of the last run, or an error with its report if it broke the promise.
    pub fn conclude<T>(
        &self,
        FinalTrial { trial, plans, failure }: FinalTrial<T>,
        calibrated_on: &'static str,
    ) -> Result<Inference<T>, Error> {
        let names = || self.graph.own_outputs().iter().map(|(name, _)| name.clone());
        let (tolerance, outputs) =
            (self.settings.relative_tolerance(), names().zip(trial.verdicts).collect());
        let accuracy = self.expected.is_some().then_some(Accuracy {
            tolerance,
            outputs,
            plans,
            calibrated_on,
        });
        let first = self.graph.outputs.first().map(|&(_, id)| id);
        let scores =
            first.filter(|&id| self.graph.varies(id) || self.graph.after_quantisation()[id]);
        let expected = scores.and_then(|id| self.expected.as_ref()?[id].as_ref());
        let classes = [scores.and(trial.outputs.first()), expected];
        let classes = classes.map(|scores| scores.map(highest_scores).unwrap_or_default());
        let report = Report { rows: trial.rows, total: trial.total, accuracy, classes };
        if let Some(problem) = failure {
            return Err(Error::at(self.model.path.display(), problem).inaccurate(report.to_json()));
        }
        let arrays = trial.outputs.iter().filter(|_| !self.settings.cycles_only).map(to_array);
        Ok(Inference { outputs: names().zip(arrays).collect(), report })
    }

    /// Each layer with its error, and with the greatest among the layers that it reads.
    pub fn errors<'t, T>(&self, trial: &'t Trial<T>) -> Vec<(&'t Row, f64, f64)> {
        let graph = &self.graph;
        let mut layers = vec![None; graph.values.len()];
        trial.rows.iter().for_each(|layer| {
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

    /// The node where the error of `value` arose: the first layer on the way that is over the
    /// tolerance, or else the one that adds most.
    fn origin<T>(&self, trial: &Trial<T>, value: Id) -> Option<usize> {
        let graph = &self.graph;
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
    pub fn describe<T>(&self, trial: &Trial<T>, output: usize) -> String {
        let (Self { model, graph, .. }, Verdict { worst, part, .. }) =
            (self, &trial.verdicts[output]);
        let ((name, id), percent) = (&graph.outputs[output], 100.0 * worst);
        let digits = if percent < 0.1 { 4 } else { 2 };
        let mut text = if output >= graph.own_outputs().len() {
            format!("a shape or a condition of {name} is not the float run's")
        } else if graph.varies(*id) || graph.after_quantisation()[*id] {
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
