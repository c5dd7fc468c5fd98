//! Reading a matrix in whichever format a file has.

use std::{fs::File, io::Read, path::Path};

use crate::{Format, Matrix, ReadError, csv, error::Fault, lines::Lines, market, npy, source};

/// What the caller knows about a file. It settles what a CSV file leaves open.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ReadOptions {
    /// The shape expected. It tells numeric labels from data; another shape is not refused.
    pub shape: Shape,
    /// Whether a comma is always a decimal mark, never a separator.
    pub decimal_comma: bool,
}

/// The shape that a matrix is expected to have.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Shape {
    /// No expectation.
    #[default]
    Any,
    /// As many rows as columns.
    Square,
    /// This many rows.
    Rows(usize),
}

/// A matrix, and how its file was understood.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Reading {
    /// The matrix.
    pub matrix: Matrix,
    /// Choices that the user should hear of, such as a line taken for a header.
    pub notes: Vec<String>,
    /// Whether the file has decimal commas, as its companions then probably do.
    pub decimal_comma: bool,
}

/// Reads a Matrix Market, `.npy` or CSV file, gzipped or not. The contents decide the format.
///
/// A matrix that would not fit in [`available_memory`](crate::available_memory) is refused.
pub fn read_matrix(path: &Path, options: &ReadOptions) -> Result<Reading, ReadError> {
    let mut file = File::open(path).map_err(|error| Fault::from(error).in_file(path))?;
    read_matrix_from(&mut file, path, options)
}

/// Like [`read_matrix`], from a stream. `name` is for messages.
pub fn read_matrix_from(
    input: &mut dyn Read,
    name: &Path,
    options: &ReadOptions,
) -> Result<Reading, ReadError> {
    read(input, Format::from_path(name), options).map_err(|fault| fault.in_file(name))
}

fn read(
    input: &mut dyn Read,
    named: Option<Format>,
    options: &ReadOptions,
) -> Result<Reading, Fault> {
    let plain = |matrix| Reading { matrix, notes: Vec::new(), decimal_comma: false };
    let (start, mut source) = source::peek(source::unpack(input)?, 512)?;
    if let Some(cause) = foreign_format(&start) {
        return Err(Fault::new(cause));
    }
    if start.starts_with(npy::MAGIC) || named == Some(Format::Npy) {
        return npy::matrix::read(&mut source).map(plain);
    }
    let is_utf16 = start.starts_with(b"\xFF\xFE") || start.starts_with(b"\xFE\xFF");
    if start.contains(&0) && !is_utf16 {
        return Err(Fault::new("this is binary data, not Matrix Market, .npy or CSV"));
    }
    let mut lines = Lines::new(source)?;
    let (_, first) = lines.next()?.ok_or_else(|| Fault::new("the file is empty"))?;
    let is_market = market::banner(first).is_some() || named == Some(Format::MatrixMarket);
    lines.put_back();
    if is_market { market::read(&mut lines).map(plain) } else { csv::read(&mut lines, options) }
}

/// What to tell someone whose file is of a kind often mistaken for ours.
fn foreign_format(start: &[u8]) -> Option<&'static str> {
    const PACKED: &str = "this is compressed, but not with gzip; unpack it first";
    const SIGNATURES: [(usize, &[u8], &str); 7] = [
        (0, b"PK\x03\x04", "this is a zip archive, such as .npz or .xlsx; save as .npy or CSV"),
        (257, b"ustar", "this is a tar archive; unpack it and name the matrix file inside"),
        (0, b"MATLAB ", "this is a MATLAB file; save the matrix with writematrix"),
        (0, b"\x89HDF", "this is an HDF5 file; save the matrix as .npy"),
        (4, b"1AY&SY", PACKED),
        (0, b"\xFD7zXZ", PACKED),
        (0, b"\x28\xB5\x2F\xFD", PACKED),
    ];
    let found = SIGNATURES.iter().find(|(offset, signature, _)| {
        start.get(*offset..).is_some_and(|rest| rest.starts_with(signature))
    });
    found.filter(|_| !start.starts_with(npy::MAGIC)).map(|entry| entry.2)
}
