//! The text of Octave's `save`, in the layout that Octave 7.3 writes.

use corefield_formats::Shape;

use crate::{matrix, read_as, read_with};

const SAVED: &str = "# Created by Octave 7.3.0
# name: A\n# type: matrix\n# rows: 2\n# columns: 2\n 4.5 -1\n 2 3\n\n
# name: S\n# type: sparse matrix\n# nnz: 3\n# rows: 2\n# columns: 2\n1 1 4.5\n2 1 2\n2 2 3\n\n
# name: D\n# type: diagonal matrix\n# rows: 2\n# columns: 2\n7\n8\n\n
# name: text\n# type: string\n# elements: 1\n# length: 5\nhello\n\n
# name: s\n# type: scalar struct\n# ndims: 2\n 1 1\n# length: 1
# name: A\n# type: int32 matrix\n# ndims: 2\n 2 2\n 1\n 2\n 3\n 4\n\n
# name: z\n# type: complex matrix\n# rows: 1\n# columns: 2\n (0,1) (1,0)\n\n
# name: short\n# type: matrix\n# rows: 2\n# columns: 2\n 1 2\n";

#[test]
fn each_kind_of_variable_is_read_by_name() {
    let read = |name: &str| {
        let reading = read_with("a.mat", SAVED, Shape::Square, |it| it.name = Some(name.into()));
        reading.map(|reading| reading.matrix)
    };
    assert_eq!(read("A"), Ok(matrix(&[[4.5, -1.], [2., 3.]])));
    assert_eq!(read("S"), Ok(matrix(&[[4.5, 0.], [2., 3.]])));
    assert_eq!(read("D"), Ok(matrix(&[[7., 0.], [0., 8.]])));
    assert_eq!(read("s.A"), Ok(matrix(&[[1., 3.], [2., 4.]])));
    for (name, cause) in [("z", "complex"), ("short", "as many numbers"), ("text", "A (2 x 2)")] {
        assert!(read(name).unwrap_err().contains(cause), "{name}");
    }
    assert!(read_as("a.mat", SAVED, Shape::Square).unwrap_err().contains("with --a-name"));
}
