//! `corefield study`.

use std::{
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
    process::ExitCode,
    time::Instant,
};

use anyhow::{Context, anyhow, bail, ensure};
use corefield_fabric::{FileKind, Record, RunOptions, claim_output, write_file};
use corefield_formats::{ReadOptions, Reading, read_matrix};
use corefield_offload::study::{self, NamedMatrix, Settings};
use indicatif::{ProgressBar, ProgressFinish};
use serde_json::json;

use super::matrix_files::MatrixFileArguments;

const PROGRESS_STEPS: u64 = 1000;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    study: Study,
}

#[derive(clap::Subcommand)]
enum Study {
    /// Repeat Szydzik's experiments on fp32-to-fp64 refinement, on the simulated Myriad
    Refinement(Refinement),
}

#[derive(clap::Args)]
struct Refinement {
    /// Real-life matrices to solve beside the built-in one: Matrix Market, .npy, .npz, .mat or CSV
    #[arg(value_name = "MATRIX")]
    matrices: Vec<PathBuf>,
    /// The folder for index.html and the CSV files
    #[arg(short, long, value_name = "DIR", default_value = "refinement-study")]
    output: PathBuf,
    /// The number of random systems
    #[arg(long, value_name = "N", default_value_t = Settings::default().systems)]
    systems: usize,
    /// The seed of the random systems
    #[arg(long, value_name = "N", default_value_t = Settings::default().seed)]
    seed: u64,
    #[command(flatten)]
    files: MatrixFileArguments,
    #[command(flatten)]
    run: RunOptions,
}

pub fn run(
    Arguments { study: Study::Refinement(arguments) }: Arguments,
) -> anyhow::Result<ExitCode> {
    let started = Instant::now();
    let Refinement { matrices, output, systems, seed, files, run } = arguments;
    if let Some(option) =
        corefield_offload::watching_option(&run).or(run.report.as_ref().map(|_| "--report"))
    {
        bail!(
            "{option} looks at one run, and a study makes thousands; use it with `corefield solve`"
        );
    }
    claim_output(&output.join("index.html"), "the study", FileKind::Page)?;
    for table in study::TABLES {
        claim_output(&output.join(format!("{table}.csv")), "the study", FileKind::Numbers)?;
    }
    let machine = run.load_machine("myriad1")?;
    let mut settings = Settings::default();
    (settings.systems, settings.seed) = (systems, seed);
    (settings.threads, settings.max_cycles) = (run.thread_count(), run.max_cycles);
    let options = files.options();
    settings.matrices =
        matrices.iter().map(|path| read(path, &options)).collect::<Result<_, _>>()?;
    let is_new = !output.exists();
    fs::create_dir_all(&output)
        .with_context(|| format!("cannot make the folder {}", output.display()))?;

    let bar = ProgressBar::new(PROGRESS_STEPS).with_finish(ProgressFinish::AndClear);
    let show = |fraction: f64| bar.set_position((fraction * PROGRESS_STEPS as f64) as u64);
    let outcome = study::run(&machine, &settings, &show);
    drop(bar);
    if outcome.is_err() && is_new {
        // The folder is still empty, and the study's own error is the one to report.
        drop(fs::remove_dir(&output));
    }
    let study = outcome.map_err(|error| anyhow!("{error}"))?;
    for (name, text) in study.files() {
        write_file(&output.join(name), |out| out.write_all(text.as_bytes()))?;
    }

    let mut record = Record::new(machine.name());
    let section = json!({ "systems": systems, "seed": seed, "findings": study.findings() });
    record.sections.insert("study".to_owned(), section);
    record.wall.seconds = started.elapsed().as_secs_f64();
    corefield_report::finish(&run, &record)?;
    let page = output.join("index.html");
    match writeln!(io::stdout(), "{}\nPlots and data: {}", study.summary(), page.display()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(ExitCode::SUCCESS),
    }
}

fn read(path: &Path, options: &ReadOptions) -> anyhow::Result<NamedMatrix> {
    let Reading { matrix, notes, precision, .. } = read_matrix(path, options)?;
    for note in notes {
        // There is nowhere left to report a failure of standard error.
        drop(writeln!(io::stderr(), "note: {}: {note}", path.display()));
    }
    let (name, rows, columns) = (path.display().to_string(), matrix.rows(), matrix.columns());
    ensure!(rows == columns, "{name}: the matrix is {rows} x {columns}, and must be square");
    let mut values = matrix.into_values();
    // The study takes fp64's tolerance, so rounding at the file's own precision is evened out.
    for (row, column) in (0..rows).flat_map(|row| (0..row).map(move |column| (row, column))) {
        let (lower, upper) = (column * rows + row, row * rows + column);
        let scale = values[row * rows + row].sqrt() * values[column * rows + column].sqrt();
        if (values[lower] - values[upper]).abs() <= precision.symmetry_tolerance * scale {
            values[upper] = values[lower];
        }
    }
    Ok(NamedMatrix::new(name, rows, values))
}
