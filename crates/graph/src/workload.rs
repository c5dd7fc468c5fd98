//! A model with its inputs, made ready for a chip to run.

use std::{cell::OnceCell, collections::BTreeMap, fmt::Display, path::Path, rc::Rc};

use corefield_fabric::Finding;
use corefield_formats::npy::Array;

use crate::{
    Cache, Error, Settings,
    accuracy::Verdict,
    cache::{Built, keeps_exact},
    calibration::{Calibration, Calibrator},
    digest::Digest,
    error::printable,
    graph::Graph,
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

    fn float_run(&self, graph: &Graph, inputs: &Tensors) -> Result<Values, Error> {
        reference::run(self, graph, &in_order(graph, inputs), &[], |_, _| {})
    }
}

fn in_order(graph: &Graph, inputs: &Tensors) -> Vec<Tensor> {
    graph.inputs.iter().map(|(name, _)| inputs[name].clone()).collect()
}

/// What `--calibrate` names, with the digest of its contents.
#[derive(Clone)]
pub(crate) enum Samples {
    Folder(Rc<[Sample]>, String),
    Saved(Rc<Calibration>, String),
}

impl Samples {
    fn open(model: &Model, path: &Path) -> Result<Self, Error> {
        if path.exists() && !path.is_dir() {
            let calibration = Calibration::load(path, model)?;
            let digest = calibration.checksum();
            return Ok(Self::Saved(Rc::new(calibration), digest));
        }
        let samples = samples(model, path, "to calibrate on").map_err(Error::new)?;
        let mut digest = Digest::default();
        samples.iter().try_for_each(|sample| sample.digest(&mut digest)).map_err(Error::new)?;
        Ok(Self::Folder(samples.into(), digest.finish()))
    }
}

/// The graph of a model for one set of inputs, and all that a chip's run of it is judged by.
pub struct Workload<'a> {
    pub model: &'a Model,
    pub settings: &'a Settings,
    pub graph: Rc<Graph>,
    /// In the graph's own order.
    pub inputs: Vec<Tensor>,
    /// The float run, after [`Workload::run_reference`].
    pub expected: Option<Values>,
    /// For each output, how far the model's own rounding moves it, once that has been needed.
    pub(crate) own_noise: OnceCell<Result<Vec<Verdict>, Error>>,
    named_inputs: Tensors,
    /// The inputs whose values went into the graph.
    parameters: Vec<String>,
    samples: Option<Samples>,
    samples_are_inputs: bool,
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
        cache: &mut Cache,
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
        cache.serve(model);
        let open =
            || settings.calibrate.as_deref().map(|path| Samples::open(model, path)).transpose();
        let samples = match &mut cache.held {
            Some(Some(held)) => Some(held.clone()),
            Some(none) => open()?.map(|samples| none.insert(samples).clone()),
            None => open()?,
        };
        let Built { graph, parameters, .. } = cache.graph(model, &named_inputs, settings)?;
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
            samples_are_inputs: cache.samples_are_inputs,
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
        warn_of_no_samples(notify, "input itself");
        "input"
    }

    /// Warns if samples were given that no number format depends on.
    pub fn warn_of_unused_samples(&self, notify: Notify) {
        if self.samples.is_some() && !self.samples_are_inputs {
            let text = "no number format depends on calibration, so --calibrate is not used";
            warn(notify, "calibration-unused", text);
        }
    }

    /// What the record calls the samples. If they are the inputs themselves, it warns of that.
    pub fn name_samples(&self, notify: Notify) -> &'static str {
        if !self.samples_are_inputs {
            return "samples";
        }
        warn_of_no_samples(notify, "inputs themselves");
        "inputs"
    }

    /// A digest of all that a calibration depends on. Without samples, it says only whether the
    /// inputs are random.
    pub fn basis(&self) -> String {
        let mut digest = Digest::default();
        match &self.samples {
            None => digest.spelled(self.is_random),
            Some(Samples::Saved(_, contents)) => digest.spelled(contents),
            Some(Samples::Folder(_, contents)) => {
                let Settings { tolerance, dims, mean, std, .. } = self.settings;
                digest.spelled((contents, keeps_exact(self.settings), tolerance, dims, mean, std));
                // A sample takes these from the inputs.
                for (name, tensor) in &self.named_inputs {
                    if self.parameters.contains(name) || self.model.initializers.contains_key(name)
                    {
                        digest.spelled(name);
                        digest.tensor(tensor);
                    }
                }
            }
        }
        digest.finish()
    }

    /// A digest of the inputs' values.
    pub fn digest_of_inputs(&self) -> String {
        let mut digest = Digest::default();
        self.inputs.iter().for_each(|tensor| digest.tensor(tensor));
        digest.finish()
    }

    /// An error about the folder or the file that `--calibrate` names.
    pub fn error_in_samples(&self, problem: String) -> Error {
        Error::at(self.settings.calibrate.as_ref().unwrap_or(&self.model.path).display(), problem)
    }

    /// The calibration, or nothing without `--calibrate`. Unless it comes from a file, those
    /// `calibrators` whose tables `cache` lacks are shown the float run of each sample.
    pub fn calibrate(
        &self,
        cache: &mut Cache,
        calibrators: &mut [&mut dyn Calibrator],
        notify: Notify,
    ) -> Result<Option<Rc<Calibration>>, Error> {
        let samples = match &self.samples {
            None => return Ok(None),
            Some(Samples::Saved(calibration, _)) => return Ok(Some(Rc::clone(calibration))),
            Some(Samples::Folder(samples, _)) => samples,
        };
        let basis = self.basis();
        let earlier = cache.calibration.take().filter(|(own, _)| *own == basis);
        let mut calibration = earlier.map(|(_, calibration)| calibration).unwrap_or_default();
        let mut wanting: Vec<_> =
            calibrators.iter_mut().filter(|own| !calibration.has(own.table())).collect();
        let total = if wanting.is_empty() { 0 } else { samples.len() };
        for (done, sample) in samples[..total].iter().enumerate() {
            notify(Event::Calibrating { done, total });
            let (graph, values) = self.run_sample(sample, cache)?;
            for calibrator in &mut wanting {
                calibrator.add(&graph, &values);
                if done + 1 == total {
                    let tables = Rc::make_mut(&mut calibration);
                    tables.samples = total;
                    calibrator.finish((&graph, &values), self.settings, tables);
                }
            }
        }
        // An interruption may have cut a calibrator's last work short.
        if corefield_fabric::interrupt::requested() {
            return Err(self.error_in_samples("interrupted in calibrating".to_owned()));
        }
        cache.calibration = Some((basis, Rc::clone(&calibration)));
        Ok(Some(calibration))
    }

    /// A sample's float run, and the graph of that.
    fn run_sample(&self, sample: &Sample, cache: &mut Cache) -> Result<(Rc<Graph>, Values), Error> {
        let Self { model, settings, named_inputs: inputs, parameters, .. } = self;
        let in_sample =
            |error: Error| Error::at(format!("calibrating on {}", sample.path.display()), error);
        let tensors = sample.read(model, inputs, parameters, settings).map_err(Error::new)?;
        let alike = |(name, x): (&String, &Tensor)| {
            inputs.get(name).is_some_and(|own| own.shape == x.shape)
        };
        let holds_values = !self.graph.assumed.is_empty() || !parameters.is_empty();
        let graph = match holds_values || !tensors.iter().all(alike) {
            true => cache.build(model, &tensors, settings).map_err(in_sample)?.graph,
            false => Rc::clone(&self.graph),
        };
        let values = model.float_run(&graph, &tensors).map_err(in_sample)?;
        Ok((graph, values))
    }
}

/// Warns that `stand_in` takes the place of samples.
fn warn_of_no_samples(notify: Notify, stand_in: &str) {
    let text = format!(
        "the model has float tensors and no --calibrate was given, so it is calibrated on the \
         {stand_in}; its number formats and cycles may not hold for other inputs"
    );
    warn(notify, "self-calibration", &text);
}
