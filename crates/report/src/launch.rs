//! The entry point that gives a user's own kernel the common options.

use std::{io::Write, process::ExitCode, time::Instant};

use clap::Parser;
use corefield_fabric::{BoxedError, Chip, Record, RunOptions, guard_files, report_error};
use corefield_observe::check::KINDS;

use crate::finish;

#[derive(Parser)]
#[command(about = "Runs a kernel on a chip simulated by corefield")]
struct Arguments {
    #[command(flatten)]
    options: RunOptions,
}

/// The whole of a kernel program's `main`: reads the common options, builds the chip, runs
/// `kernel` on it, prints the summary and writes the record. Any fault gives a failing status.
pub fn launch<C: Chip>(kernel: impl FnOnce(&mut C) -> Result<(), BoxedError>) -> ExitCode {
    guard_files();
    run(&Arguments::parse().options, kernel).map_or_else(report_error, |()| ExitCode::SUCCESS)
}

fn run<C: Chip>(
    options: &RunOptions,
    kernel: impl FnOnce(&mut C) -> Result<(), BoxedError>,
) -> Result<(), BoxedError> {
    let started = Instant::now();
    options.claim_outputs()?;
    let machine = options.load_machine(C::DEFAULT_MACHINE)?;
    let mut chip = C::build(&machine, options)?;
    let outcome = kernel(&mut chip);
    let mut record = Record::new(machine.name());
    chip.fill_record(&mut record);
    record.note_result(&outcome);
    record.wall.seconds = started.elapsed().as_secs_f64();
    let saved = finish(options, &record);
    outcome?;
    // An operator cannot return an error, so a kernel may not have noticed its own fault.
    if let Some(fault) = record.errors().find(|error| !KINDS.contains(&error.kind.as_str())) {
        return Err(fault.message.as_str().into());
    }
    writeln!(std::io::stderr(), "{}", chip.summary().trim_end())?;
    Ok(saved?)
}

#[cfg(test)]
mod tests {
    use corefield_fabric::{Finding, Machine};

    use super::*;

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
    fn a_kernel_does_not_start_if_an_output_would_replace_its_source() {
        let mut options = RunOptions::default();
        options.record = Some(concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.toml").into());
        let error = run::<Faulty>(&options, |_| panic!("the kernel ran")).unwrap_err();
        assert!(error.to_string().contains("--record would replace"), "{error}");
    }

    #[test]
    fn a_fault_that_the_kernel_missed_still_fails_the_run() {
        let error = run::<Faulty>(&RunOptions::default(), |_| Ok(())).unwrap_err();
        assert_eq!(error.to_string(), "nothing was staged");
    }
}
