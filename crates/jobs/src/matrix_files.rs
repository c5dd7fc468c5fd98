//! Reads the files of matrices, for `solve` and `study`.

use std::{fs::File, io, path::Path};

use anyhow::{Context, Result};
use corefield_fabric::open_input;
use corefield_formats::{DecimalMark, ReadOptions, Reading, Shape, read_matrix_from};

use crate::{Event, Listener};

/// What a matrix's file may leave open.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct MatrixFileOptions {
    /// The array to take for A, from a .npz or .mat file that holds several
    #[arg(long, value_name = "NAME")]
    pub a_name: Option<String>,
    /// Where a table leaves it open, a comma is the decimal mark
    #[arg(long)]
    pub decimal_comma: bool,
    /// Where a table leaves it open, a point is the decimal mark
    #[arg(long, conflicts_with = "decimal_comma")]
    pub decimal_point: bool,
    /// Take the rows of a table in the order of the file, whatever their labels say
    #[arg(long)]
    pub ignore_labels: bool,
}

impl MatrixFileOptions {
    /// How to read A.
    pub(crate) fn options(&self) -> ReadOptions {
        let mut options = ReadOptions::default();
        (options.shape, options.name) = (Shape::Square, self.a_name.clone());
        options.decimal_mark = (self.decimal_comma.then_some(DecimalMark::Comma))
            .or(self.decimal_point.then_some(DecimalMark::Point));
        options.ignore_labels = self.ignore_labels;
        options
    }
}

/// Reads one file, and tells `listener` of the progress and of what the reader had to assume.
pub(crate) fn read(path: &Path, options: &ReadOptions, listener: &Listener) -> Result<Reading> {
    let file = open_input(path).with_context(|| format!("cannot read {}", path.display()))?;
    // A pipe has a length of 0.
    let (length, stage) = (file.metadata()?.len().max(1), format!("reading {}", path.display()));
    let show = |done| listener(Event::Progress(&stage, (done as f64 / length as f64).min(1.0)));
    let reading = read_matrix_from(&mut CountingReader { file, done: 0, show }, path, options)?;
    for note in &reading.notes {
        listener(Event::Message(&format!("note: {}: {note}", path.display())));
    }
    Ok(reading)
}

struct CountingReader<F> {
    file: File,
    done: u64,
    show: F,
}

impl<F: Fn(u64)> io::Read for CountingReader<F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read(buffer)?;
        self.done += count as u64;
        (self.show)(self.done);
        Ok(count)
    }
}
