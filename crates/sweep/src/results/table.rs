//! A table with a row for each point, filled in a cell at a time.

use indexmap::IndexMap;
use serde_json::Value;

/// What all the cells of a column are, where they are not empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Truth,
    Whole,
    Number,
    Text,
}

pub(super) struct Column {
    pub name: String,
    pub cells: Vec<Value>,
}

impl Column {
    pub fn filled(&self) -> impl Iterator<Item = &Value> {
        self.cells.iter().filter(|cell| !cell.is_null())
    }

    pub fn is_empty(&self) -> bool {
        self.filled().next().is_none()
    }

    pub fn kind(&self) -> Kind {
        if self.is_empty() {
            Kind::Text
        } else if self.filled().all(Value::is_boolean) {
            Kind::Truth
        } else if self.filled().all(Value::is_i64) {
            Kind::Whole
        } else if self.filled().all(Value::is_number) {
            Kind::Number
        } else {
            Kind::Text
        }
    }

    pub fn varies(&self) -> bool {
        self.cells.windows(2).any(|pair| pair[0] != pair[1])
    }

    /// A truth value counts as 0 or 1.
    pub fn number(&self, row: usize) -> Option<f64> {
        self.cells[row].as_f64().or(self.cells[row].as_bool().map(f64::from))
    }
}

pub(super) struct Table {
    pub rows: usize,
    /// In the order in which they were first asked for.
    pub columns: IndexMap<String, Column>,
}

impl Table {
    pub fn new(rows: usize) -> Self {
        Self { rows, columns: IndexMap::new() }
    }

    pub fn get(&self, name: &str) -> Option<&Column> {
        self.columns.get(name)
    }

    pub fn cell(&self, name: &str, row: usize) -> &Value {
        self.get(name).map_or(&Value::Null, |column| &column.cells[row])
    }

    pub fn number(&self, name: &str, row: usize) -> Option<f64> {
        self.get(name)?.number(row)
    }

    /// The column `name`, which is added if there is none.
    pub fn column(&mut self, name: &str) -> &mut Column {
        let empty = || Column { name: name.to_owned(), cells: vec![Value::Null; self.rows] };
        self.columns.entry(name.to_owned()).or_insert_with(empty)
    }

    /// Sets a cell, unless it has a value.
    pub fn fill(&mut self, name: &str, row: usize, value: impl Into<Value>) {
        let cell = &mut self.column(name).cells[row];
        if cell.is_null() {
            *cell = value.into();
        }
    }

    /// Orders the columns from position `first` on by `rank`, and then by name.
    pub fn sort_from(&mut self, first: usize, rank: impl Fn(&str) -> u8) {
        let mut rest = self.columns.split_off(first);
        rest.sort_by_cached_key(|name, _| (rank(name), name.clone()));
        self.columns.extend(rest);
    }
}
