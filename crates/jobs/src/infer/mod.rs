//! Runs an ONNX network on one input, or on a folder of them.

mod runner;

use std::{collections::BTreeMap, path::Path, time::Instant};

use anyhow::anyhow;
use corefield_fabric::RunOptions;
use corefield_formats::npy::Array;
pub use corefield_graph::{Folder, series::Series};
pub use corefield_network::Compiled;
use corefield_network::{Model, Settings};
use runner::Runner;

use crate::{Error, Event, Finished, Listener, Result};

/// The outputs of a network, and what each layer did.
pub type Inference = corefield_graph::Inference<()>;
/// Inputs or outputs, by name.
pub type Arrays = BTreeMap<String, Array>;

/// A network and the machine to run it on.
pub struct InferRequest<'a> {
    /// The network.
    pub model: &'a Model,
    /// What earlier runs have left, or else the default. This run adds to it.
    pub compiled: &'a mut Compiled,
    /// How to choose number formats, and how to read pictures.
    pub settings: &'a Settings,
    /// A file to write the calibration to.
    pub save_calibration: Option<&'a Path>,
    /// The machine, and the other common options.
    pub options: &'a RunOptions,
}

/// Runs the network on the EPU or the Myriad that the options name. With no `inputs` it runs on
/// seeded random data.
pub fn infer(
    request: InferRequest,
    inputs: Arrays,
    listener: Listener,
) -> Result<Finished<Inference>> {
    let (started, path) = (Instant::now(), request.save_calibration);
    let mut runner = Runner::new(request, listener)?;
    path.map(|path| runner.save_calibration(inputs.clone(), path)).transpose()?;
    let result = runner.run(inputs, None).map(|ran| ran.inference);
    let section = result.as_ref().ok().map(|inference| inference.report.to_json());
    runner.finish(result.map_err(Into::into), section, started)
}

/// Saves the calibration, and gives the number of its samples. Nothing runs on the machine. Without
/// `inputs`, the first sample stands in for them.
pub fn calibrate(
    request: InferRequest,
    mut inputs: Arrays,
    listener: Listener,
) -> Result<Finished<usize>> {
    let (started, InferRequest { model, settings, .. }) = (Instant::now(), &request);
    let path =
        request.save_calibration.ok_or(anyhow!("--calibrate-only needs --save-calibration"))?;
    if let Some(samples) =
        settings.calibrate.as_ref().filter(|path| path.is_dir() && inputs.is_empty())
    {
        let first = Folder::open(model, samples).and_then(|folder| folder.read(0, model, settings));
        inputs = first.map_err(Error::other)?;
    }
    let mut runner = Runner::new(request, listener)?;
    let samples = runner.save_calibration(inputs, path)?;
    Ok(Finished::new(runner.record, Ok(samples), started))
}

/// Runs the network on each input of `folder` in turn, and gives `take` its number and its outputs.
/// An EPU keeps the weights that fit in OCM from one to the next. `labels` has each input's class.
///
/// Without samples the folder is its own. A failure ends the run, whose record then has the inputs
/// before it.
pub fn infer_folder(
    request: InferRequest,
    folder: &Folder,
    labels: Option<&[usize]>,
    take: &mut dyn FnMut(usize, Vec<(String, Array)>) -> anyhow::Result<()>,
    listener: Listener,
) -> Result<Finished<Series>> {
    let (started, mut settings) = (Instant::now(), request.settings.clone());
    if let Some(count) = labels.map(<[usize]>::len).filter(|&count| count != folder.len()) {
        return Err(anyhow!("there are {count} labels for {} inputs", folder.len()).into());
    } else if labels.is_some() && settings.cycles_only {
        return Err(anyhow!("--labels needs the outputs, which --cycles-only leaves out").into());
    }
    settings.compare |= !settings.cycles_only;
    let (is_own_sample, path) = (settings.calibrate.is_none(), request.save_calibration);
    settings.calibrate.get_or_insert_with(|| folder.path().to_owned());
    let mut runner = Runner::new(InferRequest { settings: &settings, ..request }, listener)?;
    runner.start_series(is_own_sample);
    if let Some(path) = path {
        let first = folder.read(0, runner.model, &settings).map_err(Error::other)?;
        runner.save_calibration(first, path)?;
    }
    let mut series = Series::default();
    let result = run_each(&mut runner, folder, labels, take, &mut series);
    let section = Some(series.to_json()).filter(|section| !section.is_null());
    runner.finish(result.map(|()| series), section, started)
}

fn run_each(
    runner: &mut Runner,
    folder: &Folder,
    labels: Option<&[usize]>,
    take: &mut dyn FnMut(usize, Vec<(String, Array)>) -> anyhow::Result<()>,
    series: &mut Series,
) -> anyhow::Result<()> {
    let run = |runner: &mut Runner, index: usize| {
        let name = folder.name(index);
        let inputs = folder.read(index, runner.model, runner.settings)?;
        let ran = runner.run(inputs, Some(name));
        ran.map_err(|error| error.within(folder.path().join(name).display()))
    };
    for index in 0..folder.len() {
        let ran = run(runner, index)?;
        let Inference { outputs, report, .. } = ran.inference;
        anyhow::ensure!(
            labels.is_none() || report.classes().len() == 1,
            "--labels needs a first output of shape [1, classes], with a score for each class"
        );
        let label = labels.map(|labels| labels[index]);
        if let Some(label) = label {
            let classes = outputs[0].1.data().len();
            anyhow::ensure!(
                label < classes,
                "{}: its label is {label}, but the model's classes count from 0 to {}",
                folder.path().join(folder.name(index)).display(),
                classes - 1
            );
        }
        series.add(folder.name(index), report, ran.costs, ran.is_replanned, label);
        series.resident_bytes = runner.compiled.resident_bytes();
        take(index, outputs)?;
        (runner.listener)(Event::Progress(
            "running inputs",
            (index + 1) as f64 / folder.len() as f64,
        ));
        if runner.is_at_fault() {
            return Ok(());
        }
    }
    if folder.len() == 1 {
        let ran = run(runner, 0)?;
        series.add_repeat(ran.inference.report, ran.costs);
    }
    Ok(())
}
