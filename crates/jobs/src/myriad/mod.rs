//! Runs compiled code on a Myriad: a C program, or an OpenCL C kernel.

pub mod opencl;
mod program;

use std::time::Instant;

use anyhow::anyhow;
use corefield_fabric::{BoxedError, Chip, Machine, Record, RunOptions};
use corefield_myriad::Myriad;
use corefield_myriad_c::{Ended, Surroundings};
use corefield_semihosting::System;
pub use program::{MainCore, ProgramOptions, ProgramRequest, list_program, run_program};

use crate::{Error, Event, Finished, Listener, Result, build_myriad};

/// How compiled code is executed. Results and cycle counts do not depend on it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Engine {
    /// Translate hot code to the host's
    #[default]
    Jit,
    /// Use only the reference interpreter
    Interp,
}

/// A run that has ended, with or without a fault.
#[derive(Debug)]
pub struct Ran<T> {
    /// Its record, and its result or its fault.
    pub finished: Finished<T>,
    /// A few lines on where the cycles went.
    pub summary: String,
    /// What it printed, if the request asked to keep that.
    pub output: Vec<u8>,
}

/// A chip that is about to run something.
struct Target {
    machine: Machine,
    chip: Myriad,
    started: Instant,
}

impl Target {
    fn new(options: &RunOptions, default: &str) -> Result<Self> {
        let (started, machine) = (Instant::now(), options.load_machine(default)?);
        machine.expect_family("myriad")?;
        let chip = build_myriad(&machine, options)?;
        Ok(Self { machine, chip, started })
    }

    /// Makes the record of a run, in which `note` may put more of its result.
    fn finish<T>(
        self,
        Ended { result, output, warnings }: Ended<T>,
        listener: &Listener,
        note: impl FnOnce(&T, &mut Record),
    ) -> Ran<T> {
        let mut record = Record::new(self.machine.name());
        warnings.iter().for_each(|warning| listener(Event::Warning(&warning.message)));
        record.findings = warnings;
        self.chip.fill_record(&mut record);
        if let Ok(result) = &result {
            note(result, &mut record);
        }
        let finished = Finished::new(record, result.map_err(Error::other), self.started);
        Ran { finished, summary: self.chip.summary(), output }
    }
}

/// With an `input`, the program reads that in place of the console, and its output is kept.
fn surroundings(mut system: System, engine: Engine, input: Option<&[u8]>) -> Surroundings {
    input.iter().for_each(|input| system.capture(input));
    let engine = match engine {
        Engine::Jit => corefield_myriad_c::Engine::Tiered,
        Engine::Interp => corefield_myriad_c::Engine::Interpreter,
    };
    Surroundings { system, engine }
}

fn program_error(error: BoxedError) -> Error {
    Error::Program(anyhow!(error))
}

fn tell_warnings(warnings: &str, listener: &Listener) {
    if !warnings.trim_end().is_empty() {
        listener(Event::Message(warnings.trim_end()));
    }
}
