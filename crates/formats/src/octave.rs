//! The text that Octave's `save` writes by default: for each variable, comments such as
//! `# type: matrix` and then its numbers.

use crate::{
    Matrix, ReadOptions, Reading,
    error::{Fault, excerpt},
    lines::Lines,
    memory, number, precision,
    sparse::{Entries, damaged},
    variables::{self, Variable},
};

/// Whether a file that starts with these bytes names a variable and its type as Octave does.
pub(crate) fn is_start(start: &[u8]) -> bool {
    let text = corefield_fabric::decode_text(start);
    ["# name: ", "# type: "].iter().all(|key| text.lines().any(|line| line.starts_with(key)))
}

#[derive(Default)]
struct Saved {
    /// Such as `matrix`, `float diagonal matrix` or `sparse matrix`.
    kind: String,
    /// Whether the lengths of the axes stand on a line of their own. The numbers then follow
    /// column by column.
    lists_axes: bool,
    /// The entries that a sparse matrix promises.
    entries: usize,
    values: Vec<f64>,
}

impl Saved {
    fn is_numeric(&self) -> bool {
        ["matrix", "scalar", "range"].iter().any(|ending| self.kind.ends_with(ending))
    }

    fn is_readable(&self) -> bool {
        let unreadable = ["complex", "range", "permutation"];
        self.is_numeric() && !unreadable.iter().any(|word| self.kind.contains(word))
    }
}

pub(crate) fn read(lines: &mut Lines, options: &ReadOptions) -> Result<Reading, Fault> {
    let mut all: Vec<Variable<Saved>> = Vec::new();
    // The structures that are open, and the fields that each has still to come.
    let mut structures: Vec<(String, usize)> = Vec::new();
    while let Some((line, text)) = lines.next()? {
        let keyword = text.strip_prefix("# ").and_then(|text| text.split_once(": "));
        let count = |word: &str| {
            let cause = || Fault::at(line, format!("{} is not a count", excerpt(word)));
            word.trim().parse::<usize>().map_err(|_| cause())
        };
        if let Some(("name", name)) = keyword {
            structures.retain(|&(_, fields)| fields > 0);
            let name = match structures.last_mut().filter(|_| name != "<cell-element>") {
                Some((structure, fields)) => {
                    *fields -= 1;
                    format!("{structure}.{}", name.trim())
                }
                None => name.trim().to_owned(),
            };
            all.push(Variable { name, shape: Vec::new(), contents: Saved::default() });
        }
        let Some(Variable { name, shape, contents: saved }) = all.last_mut() else { continue };
        match keyword {
            Some(("type", kind)) => kind.trim().clone_into(&mut saved.kind),
            Some(("rows" | "columns", length)) => shape.push(count(length)?),
            Some(("nnz", entries)) => saved.entries = count(entries)?,
            Some(("length", fields)) if saved.kind.ends_with("struct") => {
                structures.push((name.clone(), count(fields)?));
            }
            Some(("ndims", _)) => saved.lists_axes = true,
            _ if text.starts_with('#') || !saved.is_numeric() => {}
            _ if saved.lists_axes && shape.is_empty() => {
                *shape = text.split_whitespace().map(count).collect::<Result<_, _>>()?;
            }
            _ if !saved.is_readable() => {}
            _ => {
                for word in text.split_whitespace() {
                    let value = if word == "NA" { Ok(f64::NAN) } else { number::parse(word) };
                    memory::grow(&mut saved.values, 1)?;
                    saved.values.push(value.map_err(|why| Fault::at(line, why.explain(word)))?);
                }
            }
        }
    }
    all.retain(|variable| variable.contents.is_numeric());
    for variable in all.iter_mut().filter(|variable| variable.shape.is_empty()) {
        // A range, such as 1:5, is more than one number, but its length is not stored.
        variable.shape = vec![1, if variable.contents.kind.ends_with("range") { 2 } else { 1 }];
    }
    convert(variables::choose(all, options)?)
}

fn convert(variable: Variable<Saved>) -> Result<Reading, Fault> {
    let (rows, columns) = variable.size()?;
    if !variable.contents.is_readable() {
        let kind = excerpt(&variable.contents.kind);
        return Err(variable.fault(&format!("has the type {kind}; save a full real matrix")));
    }
    let wrong_count = variable.fault("does not have as many numbers as its size says");
    let Saved { kind, lists_axes, entries: listed, values } = variable.contents;
    let (is_sparse, is_diagonal) = (kind.contains("sparse"), kind.contains("diagonal"));
    let expected = match () {
        () if is_sparse => listed.checked_mul(3),
        () if is_diagonal => Some(rows.min(columns)),
        () => rows.checked_mul(columns),
    };
    if expected != Some(values.len()) {
        return Err(wrong_count);
    }
    let matrix = if is_sparse {
        let mut entries = Entries::new(rows, columns)?;
        for &[row, column, value] in values.as_chunks().0 {
            let index =
                |at: f64| (at as usize).checked_sub(1).ok_or_else(|| damaged("an index is 0"));
            entries.add(index(row)?, index(column)?, value)?;
        }
        entries.finish()
    } else if is_diagonal {
        let mut entries = Entries::new(rows, columns)?;
        values.iter().enumerate().try_for_each(|(at, &value)| entries.add(at, at, value))?;
        entries.finish()
    } else if lists_axes {
        Matrix::from_columns(rows, columns, values)
    } else {
        Matrix::from_rows(rows, columns, values)?
    };
    let is_single = kind.contains("float");
    Ok(if is_single { Reading::new(matrix, precision::SINGLE) } else { Reading::of_text(matrix) })
}
