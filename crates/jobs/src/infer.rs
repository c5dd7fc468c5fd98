//! Runs an ONNX network once.

use std::{collections::BTreeMap, time::Instant};

use anyhow::anyhow;
use corefield_epu::Epu;
use corefield_fabric::{Chip, MachineError, Record, RunOptions, Severity};
use corefield_formats::npy::Array;
use corefield_myriad::Myriad;
use corefield_network::{self as network, Model, Settings};

use crate::{Error, Event, Finished, Listener, Result};

/// The outputs of a network, and what each layer did.
pub type Inference = corefield_graph::Inference<()>;

/// A network, its inputs and the machine to run it on. With no inputs it runs on seeded random data.
pub struct InferRequest<'a> {
    /// The network.
    pub model: &'a Model,
    /// Inputs to read from `.npy` files or pictures, each as `NAME=FILE`.
    pub files: &'a [String],
    /// Inputs that are in memory, by name.
    pub arrays: BTreeMap<String, Array>,
    /// How to choose number formats, and how to read pictures.
    pub settings: &'a Settings,
    /// The machine, and the other common options.
    pub options: &'a RunOptions,
}

/// Runs the network on the EPU or the Myriad that the options name.
pub fn infer(request: InferRequest, listener: Listener) -> Result<Finished<Inference>> {
    let started = Instant::now();
    let InferRequest { model, files, mut arrays, settings, options } = request;
    for (option, is_given) in [("--check", options.check), ("--compare", settings.compare)] {
        if is_given && settings.cycles_only {
            return Err(anyhow!("{option} follows the data, which --cycles-only leaves out").into());
        }
    }
    if !(0.0..=100.0).contains(&settings.tolerance) {
        return Err(anyhow!("--tolerance must be from 0 to 100").into());
    }
    let machine = options.load_machine(Epu::DEFAULT_MACHINE)?;
    arrays.extend(model.read_inputs(files, settings).map_err(Error::other)?);

    let mut record = Record::new(machine.name());
    let show = |stage, done, total| listener(Event::Progress(stage, done as f64 / total as f64));
    let notify = |event: network::Event| match event {
        network::Event::Calibrating { done, total } => show("calibrating", done, total),
        network::Event::Running { done, total } => show("running layers", done, total),
        network::Event::Warning(finding) => {
            listener(Event::Warning(&finding.message));
            record.findings.push(finding.clone());
        }
        _ => {}
    };
    let (result, has_stopped) = if machine.family() == "myriad" {
        let mut chip = Myriad::build(&machine, options).map_err(|error| {
            match error.downcast::<MachineError>() {
                Ok(error) => Error::from(*error),
                Err(error) => anyhow!(error).into(),
            }
        })?;
        let result = corefield_network_myriad::infer(&mut chip, model, arrays, settings, notify);
        chip.fill_record(&mut record);
        let has_stopped = record.findings.iter().any(|own| own.severity == Severity::Error);
        (result.map(|inference| inference.for_any_chip()), has_stopped)
    } else {
        let epu = Epu::new(&machine, options)?;
        let result = network::infer(&epu, model, arrays, settings, notify);
        epu.fill_record(&mut record);
        let has_stopped = result.is_err() && epu.finish().is_err();
        (result.map(|inference| inference.for_any_chip()), has_stopped)
    };

    match &result {
        Ok(inference) => drop(record.sections.insert("network".into(), inference.report.to_json())),
        // A run that was inaccurate, or that the chip stopped at a limit, still has a record.
        Err(error) if error.fill_record(&mut record) || has_stopped => {}
        Err(error) => return Err(Error::other(error.clone())),
    }
    Ok(Finished::new(record, result.map_err(Error::other), started))
}
