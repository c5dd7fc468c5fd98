//! Runs e-hal host programs against a simulated Parallella board.
//!
//! The host program is a process of its own, linked with the SDK's thin e-hal library. It maps the
//! board's memory, and sends each call over a socket to the simulator in this process. Simulated
//! time passes only during its calls and sleeps, and while it is found to spin on a mapped pointer,
//! so a run repeats exactly. Beside a host with threads, the cores run freely.

mod board;
mod calls;
mod error;
mod hdf;
mod latency;
mod notices;
mod pointers;
mod polls;
mod program;
mod protocol;
mod regions;
mod run_log;
mod session;
mod socket;
mod waits;

use std::{ffi::OsString, ops::Range, os::fd::OwnedFd, path::Path, process::ExitCode};

use corefield_debug_target::Monitor;
use corefield_epiphany::BoardOptions;
use corefield_fabric::{Record, RunOptions};
use corefield_sdk::Sdk;

pub use error::HostError;

use program::HostProgram;
use session::Session;
use socket::Socket;

/// The board that host programs will find.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct HostOptions {
    /// Without a machine here, the first host's HDF file chooses one.
    pub run: RunOptions,
    /// How the chip is simulated.
    pub board: BoardOptions,
    /// The cycles that a profile covers, if not all.
    pub profiled_cycles: Option<Range<u64>>,
}

impl HostOptions {
    /// Options made of these two parts.
    pub fn new(run: RunOptions, board: BoardOptions) -> Self {
        Self { run, board, profiled_cycles: None }
    }
}

/// Runs `command`, a program and its arguments, and returns its exit status and the record.
///
/// It and every program that it starts share one board. `corefield` is the path of the command
/// line, for the SDK's tools. From here on this process leaves Ctrl-C to the host program.
pub fn run(
    command: &[OsString],
    corefield: &Path,
    options: &HostOptions,
) -> Result<(ExitCode, Record), HostError> {
    run_monitored(command, corefield, options, None)
}

/// [`run`], with any debugger's `monitor` on the board. Ctrl-C is then the debugger's.
#[doc(hidden)]
pub fn run_monitored(
    command: &[OsString],
    corefield: &Path,
    options: &HostOptions,
    monitor: Option<Box<dyn Monitor>>,
) -> Result<(ExitCode, Record), HostError> {
    let sdk = Sdk::locate().map_err(HostError::plain)?;
    let (listener, name) = Socket::listen()?;
    let session = Session::new(listener, options)?;
    let program = HostProgram::start(command, &sdk, corefield, &name, monitor.is_some())?;
    session.serve(Some(program), monitor)
}

/// Serves a host program that was started directly, and that has made `listener` for the purpose.
/// Returns when that program ends.
pub fn serve(listener: OwnedFd, options: &HostOptions) -> Result<(ExitCode, Record), HostError> {
    Session::new(Socket(listener), options)?.serve(None, None)
}
