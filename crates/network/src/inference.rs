//! One inference, from inputs to outputs and a report.

use std::collections::BTreeMap;

use corefield_epu::Epu;
use corefield_formats::npy::Array;
use corefield_graph::{
    promise::FinalTrial,
    workload::{Notify, Workload},
};

use crate::{
    Error, Event, Inference, Model, Precision, Settings,
    calibrate::Calibration,
    format::Storage,
    graph::Graph,
    lower::lower,
    plan::Method,
    precision::{Choice, Formats, long_integers},
    reference::Values,
    search::{Ranges, Search},
    tensor::DType,
    trial,
};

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
    let workload = Workload::new(model, inputs, settings, &mut notify)?;
    let was_cycles_only = epu.cycles_only();
    let inference = run(epu, workload, &mut notify);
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

fn run(epu: &Epu, mut workload: Workload, notify: Notify) -> Result<Inference, Error> {
    let (graph, settings) = (&workload.graph, workload.settings);
    let (width, method) = match settings.precision {
        Precision::Eight => (Storage::I16, Method::Bytes),
        Precision::ThirtyTwo => (Storage::I32, Method::Words),
        Precision::Float => (Storage::F32, Method::Float),
        _ => (Storage::I16, Method::Halves),
    };
    let (formats, uniform) = (Formats::new(graph, None), Choice::uniform(graph, width, method));
    let (ranges, calibrated_on) =
        match lower(&formats, &uniform, &long_integers(graph, &Values::new())) {
            Ok(plan) => {
                workload.warn_of_unused_samples(notify);
                if is_wholly_quantised(graph) && !settings.compare {
                    epu.set_cycles_only(settings.cycles_only);
                    let trial = trial::run(&workload, epu, plan, &formats, notify)?;
                    return workload
                        .conclude(FinalTrial { trial, plans: 1, failure: None }, "nothing");
                }
                (Ranges::Nothing, "nothing")
            }
            Err(_) => {
                let mut calibration = Calibration::default();
                match workload
                    .run_samples(notify, |graph, values| calibration.add(graph, values))?
                {
                    Some((graph, values)) => {
                        (Ranges::Samples { calibration, graph, values }, "samples")
                    }
                    None => (Ranges::Input, workload.warn_of_self_calibration(notify)),
                }
            }
        };
    let is_forced = settings.precision != Precision::Auto;
    workload.run_reference(is_forced)?;
    let search = Search::new(&workload, notify);
    let last =
        if is_forced { search.force(epu, ranges, &uniform) } else { search.climb(epu, ranges) };
    workload.conclude(last?, calibrated_on)
}
