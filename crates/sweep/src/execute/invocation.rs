//! One point's process, in a folder that holds its inputs and nothing else.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    fmt::{self, Display},
    fs::{self, Permissions},
    io,
    os::unix::{fs::PermissionsExt, process::ExitStatusExt},
    path::{Component, Path, PathBuf},
    process::{Command, ExitStatus},
    time::{Duration, Instant},
};

use corefield_fabric::interrupt;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::process::{End, Ended, supervise};
use crate::{
    error::{Context, Result, SweepError},
    plan::copy_hashed,
    store::{PointResult, Status},
};

const RECORD: &str = ".corefield-record.json";
/// Larger inputs are linked, not copied, so a point must not write to them.
const MAX_COPIED_BYTES: u64 = 4 << 20;
const MAX_ERROR_CHARS: usize = 1000;

/// All that decides a point's result, but for the simulator. Its JSON makes the point's key.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Invocation {
    /// One of the inputs, or else `corefield`.
    pub program: Option<String>,
    pub arguments: Vec<String>,
    /// Where among the arguments a further option may go.
    pub options_at: usize,
    /// By relative path, which has `..` only at its start.
    pub files: BTreeMap<String, Input>,
    /// Further files, with their text.
    pub texts: BTreeMap<String, String>,
    /// Whether to keep the files that it writes.
    pub keep: bool,
    /// The digests of the files that the compiler reads by an absolute path, and so not as copies.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub in_place: BTreeMap<String, String>,
    /// The digests of anything else that must change the key.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub marks: Vec<String>,
    /// What saves the calibration that it would make for itself.
    #[serde(skip)]
    pub calibration: Option<Box<Invocation>>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Input {
    /// Absent for a folder.
    pub digest: Option<String>,
    pub executable: bool,
}

/// Where jobs run. Its paths are absolute.
pub(crate) struct Workspace<'a> {
    /// The simulator.
    pub program: &'a Path,
    pub environment: &'a [(OsString, OsString)],
    /// A folder with every input, named by its digest.
    pub contents: &'a Path,
    pub scratch: &'a Path,
    pub timeout: Duration,
}

impl Invocation {
    /// Runs it, unless Ctrl-C comes first, and moves the files to keep into the folder `kept`.
    pub fn run(&self, workspace: &Workspace, kept: &Path) -> Result<Option<PointResult>> {
        match self.run_once(workspace, kept)? {
            // A signal from outside says nothing about the point, so it gets a second try.
            Some(outcome) if outcome.status == Status::Killed => self.run_once(workspace, kept),
            outcome => Ok(outcome),
        }
    }

    fn run_once(&self, workspace: &Workspace, kept: &Path) -> Result<Option<PointResult>> {
        if interrupt::requested() {
            return Ok(None);
        }
        self.check_in_place()?;
        let scratch =
            tempfile::tempdir_in(workspace.scratch).doing("write in", workspace.scratch)?;
        let folder =
            self.stage(workspace, scratch.path()).doing("copy the inputs to", workspace.scratch)?;
        let program =
            self.program.as_ref().map_or(workspace.program.to_owned(), |it| folder.join(it));
        let (before, after) = self.arguments.split_at(self.options_at.min(self.arguments.len()));
        let mut command = Command::new(&program);
        command.args(before).arg(format!("--record={RECORD}")).args(after);
        command.current_dir(&folder).env("TMPDIR", scratch.path());
        command.envs(workspace.environment.iter().cloned());

        let started = Instant::now();
        let mut outcome = PointResult::new(self.to_string());
        let ended = supervise(&mut command, workspace.timeout);
        if let (Err(cause), Some(name)) = (&ended, &self.program) {
            return Ok(Some(outcome.failed(Status::Failed, format!("cannot run {name}: {cause}"))));
        }
        let Ended { end, stdout, stderr } = ended.doing("run", &program)?;
        outcome.seconds = started.elapsed().as_secs_f64();
        let record = fs::read(folder.join(RECORD)).unwrap_or_default();
        outcome.record = serde_json::from_slice(&record).ok().filter(Value::is_object);
        let failure = match end {
            End::Interrupted => return Ok(None),
            End::TimedOut => {
                let limit = workspace.timeout.as_secs_f64();
                outcome.seconds = limit;
                Some((Status::Timeout, format!("still running after the `timeout` of {limit} s")))
            }
            End::Exited(status) => find_failure(status, outcome.record.as_ref(), &stderr),
        };
        // The signal that stops a sweep may have reached the point too.
        if failure.is_some() && interrupt::requested() {
            return Ok(None);
        }
        self.check_in_place()?;
        if self.keep {
            self.move_outputs(&folder, Path::new(""), kept).doing("write", kept)?;
        }
        (outcome.stdout, outcome.stderr) = (stdout, stderr);
        Ok(Some(match failure {
            Some((status, error)) => outcome.failed(status, error),
            None => outcome,
        }))
    }

    /// Refuses to put a result under the key of other contents than it came from.
    fn check_in_place(&self) -> Result<()> {
        let differs = |(path, digest): &(&String, &String)| {
            copy_hashed(Path::new(path), &mut io::sink()).ok().as_ref() != Some(digest)
        };
        // Ctrl-C ends the reading of a file too.
        match self.in_place.iter().find(differs).filter(|_| !interrupt::requested()) {
            Some((path, _)) => Err(SweepError::at(
                path,
                "it is missing, or not what it was when the sweep started; the compiler reads it \
                 by its absolute path, and only a relative one leads to a copy",
            )),
            None => Ok(()),
        }
    }

    /// Fills `scratch` with the inputs, and returns the folder to run in.
    fn stage(&self, workspace: &Workspace, scratch: &Path) -> io::Result<PathBuf> {
        // The folder lies so deep that no input's `..` leads out of `scratch`.
        let climbs = |name: &String| {
            Path::new(name).components().filter(|&part| part == Component::ParentDir).count()
        };
        let depth = 1 + self.files.keys().map(climbs).max().unwrap_or(0);
        let folder = scratch.join("_/".repeat(depth));
        fs::create_dir_all(&folder)?;
        for (name, input) in &self.files {
            let path = folder.join(name);
            let Some(digest) = &input.digest else {
                fs::create_dir_all(&path)?;
                continue;
            };
            fs::create_dir_all(path.parent().unwrap_or(&folder))?;
            let source = workspace.contents.join(digest);
            let is_large = source.metadata()?.len() > MAX_COPIED_BYTES;
            if !is_large || fs::hard_link(&source, &path).is_err() {
                fs::copy(&source, &path)?;
            }
            let mode = match (is_large, input.executable) {
                (true, _) => 0o555,
                (_, true) => 0o755,
                _ => 0o644,
            };
            fs::set_permissions(&path, Permissions::from_mode(mode))?;
        }
        self.texts.iter().try_for_each(|(name, text)| fs::write(folder.join(name), text))?;
        Ok(folder)
    }

    /// Moves the new files under `folder`/`within` to the same place under `kept`.
    fn move_outputs(&self, folder: &Path, within: &Path, kept: &Path) -> io::Result<()> {
        for entry in fs::read_dir(folder.join(within))? {
            let entry = entry?;
            let path = within.join(entry.file_name());
            let name = path.to_string_lossy();
            let is_given = self.files.contains_key(&*name) || self.texts.contains_key(&*name);
            if entry.file_type()?.is_dir() {
                self.move_outputs(folder, &path, kept)?;
            } else if entry.file_type()?.is_file() && !is_given && name != RECORD {
                fs::create_dir_all(kept.join(within))?;
                fs::rename(entry.path(), kept.join(&path))?;
            }
        }
        Ok(())
    }
}

/// As a shell would take it.
impl Display for Invocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let program = self.program.as_deref().unwrap_or("corefield");
        f.write_str(&quoted(program))?;
        self.arguments.iter().try_for_each(|word| write!(f, " {}", quoted(word)))
    }
}

fn quoted(word: &str) -> String {
    let is_plain = |letter: char| letter.is_alphanumeric() || "-_=+.,/@:%".contains(letter);
    match !word.is_empty() && word.chars().all(is_plain) {
        true => word.to_owned(),
        false => format!("'{}'", word.replace('\'', r"'\''")),
    }
}

/// What went wrong, if anything, with a process that ended before its time was up.
fn find_failure(
    status: ExitStatus,
    record: Option<&Value>,
    stderr: &str,
) -> Option<(Status, String)> {
    // corefield tidies up after a signal, and then exits with 128 more than its number. A guest may
    // choose such a status too, but then the run has a whole record.
    let is_whole = record.is_some_and(|record| {
        let mut findings = record["findings"].as_array().into_iter().flatten();
        findings.all(|finding| finding["kind"] != "interrupted")
    });
    let signal = status.signal().or(status.code().filter(|_| !is_whole).map(|code| code - 128));
    if let Some(signal @ (libc::SIGKILL | libc::SIGTERM | libc::SIGINT | libc::SIGHUP)) = signal {
        return Some((Status::Killed, format!("ended from outside, by signal {signal}")));
    }
    let recorded = record.and_then(|record| record["failure"].as_str());
    let recorded = recorded.map(|failure| failure.chars().take(MAX_ERROR_CHARS).collect());
    let error = match (status.success(), record) {
        (true, Some(_)) => recorded?,
        (true, None) => "it wrote no record to the file of --record".to_owned(),
        (false, _) => {
            last_error(stderr).or(recorded).unwrap_or_else(|| format!("it ended with {status}"))
        }
    };
    Some((Status::Failed, error))
}

/// The last message that starts with `error: `, or a panic's or an exception's.
fn last_error(stderr: &str) -> Option<String> {
    let stderr = format!("\n{stderr}");
    let after = |mark: &str| stderr.rsplit_once(mark).map(|(_, rest)| rest);
    let panic = || after(" panicked at ")?.split("\nnote: ").next();
    let exception = || after("\nTraceback ")?.lines().last();
    let message = after("\nerror: ").or_else(panic).or_else(exception)?;
    Some(message.trim().chars().take(MAX_ERROR_CHARS).collect())
}
