//! The files of the repository's `sdk/` folder.

use std::{fs, path::Path};

use crate::{Result, error::Context};

include!(concat!(env!("OUT_DIR"), "/files.rs"));

/// Writes them all under `folder`.
pub(crate) fn extract(folder: &Path) -> Result<()> {
    for (name, contents) in FILES {
        let path = folder.join(name);
        fs::create_dir_all(path.parent().unwrap_or(folder)).at("create", &path)?;
        fs::write(&path, contents).at("write", &path)?;
    }
    Ok(())
}
