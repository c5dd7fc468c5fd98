//! Collecting the rows of a table, and telling its labels from its data.

use super::cells::{self, Marks};
use crate::{
    Matrix, ReadOptions, Reading, Shape,
    error::{Fault, excerpt},
    memory,
    number::Refusal,
};

/// Headings that mark a first column of row numbers.
const INDEX_HEADINGS: [&str; 8] = ["", "i", "id", "idx", "index", "n", "row", "unnamed: 0"];

pub struct Table {
    first_line: usize,
    header: Option<Header>,
    /// Whether the first row, though taken for data, reads 0, 1, 2 like pandas' column numbers.
    first_row_counts: bool,
    /// Row by row, with NaN for a label in the first column.
    values: Vec<f64>,
    rows: usize,
    /// The cells in each row, and the line that set the number.
    width: (usize, usize),
    first_column: FirstColumn,
    marks: Marks,
    halves: Halves,
}

struct Header {
    corner: String,
    width: usize,
    /// Whether the headings are column numbers.
    numbered: bool,
}

#[derive(Default)]
struct FirstColumn {
    labels: usize,
    /// The fault to raise for the first label, should it prove to be a mistake.
    first_label: Option<Fault>,
    /// How many cells hold their own row number, counting from 0 and from 1.
    row_numbers: [usize; 2],
}

/// Signs that two columns of integers are really one column with decimal commas.
struct Halves {
    possible: bool,
    /// The first line that no program would write for two integers, such as `1,05`.
    telltale: Option<(usize, String)>,
}

impl Table {
    pub fn new(
        line: usize,
        first: &[&str],
        separator: u8,
        options: &ReadOptions,
    ) -> Result<Self, Fault> {
        let is_text = |cell: &&str| cells::parse(cell) == Err(Refusal::NotANumber);
        let mut table = Self {
            first_line: line,
            header: None,
            first_row_counts: counts_from(0, first),
            values: Vec::new(),
            rows: 0,
            width: (0, line),
            first_column: FirstColumn::default(),
            marks: Marks::new(separator == b';' || options.decimal_comma),
            halves: Halves { possible: separator == b',', telltale: None },
        };
        let Some((corner, rest)) = first.split_first() else { return Ok(table) };
        let numbered = corner.is_empty() && (counts_from(0, rest) || counts_from(1, rest));
        if numbered || first.iter().all(is_text) {
            let corner = corner.to_lowercase();
            table.header = Some(Header { corner, width: first.len(), numbered });
        } else {
            table.push(line, first)?;
        }
        Ok(table)
    }

    pub fn push(&mut self, line: usize, row: &[&str]) -> Result<(), Fault> {
        if row.is_empty() {
            return Ok(());
        }
        if self.rows == 0 {
            self.width = (row.len(), line);
        }
        let (width, width_line) = self.width;
        if row.len() != width {
            let count = row.len();
            let cause = format!("the row has {count} cells, but line {width_line} has {width}");
            return Err(Fault::at(line, cause));
        }
        memory::grow(&mut self.values, width).map_err(|fault| fault.on_line(line))?;
        for (column, cell) in row.iter().enumerate() {
            let fault = |refusal: Refusal| {
                let cause =
                    if cell.is_empty() { "the cell is empty" } else { &refusal.explain(cell) };
                Fault::at(line, format!("column {}: {cause}", column + 1))
            };
            match cells::parse(cell) {
                Ok(value) => {
                    self.marks.note(line, cell);
                    self.values.push(value);
                }
                Err(Refusal::NotANumber) if column == 0 && !cell.is_empty() => {
                    self.first_column.labels += 1;
                    self.first_column.first_label.get_or_insert_with(|| fault(Refusal::NotANumber));
                    self.values.push(f64::NAN);
                }
                Err(refusal) => return Err(fault(refusal)),
            }
        }
        for (start, count) in self.first_column.row_numbers.iter_mut().enumerate() {
            *count += usize::from(row[0].parse() == Ok(self.rows + start));
        }
        self.halves.note(line, row);
        self.rows += 1;
        Ok(())
    }

    pub fn finish(mut self, shape: Shape) -> Result<Reading, Fault> {
        let (mut rows, mut columns) = (self.rows, self.width.0);
        if rows == 0 {
            return Err(Fault::new("the file holds no numbers"));
        }
        let mut notes = Vec::new();
        let has_index = self.has_index(shape, &mut notes)?;
        if has_index {
            let mut places = (0..columns).cycle();
            self.values.retain(|_| places.next() != Some(0));
            columns -= 1;
            notes.push("column 1 was taken for row labels".to_owned());
        }
        let one_row_too_many = match shape {
            Shape::Square => rows == columns + 1,
            Shape::Rows(expected) => rows - 1 == expected || (rows, columns) == (2, expected),
            Shape::Any => false,
        };
        let has_column_numbers = self.header.is_none()
            && self.first_row_counts
            && one_row_too_many
            && shape != Shape::Rows(rows);
        if has_column_numbers {
            self.values.drain(..columns);
            rows -= 1;
        }
        if has_column_numbers || self.header.is_some() {
            notes.push(format!("line {} was taken for a header", self.first_line));
        }
        if self.halves.possible && !has_index && !(shape == Shape::Square && rows == 2) {
            notes.push(self.halves.judge()?);
        }
        let decimal_comma = self.marks.finish()?;
        Ok(Reading { matrix: Matrix::from_rows(rows, columns, self.values)?, notes, decimal_comma })
    }

    /// Whether the first column holds row labels.
    fn has_index(&mut self, shape: Shape, notes: &mut Vec<String>) -> Result<bool, Fault> {
        let (rows, (columns, width_line)) = (self.rows, self.width);
        let labelled = self.first_column.labels == rows && columns > 1;
        if let Some(fault) = self.first_column.first_label.take().filter(|_| !labelled) {
            return Err(fault);
        }
        let numbered = self.first_column.row_numbers.contains(&rows) && columns > 1;
        // R leaves out the corner, and pandas leaves it empty.
        let lacks_corner = self.header.as_ref().is_some_and(|header| header.width + 1 == columns);
        if let Some(header) = &self.header {
            if header.numbered && !labelled && !numbered {
                return Err(Fault::at(self.first_line, "column 1: the cell is empty"));
            }
            let fits = header.width == columns || (lacks_corner && (labelled || numbered));
            // A title or a heading with spaces in it says nothing about the columns.
            if !fits && header.width > 1 && columns > 1 {
                let width = header.width;
                let cause = format!("the row has {columns} cells, but the header has {width}");
                return Err(Fault::at(width_line, cause));
            }
        }
        let corner = self.header.as_ref().map(|header| header.corner.as_str());
        let is_named =
            lacks_corner || corner.is_some_and(|corner| INDEX_HEADINGS.contains(&corner));
        let has_index = labelled
            || (corner == Some("") && columns > 1)
            || match shape {
                Shape::Square => columns == rows + 1 && (numbered || is_named),
                Shape::Rows(_) | Shape::Any => numbered && is_named,
            };
        if numbered && !has_index && rows > 2 && shape != Shape::Square {
            let note = "column 1 was taken for data, though it counts the rows; head it `index` \
                        if it is not";
            notes.push(note.to_owned());
        }
        Ok(has_index)
    }
}

impl Halves {
    fn note(&mut self, line: usize, row: &[&str]) {
        let digits = |text: &str| !text.is_empty() && text.bytes().all(|b| b.is_ascii_digit());
        let &[whole, fraction] = row else {
            self.possible = false;
            return;
        };
        let mantissa = fraction.split(['e', 'E']).next().unwrap_or_default();
        self.possible &= digits(whole.trim_start_matches('-')) && digits(mantissa);
        if self.telltale.is_none()
            && (whole == "-0" || (mantissa.starts_with('0') && mantissa != "0"))
        {
            self.telltale = Some((line, excerpt(&row.join(","))));
        }
    }

    /// A note for a table that is only ambiguous, or a refusal for one that looks misread.
    fn judge(&self) -> Result<String, Fault> {
        const REMEDY: &str = "ask for decimal commas (--decimal-comma)";
        match &self.telltale {
            None => Ok(format!("read as two columns of integers; if it is one column, {REMEDY}")),
            Some((line, text)) => Err(Fault::at(
                *line,
                format!("{text} looks like one number with a decimal comma; if so, {REMEDY}"),
            )),
        }
    }
}

/// Whether `cells` are the integers from `start` upwards.
fn counts_from(start: usize, cells: &[&str]) -> bool {
    !cells.is_empty() && cells.iter().zip(start..).all(|(cell, count)| cell.parse() == Ok(count))
}
