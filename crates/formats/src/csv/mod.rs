//! Tables of numbers: CSV and its relatives. `docs/solver.md` states the rules for headers, index
//! columns and decimal commas.

mod cells;
mod table;

use std::io::{self, Write};

use table::Table;

use crate::{Matrix, ReadOptions, Reading, error::Fault, lines::Lines, number::Exact};

pub(crate) fn read(lines: &mut Lines, options: &ReadOptions) -> Result<Reading, Fault> {
    let no_numbers = || Fault::new("the file holds no numbers");
    let (mut first, mut record) = (String::new(), String::new());
    let mut first_line = cells::next_record(lines, &mut first)?.ok_or_else(no_numbers)?;
    // Excel's own way to name the separator.
    let declared = match first.trim_matches('"').as_bytes() {
        &[b's', b'e', b'p', b'=', separator] if separator != b'"' => Some(separator),
        _ => None,
    };
    if declared.is_some() {
        first.clear();
    }
    while first.chars().all(|character| ",; \t".contains(character)) {
        first_line = cells::next_record(lines, &mut first)?.ok_or_else(no_numbers)?;
    }
    // A header's own text may hold any character, so the second record is the better witness.
    let mut line = cells::next_record(lines, &mut record)?;
    let witness = if line.is_some() { &record } else { &first };
    let find = |record| cells::find_separator(record, options.decimal_comma);
    let separator = declared.unwrap_or(match find(witness) {
        b' ' if cells::split(&first, find(&first))
            .iter()
            .all(|cell| cells::parse(cell).is_ok()) =>
        {
            find(&first)
        }
        separator => separator,
    });

    let mut table = Table::new(first_line, &cells::split(&first, separator), separator, options)?;
    while let Some(number) = line {
        table.push(number, &cells::split(&record, separator))?;
        line = cells::next_record(lines, &mut record)?;
    }
    table.finish(options.shape)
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
