//! Starts a run under the debugger, and keeps its exit status.

use std::{
    ffi::OsString,
    process::ExitCode,
    sync::{Arc, mpsc},
};

use anyhow::ensure;
use corefield_debug::{Debugger, Error};
use corefield_epiphany::BoardOptions;
use corefield_fabric::report_error;
use corefield_host::{HostOptions, run_monitored};
use corefield_jobs::run::{RunRequest, Setup};

use crate::{commands::run::conclude, console};

pub struct Session {
    pub debugger: Debugger,
    /// Gives a status each time that the run comes to an end.
    pub statuses: mpsc::Receiver<ExitCode>,
}

fn check(options: &BoardOptions) -> anyhow::Result<()> {
    ensure!(!options.trace_instructions, "--trace-instructions cannot be used with the debugger");
    Ok(())
}

impl Session {
    /// The guests read `input`, if there is one, in place of standard input.
    pub fn run(request: &RunRequest, input: Option<Vec<u8>>) -> anyhow::Result<Self> {
        check(&request.board)?;
        let setup = Arc::new(Setup::new(request, console::listener())?);
        let ((sender, statuses), options) = (mpsc::channel(), request.options.clone());
        let for_loading = Arc::clone(&setup);
        let load = move || {
            let mut board = for_loading.empty_board()?;
            for_loading.start_on(&mut board)?;
            input.iter().for_each(|bytes| board.set_input(bytes));
            Ok(board)
        };
        let debugger = Debugger::run(load, options.max_cycles, move |board, outcome| {
            let status = conclude(&options, setup.finish(board, outcome));
            // An editor has no use for the status.
            let _ = sender.send(status.unwrap_or_else(report_error));
        })?;
        Ok(Self { debugger, statuses })
    }

    pub fn host(command: Vec<OsString>, options: HostOptions) -> anyhow::Result<Self> {
        check(&options.board)?;
        let ((sender, statuses), corefield) = (mpsc::channel(), crate::cli::program()?);
        let debugger = Debugger::host(move |monitor, has_ended| {
            let ended = run_monitored(&command, &corefield, &options, Some(monitor));
            let (status, _) = ended.map_err(Error::new)?;
            if has_ended() {
                let _ = sender.send(status);
            }
            Ok(())
        })?;
        Ok(Self { debugger, statuses })
    }
}
