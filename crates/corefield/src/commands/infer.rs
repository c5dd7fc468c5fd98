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
    infer::{Compiled, Folder, InferRequest, Inference, calibrate, infer, infer_folder},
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
    /// A .npy file or a picture for an input, or a folder of inputs to run in turn [default: seeded
    /// random data]
    #[arg(long, value_name = "NAME=FILE|DIR")]
    input: Vec<String>,
    /// Write each output to DIR/<output name>.npy, or for a folder to DIR/<input>/<output name>.npy
    #[arg(long, value_name = "DIR")]
    output: Option<PathBuf>,
    /// The true class of each input in the folder, in lines of NAME,CLASS
    #[arg(long, value_name = "FILE", requires = "input")]
    labels: Option<PathBuf>,
    /// Write the calibration to FILE, which --calibrate then takes in place of the samples
    #[arg(long, value_name = "FILE")]
    save_calibration: Option<PathBuf>,
    /// Stop once the calibration is saved
    #[arg(long, requires_all = ["calibrate", "save_calibration"])]
    calibrate_only: bool,
    /// Print the supported operators
    #[arg(long, exclusive = true)]
    list_ops: bool,
    #[command(flatten)]
    settings: Box<Settings>,
    #[command(flatten)]
    options: RunOptions,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let Some(path) = &arguments.model else {
        let groups = operators()
            .into_iter()
            .map(|(heading, names)| format!("{heading}\n  {}\n", names.join("\n  ")));
        return console::print(Vec::from_iter(groups).join("\n"));
    };
    let started = Instant::now();
    let Arguments { input, output, settings, options, .. } = &arguments;
    let save_calibration = arguments.save_calibration.as_deref();
    save_calibration
        .map(|to| claim_output(to, "--save-calibration", FileKind::Calibration))
        .transpose()?;
    let (model, compiled) = (&Model::load(path)?, &mut Compiled::default());
    let request = InferRequest { model, compiled, settings, save_calibration, options };
    let folder = Folder::named_by(model, input)?;
    anyhow::ensure!(
        arguments.labels.is_none() || folder.is_some(),
        "--labels needs a folder as --input"
    );
    let Finished { record, result } = match folder {
        _ if arguments.calibrate_only => {
            let files = if folder.is_some() { &[][..] } else { input };
            let inputs = model.read_inputs(files, settings)?;
            let Finished { record, result } = calibrate(request, inputs, console::listener())?;
            let to = save_calibration.unwrap_or(path).display();
            let result =
                result.map(|samples| format!("calibration on {samples} samples -> {to}\n"));
            Finished { record, result }
        }
        Some(folder) => run_folder(request, &folder, &arguments)?,
        None => {
            let names = model.output_names().filter(|_| !settings.cycles_only);
            let paths = output.as_deref().map(|folder| claim_files(folder, names)).transpose()?;
            let inputs = model.read_inputs(input, settings)?;
            let Finished { record, result } = infer(request, inputs, console::listener())?;
            let result = result.and_then(|made| Ok(save_outputs(&made, paths.as_deref())?));
            Finished { record, result }
        }
    };
    let mut text = console::conclude(options, Finished::new(record, result, started))?;
    if settings.cycles_only && output.is_some() {
        text.push_str("no outputs are written, since --cycles-only computes none\n");
    }
    console::print(text)
}

/// Runs each input and writes its outputs. The result is the text to print.
fn run_folder(
    request: InferRequest,
    folder: &Folder,
    arguments: &Arguments,
) -> Result<Finished<String>> {
    let labels = arguments.labels.as_deref().map(|path| folder.read_labels(path)).transpose()?;
    let output = arguments.output.as_deref().filter(|_| !request.settings.cycles_only);
    let mut paths = Vec::new();
    if let Some(output) = output {
        check_is_folder(output)?;
        // A later run would take these outputs for inputs.
        let is_same =
            output.canonicalize().is_ok_and(|own| folder.path().canonicalize().ok() == Some(own));
        anyhow::ensure!(
            !is_same,
            "--output {} is the folder of inputs; name another",
            output.display()
        );
        for index in 0..folder.len() {
            paths.push(claim_files(
                &output.join(folder.short_name(index)),
                request.model.output_names(),
            )?);
        }
    }
    let mut save = |index: usize, outputs: Vec<(String, Array)>| {
        let mut files = paths.get(index).into_iter().flatten().zip(&outputs);
        files.try_for_each(|(path, (_, array))| write_array(path, array))
    };
    let Finished { record, result } =
        infer_folder(request, folder, labels.as_deref(), &mut save, console::listener())?;
    let saved = output.map(|output| format!("outputs -> {}\n", output.display()));
    let result = result.map(|series| series.to_string() + &saved.unwrap_or_default());
    Ok(Finished { record, result })
}

fn write_array(path: &Path, array: &Array) -> Result<()> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
    Ok(npy::write(path, array)?)
}

/// Writes the outputs to any `paths`, and returns the table of layers and a line on each output.
fn save_outputs(inference: &Inference, paths: Option<&[PathBuf]>) -> Result<String> {
    let mut text = inference.report.to_string();
    for (index, (name, array)) in inference.outputs.iter().enumerate() {
        write!(text, "output `{}`: {}", name.escape_debug(), describe(array))?;
        if let Some(path) = paths.map(|paths| &paths[index]) {
            write_array(path, array)?;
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

fn check_is_folder(path: &Path) -> Result<()> {
    anyhow::ensure!(path.is_dir() || !path.exists(), "--output {} is not a folder", path.display());
    Ok(())
}

/// A different file for each of `names`, and inside `folder` whatever the name holds.
fn claim_files<'a>(folder: &Path, names: impl Iterator<Item = &'a str>) -> Result<Vec<PathBuf>> {
    check_is_folder(folder)?;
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
