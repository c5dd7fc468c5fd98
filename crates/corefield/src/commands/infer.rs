//! `corefield infer`.

use std::{
    fmt::Write as _,
    fs,
    io::{self, Write as _},
    path::{Path, PathBuf},
    process::ExitCode,
    time::Instant,
};

use anyhow::Context;
use corefield_epu::Epu;
use corefield_fabric::{Chip, FileKind, Record, RunOptions, claim_output};
use corefield_formats::npy::{self, Array};
use corefield_network::{Event, Model, Settings, infer, operators};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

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

pub fn run(arguments: Arguments) -> anyhow::Result<ExitCode> {
    let Arguments { model: Some(path), input, output, settings, options, .. } = arguments else {
        let groups = operators()
            .into_iter()
            .map(|(heading, names)| format!("{heading}\n  {}\n", names.join("\n  ")));
        return print(&groups.collect::<Vec<_>>().join("\n"));
    };
    let started = Instant::now();
    anyhow::ensure!(
        !(settings.cycles_only && options.check),
        "--check follows the data, which --cycles-only leaves out"
    );
    let machine = options.load_machine(Epu::DEFAULT_MACHINE)?;
    let epu = Epu::new(&machine, &options)?;
    let model = Model::load(&path)?;
    let inputs = model.read_inputs(&input, &settings)?;
    if let Some(folder) = &output {
        let is_usable = folder.is_dir() || !folder.exists();
        anyhow::ensure!(is_usable, "--output {} is not a folder", folder.display());
        let mut stems = Vec::new();
        for name in model.output_names().filter(|_| !settings.cycles_only) {
            claim_file(folder, name, &mut stems)?;
        }
    }

    let mut record = Record::new(machine.name());
    let style = ProgressStyle::with_template("{msg} {wide_bar} {pos}/{len}")?;
    let bar = ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear);
    let show = |stage: &'static str, done: usize, total: usize| {
        bar.set_message(stage);
        bar.set_length(total as u64);
        bar.set_position(done as u64);
    };
    let outcome = infer(&epu, &model, inputs, &settings, |event| match event {
        Event::Calibrating { done, total } => show("calibrating", done, total),
        Event::Running { done, total } => show("running layers", done, total),
        Event::Warning(finding) => {
            // With standard error closed, the record still has it.
            let _ = bar.suspend(|| writeln!(io::stderr(), "warning: {}", finding.message));
            record.findings.push(finding.clone());
        }
        _ => {}
    });
    drop(bar);

    epu.fill_record(&mut record);
    let inference = match outcome {
        // A run that was inaccurate, or that the chip stopped at a limit, still leaves its record.
        Err(error) if error.fill_record(&mut record) || epu.finish().is_err() => {
            record.wall.seconds = started.elapsed().as_secs_f64();
            corefield_report::finish(&options, &record)?;
            return Err(error.into());
        }
        outcome => outcome?,
    };
    let mut text = inference.report.to_string();
    if settings.cycles_only && output.is_some() {
        text.push_str("no outputs are written, since --cycles-only computes none\n");
    }
    let mut stems = Vec::new();
    for (name, array) in &inference.outputs {
        write!(text, "output `{}`: {}", name.escape_debug(), describe(array))?;
        if let Some(folder) = &output {
            fs::create_dir_all(folder)
                .with_context(|| format!("cannot create {}", folder.display()))?;
            let file = claim_file(folder, name, &mut stems)?;
            npy::write(&file, array)?;
            write!(text, " -> {}", file.display())?;
        }
        text.push('\n');
    }
    record.sections.insert("network".to_owned(), inference.report.to_json());
    record.wall.seconds = started.elapsed().as_secs_f64();
    corefield_report::finish(&options, &record)?;
    print(&text)
}

fn print(text: &str) -> anyhow::Result<ExitCode> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(ExitCode::SUCCESS),
    }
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

/// An output's file: inside `folder`, whatever its name holds, and under a name not yet `taken`.
fn claim_file(folder: &Path, name: &str, taken: &mut Vec<String>) -> anyhow::Result<PathBuf> {
    let mut stem = name.replace(|c: char| matches!(c, '/' | '\\') || c.is_control(), "_");
    stem.truncate(stem.floor_char_boundary(LONGEST_STEM));
    while taken.contains(&stem) {
        stem.push('_');
    }
    let path = folder.join(format!("{stem}.npy"));
    claim_output(&path, "--output", FileKind::Numbers)?;
    taken.push(stem);
    Ok(path)
}
