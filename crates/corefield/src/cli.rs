//! The `corefield` command line.

use std::{env, ffi::OsString, io, path::PathBuf, process::ExitCode, sync::OnceLock};

use clap::{ArgMatches, CommandFactory, FromArgMatches};
use corefield_fabric::{RunOptions, guard_files};

use crate::commands::Command;

static PROGRAM: OnceLock<PathBuf> = OnceLock::new();

/// Names the executable that runs this command line, where that is not this process's own, as in
/// Python. Sweeps and host programs start it. Only the first call counts.
pub fn set_program(path: PathBuf) {
    PROGRAM.get_or_init(|| path);
}

/// The executable that runs this command line.
pub fn program() -> io::Result<PathBuf> {
    PROGRAM.get().cloned().map_or_else(env::current_exe, Ok)
}

/// Every subcommand and option.
pub fn grammar() -> clap::Command {
    Command::command()
}

/// Runs the command line `words`, of which the first is the program's name.
pub fn main(words: impl IntoIterator<Item = OsString>) -> ExitCode {
    let mut grammar = grammar();
    let matches = grammar.try_get_matches_from_mut(words).unwrap_or_else(|error| error.exit());
    let command = Command::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let run = || {
        guard_files();
        claim_common_outputs(&grammar, &matches)?;
        command.run()
    };
    corefield_fabric::interrupt::guard(|| run().unwrap_or_else(fail))
}

/// Claims the record, the page and the trace, for every subcommand that has the common options.
fn claim_common_outputs(grammar: &clap::Command, matches: &ArgMatches) -> anyhow::Result<()> {
    if grammar.get_groups().any(|group| group.get_id() == "RunOptions") {
        RunOptions::from_arg_matches(matches)?.claim_outputs()?;
    }
    let Some((name, matches)) = matches.subcommand() else { return Ok(()) };
    grammar.find_subcommand(name).map_or(Ok(()), |grammar| claim_common_outputs(grammar, matches))
}

fn fail(error: anyhow::Error) -> ExitCode {
    let cause = error.downcast_ref::<io::Error>();
    let is_closed_pipe = cause.is_some_and(|cause| cause.kind() == io::ErrorKind::BrokenPipe);
    #[cfg(feature = "epiphany")]
    let is_closed_pipe =
        is_closed_pipe || error.downcast_ref().is_some_and(corefield_debug::Error::is_closed_pipe);
    // Whoever read the output has seen enough. This is the status of a process that SIGPIPE ends.
    if is_closed_pipe { ExitCode::from(141) } else { corefield_fabric::report_error(error) }
}
