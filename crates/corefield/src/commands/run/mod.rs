//! `corefield run`: Epiphany programs, loaded and started as one work group.

pub mod compile;
mod placement;
mod plan;

use std::{ffi::OsString, path::PathBuf, process::ExitCode};

use corefield_epiphany::BoardOptions;
use corefield_fabric::RunOptions;
use placement::{Cores, parse_cores};
pub use plan::Plan;

use super::debug::{self, GdbOption};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    workload: Workload,
    #[command(flatten)]
    gdb: GdbOption,
}

/// What to run, and on what. `debug` takes the same.
#[derive(clap::Args)]
pub struct Workload {
    /// An ELF, SREC, assembly, C or C++ file. With @ROW,COL, each runs on that core
    #[arg(required = true, value_name = "PROGRAM[@ROW,COL]")]
    programs: Vec<PathBuf>,
    /// Run the program on every core, or on a rectangle of them [default: 1x1]
    #[arg(long, value_name = "all|RxC", value_parser = parse_cores)]
    cores: Option<Cores>,
    /// Further options for compiling C or C++, after "-O2 -g"
    #[arg(long, value_name = "FLAGS", allow_hyphen_values = true)]
    cflags: Option<String>,
    #[command(flatten)]
    pub options: RunOptions,
    #[command(flatten)]
    pub board: BoardOptions,
    /// The program's own arguments
    #[arg(last = true, value_name = "ARGS")]
    pub guest: Vec<OsString>,
}

pub fn run(arguments: Arguments) -> anyhow::Result<ExitCode> {
    let plan = Plan::new(&arguments.workload)?;
    if let Some(port) = arguments.gdb.port {
        return debug::serve_gdb(port, || debug::Session::run(plan, None));
    }
    let mut board = plan.load()?;
    let outcome = board.run(plan.max_cycles());
    plan.finish(&mut board, outcome)
}
