//! Collecting the rows of a table, and telling its labels from its data.

use std::ops::RangeInclusive;

use super::cells::{self, Marks};
use crate::{
    Matrix, ReadOptions, Reading, Shape,
    error::{Fault, excerpt},
    memory,
    number::Refusal,
};

/// Headings that mark a first column of row numbers.
const INDEX_HEADINGS: [&str; 9] = ["", "i", "id", "idx", "index", "n", "node", "row", "unnamed: 0"];
const REMEDY: &str = "ask for decimal commas (--decimal-comma)";

pub struct Table {
    separator: u8,
    header: Option<Header>,
    /// The first row of numbers, if it might be the numbers of the columns instead.
    doubtful: Option<Doubtful>,
    /// Row by row, with NaN for a label in the first column.
    values: Vec<f64>,
    rows: usize,
    /// The cells in each row, and the line that set the number.
    width: (usize, usize),
    first_column: FirstColumn,
    marks: Marks,
    halves: Halves,
}

enum Doubtful {
    /// It reads 0, 1, 2, as pandas numbers columns. It is held among the rows.
    Counting { line: usize },
    /// It starts with an empty cell or a word. It is a header if that is the corner of row labels.
    Cornered { line: usize, cells: Vec<String> },
}

struct Header {
    /// With any titles above it.
    lines: RangeInclusive<usize>,
    corner: String,
    width: usize,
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
    pub fn new(separator: u8, options: &ReadOptions) -> Self {
        Self {
            separator,
            header: None,
            doubtful: None,
            values: Vec::new(),
            rows: 0,
            width: (0, 0),
            first_column: FirstColumn::default(),
            marks: Marks::new(separator == b';' || options.decimal_comma),
            halves: Halves { possible: separator == b',', telltale: None },
        }
    }

    pub fn set_header(&mut self, lines: RangeInclusive<usize>, cells: &[&str]) {
        let corner = cells.first().map_or_else(String::new, |corner| corner.to_lowercase());
        self.header = Some(Header { lines, corner, width: cells.len() });
    }

    /// Adds the first row that has a number in it.
    pub fn push_first(&mut self, line: usize, row: &[&str]) -> Result<(), Fault> {
        if row.len() > 1 && cells::parse(row[0]) == Err(Refusal::NotANumber) {
            let cells = row.iter().map(|&cell| cell.to_owned()).collect();
            self.doubtful = Some(Doubtful::Cornered { line, cells });
            return Ok(());
        }
        if counts_from(0, row) {
            self.doubtful = Some(Doubtful::Counting { line });
        }
        self.push(line, row)
    }

    /// Decides, now that the other rows are known, whether a first row with a corner is a header.
    fn settle_cornered(&mut self, line: usize, row: &[&str], shape: Shape) -> Result<(), Fault> {
        let has_labels = self.first_column.labels == self.rows;
        let has_numbers = self.first_column.row_numbers.contains(&self.rows);
        let numbers_columns = counts_from(0, &row[1..]) || counts_from(1, &row[1..]);
        let fills_shape = match shape {
            Shape::Square => self.width.0 == self.rows + 1,
            Shape::Rows(rows) => self.rows == rows,
            Shape::Any => row[0].is_empty(),
        };
        // A symmetric matrix with a bad first entry looks much like a table with numbered rows and
        // columns, so nothing less than counting will do, and one number is not counting.
        let is_corner = INDEX_HEADINGS.contains(&row[0].to_lowercase().as_str());
        let names_columns = (has_labels && (row[0].is_empty() || numbers_columns))
            || (has_numbers && numbers_columns && is_corner && self.rows > 1);
        if fills_shape && names_columns && self.rows > 0 {
            let first = self.header.as_ref().map_or(line, |titles| *titles.lines.start());
            self.header =
                Some(Header { lines: first..=line, corner: String::new(), width: row.len() });
            return Ok(());
        }
        // Its own fault, if it has one, comes before those of later lines.
        let later_fault = self.first_column.first_label.take();
        self.push(line, row)?;
        self.first_column.first_label = self.first_column.first_label.take().or(later_fault);
        self.values.rotate_right(row.len());
        Ok(())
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
            let mut cause =
                format!("the row has {}, but line {width_line} has {width}", cell_count(row.len()));
            if self.halves.possible || (width, row.len()) == (1, 2) {
                cause += &format!("; if this is one column, {REMEDY}");
            }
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
        let doubtful = self.doubtful.take();
        if let Some(Doubtful::Cornered { line, cells }) = &doubtful {
            let row: Vec<&str> = cells.iter().map(String::as_str).collect();
            self.settle_cornered(*line, &row, shape)?;
        }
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
        // A lone 0 above other integers is too likely to be data.
        let stands_out = columns > 1 || self.marks.any();
        let one_row_too_many = match shape {
            Shape::Square => rows == columns + 1,
            Shape::Rows(expected) if rows == expected => false,
            Shape::Rows(expected) => rows - 1 == expected || (rows, columns) == (2, expected),
            Shape::Any => false,
        };
        let mut skipped = self.header.take().map(|header| header.lines);
        if let Some(Doubtful::Counting { line }) =
            doubtful.filter(|_| one_row_too_many && stands_out && !has_index)
        {
            self.values.drain(..columns);
            rows -= 1;
            skipped = Some(skipped.map_or(line, |titles| *titles.start())..=line);
        }
        notes.extend(skipped.map(|lines| match lines.into_inner() {
            (first, last) if first == last => format!("line {first} was taken for a header"),
            (first, last) => format!("lines {first} to {last} were taken for titles and a header"),
        }));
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
            let fits = header.width == columns || (lacks_corner && (labelled || numbered));
            // A lone title, or words split at blanks, say nothing about the columns.
            if !fits && header.width > 1 && columns > 1 && self.separator != b' ' {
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
        match &self.telltale {
            None => Ok(format!("read as two columns of integers; if it is one column, {REMEDY}")),
            Some((line, text)) => Err(Fault::at(
                *line,
                format!("{text} looks like one number with a decimal comma; if so, {REMEDY}"),
            )),
        }
    }
}

fn cell_count(count: usize) -> String {
    format!("{count} cell{}", if count == 1 { "" } else { "s" })
}

/// Whether `cells` are the integers from `start` upwards.
fn counts_from(start: usize, cells: &[&str]) -> bool {
    !cells.is_empty() && cells.iter().zip(start..).all(|(cell, count)| cell.parse() == Ok(count))
}
