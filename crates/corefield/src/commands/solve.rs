//! `corefield solve`.

use std::{
    fs,
    io::{self, BufWriter, IsTerminal, Write},
    path::{Path, PathBuf},
    time::Instant,
};

use anyhow::{Context, bail, ensure};
use corefield_fabric::{FileKind, Record, claim_output};
use corefield_formats::{Format, Labels, Matrix, write_matrix};
use corefield_jobs::{
    Finished,
    solve::{SolveSettings, System, SystemFiles, solve_files},
};
use corefield_refine::{Solution, StepKind, backward_error_limit};

use crate::console;

#[derive(clap::Args)]
pub struct Arguments {
    /// Write the solution to a .mtx, .npy or .csv file; add .gz to compress [default: print it]
    #[arg(short, long, value_name = "X")]
    output: Option<PathBuf>,
    /// List the backward error after every step
    #[arg(long)]
    history: bool,
    #[command(flatten)]
    files: SystemFiles,
    #[command(flatten)]
    settings: SolveSettings,
}

pub fn run(arguments: Arguments) -> anyhow::Result<()> {
    let (started, Arguments { files, settings, .. }) = (Instant::now(), &arguments);
    arguments.check_outputs()?;
    let (Finished { record, result }, system) = solve_files(files, settings, console::listener())?;
    let result = result.and_then(|solution| Ok(arguments.deliver(solution, &system, &record)?));
    match result {
        // A matrix that was refused leaves no record.
        Err(error) if record.findings.is_empty() => Err(error.into()),
        _ => console::conclude(&settings.options, Finished::new(record, result, started)),
    }
}

impl Arguments {
    /// Refuses, before any long work, outputs that cannot or must not be written.
    fn check_outputs(&self) -> anyhow::Result<()> {
        if let Some(path) = &self.output {
            if Format::from_path(path).is_none() {
                bail!("cannot write {}: {}", path.display(), Format::NAMING_RULE);
            }
            claim_output(path, "-o", FileKind::Numbers)?;
        }
        for path in self.output.iter().chain(&self.settings.options.record) {
            let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
            fs::metadata(folder.unwrap_or(Path::new("."))).with_context(|| {
                format!("cannot write {}: its folder cannot be opened", path.display())
            })?;
        }
        Ok(())
    }

    /// Writes the solution, and describes it on standard output unless the solution has taken that.
    fn deliver(&self, solution: Solution, system: &System, record: &Record) -> anyhow::Result<()> {
        let text = describe(record, system, &solution, self.history);
        if solution.converged {
            self.write_solution(&system.shape_solution(solution.x), &system.labels)?;
        }
        match self.output {
            Some(_) => console::print(text)?,
            None => console::remark(text.trim_end()),
        }
        solution.warnings.iter().for_each(|text| console::remark(format_args!("warning: {text}")));
        let advice = "allow more with --max-iterations, or --method mixed";
        ensure!(solution.converged, "no solution was written; {advice}");
        Ok(())
    }

    fn write_solution(&self, x: &Matrix, labels: &Labels) -> anyhow::Result<()> {
        match &self.output {
            Some(path) => Ok(write_matrix(path, x, labels)?),
            None if x.values().is_empty() => Ok(()),
            None => {
                // The next program in a pipe gets numbers alone.
                let labels = if io::stdout().is_terminal() { labels } else { &Labels::default() };
                let mut out = BufWriter::new(io::stdout().lock());
                let written = Format::Csv.write(&mut out, x, labels).and_then(|()| out.flush());
                console::ignore_closed_pipe(written)
            }
        }
    }
}

fn describe(record: &Record, system: &System, solution: &Solution, history: bool) -> String {
    let mut text = String::new();
    let mut line = |name: &str, value: String| text += &format!("{name:<16}{value}\n");
    let n = system.order();
    let right_hand_sides = match system.columns() {
        _ if system.solution_is_ones => "b = A * ones".to_owned(),
        1 => "1 right-hand side".to_owned(),
        count => format!("{count} right-hand sides"),
    };
    line("system", format!("{n} x {n}, {right_hand_sides}"));
    line("path", solution.path.to_string());
    let steps = solution.history.iter();
    let iterations = solution.iterations();
    match steps.clone().filter(|step| step.kind == StepKind::ConjugateGradient).count() {
        0 => line("iterations", iterations.to_string()),
        count => line("iterations", format!("{iterations} ({count} of conjugate gradients)")),
    }
    for step in steps.filter(|_| history) {
        line("", format!("{:.1e} after {}", step.backward_error, step.kind.name()));
    }
    let (error, limit) = (solution.backward_error, backward_error_limit(n));
    line("backward error", format!("{error:.1e} (limit {limit:.1e})"));
    if let Some(condition) = solution.condition {
        let (unscaled, scaled) = (condition.unscaled, condition.scaled);
        line("condition", format!("about {unscaled:.1e} ({scaled:.1e} after scaling)"));
    }
    if system.solution_is_ones {
        let error = solution.x.iter().map(|x| (x - 1.0).abs()).max_by(f64::total_cmp);
        line("max |x - 1|", format!("{:.1e}", error.unwrap_or(0.0)));
    }
    if let Some(cycles) = record.cycles {
        line("cycles", format!("{cycles} on {}", record.machine));
    }
    if let Some(offload) = record.sections.get("offload") {
        let [chip, host] = ["chip_seconds", "host_seconds"].map(|field| offload[field].as_f64());
        let [all, chip, host] = [record.seconds, chip, host].map(|it| it.unwrap_or(f64::NAN) * 1e3);
        let time = format!("{all:.3} ms: {chip:.3} on the chip, {host:.3} on its host");
        line("simulated time", time);
    }
    if let Some(seconds) = record.wall.solve_seconds {
        line("host time", format!("{:.2} ms", seconds * 1e3));
    }
    text
}
