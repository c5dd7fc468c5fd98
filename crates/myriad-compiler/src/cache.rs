//! The folder that keeps headers and compiled library code between runs.
//!
//! An entry's name holds a digest of all that it depends on, and it appears by one rename. So an
//! entry never changes, and runs that make the same one at once do each other no harm.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use sha2::{Digest, Sha256};

use crate::Error;

/// A short name that stands for all of these texts.
pub(crate) fn digest<'a>(texts: impl IntoIterator<Item = &'a str>) -> String {
    let mut hasher = Sha256::new();
    for text in texts {
        hasher.update(text.len().to_le_bytes());
        hasher.update(text);
    }
    format!("{:.24x}", hasher.finalize())
}

pub(crate) struct Cache {
    pub root: PathBuf,
}

impl Cache {
    /// `$COREFIELD_C_CACHE`, or else `corefield/c` in the user's cache folder.
    pub fn open() -> Result<Self, Error> {
        let chosen = std::env::var_os("COREFIELD_C_CACHE").filter(|path| !path.is_empty());
        let usual = || Some(corefield_sdk::user_cache()?.join("corefield/c"));
        let root = chosen.map(PathBuf::from).or_else(usual).ok_or_else(|| {
            Error::Setup("there is no home folder; set COREFIELD_C_CACHE to a folder".into())
        })?;
        let created = fs::create_dir_all(&root).and_then(|()| root.canonicalize());
        Ok(Self { root: created.map_err(|cause| unwritable(&root, &cause))? })
    }

    /// The folder of that name, which `fill` fills if it is new.
    pub fn folder(
        &self,
        name: &str,
        fill: impl FnOnce(&Path) -> Result<(), Error>,
    ) -> Result<PathBuf, Error> {
        let folder = self.root.join(name);
        if !folder.exists() {
            let failed = |cause| unwritable(&folder, &cause);
            let draft = tempfile::tempdir_in(&self.root).map_err(failed)?;
            fill(draft.path())?;
            if let Err(cause) = fs::rename(draft.path(), &folder)
                && !folder.exists()
            {
                return Err(failed(cause));
            }
        }
        Ok(folder)
    }

    /// The text of the file of that name, which `make` gives if it is new.
    pub fn text(
        &self,
        name: &str,
        make: impl FnOnce() -> Result<String, Error>,
    ) -> Result<String, Error> {
        let path = self.root.join(name);
        fs::read_to_string(&path).or_else(|_| {
            let text = make()?;
            let stored = tempfile::NamedTempFile::new_in(&self.root).and_then(|draft| {
                fs::write(&draft, &text)?;
                draft.as_file().sync_data()?;
                Ok(draft.persist(&path)?)
            });
            stored.map(|_| text).map_err(|cause| unwritable(&path, &cause))
        })
    }
}

pub(crate) fn unwritable(path: &Path, cause: &io::Error) -> Error {
    let advice = "COREFIELD_C_CACHE can name another folder";
    Error::Setup(format!("cannot write {}: {cause}; {advice}", path.display()))
}
