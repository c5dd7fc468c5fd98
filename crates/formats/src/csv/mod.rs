//! Tables of numbers: CSV and its relatives. `docs/solver.md` states the rules for headers, index
//! columns and decimal commas.

mod cells;
mod table;

use std::io::{self, Write};

use table::Table;

use crate::{
    Matrix, ReadOptions, Reading,
    error::Fault,
    lines::Lines,
    number::{Exact, Refusal},
};

/// Lines of text above the numbers: titles, and last of them the header.
const MAX_TEXT_LINES: usize = 10;

pub(crate) fn read(lines: &mut Lines, options: &ReadOptions) -> Result<Reading, Fault> {
    let mut record = String::new();
    let mut declared = None;
    let mut text_lines: Vec<(usize, String)> = Vec::new();
    let first_line = loop {
        let line = cells::next_record(lines, &mut record)?;
        let line = line.ok_or_else(|| Fault::new("the file holds no numbers"))?;
        match record.trim_matches('"').as_bytes() {
            // Excel's own way to name the separator.
            &[b's', b'e', b'p', b'=', separator] if separator != b'"' => declared = Some(separator),
            bytes if bytes.iter().all(|byte| b",; \t".contains(byte)) => {}
            _ if text_lines.len() < MAX_TEXT_LINES && is_text(&record, declared, options) => {
                text_lines.push((line, record.clone()));
            }
            _ => break line,
        }
    };
    // Text may hold any character, so only a line with numbers shows the separator.
    let separator =
        declared.unwrap_or_else(|| cells::find_separator(&record, options.decimal_comma));
    let mut table = Table::new(separator, options);
    if let Some((line, header)) = text_lines.last() {
        table.set_header(text_lines[0].0..=*line, &cells::split(header, separator));
    }
    table.push_first(first_line, &cells::split(&record, separator))?;
    while let Some(line) = cells::next_record(lines, &mut record)? {
        table.push(line, &cells::split(&record, separator))?;
    }
    table.finish(options.shape)
}

/// Whether `record` is words. A mistyped number or a spreadsheet's error value is not.
fn is_text(record: &str, declared: Option<u8>, options: &ReadOptions) -> bool {
    let separator =
        declared.unwrap_or_else(|| cells::find_separator(record, options.decimal_comma));
    let cells = cells::split(record, separator);
    let is_word = |cell: &&str| cells::parse(cell) == Err(Refusal::NotANumber);
    let words = cells.iter().copied().filter(is_word).count();
    let start = record.trim_start_matches(['"', ' ', '+', '-', '.']);
    let starts_like_data = start.starts_with(|first: char| first.is_numeric() || first == '#')
        || ["NA", "N/A", "NULL"]
            .iter()
            .any(|missing| start.trim_end().eq_ignore_ascii_case(missing));
    // Blanks split a title such as `Test matrix 2` too, which a label and its values never outweigh.
    let is_title = separator == b' ' && words > 1 && is_word(&cells[0]);
    (words == cells.len() || is_title) && !(starts_like_data && cells.len() == 1)
}

pub(crate) fn write(out: &mut dyn Write, matrix: &Matrix, separator: char) -> io::Result<()> {
    if matrix.values().is_empty() {
        return Err(io::Error::other("a table cannot hold an empty matrix; use .npy or .mtx"));
    }
    for row in 0..matrix.rows() {
        for (column, value) in matrix.row(row).enumerate() {
            let end = if column + 1 == matrix.columns() { '\n' } else { separator };
            write!(out, "{}{end}", Exact(value))?;
        }
    }
    Ok(())
}
