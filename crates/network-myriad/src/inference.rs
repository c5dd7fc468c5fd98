//! One inference: runs in ever wider formats, until one keeps the promise of accuracy.

use std::collections::BTreeMap;

use corefield_formats::npy::Array;
use corefield_graph::{
    Cache, Error, Event, Model, Precision, Settings,
    calibration::Calibrator,
    promise::FinalTrial,
    workload::{Notify, Workload, warn},
};
use corefield_myriad::{Myriad, Usage};

use crate::{
    Inference,
    kernels::Kernel,
    lower::lower,
    precision::{OutOfRange, Widths, uniform, widen},
    run::{Stop, run},
};

/// The runs after which only the worst layers get fp32, before all that an output depends on does.
const SELECTIVE_RUNS: usize = 2;

/// Runs `model` on `chip`, which it resets first. With no `inputs` at all, it runs on seeded random
/// data. The chip is left with the account of the last run.
///
/// Unless `settings` force a precision, every output is within their tolerance of a float run on
/// the same inputs, or the result is an error.
pub fn infer(
    chip: &mut Myriad,
    model: &Model,
    inputs: BTreeMap<String, Array>,
    settings: &Settings,
    notify: impl FnMut(Event),
) -> Result<Inference, Error> {
    infer_with(chip, model, inputs, settings, &mut Cache::default(), notify)
}

/// The same, with the graph and the calibration that earlier runs have left in `cache`.
#[doc(hidden)]
pub fn infer_with(
    chip: &mut Myriad,
    model: &Model,
    inputs: BTreeMap<String, Array>,
    settings: &Settings,
    cache: &mut Cache,
    mut notify: impl FnMut(Event),
) -> Result<Inference, Error> {
    let forced_width = match settings.precision {
        Precision::Auto => None,
        Precision::Sixteen => Some(false),
        Precision::ThirtyTwo | Precision::Float => Some(true),
        _ => {
            return Err(Error::new(
                "--precision 8 is the EPU's; the Myriad runs networks in fp16 or fp32",
            ));
        }
    };
    // Every format here is floating point, so inputs may be infinite and exact values are kept.
    let mut settings = settings.clone();
    settings.precision = if forced_width.is_some() { Precision::Float } else { Precision::Auto };
    let mut workload = Workload::new(model, inputs, &settings, cache, &mut notify)?;
    let (last, calibrated_on) = match forced_width {
        Some(is_wide) => (force(chip, &mut workload, is_wide, &mut notify)?, "nothing"),
        None => {
            let (widths, calibrated_on) = first_widths(&mut workload, cache, &mut notify)?;
            (climb(chip, &workload, widths, &mut notify)?, calibrated_on)
        }
    };
    workload.conclude(last, calibrated_on)
}

/// One run in the format that the user asked for.
fn force(
    chip: &mut Myriad,
    workload: &mut Workload,
    is_wide: bool,
    notify: Notify,
) -> Result<FinalTrial<Usage>, Error> {
    workload.warn_of_unused_samples(notify);
    let lowered = lower(&workload.graph, &workload.inputs, &uniform(&workload.graph, is_wide));
    // Only the LEON's loops take a time that depends on the data.
    let mut kernels = lowered.layers.iter().flat_map(|layer| &layer.kernels);
    let steers = kernels.any(|kernel| matches!(kernel, Kernel::Leon(_)))
        || !workload.graph.assumed.is_empty();
    if steers || !workload.settings.cycles_only {
        workload.run_reference(true)?;
    }
    let trial = run(chip, workload, lowered, notify);
    chip.set_cycles_only(false);
    let trial = trial.map_err(|(Stop::Data(error) | Stop::Chip(error))| error)?;
    workload.accept_forced(trial, notify)
}

/// The widths that the ranges of the samples and the input call for, and what they were found on.
fn first_widths(
    workload: &mut Workload,
    cache: &mut Cache,
    notify: Notify,
) -> Result<(Widths, &'static str), Error> {
    let tables = workload.calibrate(cache, &mut [&mut OutOfRange::default()], notify)?;
    let ranges = tables.map(|tables| OutOfRange::read(&tables)).transpose();
    let ranges = ranges.map_err(|why| workload.error_in_samples(why))?;
    let (has_samples, mut ranges) = (ranges.is_some(), ranges.unwrap_or_default());
    let has_reals = (0..workload.graph.values.len()).any(|id| workload.graph.varies(id));
    let calibrated_on = match (has_samples, has_reals) {
        (true, _) => workload.name_samples(notify),
        (false, true) => workload.warn_of_self_calibration(notify),
        (false, false) => "nothing",
    };
    workload.run_reference(false)?;
    let graph = &workload.graph;
    let of_samples = has_samples.then(|| ranges.widths(graph));
    workload.expected.iter().for_each(|values| ranges.add(graph, values));
    let widths = ranges.widths(graph);
    if of_samples.is_some_and(|own| own != widths) {
        let text = "the network is planned again, for the input itself: the input outgrows its \
                    calibration, and fp16 does not hold its range";
        warn(notify, "replanned", text);
    }
    Ok((widths, calibrated_on))
}

fn climb(
    chip: &mut Myriad,
    workload: &Workload,
    mut widths: Widths,
    notify: Notify,
) -> Result<FinalTrial<Usage>, Error> {
    let graph = &workload.graph;
    let has_narrow = |widths: &Widths| {
        graph.operations.iter().any(|own| graph.varies(own.output) && !widths[own.output])
    };
    for plans in 1.. {
        let (is_last, before) = (!has_narrow(&widths), widths.clone());
        match run(chip, workload, lower(graph, &workload.inputs, &widths), notify) {
            Ok(trial) => {
                // What follows the model's own quantisation in fp32 is the model's own arithmetic.
                let failures = workload.failures(&trial, !is_last)?;
                if failures.is_empty() || is_last {
                    let advice = "; that is in fp32 throughout, and --precision float gives those outputs as they are";
                    let failure = failures
                        .first()
                        .map(|&(output, _)| workload.describe(&trial, output) + advice);
                    return Ok(FinalTrial { trial, plans, failure });
                }
                widen(&mut widths, workload, &trial, &failures, plans > SELECTIVE_RUNS);
            }
            // An inaccurate index may be out of range.
            Err(Stop::Data(_)) if !is_last => {}
            Err(Stop::Data(error) | Stop::Chip(error)) => return Err(error),
        }
        if widths == before {
            widths = uniform(graph, true);
        }
    }
    unreachable!("each run widens a value, and the run in fp32 throughout is final")
}
