//! One function for each of corefield's jobs. The command line and Python both call these.
//!
//! A job takes a request, which is a plain struct. It returns an error if it refuses the request,
//! and otherwise a [`Finished`] with the run record, whether or not the run went well. A job prints
//! nothing: it gives its progress and its messages to a [`Listener`]. The caller writes the record
//! and its page, with `corefield_report::finish`. Only `host` does both itself, since it shares the
//! terminal with a program that waits for those files. Each job is behind a Cargo feature.
#![cfg_attr(not(feature = "solver"), allow(dead_code))]
#![deny(clippy::print_stdout, clippy::print_stderr, clippy::exit)]

#[cfg(feature = "epu")]
pub mod filter;
#[cfg(any(feature = "epiphany", feature = "myriad"))]
mod flags;
#[cfg(feature = "network")]
pub mod generate;
#[cfg(feature = "network")]
pub mod infer;
#[cfg(feature = "solver")]
pub mod matrix_files;
#[cfg(feature = "myriad")]
pub mod myriad;
#[cfg(feature = "epiphany")]
pub mod run;
#[cfg(feature = "solver")]
pub mod solve;
#[cfg(feature = "myriad")]
pub mod study;
#[cfg(feature = "sweep")]
pub mod sweep;

use std::{sync::Arc, time::Instant};

use clap::builder::{PossibleValuesParser, TypedValueParser};
use corefield_fabric::{BoxedError, Machine, MachineError, Record};
#[cfg(feature = "epiphany")]
pub use corefield_host::{HostError, HostOptions, run as host};

/// The result of a job, or of a part of one.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a job was refused or failed. If the simulated program went wrong, the record says how.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The machine is unknown or of the wrong family, or one of its parameters makes no sense.
    #[error(transparent)]
    Machine(anyhow::Error),
    /// A program does not compile, assemble or load.
    #[error(transparent)]
    Program(anyhow::Error),
    /// The chip does not have the cores that were asked for.
    #[error(transparent)]
    Cores(anyhow::Error),
    /// The solver found no solution that can be trusted.
    #[cfg(feature = "solver")]
    #[error(transparent)]
    Solver(#[from] corefield_refine::Error),
    /// An option or a file cannot be used, or the simulated program went wrong.
    #[error(transparent)]
    Other(#[from] anyhow::Error),
}

impl Error {
    fn other(error: impl Into<anyhow::Error>) -> Self {
        Self::Other(error.into())
    }
}

impl From<MachineError> for Error {
    fn from(error: MachineError) -> Self {
        Self::Machine(error.into())
    }
}

#[cfg(feature = "epu")]
impl From<corefield_epu::Error> for Error {
    fn from(error: corefield_epu::Error) -> Self {
        match error.kind() {
            corefield_epu::ErrorKind::Machine => Self::Machine(error.into()),
            _ => Self::other(error),
        }
    }
}

/// A job that has started and ended.
#[derive(Debug)]
pub struct Finished<T> {
    /// The account of the run, up to any failure.
    pub record: Record,
    /// What the job made, or why it failed.
    pub result: Result<T>,
}

impl<T> Finished<T> {
    /// Completes `record` with the outcome and the host's time.
    pub fn new(mut record: Record, result: Result<T>, started: Instant) -> Self {
        record.note_result(&result);
        record.wall.seconds = started.elapsed().as_secs_f64();
        Self { record, result }
    }
}

/// What a job has to say while it works.
#[derive(Clone, Copy, Debug)]
pub enum Event<'a> {
    /// The stage with this name has done this fraction of its work.
    Progress(&'a str, f64),
    /// Progress that is worth a line in a log, where no bar can be drawn.
    Milestone(&'a str),
    /// Whole lines for the user, such as a note on an input or a compiler's warnings.
    Message(&'a str),
    /// A warning that the record will also have.
    Warning(&'a str),
}

/// Receives a job's events, on any of the job's threads.
pub type Listener = Arc<dyn Fn(Event) + Send + Sync>;

/// Builds a Myriad, and tells a fault of its machine from one of the options.
#[cfg(any(feature = "myriad", feature = "network"))]
fn build_myriad(
    machine: &Machine,
    options: &corefield_fabric::RunOptions,
) -> Result<corefield_myriad::Myriad> {
    corefield_fabric::Chip::build(machine, options).map_err(|error| {
        match error.downcast::<MachineError>() {
            Ok(error) => Error::from(*error),
            Err(error) => anyhow::anyhow!(error).into(),
        }
    })
}

/// A parser for the names of `choices`.
fn one_of<T: Copy + Send + Sync + 'static>(
    choices: impl IntoIterator<Item = (&'static str, T)>,
) -> impl TypedValueParser<Value = T> {
    let (names, values): (Vec<_>, Vec<_>) = choices.into_iter().unzip();
    PossibleValuesParser::new(names.clone())
        .try_map(move |name| names.iter().position(|it| *it == name).map(|at| values[at]).ok_or(""))
}

/// Refuses a machine whose values make no sense, as a run on it would.
pub fn check_machine(machine: &Machine) -> Result<(), BoxedError> {
    match machine.family() {
        #[cfg(feature = "epiphany")]
        "epiphany" => {
            let mut options = corefield_epiphany::BoardOptions::default();
            options.engine = corefield_epiphany::EngineKind::Interp;
            corefield_epiphany::Board::new(machine, &options)?;
        }
        #[cfg(feature = "epu")]
        "epu" => drop(corefield_epu::Epu::new(machine, &Default::default())?),
        #[cfg(feature = "myriad")]
        "myriad" => drop(corefield_myriad::Myriad::new(machine)?),
        _ => {}
    }
    // No chip reads the host's rates, so none has checked them.
    for key in machine.keys().filter(|key| key.starts_with("host.")) {
        machine.number(key, 0.001..=1e9)?;
    }
    Ok(())
}
