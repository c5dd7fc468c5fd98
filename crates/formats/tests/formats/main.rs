//! The readers and writers, through their public interface.

mod csv;
mod files;
mod labels;
mod market;
mod npy;
mod octave;

use std::path::{Path, PathBuf};

use corefield_formats::{Matrix, ReadOptions, Reading, Shape, read_matrix_from};
use tempfile::TempDir;

/// A file with these contents, in a folder that lasts as long as the first value.
fn saved(name: &str, contents: impl AsRef<[u8]>) -> (TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    std::fs::write(&path, contents).unwrap();
    (folder, path)
}

fn read_as(name: &str, contents: impl AsRef<[u8]>, shape: Shape) -> Result<Reading, String> {
    read_with(name, contents, shape, |_| ())
}

fn read_with(
    name: &str,
    contents: impl AsRef<[u8]>,
    shape: Shape,
    adjust: impl FnOnce(&mut ReadOptions),
) -> Result<Reading, String> {
    let mut options = ReadOptions::default();
    options.shape = shape;
    adjust(&mut options);
    read_matrix_from(&mut contents.as_ref(), Path::new(name), &options).map_err(|e| e.to_string())
}

/// A matrix written row by row.
fn matrix<const COLUMNS: usize>(rows: &[[f64; COLUMNS]]) -> Matrix {
    let values = (0..COLUMNS).flat_map(|column| rows.iter().map(move |row| row[column])).collect();
    Matrix::new(rows.len(), COLUMNS, values).unwrap()
}
