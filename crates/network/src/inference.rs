//! One inference, from inputs to outputs and a report.

use std::collections::{BTreeMap, HashMap};

use corefield_epu::Epu;
use corefield_fabric::Finding;
use corefield_formats::npy::Array;

use crate::{
    Error, Report, Settings,
    calibrate::{Calibration, Range},
    error::printable,
    fuse::fuse,
    graph::{Graph, Id},
    import::{Imported, import},
    inputs::{Sample, Tensors, samples, to_array},
    lower::{Refusal, lower},
    onnx::Model,
    plan::{Layer, Plan},
    reference,
    report::Row,
    run::{self, Stopped},
    tensor::Tensor,
};

/// A relative error that earns a warning.
const POOR: f64 = 0.25;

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
pub fn infer(
    epu: &Epu,
    model: &Model,
    inputs: BTreeMap<String, Array>,
    settings: &Settings,
    mut notify: impl FnMut(Event),
) -> Result<Inference, Error> {
    let mut session = Session { model, settings, notify: &mut notify, expected: HashMap::new() };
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
    let (plan, calibration) = session.plan(&network, &inputs, samples.as_deref())?;
    let wants_errors = !settings.cycles_only && (calibration.is_some() || settings.compare);
    if wants_errors && session.expected.is_empty() {
        let keep = |id: Id, result: &Tensor| drop(session.expected.insert(id, result.clone()));
        reference::run(&network.graph, &in_order(&network.graph, &inputs), keep)
            .map_err(|(node, problem)| model.error_at(node, problem))?;
    }
    let was_cycles_only = epu.cycles_only();
    epu.set_cycles_only(settings.cycles_only);
    let inference = session.run(epu, &network.graph, plan, calibration.as_ref());
    epu.set_cycles_only(was_cycles_only);
    inference
}

impl Model {
    fn error_at(&self, node: usize, problem: impl std::fmt::Display) -> Error {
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
    /// The float run's results for the actual inputs, if errors are to be measured.
    expected: HashMap<Id, Tensor>,
}

impl Session<'_> {
    fn warn(&mut self, kind: &str, message: &str) {
        (self.notify)(Event::Warning(&Finding::warning(kind, message)));
    }

    fn inputs(&mut self, given: BTreeMap<String, Array>) -> Result<Tensors, Error> {
        if !given.is_empty() || self.model.required_inputs().next().is_none() {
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
        fuse(&mut network.graph);
        Ok(network)
    }

    /// Lowers the network, calibrating first if any tensor's format is still open.
    fn plan(
        &mut self,
        network: &Imported,
        inputs: &Tensors,
        samples: Option<&[Sample]>,
    ) -> Result<(Plan, Option<Calibration>), Error> {
        let (graph, tolerance) = (&network.graph, self.settings.relative_tolerance());
        let ordered = in_order(graph, inputs);
        let mut calibration = None;
        loop {
            match lower(graph, &ordered, calibration.as_ref(), tolerance) {
                Ok(plan) => {
                    if samples.is_some() && calibration.is_none() {
                        self.warn(
                            "calibration-unused",
                            "the model fixes every number format, so --calibrate is not used",
                        );
                    }
                    return Ok((plan, calibration));
                }
                Err(Refusal::NeedsCalibration) if calibration.is_none() => {}
                Err(Refusal::NeedsCalibration) => {
                    let problem = "the calibration samples do not reach every tensor; give some the input's shapes";
                    return Err(Error::at(self.model.path.display(), problem));
                }
                Err(Refusal::Unfit { node: Some(node), problem }) => {
                    return Err(self.model.error_at(node, problem));
                }
                Err(Refusal::Unfit { node: None, problem }) => return Err(Error::new(problem)),
            }
            calibration = Some(match samples {
                Some(samples) => self.calibrate(network, inputs, samples)?,
                None => self.calibrate_on_input(graph, &ordered)?,
            });
        }
    }

    fn calibrate_on_input(
        &mut self,
        graph: &Graph,
        inputs: &[Tensor],
    ) -> Result<Calibration, Error> {
        self.warn(
            "self-calibration",
            "the model has float tensors and no --calibrate was given, so it is calibrated on the \
             input itself; its errors will look smaller than they would in use",
        );
        (self.notify)(Event::Calibrating { done: 0, total: 1 });
        let mut calibration = Calibration::default();
        let keep = |id: Id, result: &Tensor| {
            if !self.settings.cycles_only {
                self.expected.insert(id, result.clone());
            }
        };
        calibration
            .add(graph, inputs, keep)
            .map_err(|(node, problem)| self.model.error_at(node, problem))?;
        Ok(calibration)
    }

    fn calibrate(
        &mut self,
        network: &Imported,
        inputs: &Tensors,
        samples: &[Sample],
    ) -> Result<Calibration, Error> {
        let mut calibration = Calibration::default();
        for (done, sample) in samples.iter().enumerate() {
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
            let rebuilt = (!tensors.iter().all(alike))
                .then(|| self.build(&tensors))
                .transpose()
                .map_err(in_sample)?;
            let graph = &rebuilt.as_ref().unwrap_or(network).graph;
            calibration
                .add(graph, &in_order(graph, &tensors), |_, _| {})
                .map_err(|(node, problem)| in_sample(self.model.error_at(node, problem)))?;
        }
        Ok(calibration)
    }

    fn run(
        &mut self,
        epu: &Epu,
        graph: &Graph,
        mut plan: Plan,
        calibration: Option<&Calibration>,
    ) -> Result<Inference, Error> {
        let (total, inspect) = (plan.layers.len(), !self.expected.is_empty());
        (self.notify)(Event::Running { done: 0, total });
        let range_of = |id: Id| calibration?.range(graph.values[id].key);
        let (mut errors, mut start) = (Vec::new(), epu.profile().cycles());
        epu.name_layers(plan.layers.iter().map(|it| self.model.nodes[it.nodes[0]].name.as_str()));
        let finished = run::run(epu, &mut plan, inspect, |index, layer: &Layer, words| {
            let node = &self.model.nodes[layer.nodes[0]];
            epu.name_phase(if node.name.is_empty() { &node.operator } else { &node.name }, start);
            start = epu.profile().cycles();
            let format = layer.stored.format;
            let floor = range_of(layer.value).map_or(f64::MIN, Range::floor);
            errors.push(words.zip(self.expected.remove(&layer.value)).map(|(words, expected)| {
                relative_error(&words.map(|code| format.value(code)), &expected.floats(), floor)
            }));
            (self.notify)(Event::Running { done: index + 1, total });
        });
        let finished = finished.map_err(|Stopped { layer, fault }| match layer {
            Some(layer) => self.model.error_at(plan.layers[layer].nodes[0], fault),
            None => Error::at(self.model.path.display(), fault),
        })?;

        let is_poor = |error: &Option<f64>| error.is_some_and(|error| error > POOR);
        if is_poor(errors.last().unwrap_or(&None))
            && let Some(first) = errors.iter().position(is_poor)
        {
            let text = format!(
                "the last layer is over {} % away from a float run, and {} is the first that is; try \
                 --precision 16, or calibration samples more like the input",
                100.0 * POOR,
                self.model.place(plan.layers[first].nodes[0])
            );
            self.warn("inaccurate", &text);
        }

        let mut outputs = Vec::new();
        for (((name, id), stored), words) in
            graph.outputs.iter().zip(&plan.outputs).zip(finished.outputs)
        {
            let value = &graph.values[*id];
            let computed = stored
                .zip(words)
                .map(|(x, words)| x.format.decode(&words, value.dtype, &value.shape));
            let computed = computed
                .map(|tensor| range_of(*id).map_or(tensor.clone(), |range| range.restore(&tensor)));
            let tensor =
                computed.or_else(|| value.constant.clone()).filter(|_| !self.settings.cycles_only);
            outputs.extend(tensor.map(|tensor| (name.clone(), to_array(&tensor))));
        }
        let rows = (plan.layers.iter().zip(finished.layers).zip(errors))
            .map(|((layer, outcome), error)| Row::new(self.model, graph, layer, outcome, error));
        Ok(Inference { outputs, report: Report::new(epu.config(), rows.collect()) })
    }
}

/// The root mean square of the errors over that of the expected values, leaving out those that are
/// not finite or lie below `floor`.
fn relative_error(found: &[f64], expected: &[f32], floor: f64) -> f64 {
    let (mut noise, mut signal) = (0.0, 0.0);
    for (found, expected) in found.iter().zip(expected.iter().map(|&value| f64::from(value))) {
        if expected.is_finite() && expected >= floor {
            noise += (found - expected).powi(2);
            signal += expected.powi(2);
        }
    }
    if signal > 0.0 { (noise / signal).sqrt() } else { f64::from(noise > 0.0) }
}
