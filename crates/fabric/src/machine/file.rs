//! The syntax of one machine file.

use std::ops::Range;

use toml_edit::{Document, Item, TableLike, Value};

use super::MachineError;

pub(super) const FORMAT: i64 = 1;
const BASES: [&str; 4] = ["sourced", "derived", "fitted", "assumed"];

/// The keys that describe the file and are not parameters.
pub(super) const HEADER_KEYS: [&str; 5] = ["format", "name", "description", "family", "extends"];

/// `value` without its comments, if it is of a type that a parameter may have.
fn scalar(value: &Value) -> Option<Value> {
    let is_scalar = value.is_integer() || value.is_float() || value.is_bool() || value.is_str();
    is_scalar.then(|| value.clone().decorated("", ""))
}

#[derive(Clone, Debug)]
pub(super) struct Parameter {
    pub key: String,
    pub value: Value,
    /// The value as it was written, so that `0x808` is not shown as 2056.
    pub spelling: String,
    /// Where the value comes from, such as "sourced: the manual"; may be empty.
    pub basis: String,
    /// The file and line, or the `--set` option, that gave the value.
    pub place: String,
}

impl Parameter {
    pub fn from_setting(setting: &str, place: String) -> Result<Self, MachineError> {
        let Some((key, spelling)) = setting.split_once('=') else {
            return Err(MachineError::new(place, "expected KEY=VALUE"));
        };
        let spelling = spelling.trim().to_owned();
        let parsed = spelling.parse().ok().as_ref().and_then(scalar);
        let value = parsed.unwrap_or_else(|| Value::from(&spelling));
        Ok(Self { key: key.trim().to_owned(), value, spelling, basis: String::new(), place })
    }
}

#[derive(Default)]
pub(super) struct MachineFile {
    pub name: Option<String>,
    pub description: Option<String>,
    /// The family, and the place that names it.
    pub family: Option<(String, String)>,
    /// The base machine, and the place that names it.
    pub extends: Option<(String, String)>,
    pub parameters: Vec<Parameter>,
}

struct Source<'a> {
    name: &'a str,
    text: &'a str,
    line_ends: Vec<usize>,
}

impl Source<'_> {
    fn place(&self, span: Option<Range<usize>>) -> String {
        let start = span.map_or(0, |span| span.start);
        format!("{}:{}", self.name, 1 + self.line_ends.partition_point(|&end| end < start))
    }

    fn error(&self, item: &Item, problem: String) -> MachineError {
        MachineError::new(self.place(item.span()), problem)
    }

    fn text(&self, key: &str, item: &Item) -> Result<String, MachineError> {
        let text = item.as_str().map(str::to_owned);
        text.ok_or_else(|| self.error(item, format!("`{key}` must be text in quotes")))
    }

    /// Adds the parameter at `key`, or all those in the table there.
    fn collect(
        &self,
        key: String,
        item: &Item,
        out: &mut Vec<Parameter>,
    ) -> Result<(), MachineError> {
        let (item, basis) = match item.as_table_like() {
            None => (item, String::new()),
            Some(table) => match table.get("value") {
                Some(value) => (value, self.basis(table)?),
                None if BASES.iter().any(|basis| table.contains_key(basis)) => {
                    self.basis(table)?;
                    return Err(self.error(item, format!("`{key}` has a basis but no `value`")));
                }
                None => {
                    return table.iter().try_for_each(|(name, item)| {
                        self.collect(format!("{key}.{name}"), item, out)
                    });
                }
            },
        };
        let value = item.as_value().and_then(scalar).ok_or_else(|| {
            self.error(item, format!("`{key}` must be a number, true, false or text"))
        })?;
        let spelling = self.text[item.span().unwrap_or_default()].to_owned();
        out.push(Parameter { key, value, spelling, basis, place: self.place(item.span()) });
        Ok(())
    }

    /// Reads the `sourced = "..."` part of `{ value = 3, sourced = "the manual" }`.
    fn basis(&self, table: &dyn TableLike) -> Result<String, MachineError> {
        let mut basis = String::new();
        for (word, item) in table.iter().filter(|&(word, _)| word != "value") {
            if !BASES.contains(&word) {
                let hint = super::suggest(word, BASES.into_iter().chain(["value"]));
                return Err(self.error(item, format!("unknown key `{word}`{hint}")));
            }
            basis = format!("{word}: {}", self.text(word, item)?);
        }
        Ok(basis)
    }
}

impl MachineFile {
    pub fn parse(name: &str, text: &str) -> Result<Self, MachineError> {
        let line_ends = text.match_indices('\n').map(|(at, _)| at).collect();
        let source = Source { name, text, line_ends };
        let document = Document::parse(text).map_err(|error| {
            let hint = crate::pasting_hint(text, error.span().unwrap_or_default().start);
            MachineError::new(source.place(error.span()), error.message().trim().to_owned() + hint)
        })?;
        let mut file = Self::default();
        for (key, item) in document.iter() {
            match key {
                "format" if item.as_integer() == Some(FORMAT) => {}
                "format" if item.is_str() => {
                    return Err(source.error(item, "`format` is a number, with no quotes".into()));
                }
                "format" => {
                    let problem = format!("this corefield reads machine files of format {FORMAT}");
                    return Err(source.error(item, problem));
                }
                "name" => file.name = Some(source.text(key, item)?),
                "description" => file.description = Some(source.text(key, item)?),
                "family" => {
                    file.family = Some((source.text(key, item)?, source.place(item.span())));
                }
                "extends" => {
                    file.extends = Some((source.text(key, item)?, source.place(item.span())));
                }
                _ => source.collect(key.to_owned(), item, &mut file.parameters)?,
            }
        }
        Ok(file)
    }
}
