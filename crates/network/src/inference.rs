//! Inferences, from inputs to outputs and a report.

use std::{collections::BTreeMap, rc::Rc};

use corefield_epu::Epu;
use corefield_formats::npy::Array;
use corefield_graph::{
    Cache,
    promise::FinalTrial,
    workload::{Notify, Workload},
};

use crate::{
    Error, Event, Inference, Model, Precision, Settings,
    format::Storage,
    graph::Graph,
    plan::Method,
    planner::{Planned, Planner},
    precision::{Choice, Formats, long_integers},
    reference::Values,
    samples::Samples,
    search::{Kept, Search},
    tensor::DType,
    trial,
};

/// Runs `model` on `epu`. With no `inputs` at all, it runs on seeded random data.
///
/// Unless `settings` force a precision, every output is within their tolerance of a float run on
/// the same inputs, or the result is an error. For many inputs, use a [`Compiled`].
pub fn infer(
    epu: &Epu,
    model: &Model,
    inputs: BTreeMap<String, Array>,
    settings: &Settings,
    notify: impl FnMut(Event),
) -> Result<Inference, Error> {
    Compiled::default().infer(epu, model, inputs, settings, notify)
}

/// A network that is compiled by its first run, and then run many times.
///
/// It keeps the graph, the calibration, the plan and the encoded weights, and makes anew whichever
/// of them does not suit a run's model, settings or inputs. Every run is judged as [`infer`] judges it.
///
/// ```no_run
/// use corefield_epu::Epu;
/// use corefield_network::{Compiled, Model, Settings};
///
/// let (epu, model) = (Epu::open("q16")?, Model::load("resnet18.onnx".as_ref())?);
/// let (mut compiled, settings) = (Compiled::default(), Settings::default());
/// compiled.keep_weights_in_ocm(true);
/// for file in ["cat.npy", "dog.npy"] {
///     let inputs = model.read_inputs(&[file.to_owned()], &settings)?;
///     let inference = compiled.infer(&epu, &model, inputs, &settings, |_| {})?;
///     println!("{file}: {} cycles", inference.report.total().cycles());
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Default)]
pub struct Compiled {
    #[doc(hidden)]
    pub cache: Cache,
    planner: Planner,
    last: Option<Last>,
}

/// What was found out about the last run's graph.
struct Last {
    graph: Rc<Graph>,
    /// The settings and the samples, spelled out.
    purpose: String,
    /// Whether the model fixes every number format.
    is_fixed: bool,
    kept: Option<Kept>,
}

impl Compiled {
    /// By default every run starts with all weights in DDR, and may be on any chip. While `keeps` is
    /// set, all runs must be on one chip, and the weights that fit stay in its OCM between them.
    pub fn keep_weights_in_ocm(&mut self, keeps: bool) {
        self.planner.is_resident = keeps;
        self.planner.session.leave_chip();
    }

    /// The bytes of weights and other constants that stay in OCM between runs.
    pub fn resident_bytes(&self) -> usize {
        self.planner.session.resident_bytes().ocm
    }

    /// How many plans it has made. A run that needs no new one leaves this as it is.
    pub fn plans_made(&self) -> usize {
        self.planner.made
    }

    /// As [`infer`], with the work of earlier runs.
    ///
    /// Without samples, and unless a precision is forced, the number formats are those of earlier
    /// inputs for as long as they keep the tolerance. In all other cases the outputs are those of
    /// [`infer`], bit for bit.
    pub fn infer(
        &mut self,
        epu: &Epu,
        model: &Model,
        inputs: BTreeMap<String, Array>,
        settings: &Settings,
        mut notify: impl FnMut(Event),
    ) -> Result<Inference, Error> {
        let workload = Workload::new(model, inputs, settings, &mut self.cache, &mut notify)?;
        let Settings { precision, tolerance, compare, .. } = settings;
        let purpose = format!("{precision:?} {tolerance} {compare} {}", workload.basis());
        let is_alike = |last: &Last| Rc::ptr_eq(&last.graph, &workload.graph);
        let mut last =
            match self.last.take().filter(|last| is_alike(last) && last.purpose == purpose) {
                Some(last) => last,
                None => self.examine(&workload, purpose),
            };
        self.planner.session.stay_in_ddr(!self.planner.is_resident);
        let was_cycles_only = epu.cycles_only();
        let inference = self.run(epu, workload, &mut last, &mut notify);
        epu.set_cycles_only(was_cycles_only);
        self.planner.keep_only(last.kept.iter().map(|kept| &kept.planned));
        self.last = Some(last);
        inference
    }

    /// Finds whether a graph can be planned with no calibration, by trying.
    fn examine(&mut self, workload: &Workload, purpose: String) -> Last {
        let graph = Rc::clone(&workload.graph);
        let (formats, is_long) =
            (Formats::new(&graph, None), long_integers(&graph, &Values::new()));
        let plan = self.planner.lower(&formats, &uniform(workload), &is_long).ok();
        let is_fixed = plan.is_some();
        let plan = plan.filter(|_| needs_no_float_run(workload));
        let kept = plan.map(|plan| Kept::new(Planned { plan, ranges: None }, is_long));
        Last { graph, purpose, is_fixed, kept }
    }

    fn run(
        &mut self,
        epu: &Epu,
        mut workload: Workload,
        last: &mut Last,
        notify: Notify,
    ) -> Result<Inference, Error> {
        let settings = workload.settings;
        let is_forced = settings.precision != Precision::Auto;
        let mut samples = None;
        if last.is_fixed {
            workload.warn_of_unused_samples(notify);
            if let Some(kept) = last.kept.as_mut().filter(|_| needs_no_float_run(&workload)) {
                epu.set_cycles_only(settings.cycles_only);
                let session = &mut self.planner.session;
                let trial = trial::run(&workload, epu, &mut kept.planned, session, notify)?;
                return workload.conclude(FinalTrial { trial, plans: 1, failure: None }, "nothing");
            }
        } else {
            samples = Samples::of(&workload, &mut self.cache, !is_forced, notify)?;
        }
        workload.run_reference(is_forced)?;
        let search = Search::new(&workload, &mut self.planner, &mut last.kept, notify);
        let (last, calibrated_on) = match is_forced {
            true => search.force(epu, samples, last.is_fixed, &uniform(&workload))?,
            false => search.climb(epu, samples, last.is_fixed)?,
        };
        workload.conclude(last, calibrated_on)
    }
}

/// The formats of a forced precision, or else 16 bits.
fn uniform(workload: &Workload) -> Choice {
    let (width, method) = match workload.settings.precision {
        Precision::Eight => (Storage::I16, Method::Bytes),
        Precision::ThirtyTwo => (Storage::I32, Method::Words),
        Precision::Float => (Storage::F32, Method::Float),
        _ => (Storage::I16, Method::Halves),
    };
    Choice::uniform(&workload.graph, width, method)
}

/// Whether a graph whose formats are all fixed does only the model's own quantised arithmetic, in
/// which nothing is ours to get wrong, and nobody has asked for its errors.
fn needs_no_float_run(Workload { graph, settings, .. }: &Workload) -> bool {
    let quantised = graph.after_quantisation();
    let is_narrow =
        |id: usize| !matches!(graph.values[id].dtype, DType::I64 | DType::U64 | DType::U32);
    !settings.compare
        && graph.assumed.is_empty()
        && graph.outputs.iter().all(|&(_, id)| quantised[id])
        && (0..graph.values.len()).all(|id| is_narrow(id) || graph.constant(id).is_some())
}
