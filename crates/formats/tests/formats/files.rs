//! What all formats share: exact round trips, gzip, encodings, and damage.

use std::{fs, io::Write};

use corefield_formats::{Format, Labels, Matrix, ReadOptions, Shape, read_matrix, write_matrix};
use flate2::{Compression, write::GzEncoder};

use crate::{matrix, read_as, saved};

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut packer = GzEncoder::new(Vec::new(), Compression::fast());
    packer.write_all(bytes).unwrap();
    packer.finish().unwrap()
}

#[test]
fn every_format_reads_back_bit_for_bit() {
    let mut random = fastrand::Rng::with_seed(1);
    let folder = tempfile::tempdir().unwrap();
    for (rows, columns) in [(1, 1), (1, 5), (5, 1), (3, 2), (37, 37), (200, 170)] {
        let special = [0.0, 1.0, -0.0, 2.0, 5e-324, f64::MAX, 0.1, 1e16];
        let any =
            std::iter::repeat_with(|| f64::from_bits(random.u64(..))).filter(|v| v.is_finite());
        let values: Vec<f64> = special.into_iter().chain(any).take(rows * columns).collect();
        let bits = |values: &[f64]| values.iter().map(|value| value.to_bits()).collect::<Vec<_>>();
        let written = Matrix::new(rows, columns, values).unwrap();
        for name in ["x.mtx", "x.npy", "x.csv", "x.tsv", "X.CSV.GZ", "x.mtx.gz", "x.npy.gz"] {
            let path = folder.path().join(name);
            write_matrix(&path, &written, &Labels::default()).unwrap();
            let is_packed = fs::read(&path).unwrap().starts_with(&[0x1F, 0x8B]);
            assert_eq!(is_packed, name.len() > 5);
            let reading = read_matrix(&path, &ReadOptions::default()).unwrap();
            assert_eq!(
                (reading.matrix.rows(), reading.matrix.columns()),
                (rows, columns),
                "{name}"
            );
            assert!(
                bits(reading.matrix.values()) == bits(written.values()) && reading.notes.is_empty()
            );
        }
    }
}

#[test]
fn a_failed_write_leaves_the_old_file() {
    for (name, values) in [("x.xlsx", vec![1.0]), ("x.csv", vec![])] {
        let (_folder, path) = saved(name, "old");
        assert!(write_matrix(&path, &Matrix::vector(values), &Labels::default()).is_err());
        assert_eq!(fs::read_to_string(&path).unwrap(), "old");
    }
}

#[test]
fn contents_decide_the_format_and_the_encoding() {
    let expected = matrix(&[[1.5], [2.0]]);
    let market = "%%MatrixMarket matrix array real general\r\n% é\r\n2 1\r\n1.5\r\n2\r\n";
    let utf16: Vec<u8> =
        format!("\u{FEFF}{market}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let two_members = [gzip(b"1.5\n"), gzip(b"2\n")].concat();
    for (name, bytes) in [
        ("a.txt", market.as_bytes()),
        ("a.mtx", &gzip(market.as_bytes())),
        ("a.mtx", &utf16),
        ("a.csv", b"gr\xF6\xDFe\n1.5\n2\n"),
        ("a", &two_members),
    ] {
        assert_eq!(read_as(name, bytes, Shape::Any).unwrap().matrix, expected, "{name}");
    }
}

#[test]
fn other_formats_and_damaged_gzip_are_refused_by_name() {
    let packed = gzip(b"1.5\n2.5\n");
    let mut wrong_checksum = packed.clone();
    wrong_checksum[packed.len() - 5] ^= 1;
    let tar = [&[b'a'; 257][..], b"ustar"].concat();
    for (bytes, cause) in [
        (&packed[..packed.len() - 1], "gzip data is cut short"),
        (&wrong_checksum, "gzip data is damaged"),
        (&gzip(&tar), "tar archive"),
        (b"PK\x03\x04", ".npz"),
        (b"BZh91AY&SY", "not with gzip"),
        (b"MATLAB 5.0 MAT-file", "MATLAB file is cut short"),
        (b"MATLAB 7.3 MAT-file", "the option -v7"),
        (&1.5_f64.to_le_bytes(), "binary data"),
    ] {
        let message = read_as("a.dat", bytes, Shape::Any).unwrap_err();
        assert!(message.starts_with("a.dat: ") && message.contains(cause), "{message}");
    }
}

#[test]
fn damaged_files_give_a_matrix_or_a_message_and_never_a_panic() {
    let mut random = fastrand::Rng::with_seed(2);
    let mut samples = [
        b"%%MatrixMarket matrix coordinate real symmetric\n2 2 2\n1 1 4\n2 1 1\n".to_vec(),
        b"%%MatrixMarket matrix array real symmetric\n2 2\n4\n1\n3\n".to_vec(),
        b"sep=;\n;0;1\n0;\"4,5\";1\n1;1;3\n".to_vec(),
        b"0,1\n4,1\n1,3\n".to_vec(),
        Vec::new(),
        b"row,col,value\n1,1,4\n2,2,3\n".to_vec(),
        b"\"a\" \"b\"\n\"b\" 1,200 1\n\"a\" 1 3\n".to_vec(),
        b"# name: A\n# type: sparse matrix\n# nnz: 1\n# rows: 2\n# columns: 2\n1 1 4\n".to_vec(),
    ];
    Format::Npy.write(&mut samples[4], &matrix(&[[4., 1.], [1., 3.]]), &Labels::default()).unwrap();
    for _ in 0..30_000 {
        let mut bytes = samples[random.usize(..samples.len())].clone();
        for _ in 0..random.usize(1..4) {
            let at = random.usize(..bytes.len());
            let new = random.choose_multiple(b"019,;.\"\n\r\t -e%#(\xC3\xA9".iter().copied(), 2);
            bytes.splice(at..at + 1, new.into_iter().take(random.usize(..3)));
        }
        let shape = [Shape::Any, Shape::Square, Shape::Rows(2), Shape::Rows(0)][random.usize(..4)];
        match read_as("a", &bytes, shape).map(|reading| reading.matrix) {
            Ok(matrix) => assert_eq!(matrix.values().len(), matrix.rows() * matrix.columns()),
            Err(message) => assert!(message.starts_with('a') && !message.contains('\n')),
        }
    }
}
