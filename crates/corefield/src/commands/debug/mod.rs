//! `corefield debug`.

mod editor;
mod gdb;
mod session;

use std::{
    fs::File,
    io::{self, IsTerminal, Read},
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, ensure};
use corefield_debug::terminal;
use corefield_fabric::{decode_text, open_input};
use corefield_host::HostOptions;
use corefield_jobs::run::RunRequest;
pub use gdb::{GdbOption, serve as serve_gdb};
pub use session::Session;

/// The largest file of commands or of the guests' input.
const MAX_FILE_BYTES: u64 = 64 << 20;

#[derive(clap::Args)]
#[command(mut_arg("programs", |it| it.required(false).required_unless_present_any(["host", "dap"])))]
// Changing an argument moves it to the end, where this one must be.
#[command(mut_arg("arguments", |it| it))]
pub struct Arguments {
    /// Debug the cores under the e-hal host program that follows `--`
    #[arg(long, requires = "arguments", conflicts_with_all = ["programs", "cores", "cflags", "input"])]
    host: bool,
    /// Carry out the commands in this file, and then leave
    #[arg(long, short = 'x', value_name = "FILE")]
    commands: Option<PathBuf>,
    /// Give the program this file as its standard input
    #[arg(long, value_name = "FILE")]
    input: Option<PathBuf>,
    /// Serve an editor, with the Debug Adapter Protocol on standard input and output
    #[arg(long, exclusive = true)]
    dap: bool,
    #[command(flatten)]
    request: RunRequest,
}

impl Arguments {
    fn start(&self) -> anyhow::Result<Session> {
        let RunRequest { options, board, arguments, .. } = &self.request;
        // An editor's options have not come through the command line.
        options.claim_outputs()?;
        if self.host {
            let options = HostOptions::new(options.clone(), board.clone());
            return Session::host(arguments.clone(), options);
        }
        Session::run(&self.request, self.input.as_deref().map(read).transpose()?)
    }
}

fn read(path: &Path) -> anyhow::Result<Vec<u8>> {
    let (mut bytes, name) = (Vec::new(), path.display());
    let read = |file: File| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes);
    let len = open_input(path).and_then(read).with_context(|| name.to_string())?;
    ensure!(len as u64 <= MAX_FILE_BYTES, "{name}: the most is 64 MiB");
    Ok(bytes)
}

pub fn run(arguments: Arguments) -> anyhow::Result<ExitCode> {
    if arguments.dap {
        return editor::serve();
    }
    let script = arguments.commands.as_deref().map(read).transpose()?;
    let Session { debugger, statuses } = arguments.start()?;
    let all_succeeded = match script {
        Some(bytes) => terminal::serve(debugger, decode_text(&bytes).as_bytes(), io::stdout())?,
        None if io::stdin().is_terminal() => terminal::interact(debugger).and(Ok(true))?,
        // Not through `Stdin`, which a guest that reads would wait on for ever.
        None => {
            let input = File::from(std::os::fd::AsFd::as_fd(&io::stdin()).try_clone_to_owned()?);
            terminal::serve(debugger, io::BufReader::new(input), io::stdout())?
        }
    };
    let status = statuses.try_iter().last().unwrap_or(ExitCode::SUCCESS);
    Ok(if all_succeeded { status } else { ExitCode::FAILURE })
}
