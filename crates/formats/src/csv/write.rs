//! Writing a table that has one reading.

use std::io::{self, Write};

use super::{layout::is_number, marks::is_grouped};
use crate::{Labels, Matrix, number::Exact};

pub(crate) fn write(
    out: &mut dyn Write,
    matrix: &Matrix,
    labels: &Labels,
    separator: u8,
) -> io::Result<()> {
    if matrix.values().is_empty() {
        return Err(io::Error::other("a table cannot hold an empty matrix; use .npy or .mtx"));
    }
    // If every number were like 1.125, its point might group thousands.
    let could_group = |&value: &f64| is_grouped(&Exact(value).to_string(), '.');
    let padding = if matrix.values().iter().all(could_group) { "0" } else { "" };
    if !labels.columns.is_empty() {
        let corner = (!labels.rows.is_empty()).then_some(&labels.corner);
        let cells: Vec<_> =
            corner.into_iter().chain(&labels.columns).map(|it| as_text(it)).collect();
        writeln!(out, "{}", cells.join(&char::from(separator).to_string()))?;
    }
    for row in 0..matrix.rows() {
        if let Some(label) = labels.rows.get(row) {
            write!(out, "{}{}", as_text(label), char::from(separator))?;
        }
        for (column, value) in matrix.row(row).enumerate() {
            let end = if column + 1 == matrix.columns() { b'\n' } else { separator };
            write!(out, "{}{padding}{}", Exact(value), char::from(end))?;
        }
    }
    Ok(())
}

/// A label as a cell that no reader splits, skips as a comment, or runs as a formula.
fn as_text(label: &str) -> String {
    let is_formula = label.starts_with(['=', '+', '-', '@']) && !is_number(label);
    let label = if is_formula { format!("'{label}") } else { label.to_owned() };
    match label.contains([',', ';', '\t', '|', '"', '#', '%']) {
        true => format!("\"{}\"", label.replace('"', "\"\"")),
        false => label,
    }
}
