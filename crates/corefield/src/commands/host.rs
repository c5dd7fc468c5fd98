//! `corefield host`.

use std::{
    ffi::OsString,
    os::fd::{FromRawFd, OwnedFd, RawFd},
    path::Path,
    process::ExitCode,
};

use corefield_epiphany::BoardOptions;
use corefield_fabric::RunOptions;
use corefield_host::HostOptions;

use super::debug::{self, GdbOption};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    run: RunOptions,
    #[command(flatten)]
    board: BoardOptions,
    #[command(flatten)]
    gdb: GdbOption,
    /// Serve the host program that started this process, on the socket that it has passed down
    #[arg(long, hide = true, value_parser = 3..1024, conflicts_with_all = ["command", "port"])]
    listener: Option<i64>,
    /// The host program (x86-64, i386 or ARM), or a script or shell that runs several, and its
    /// arguments
    #[arg(value_name = "PROGRAM", required_unless_present = "listener", trailing_var_arg = true)]
    command: Vec<OsString>,
}

pub fn run(arguments: Arguments) -> anyhow::Result<ExitCode> {
    let options = HostOptions::new(arguments.run, arguments.board);
    if let Some(port) = arguments.gdb.port {
        return debug::serve_gdb(port, || debug::Session::host(arguments.command, options));
    }
    let Some(fd) = arguments.listener else {
        return Ok(corefield_host::run(&arguments.command, &crate::cli::program()?, &options)?);
    };
    anyhow::ensure!(Path::new(&format!("/dev/fd/{fd}")).exists(), "descriptor {fd} is not open");
    // SAFETY: the descriptor is open, and this process has opened none of its own yet.
    let listener = unsafe { OwnedFd::from_raw_fd(fd as RawFd) };
    Ok(corefield_host::serve(listener, &options)?)
}
