//! `corefield host`.

use std::{
    ffi::OsString,
    ops::Range,
    os::fd::{FromRawFd, OwnedFd, RawFd},
    path::Path,
    process::ExitCode,
};

use corefield_epiphany::BoardOptions;
use corefield_fabric::RunOptions;
use corefield_jobs::{HostOptions, host};

use super::debug::{self, GdbOption};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    run: RunOptions,
    #[command(flatten)]
    board: BoardOptions,
    #[command(flatten)]
    gdb: GdbOption,
    /// Profile only these cycles, such as 30000000..45000000; either end may be left out
    #[arg(long, value_name = "FROM..TO", value_parser = parse_cycles)]
    profile_cycles: Option<Range<u64>>,
    /// Serve the host program that started this process, on the socket that it has passed down
    #[arg(long, hide = true, value_parser = 3..1024, conflicts_with_all = ["command", "port"])]
    listener: Option<i64>,
    /// The host program (x86-64, i386 or ARM), or a script or shell that runs several, and its
    /// arguments
    #[arg(value_name = "PROGRAM", required_unless_present = "listener", trailing_var_arg = true)]
    command: Vec<OsString>,
}

fn parse_cycles(text: &str) -> Result<Range<u64>, &'static str> {
    let end = |digits: &str, open| if digits.is_empty() { Some(open) } else { digits.parse().ok() };
    let range =
        text.split_once("..").and_then(|(from, to)| Some(end(from, 0)?..end(to, u64::MAX)?));
    range.filter(|range| !range.is_empty()).ok_or("give a cycle and a later one, as in 1000..5000")
}

pub fn run(arguments: Arguments) -> anyhow::Result<ExitCode> {
    let mut options = HostOptions::new(arguments.run, arguments.board);
    options.run.profile |= arguments.profile_cycles.is_some() && !options.run.profiles();
    options.profiled_cycles = arguments.profile_cycles;
    if let Some(port) = arguments.gdb.port {
        return debug::serve_gdb(port, || debug::Session::host(arguments.command, options));
    }
    let Some(fd) = arguments.listener else {
        return Ok(host(&arguments.command, &crate::cli::program()?, &options)?.0);
    };
    anyhow::ensure!(Path::new(&format!("/dev/fd/{fd}")).exists(), "descriptor {fd} is not open");
    // SAFETY: the descriptor is open, and this process has opened none of its own yet.
    let listener = unsafe { OwnedFd::from_raw_fd(fd as RawFd) };
    Ok(corefield_host::serve(listener, &options)?.0)
}
