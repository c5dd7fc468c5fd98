//! CSV files as spreadsheets, pandas, R and NumPy save them.

use std::path::Path;

use corefield_formats::{Matrix, ReadOptions, Shape, read_matrix_from};

use crate::{matrix, read_as};

fn read(text: &str, shape: Shape) -> Result<Matrix, String> {
    read_as("a.csv", text, shape).map(|reading| reading.matrix)
}

#[test]
fn every_way_to_save_a_matrix_reads_alike() {
    let expected = Ok(matrix(&[[4.5, -1.], [2., 3e3]]));
    for text in [
        "4.5,-1\n2,3000\n",
        "\u{FEFF}4.5,-1\r\n2,3e3",
        "4.5,-1\r2,3.0D+03\r",
        "\"4.5\", \"-1\"\n 2 ,\t+3000 \n",
        "\n,,\n4.5,-1,\n\n2,3000,\n,,\n\u{1A}",
        "4.5\t-1\n2\t3000\n",
        "4.5\t\u{2212}1\t\n2\t3000\t\n",
        "  4.5e+00  -1.0e+00\n  2.0e+00   3.0e+03\n",
        "4,5;-1\n2;3000\n",
        "4.5;-1\n2;3000\n",
        "4,5\t-1\n2\t3000\n",
        "\"4,5\",-1\n2,3000\n",
        "sep=|\n4.5|-1\n2|3000\n",
        "# saved by numpy, with commas\n4.5,-1\n2,3000\n",
        "a,b\n4.5,-1\n2,3000\n",
        "\"force; kN\",\"two\nlines, \"\"quoted\"\"\"\n4.5,-1\n2,3000\n",
        "Stiffness, second draft\n\nleft;right\n4,5;-1\n2;3000\n",
        "A title,\n,\nleft,right\n4.5,-1\n2,3000\n",
        ",0,1\n0,4.5,-1\n1,2,3000\n",
        "\t0\t1\n0\t4.5\t-1\n1\t2\t3000\n",
        "0,1\n4.5,-1\n2,3000\n",
        "0,4.5,-1\n1,2,3000\n",
        ",a,b\na,4.5,-1\nb,2,3000\n",
        "node,1,2\n1,4.5,-1\n2,2,3000\n",
        "a,4.5,-1\nb,2,3000\n",
        "\"\",\"V1\",\"V2\"\n\"1\",4.5,-1\n\"2\",2,3000\n",
        "\"V1\" \"V2\"\n\"1\" 4.5 -1\n\"2\" 2 3000\n",
    ] {
        assert_eq!(read(text, Shape::Square), expected, "{text:?}");
    }
}

#[test]
fn every_way_to_save_a_column_reads_alike() {
    for text in [
        "0.5\n1\n2\n",
        "b\n-\n0.5\n1\n2\n",
        "b\n0.5\n1\n2\n",
        "load in kN\n0.5\n1\n2\n",
        "0\n0.5\n1\n2\n",
        ",0\n0,0.5\n1,1\n2,2\n",
        "Index,b\n1,0.5\n2,1\n3,2\n",
        "\"0,5\"\n1\n2\n",
        "0,5;\n1;\n2;\n",
    ] {
        assert_eq!(read(text, Shape::Rows(3)), Ok(matrix(&[[0.5], [1.], [2.]])), "{text:?}");
    }
}

#[test]
fn numbers_that_look_like_labels_stay_data_where_the_shape_fits() {
    assert_eq!(read("0,1\n1,2\n", Shape::Square), Ok(matrix(&[[0., 1.], [1., 2.]])));
    assert_eq!(read("0\n1\n2\n", Shape::Rows(3)), Ok(matrix(&[[0.], [1.], [2.]])));
    // One row too many is the caller's to refuse.
    for text in ["0\n1\n2\n", "a,5\nb,6\nc,7\n"] {
        assert_eq!(read(text, Shape::Rows(2)).unwrap().rows(), 3);
    }
    let reading = read_as("b.csv", "1,7.5\n2,8\n3,9\n", Shape::Rows(3)).unwrap();
    assert_eq!(reading.matrix, matrix(&[[1., 7.5], [2., 8.], [3., 9.]]));
    assert!(reading.notes[0].contains("counts the rows"));
}

#[test]
fn what_is_skipped_is_noted() {
    let notes = |text| read_as("a.csv", text, Shape::Square).unwrap().notes;
    assert_eq!(notes("4,1\n1,3\n"), [""; 0]);
    assert_eq!(
        notes("\n,a\na,1\n"),
        ["column 1 was taken for row labels", "line 2 was taken for a header"]
    );
}

#[test]
fn a_column_with_decimal_commas_is_never_split_in_silence() {
    let ambiguous = read_as("b.csv", "5,5\n2,25\n", Shape::Rows(2)).unwrap();
    assert!(ambiguous.matrix.columns() == 2 && ambiguous.notes[0].contains("--decimal-comma"));
    for text in ["1,5\n2,05\n", "1,5\n-0,5\n", "1,5\n2\n"] {
        let message = read(text, Shape::Rows(2)).unwrap_err();
        assert!(message.contains("line 2") && message.contains("--decimal-comma"), "{message}");
    }
    let mut options = ReadOptions::default();
    options.decimal_comma = true;
    let reading = read_matrix_from(&mut &b"1,500\n2\n"[..], Path::new("b.csv"), &options).unwrap();
    assert!(reading.matrix == matrix(&[[1.5], [2.]]) && reading.decimal_comma);
}

#[test]
fn bad_tables_are_refused_with_the_line_and_the_cause() {
    for (text, expected) in [
        ("1,2\n3\n", "line 2: the row has 1 cell, but line 1 has 2"),
        ("1,2\n3,\n", "line 2: the row has 1 cell"),
        ("1,2\n3,4,5\n", "line 2: the row has 3 cells"),
        ("a,b,c\n1,2\n3,4\n", "line 2: the row has 2 cells, but the header has 3"),
        ("1,2,3\n4,,6\n", "line 2: column 2: the cell is empty"),
        ("1,2\n,4\n", "line 2: column 1: the cell is empty"),
        (",1\n2,4\n", "line 1: column 1: the cell is empty"),
        (",1\n1,3\n", "line 1: column 1: the cell is empty"),
        (",-1,0\n-1,2,-1\n0,-1,2\n", "line 1: column 1: the cell is empty"),
        ("NA,1,2\n1,5,0\n2,0,9\n", "line 1: column 1: \"NA\" is not a number"),
        ("NA\n1\n", "line 1: column 1: \"NA\" is not a number"),
        (",7\n2,4\n", "line 1: column 1: the cell is empty"),
        ("1,x\n3,4\n", "line 1: column 2: \"x\" is not a number"),
        ("1.O,2\n3,4\n", "line 1: column 1: \"1.O\" is not a number"),
        ("1\n#N/A\n3\n", "line 2: column 1: \"#N/A\" is not a number"),
        ("#DIV/0!\n1\n", "line 1: column 1: \"#DIV/0!\" is not a number"),
        ("1,2\n3,1e999\n", "line 2: column 2: \"1e999\" overflows"),
        ("1,2\n3,50%\n", "line 2: column 2: \"50%\" is not a number"),
        ("\"1,234\",2\n3,4\n", "line 1: the comma in \"1,234\" may be"),
        ("1.234;2\n3;4,5\n", "line 2: \"4,5\" has a comma, but \"1.234\" on line 1"),
        ("1.234,5;2\n3;4\n", "line 1: column 1: \"1.234,5\" is not a number"),
        ("1,2\n\"3,4\n", "line 2: a quotation mark is never closed"),
        ("a,b\n", "holds no numbers"),
        ("\n \n", "the file is empty"),
    ] {
        let message = read(text, Shape::Square).unwrap_err();
        assert!(message.starts_with("a.csv") && message.contains(expected), "{text:?}: {message}");
    }
}
