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
    #[cfg(feature = "myriad")]
    #[command(flatten)]
    myriad: corefield_jobs::myriad::ProgramOptions,
}

pub fn run(arguments: Arguments) -> anyhow::Result<ExitCode> {
    #[cfg(feature = "myriad")]
    if let Some(request) = for_myriad(&arguments)? {
        return super::run_myriad::run(&request);
    }
    let Arguments { request, gdb, .. } = arguments;
    if let Some(port) = gdb.port {
        return debug::serve_gdb(port, || debug::Session::run(&request, None));
    }
    conclude(&request.options, corefield_jobs::run::run(&request, console::listener())?.0)
}

/// The request for a Myriad, if the machine is one. Either chip refuses the options of the other.
#[cfg(feature = "myriad")]
fn for_myriad(
    Arguments { request, gdb, myriad }: &Arguments,
) -> anyhow::Result<Option<corefield_jobs::myriad::ProgramRequest>> {
    use anyhow::{bail, ensure};
    use corefield_epiphany::{BoardOptions, EngineKind};
    use corefield_jobs::{
        myriad::{Engine, ProgramRequest},
        run::ProgramSource,
    };

    let RunRequest { programs, cores, cflags, options, board, arguments, .. } = request;
    let machine = options.machine.as_deref().map(corefield_fabric::Machine::load).transpose()?;
    let Some(machine) = machine.filter(|machine| machine.family() == "myriad") else {
        let own =
            [("--main-on", myriad.main_on.is_some()), ("--listing", myriad.listing.is_some())];
        for (option, is_given) in own {
            ensure!(!is_given, "{option} is for a Myriad; add --machine myriad1 or myriad2");
        }
        return Ok(None);
    };
    let name = machine.name();
    for (option, is_given, advice) in [
        ("--cores", cores.is_some(), "; on a Myriad, `main` starts the SHAVEs"),
        ("--gdb", gdb.port.is_some(), ""),
        ("--symbols", !board.symbols.is_empty(), ""),
        ("--jit-threshold", board.jit_threshold != BoardOptions::default().jit_threshold, ""),
        ("--trace-instructions", board.trace_instructions, "; see --listing and --trace"),
    ] {
        ensure!(!is_given, "{option} is only for an Epiphany, and {name} is a Myriad{advice}");
    }
    let path = |program: &ProgramSource| match program {
        ProgramSource::File(path, None) => Ok(path.clone()),
        _ => bail!("@ROW,COL is only for an Epiphany, and {name} is a Myriad"),
    };
    Ok(Some(ProgramRequest {
        programs: programs.iter().map(path).collect::<Result<_, _>>()?,
        cflags: cflags.clone(),
        options: options.clone(),
        myriad: myriad.clone(),
        engine: if board.engine == EngineKind::Interp { Engine::Interp } else { Engine::Jit },
        dirs: board.dirs.clone(),
        arguments: arguments.clone(),
        captured_input: None,
    }))
}

/// Reports a run that has ended, and gives the command's status.
pub fn conclude(options: &RunOptions, finished: Finished<Exit>) -> anyhow::Result<ExitCode> {
    let Exit { status, summary } = console::conclude(options, finished)?;
    console::remark(summary);
    Ok(console::exit_code(status))
}
