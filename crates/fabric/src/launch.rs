//! The entry point that gives a user's own kernel the common options.

use std::{error::Error, fmt::Display, io::Write, process::ExitCode, time::Instant};

use clap::Parser;

use crate::{Machine, Record, RunOptions};

/// Any error that a kernel may return.
pub type BoxedError = Box<dyn Error + Send + Sync>;

/// A simulated chip that runs kernels written in Rust.
pub trait Chip: Sized {
    /// The machine used when `--machine` is not given.
    const DEFAULT_MACHINE: &'static str;

    /// Builds the chip that `machine` describes.
    fn build(machine: &Machine, options: &RunOptions) -> Result<Self, BoxedError>;

    /// Adds the cycle count, a finding for each fault, and the chip's own section to `record`.
    fn fill_record(&self, record: &mut Record);

    /// A few lines for the terminal on what has run.
    fn summary(&self) -> String;
}

#[derive(Parser)]
#[command(about = "Runs a kernel on a chip simulated by corefield")]
struct Arguments {
    #[command(flatten)]
    options: RunOptions,
}

/// The whole of a kernel program's `main`: reads the common options, builds the chip, runs
/// `kernel` on it, prints the summary and writes the record. Any fault gives a failing status.
pub fn launch<C: Chip>(kernel: impl FnOnce(&mut C) -> Result<(), BoxedError>) -> ExitCode {
    run(&Arguments::parse().options, kernel).map_or_else(report_error, |()| ExitCode::SUCCESS)
}

fn run<C: Chip>(
    options: &RunOptions,
    kernel: impl FnOnce(&mut C) -> Result<(), BoxedError>,
) -> Result<(), BoxedError> {
    let started = Instant::now();
    let machine = options.load_machine(C::DEFAULT_MACHINE)?;
    let mut chip = C::build(&machine, options)?;
    let outcome = kernel(&mut chip);
    let mut record = Record::new(machine.name());
    chip.fill_record(&mut record);
    record.wall.seconds = started.elapsed().as_secs_f64();
    let saved = options.save_record(&record);
    outcome?;
    // An operator cannot return an error, so a kernel may not have noticed its own fault.
    if let Some(fault) = record.findings.first() {
        return Err(fault.message.as_str().into());
    }
    writeln!(std::io::stderr(), "{}", chip.summary().trim_end())?;
    Ok(saved?)
}

/// Prints `error` on standard error and gives the failing exit status.
pub fn report_error(error: impl Display) -> ExitCode {
    // With standard error closed there is nobody left to tell.
    let _ = writeln!(std::io::stderr(), "error: {error:#}");
    ExitCode::FAILURE
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Finding;

    struct Faulty;

    impl Chip for Faulty {
        const DEFAULT_MACHINE: &'static str = "q8";

        fn build(_: &Machine, _: &RunOptions) -> Result<Self, BoxedError> {
            Ok(Self)
        }

        fn fill_record(&self, record: &mut Record) {
            record.findings.push(Finding::new("empty-bus", "nothing was staged"));
        }

        fn summary(&self) -> String {
            String::new()
        }
    }

    #[test]
    fn a_fault_that_the_kernel_missed_still_fails_the_run() {
        let error = run::<Faulty>(&RunOptions::default(), |_| Ok(())).unwrap_err();
        assert_eq!(error.to_string(), "nothing was staged");
    }
}
