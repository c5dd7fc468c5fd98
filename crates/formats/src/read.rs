//! Reading a matrix in whichever format a file has.

use std::{io::Read, path::Path};

use corefield_fabric::open_input;

use crate::{
    DecimalMark, Format, Labels, Matrix, Precision, ReadError, csv, error::Fault, labels,
    lines::Lines, market, matlab, memory, npy, npz, octave, precision, source,
};

/// What the caller knows about a file. It settles what the file leaves open.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ReadOptions {
    /// The shape expected. It tells numeric labels from data; another shape is not refused.
    pub shape: Shape,
    /// The number of columns, for a table that can be read with several.
    pub columns: Option<usize>,
    /// The decimal mark, for a table that can be read with either.
    pub decimal_mark: Option<DecimalMark>,
    /// The array to read from a file that holds several.
    pub name: Option<String>,
    /// Whether rows stay in the order of the file, whatever their labels say.
    pub ignore_labels: bool,
    /// For a right-hand side, the decimal mark of its matrix.
    pub matrix_mark: Option<DecimalMark>,
    /// For a right-hand side, the labels of its matrix. Its rows are put in their order.
    pub matrix_labels: Labels,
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
    /// This many rows, or one row of this length.
    Rows(usize),
}

/// A matrix, and how its file was understood.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Reading {
    /// The matrix.
    pub matrix: Matrix,
    /// What a table calls the rows and columns, in the order that they have in `matrix`.
    pub labels: Labels,
    /// Choices that the user should hear of, such as a line taken for a header.
    pub notes: Vec<String>,
    /// The decimal mark that a table shows, which its companions then probably have.
    pub decimal_mark: Option<DecimalMark>,
    /// How precisely the file holds its numbers.
    pub precision: Precision,
}

impl Reading {
    pub(crate) fn new(matrix: Matrix, precision: Precision) -> Self {
        let (labels, notes, decimal_mark) = Default::default();
        Self { matrix, labels, notes, decimal_mark, precision }
    }

    pub(crate) fn of_text(matrix: Matrix) -> Self {
        let precision = precision::of_text(matrix.values());
        Self::new(matrix, precision)
    }
}

/// Reads a Matrix Market, NumPy, MATLAB, Octave or CSV file, gzipped or not. The contents decide
/// the format.
///
/// A matrix that would not fit in [`available_memory`](crate::available_memory) is refused.
pub fn read_matrix(path: &Path, options: &ReadOptions) -> Result<Reading, ReadError> {
    let mut file = open_input(path).map_err(|error| Fault::from(error).in_file(path))?;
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
    let (start, mut source) = source::peek(source::unpack(input)?, 512)?;
    let holds_one_matrix = || match &options.name {
        Some(name) => Err(Fault::new(format!("the file has no named arrays, so none is {name:?}"))),
        None => Ok(()),
    };
    if start.starts_with(npz::MAGIC) {
        return npz::read(&memory::read_whole(&mut source)?, options);
    }
    // A title may start with the same word.
    if start.starts_with(matlab::MAGIC) && start.windows(8).any(|word| word == b"MAT-file") {
        return matlab::read(&memory::read_whole(&mut source)?, options);
    }
    if let Some(cause) = foreign_format(&start) {
        return Err(Fault::new(cause));
    }
    if start.starts_with(npy::MAGIC) || named == Some(Format::Npy) {
        return holds_one_matrix().and_then(|()| npy::matrix::read(&mut source));
    }
    if encoding_rs::UTF_8.decode(&start).0.contains('\0') {
        return Err(Fault::new("this is binary data, not Matrix Market, NumPy, MATLAB or CSV"));
    }
    let mut lines = Lines::new(source);
    let (_, first) = lines.next()?.ok_or_else(|| Fault::new("the file is empty"))?;
    let is_market = market::banner(first).is_some() || named == Some(Format::MatrixMarket);
    let is_octave = octave::is_start(&start);
    lines.put_back();
    if is_octave {
        return octave::read(&mut lines, options);
    }
    holds_one_matrix()?;
    if is_market {
        return market::read(&mut lines).map(Reading::of_text);
    }
    let mut reading = csv::read(&mut lines, options)?;
    if options.ignore_labels {
        reading.labels = Labels::default();
    }
    labels::align(&mut reading, options)?;
    Ok(reading)
}

/// What to tell someone whose file is of a kind often mistaken for ours.
fn foreign_format(start: &[u8]) -> Option<&'static str> {
    const PACKED: &str = "this is compressed, but not with gzip; unpack it first";
    const SIGNATURES: [(usize, &[u8], &str); 6] = [
        (257, b"ustar", "this is a tar archive; unpack it and name the matrix file inside"),
        (0, b"Octave-1-", "this is Octave's own binary format; save with the option -v7"),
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
