//! The simulator's own code, which is part of each point's key.

use std::{
    env, fs, io,
    path::{Path, PathBuf},
    sync::OnceLock,
    time::SystemTime,
};

use super::copy_hashed;
use crate::error::{Context, Result, SweepError};

/// The file that this code was loaded from: the executable, or Python's extension module.
pub(crate) struct Code {
    pub path: PathBuf,
    pub digest: String,
    modified: SystemTime,
}

impl Code {
    pub fn own() -> Result<&'static Self> {
        static OWN: OnceLock<Code> = OnceLock::new();
        if let Some(code) = OWN.get() {
            return Ok(code);
        }
        let path = loaded_from().doing("find", Path::new("this program"))?;
        let modified = path.metadata().and_then(|it| it.modified()).doing("read", &path)?;
        let digest = copy_hashed(&path, &mut io::sink()).doing("read", &path)?;
        Ok(OWN.get_or_init(|| Self { path, digest, modified }))
    }

    /// Refuses to go on after a rebuild or an upgrade, whose results would get this build's keys.
    pub fn check_unchanged(&self) -> Result<()> {
        if self.path.metadata().and_then(|it| it.modified()).is_ok_and(|now| now == self.modified) {
            return Ok(());
        }
        Err(SweepError::at(
            self.path.display(),
            "it was replaced during the sweep; run it again, in a new process",
        ))
    }
}

fn loaded_from() -> io::Result<PathBuf> {
    let here = loaded_from as *const () as usize;
    let holds_this = |line: &str| {
        let (start, end) = line.split(' ').next()?.split_once('-')?;
        let [start, end] = [start, end].map(|address| usize::from_str_radix(address, 16).ok());
        (start?..end?).contains(&here).then(|| Some(line[line.find('/')?..].into()))?
    };
    let maps = fs::read("/proc/self/maps")?;
    let found = String::from_utf8_lossy(&maps).lines().find_map(holds_this);
    found.map_or_else(env::current_exe, Ok)
}
