//! NumPy's `.npz` archives: dense arrays by name, or one matrix from `scipy.sparse.save_npz`.

use std::io::{Cursor, Read};

use zip::{ZipArchive, result::ZipError};

use crate::{
    Matrix, ReadOptions, Reading,
    error::{Fault, excerpt},
    npy::{self, Array},
    sparse::{Entries, damaged, for_each_compressed},
    variables::{self, Variable},
};

pub(crate) const MAGIC: &[u8] = b"PK\x03\x04";

struct Archive<'a>(ZipArchive<Cursor<&'a [u8]>>);

pub(crate) fn read(bytes: &[u8], options: &ReadOptions) -> Result<Reading, Fault> {
    let mut archive = Archive(ZipArchive::new(Cursor::new(bytes)).map_err(unreadable)?);
    let files = archive.0.file_names().collect::<Result<Vec<_>, _>>().map_err(unreadable)?;
    let names: Vec<String> =
        files.iter().filter_map(|file| file.strip_suffix(".npy")).map(str::to_owned).collect();
    if names.is_empty() {
        let cause = "this is a zip archive with no .npy file in it; save a spreadsheet as CSV";
        return Err(Fault::new(cause));
    }
    if ["format", "shape", "data"].iter().all(|part| names.iter().any(|name| name == part)) {
        return archive.sparse();
    }
    let mut arrays = Vec::new();
    for name in names {
        let shape = archive.with(&name, npy::numeric_shape)?;
        arrays.extend(shape.map(|shape| Variable { name, shape, contents: () }));
    }
    archive.with(&variables::choose(arrays, options)?.name, npy::matrix::read)
}

fn unreadable(error: ZipError) -> Fault {
    Fault::new(format!("the zip archive, such as .npz, is damaged or cut short: {error}"))
}

impl Archive<'_> {
    fn with<T>(
        &mut self,
        name: &str,
        read: impl FnOnce(&mut dyn Read) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let file = self.0.by_name(&format!("{name}.npy")).map_err(unreadable);
        let outcome = file.and_then(|mut file| read(&mut file));
        outcome.map_err(|fault| fault.with(&format!(" (in the array {})", excerpt(name))))
    }

    fn integers(&mut self, name: &str) -> Result<Vec<i64>, Fault> {
        let values = self.with(name, npy::read_array)?.data().to_f64();
        Ok(values.into_iter().map(|value| value as i64).collect())
    }

    fn indices(&mut self, name: &str) -> Result<Vec<usize>, Fault> {
        let indices = self.integers(name)?.into_iter().map(usize::try_from);
        indices.collect::<Result<_, _>>().map_err(|_| damaged("an index is negative"))
    }

    fn sparse(&mut self) -> Result<Reading, Fault> {
        let format = self.with("format", npy::read_word)?;
        let data = self.with("data", npy::read_array)?;
        let shape = self.indices("shape")?;
        let (rows, columns) = match shape[..] {
            [length] => (1, length),
            [rows, columns] => (rows, columns),
            _ => return Err(Fault::new("the sparse array must have one or two axes")),
        };
        let mut entries = Entries::new(rows, columns)?;
        match format.as_str() {
            "csr" | "bsr" => {
                self.compressed(&data, rows, |row, column, value| entries.add(row, column, value))
            }
            "csc" => self
                .compressed(&data, columns, |column, row, value| entries.add(row, column, value)),
            "coo" => self.coordinates(&data, shape.len(), &mut entries),
            "dia" => self.diagonals(&data, [rows, columns], &mut entries),
            other => Err(Fault::new(format!("the sparse format {} is unknown", excerpt(other)))),
        }?;
        let matrix = entries.finish();
        let matrix = if shape.len() == 1 { Matrix::vector(matrix.into_values()) } else { matrix };
        Ok(Reading::new(matrix, data.data().precision()))
    }

    /// Compressed rows, of single entries or of blocks. Compressed columns are their transpose.
    fn compressed(
        &mut self,
        data: &Array,
        rows: usize,
        mut add: impl FnMut(usize, usize, f64) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let (starts, columns) = (self.indices("indptr")?, self.indices("indices")?);
        let (count, height, width) = match *data.shape() {
            [count] => (count, 1, 1),
            [count, height @ (1..), width @ (1..)] => (count, height, width),
            _ => return Err(damaged("its values have the wrong shape")),
        };
        let values = data.data().to_f64();
        for_each_compressed(&starts, rows / height, count.min(columns.len()), |row, at| {
            let block = &values[at * height * width..][..height * width];
            block.iter().enumerate().try_for_each(|(within, &value)| {
                let column = columns[at].saturating_mul(width).saturating_add(within % width);
                add(row * height + within / width, column, value)
            })
        })
    }

    fn coordinates(
        &mut self,
        data: &Array,
        axes: usize,
        entries: &mut Entries,
    ) -> Result<(), Fault> {
        let values = data.data().to_f64();
        let mut places = match self.0.index_for_name("coords.npy") {
            Some(_) => self.indices("coords")?,
            None => [self.indices("row")?, self.indices("col")?].concat(),
        };
        if axes == 1 && places.len() == values.len() {
            places.splice(..0, vec![0; values.len()]);
        }
        if places.len() != 2 * values.len() {
            return Err(damaged("its coordinates do not fit its values"));
        }
        let (rows, columns) = places.split_at(values.len());
        (0..values.len()).try_for_each(|at| entries.add(rows[at], columns[at], values[at]))
    }

    /// Each diagonal is stored by the columns of its entries, with padding outside the matrix.
    fn diagonals(
        &mut self,
        data: &Array,
        [rows, columns]: [usize; 2],
        entries: &mut Entries,
    ) -> Result<(), Fault> {
        let (offsets, values) = (self.integers("offsets")?, data.data().to_f64());
        let length = match *data.shape() {
            [count, length] if count == offsets.len() => length,
            _ => return Err(damaged("its offsets do not fit its diagonals")),
        };
        for (diagonal, offset) in values.chunks(length.max(1)).zip(offsets) {
            for (column, &value) in diagonal.iter().enumerate().take(columns) {
                let row = usize::try_from((column as i64).saturating_sub(offset));
                row.ok()
                    .filter(|&row| row < rows)
                    .map_or(Ok(()), |row| entries.add(row, column, value))?;
            }
        }
        Ok(())
    }
}
