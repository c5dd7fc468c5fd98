//! What was measured on a model's samples, and the file that it is saved in.
//!
//! A calibration is a set of tables, with a row for each tensor. Each chip fills in and reads its
//! own. A run uses the same tables whether they were just measured or come from a file, so both give
//! the same results.

use std::{
    collections::BTreeMap,
    io::{Read, Write},
    path::Path,
};

use corefield_fabric::{decode_text, open_input, write_file};
use serde_json::{Value, json};

use crate::{
    Error, Model, Settings,
    digest::Digest,
    error::{Checked, printable, require},
    graph::{Graph, Key},
    reference::Values,
};

const FORMAT: u64 = 1;
const KIND: &str = "calibration";
const MAX_FILE_BYTES: u64 = 256 << 20;
/// Every row starts with these, which are the two parts of a [`Key`].
const KEY_COLUMNS: [&str; 2] = ["node", "tensor"];
const REMEDY: &str = "make it again with --save-calibration";

/// Measures what one chip needs to know of the samples.
pub trait Calibrator {
    /// A table that it writes. A calibration that has this one needs nothing more from it.
    fn table(&self) -> &'static str;
    /// Takes in the float run of a sample.
    fn add(&mut self, graph: &Graph, values: &Values);
    /// Writes its tables. It is shown the last sample's float run again.
    fn finish(&mut self, last: (&Graph, &Values), settings: &Settings, to: &mut Calibration);
}

#[derive(Clone, Debug, Default)]
struct Table {
    columns: Vec<String>,
    rows: Vec<Vec<f64>>,
}

#[derive(Clone, Debug, Default)]
pub struct Calibration {
    /// How many samples it was measured on.
    pub samples: usize,
    tables: BTreeMap<String, Table>,
}

impl Calibration {
    pub fn has(&self, table: &str) -> bool {
        self.tables.contains_key(table)
    }

    pub fn put<const N: usize>(
        &mut self,
        table: &str,
        columns: [&str; N],
        rows: impl Iterator<Item = (Key, [f64; N])>,
    ) {
        let mut rows: Vec<_> = rows.collect();
        rows.sort_unstable_by_key(|&(key, _)| key);
        // The node of an input is `usize::MAX`, which becomes -1.
        let row = |((node, rank), cells): (Key, [f64; N])| {
            [node as isize as f64, rank as f64].into_iter().chain(cells).collect()
        };
        let columns = KEY_COLUMNS.into_iter().chain(columns).map(str::to_owned).collect();
        let rows = rows.into_iter().map(row).collect();
        self.tables.insert(table.to_owned(), Table { columns, rows });
    }

    /// The rows of a table that must have these `columns`.
    pub fn get<const N: usize>(
        &self,
        table: &str,
        columns: [&str; N],
    ) -> Checked<Vec<(Key, [f64; N])>> {
        let unfit = || format!("its table `{table}` is missing or has other columns; {REMEDY}");
        let has_columns = |own: &&Table| own.columns.iter().eq(KEY_COLUMNS.iter().chain(&columns));
        let row = |row: &Vec<f64>| {
            let (&[node, rank], cells) = row.split_first_chunk()?;
            Some(((node as isize as usize, rank as usize), cells.try_into().ok()?))
        };
        let found = self.tables.get(table).filter(has_columns);
        found.and_then(|own| own.rows.iter().map(row).collect()).ok_or_else(unfit)
    }

    /// The digest of its numbers, however a file spells them.
    pub(crate) fn checksum(&self) -> String {
        let mut digest = Digest::default();
        digest.spelled(self.samples);
        for (name, Table { columns, rows }) in &self.tables {
            digest.spelled((name, columns));
            // Adding 0 makes a negative zero positive.
            let bits = |&cell: &f64| if cell.is_nan() { u64::MAX } else { (cell + 0.0).to_bits() };
            for row in rows {
                digest.bytes(&Vec::from_iter(row.iter().map(bits).flat_map(u64::to_le_bytes)));
            }
        }
        digest.finish()
    }

    /// Writes it as JSON, with a line for each row.
    pub fn save(&self, path: &Path, model: &Model) -> Result<(), Error> {
        let name = model.path.file_name().unwrap_or_default().to_string_lossy();
        let fields = [
            ("format", json!(FORMAT)),
            ("kind", json!(KIND)),
            ("model", json!({ "name": name, "digest": model.digest() })),
            ("samples", json!(self.samples)),
            ("checksum", json!(self.checksum())),
        ];
        let table = |(name, Table { columns, rows }): (&String, &Table)| {
            let line =
                |row: &Vec<f64>| format!("\n      {}", Value::from_iter(row.iter().map(cell)));
            let (name, columns) = (json!(name), json!(columns));
            let rows = Vec::from_iter(rows.iter().map(line)).join(",");
            format!("    {name}: {{\"columns\": {columns}, \"rows\": [{rows}]}}")
        };
        let fill = |out: &mut dyn Write| {
            writeln!(out, "{{")?;
            fields.iter().try_for_each(|(name, value)| writeln!(out, "  \"{name}\": {value},"))?;
            let tables = Vec::from_iter(self.tables.iter().map(table)).join(",\n");
            writeln!(out, "  \"tables\": {{\n{tables}\n  }}\n}}")
        };
        write_file(path, fill).map_err(Error::new)
    }

    /// Reads one that was saved for `model`.
    pub(crate) fn load(path: &Path, model: &Model) -> Result<Self, Error> {
        Self::read(path, model).map_err(|problem| Error::at(path.display(), problem))
    }

    fn read(path: &Path, model: &Model) -> Checked<Self> {
        const EXPECTED: &str =
            "--calibrate takes a folder of samples, or a file from --save-calibration";
        let mut bytes = Vec::new();
        let read =
            open_input(path).and_then(|file| file.take(MAX_FILE_BYTES).read_to_end(&mut bytes));
        read.map_err(|cause| format!("cannot read it: {cause}"))?;
        require!((bytes.len() as u64) < MAX_FILE_BYTES, "it is over 256 MiB; {EXPECTED}");
        let text = decode_text(&bytes);
        require!(text.trim_start().starts_with('{'), "it is not a calibration; {EXPECTED}");
        let file: Value = serde_json::from_str(&text)
            .map_err(|cause| format!("it is damaged ({cause}); {REMEDY}"))?;
        require!(file["kind"] == KIND, "it is not a calibration; {EXPECTED}");
        require!(
            file["format"].as_f64() == Some(FORMAT as f64),
            "it has format {}, and this corefield reads calibrations of format {FORMAT}; {REMEDY}",
            file["format"]
        );
        let calibration = Self::from_json(&file).filter(|own| file["checksum"] == own.checksum());
        let calibration = calibration
            .ok_or(format!("it is damaged: its tables do not match its checksum; {REMEDY}"))?;
        require!(
            file["model"]["digest"] == model.digest(),
            "it was made for another model, `{}`, whose nodes or weights are not those of {}; {REMEDY}",
            printable(file["model"]["name"].as_str().unwrap_or_default()),
            model.path.display()
        );
        Ok(calibration)
    }

    fn from_json(file: &Value) -> Option<Self> {
        fn list<T>(value: &Value, item: impl Fn(&Value) -> Option<T>) -> Option<Vec<T>> {
            value.as_array()?.iter().map(item).collect()
        }
        let table = |(name, table): (&String, &Value)| {
            let columns = list(&table["columns"], |name| name.as_str().map(str::to_owned))?;
            let rows = list(&table["rows"], |row| list(row, number))?;
            Some((name.clone(), Table { columns, rows }))
        };
        Some(Self {
            samples: file["samples"].as_f64()? as usize,
            tables: file["tables"].as_object()?.iter().map(table).collect::<Option<_>>()?,
        })
    }
}

/// JSON has no NaN, which becomes null, and no infinities, which become texts.
fn cell(&number: &f64) -> Value {
    match number {
        _ if number.is_infinite() => json!(number.to_string()),
        _ if number.fract() == 0.0 && number.abs() < 1e15 => json!(number as i64),
        _ => json!(number),
    }
}

fn number(cell: &Value) -> Option<f64> {
    match cell {
        Value::Null => Some(f64::NAN),
        Value::String(text) => text.parse().ok(),
        _ => cell.as_f64(),
    }
}
