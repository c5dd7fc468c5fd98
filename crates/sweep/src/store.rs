//! The results' folder: a file for each point that has finished, named by its key.

use std::{
    fs::{self, File, TryLockError},
    io::{self, Write},
    path::{self, Path, PathBuf},
};

use corefield_fabric::write_file;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::error::{Context, Result, SweepError};

/// The version of a stored point, and of the tables' columns.
pub(crate) const FORMAT: u64 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Status {
    Ok,
    Failed,
    Timeout,
    /// By a signal from outside, so it says nothing about the point.
    Killed,
}

/// How a point ended.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct PointResult {
    format: u64,
    pub command: String,
    pub status: Status,
    pub error: Option<String>,
    /// Host time. After a timeout, that limit.
    pub seconds: f64,
    pub record: Option<Value>,
    pub stdout: String,
    pub stderr: String,
}

impl PointResult {
    pub fn new(command: String) -> Self {
        let (error, seconds, record, stdout, stderr) = Default::default();
        Self { format: FORMAT, command, status: Status::Ok, error, seconds, record, stdout, stderr }
    }

    pub fn failed(self, status: Status, error: String) -> Self {
        Self { status, error: Some(error), ..self }
    }
}

/// An open results' folder, which no other sweep can use meanwhile.
pub(crate) struct Store {
    folder: PathBuf,
    _lock: File,
}

impl Store {
    pub fn open(folder: &Path) -> Result<Self> {
        let points = folder.join("points");
        fs::create_dir_all(&points).doing("create", &points)?;
        let path = points.join(".lock");
        let lock = File::create(&path).doing("create", &path)?;
        // Some network file systems have no locks. Each result is still written whole.
        if let Err(TryLockError::WouldBlock) = lock.try_lock() {
            return Err(SweepError::at(folder.display(), "another sweep is running in it"));
        }
        let store = Self { folder: path::absolute(folder).doing("find", folder)?, _lock: lock };
        // What cannot be deleted only takes space.
        let _ = fs::remove_dir_all(store.scratch());
        Ok(store)
    }

    /// A folder for work in progress. What a killed sweep leaves there, the next deletes.
    pub fn scratch(&self) -> PathBuf {
        self.folder.join("points/.scratch")
    }

    /// The folder for the files that a point writes.
    pub fn kept(&self, key: &str) -> PathBuf {
        self.folder.join("points").join(key)
    }

    /// The stored outcome. A damaged file counts as none.
    pub fn load(&self, key: &str) -> Result<Option<PointResult>> {
        let path = self.kept(key).with_extension("json");
        let bytes = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            bytes => bytes.doing("read", &path)?,
        };
        let stored: Value = serde_json::from_slice(&bytes).unwrap_or_default();
        if stored["format"].as_u64() > Some(FORMAT) {
            let problem = format!("this corefield reads results of format {FORMAT}");
            return Err(SweepError::at(path.display(), problem));
        }
        Ok(serde_json::from_value(stored).ok())
    }

    pub fn save(&self, key: &str, outcome: &PointResult) -> Result<()> {
        let fill = |out: &mut dyn Write| {
            serde_json::to_writer_pretty(&mut *out, outcome)?;
            writeln!(out)
        };
        write_file(&self.kept(key).with_extension("json"), fill).map_err(SweepError::new)
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(self.scratch());
    }
}
