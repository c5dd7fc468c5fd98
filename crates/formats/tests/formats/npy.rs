//! `.npy` files, built by hand from NumPy's description of the format.

use corefield_formats::{
    Matrix, Shape,
    npy::{self, Array, Data},
};

use crate::{matrix, read_as, saved};

fn file(version: u8, dictionary: &str, data: &[u8]) -> Vec<u8> {
    let length = (dictionary.len() as u32).to_le_bytes();
    let field = &length[..if version == 1 { 2 } else { 4 }];
    [b"\x93NUMPY", &[version, 0][..], field, dictionary.as_bytes(), data].concat()
}

fn simple(descr: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    file(1, &format!("{{'descr': {descr}, 'fortran_order': False, 'shape': {shape}, }}\n"), data)
}

fn read(bytes: &[u8]) -> Result<Array, String> {
    let (_folder, path) = saved("a.npy", bytes);
    npy::read(&path).map_err(|error| error.to_string())
}

#[test]
fn every_type_reads_in_either_byte_order() {
    for (code, little_endian, value) in [
        ("b1", &[1_u8][..], 1.0),
        ("i1", &[0xFE], -2.0),
        ("u1", &[0xFE], 254.0),
        ("i2", &[0xFE, 0xFF], -2.0),
        ("u2", &[0xFE, 0xFF], 65534.0),
        ("i4", &(-70000_i32).to_le_bytes(), -70000.0),
        ("u4", &4_000_000_000_u32.to_le_bytes(), 4e9),
        ("i8", &(-5_000_000_000_i64).to_le_bytes(), -5e9),
        ("u8", &10_000_000_000_000_000_000_u64.to_le_bytes(), 1e19),
        ("f2", &[0x00, 0xC1], -2.5),
        ("f2", &[0xFF, 0x7B], 65504.0),
        ("f2", &[0x01, 0x00], 5.960464477539063e-8),
        ("f2", &[0x00, 0x7C], f64::INFINITY),
        ("f4", &1.5_f32.to_le_bytes(), 1.5),
        ("f8", &0.1_f64.to_le_bytes(), 0.1),
    ] {
        let big_endian: Vec<u8> = little_endian.iter().rev().copied().collect();
        for (order, bytes) in [('<', little_endian), ('>', &big_endian)] {
            let array = read(&simple(&format!("'{order}{code}'"), "()", bytes)).unwrap();
            assert_eq!(array.data().to_f64(), [value], "{order}{code}");
            let mut written = Vec::new();
            npy::write_to(&mut written, &array).unwrap();
            assert!(written.ends_with(little_endian));
            assert_eq!(read(&written).unwrap(), array);
        }
    }
}

#[test]
fn fortran_order_becomes_c_order_in_every_version() {
    // numpy.asfortranarray(numpy.arange(12).reshape(2, 3, 2))
    let stored = [0, 6, 2, 8, 4, 10, 1, 7, 3, 9, 5, 11];
    for version in 1..=3 {
        let header = "{\"shape\":(2L,3,2,),'fortran_order':True , 'descr':'|u1'}   \n";
        let array = read(&file(version, header, &stored)).unwrap();
        assert_eq!(array.into_parts(), (vec![2, 3, 2], Data::U8((0..12).collect())));
    }
}

#[test]
fn a_vector_is_written_as_numpy_writes_it() {
    let mut written = Vec::new();
    npy::write_to(&mut written, &Array::new(vec![2], Data::I16(vec![1, 2])).unwrap()).unwrap();
    let header = format!("{:117}\n", "{'descr': '<i2', 'fortran_order': False, 'shape': (2,), }");
    assert_eq!(written, file(1, &header, &[1, 0, 2, 0]));
    assert_eq!(Array::new(vec![3], Data::I16(vec![1, 2])), None);
}

#[test]
fn bad_files_are_refused_by_name() {
    for (bytes, cause) in [
        (simple("'<c16'", "(1,)", &[0; 16]), "complex"),
        (simple("'|O'", "(1,)", &[0; 8]), "object"),
        (simple("[('a', '<f8')]", "(1,)", &[0; 8]), "structured"),
        (simple("'<f8'", "(2,)", &[0; 15]), "needs 16 bytes of data, but there are 15"),
        (simple("'<f8'", "(1,)", &[0; 9]), "more data"),
        (simple("'<f8'", "(1000000, 1000000)", &[]), "cut short"),
        (simple("'<f8'", "(4294967296, 4294967296)", &[]), "too large"),
        (simple("'<f8'", "(-1,)", &[]), "cannot be negative"),
        (simple(&"[".repeat(9999), "()", &[]), "structured"),
        (file(4, "{}", &[]), "version is 4.0"),
        (file(1, "{'descr': '<f8'}", &[]), "missing key 'fortran_order'"),
        (b"PK\x03\x04rest".to_vec(), ".npz"),
        (b"1,2\n3,4\n".to_vec(), "not a .npy file"),
        (Vec::new(), "empty"),
    ] {
        let message = read(&bytes).unwrap_err();
        assert!(message.contains("a.npy: ") && message.contains(cause), "{message}");
    }
}

#[test]
fn no_prefix_of_a_file_is_accepted() {
    let whole = simple("'<f4'", "(2, 1)", &[0; 8]);
    assert!(read(&whole).is_ok());
    assert!((0..whole.len()).all(|length| read(&whole[..length]).is_err()));
}

#[test]
fn a_matrix_honours_its_order_and_must_have_one_or_two_axes() {
    let read = |bytes| read_as("a.npy", bytes, Shape::Any).map(|reading| reading.matrix);
    let (stored, fortran) =
        ([1, 2, 3, 4, 5, 6], "{'descr':'|u1','fortran_order':True,'shape':(3,2)}");
    assert_eq!(read(file(1, fortran, &stored)), Ok(matrix(&[[1., 4.], [2., 5.], [3., 6.]])));
    assert_eq!(
        read(simple("'|u1'", "(3, 2,)", &stored)),
        Ok(matrix(&[[1., 2.], [3., 4.], [5., 6.]]))
    );
    assert_eq!(read(simple("'|u1'", "(2, 1)", &stored[..2])), Ok(matrix(&[[1.], [2.]])));
    assert_eq!(read(simple("'|u1'", "(2,)", &stored[..2])), Ok(Matrix::vector(vec![1., 2.])));
    for (shape, cause) in
        [("()", "0-D"), ("(1, 2, 3)", "3-D"), ("(3000000, 3000000)", "too large for memory")]
    {
        assert!(read(simple("'|u1'", shape, &stored)).unwrap_err().contains(cause));
    }
}
