//! What must not outlive a process that a signal ends: temporary files, and other processes.

use std::{
    fs, io, mem,
    path::{Path, PathBuf},
    sync::{Mutex, MutexGuard, PoisonError},
};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

static PATHS: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

fn paths() -> MutexGuard<'static, Vec<PathBuf>> {
    PATHS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Keeps a temporary file or folder on the list of those to remove.
#[derive(Debug)]
pub(crate) struct CleanupEntry(PathBuf);

impl CleanupEntry {
    /// Lists what `create` makes, with no moment at which it exists unlisted.
    pub fn track<T: AsRef<Path>>(create: impl FnOnce() -> io::Result<T>) -> io::Result<(Self, T)> {
        let mut paths = paths();
        let made = create()?;
        paths.push(made.as_ref().to_owned());
        Ok((Self(made.as_ref().to_owned()), made))
    }
}

impl Drop for CleanupEntry {
    fn drop(&mut self) {
        paths().retain(|path| *path != self.0);
    }
}

/// A temporary folder that is removed when dropped, and also when a signal ends the process.
#[derive(Debug)]
pub struct Scratch {
    folder: TempDir,
    _listed: CleanupEntry,
}

impl Scratch {
    /// Makes an empty folder in the system's place for them.
    pub fn new() -> io::Result<Self> {
        let (_listed, folder) = CleanupEntry::track(|| TempDir::with_prefix("corefield-"))?;
        Ok(Self { folder, _listed })
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}

/// Removes all that is listed. The process must then end, since nothing can be listed any more.
pub(super) fn remove_files() {
    let paths = paths();
    for path in paths.iter() {
        // It may have been renamed or removed a moment ago.
        let _ = fs::remove_file(path).or_else(|_| fs::remove_dir_all(path));
    }
    mem::forget(paths);
}

/// The children of `process`, which is an id or `self`.
pub(super) fn children(process: &str) -> Vec<Pid> {
    let threads = fs::read_dir(format!("/proc/{process}/task")).into_iter().flatten().flatten();
    let lists =
        threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok());
    lists
        .collect::<String>()
        .split_whitespace()
        .filter_map(|id| Pid::from_raw(id.parse().ok()?))
        .collect()
}

/// Asks every process that descends from this one to end, but for the `inherited` children.
pub(super) fn end_descendants(inherited: &[Pid]) {
    // A process may have ended by itself meanwhile.
    let signal = |process, signal| _ = kill_process(process, signal);
    let mut waiting = children("self");
    waiting.retain(|child| !inherited.contains(child));
    while let Some(process) = waiting.pop() {
        // Stopped, it cannot start another while its children are counted.
        signal(process, Signal::STOP);
        waiting.extend(children(&process.as_raw_pid().to_string()));
        signal(process, Signal::TERM);
        signal(process, Signal::CONT);
    }
}
