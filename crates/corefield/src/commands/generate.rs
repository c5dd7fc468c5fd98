//! `corefield generate`.

use std::{
    io::{self, Write},
    ops::ControlFlow,
    path::PathBuf,
    sync::{Arc, Mutex},
};

use anyhow::{Context, Result};
use corefield_fabric::RunOptions;
use corefield_jobs::{
    Event,
    generate::{GenerateOptions, GenerateRequest, generate},
};

use crate::console;

#[derive(clap::Args)]
pub struct Arguments {
    /// The folder that Optimum or onnxruntime-genai's builder wrote, with its tokenizer.json
    #[arg(value_name = "FOLDER")]
    folder: PathBuf,
    #[command(flatten)]
    generation: Box<GenerateOptions>,
    #[command(flatten)]
    options: RunOptions,
}

pub fn run(Arguments { folder, generation, options }: Arguments) -> Result<()> {
    // The bar shares the terminal with the text, so it goes before the first token is shown.
    let bar = Arc::new(Mutex::new(Some(console::listener())));
    let shared = Arc::clone(&bar);
    let listener = Arc::new(move |event: Event| match (shared.lock().as_deref(), event) {
        (Ok(Some(listener)), _) => listener(event),
        (_, Event::Warning(text)) => console::remark(format_args!("\nwarning: {text}")),
        _ => {}
    });
    let drop_bar = || drop(bar.lock().map(|mut bar| bar.take()));
    let write = |text: &str| io::stdout().write_all(text.as_bytes()).and(io::stdout().flush());
    let mut written = Ok(());
    let mut on_text = |text: &str| {
        drop_bar();
        written = write(text);
        if written.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    };

    let request = GenerateRequest { folder: &folder, generation: &generation, options: &options };
    let (generation, finished) = generate(request, listener, &mut on_text)?;
    drop_bar();
    if !generation.tokens.is_empty() {
        written = written.and_then(|()| write("\n"));
        console::remark(format_args!("\n{generation}"));
    }
    let concluded = console::conclude(&options, finished);
    written.context("cannot write to standard output").and(concluded)
}
