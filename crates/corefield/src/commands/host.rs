//! `corefield host`.

use std::{
    os::fd::{FromRawFd, OwnedFd, RawFd},
    path::Path,
    process::ExitCode,
};

use corefield_jobs::host::{HostRequest, host};

use super::debug::{self, GdbOption};

#[derive(clap::Args)]
#[command(mut_arg("command", |it| it.required(false).required_unless_present("listener")))]
pub struct Arguments {
    #[command(flatten)]
    request: HostRequest,
    #[command(flatten)]
    gdb: GdbOption,
    /// Serve the host program that started this process, on the socket that it has passed down
    #[arg(long, hide = true, value_parser = 3..1024, conflicts_with_all = ["command", "port"])]
    listener: Option<i64>,
}

pub fn run(Arguments { request, gdb, listener }: Arguments) -> anyhow::Result<ExitCode> {
    let options = request.server_options();
    if let Some(port) = gdb.port {
        return debug::serve_gdb(port, || debug::Session::host(request.command, options));
    }
    let Some(fd) = listener else { return Ok(host(&request, &crate::cli::program()?)?.0) };
    anyhow::ensure!(Path::new(&format!("/dev/fd/{fd}")).exists(), "descriptor {fd} is not open");
    // SAFETY: the descriptor is open, and this process has opened none of its own yet.
    let listener = unsafe { OwnedFd::from_raw_fd(fd as RawFd) };
    Ok(corefield_host::serve(listener, &options)?.0)
}
