//! `corefield run`.

use std::process::ExitCode;

use corefield_fabric::RunOptions;
use corefield_jobs::{
    Finished,
    run::{Exit, RunRequest},
};

use super::debug::{self, GdbOption};
use crate::console;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    request: RunRequest,
    #[command(flatten)]
    gdb: GdbOption,
}

pub fn run(Arguments { request, gdb }: Arguments) -> anyhow::Result<ExitCode> {
    if let Some(port) = gdb.port {
        return debug::serve_gdb(port, || debug::Session::run(&request, None));
    }
    conclude(&request.options, corefield_jobs::run::run(&request, console::listener())?.0)
}

/// Reports a run that has ended, and gives the command's status.
pub fn conclude(options: &RunOptions, finished: Finished<Exit>) -> anyhow::Result<ExitCode> {
    let Exit { status, summary } = console::conclude(options, finished)?;
    console::remark(summary);
    // A status such as 256 must not look like success.
    Ok(ExitCode::from((status as u8).max(u8::from(status != 0))))
}
