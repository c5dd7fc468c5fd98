//! One inference, from inputs to outputs and a report.

use std::collections::BTreeMap;

use corefield_epu::Epu;
use corefield_fabric::Finding;
use corefield_formats::npy::Array;

use crate::{
    Error, Precision, Report, Settings,
    calibrate::Calibration,
    error::printable,
    format::Storage,
    fuse::fuse,
    graph::Graph,
    import::{Imported, import},
    inputs::{Sample, Tensors, rounded_away, samples, to_array},
    lower::lower,
    onnx::Model,
    plan::Method,
    precision::{Choice, Formats, long_integers},
    reference::{self, Values},
    report::Accuracy,
    search::{Basis, Search},
    tensor::{DType, Tensor},
    trial::{Bench, Trial},
};

/// What a run is doing, for a progress bar and for warnings that should not wait.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// This many of the calibration samples are done.
    Calibrating {
        /// Samples finished.
        done: usize,
        /// Samples in all.
        total: usize,
    },
    /// This many of the layers are done.
    Running {
        /// Layers finished.
        done: usize,
        /// Layers in all.
        total: usize,
    },
    /// Something that the user should know, and that belongs in the run record.
    Warning(&'a Finding),
}

/// The results of one inference.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Inference {
    /// The model's outputs, by name and in its own order. A cycles-only run has none.
    pub outputs: Vec<(String, Array)>,
    /// What each layer did.
    pub report: Report,
}

/// Runs `model` on `epu`. With no `inputs` at all, it runs on seeded random data.
///
/// Unless `settings` force a precision, every output is within their tolerance of a float run on
/// the same inputs, or the result is an error.
pub fn infer(
    epu: &Epu,
    model: &Model,
    inputs: BTreeMap<String, Array>,
    settings: &Settings,
    mut notify: impl FnMut(Event),
) -> Result<Inference, Error> {
    let is_random = inputs.is_empty() && model.required_inputs().next().is_some();
    let other_way = |(name, array): (&String, _)| Some((name.clone(), rounded_away(array)?));
    let rounded_away = inputs.iter().filter_map(other_way).collect();
    let mut session = Session { model, settings, notify: &mut notify, is_random, rounded_away };
    let inputs = session.inputs(inputs)?;
    let samples = settings.calibrate.as_deref().map(|folder| samples(model, folder));
    let samples = samples.transpose().map_err(Error::new)?;
    let network = session.build(&inputs)?;
    if !network.parameters.is_empty() {
        let names: Vec<String> =
            network.parameters.iter().map(|name| format!("`{}`", printable(name))).collect();
        let text = format!(
            "read while planning, as weights, scales or shapes: input {}",
            names.join(", ")
        );
        session.warn("parameter-input", &text);
    }
    let was_cycles_only = epu.cycles_only();
    let inference = session.run(epu, &network, &inputs, samples.as_deref());
    epu.set_cycles_only(was_cycles_only);
    inference
}

/// Whether a graph whose formats are all fixed does only the model's own quantised arithmetic, in
/// which nothing is ours to get wrong, so that it needs no float run.
fn is_wholly_quantised(graph: &Graph) -> bool {
    let quantised = graph.after_quantisation();
    let is_narrow =
        |id: usize| !matches!(graph.values[id].dtype, DType::I64 | DType::U64 | DType::U32);
    graph.assumed.is_empty()
        && graph.outputs.iter().all(|&(_, id)| quantised[id])
        && (0..graph.values.len()).all(|id| is_narrow(id) || graph.constant(id).is_some())
}

impl Model {
    pub(crate) fn error_at(&self, node: usize, problem: impl std::fmt::Display) -> Error {
        Error::at(self.path.display(), format!("{}: {problem}", self.place(node)))
    }
}

fn in_order(graph: &Graph, inputs: &Tensors) -> Vec<Tensor> {
    graph.inputs.iter().map(|(name, _)| inputs[name].clone()).collect()
}

struct Session<'a> {
    model: &'a Model,
    settings: &'a Settings,
    notify: &'a mut dyn FnMut(Event),
    is_random: bool,
    /// The `float64` inputs that lose bits in `float32`, rounded the other way.
    rounded_away: Tensors,
}

impl Session<'_> {
    fn warn(&mut self, kind: &str, message: &str) {
        (self.notify)(Event::Warning(&Finding::warning(kind, message)));
    }

    fn inputs(&mut self, given: BTreeMap<String, Array>) -> Result<Tensors, Error> {
        if !self.is_random {
            return self.model.bind(given, self.settings).map_err(Error::new);
        }
        let inputs = self.model.random_inputs(self.settings)?;
        let describe = |(name, x): (&String, &Tensor)| {
            format!("`{}` {} {:?}", printable(name), x.dtype, x.shape)
        };
        let list = inputs.iter().map(describe).collect::<Vec<_>>().join(", ");
        self.warn(
            "random-input",
            &format!("no input was given, so seeded random data is used for {list}"),
        );
        Ok(inputs)
    }

    fn build(&self, inputs: &Tensors) -> Result<Imported, Error> {
        let mut network = import(self.model, inputs)?;
        fuse(
            &mut network.graph,
            matches!(self.settings.precision, Precision::Auto | Precision::Float),
        );
        Ok(network)
    }

    fn float_run(&self, graph: &Graph, inputs: &[Tensor]) -> Result<Values, Error> {
        reference::run(graph, inputs).map_err(|(node, problem)| self.model.error_at(node, problem))
    }

    fn run(
        &mut self,
        epu: &Epu,
        network: &Imported,
        inputs: &Tensors,
        samples: Option<&[Sample]>,
    ) -> Result<Inference, Error> {
        let (graph, settings) = (&network.graph, self.settings);
        let (ordered, formats) = (in_order(graph, inputs), Formats::new(graph, None));
        let (width, method) = settings.forced().unwrap_or((Storage::I16, Method::Halves));
        let uniform = Choice::uniform(graph, width, method);
        let fixed = lower(&formats, &uniform, &long_integers(graph, &Values::new())).ok();
        let (is_fixed, mut bench) =
            (fixed.is_some(), Bench { model: self.model, graph, inputs: &ordered, expected: None });
        if is_fixed && samples.is_some() {
            self.warn(
                "calibration-unused",
                "no number format depends on calibration, so --calibrate is not used",
            );
        }
        if let Some(plan) = fixed.filter(|_| is_wholly_quantised(graph) && !settings.compare) {
            epu.set_cycles_only(settings.cycles_only);
            let trial = bench.run(epu, plan, &formats, self.notify)?;
            return Ok(self.conclude(epu, graph, trial, None));
        }

        let (basis, calibrated_on) = match samples {
            _ if is_fixed => (Basis::Nothing, "nothing"),
            Some(samples) => (self.calibrate(network, inputs, samples)?, "samples"),
            None => (Basis::Input, self.warn_of_self_calibration()),
        };
        let expected = self.float_run(graph, &ordered)?;
        bench.expected = Some(&expected);
        self.check_doubles(&bench, inputs)?;
        let search = Search::new(bench, &expected, settings, self.notify);
        let (mut trial, plans, failure) = match settings.forced() {
            Some(_) => search.force(epu, basis, &uniform)?,
            None => search.climb(epu, basis)?,
        };
        let names = graph.own_outputs().iter().map(|(name, _)| name.clone());
        let outputs = names.zip(std::mem::take(&mut trial.verdicts)).collect();
        let accuracy =
            Accuracy { tolerance: settings.relative_tolerance(), outputs, plans, calibrated_on };
        let inference = self.conclude(epu, graph, trial, Some(accuracy));
        match failure {
            Some(problem) => {
                Err(Error::at(self.model.path.display(), problem).inaccurate(inference.report))
            }
            None => Ok(inference),
        }
    }

    /// The float run has only `float32`. It stands for a model in `float64` only if the way in
    /// which the inputs are rounded does not matter.
    fn check_doubles(&self, bench: &Bench, inputs: &Tensors) -> Result<(), Error> {
        if self.rounded_away.is_empty() || self.settings.forced().is_some() {
            return Ok(());
        }
        let (graph, mut others) = (bench.graph, inputs.clone());
        others.extend(self.rounded_away.clone());
        let values = self.float_run(graph, &in_order(graph, &others))?;
        let outputs: Vec<Tensor> =
            graph.outputs.iter().flat_map(|&(_, id)| values[id].clone()).collect();
        for (verdict, (name, id)) in bench.verdicts(&outputs).iter().zip(graph.own_outputs()) {
            if verdict.worst
                > if graph.varies(*id) { self.settings.relative_tolerance() } else { 0.0 }
            {
                let problem = format!(
                    "output `{}` depends on bits of its float64 inputs that float32, the widest format \
                     here, does not hold; --precision float runs it all the same",
                    printable(name)
                );
                return Err(Error::at(self.model.path.display(), problem));
            }
        }
        Ok(())
    }

    /// Warns that there are no samples, and gives what takes their place.
    fn warn_of_self_calibration(&mut self) -> &'static str {
        if self.is_random {
            self.warn(
                "self-calibration",
                "the number formats, and so the cycles, were chosen to suit random data; real data may \
                 need dearer ones, so give --input or --calibrate",
            );
            return "random data";
        }
        self.warn(
            "self-calibration",
            "the model has float tensors and no --calibrate was given, so it is calibrated on the \
             input itself; its number formats and cycles may not hold for other inputs",
        );
        "input"
    }

    fn calibrate(
        &mut self,
        network: &Imported,
        inputs: &Tensors,
        samples: &[Sample],
    ) -> Result<Basis, Error> {
        let (mut calibration, mut last) = (Calibration::default(), None);
        for (done, sample) in samples.iter().enumerate() {
            drop(last.take());
            (self.notify)(Event::Calibrating { done, total: samples.len() });
            let in_sample = |error: Error| {
                Error::at(format!("calibrating on {}", sample.path.display()), error)
            };
            let tensors = sample
                .read(self.model, inputs, &network.parameters, self.settings)
                .map_err(Error::new)?;
            let alike = |(name, x): (&String, &Tensor)| {
                inputs.get(name).is_some_and(|own| own.shape == x.shape)
            };
            let holds_values = !network.graph.assumed.is_empty() || !network.parameters.is_empty();
            let rebuilt = (holds_values || !tensors.iter().all(alike))
                .then(|| self.build(&tensors))
                .transpose()
                .map_err(in_sample)?;
            let graph = &rebuilt.as_ref().unwrap_or(network).graph;
            let values = self.float_run(graph, &in_order(graph, &tensors)).map_err(in_sample)?;
            calibration.add(graph, &values);
            last = Some((rebuilt.map(|network| network.graph), values));
        }
        Ok(last.map_or(Basis::Input, |(graph, values)| Basis::Samples {
            calibration,
            graph,
            values,
        }))
    }

    fn conclude(
        &self,
        epu: &Epu,
        graph: &Graph,
        trial: Trial,
        accuracy: Option<Accuracy>,
    ) -> Inference {
        let named =
            graph.own_outputs().iter().zip(&trial.outputs).filter(|_| !self.settings.cycles_only);
        let outputs = named.map(|((name, _), tensor)| (name.clone(), to_array(tensor))).collect();
        Inference { outputs, report: Report::new(epu.config(), trial.rows, accuracy) }
    }
}
