//! Points on a Dask cluster. Dask's client is Python, so `client.py` speaks for us, and the workers
//! run `worker.py`.

use std::{
    env,
    io::{BufRead, BufReader, Write},
    net::Shutdown,
    os::{
        fd::OwnedFd,
        unix::{net::UnixStream, process::CommandExt},
    },
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    sync::mpsc::{self, Receiver, RecvTimeoutError},
    thread,
    time::{Duration, Instant},
};

use corefield_fabric::interrupt;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Job, Site, process::GLANCE};
use crate::{
    error::{Result, SweepError},
    store::{Outcome, Status, Store},
};

const CLIENT: &str = include_str!("client.py");
const WORKER: &str = include_str!("worker.py");
/// How long the client has to withdraw its tasks. The scheduler does so anyway once it has gone.
const GRACE: Duration = Duration::from_secs(3);

/// A line that the client sends.
#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Message {
    Finished(usize, Box<Outcome>),
    /// Every worker that tried this job died.
    Lost(usize),
    Note(String),
    Error(String),
}

#[derive(Clone, Copy)]
pub(crate) enum Client<'a> {
    /// One that is yet to be started, for the scheduler at this address.
    For(&'a str),
    /// One of the user's, at the far end of this channel.
    Given(&'a UnixStream),
}

pub(crate) struct Cluster<'a> {
    pub client: Client<'a>,
    /// The digest of the simulator, if it is one file that can travel like an input.
    pub simulator: Option<&'a str>,
}

/// Runs `jobs`, and hands each outcome to `finished`.
pub(crate) fn run(
    jobs: &[&(String, Job)],
    site: &Site,
    store: &Store,
    cluster: &Cluster,
    finished: impl FnMut(&str, Outcome) -> Result<()>,
) -> Result<()> {
    let address = if let Client::For(address) = cluster.client { address } else { "" };
    let order = json!({
        "address": address,
        "worker": WORKER,
        "simulator": cluster.simulator,
        "version": env!("CARGO_PKG_VERSION"),
        "contents": site.contents.to_string_lossy(),
        "timeout": site.timeout.as_secs_f64(),
        "jobs": jobs.iter().map(|(_, job)| job).collect::<Vec<_>>(),
        "kept": jobs.iter().map(|(key, _)| store.kept(key).display().to_string()).collect::<Vec<_>>(),
    });
    if let Client::Given(channel) = cluster.client {
        return converse(channel, &order, jobs, finished);
    }
    let (channel, far_end) = UnixStream::pair().map_err(SweepError::new)?;
    let mut child = start_client(site, far_end)?;
    let received = converse(&channel, &order, jobs, finished);
    let closed = Instant::now();
    while matches!(child.try_wait(), Ok(None)) && closed.elapsed() < GRACE {
        thread::sleep(GLANCE);
    }
    // Both fail only if it has gone already.
    let _ = child.kill();
    let _ = child.wait();
    received
}

fn start_client(site: &Site, channel: UnixStream) -> Result<Child> {
    let python = python(site.program);
    let mut command = Command::new(&python);
    // In a folder of ours, no file of the user's can pass for a module.
    command.args(["-c", CLIENT]).current_dir(site.scratch).process_group(0);
    command.stdin(OwnedFd::from(channel)).stdout(Stdio::null()).spawn().map_err(|cause| {
        SweepError::new(format!(
            "--scheduler needs Python with Dask, but cannot run {}: {cause}; name one in \
             COREFIELD_PYTHON",
            python.display()
        ))
    })
}

/// Sends the order and takes the outcomes. The client stops when the channel closes, as it also
/// does if this process is killed.
fn converse(
    mut channel: &UnixStream,
    order: &Value,
    jobs: &[&(String, Job)],
    finished: impl FnMut(&str, Outcome) -> Result<()>,
) -> Result<()> {
    let reader = BufReader::new(channel.try_clone().map_err(SweepError::new)?);
    // If the client has died, its silence is reported below.
    let _ = channel.write_all(format!("{order}\n").as_bytes());
    let (sender, lines) = mpsc::channel();
    thread::spawn(move || reader.lines().map_while(Result::ok).try_for_each(|it| sender.send(it)));
    let received = receive(&lines, jobs, finished);
    // This fails only if the client has gone already.
    let _ = channel.shutdown(Shutdown::Both);
    received
}

fn receive(
    lines: &Receiver<String>,
    jobs: &[&(String, Job)],
    mut finished: impl FnMut(&str, Outcome) -> Result<()>,
) -> Result<()> {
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
        let (index, outcome) = match message.map_err(|it| SweepError::at("the Dask client", it))? {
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
