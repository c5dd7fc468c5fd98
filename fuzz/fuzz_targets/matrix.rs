//! Every format of matrices. What is read must read back alike from each format that we write.
#![no_main]

use std::path::Path;

use corefield::refine::{self, Options, Symmetric};
use corefield_formats::{DecimalMark, Format, ReadOptions, Shape, npy, read_matrix_from};
use corefield_fuzz::scratch_file;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((&choices, mut file)) = bytes.split_first() else { return };
    if file.starts_with(b"\x93NUMPY") {
        let _ = npy::read(&scratch_file("array.npy", file));
    }
    let mut options = ReadOptions::default();
    options.shape = [Shape::Any, Shape::Square, Shape::Rows(3)][usize::from(choices % 3)];
    options.decimal_mark = (choices & 0x80 != 0).then_some(DecimalMark::Comma);
    let Ok(reading) = read_matrix_from(&mut file, Path::new("fuzz"), &options) else { return };
    let matrix = reading.matrix;
    let (rows, values) = (matrix.rows(), matrix.values());
    if !(1..=400).contains(&values.len()) {
        return;
    }
    if let Ok(a) = Symmetric::new(values, rows) {
        let _ = refine::solve(a, &values[..rows], &Options::default());
    }
    if values.iter().all(|value| value.is_finite()) {
        for format in [Format::MatrixMarket, Format::Npy, Format::Csv] {
            let mut written = Vec::new();
            format.write(&mut written, &matrix, &Default::default()).unwrap();
            let again =
                read_matrix_from(&mut &written[..], Path::new("again"), &Default::default());
            let again = again.unwrap().matrix;
            assert_eq!((again.rows(), again.values()), (rows, values), "{format:?}");
        }
    }
});
