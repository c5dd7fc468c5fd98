//! Matrix Market files.

use std::io::{self, Write};

use crate::{
    Matrix,
    error::{Fault, excerpt},
    lines::Lines,
    memory,
    number::{self, Exact},
};

/// The words of `line` after `%%MatrixMarket`, in lower case, if it is a banner.
pub(crate) fn banner(line: &str) -> Option<String> {
    let rest = line.trim_start().strip_prefix('%')?.trim_start_matches(['%', ' ']);
    let (name, words) = rest.split_at_checked("MatrixMarket".len())?;
    name.eq_ignore_ascii_case("MatrixMarket").then(|| words.to_lowercase())
}

struct Header {
    coordinate: bool,
    symmetric: bool,
    rows: usize,
    columns: usize,
    /// The number of values in the file.
    entries: usize,
}

pub(crate) fn read(lines: &mut Lines) -> Result<Matrix, Fault> {
    let header = Header::read(lines)?;
    let size_line = lines.number();
    let mut values =
        memory::zeros(header.rows, header.columns).map_err(|fault| fault.on_line(size_line))?;
    let mut listed = Listed::new(if header.coordinate { values.len() } else { 0 });
    let mut count = 0;
    let mut store = |line: usize, row: usize, column: usize, text: &str| {
        if count == header.entries {
            let cause = format!("too many entries: line {size_line} promises {count}");
            return Err(Fault::at(line, cause));
        }
        count += 1;
        let value =
            number::parse(text).map_err(|refusal| Fault::at(line, refusal.explain(text)))?;
        values[column * header.rows + row] = value;
        if header.symmetric {
            values[row * header.rows + column] = value;
        }
        Ok(())
    };
    let (mut row, mut column) = (0, 0);
    while let Some((line, text)) = lines.next()? {
        let text = without_comment(text);
        if header.coordinate && !text.is_empty() {
            let (row, column, value) =
                header.entry(text).map_err(|cause| Fault::at(line, cause))?;
            listed.mark(&header, row, column).map_err(|cause| Fault::at(line, cause))?;
            store(line, row, column, value)?;
            continue;
        }
        for value in text.split_whitespace() {
            store(line, row, column, value)?;
            row += 1;
            if row == header.rows {
                column += 1;
                row = if header.symmetric { column } else { 0 };
            }
        }
    }
    if count < header.entries {
        let promised = header.entries;
        let cause = format!("too few entries: {count}, where line {size_line} promises {promised}");
        return Err(Fault::at(lines.number(), cause));
    }
    Ok(Matrix::from_columns(header.rows, header.columns, values))
}

fn without_comment(line: &str) -> &str {
    line.split_once('%').map_or(line, |(content, _)| content).trim()
}

impl Header {
    fn read(lines: &mut Lines) -> Result<Self, Fault> {
        let (line, text) = lines.next()?.ok_or_else(|| Fault::new("the file is empty"))?;
        let Some(words) = banner(text) else { return Err(explain_missing_banner(lines)) };
        let (coordinate, symmetric) =
            parse_banner(&words).map_err(|cause| Fault::at(line, cause))?;
        let (line, text) = loop {
            match lines.next()? {
                Some((_, text)) if without_comment(text).is_empty() => {}
                Some((line, text)) => break (line, without_comment(text).to_owned()),
                None => {
                    return Err(Fault::at(lines.number(), "the file ends before its size line"));
                }
            }
        };
        let sizes: Result<Vec<usize>, _> = text.split_whitespace().map(str::parse).collect();
        let (rows, columns, entries) = match sizes.as_deref() {
            Ok(&[rows, columns, entries]) if coordinate => (rows, columns, entries),
            Ok(&[n, columns]) if !coordinate && symmetric => {
                (n, columns, n.saturating_mul(n.saturating_add(1)) / 2)
            }
            Ok(&[rows, columns]) if !coordinate => (rows, columns, rows.saturating_mul(columns)),
            _ => {
                let form = if coordinate { "rows columns entries" } else { "rows columns" };
                let cause = format!("expected the size, as `{form}`, but found {}", excerpt(&text));
                return Err(Fault::at(line, cause));
            }
        };
        if symmetric && rows != columns {
            let cause = format!("a symmetric matrix must be square, not {rows} x {columns}");
            return Err(Fault::at(line, cause));
        }
        Ok(Self { coordinate, symmetric, rows, columns, entries })
    }

    /// The row and column, from 0, and the text of the value, on one line of a coordinate file.
    fn entry<'a>(&self, text: &'a str) -> Result<(usize, usize, &'a str), String> {
        let mut words = text.split_whitespace();
        let [Some(row), Some(column), Some(value), None] = [(); 4].map(|()| words.next()) else {
            return Err(format!("expected `row column value`, but found {}", excerpt(text)));
        };
        let index = |name: &str, word: &str, count: usize| match word.parse::<usize>() {
            Ok(0) => Err(format!("{name} index 0: indices start at 1")),
            Ok(index) if index <= count => Ok(index - 1),
            _ => {
                Err(format!("{name} index {} is not a whole number in 1 to {count}", excerpt(word)))
            }
        };
        Ok((index("row", row, self.rows)?, index("column", column, self.columns)?, value))
    }
}

/// Whether the file is in coordinate form, and whether it is symmetric.
fn parse_banner(words: &str) -> Result<(bool, bool), String> {
    let words: Vec<&str> = words.split_whitespace().collect();
    let [object, layout, field, symmetry] = words[..] else {
        return Err(
            "the banner needs four words, as in `matrix coordinate real general`".to_owned()
        );
    };
    let choose = |word: &str, known: &[&str]| {
        known.iter().position(|&known| known == word).ok_or_else(|| {
            format!("a {} file cannot be read; it must be {}", excerpt(word), known.join(" or "))
        })
    };
    choose(object, &["matrix"])?;
    choose(field, &["real", "double", "integer", "unsigned-integer"])?;
    let coordinate = choose(layout, &["coordinate", "array"])? == 0;
    // A real Hermitian matrix is symmetric.
    Ok((coordinate, choose(symmetry, &["general", "symmetric", "hermitian"])? > 0))
}

fn explain_missing_banner(lines: &mut Lines) -> Fault {
    let first_line = lines.number();
    // The third line of a Harwell-Boeing file starts with a type such as RSA.
    let _ = lines.next();
    let third = lines.next().ok().flatten().map(|(_, text)| text.trim_start().to_uppercase());
    match third.unwrap_or_default().as_bytes() {
        [b'R' | b'C' | b'P' | b'I', b'S' | b'U' | b'H' | b'Z' | b'R', b'A' | b'E', b' ', ..] => {
            Fault::new("this is a Harwell-Boeing file; convert it to Matrix Market")
        }
        _ => Fault::at(first_line, "the `%%MatrixMarket` banner is missing"),
    }
}

/// Which entries a coordinate file has listed. Programs disagree on whether a repeat adds or
/// replaces, so it is refused.
struct Listed(Vec<u64>);

impl Listed {
    fn new(entries: usize) -> Self {
        Self(vec![0; entries.div_ceil(64)])
    }

    fn mark(&mut self, header: &Header, row: usize, column: usize) -> Result<(), String> {
        let has = |at: usize| self.0[at / 64] >> (at % 64) & 1 == 1;
        let at = column * header.rows + row;
        let place = || format!("row {}, column {}", row + 1, column + 1);
        if has(at) {
            return Err(format!("{} is listed twice", place()));
        }
        if header.symmetric && has(row * header.rows + column) {
            return Err(format!(
                "{} repeats its mirror image: a `symmetric` file lists one triangle; if it holds \
                 both triangles, its banner should say `general`",
                place()
            ));
        }
        self.0[at / 64] |= 1 << (at % 64);
        Ok(())
    }
}

pub(crate) fn write(out: &mut dyn Write, matrix: &Matrix) -> io::Result<()> {
    writeln!(out, "%%MatrixMarket matrix array real general")?;
    writeln!(out, "{} {}", matrix.rows(), matrix.columns())?;
    matrix.values().iter().try_for_each(|&value| writeln!(out, "{}", Exact(value)))
}
