//! `corefield sweep`.

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
    process::ExitCode,
    time::Duration,
};

use anyhow::ensure;
use corefield_jobs::sweep::{Sweep, SweepOptions, SweepRequest, simulator, sweep};
use corefield_sweep::Progress;

use crate::{cli, console};

#[derive(clap::Args)]
pub struct Arguments {
    /// The sweep file, or - for standard input
    #[arg(value_name = "SWEEP.toml", required_unless_present = "serve_point")]
    file: Option<PathBuf>,
    /// The folder for the results [default: SWEEP.results, beside the file]
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
    #[command(flatten)]
    options: SweepOptions,
    /// Check the sweep and print each point's command, but run nothing
    #[arg(long)]
    dry_run: bool,
    /// Print the whole table as JSON, in place of the summary
    #[arg(long, conflicts_with = "dry_run")]
    json: bool,
    /// Run one point for a cluster's worker
    #[arg(long, hide = true, exclusive = true)]
    serve_point: bool,
}

pub fn run(arguments: Arguments) -> anyhow::Result<ExitCode> {
    let Arguments { file, output, options, dry_run, json, .. } = arguments;
    let Some(file) = file else {
        corefield_sweep::stop_on_signals();
        corefield_sweep::serve_point(&cli::program()?)?;
        return Ok(ExitCode::SUCCESS);
    };
    let (parsed, usual_output) = match file == Path::new("-") {
        true => (Sweep::read("sweep", io::stdin())?, PathBuf::from("sweep.results")),
        false => (Sweep::open(&file)?, file.with_extension("results")),
    };
    let (folder, output) = (file.parent().unwrap_or(&file), &output.unwrap_or(usual_output));
    let simulator = simulator(&cli::program()?, cli::grammar());
    let mut out = io::BufWriter::new(io::stdout());
    if dry_run {
        let plan = parsed.plan(folder, output, simulator)?;
        plan.commands().try_for_each(|command| writeln!(out, "{command}"))?;
        out.flush()?;
        return Ok(ExitCode::SUCCESS);
    }

    corefield_sweep::stop_on_signals();
    let request = SweepRequest { sweep: parsed, folder, output, options, simulator };
    let results = sweep(request, console::listener_after(Duration::ZERO))?;
    let Progress { total, stored, ran, failed, .. } = results.progress;
    let is_interrupted = corefield_fabric::interrupt::requested();
    if json {
        writeln!(out, "{}", results.to_json())?;
    } else if !is_interrupted {
        write!(out, "{results}")?;
    }
    out.flush()?;

    let (done, folder) = (stored + ran, output.display());
    if is_interrupted {
        let advice = "run it again to go on";
        console::remark(format!("interrupted with {done} of {total} points stored; {advice}"));
        return Ok(ExitCode::from(130));
    }
    let files = "{results.csv,results.parquet,report.html}";
    console::remark(format!("{ran} run and {stored} reused; see {folder}/{files}"));
    if results.count("failed") + results.count("timeout") > failed && stored > 0 {
        console::remark("note: stored failures stand until an input changes or --retry is given");
    }
    ensure!(results.count("ok") > 0, "no point succeeded; {folder}/points holds what each printed");
    Ok(ExitCode::SUCCESS)
}
