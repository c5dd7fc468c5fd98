//! Generates text with a language model on the EPU.

use std::{ops::ControlFlow, path::Path, time::Instant};

use anyhow::anyhow;
use corefield_epu::Epu;
use corefield_fabric::{Chip, Finding, Record, RunOptions};
pub use corefield_generate::{Generation, Options as GenerateOptions, Stop, Token};
use corefield_network as network;

use crate::{Error, Event, Finished, Listener, Result};

/// A model, a prompt and the machine to run them on.
pub struct GenerateRequest<'a> {
    /// The folder with the model and its tokenizer.
    pub folder: &'a Path,
    /// The prompt, and how to continue it.
    pub generation: &'a GenerateOptions,
    /// The machine, and the other common options.
    pub options: &'a RunOptions,
}

/// Continues the prompt. `on_text` gets the text as it is made, and may stop the run.
///
/// The generation is as far as the run got, even if it failed or was interrupted.
pub fn generate(
    request: GenerateRequest,
    listener: Listener,
    on_text: &mut dyn FnMut(&str) -> ControlFlow<()>,
) -> Result<(Generation, Finished<()>)> {
    let started = Instant::now();
    let GenerateRequest { folder, generation, options } = request;
    if options.check && generation.cycles_only {
        return Err(anyhow!("--check follows the data, which --cycles-only leaves out").into());
    }
    let machine = options.load_machine(Epu::DEFAULT_MACHINE)?;
    let (epu, mut record) = (Epu::new(&machine, options)?, Record::new(machine.name()));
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
    let (generation, ended) =
        corefield_generate::generate(&epu, folder, generation, notify, on_text)
            .map_err(Error::other)?;

    epu.fill_record(&mut record);
    record.sections.insert("generate".to_owned(), generation.to_json());
    let result = if generation.stop == Stop::Interrupted {
        let message = format!("interrupted after {} tokens", generation.tokens.len());
        record.findings.retain(|finding| finding.kind != "interrupted");
        record.findings.push(Finding::new("interrupted", &message));
        Err(anyhow!(message).into())
    } else {
        if let Err(error) = &ended {
            error.fill_record(&mut record);
        }
        ended.map_err(Error::other)
    };
    Ok((generation, Finished::new(record, result, started)))
}
