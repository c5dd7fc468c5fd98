//! `corefield sweep`.

#[cfg(feature = "epiphany")]
mod compiler;

use std::{
    io::{self, IsTerminal, Write},
    os::{fd::FromRawFd, unix::net::UnixStream},
    path::{Path, PathBuf},
    process::ExitCode,
    sync::Arc,
};

use anyhow::{Context, bail};
use corefield_fabric::interrupt;
use corefield_sweep::{Plan, Progress, Readers, Simulator, Sweep, SweepOptions};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};
use serde_json::json;

use crate::cli;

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
    /// Run the points through the Dask client that has passed down this socket
    #[arg(long, hide = true, value_parser = clap::value_parser!(i32).range(3..))]
    #[arg(conflicts_with_all = ["workers", "scheduler"])]
    dask_client: Option<i32>,
}

pub fn run(mut arguments: Arguments) -> anyhow::Result<ExitCode> {
    if let Some(fd) = arguments.dask_client {
        anyhow::ensure!(
            Path::new(&format!("/dev/fd/{fd}")).exists(),
            "descriptor {fd} is not open"
        );
        // SAFETY: the descriptor is open, and this process has opened none of its own yet.
        arguments.options.client = Some(Arc::new(unsafe { UnixStream::from_raw_fd(fd) }));
    }
    let Some(file) = &arguments.file else {
        corefield_sweep::stop_on_signals();
        corefield_sweep::serve_point(&cli::program()?)?;
        return Ok(ExitCode::SUCCESS);
    };
    let (sweep, usual_output) = if file == Path::new("-") {
        (Sweep::read("sweep", io::stdin())?, PathBuf::from("sweep.results"))
    } else {
        let name = file.display().to_string();
        let opened =
            corefield_fabric::open_input(file).with_context(|| format!("cannot read {name}"))?;
        (Sweep::read(&name, opened)?, file.with_extension("results"))
    };
    let output = arguments.output.as_deref().unwrap_or(&usual_output);
    let simulator = Simulator::new(cli::program()?, cli::grammar(), super::machines::check);
    let simulator = simulator.with_readers(readers());
    let plan = sweep.plan(file.parent().unwrap_or(Path::new("")), output, simulator)?;
    let mut out = io::BufWriter::new(io::stdout());
    if arguments.dry_run {
        plan.commands().try_for_each(|command| writeln!(out, "{command}"))?;
        out.flush()?;
        return Ok(ExitCode::SUCCESS);
    }
    if arguments.options.scheduler.is_none() && arguments.options.client.is_none() {
        require_sdk(&plan)?;
    }

    corefield_sweep::stop_on_signals();
    let (bar, mut last) = (progress_bar()?, Progress::default());
    let results = plan.run(&arguments.options, |progress| {
        show(&bar, progress);
        last = progress;
    })?;
    drop(bar);
    let Progress { total, stored, ran, failed, .. } = last;
    if arguments.json {
        let mut table = results.to_json();
        (table["ran"], table["reused"]) = (json!(ran), json!(stored));
        writeln!(out, "{table}")?;
    } else if !interrupt::requested() {
        write!(out, "{results}")?;
    }
    out.flush()?;

    let (mut stderr, folder) = (io::stderr(), output.display());
    if interrupt::requested() {
        let done = stored + ran;
        writeln!(
            stderr,
            "interrupted with {done} of {total} points stored; run it again to go on"
        )?;
        return Ok(ExitCode::from(130));
    }
    writeln!(
        stderr,
        "{ran} run and {stored} reused; see {folder}/{{results.csv,results.parquet,report.html}}"
    )?;
    if results.count("failed") + results.count("timeout") > failed && stored > 0 {
        writeln!(stderr, "note: stored failures stand until an input changes or --retry is given")?;
    }
    if results.count("ok") == 0 {
        bail!("no point succeeded; {folder}/points holds what each printed");
    }
    Ok(ExitCode::SUCCESS)
}

fn readers() -> Readers {
    #[allow(unused_mut, reason = "a build may have neither reader")]
    let mut readers = Readers::default();
    #[cfg(feature = "network")]
    {
        readers.weights = corefield_network::Model::weight_files;
    }
    #[cfg(feature = "epiphany")]
    {
        readers.compiler = compiler::reads;
    }
    readers
}

/// Without this every point would store the same failure.
fn require_sdk(plan: &Plan) -> anyhow::Result<()> {
    if plan.needs_sdk() {
        #[cfg(feature = "epiphany")]
        corefield_sdk::Sdk::locate()?;
    }
    Ok(())
}

fn progress_bar() -> anyhow::Result<ProgressBar> {
    let style = ProgressStyle::with_template("{wide_bar} {pos}/{len} points, {eta} left{msg}")?;
    let bar = ProgressBar::with_draw_target(None, ProgressDrawTarget::stderr());
    Ok(bar.with_style(style).with_finish(ProgressFinish::AndClear))
}

fn show(bar: &ProgressBar, Progress { total, stored, ran, failed, .. }: Progress) {
    let (done, failures) = (stored + ran, format!(", {failed} failed"));
    let failures = if failed > 0 { failures } else { String::new() };
    // A log gets a line for each tenth.
    if !io::stderr().is_terminal() && ran > 0 && 10 * done / total > 10 * (done - 1) / total {
        let _ = writeln!(io::stderr(), "{done}/{total} points{failures}");
    }
    bar.set_length(total as u64);
    bar.set_position(done as u64);
    bar.set_message(failures);
    if ran == 0 {
        bar.reset_eta();
    }
}
