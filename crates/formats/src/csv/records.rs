//! The records of a table, and their cells.

use crate::{error::Fault, lines::Lines};

/// A quoted cell may hold line breaks, up to this many.
const MAX_LINES_IN_A_RECORD: usize = 100;

/// One row of a table, as text.
pub struct Record {
    /// The number of its first line.
    pub line: usize,
    pub text: String,
}

impl Record {
    /// The next record that is neither a `#` or `%` comment nor a row of empty cells.
    pub fn read(lines: &mut Lines) -> Result<Option<Self>, Fault> {
        let is_empty = |text: &str| text.bytes().all(|byte| b",;| \t".contains(&byte));
        let mut record = loop {
            match lines.next()? {
                Some((_, text)) if is_comment(text) || is_empty(text) => {}
                Some((line, text)) => break Self { line, text: text.to_owned() },
                None => return Ok(None),
            }
        };
        for _ in 0..MAX_LINES_IN_A_RECORD {
            if memchr::memchr_iter(b'"', record.text.as_bytes()).count().is_multiple_of(2) {
                return Ok(Some(record));
            }
            let Some((_, text)) = lines.next()? else { break };
            record.text.push(' ');
            record.text.push_str(text);
        }
        Err(Fault::at(record.line, "a quotation mark is never closed"))
    }

    /// The separator that Excel's `sep=` line names.
    pub fn declared_separator(&self) -> Option<Separator> {
        match self.text.trim_matches('"').as_bytes() {
            b"sep= " => Some(Separator::Blanks),
            &[b's', b'e', b'p', b'=', byte] if byte != b'"' => Some(Separator::Byte(byte)),
            _ => None,
        }
    }

    /// The separators that this record may have, the likeliest first. No number holds a semicolon,
    /// a tab or a bar, so the first of those is certain. Commas and blanks may be part of a number.
    pub fn separators(&self) -> Vec<Separator> {
        let unquoted = || self.text.trim_matches(' ').split('"').step_by(2);
        let holds = |piece: &str| unquoted().any(|part| part.contains(piece));
        let tabs_only_pad = (holds(",\t") || holds("\t,")) || !self.text.trim().contains('\t');
        let certain = [(";", true), ("\t", !tabs_only_pad), ("|", true)];
        if let Some((piece, _)) = certain.iter().find(|&&(piece, counts)| counts && holds(piece)) {
            return vec![Separator::Byte(piece.as_bytes()[0])];
        }
        let possible = [
            (Separator::COMMA, holds(",")),
            (Separator::Blanks, holds(" ")),
            (Separator::None, true),
        ];
        let mut separators: Vec<_> =
            possible.iter().filter(|entry| entry.1).map(|entry| entry.0).collect();
        // A tab at the start may follow the empty corner of a header.
        separators.extend(self.text.starts_with('\t').then_some(Separator::TAB));
        separators
    }

    /// Whether the first cell is in quotes and the last is not, as R writes row names.
    pub fn quotes_its_label(&self) -> bool {
        self.text.starts_with('"') && !self.text.trim_end().ends_with('"')
    }
}

/// A spreadsheet's `#N/A` or `#DIV/0!` is a cell that must be refused, not a comment.
fn is_comment(line: &str) -> bool {
    const ERRORS: [&str; 8] = ["N/A", "DIV/0!", "VALUE!", "REF!", "NAME?", "NUM!", "NULL!", "###"];
    let is_cell = |rest: &str| ERRORS.iter().any(|error| rest.starts_with(error));
    line.trim_start().strip_prefix(['#', '%']).is_some_and(|rest| !is_cell(rest))
}

/// What stands between the cells of a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Separator {
    Byte(u8),
    /// Any run of spaces and tabs.
    Blanks,
    /// The table has one column.
    None,
}

impl Separator {
    pub const COMMA: Self = Self::Byte(b',');
    pub const SEMICOLON: Self = Self::Byte(b';');
    pub const TAB: Self = Self::Byte(b'\t');
}

/// Splits records at one separator. It uses `csv_core`, since each record is tried under several
/// separators, and a reader of the `csv` crate has one for its whole stream.
pub struct Splitter {
    pub separator: Separator,
    reader: csv_core::Reader,
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Splitter {
    pub fn new(separator: Separator) -> Self {
        let delimiter = match separator {
            Separator::Byte(byte) => byte,
            Separator::Blanks => b' ',
            // No record holds this.
            Separator::None => b'\r',
        };
        let mut builder = csv_core::ReaderBuilder::new();
        let reader =
            builder.delimiter(delimiter).terminator(csv_core::Terminator::Any(b'\n')).build();
        Self { separator, reader, bytes: Vec::new(), ends: Vec::new() }
    }

    /// The cells, without their quotes and padding, and without empty ones after the first and at
    /// the end.
    pub fn split(&mut self, record: &Record) -> Vec<&str> {
        let mut line = format!("{}\n", record.text);
        if self.separator == Separator::Blanks && line.contains('\t') {
            line = line.replace('\t', " ");
        }
        self.bytes.resize(line.len(), 0);
        self.reader.reset();
        let (mut input, mut written, mut count) = (line.as_bytes(), 0, 0);
        loop {
            self.ends.resize(self.ends.len().max(2 * count + 16), 0);
            let (outcome, read, bytes, ends) =
                self.reader.read_record(input, &mut self.bytes[written..], &mut self.ends[count..]);
            (input, written, count) = (&input[read..], written + bytes, count + ends);
            use csv_core::ReadRecordResult::{InputEmpty, OutputEndsFull};
            if !matches!(outcome, InputEmpty | OutputEndsFull) {
                break;
            }
        }
        let text = str::from_utf8(&self.bytes[..written]).expect("only ASCII was taken out");
        let starts = std::iter::once(&0).chain(&self.ends);
        let mut cells: Vec<&str> = starts
            .zip(&self.ends[..count])
            .map(|(&start, &end)| unpadded(&text[start..end]))
            .collect();
        // A header's empty corner is in quotes, if it is there at all.
        if self.separator == Separator::Blanks {
            let mut has_corner = record.text.starts_with("\"\"");
            cells.retain(|cell| std::mem::take(&mut has_corner) || !cell.is_empty());
        }
        cells.extend(cells.is_empty().then_some(""));
        while cells.len() > 1 && cells.last() == Some(&"") {
            cells.pop();
        }
        cells
    }
}

/// CSV has no quotes after padding, but people type them.
fn unpadded(cell: &str) -> &str {
    let cell = cell.trim();
    cell.strip_prefix('"').and_then(|cell| cell.strip_suffix('"')).map_or(cell, str::trim)
}
