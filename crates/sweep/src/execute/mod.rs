//! Running points: each as a process, on this machine or on a Dask cluster.

pub(crate) mod dask;
mod invocation;
mod process;

use std::{
    io::{self, BufRead, Write},
    path::{Path, PathBuf},
    thread,
    time::Duration,
};

use corefield_fabric::interrupt;
pub(crate) use invocation::{Input, Invocation, Workspace};
pub use process::stop_on_signals;
pub(crate) use process::supervise;
use serde::Deserialize;

use crate::error::{Result, SweepError};

/// What a cluster's worker asks for; `worker.py` writes it.
#[derive(Deserialize)]
struct Request {
    job: Invocation,
    timeout: f64,
    contents: PathBuf,
    scratch: PathBuf,
    kept: PathBuf,
}

/// A cluster's worker runs this for each point, with `program` as the simulator.
///
/// It reads the point from the first line of standard input and prints the outcome. When standard
/// input closes, the worker has died or been told to stop, and so the point is ended.
pub fn serve_point(program: &Path) -> Result<()> {
    let mut line = String::new();
    io::stdin().lock().read_line(&mut line).map_err(SweepError::new)?;
    let Request { job, timeout, contents, scratch, kept } =
        serde_json::from_str(&line).map_err(|cause| SweepError::at("the point", cause))?;
    thread::spawn(|| {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        interrupt::set(true);
    });
    let timeout = Duration::try_from_secs_f64(timeout).map_err(SweepError::new)?;
    let workspace =
        Workspace { program, environment: &[], contents: &contents, scratch: &scratch, timeout };
    let outcome = job.run(&workspace, &kept)?.ok_or_else(|| SweepError::new("interrupted"))?;
    let json = serde_json::to_vec(&outcome).map_err(SweepError::new)?;
    io::stdout().write_all(&json).map_err(SweepError::new)
}
