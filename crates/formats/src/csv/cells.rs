//! Splitting the lines of a table into cells, and reading the numbers in them.

use std::borrow::Cow;

use crate::{
    error::{Fault, excerpt},
    lines::Lines,
    number::{self, Refusal},
};

/// A quoted cell may hold line breaks, up to this many.
const MAX_LINES_IN_A_RECORD: usize = 100;

/// The next record that is not a `#` or `%` comment, and its first line's number.
pub fn next_record(lines: &mut Lines, record: &mut String) -> Result<Option<usize>, Fault> {
    let first_line = loop {
        match lines.next()? {
            Some((_, text)) if is_comment(text) => {}
            Some((line, text)) => {
                text.clone_into(record);
                break line;
            }
            None => return Ok(None),
        }
    };
    for _ in 0..MAX_LINES_IN_A_RECORD {
        if memchr::memchr_iter(b'"', record.as_bytes()).count().is_multiple_of(2) {
            return Ok(Some(first_line));
        }
        let Some((_, text)) = lines.next()? else { break };
        record.push(' ');
        record.push_str(text);
    }
    Err(Fault::at(first_line, "a quotation mark is never closed"))
}

/// A spreadsheet's `#N/A` or `#DIV/0!` is a cell that must be refused, not a comment.
fn is_comment(line: &str) -> bool {
    const ERRORS: [&str; 8] = ["N/A", "DIV/0!", "VALUE!", "REF!", "NAME?", "NUM!", "NULL!", "###"];
    let is_cell = |rest: &str| ERRORS.iter().any(|error| rest.starts_with(error));
    line.trim_start().strip_prefix(['#', '%']).is_some_and(|rest| !is_cell(rest))
}

/// The first of semicolon, tab, bar and comma that `record` holds outside quotes, or else a space,
/// which stands for any run of blanks.
pub fn find_separator(record: &str, decimal_comma: bool) -> u8 {
    let unquoted = || record.trim().split('"').step_by(2);
    let holds = |separator: u8| unquoted().any(|part| part.as_bytes().contains(&separator));
    // Tabs that only pad a comma-separated line do not count.
    let tabs_pad = unquoted().any(|part| part.contains(",\t") || part.contains("\t,"));
    let allowed = |separator: u8| match separator {
        b',' => !decimal_comma,
        b'\t' => !tabs_pad,
        _ => true,
    };
    b";\t|,"
        .iter()
        .copied()
        .find(|&candidate| allowed(candidate) && holds(candidate))
        .unwrap_or(b' ')
}

/// The cells of a record, without their quotes and padding, and without empty ones at its end.
pub fn split(record: &str, separator: u8) -> Vec<&str> {
    let is_separator = |byte: u8| byte == separator || (separator == b' ' && byte == b'\t');
    let (mut cells, mut start, mut quoted) = (Vec::new(), 0, false);
    for (at, byte) in record.bytes().chain([separator]).enumerate() {
        if byte == b'"' {
            quoted = !quoted;
        } else if is_separator(byte) && !quoted {
            let cell = record[start..at].trim();
            if !(cell.is_empty() && separator == b' ') {
                let inner = cell.strip_prefix('"').and_then(|cell| cell.strip_suffix('"'));
                cells.push(inner.map_or(cell, str::trim));
            }
            start = at + 1;
        }
    }
    while cells.last() == Some(&"") {
        cells.pop();
    }
    cells
}

/// Parses a cell whose decimal mark is a point or a comma.
pub fn parse(cell: &str) -> Result<f64, Refusal> {
    let text = if cell.contains(',') { Cow::Owned(cell.replace(',', ".")) } else { cell.into() };
    number::parse(&text)
}

/// The decimal marks seen so far. A comma is a decimal mark only where it cannot be one that groups
/// thousands.
#[derive(Default)]
pub struct Marks {
    /// The line and the text of the first cell with each mark.
    point: Option<(usize, String)>,
    comma: Option<(usize, String)>,
    comma_is_decimal: bool,
}

impl Marks {
    pub fn new(comma_is_decimal: bool) -> Self {
        Self { comma_is_decimal, ..Self::default() }
    }

    pub fn note(&mut self, line: usize, cell: &str) {
        if self.point.is_none() && cell.contains('.') {
            self.point = Some((line, excerpt(cell)));
        }
        if let Some((whole, fraction)) = cell.split_once(',') {
            self.comma.get_or_insert_with(|| (line, excerpt(cell)));
            let whole = whole.trim_start_matches(['+', '-']);
            let could_group = (1..=3).contains(&whole.len())
                && !whole.starts_with('0')
                && fraction.len() == 3
                && fraction.bytes().all(|byte| byte.is_ascii_digit());
            self.comma_is_decimal |= !could_group;
        }
    }

    pub fn any(&self) -> bool {
        self.point.is_some() || self.comma.is_some()
    }

    /// Whether the file has decimal commas.
    pub fn finish(self) -> Result<bool, Fault> {
        match (self.comma, self.point) {
            (None, _) => Ok(false),
            (Some((line, comma)), Some((point_line, point))) => Err(Fault::at(
                line,
                format!(
                    "{comma} has a comma, but {point} on line {point_line} has a point; use one \
                     decimal mark, and no thousands separator"
                ),
            )),
            (Some(_), None) if self.comma_is_decimal => Ok(true),
            (Some((line, comma)), None) => Err(Fault::at(
                line,
                format!(
                    "the comma in {comma} may be a decimal mark or group thousands; remove \
                     thousands separators, or ask for decimal commas (--decimal-comma)"
                ),
            )),
        }
    }
}
