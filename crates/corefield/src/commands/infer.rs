//! `corefield infer`.

use std::{
    fmt::Write,
    fs,
    path::{Path, PathBuf},
    time::Instant,
};

use anyhow::{Context, Result};
use corefield_fabric::{FileKind, RunOptions, claim_output};
use corefield_formats::npy::{self, Array};
use corefield_jobs::{
    Finished,
    infer::{InferRequest, Inference, infer},
};
use corefield_network::{Model, Settings, operators};

use crate::console;

/// The classes shown for an output that is one row of scores.
const TOP_CLASSES: usize = 5;
/// File systems take names of 255 bytes.
const LONGEST_STEM: usize = 200;

#[derive(clap::Args)]
pub struct Arguments {
    /// The ONNX file
    #[arg(value_name = "MODEL.onnx", required_unless_present = "list_ops")]
    model: Option<PathBuf>,
    /// A .npy file or a picture for an input [default: seeded random data]
    #[arg(long, value_name = "NAME=FILE")]
    input: Vec<String>,
    /// Write each output to DIR/<output name>.npy
    #[arg(long, value_name = "DIR")]
    output: Option<PathBuf>,
    /// Print the supported operators
    #[arg(long, exclusive = true)]
    list_ops: bool,
    #[command(flatten)]
    settings: Box<Settings>,
    #[command(flatten)]
    options: RunOptions,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let Arguments { model: Some(path), input, output, settings, options, .. } = arguments else {
        let groups = operators()
            .into_iter()
            .map(|(heading, names)| format!("{heading}\n  {}\n", names.join("\n  ")));
        return console::print(Vec::from_iter(groups).join("\n"));
    };
    let started = Instant::now();
    let (model, settings, options) = (&Model::load(&path)?, &*settings, &options);
    let names = model.output_names().filter(|_| !settings.cycles_only);
    let paths = output.as_deref().map(|folder| claim_files(folder, names)).transpose()?;
    let request = InferRequest { model, files: &input, arrays: [].into(), settings, options };
    let Finished { record, result } = infer(request, console::listener())?;
    let text = result.and_then(|inference| Ok(save_outputs(&inference, paths.as_deref())?));
    let mut text = console::conclude(options, Finished::new(record, text, started))?;
    if settings.cycles_only && output.is_some() {
        text.push_str("no outputs are written, since --cycles-only computes none\n");
    }
    console::print(text)
}

/// Writes the outputs to any `paths`, and returns the table of layers and a line on each output.
fn save_outputs(inference: &Inference, paths: Option<&[PathBuf]>) -> Result<String> {
    let mut text = inference.report.to_string();
    for (index, (name, array)) in inference.outputs.iter().enumerate() {
        write!(text, "output `{}`: {}", name.escape_debug(), describe(array))?;
        if let Some(path) = paths.map(|paths| &paths[index]) {
            let folder = path.parent().unwrap_or(path);
            fs::create_dir_all(folder)
                .with_context(|| format!("cannot create {}", folder.display()))?;
            npy::write(path, array)?;
            write!(text, " -> {}", path.display())?;
        }
        text.push('\n');
    }
    Ok(text)
}

/// The type and the shape, and for a single row the positions of its highest values.
fn describe(array: &Array) -> String {
    let (shape, data) = (array.shape(), array.data());
    let mut text = format!("{} {shape:?}", data.type_name());
    if shape.len() > 1 && shape[1] == data.len() && data.len() > TOP_CLASSES {
        let mut ranked: Vec<(usize, f64)> = data.to_f64().into_iter().enumerate().collect();
        ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
        let best =
            ranked[..TOP_CLASSES].iter().map(|(class, score)| format!("{class} ({score:.3})"));
        text += &format!(", highest at {}", best.collect::<Vec<_>>().join(", "));
    }
    text
}

/// A different file for each of `names`, and inside `folder` whatever the name holds.
fn claim_files<'a>(folder: &Path, names: impl Iterator<Item = &'a str>) -> Result<Vec<PathBuf>> {
    let is_usable = folder.is_dir() || !folder.exists();
    anyhow::ensure!(is_usable, "--output {} is not a folder", folder.display());
    let (mut paths, path_of) = (Vec::new(), |stem: &str| folder.join(format!("{stem}.npy")));
    for name in names {
        let mut stem = name.replace(|c: char| matches!(c, '/' | '\\') || c.is_control(), "_");
        stem.truncate(stem.floor_char_boundary(LONGEST_STEM));
        while paths.contains(&path_of(&stem)) {
            stem.push('_');
        }
        claim_output(&path_of(&stem), "--output", FileKind::Numbers)?;
        paths.push(path_of(&stem));
    }
    Ok(paths)
}
