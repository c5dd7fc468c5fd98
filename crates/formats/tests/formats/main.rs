//! The readers and writers, through their public interface.

mod npy;

use std::path::PathBuf;

use tempfile::TempDir;

/// A file with these contents, in a folder that lasts as long as the first value.
fn saved(name: &str, contents: impl AsRef<[u8]>) -> (TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    std::fs::write(&path, contents).unwrap();
    (folder, path)
}
