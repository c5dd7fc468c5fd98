//! Generates text with a language model on the simulated EPU, and says what each token cost.
//!
//! ```no_run
//! use corefield_epu::Epu;
//! use corefield_generate::{Options, generate};
//!
//! let mut options = Options::default();
//! options.prompt = "The capital of France is".to_owned();
//! let on_text = |text: &str| {
//!     print!("{text}");
//!     std::ops::ControlFlow::Continue(())
//! };
//! let (generation, ended) =
//!     generate(&Epu::open("q16")?, "smollm2".as_ref(), &options, |_| {}, on_text)?;
//! eprintln!("{generation}");
//! ended?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! The network runs in `corefield_network`'s decoder, which keeps its weights and its cache on the
//! chip. This crate does what the chip's host would: it reads the folder, turns text into tokens
//! and back, and chooses each token from its logits.

mod folder;
mod generation;
mod options;
mod sampling;
mod text;

use std::{ops::ControlFlow, path::Path};

use corefield_epu::Epu;
use corefield_fabric::interrupt;
use corefield_network::{Decoder, DecoderShape, Error, Event, Model};
use folder::Folder;
pub use generation::{Generation, Stop, Token};
pub use options::Options;
use sampling::Sampler;
use text::TextStream;

/// Continues a prompt with the model in `folder`. `on_text` gets the text as it is made, and may
/// stop the run.
///
/// The outer error is a refusal before the first step. Otherwise there is a generation, as far as
/// it got, beside any error that ended it.
pub fn generate(
    epu: &Epu,
    folder: &Path,
    options: &Options,
    mut notify: impl FnMut(Event),
    mut on_text: impl FnMut(&str) -> ControlFlow<()>,
) -> Result<(Generation, Result<(), Error>), Error> {
    let settings = options.settings()?;
    let folder = Folder::read(folder, options.onnx.as_deref())?;
    let prompt = text::prompt(&folder, options)?;
    let model = Model::load(&folder.model)?;
    let Folder { key_value_heads, head_size, .. } = folder;
    let capacity = prompt.len() + options.tokens - 1;
    let shape = DecoderShape { key_value_heads, head_size, capacity };
    let mut generation = Generation::new(epu.config(), options, prompt.len());
    let mut decoder = match Decoder::new(epu, &model, shape, &settings) {
        Err(error) if interrupt::requested() => {
            generation.stop = Stop::Interrupted;
            return Ok((generation, Err(error)));
        }
        decoder => decoder?,
    };

    let mut sampler = Sampler::new(options.seed, options.temperature);
    let mut stream = TextStream::new(&folder.tokenizer, &prompt);
    let (mut unread, mut last) = (prompt, None);
    let mut run = || loop {
        let step = decoder.step(&unread, &mut notify)?;
        let problem = "its logits are not finite, so no token can be chosen";
        let id = sampler.choose(&step.logits).ok_or(Error::at(folder.model.display(), problem))?;
        let stop = if !options.ignore_eos && folder.ends.contains(&id) {
            Some(Stop::EndOfText)
        } else {
            (generation.tokens.len() + 1 == options.tokens).then_some(Stop::Length)
        };
        let text = stream.push(id, stop.is_some())?;
        let is_unwanted = on_text(&text).is_break() || interrupt::requested();
        generation.push(id, text, last.insert(step));
        if let Some(stop) = stop.or(is_unwanted.then_some(Stop::Interrupted)) {
            return Ok(stop);
        }
        unread = vec![id];
    };
    let ended: Result<Stop, Error> = run();
    last.inspect(|step| generation.note_layers(step));
    let early = if interrupt::requested() { Stop::Interrupted } else { Stop::Failed };
    generation.stop = *ended.as_ref().unwrap_or(&early);
    (generation.weight_bytes, generation.cache_bytes) =
        (decoder.weight_bytes(), decoder.cache_bytes());
    Ok((generation, ended.map(drop)))
}
