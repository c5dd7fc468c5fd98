//! The `corefield` command line.

mod commands;

use std::process::ExitCode;

use clap::Parser;

/// A fast, deterministic simulator and SDK for many-core chips with scratchpads and DMA
#[derive(Parser)]
#[command(name = "corefield", version)]
struct Arguments {
    #[command(subcommand)]
    command: commands::Command,
}

fn main() -> ExitCode {
    Arguments::parse().command.run().unwrap_or_else(corefield_fabric::report_error)
}
