//! Points on a Dask cluster. Its client is Python, so `bridge.py` runs as a child and speaks for us.

use std::{
    env,
    io::{BufRead, BufReader, BufWriter, Write},
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::{Duration, Instant},
};

use corefield_fabric::interrupt;
use serde::Deserialize;
use serde_json::json;

use super::{Job, Site, process::GLANCE};
use crate::{
    error::{Result, SweepError},
    store::{Outcome, Status, Store},
};

const BRIDGE: &str = include_str!("bridge.py");
/// How long the bridge has to withdraw its tasks. The scheduler does so anyway once it has gone.
const GRACE: Duration = Duration::from_secs(3);

/// A line that the bridge prints.
#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Message {
    Finished(usize, Box<Outcome>),
    /// Every worker that tried this job died.
    Lost(usize),
    Note(String),
    Error(String),
}

pub(crate) struct Cluster<'a> {
    pub address: &'a str,
    /// The digest of the simulator, if it is one file that can travel like an input.
    pub simulator: Option<&'a str>,
}

/// Runs `jobs`, and hands each outcome to `finished`.
pub(crate) fn run(
    jobs: &[&(String, Job)],
    site: &Site,
    store: &Store,
    cluster: &Cluster,
    mut finished: impl FnMut(&str, Outcome) -> Result<()>,
) -> Result<()> {
    let python = python(site.program);
    let mut command = Command::new(&python);
    // In a folder of ours, no file of the user's can pass for a module.
    command.args(["-c", BRIDGE]).current_dir(site.scratch).process_group(0);
    let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
    let mut child = child.map_err(|cause| {
        SweepError::new(format!(
            "--scheduler needs Python with Dask, but cannot run {}: {cause}; name one in \
             COREFIELD_PYTHON",
            python.display()
        ))
    })?;
    let (stdin, stdout) = (child.stdin.take(), child.stdout.take());
    // The bridge stops when this closes, as it does if this process is killed.
    let mut lifeline = BufWriter::new(stdin.expect("it was piped"));
    let order = json!({
        "address": cluster.address,
        "simulator": cluster.simulator,
        "version": env!("CARGO_PKG_VERSION"),
        "contents": site.contents.to_string_lossy(),
        "timeout": site.timeout.as_secs_f64(),
        "jobs": jobs.iter().map(|(_, job)| job).collect::<Vec<_>>(),
        "kept": jobs.iter().map(|(key, _)| store.kept(key).display().to_string()).collect::<Vec<_>>(),
    });
    // If the bridge has died, its silence is reported below.
    let _ = writeln!(lifeline, "{order}").and_then(|()| lifeline.flush());
    let (sender, lines) = mpsc::channel();
    thread::spawn(move || {
        let lines = BufReader::new(stdout.expect("it was piped")).lines();
        lines.map_while(Result::ok).try_for_each(|line| sender.send(line))
    });

    let mut receive = || {
        let mut waiting = vec![true; jobs.len()];
        let mut left = jobs.len();
        while left > 0 && !interrupt::requested() {
            let line = match lines.recv_timeout(GLANCE) {
                Ok(line) => line,
                Err(RecvTimeoutError::Timeout) => continue,
                Err(_) => {
                    return Err(SweepError::new("the Dask client ended before the sweep did"));
                }
            };
            let message = serde_json::from_str(&line);
            let (index, outcome) = match message
                .map_err(|it| SweepError::at("the Dask client", it))?
            {
                Message::Finished(index, outcome) => (index, *outcome),
                Message::Lost(index) => {
                    let command = jobs.get(index).map(|(_, job)| job.to_string());
                    let error = "every worker that ran it died".to_owned();
                    (index, Outcome::new(command.unwrap_or_default()).failed(Status::Killed, error))
                }
                Message::Note(note) => {
                    let _ = writeln!(std::io::stderr(), "note: {note}");
                    continue;
                }
                Message::Error(error) => return Err(SweepError::new(error)),
            };
            if waiting.get_mut(index).is_some_and(std::mem::take) {
                finished(&jobs[index].0, outcome)?;
                left -= 1;
            }
        }
        Ok(())
    };
    let received = receive();
    drop(lifeline);
    let closed = Instant::now();
    while matches!(child.try_wait(), Ok(None)) && closed.elapsed() < GRACE {
        thread::sleep(GLANCE);
    }
    // Both fail only if it has gone already.
    let _ = child.kill();
    let _ = child.wait();
    received
}

/// The user's choice, or the one in whose environment `program` is installed, or the usual one.
fn python(program: &Path) -> PathBuf {
    let chosen = env::var_os("COREFIELD_PYTHON").filter(|name| !name.is_empty()).map(PathBuf::from);
    let chosen = chosen.map(|path| match path.components().count() {
        1 => path,
        _ => std::path::absolute(&path).unwrap_or(path),
    });
    let beside = Some(program.with_file_name("python3")).filter(|path| path.is_file());
    chosen.or(beside).unwrap_or_else(|| "python3".into())
}
