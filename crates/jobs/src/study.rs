//! Repeats Szydzik's experiments on fp32-to-fp64 refinement, on the simulated Myriad.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Instant,
};

use anyhow::{Context, anyhow, bail, ensure};
use corefield_fabric::{FileKind, Record, RunOptions, claim_output, write_file};
use corefield_formats::{ReadOptions, Reading};
use corefield_offload::study::{self, NamedMatrix, Settings};
use serde_json::json;

use crate::{
    Event, Finished, Listener,
    matrix_files::{self, MatrixFileOptions},
};

/// The systems to study, and where the results go.
#[derive(Clone, Debug, clap::Args)]
pub struct StudyRequest {
    /// Real-life matrices to solve beside the built-in one: Matrix Market, .npy, .npz, .mat or CSV
    #[arg(value_name = "MATRIX")]
    pub matrices: Vec<PathBuf>,
    /// The folder for index.html and the CSV files
    #[arg(short, long, value_name = "DIR", default_value = "refinement-study")]
    pub output: PathBuf,
    /// The number of random systems
    #[arg(long, value_name = "N", default_value_t = Settings::default().systems)]
    pub systems: usize,
    /// The seed of the random systems
    #[arg(long, value_name = "N", default_value_t = Settings::default().seed)]
    pub seed: u64,
    /// What the files of the matrices may leave open.
    #[command(flatten)]
    pub reading: MatrixFileOptions,
    /// The machine, and the other common options.
    #[command(flatten)]
    pub options: RunOptions,
}

/// Runs the study, and writes its page and its tables. The result is a summary of the findings.
pub fn study(request: &StudyRequest, listener: Listener) -> crate::Result<Finished<String>> {
    let started = Instant::now();
    let StudyRequest { matrices, output, systems, seed, reading, options } = request;
    check_options(options, output)?;
    let machine = options.load_machine("myriad1")?;
    let mut settings = Settings::default();
    (settings.systems, settings.seed) = (*systems, *seed);
    (settings.threads, settings.max_cycles) = (options.thread_count(), options.max_cycles);
    let matrices = matrices.iter().map(|path| read(path, &reading.options(), &listener));
    settings.matrices = matrices.collect::<Result<_, _>>()?;
    let is_new = !output.exists();
    fs::create_dir_all(output)
        .with_context(|| format!("cannot make the folder {}", output.display()))?;

    let outcome =
        study::run(&machine, &settings, &|done| listener(Event::Progress("solving", done)));
    if outcome.is_err() && is_new {
        // The folder is still empty, and the study's own error is the one to report.
        drop(fs::remove_dir(output));
    }
    let study = outcome.map_err(|error| anyhow!("{error}"))?;
    for (name, text) in study.files() {
        let written = write_file(&output.join(name), |out| out.write_all(text.as_bytes()));
        written.map_err(crate::Error::other)?;
    }
    let mut record = Record::new(machine.name());
    let section = json!({ "systems": systems, "seed": seed, "findings": study.findings() });
    record.sections.insert("study".to_owned(), section);
    Ok(Finished::new(record, Ok(study.summary()), started))
}

fn check_options(run: &RunOptions, output: &Path) -> anyhow::Result<()> {
    let report = run.report.as_ref().map(|_| "--report");
    if let Some(option) = corefield_offload::watching_option(run).or(report) {
        let advice = "use it with `corefield solve`";
        bail!("{option} looks at one run, and a study makes thousands; {advice}");
    }
    claim_output(&output.join("index.html"), "the study", FileKind::Page)?;
    for table in study::TABLES {
        claim_output(&output.join(format!("{table}.csv")), "the study", FileKind::Numbers)?;
    }
    Ok(())
}

fn read(path: &Path, options: &ReadOptions, listener: &Listener) -> anyhow::Result<NamedMatrix> {
    let Reading { matrix, precision, .. } = matrix_files::read(path, options, listener)?;
    let (name, rows, columns) = (path.display().to_string(), matrix.rows(), matrix.columns());
    ensure!(rows == columns, "{name}: the matrix is {rows} x {columns}, and must be square");
    let mut values = matrix.into_values();
    // The study demands symmetry to fp64's tolerance. So where a pair of entries differs only by
    // rounding at the file's own precision, the lower one replaces the upper.
    for (row, column) in (0..rows).flat_map(|row| (0..row).map(move |column| (row, column))) {
        let (lower, upper) = (column * rows + row, row * rows + column);
        let scale = values[row * rows + row].sqrt() * values[column * rows + column].sqrt();
        if (values[lower] - values[upper]).abs() <= precision.symmetry_tolerance * scale {
            values[upper] = values[lower];
        }
    }
    Ok(NamedMatrix::new(name, rows, values))
}
