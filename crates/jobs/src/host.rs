//! Runs an e-hal host program against a simulated Parallella board.

use std::{ffi::OsString, ops::Range, path::Path, process::ExitCode};

use corefield_epiphany::BoardOptions;
use corefield_fabric::{Record, RunOptions};
use corefield_host::HostOptions;

use crate::{Error, Result};

/// A host program, and the board that it will find.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct HostRequest {
    /// The machine, and the other common options.
    #[command(flatten)]
    pub options: RunOptions,
    /// How the board is simulated.
    #[command(flatten)]
    pub board: BoardOptions,
    /// Profile only these cycles, such as 30000000..45000000; either end may be left out
    #[arg(long, value_name = "FROM..TO", value_parser = parse_cycles)]
    pub profile_cycles: Option<Range<u64>>,
    /// The host program (x86-64, i386 or ARM), or a script or shell that runs several, and its
    /// arguments
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    pub command: Vec<OsString>,
}

fn parse_cycles(text: &str) -> Result<Range<u64>, &'static str> {
    let end = |digits: &str, open| if digits.is_empty() { Some(open) } else { digits.parse().ok() };
    let range =
        text.split_once("..").and_then(|(from, to)| Some(end(from, 0)?..end(to, u64::MAX)?));
    range.filter(|range| !range.is_empty()).ok_or("give a cycle and a later one, as in 1000..5000")
}

impl HostRequest {
    /// The options for the server of the board.
    pub fn server_options(&self) -> HostOptions {
        let mut options = HostOptions::new(self.options.clone(), self.board.clone());
        options.run.profile |= self.profile_cycles.is_some() && !options.run.profiles();
        options.profiled_cycles.clone_from(&self.profile_cycles);
        options
    }
}

/// Runs the host program to its end, and returns its status and the record. `corefield` is the
/// command line's executable, which the SDK's tools start.
///
/// Unlike the other jobs, this one prints its own messages and writes its own record and page. It
/// shares the terminal with the host program, which may wait for those files as it exits.
pub fn host(request: &HostRequest, corefield: &Path) -> Result<(ExitCode, Record)> {
    corefield_host::run(&request.command, corefield, &request.server_options())
        .map_err(Error::other)
}
