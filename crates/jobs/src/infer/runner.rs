//! A chip of either family with a network on it, and the record of its runs.

use std::{path::Path, time::Instant};

use anyhow::anyhow;
use corefield_epu::Epu;
use corefield_fabric::{Chip, Finding, Record, RunOptions};
use corefield_graph::{error::printable, series::Costs, workload::Workload};
use corefield_myriad::Myriad;
use corefield_network::{self as network, Compiled, Model, RangeFinder, Settings};
use corefield_network_myriad::{OutOfRange, infer_with};
use serde_json::Value;

use super::{Arrays, InferRequest, Inference};
use crate::{Error, Event, Finished, Listener, Result, build_myriad};

enum Target {
    Epu(Epu),
    Myriad(Box<Myriad>),
}

pub(super) struct Runner<'a> {
    pub model: &'a Model,
    pub settings: &'a Settings,
    pub compiled: &'a mut Compiled,
    pub listener: Listener,
    pub record: Record,
    options: &'a RunOptions,
    target: Target,
}

/// One inference.
pub(super) struct Ran {
    pub inference: Inference,
    pub costs: Costs,
    pub is_replanned: bool,
}

impl<'a> Runner<'a> {
    pub fn new(request: InferRequest<'a>, listener: Listener) -> Result<Self> {
        let InferRequest { model, compiled, settings, options, .. } = request;
        for (option, is_given) in [("--check", options.check), ("--compare", settings.compare)] {
            if is_given && settings.cycles_only {
                return Err(
                    anyhow!("{option} follows the data, which --cycles-only leaves out").into()
                );
            }
        }
        if !(0.0..=100.0).contains(&settings.tolerance) {
            return Err(anyhow!("--tolerance must be from 0 to 100").into());
        }
        let machine = options.load_machine(Epu::DEFAULT_MACHINE)?;
        let target = if machine.family() == "myriad" {
            Target::Myriad(Box::new(build_myriad(&machine, options)?))
        } else {
            Target::Epu(Epu::new(&machine, options)?)
        };
        // An earlier series may have ended anywhere.
        compiled.keep_weights_in_ocm(false);
        compiled.cache.hold_samples(false);
        compiled.cache.samples_are_inputs = false;
        let record = Record::new(machine.name());
        Ok(Self { model, settings, compiled, listener, record, options, target })
    }

    /// Prepares for many runs with the same samples.
    pub fn start_series(&mut self, samples_are_inputs: bool) {
        self.compiled.keep_weights_in_ocm(true);
        self.compiled.cache.hold_samples(true);
        self.compiled.cache.samples_are_inputs = samples_are_inputs;
    }

    /// Measures what every family of chips needs to know of the samples, writes that to `path`, and
    /// gives the number of samples. The runs that follow find it in the cache.
    pub fn save_calibration(&mut self, inputs: Arrays, path: &Path) -> Result<usize> {
        let mut notify = |event: network::Event| {
            if let network::Event::Calibrating { done, total } = event {
                (self.listener)(Event::Progress("calibrating", done as f64 / total as f64));
            }
        };
        let cache = &mut self.compiled.cache;
        let workload = Workload::new(self.model, inputs, self.settings, cache, &mut notify);
        let (mut for_epu, mut for_myriad) = (RangeFinder::new(true), OutOfRange::default());
        let calibration = workload
            .and_then(|own| own.calibrate(cache, &mut [&mut for_epu, &mut for_myriad], &mut notify))
            .map_err(Error::other)?
            .ok_or(anyhow!("--save-calibration needs samples; give --calibrate"))?;
        calibration.save(path, self.model).map_err(Error::other)?;
        Ok(calibration.samples)
    }

    /// Runs one input, which has a `name` if it is one of several.
    pub fn run(&mut self, inputs: Arrays, name: Option<&str>) -> Result<Ran, network::Error> {
        let Self { model, settings, compiled, listener, record, target, .. } = self;
        let mut is_replanned = false;
        let show =
            |stage, done, total| listener(Event::Progress(stage, done as f64 / total as f64));
        let notify = |event: network::Event| match event {
            network::Event::Calibrating { done, total } => show("calibrating", done, total),
            network::Event::Running { done, total } if name.is_none() => {
                show("running layers", done, total);
            }
            network::Event::Warning(Finding { kind, message, .. }) => {
                is_replanned |= kind == "replanned";
                let name = name.filter(|_| kind == "replanned" || kind == "inaccurate");
                let place = name.map(|name| printable(name) + ": ").unwrap_or_default();
                let finding = Finding::warning(kind, place + message);
                if record.findings.iter().all(|earlier| earlier.message != finding.message) {
                    listener(Event::Warning(&finding.message));
                    record.findings.push(finding);
                }
            }
            _ => {}
        };
        let (inference, ddr_bytes, joules) = match target {
            Target::Epu(epu) => {
                let inference = compiled.infer(epu, model, inputs, settings, notify)?;
                let counts = inference.report.total();
                (inference.for_any_chip(), counts.ddr_bytes(), counts.energy().joules())
            }
            Target::Myriad(chip) => {
                let inference =
                    infer_with(chip, model, inputs, settings, &mut compiled.cache, notify)?;
                let ddr_bytes = inference.report.total().ddr_bytes;
                (inference.for_any_chip(), ddr_bytes, chip.joules())
            }
        };
        let costs = [("ddr_bytes", ddr_bytes as f64), ("joules", joules)].into();
        Ok(Ran { inference, costs, is_replanned })
    }

    /// Whether `--check` has found an error that the next run would wipe out, as one on a Myriad does.
    pub fn is_at_fault(&self) -> bool {
        let (Target::Myriad(chip), true) = (&self.target, self.options.check) else { return false };
        let mut record = Record::new("");
        chip.fill_record(&mut record);
        record.errors().next().is_some()
    }

    /// Completes the record, whose `network` object is `section`.
    pub fn finish<T>(
        self,
        result: anyhow::Result<T>,
        section: Option<Value>,
        started: Instant,
    ) -> Result<Finished<T>> {
        let mut record = self.record;
        let has_stopped = match &self.target {
            Target::Epu(epu) => {
                epu.fill_record(&mut record);
                epu.check().is_err()
            }
            Target::Myriad(chip) => {
                chip.fill_record(&mut record);
                record.errors().next().is_some()
            }
        };
        self.compiled.keep_weights_in_ocm(false);
        let error = result.as_ref().err().and_then(|error| error.downcast_ref::<network::Error>());
        let is_inaccurate = error.is_some_and(|error| error.fill_record(&mut record));
        // A run that was inaccurate, that the chip stopped at a limit, or that got through some of its
        // inputs still has a record.
        let has_record = is_inaccurate || has_stopped || section.is_some();
        record.sections.extend(section.map(|section| ("network".to_owned(), section)));
        match result {
            Err(error) if !has_record => Err(error.into()),
            result => Ok(Finished::new(record, result.map_err(Error::Other), started)),
        }
    }
}
