//! CSV files as spreadsheets, pandas, R and NumPy save them.

use corefield_formats::{DecimalMark, Matrix, Shape};

use crate::{matrix, read_as, read_with};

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
        "\"1\" \"2\"\n\"1\" 4,5 -1\n\"2\" 2 3000\n",
        "\"\" \"1\" \"2\"\n\"1\" 4.5 -1\n\"2\" 2 3000\n",
        ",101,205\n101,4.5,-1\n205,2,3000\n",
        "Report 2024\n4.5,-1\n2,3000\n",
        ",4.5,-1\n,2,3000\n",
        "4.5,-1\n2,\"3,000\"\n",
        "4,50;-1,00\n2,00;3.000,00\n",
        "4,5;-1\n2;3\u{202F}000\n",
        "4.5;-1\n2;3\u{2019}000\n",
        "1,1,4.5\n1,2,-1\n2,1,2\n2,2,3000\n",
        ",row,col,value\n0,0,0,4.5\n1,0,1,-1\n2,1,0,2\n3,1,1,3000\n",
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
        "0,5\n1\n2\n",
        "Last\n+0,5\n1,0\n2,00\n",
        "0,50\n1,00\n2,00\n",
        "day,b\n2024-01-01,0.5\n2024-01-02,1\n2024-01-03,2\n",
        "value,row,col\n2,3,1\n0.5,1,1\n1,2,1\n",
        "A title\n\"\"\nb\n0.5\n1\n2\n",
        "row,col,value\n2,0,2\n0,0,0.5\n1,0,1\n",
    ] {
        assert_eq!(read(text, Shape::Rows(3)), Ok(matrix(&[[0.5], [1.], [2.]])), "{text:?}");
    }
}

#[test]
fn numbers_that_look_like_labels_stay_data_where_the_shape_fits() {
    assert_eq!(read("0,1\n1,2\n", Shape::Square), Ok(matrix(&[[0., 1.], [1., 2.]])));
    assert_eq!(read("0\n1\n2\n", Shape::Rows(3)), Ok(matrix(&[[0.], [1.], [2.]])));
    // One row too many is the caller's to refuse.
    assert_eq!(read("5\n1\n2\n", Shape::Rows(2)).unwrap().rows(), 3);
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
fn a_table_with_two_readings_is_refused_and_each_option_gives_its_own() {
    use DecimalMark::{Comma, Point};
    let column = |values: [f64; 2]| matrix(&values.map(|value| [value]));
    for (text, option, columns, mark, expected) in [
        ("5,5\n2,25\n", "--columns 1", Some(1), None, column([5.5, 2.25])),
        ("5,5\n2,25\n", "--columns 2", Some(2), None, matrix(&[[5., 5.], [2., 25.]])),
        ("+6,5\n\u{2212}7,25\n", "--columns 1", None, Some(Comma), column([6.5, -7.25])),
        ("1,200.5\n3,500.25\n", "--columns 1", Some(1), None, column([1200.5, 3500.25])),
        ("1.200,5\n3.500,25\n", "--columns 1", Some(1), None, column([1200.5, 3500.25])),
        ("1 200,5\n3 500,25\n", "--columns 1", Some(1), None, column([1200.5, 3500.25])),
        ("1,5E-1\n3,5E+1\n", "--columns 1", Some(1), None, column([0.15, 35.])),
        ("1,23,456\n7,89,123\n", "--columns 1", Some(1), None, column([123456., 789123.])),
        ("Load, kN\n5,5\n2,25\n", "--columns 1", Some(1), None, column([5.5, 2.25])),
        ("1.200\n850\n", "--decimal-comma", None, Some(Comma), column([1200., 850.])),
        ("1.200\n850\n", "--decimal-point", None, Some(Point), column([1.2, 850.])),
        ("1,200\n850\n", "--decimal-point", None, Some(Point), column([1200., 850.])),
        ("1.200\n8,5\n", "--decimal-comma", None, Some(Comma), column([1200., 8.5])),
        ("Last\n1,5\n2,25\n", "--decimal-comma", None, Some(Comma), column([1.5, 2.25])),
        ("Last\n1,5\n2,25\n", "--decimal-point", Some(1), Some(Point), column([5., 25.])),
        ("0,7.5\n1,8\n", "--columns 1", Some(1), None, column([7.5, 8.])),
        ("0,7.5\n1,8\n", "--columns 2", Some(2), None, matrix(&[[0., 7.5], [1., 8.]])),
        (
            "row,rhs,v\n1,1,7.5\n2,1,8\n",
            "--columns 2",
            Some(2),
            None,
            matrix(&[[1., 7.5], [1., 8.]]),
        ),
        ("0\n7\n8\n", "--columns 1", Some(1), None, column([7., 8.])),
        ("2,1,7.5\n1,1,8\n", "--columns 3", Some(3), None, matrix(&[[2., 1., 7.5], [1., 1., 8.]])),
    ] {
        let message = read(text, Shape::Rows(2)).unwrap_err();
        assert!(message.contains(", line ") && message.contains(option), "{text:?}: {message}");
        let decided = read_with("b.csv", text, Shape::Rows(2), |options| {
            (options.columns, options.decimal_mark) = (columns, mark);
        });
        assert_eq!(decided.map(|reading| reading.matrix), Ok(expected), "{text:?}");
    }
}

#[test]
fn decorated_or_missing_numbers_are_never_dropped_as_labels() {
    for text in
        ["$1,200.5\n$3,500.5\n", "5%,3.5\n6%,2.5\n", "- 5\n- 6\n", "NA,1\nNA,2\n", "0\n1.5\n\"\"\n"]
    {
        assert!(read(text, Shape::Rows(2)).is_err(), "{text:?}");
    }
}

#[test]
fn the_digits_of_a_table_set_its_tolerance_for_symmetry() {
    let tolerance =
        |cell: &str| read_as("a.csv", cell, Shape::Square).unwrap().precision.symmetry_tolerance;
    assert_eq!(tolerance("4.5"), 1e-12);
    assert_eq!(tolerance("0.30000000000000004"), 1e-12);
    // float32's 0.1 with all of fp64's digits, and a third with float32's.
    assert_eq!(tolerance("1.000000014901161194e-01"), 1e-5);
    assert_eq!(tolerance("0.33333334"), 1e-5);
    assert!((1e-5..1e-4).contains(&tolerance("0.333333")));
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
        ("1.234;2\n3;4,5\n", "line 1: \"1.234\" has a point, but \"4,5\" on line 2"),
        ("1.5;2\n3;4,5\n", "line 1: \"1.5\" has a point, but \"4,5\" on line 2"),
        ("1.23,5;2\n3;4\n", "line 1: column 1: \"1.23,5\" is not a number"),
        ("i,j,x\n1,1,4\n1,1,3\n", "line 3: row 1, column 1 is listed twice"),
        ("1,2\n\"3,4\n", "line 2: a quotation mark is never closed"),
        ("a,b\n", "holds no numbers"),
        ("\n \n", "the file is empty"),
    ] {
        let message = read(text, Shape::Square).unwrap_err();
        assert!(message.starts_with("a.csv") && message.contains(expected), "{text:?}: {message}");
    }
}
