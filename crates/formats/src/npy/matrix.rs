//! A `.npy` file as a real matrix.

use std::io::{self, Read, Write};

use super::{Data, Header, header, read_chunks};
use crate::{Matrix, Reading, error::Fault, memory};

/// Converts a piece at a time, so that the file's own type is never held whole.
pub(crate) fn read(source: &mut dyn Read) -> Result<Reading, Fault> {
    let header = Header::read(source)?;
    let (rows, columns) = match header.shape[..] {
        [rows] => (rows, 1),
        [rows, columns] => (rows, columns),
        _ => {
            return Err(Fault::new(format!(
                "the array is {}-D, with shape {}; a vector or a matrix is needed",
                header.shape.len(),
                header::shape_text(&header.shape),
            )));
        }
    };
    let mut values = memory::room_for(rows, columns)?;
    read_chunks(source, &header, |bytes| {
        let mut chunk = header.empty.clone();
        chunk.extend(bytes, header.big_endian)?;
        match chunk {
            Data::F64(chunk) => values.extend(chunk),
            other => values.extend(other.to_f64()),
        }
        Ok(())
    })?;
    let matrix = if header.shape.len() == 1 {
        Matrix::vector(values)
    } else if header.fortran_order {
        Matrix::from_columns(rows, columns, values)
    } else {
        Matrix::from_rows(rows, columns, values)?
    };
    Ok(Reading::new(matrix, header.empty.precision()))
}

pub(crate) fn write(out: &mut dyn Write, matrix: &Matrix) -> io::Result<()> {
    let shape = [matrix.rows(), matrix.columns()];
    header::write(out, "f8", &shape[..if matrix.is_vector() { 1 } else { 2 }])?;
    // C order, since simple readers take no other.
    let mut row_values = Vec::new();
    (0..matrix.rows()).take(matrix.values().len()).try_for_each(|row| {
        row_values.clear();
        row_values.extend(matrix.row(row));
        out.write_all(bytemuck::cast_slice::<f64, u8>(&row_values))
    })
}
