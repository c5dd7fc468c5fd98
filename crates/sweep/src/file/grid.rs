//! A `[grid]` table: keys, and the values that each takes.

use std::collections::HashSet;

use serde_json::{Number, Value};
use toml_edit::{Item, TableLike};

use super::{Located, Source, key_span};
use crate::error::Result;

const MAX_POINTS: usize = 100_000;
const MAX_KEYS: usize = 100;

/// One key of a grid.
#[derive(Clone, Debug)]
pub(crate) struct Axis {
    pub key: String,
    pub line: usize,
    /// Numbers, truth values and texts: at least one, and no two alike.
    pub values: Vec<Located<Value>>,
}

impl Axis {
    /// The name of its column, which a formula can use: `--max-cycles` is `max_cycles`.
    pub fn column(&self) -> String {
        self.key.trim_start_matches('-').replace('-', "_")
    }
}

/// A value as it goes on a command line.
pub(crate) fn spell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// Reads `[grid]`, or each `[[grid]]`.
pub(super) fn read_all(source: &Source, item: &Item) -> Result<Vec<Vec<Axis>>> {
    let tables: Vec<&dyn TableLike> = match (item.as_array_of_tables(), item.as_array()) {
        (Some(tables), _) => tables.iter().map(|table| table as _).collect(),
        (_, Some(values)) if values.iter().all(|value| value.is_inline_table()) => {
            values.iter().filter_map(|value| Some(value.as_inline_table()? as _)).collect()
        }
        _ => vec![source.table("grid", item)?],
    };
    let (mut grids, mut room) = (Vec::new(), MAX_POINTS);
    for table in tables {
        let mut grid = Grid { source, axes: Vec::new(), points: 1, room };
        grid.collect("", table)?;
        if grid.axes.is_empty() {
            let problem = "a grid needs a key, such as `machine = [\"q8\", \"q16\"]`";
            return Err(source.error(item.span(), problem));
        }
        room -= grid.points;
        grids.push(grid.axes);
    }
    Ok(grids)
}

struct Grid<'a> {
    source: &'a Source<'a>,
    axes: Vec<Axis>,
    points: usize,
    /// The most points that it may have.
    room: usize,
}

impl Grid<'_> {
    fn collect(&mut self, prefix: &str, table: &dyn TableLike) -> Result<()> {
        for (name, item) in table.iter() {
            let (key, span) = (format!("{prefix}{name}"), key_span(table, name));
            let source = self.source;
            let refuse = |problem: &str| source.error(span.clone(), format!("`{key}` {problem}"));
            let is_range =
                |table: &dyn TableLike| ["from", "to"].iter().any(|end| table.contains_key(end));
            let values = match (item.as_table_like(), item.as_value()) {
                (Some(table), _) if is_range(table) => {
                    source.only(table, &["from", "to", "step", "times"])?;
                    let line = source.line(span.clone());
                    let values = range(table).map_err(refuse)?;
                    values.into_iter().map(|value| Located { value, line }).collect()
                }
                (Some(table), _) if !table.is_empty() => {
                    self.collect(&format!("{key}."), table)?;
                    continue;
                }
                (None, Some(toml_edit::Value::Array(values))) => {
                    values.iter().map(|value| self.scalar(&key, value)).collect::<Result<_>>()?
                }
                (None, Some(value)) => vec![self.scalar(&key, value)?],
                _ => Vec::new(),
            };
            let mut seen = HashSet::new();
            if let Some(twice) = values.iter().find(|value| !seen.insert(spell(&value.value))) {
                return Err(refuse(&format!("has the value {} twice", twice.value)));
            }
            let axis = Axis { key: key.clone(), line: source.line(span.clone()), values };
            self.points = self.points.saturating_mul(axis.values.len());
            if self.points == 0 {
                return Err(refuse("has no values"));
            } else if self.points > self.room {
                return Err(refuse(&format!("takes the sweep past {MAX_POINTS} points")));
            } else if self.axes.len() == MAX_KEYS {
                return Err(refuse(&format!("takes the grid past {MAX_KEYS} keys")));
            } else if let Some(other) = self.axes.iter().find(|it| it.column() == axis.column()) {
                return Err(refuse(&format!("repeats `{}` of line {}", other.key, other.line)));
            }
            self.axes.push(axis);
        }
        Ok(())
    }

    fn scalar(&self, key: &str, value: &toml_edit::Value) -> Result<Located<Value>> {
        let scalar = (value.as_integer().map(Value::from))
            .or_else(|| value.as_float().and_then(Number::from_f64).map(Value::from))
            .or_else(|| value.as_bool().map(Value::from))
            .or_else(|| value.as_str().filter(|text| !text.contains('\0')).map(Value::from));
        let problem = || format!("a value of `{key}` must be a finite number, true, false or text");
        let scalar = scalar.ok_or_else(|| self.source.error(value.span(), problem()))?;
        Ok(Located { value: scalar, line: self.source.line(value.span()) })
    }
}

/// The values of `{ from = 1, to = 8, step = 1 }` or `{ from = 1, to = 8, times = 2 }`, or one more
/// than a sweep may have.
fn range(table: &dyn TableLike) -> Result<Vec<Value>, &'static str> {
    let number = |key: &str| {
        let read = |item: &Item| {
            let number = item.as_float().or(item.as_integer().map(|whole| whole as f64));
            number.filter(|number| number.abs() < 9e15).ok_or("is a range, of numbers below 9e15")
        };
        table.get(key).map(read).transpose()
    };
    let (Some(from), Some(to)) = (number("from")?, number("to")?) else {
        return Err("is a range, which needs both `from` and `to`");
    };
    let nth: Box<dyn Fn(i32) -> f64> = match (number("step")?, number("times")?) {
        _ if from > to => return Err("is a range whose `from` is above its `to`"),
        (Some(_), Some(_)) => return Err("is a range, which takes `step` or `times` but not both"),
        (Some(..=0.0), _) => return Err("is a range, whose `step` must be above 0"),
        (step, None) => Box::new(move |n| from + step.unwrap_or(1.0) * f64::from(n)),
        (None, Some(times)) if times > 1.0 && from > 0.0 => Box::new(move |n| from * times.powi(n)),
        _ => return Err("is a range, whose `times` must be above 1 and whose `from` above 0"),
    };
    let whole = table.iter().all(|(_, item)| item.is_integer());
    // Thirteen digits drop the rounding of 0.1 + 0.2.
    let round = |value: f64| format!("{value:.12e}").parse().unwrap_or(value);
    let values = (0..=MAX_POINTS as i32).map(|n| if whole { nth(n) } else { round(nth(n)) });
    let typed = |value: f64| if whole { Value::from(value as i64) } else { Value::from(value) };
    Ok(values.take_while(|&value| value <= to).map(typed).collect())
}
