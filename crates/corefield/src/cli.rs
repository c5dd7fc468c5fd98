//! The `corefield` command line.

use std::{ffi::OsString, io, process::ExitCode};

use clap::Parser;

use crate::commands;

/// A fast, deterministic simulator and SDK for many-core chips with scratchpads and DMA
#[derive(Parser)]
#[command(name = "corefield", version)]
struct Arguments {
    #[command(subcommand)]
    command: commands::Command,
}

/// Runs the command line `words`, of which the first is the program's name.
pub fn main(words: impl IntoIterator<Item = OsString>) -> ExitCode {
    Arguments::parse_from(words).command.run().unwrap_or_else(|error| {
        match error.downcast_ref::<io::Error>() {
            // Whoever read the output has seen enough. This is the status of a process that SIGPIPE ends.
            Some(cause) if cause.kind() == io::ErrorKind::BrokenPipe => ExitCode::from(141),
            _ => corefield_fabric::report_error(error),
        }
    })
}
