//! The cells of a table under one separator. The first row and the first column may be labels, so
//! they stay text until the layout is known; all other cells are numbers at once.

use std::ops::RangeInclusive;

use super::{
    marks::{self, DecimalMark, Evidence, Marks},
    records::{Record, Separator, Splitter},
};
use crate::{Matrix, error::Fault, memory, number::Refusal};

/// The last of the lines of text above the numbers.
pub struct Header {
    /// With the titles above it.
    pub lines: RangeInclusive<usize>,
    pub cells: Vec<String>,
    /// Whether its commas are followed by spaces and those of the numbers are not, as in `Load, kN`.
    pub is_prose: bool,
}

pub struct Grid {
    splitter: Splitter,
    pub header: Option<Header>,
    /// The first row that has a number in it.
    pub top: Vec<String>,
    /// The line and the first cell of every row.
    pub left: Vec<(usize, String)>,
    pub width: usize,
    /// Whether the top row is a header without a corner, as R writes it. One has been put in.
    pub top_lacks_corner: bool,
    top_is_quoted: bool,
    /// Whether the last row has quotes around its first cell alone.
    pub left_is_quoted: bool,
    /// Whether a cell starts like `05`, which is half of a number rather than a number.
    pub has_leading_zeros: bool,
    /// Of the cells in neither the top row nor the left column.
    pub marks: Marks,
    /// Row by row, with NaN in the top row and the left column.
    values: Vec<f64>,
    /// For each mark, the places in `values` where it may group thousands.
    doubtful: [Vec<usize>; 2],
}

impl Grid {
    pub fn new(separator: Separator, text_lines: &[Record], top: &Record) -> Self {
        let mut splitter = Splitter::new(separator);
        let mut cells = |record| -> Vec<String> {
            splitter.split(record).into_iter().map(str::to_owned).collect()
        };
        let header = text_lines.last().map(|header| Header {
            lines: text_lines[0].line..=header.line,
            cells: cells(header),
            is_prose: header.text.contains(", ") && !top.text.contains(", "),
        });
        let top_cells = cells(top);
        Self {
            splitter,
            header,
            left: vec![(top.line, top_cells[0].clone())],
            width: top_cells.len(),
            values: vec![f64::NAN; top_cells.len()],
            has_leading_zeros: top_cells[1..].iter().any(|cell| has_leading_zero(cell)),
            top: top_cells,
            top_lacks_corner: false,
            top_is_quoted: top.text.starts_with('"') && top.text.trim_end().ends_with('"'),
            left_is_quoted: top.quotes_its_label(),
            marks: Marks::default(),
            doubtful: Default::default(),
        }
    }

    pub fn separator(&self) -> Separator {
        self.splitter.separator
    }

    pub fn rows(&self) -> usize {
        self.left.len()
    }

    pub fn push(&mut self, record: &Record) -> Result<(), Fault> {
        let (line, row) = (record.line, self.splitter.split(record));
        self.left_is_quoted = record.quotes_its_label();
        if self.left.len() == 1
            && row.len() == self.width + 1
            && self.top_is_quoted
            && self.left_is_quoted
        {
            self.top.insert(0, String::new());
            self.left[0].1.clear();
            self.values.push(f64::NAN);
            (self.width, self.top_lacks_corner) = (row.len(), true);
        }
        // A row of empty cells in quotes is as empty as one without.
        if row == [""] && self.width > 1 {
            return Ok(());
        }
        if row.len() != self.width {
            let (count, width, first_line) = (row.len(), self.width, self.left[0].0);
            let cells = if count == 1 { "cell" } else { "cells" };
            let cause = format!("the row has {count} {cells}, but line {first_line} has {width}");
            return Err(Fault::at(line, cause));
        }
        if self.width == 1 {
            parse_at(line, 0, row[0])?;
        }
        memory::grow(&mut self.values, self.width).map_err(|fault| fault.on_line(line))?;
        self.values.push(f64::NAN);
        for (column, cell) in row.iter().enumerate().skip(1) {
            let (value, evidence) = parse_at(line, column, cell)?;
            self.marks.note(line, cell, evidence)?;
            if let Evidence::Doubtful(mark) = evidence
                && !self.marks.is_certain(mark)
            {
                self.doubtful[mark as usize].push(self.values.len());
            }
            self.has_leading_zeros |= has_leading_zero(cell);
            self.values.push(value);
        }
        self.left.push((line, row[0].to_owned()));
        Ok(())
    }

    /// The value of a cell with its mark taken as decimal, or NaN.
    pub fn value(&self, row: usize, column: usize) -> f64 {
        let text = match (row, column) {
            (_, 0) => &self.left[row].1,
            (0, _) => &self.top[column],
            _ => return self.values[row * self.width + column],
        };
        marks::parse(text).map_or(f64::NAN, |(value, _)| value)
    }

    /// The row, column and text of the cells in the top row and the left column that are data, if
    /// the data starts at `origin`.
    fn edges(&self, origin: [usize; 2]) -> impl Iterator<Item = (usize, usize, &str)> {
        let top = (1..self.width).map(|column| (0, column, self.top[column].as_str()));
        let left = (origin[0]..self.rows()).map(|row| (row, 0, self.left[row].1.as_str()));
        top.filter(move |_| origin[0] == 0).chain(left.filter(move |_| origin[1] == 0))
    }

    /// The marks of all the data from `origin` on, or the fault of a cell that is no number.
    pub fn marks_from(&self, origin: [usize; 2]) -> Result<Marks, Fault> {
        let mut marks = self.marks.clone();
        for (row, column, cell) in self.edges(origin) {
            let line = self.left[row].0;
            marks.note(line, cell, parse_at(line, column, cell)?.1)?;
        }
        Ok(marks)
    }

    /// The data from `origin` on, in a table with this decimal mark.
    pub fn into_matrix(
        mut self,
        origin: [usize; 2],
        mark: Option<DecimalMark>,
    ) -> Result<Matrix, Fault> {
        let (mut values, mut doubtful) =
            (std::mem::take(&mut self.values), std::mem::take(&mut self.doubtful));
        for (row, column, cell) in self.edges(origin) {
            let (at, (value, evidence)) =
                (row * self.width + column, parse_at(self.left[row].0, column, cell)?);
            values[at] = value;
            if let Evidence::Doubtful(mark) = evidence {
                doubtful[mark as usize].push(at);
            }
        }
        for &at in mark.iter().flat_map(|&mark| &doubtful[1 - mark as usize]) {
            values[at] = (values[at] * 1000.0).round();
        }
        values.drain(..origin[0] * self.width);
        if origin[1] > 0 {
            let mut columns = (0..self.width).cycle();
            values.retain(|_| columns.next() != Some(0));
        }
        Matrix::from_rows(self.rows() - origin[0], self.width - origin[1], values)
    }
}

fn parse_at(line: usize, column: usize, cell: &str) -> Result<(f64, Evidence), Fault> {
    marks::parse(cell).map_err(|refusal: Refusal| {
        let cause = if cell.is_empty() { "the cell is empty" } else { &refusal.explain(cell) };
        Fault::at(line, format!("column {}: {cause}", column + 1))
    })
}

fn has_leading_zero(cell: &str) -> bool {
    matches!(cell.as_bytes(), [b'0', b'0'..=b'9', ..])
}
