//! Points on a Dask cluster. Dask's client is Python, so this module talks to `client.py` over a
//! socket, and the workers run `worker.py`.

use std::{
    collections::HashSet,
    env,
    io::{BufRead, BufReader, ErrorKind, Write},
    os::{
        fd::OwnedFd,
        unix::{net::UnixStream, process::CommandExt},
    },
    path::PathBuf,
    process::{Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use corefield_fabric::interrupt;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Invocation, Workspace, process::POLL_INTERVAL};
use crate::{
    SweepOptions,
    error::{Result, SweepError},
    store::{PointResult, Status, Store},
};

const CLIENT: &str = include_str!("client.py");
const WORKER: &str = include_str!("worker.py");
/// How long the client has to withdraw its tasks. The scheduler does so anyway once it has gone.
const GRACE: Duration = Duration::from_secs(3);

/// A line that the client sends.
#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Message {
    Finished(usize, Box<PointResult>),
    /// Every worker that tried this job died.
    Lost(usize),
    Note(String),
    Error(String),
}

/// The first line for the client. `simulator` is the digest of an executable that workers may use.
pub(crate) fn order(
    jobs: &[&(String, Invocation)],
    workspace: &Workspace,
    store: &Store,
    options: &SweepOptions,
    simulator: Option<&str>,
) -> Value {
    json!({
        "address": options.scheduler,
        "worker": WORKER,
        "simulator": simulator,
        "version": env!("CARGO_PKG_VERSION"),
        "contents": workspace.contents.to_string_lossy(),
        "timeout": workspace.timeout.as_secs_f64(),
        "jobs": jobs.iter().map(|(_, job)| job).collect::<Vec<_>>(),
        "kept": jobs.iter().map(|(key, _)| store.kept(key).display().to_string()).collect::<Vec<_>>(),
    })
}

/// Starts a client as a process, gives `converse` the channel to it, and ends it afterwards.
pub(crate) fn with_own_client(
    workspace: &Workspace,
    converse: impl Fn(&UnixStream) -> Result<()>,
) -> Result<()> {
    let (channel, far_end) = UnixStream::pair().map_err(SweepError::new)?;
    let python = python(workspace);
    // In a folder of ours, no file of the user's can pass for a module.
    let child = (Command::new(&python).args(["-c", CLIENT]).current_dir(workspace.scratch))
        .process_group(0)
        .stdin(OwnedFd::from(far_end))
        .stdout(Stdio::null())
        .spawn();
    let mut child = child.map_err(|cause| {
        let problem = format!("needs Python with Dask, but cannot run {}", python.display());
        SweepError::new(format!("--scheduler {problem}: {cause}; name one in COREFIELD_PYTHON"))
    })?;
    let received = converse(&channel);
    drop(channel);
    let closed = Instant::now();
    while matches!(child.try_wait(), Ok(None)) && closed.elapsed() < GRACE {
        thread::sleep(POLL_INTERVAL);
    }
    // Both fail only if it has gone already.
    let _ = child.kill();
    let _ = child.wait();
    received
}

/// Sends the order, and hands each outcome to `finished`. The client stops when the channel closes,
/// as it also does if this process is killed.
pub(crate) fn converse(
    mut channel: &UnixStream,
    order: &Value,
    jobs: &[&(String, Invocation)],
    note: &dyn Fn(&str),
    finished: &dyn Fn(&str, PointResult) -> Result<()>,
) -> Result<()> {
    channel.set_read_timeout(Some(POLL_INTERVAL)).map_err(SweepError::new)?;
    // If the client has died, its silence is reported below.
    let _ = channel.write_all(format!("{order}\n").as_bytes());
    let (mut reader, mut line) = (BufReader::new(channel), Vec::new());
    let mut waiting: HashSet<usize> = (0..jobs.len()).collect();
    while !waiting.is_empty() && !interrupt::requested() {
        match reader.read_until(b'\n', &mut line) {
            // What has come of the line stays for the next turn.
            Err(error) if error.kind() == ErrorKind::WouldBlock => continue,
            Ok(_) if line.ends_with(b"\n") => {}
            _ => return Err(SweepError::new("the Dask client ended before the sweep did")),
        }
        let message = serde_json::from_slice(&std::mem::take(&mut line));
        let (index, outcome) = match message.map_err(|it| SweepError::at("the Dask client", it))? {
            Message::Finished(index, outcome) => (index, *outcome),
            Message::Lost(index) => {
                let command = jobs.get(index).map(|(_, job)| job.to_string());
                let error = "every worker that ran it died".to_owned();
                (index, PointResult::new(command.unwrap_or_default()).failed(Status::Killed, error))
            }
            Message::Note(text) => {
                note(&text);
                continue;
            }
            Message::Error(error) => return Err(SweepError::new(error)),
        };
        if waiting.remove(&index) {
            finished(&jobs[index].0, outcome)?;
        }
    }
    Ok(())
}

/// The user's choice, or the one in whose environment the simulator is installed, or the usual one.
fn python(Workspace { program, environment, .. }: &Workspace) -> PathBuf {
    let mut variables = environment.iter().cloned().chain(env::vars_os());
    let chosen = variables.find_map(|(name, value)| (name == "COREFIELD_PYTHON").then_some(value));
    let chosen = chosen.filter(|name| !name.is_empty()).map(PathBuf::from);
    let chosen = chosen.map(|path| match path.components().count() {
        1 => path,
        _ => std::path::absolute(&path).unwrap_or(path),
    });
    let beside = Some(program.with_file_name("python3")).filter(|path| path.is_file());
    chosen.or(beside).unwrap_or_else(|| "python3".into())
}
