//! Sparse matrices as tables of row, column and value.

use std::collections::HashSet;

use super::{grid::Grid, layout::headings};
use crate::{Matrix, Shape, error::Fault, memory};

const ROW_HEADINGS: [&str; 4] = ["i", "r", "row", "rows"];
const COLUMN_HEADINGS: [&str; 6] = ["j", "c", "col", "cols", "column", "columns"];

/// Which of three columns hold the row, the column and the value.
pub type Order = [usize; 3];
/// The order of triplets that have no headings.
pub const USUAL: Order = [0, 1, 2];

fn position(headings: &[String], names: &[&str]) -> Option<usize> {
    headings.iter().position(|heading| names.contains(&heading.to_lowercase().as_str()))
}

/// The order of the three columns of data from `origin` on, if they are headed as triplets are.
pub fn named_order(grid: &Grid, origin: [usize; 2]) -> Option<Order> {
    let (_, headings) = headings(grid, origin).filter(|(_, headings)| headings.len() == 3)?;
    let (row, column) = (position(headings, &ROW_HEADINGS)?, position(headings, &COLUMN_HEADINGS)?);
    // Single letters, as in r, g, c or k, j, i, say too little unless they stand as usual.
    let order = [row, column, 3 - row - column];
    (order == USUAL || headings[row].len() > 1 || headings[column].len() > 1).then_some(order)
}

/// Whether the first column is headed as the rows of triplets are, and as row labels may be.
pub fn starts_with_rows(grid: &Grid) -> bool {
    headings(grid, [0, 0]).is_some_and(|(_, headings)| position(headings, &ROW_HEADINGS) == Some(0))
}

/// Whether the data from `origin` on could be the triplets of a matrix of this shape: each place
/// listed once, no column left empty, and for A the whole diagonal.
pub fn are_possible(grid: &Grid, origin: [usize; 2], order: Order, shape: Shape) -> bool {
    let count = grid.rows() - origin[0];
    if grid.width - origin[1] != 3 || count < 2 {
        return false;
    }
    let cell = |row, part: usize| grid.value(row, origin[1] + order[part]);
    let rows = origin[0]..grid.rows();
    let place = |row| Some([index(cell(row, 0))?, index(cell(row, 1))?]);
    let Some(places) = rows.clone().map(place).collect::<Option<HashSet<_>>>() else {
        return false;
    };
    let (base, [height, width]) = extent(places.iter().copied());
    let columns: HashSet<usize> = places.iter().map(|place| place[1]).collect();
    let fits = match shape {
        Shape::Square => (base..base + height.max(width)).all(|at| places.contains(&[at, at])),
        Shape::Rows(expected) => height <= expected,
        Shape::Any => true,
    };
    // Programs list either no zeros or every entry.
    let lists_no_zero = || rows.clone().all(|row| cell(row, 2) != 0.0);
    places.len() == count
        && columns.len() == width
        && fits
        && (height.checked_mul(width) == Some(count) || lists_no_zero())
}

/// The matrix that `table` lists, and the number of its first row. `lines` has each row's line.
pub fn expand(
    table: &Matrix,
    order: Order,
    lines: &[usize],
    shape: Shape,
) -> Result<(Matrix, usize), Fault> {
    let cell = |row: usize, part: usize| table.values()[order[part] * table.rows() + row];
    let place = |row: usize| {
        let place = index(cell(row, 0)).zip(index(cell(row, 1))).map(<[usize; 2]>::from);
        place
            .ok_or_else(|| Fault::at(lines[row], "a row and a column must be whole numbers from 0"))
    };
    let places = (0..table.rows()).map(place).collect::<Result<Vec<_>, _>>()?;
    let (base, [height, width]) = extent(places.iter().copied());
    let (height, width) = match shape {
        Shape::Square => (height.max(width), height.max(width)),
        Shape::Rows(expected) => (height.max(expected), width),
        Shape::Any => (height, width),
    };
    let (mut values, mut listed) = (memory::zeros(height, width)?, HashSet::new());
    for (at, [row, column]) in places.into_iter().enumerate() {
        if !listed.insert([row, column]) {
            return Err(Fault::at(
                lines[at],
                format!("row {row}, column {column} is listed twice"),
            ));
        }
        values[(column - base) * height + row - base] = cell(at, 2);
    }
    Ok((Matrix::from_columns(height, width, values), base))
}

fn index(value: f64) -> Option<usize> {
    (value.fract() == 0.0 && (0.0..=f64::from(u32::MAX)).contains(&value)).then_some(value as usize)
}

/// The first index, which is 0 if any is and otherwise 1, and the rows and columns in use.
fn extent(places: impl Iterator<Item = [usize; 2]> + Clone) -> (usize, [usize; 2]) {
    let base = usize::from(!places.clone().any(|place| place.contains(&0)));
    let length = |axis: usize| places.clone().map(|place| place[axis] + 1 - base).max();
    (base, [0, 1].map(|axis| length(axis).unwrap_or(0)))
}
