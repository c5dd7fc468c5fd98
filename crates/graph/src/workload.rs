//! A model with its inputs, made ready for a chip to run.

use std::{cell::OnceCell, collections::BTreeMap, fmt::Display};

use corefield_fabric::Finding;
use corefield_formats::npy::Array;

use crate::{
    Error, Precision, Settings,
    accuracy::Verdict,
    error::printable,
    fuse::fuse,
    graph::Graph,
    import::{Imported, import},
    inputs::{Sample, Tensors, rounded_away, samples},
    onnx::Model,
    reference::{self, Values},
    tensor::Tensor,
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

pub type Notify<'a> = &'a mut dyn FnMut(Event);

pub fn warn(notify: Notify, kind: &str, message: &str) {
    notify(Event::Warning(&Finding::warning(kind, message)));
}

impl Model {
    #[doc(hidden)]
    pub fn error_at(&self, node: usize, problem: impl Display) -> Error {
        Error::at(self.path.display(), format!("{}: {problem}", self.place(node)))
    }

    /// What a node is called on a timeline.
    #[doc(hidden)]
    pub fn label(&self, node: usize) -> &str {
        &self.nodes[node].name
    }

    fn build(&self, inputs: &Tensors, settings: &Settings) -> Result<Imported, Error> {
        let mut network = import(self, inputs)?;
        fuse(&mut network.graph, matches!(settings.precision, Precision::Auto | Precision::Float));
        Ok(network)
    }

    fn float_run(&self, graph: &Graph, inputs: &Tensors) -> Result<Values, Error> {
        reference::run(self, graph, &in_order(graph, inputs), &[], |_, _| {})
    }
}

fn in_order(graph: &Graph, inputs: &Tensors) -> Vec<Tensor> {
    graph.inputs.iter().map(|(name, _)| inputs[name].clone()).collect()
}

/// The graph of a model for one set of inputs, and all that a chip's run of it is judged by.
pub struct Workload<'a> {
    pub model: &'a Model,
    pub settings: &'a Settings,
    pub graph: Graph,
    /// In the graph's own order.
    pub inputs: Vec<Tensor>,
    /// The float run, after [`Workload::run_reference`].
    pub expected: Option<Values>,
    /// For each output, how far the model's own rounding moves it, once that has been needed.
    pub(crate) own_noise: OnceCell<Result<Vec<Verdict>, Error>>,
    named_inputs: Tensors,
    /// The inputs whose values went into the graph.
    parameters: Vec<String>,
    samples: Option<Vec<Sample>>,
    is_random: bool,
    /// The `float64` inputs that lose bits in `float32`, rounded the other way.
    rounded_away: Tensors,
}

impl<'a> Workload<'a> {
    /// With no inputs `given` at all, it takes seeded random data.
    pub fn new(
        model: &'a Model,
        given: BTreeMap<String, Array>,
        settings: &'a Settings,
        notify: Notify,
    ) -> Result<Self, Error> {
        let is_random = given.is_empty() && model.required_inputs().next().is_some();
        let other_way = |(name, array): (&String, _)| Some((name.clone(), rounded_away(array)?));
        let rounded_away = given.iter().filter_map(other_way).collect();
        let named_inputs = match is_random {
            true => model.random_inputs(settings)?,
            false => model.bind(given, settings).map_err(Error::new)?,
        };
        if is_random {
            let describe = |(name, x): (&String, &Tensor)| {
                format!("`{}` {} {:?}", printable(name), x.dtype, x.shape)
            };
            let list = named_inputs.iter().map(describe).collect::<Vec<_>>().join(", ");
            let text = format!("no input was given, so seeded random data is used for {list}");
            warn(notify, "random-input", &text);
        }
        let samples = settings.calibrate.as_deref().map(|folder| samples(model, folder));
        let samples = samples.transpose().map_err(Error::new)?;
        let Imported { graph, parameters } = model.build(&named_inputs, settings)?;
        if !parameters.is_empty() {
            let names =
                parameters.iter().map(|name| printable(name)).collect::<Vec<_>>().join("`, `");
            let text =
                format!("read while planning, as weights, scales or shapes: input `{names}`");
            warn(notify, "parameter-input", &text);
        }
        Ok(Self {
            inputs: in_order(&graph, &named_inputs),
            expected: None,
            own_noise: OnceCell::new(),
            model,
            settings,
            graph,
            named_inputs,
            parameters,
            samples,
            is_random,
            rounded_away,
        })
    }

    /// Does the float run. That has only `float32`, so it stands for a model in `float64` only if
    /// the way in which the inputs are rounded does not matter, or the precision `is_forced`.
    pub fn run_reference(&mut self, is_forced: bool) -> Result<(), Error> {
        self.expected = Some(self.model.float_run(&self.graph, &self.named_inputs)?);
        if self.rounded_away.is_empty() || is_forced {
            return Ok(());
        }
        let (graph, mut others) = (&self.graph, self.named_inputs.clone());
        others.extend(self.rounded_away.clone());
        let verdicts = self.verdicts_on_values(&self.model.float_run(graph, &others)?);
        for (verdict, (name, id)) in verdicts.iter().zip(graph.own_outputs()) {
            if verdict.worst > self.tolerance_for(*id) {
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
    pub fn warn_of_self_calibration(&self, notify: Notify) -> &'static str {
        if self.is_random {
            warn(
                notify,
                "self-calibration",
                "the number formats, and so the cycles, were chosen to suit random data; real data may \
                 need dearer ones, so give --input or --calibrate",
            );
            return "random data";
        }
        warn(
            notify,
            "self-calibration",
            "the model has float tensors and no --calibrate was given, so it is calibrated on the \
             input itself; its number formats and cycles may not hold for other inputs",
        );
        "input"
    }

    /// Warns if samples were given that no number format depends on.
    pub fn warn_of_unused_samples(&self, notify: Notify) {
        if self.samples.is_some() {
            let text = "no number format depends on calibration, so --calibrate is not used";
            warn(notify, "calibration-unused", text);
        }
    }

    /// Shows the float run of each `--calibrate` sample to `observe`. Gives the last one, with its
    /// graph if that is not the input's, or nothing if there are no samples.
    pub fn run_samples(
        &self,
        notify: Notify,
        mut observe: impl FnMut(&Graph, &Values),
    ) -> Result<Option<(Option<Graph>, Values)>, Error> {
        let Self { model, settings, named_inputs: inputs, parameters, .. } = self;
        let (samples, mut last) = (self.samples.as_deref().unwrap_or_default(), None);
        for (done, sample) in samples.iter().enumerate() {
            drop(last.take());
            notify(Event::Calibrating { done, total: samples.len() });
            let in_sample = |error: Error| {
                Error::at(format!("calibrating on {}", sample.path.display()), error)
            };
            let tensors = sample.read(model, inputs, parameters, settings).map_err(Error::new)?;
            let alike = |(name, x): (&String, &Tensor)| {
                inputs.get(name).is_some_and(|own| own.shape == x.shape)
            };
            let holds_values = !self.graph.assumed.is_empty() || !parameters.is_empty();
            let rebuilt = (holds_values || !tensors.iter().all(alike))
                .then(|| model.build(&tensors, settings).map(|network| network.graph));
            let rebuilt = rebuilt.transpose().map_err(in_sample)?;
            let graph = rebuilt.as_ref().unwrap_or(&self.graph);
            let values = model.float_run(graph, &tensors).map_err(in_sample)?;
            observe(graph, &values);
            last = Some((rebuilt, values));
        }
        Ok(last)
    }
}
