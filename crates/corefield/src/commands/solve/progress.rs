//! A progress bar on standard error, shown only on a terminal and only for long work.

use std::{
    fs::File,
    io::{self, IsTerminal, Read, Write},
    path::Path,
    sync::{Arc, Once},
    time::{Duration, Instant},
};

use corefield_refine::{Progress, ProgressCallback};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

const QUIET_TIME: Duration = Duration::from_millis(300);
const STEPS: u64 = 1000;

/// Clears itself when dropped.
pub struct Bar(Option<Arc<Shown>>);

struct Shown {
    bar: ProgressBar,
    started: Instant,
    revealed: Once,
}

impl Bar {
    pub fn new() -> Self {
        Self(io::stderr().is_terminal().then(|| {
            let style = ProgressStyle::with_template("{msg} {wide_bar} {percent:>3}% {elapsed}")
                .expect("the template is valid");
            let bar = ProgressBar::with_draw_target(Some(STEPS), ProgressDrawTarget::hidden());
            let (started, revealed) = (Instant::now(), Once::new());
            Arc::new(Shown { bar: bar.with_style(style), started, revealed })
        }))
    }

    /// Follows the reading of `file`.
    pub fn reading(&self, path: &Path, file: File) -> impl Read {
        let length = file.metadata().map_or(0, |metadata| metadata.len());
        let stage = format!("reading {}", path.display());
        Followed { file, done: 0, length, stage, shown: self.0.clone() }
    }

    pub fn solver_callback(&self) -> Option<ProgressCallback> {
        let shown = self.0.clone()?;
        shown.show("factoring", 0.0);
        Some(ProgressCallback::new(move |progress| match progress {
            Progress::Factoring(fraction) => shown.show("factoring", fraction),
            Progress::Solving(fraction) => shown.show("solving", fraction),
            _ => {}
        }))
    }

    /// Prints a line on standard error, clear of the bar.
    pub fn note(&self, text: &str) {
        let print = || drop(writeln!(io::stderr(), "{text}"));
        match &self.0 {
            Some(shown) => shown.bar.suspend(print),
            None => print(),
        }
    }
}

impl Drop for Bar {
    fn drop(&mut self) {
        if let Some(shown) = &self.0 {
            shown.bar.finish_and_clear();
        }
    }
}

impl Shown {
    fn show(&self, stage: &str, fraction: f64) {
        if self.started.elapsed() >= QUIET_TIME {
            self.revealed.call_once(|| self.bar.set_draw_target(ProgressDrawTarget::stderr()));
            self.bar.set_position((fraction * STEPS as f64) as u64);
            self.bar.set_message(stage.to_owned());
        }
    }
}

struct Followed {
    file: File,
    done: u64,
    /// Zero for a pipe.
    length: u64,
    stage: String,
    shown: Option<Arc<Shown>>,
}

impl Read for Followed {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read(buffer)?;
        self.done += count as u64;
        if let Some(shown) = &self.shown {
            let fraction =
                if self.length == 0 { 0.0 } else { self.done as f64 / self.length as f64 };
            shown.show(&self.stage, fraction);
        }
        Ok(count)
    }
}
