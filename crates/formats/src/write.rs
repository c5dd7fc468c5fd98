//! Writing a matrix so that it reads back exactly.

use std::{
    io::{self, BufWriter, Write},
    path::Path,
};

use corefield_fabric::{OutputError, write_file};
use flate2::{Compression, write::GzEncoder};

use crate::{Labels, Matrix, csv, market, npy};

/// A file format for matrices.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// `.mtx` or `.mm`
    MatrixMarket,
    /// `.npy`
    Npy,
    /// `.csv`
    Csv,
    /// `.tsv` or `.txt`: like CSV, with tabs.
    Tsv,
}

impl Format {
    /// What to say of a file name that [`Format::from_path`] does not know.
    pub const NAMING_RULE: &str =
        "the name must end in .mtx, .npy, .csv, .tsv or .txt, with or without .gz";

    /// The format that a file's extension names, in any case and before any `.gz`.
    pub fn from_path(path: &Path) -> Option<Self> {
        let name = path.file_name()?.to_string_lossy().to_lowercase();
        match name.strip_suffix(".gz").unwrap_or(&name).rsplit_once('.')?.1 {
            "mtx" | "mm" => Some(Self::MatrixMarket),
            "npy" => Some(Self::Npy),
            "csv" => Some(Self::Csv),
            "tsv" | "txt" => Some(Self::Tsv),
            _ => None,
        }
    }

    /// Writes `matrix` in this format, with every digit. Only tables hold the `labels`.
    pub fn write(self, out: &mut dyn Write, matrix: &Matrix, labels: &Labels) -> io::Result<()> {
        match self {
            Self::MatrixMarket => market::write(out, matrix),
            Self::Npy => npy::matrix::write(out, matrix),
            Self::Csv => csv::write(out, matrix, labels, b','),
            Self::Tsv => csv::write(out, matrix, labels, b'\t'),
        }
    }
}

/// Writes `matrix`, wholly or not at all, in the format that the extension names. A further `.gz`
/// compresses it.
pub fn write_matrix(path: &Path, matrix: &Matrix, labels: &Labels) -> Result<(), OutputError> {
    write_file(path, |out| {
        let format =
            Format::from_path(path).ok_or_else(|| io::Error::other(Format::NAMING_RULE))?;
        if !path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gz")) {
            return format.write(out, matrix, labels);
        }
        let mut packer = BufWriter::new(GzEncoder::new(out, Compression::default()));
        format.write(&mut packer, matrix, labels)?;
        packer.into_inner().map_err(io::IntoInnerError::into_error)?.finish().map(drop)
    })
}
