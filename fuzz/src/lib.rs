//! What the fuzz targets share.

pub mod debugger;
pub mod epiphany;
pub mod host;

use std::{env, fs, path::PathBuf, process};

/// Writes `bytes` to a file called `name`, in a temporary folder of this process.
pub fn scratch_file(name: &str, bytes: &[u8]) -> PathBuf {
    let folder = env::temp_dir().join(format!("corefield-fuzz-{}", process::id()));
    fs::create_dir_all(&folder).unwrap();
    let path = folder.join(name);
    // Some file systems flush a file that is truncated and written again.
    let _ = fs::remove_file(&path);
    fs::write(&path, bytes).unwrap();
    path
}

/// Text in which no path leads out of the scratch folder.
pub fn without_paths(bytes: &[u8]) -> Vec<u8> {
    bytes.iter().map(|&byte| if byte == b'/' { b'_' } else { byte }).collect()
}
