//! A C program on a Myriad.

use std::{ffi::OsString, iter, path::PathBuf};

use anyhow::{Context, anyhow};
use corefield_fabric::{Chip, RunOptions, open_input};
use corefield_myriad::Myriad;
use corefield_myriad_c::Executable;
use corefield_semihosting::System;

use super::{Engine, Ran, Target, program_error, surroundings, tell_warnings};
use crate::{
    Error, Listener, Result,
    flags::{Flags, split_flags},
};

/// The core that runs `main`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum MainCore {
    /// The first LEON, which can start the SHAVEs
    #[default]
    Leon,
    /// SHAVE 0
    Shave,
}

/// The options of `run` that only a Myriad has.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct ProgramOptions {
    /// On a Myriad, the core that runs `main` [default: leon]
    #[arg(long, value_enum, value_name = "CORE")]
    pub main_on: Option<MainCore>,
    /// On a Myriad, print this function's schedule, cycle by cycle, and run nothing
    #[arg(long, value_name = "FUNCTION[@leon|@shave]")]
    #[arg(conflicts_with_all = ["record", "report", "trace", "check", "profile"])]
    pub listing: Option<String>,
}

/// A C program, and the Myriad to run it on.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct ProgramRequest {
    /// The program's C files
    #[arg(required = true, value_name = "FILE.c", value_hint = clap::ValueHint::AnyPath)]
    pub programs: Vec<PathBuf>,
    /// Further options for the compiler, after "-O2 -g"
    #[arg(long, value_name = "FLAGS", allow_hyphen_values = true, value_parser = split_flags)]
    pub cflags: Option<Flags>,
    /// The machine, and the other common options.
    #[command(flatten)]
    pub options: RunOptions,
    /// Where `main` runs, and what to list.
    #[command(flatten)]
    pub myriad: ProgramOptions,
    /// How to execute the program; results and cycle counts are the same
    #[arg(long, value_enum, default_value_t)]
    pub engine: Engine,
    /// Let the program use the files under this folder; without it, it sees none
    #[arg(long = "dir", value_name = "DIR")]
    pub dirs: Vec<PathBuf>,
    /// The program's own arguments
    #[arg(last = true, value_name = "ARGS")]
    pub arguments: Vec<OsString>,
    /// If given, the program reads this as its input, and what it prints is kept.
    #[arg(skip)]
    pub captured_input: Option<Vec<u8>>,
}

impl ProgramRequest {
    fn compile(&self, listener: &Listener) -> Result<Executable> {
        for path in &self.programs {
            let problem = match path.extension().and_then(|extension| extension.to_str()) {
                Some("c") => {
                    let opened = open_input(path).with_context(|| path.display().to_string());
                    opened.map_err(Error::Program)?;
                    continue;
                }
                Some("cl") => "`corefield opencl` runs OpenCL C kernels",
                _ => {
                    "a Myriad runs only C files, whose names end in .c; a program's own arguments \
                     go after `--`"
                }
            };
            return Err(Error::Program(anyhow!("{}: {problem}", path.display())));
        }
        let cflags = self.cflags.as_deref().unwrap_or_default();
        let executable = Executable::compile(&self.programs, cflags).map_err(program_error)?;
        tell_warnings(&executable.warnings, listener);
        Ok(executable)
    }

    fn is_main_on_shave(&self) -> bool {
        self.myriad.main_on == Some(MainCore::Shave)
    }

    /// `argv[0]` is the first file's name alone, so that cycle counts do not depend on where it lies.
    fn argv(&self) -> Vec<Vec<u8>> {
        let name = self.programs.first().and_then(|path| path.file_name()).unwrap_or_default();
        let words = iter::once(name).chain(self.arguments.iter().map(AsRef::as_ref));
        words.map(|word| word.as_encoded_bytes().to_vec()).collect()
    }
}

/// Compiles the program and runs it to its end. The result is its exit status.
pub fn run_program(request: &ProgramRequest, listener: Listener) -> Result<Ran<i32>> {
    let mut target = Target::new(&request.options, Myriad::DEFAULT_MACHINE)?;
    let system = System::new(&request.dirs).map_err(Error::other)?;
    let ended = request.compile(&listener)?.run(
        &mut target.chip,
        &target.machine,
        &request.argv(),
        request.is_main_on_shave(),
        surroundings(system, request.engine, request.captured_input.as_deref()),
    );
    let ended = ended.map_err(program_error)?;
    Ok(target.finish(ended, &listener, |&status, record| record.exit_status = Some(status)))
}

/// Compiles the program, and gives the schedule of `function`, which may end in `@leon` or `@shave`.
pub fn list_program(
    request: &ProgramRequest,
    function: &str,
    listener: Listener,
) -> Result<String> {
    let target = Target::new(&request.options, Myriad::DEFAULT_MACHINE)?;
    let executable = request.compile(&listener)?;
    let listing = executable.listing(function, request.is_main_on_shave(), &target.chip);
    Ok(listing.map_err(|error| anyhow!(error))?)
}
