//! What the subcommands share in printing a job's progress and its end.
#![allow(dead_code, reason = "a build may leave out the subcommands that use a part")]

use std::{
    fmt::Display,
    io::{self, IsTerminal, Write},
    process::ExitCode,
    sync::{Arc, Once},
    time::Duration,
};

use anyhow::Context;
use corefield_fabric::RunOptions;
use corefield_jobs::{Event, Finished, Listener};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};

const BAR_STEPS: u64 = 1000;

/// Prints a job's events on standard error. A terminal gets a bar once the work has proved long.
pub fn listener() -> Listener {
    listener_after(Duration::from_millis(300))
}

/// The same, with a bar after `delay`. The bar goes when the listener is dropped.
pub fn listener_after(delay: Duration) -> Listener {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {percent:>3}%, {eta} left");
    let bar = ProgressBar::with_draw_target(Some(BAR_STEPS), ProgressDrawTarget::hidden())
        .with_style(style.expect("the template is valid"))
        .with_finish(ProgressFinish::AndClear);
    let (is_terminal, shown) = (io::stderr().is_terminal(), Once::new());
    Arc::new(move |event| match event {
        Event::Progress(stage, fraction) if is_terminal && bar.elapsed() >= delay => {
            bar.set_position((fraction * BAR_STEPS as f64) as u64);
            shown.call_once(|| {
                bar.reset_eta();
                bar.set_draw_target(ProgressDrawTarget::stderr());
            });
            bar.set_message(stage.to_owned());
        }
        Event::Milestone(text) if !is_terminal => remark(text),
        Event::Message(text) => bar.suspend(|| remark(text)),
        Event::Warning(text) => bar.suspend(|| remark(format_args!("warning: {text}"))),
        Event::Progress(..) | Event::Milestone(_) => {}
    })
}

/// Prints a job's findings, writes its record and its page, and returns what it made.
pub fn conclude<T>(options: &RunOptions, finished: Finished<T>) -> anyhow::Result<T> {
    let saved = corefield_report::finish(options, &finished.record);
    let made = finished.result?;
    saved?;
    Ok(made)
}

/// A program's exit status as the command's. One such as 256 must not look like success.
pub fn exit_code(status: i32) -> ExitCode {
    ExitCode::from((status as u8).max(u8::from(status != 0)))
}

/// Prints a line on standard error. If that is closed, the files and the status are still of use.
pub fn remark(text: impl Display) {
    let _ = writeln!(io::stderr(), "{text}");
}

/// Prints on standard output.
pub fn print(text: impl AsRef<[u8]>) -> anyhow::Result<()> {
    ignore_closed_pipe(io::stdout().write_all(text.as_ref()))
}

/// A reader of standard output that has gone away has seen all that it wants.
pub fn ignore_closed_pipe(written: io::Result<()>) -> anyhow::Result<()> {
    match written {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        other => other.context("cannot write to standard output"),
    }
}
