//! Telling the labels of a table from its data: which of the four ways to take or leave the top
//! row and the left column are possible.

use std::collections::HashSet;

use super::{
    grid::Grid,
    marks::{self, Marks},
    records::Separator,
};
use crate::{Labels, ReadOptions, Shape, error::Fault, labels::is_numbering};

/// Headings that mark a first column of labels.
const INDEX_HEADINGS: [&str; 11] =
    ["", "i", "id", "idx", "index", "label", "n", "name", "node", "row", "unnamed: 0"];

/// One possible reading of a [`Grid`].
pub struct Layout {
    /// The first row and the first column of the data: each is 0 or 1.
    pub origin: [usize; 2],
    pub marks: Marks,
    /// Whether the top row may as well be a row too many, so that the user must confirm it.
    pub is_doubtful: bool,
}

/// Every possible layout, or else why the table is not plain numbers.
pub fn layouts(grid: &Grid, options: &ReadOptions) -> Result<Vec<Layout>, Fault> {
    let mut found = Vec::new();
    for origin in [[0, 0], [0, 1], [1, 0], [1, 1]] {
        if origin[0] == grid.rows() || origin[1] == grid.width {
            continue;
        }
        let Ok(marks) = grid.marks_from(origin) else { continue };
        let view = View::new(grid, origin, options);
        let certainty = match origin {
            [0, 0] => view.is_all_data().then_some(true),
            [0, _] => view.has_row_labels().then_some(true),
            [_, 0] => view.has_column_numbers(&marks),
            _ => view.has_both(),
        };
        if let Some(is_certain) = certainty.filter(|_| view.check_header().is_ok()) {
            found.push(Layout { origin, marks, is_doubtful: !is_certain });
        }
    }
    if found.is_empty() {
        let view = View::new(grid, [0, 0], options);
        let is_labelled = grid.width > 1 && view.are_words();
        let could_be_labelled = grid.width > 1 && view.are_all(|cell| !is_number(cell));
        grid.marks_from([0, usize::from(is_labelled)]).map_err(
            |fault| match could_be_labelled {
                true if !is_labelled => fault.with("; if the column holds labels, head it `index`"),
                _ => fault,
            },
        )?;
        view.check_header()?;
        return Err(Fault::at(grid.left[0].0, "the header leaves no column of numbers"));
    }
    Ok(found)
}

/// The labels that `origin` leaves outside the data.
pub fn labels(grid: &Grid, origin: [usize; 2]) -> Labels {
    let (corner, columns) = headings(grid, origin).unwrap_or_default();
    let left = grid.left[origin[0]..].iter().map(|(_, label)| label.clone());
    let has_rows = origin[1] == 1 && left.clone().any(|label| !label.is_empty());
    Labels {
        corner: corner.unwrap_or_default().to_owned(),
        rows: if has_rows { left.collect() } else { Vec::new() },
        columns: columns.to_vec(),
    }
}

/// The heading of the row labels if there is one, and a heading for each column of data. `None`
/// if there is no header, or it has another width.
pub fn headings(grid: &Grid, origin: [usize; 2]) -> Option<(Option<&str>, &[String])> {
    let cells = if origin[0] == 1 { &grid.top } else { &grid.header.as_ref()?.cells };
    match (grid.width.checked_sub(cells.len())?, origin[1]) {
        (0, 1) => Some((Some(&cells[0]), &cells[1..])),
        // R leaves out the corner.
        (0, 0) | (1, 1) => Some((None, cells)),
        _ => None,
    }
}

/// A grid as one layout would have it.
struct View<'a> {
    grid: &'a Grid,
    origin: [usize; 2],
    options: &'a ReadOptions,
    /// The left column, beside the data's rows.
    left: Vec<&'a str>,
    /// What stands above it, in lower case.
    corner: Option<String>,
    lacks_corner: bool,
}

impl<'a> View<'a> {
    fn new(grid: &'a Grid, origin: [usize; 2], options: &'a ReadOptions) -> Self {
        let headings = headings(grid, [origin[0], 1]);
        Self {
            grid,
            origin,
            options,
            left: grid.left[origin[0]..].iter().map(|(_, cell)| cell.as_str()).collect(),
            corner: headings.and_then(|(corner, _)| corner).map(str::to_lowercase),
            lacks_corner: headings.is_some_and(|(corner, _)| corner.is_none()),
        }
    }

    fn are_all(&self, test: impl Fn(&str) -> bool) -> bool {
        self.left.iter().all(|cell| test(cell))
    }

    /// Whether the left column is names or dates, and not mistyped, missing or decorated numbers.
    fn are_words(&self) -> bool {
        self.are_all(|cell| is_word(cell) || is_date(cell))
            && !self.are_all(|cell| is_number(cell) || is_missing(cell))
    }

    /// Whether the left column holds the numbers of the rows, or the labels of A's, in any order.
    fn names_the_rows(&self) -> bool {
        let mut numbers = self.left.clone();
        // Two small numbers are in some order too often to mean anything.
        if numbers.len() > 2 {
            numbers.sort_by_key(|number| number.parse::<usize>().ok());
        }
        let known = &self.options.matrix_labels.rows;
        (numbers.len() > 1 && is_numbering(&numbers))
            || (!is_numbering(known) && are_same_labels(&self.left, known))
    }

    /// Whether the left column of B looks like years or serial numbers: whole numbers that count
    /// up, or that rise under a heading and beside fractions.
    fn may_be_keys(&self) -> bool {
        let keys: Option<Vec<u64>> = self.left.iter().map(|cell| cell.parse().ok()).collect();
        let is_open = !self.is_square() && !self.lacks_corner;
        let Some(keys) = keys.filter(|keys| keys.len() > 2 && is_open) else { return false };
        let is_beside_fractions = || self.grid.marks_from(self.origin).is_ok_and(|it| it.any());
        keys.is_sorted_by(|key, next| key < next)
            && (keys.is_sorted_by(|key, next| next - key == 1)
                || (self.corner.is_some() && is_beside_fractions()))
    }

    fn has_index_heading(&self) -> bool {
        self.corner.as_ref().is_some_and(|corner| {
            INDEX_HEADINGS.contains(&corner.as_str())
                || *corner == self.options.matrix_labels.corner.to_lowercase()
        })
    }

    /// Whether the text above the top row is more than a title.
    fn has_text_header(&self) -> bool {
        self.grid.header.as_ref().is_some_and(|header| header.cells.len() > 1 && !header.is_prose)
    }

    fn is_square(&self) -> bool {
        self.options.shape == Shape::Square
    }

    /// Refuses a header of another width. A title, or words split at blanks, is not one.
    fn check_header(&self) -> Result<(), Fault> {
        let (grid, width) = (self.grid, self.grid.width);
        match &grid.header {
            Some(header)
                if headings(grid, self.origin).is_none()
                    && header.cells.len() > 1
                    && width > 1
                    && !header.is_prose
                    && grid.separator() != Separator::Blanks =>
            {
                let headings = header.cells.len();
                let cause = format!("the row has {width} cells, but the header has {headings}");
                Err(Fault::at(grid.left[0].0, cause))
            }
            _ => Ok(()),
        }
    }

    fn is_all_data(&self) -> bool {
        // In a square matrix the shape decides.
        let is_index = !self.is_square()
            && self.names_the_rows()
            && (self.has_index_heading() || self.grid.left_is_quoted);
        self.grid.width == 1 || !(is_index || self.corner.as_deref() == Some(""))
    }

    fn has_row_labels(&self) -> bool {
        let grid = self.grid;
        let is_whole = |cell: &str| cell.parse::<u64>().is_ok();
        let are_text = self.are_all(|cell| !is_number(cell));
        let has_text = !self.are_all(is_number);
        let headings = headings(grid, self.origin).map_or(&[][..], |(_, headings)| headings);
        let is_as_r_writes_it = self.lacks_corner
            && ((grid.left_is_quoted && self.are_all(|cell| !cell.contains(',')))
                || (headings.len() > 1 && grid.separator() != Separator::Blanks));
        let completes_a_square = self.is_square()
            && grid.width == grid.rows() + 1
            && (are_text
                || self.has_index_heading()
                || self.lacks_corner
                || are_same_labels(&self.left, headings));
        self.corner.as_deref() == Some("")
            || self.are_words()
            || (grid.rows() > 1 && self.are_all(str::is_empty))
            || self.names_the_rows()
            || self.may_be_keys()
            || self.left == ["0"]
            || is_as_r_writes_it
            || completes_a_square
            || (self.has_index_heading() && (has_text || self.are_all(is_whole)))
    }

    /// Whether the top row numbers the columns, as pandas does, and whether that is certain.
    fn has_column_numbers(&self, marks: &Marks) -> Option<bool> {
        let top = &self.grid.top;
        let is_from_zero = top[0] == "0";
        let stands_out = self.is_square()
            || (marks.any() && (is_from_zero || top.len() > 1))
            || (is_from_zero && top.len() > 1);
        (!self.has_text_header()
            && is_numbering(top)
            && (is_from_zero || (stands_out && top.len() > 1)))
            .then_some(stands_out)
    }

    /// Whether the top row is a header over row labels, and whether that is certain.
    fn has_both(&self) -> Option<bool> {
        let (corner, columns) = (self.grid.top[0].as_str(), &self.grid.top[1..]);
        if is_number(corner) || is_missing(corner) || !(corner.is_empty() || is_word(corner)) {
            return None;
        }
        if self.has_text_header() && !corner.is_empty() {
            return None;
        }
        let numbers_columns = is_numbering(columns);
        if !self.is_square() {
            let is_certain = self.has_index_heading()
                || (numbers_columns && (columns[0] == "0" || columns.len() > 1));
            return (is_certain || self.are_words()).then_some(is_certain);
        }
        // A symmetric matrix with a bad first entry looks like a table whose rows and columns have
        // the same numbers for labels, so those must be several, distinct, and not negative.
        let are_numbers_labels = (self.left.len() > 1 || self.left == ["0"])
            && self.are_all(|cell| !cell.starts_with('-'))
            && ((numbers_columns && self.names_the_rows()) || are_same_labels(&self.left, columns));
        let are_whole = self.are_all(|cell| cell.parse::<u64>().is_ok());
        let is_header = (self.are_words() && (numbers_columns || self.has_index_heading()))
            || (are_numbers_labels && (self.has_index_heading() || are_whole));
        is_header.then_some(true)
    }
}

/// Whether both are the same distinct labels, in any order.
fn are_same_labels(cells: &[&str], labels: &[String]) -> bool {
    let distinct = || labels.iter().map(String::as_str).collect::<HashSet<_>>();
    cells.len() == labels.len() && {
        let mut unused = distinct();
        cells.iter().all(|cell| unused.remove(cell))
    }
}

pub fn is_number(cell: &str) -> bool {
    marks::parse(cell) != Err(crate::number::Refusal::NotANumber)
}

/// Whether a letter comes before any digit, unlike in `$5`, `5%` or `1.O`.
pub fn is_word(cell: &str) -> bool {
    cell.chars().find(|character| character.is_alphanumeric()).is_some_and(char::is_alphabetic)
}

/// Whether `cell` starts like `2024-01-31`, `31/01/2024` or `31.01.2024`.
fn is_date(cell: &str) -> bool {
    let day = cell.split([' ', 'T']).next().unwrap_or_default();
    let parts: Vec<&str> = day.split(['-', '/', '.']).collect();
    parts.len() == 3 && parts.iter().all(|part| part.parse::<u16>().is_ok()) && !is_number(cell)
}

/// Whether `cell` is how some program writes a value that it lacks.
pub fn is_missing(cell: &str) -> bool {
    cell.starts_with('#')
        || ["NA", "N/A", "NULL"].iter().any(|missing| cell.eq_ignore_ascii_case(missing))
}
