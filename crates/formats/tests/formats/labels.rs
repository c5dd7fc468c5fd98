//! Rows are matched by their labels, or the file is refused.

use corefield_formats::{Format, Labels, Matrix, Shape};

use crate::{matrix, read_as, read_with};

fn read_b(a: &str, b: &str) -> Result<Vec<f64>, String> {
    let a = read_as("a.csv", a, Shape::Square)?;
    let b = read_with("b.csv", b, Shape::Rows(3), |options| options.matrix_labels = a.labels)?;
    Ok(b.matrix.into_values())
}

const NAMED: &str = "name,x,y,z\nx,1,0,0\ny,0,1,0\nz,0,0,1\n";
const HEADED: &str = "x,y,z\n1,0,0\n0,1,0\n0,0,1\n";
const NUMBERED: &str = ",0,1,2\n0,1,0,0\n1,0,1,0\n2,0,0,1\n";
const STATIONS: &str = "station,101,205,7\n101,1,0,0\n205,0,1,0\n7,0,0,1\n";
const BARE: &str = "1,0,0\n0,1,0\n0,0,1\n";

#[test]
fn the_rows_of_b_take_the_order_of_a() {
    for (a, b) in [
        (NAMED, "name,b\nz,3.5\nx,1.5\ny,2.5\n"),
        (NAMED, "y,z,x\n2.5,3.5,1.5\n"),
        (NAMED, ",0\n0,1.5\n1,2.5\n2,3.5\n"),
        (NAMED, "X,1.5\nY,2.5\nZ,3.5\n"),
        (HEADED, "z,3.5\nx,1.5\ny,2.5\n"),
        (HEADED, "left,1.5\nmiddle,2.5\nright,3.5\n"),
        (NUMBERED, ",b\n2,3.5\n0,1.5\n1,2.5\n"),
        (NUMBERED, "\"x\"\n\"1\" 1.5\n\"2\" 2.5\n\"3\" 3.5\n"),
        (STATIONS, "station,b\n7,3.5\n205,2.5\n101,1.5\n"),
        (BARE, "z,1.5\nx,2.5\ny,3.5\n"),
    ] {
        assert_eq!(read_b(a, b), Ok(vec![1.5, 2.5, 3.5]), "{a:?} and {b:?}");
    }
}

#[test]
fn labels_that_cannot_be_matched_are_refused() {
    for (a, b) in [
        (NAMED, "z,3.5\nx,1.5\nw,2.5\n"),
        (NAMED, "x,1.5\nx,2.5\nz,3.5\n"),
        (NAMED, "Z,3.5\nX,1.5\nY,2.5\n"),
        (NAMED, "p,1.5\nq,2.5\nr,3.5\n"),
        (HEADED, "z,3.5\nx,1.5\nw,2.5\n"),
        (BARE, ",b\n2,3.5\n0,1.5\n1,2.5\n"),
    ] {
        let message = read_b(a, b).unwrap_err();
        assert!(message.starts_with("b.csv") && message.contains("--ignore-labels"), "{message}");
    }
}

#[test]
fn the_rows_of_a_take_the_order_of_its_columns() {
    let text = ",x,y\ny,1,3\nx,4,1\n";
    let reading = read_as("a.csv", text, Shape::Square).unwrap();
    assert_eq!(reading.matrix, matrix(&[[4., 1.], [1., 3.]]));
    assert_eq!(reading.labels.rows, ["x", "y"]);
    let ignored = read_with("a.csv", text, Shape::Square, |options| options.ignore_labels = true);
    assert_eq!(ignored.unwrap().matrix, matrix(&[[1., 3.], [4., 1.]]));
}

#[test]
fn labels_are_written_as_text_and_read_back() {
    let rows = ["a, \"b\"", "#2", "=SUM(A1)"].map(str::to_owned).to_vec();
    let labels = Labels { corner: "name".to_owned(), rows, columns: vec!["x".to_owned()] };
    let x = Matrix::new(3, 1, vec![1.125, 2.375, 3.625]).unwrap();
    for format in [Format::Csv, Format::Tsv] {
        let mut written = Vec::new();
        format.write(&mut written, &x, &labels).unwrap();
        let reading = read_as("x", written, Shape::Rows(3)).unwrap();
        assert_eq!(reading.matrix, x);
        assert_eq!(reading.labels.rows, ["a, \"b\"", "#2", "'=SUM(A1)"]);
    }
}
