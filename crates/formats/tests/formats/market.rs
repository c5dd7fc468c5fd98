//! Matrix Market files.

use corefield_formats::{Matrix, Shape};

use crate::{matrix, read_as};

/// Reads `text` after the first two words of the banner.
fn read(text: &str) -> Result<Matrix, String> {
    read_whole(&format!("%%MatrixMarket matrix {text}"))
}

fn read_whole(text: &str) -> Result<Matrix, String> {
    read_as("a.mtx", text, Shape::Any).map(|reading| reading.matrix)
}

#[test]
fn every_way_to_store_a_symmetric_matrix_reads_alike() {
    let expected = Ok(matrix(&[[4., 1., 0.], [1., 5., 2.], [0., 2., 6.]]));
    for text in [
        "coordinate real symmetric\n3 3 5\n1 1 4\n2 1 1\n2 2 5\n3 2 2\n3 3 6\n",
        "coordinate real symmetric\n3 3 5\n1 1 4\n1 2 1\n2 2 5\n2 3 2\n3 3 6\n",
        "coordinate integer symmetric\n3 3 6\n3 3 6\n3 1 0\n2 3 2\n1 1 4\n2 2 5\n2 1 1",
        "coordinate real general\n3 3 7\n1 1 4\n2 1 1\n1 2 1\n2 2 5\n3 2 2\n2 3 2\n3 3 6\n",
        "COORDINATE Real Symmetric \r\n%\r\n\r\n  3\t3 5\r\n 1 1 4\r\n\r\n2\t1\t1\r\n% mid\r\n2 2 5\r\n3 2 2 \r\n3 3 6\r\n\r\n",
        "array real symmetric\n3 3\n4\n1\n0\n5\n2\n6\n",
        "array real general\n3 3\n4 1 0\n1 5 2\n0 2 6\n",
    ] {
        assert_eq!(read(text), expected, "{text}");
    }
    let comment = "x".repeat(200_000);
    let text = format!("\n%matrixmarket Matrix array real hermitian\n%{comment}\n3 3\n4 1 0 5 2 6");
    assert_eq!(read_whole(&text), expected);
}

#[test]
fn an_array_runs_down_its_columns() {
    let expected = matrix(&[[1., 4.], [2., 5.], [3., 6.]]);
    assert_eq!(read("array real general\n3 2\n1\n2\n3\n4\n5\n6\n"), Ok(expected));
    assert_eq!(read("coordinate real general\n1 2 1\n1 2 7\n"), Ok(matrix(&[[0., 7.]])));
}

#[test]
fn numbers_are_consumed_whole() {
    for (text, value) in [
        ("+1.5", 1.5),
        (".5", 0.5),
        ("12.", 12.0),
        ("1.5D+03", 1500.0),
        ("-2d-1", -0.2),
        ("3.14159265358979323846264338328", std::f64::consts::PI),
        ("4.9406564584124654E-324", 5e-324),
    ] {
        assert_eq!(read(&format!("array real general\n1 1\n{text}\n")), Ok(matrix(&[[value]])));
    }
    for text in ["1,5", "1.5x", "1e", "0x10", "1_000", "--1", "1.0+3"] {
        let message = read(&format!("coordinate real general\n1 1 1\n1 1 {text}\n")).unwrap_err();
        assert_eq!(message, format!("a.mtx, line 3: \"{text}\" is not a number"));
    }
}

#[test]
fn bad_files_are_refused_with_the_line_and_the_cause() {
    for (text, expected) in [
        ("coordinate pattern symmetric\n1 1 1\n1 1\n", "line 1: a \"pattern\" file"),
        ("coordinate complex general\n1 1 1\n1 1 1 0\n", "line 1: a \"complex\" file"),
        ("array real skew-symmetric\n2 2\n1\n", "line 1: a \"skew-symmetric\" file"),
        ("array real\n1 1\n1\n", "line 1: the banner needs four words"),
        ("array real general\n% only\n", "line 2: the file ends before its size"),
        ("coordinate real general\n2 2\n", "line 2: expected the size"),
        ("coordinate real general\n-2 2 1\n", "line 2: expected the size"),
        ("coordinate real symmetric\n2 3 0\n", "line 2: a symmetric matrix must be square"),
        ("coordinate real general\n2 2 1\n0 1 1\n", "line 3: row index 0"),
        ("coordinate real general\n2 2 1\n1 3 1\n", "line 3: column index \"3\""),
        ("coordinate real general\n2 2 1\n1 1 1 0\n", "line 3: expected `row column value`"),
        ("coordinate real general\n2 2 2\n1 1 1\n", "line 3: too few entries: 1"),
        ("coordinate real general\n2 2 1\n1 1 1\n2 2 1\n", "line 4: too many entries"),
        ("array real symmetric\n2 2\n1\n2\n2\n1\n", "line 6: too many entries"),
        ("array real general\n0 0\n1\n", "line 3: too many entries"),
        ("array real general\n2 2\n1\n2\n1\n", "line 5: too few entries: 3"),
        (
            "coordinate real general\n2 2 2\n1 1 1\n1 1 2\n",
            "line 4: row 1, column 1 is listed twice",
        ),
        (
            "coordinate real symmetric\n2 2 2\n2 1 1\n1 2 1\n",
            "line 4: row 1, column 2 repeats its mirror",
        ),
        ("array real general\n1 1\n1e309\n", "line 3: \"1e309\" overflows"),
        (
            "coordinate real symmetric\n3000000 3000000 0\n",
            "line 2: a dense 3000000 x 3000000 matrix needs 72000.0 GB",
        ),
        ("coordinate real general\n4294967296 4294967296 0\n", "too large for memory"),
    ] {
        let message = read(text).unwrap_err();
        assert!(message.starts_with("a.mtx, ") && message.contains(expected), "{message}");
    }
    assert!(
        read_whole("1 1 1\n1 1 2\n").unwrap_err().contains("line 1: the `%%MatrixMarket` banner")
    );
    let boeing = "A TITLE    KEY\n  3  1  1  1  0\nRSA     1  1  1  0\n(16I5) (16I5) (4E20.12)\n";
    assert!(read_whole(boeing).unwrap_err().contains("Harwell-Boeing"));
}
