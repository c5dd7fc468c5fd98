//! The syntax of a sweep file.

mod constraint;
mod formula;
mod grid;

use std::{fmt::Display, io::Read, ops::Range, path::Path, time::Duration};

pub(crate) use constraint::Constraint;
use corefield_fabric::{decode_text, open_input, pasting_hint, suggest};
pub(crate) use formula::Formula;
pub(crate) use grid::{Axis, spell};
use toml_edit::{Document, Item, TableLike};

use crate::error::{Context, Result, SweepError};

const FORMAT: i64 = 1;
const MAX_FILE_BYTES: usize = 1 << 20;
const MAX_FORMULAS: usize = 100;
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);
const KEYS: [&str; 9] =
    ["format", "description", "command", "inputs", "timeout", "keep", "grid", "columns", "pareto"];

/// A value, and the line that gave it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Located<T> {
    pub value: T,
    pub line: usize,
}

/// The `[pareto]` table.
#[derive(Clone, Debug, Default)]
pub(crate) struct Goals {
    pub minimize: Vec<Located<String>>,
    pub maximize: Vec<Located<String>>,
    pub per: Option<Vec<Located<String>>>,
    pub require: Vec<Located<Constraint>>,
}

/// A workload, and the grids of machines and parameters to run it on.
#[derive(Clone, Debug, Default)]
pub struct Sweep {
    pub(crate) name: String,
    pub(crate) description: String,
    /// Never empty. Its words may hold `{key}`.
    pub(crate) command: Located<Vec<String>>,
    pub(crate) inputs: Vec<Located<String>>,
    pub(crate) timeout: Duration,
    pub(crate) keep: bool,
    pub(crate) grids: Vec<Vec<Axis>>,
    pub(crate) columns: Vec<Located<(String, Formula)>>,
    pub(crate) goals: Goals,
}

impl Sweep {
    /// Reads the sweep file at `path`.
    pub fn open(path: &Path) -> Result<Self> {
        Self::read(&path.display().to_string(), open_input(path).doing("read", path)?)
    }

    /// Reads a sweep file, however an editor has encoded it. Errors call it `name`.
    pub fn read(name: &str, file: impl Read) -> Result<Self> {
        let mut bytes = Vec::new();
        let read = file.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes);
        if read.map_err(|cause| SweepError::at(name, cause))? > MAX_FILE_BYTES {
            return Err(SweepError::at(name, "a sweep file is at most 1 MiB"));
        }
        Self::parse(name, &decode_text(&bytes))
    }

    /// Parses the text of a sweep file. It looks at no other file. With an empty `name`, for text
    /// that a program has made, errors name no file and no line.
    pub fn parse(name: &str, text: &str) -> Result<Self> {
        let line_ends = text.match_indices('\n').map(|(at, _)| at).collect();
        let source = Source { name, line_ends };
        let document = Document::parse(text).map_err(|error| {
            let hint = pasting_hint(text, error.span().unwrap_or_default().start);
            source.error(error.span(), error.message().trim().to_owned() + hint)
        })?;
        // A newer format's keys are not mistakes.
        if let Some(item) = document.get("format").filter(|item| item.as_integer() != Some(FORMAT))
        {
            let problem = match item.is_str() {
                true => "`format` is a number, with no quotes".to_owned(),
                false => format!("this corefield reads sweep files of format {FORMAT}"),
            };
            return Err(source.error(item.span(), problem));
        }
        source.only(document.as_table(), &KEYS)?;
        let mut sweep = Self { name: name.to_owned(), timeout: DEFAULT_TIMEOUT, ..Self::default() };
        for (key, item) in document.iter() {
            let refuse = |kind: &str| source.error(item.span(), format!("`{key}` must be {kind}"));
            match key {
                "description" => {
                    item.as_str().ok_or_else(|| refuse("text"))?.clone_into(&mut sweep.description);
                }
                "command" => sweep.command = source.command(item)?,
                "inputs" => sweep.inputs = source.texts(key, item)?,
                "timeout" => {
                    let seconds = item.as_float().or(item.as_integer().map(|whole| whole as f64));
                    let seconds = seconds.filter(|seconds| (0.01..=1e7).contains(seconds));
                    let kind = "a number of seconds, from 0.01 to 10000000";
                    sweep.timeout = Duration::from_secs_f64(seconds.ok_or_else(|| refuse(kind))?);
                }
                "keep" => sweep.keep = item.as_bool().ok_or_else(|| refuse("true or false"))?,
                "grid" => sweep.grids = grid::read_all(&source, item)?,
                "columns" => sweep.columns = source.columns(source.table(key, item)?)?,
                "pareto" => sweep.goals = source.goals(source.table(key, item)?)?,
                _ => {}
            }
        }
        let misplaced = |axis: &&Axis| KEYS.contains(&axis.key.as_str());
        if let Some(Axis { key, line, .. }) = sweep.grids.iter().flatten().find(misplaced) {
            return Err(sweep.error(*line, format!("`{key}` belongs above the first table")));
        }
        if sweep.command.value.is_empty() {
            let problem = "a sweep needs a command, such as `command = \"solve A.mtx\"`";
            return Err(sweep.error(1, problem));
        }
        if sweep.grids.is_empty() {
            let problem =
                "a sweep needs a [grid] table, with keys such as `machine = [\"q8\", \"q16\"]`";
            return Err(sweep.error(1, problem));
        }
        Ok(sweep)
    }

    pub(crate) fn place(&self, line: usize) -> String {
        place(&self.name, line)
    }

    pub(crate) fn error(&self, line: usize, problem: impl Display) -> SweepError {
        SweepError::at(self.place(line), problem)
    }
}

fn place(name: &str, line: usize) -> String {
    if name.is_empty() { String::new() } else { format!("{name}:{line}") }
}

struct Source<'a> {
    name: &'a str,
    line_ends: Vec<usize>,
}

impl Source<'_> {
    fn line(&self, span: Option<Range<usize>>) -> usize {
        let start = span.map_or(0, |span| span.start);
        1 + self.line_ends.partition_point(|&end| end < start)
    }

    fn error(&self, span: Option<Range<usize>>, problem: impl Display) -> SweepError {
        SweepError::at(place(self.name, self.line(span)), problem)
    }

    /// Refuses any key of `table` that is not `known`.
    fn only(&self, table: &dyn TableLike, known: &[&str]) -> Result<()> {
        let Some((key, _)) = table.iter().find(|(key, _)| !known.contains(key)) else {
            return Ok(());
        };
        let hint = match key {
            "machine" | "machines" => "; `machine` belongs under [grid]".to_owned(),
            "require" | "constraint" | "constraints" | "subject_to" | "where" => {
                "; constraints are `require`, under [pareto]".to_owned()
            }
            _ if KEYS.contains(&key) => format!("; `{key}` belongs above the first table"),
            _ => suggest(key, known.iter().copied()),
        };
        Err(self.error(key_span(table, key), format!("unknown key `{key}`{hint}")))
    }

    fn table<'a>(&self, key: &str, item: &'a Item) -> Result<&'a dyn TableLike> {
        let refuse = || self.error(item.span(), format!("`{key}` must be a table, as in [{key}]"));
        item.as_table_like().ok_or_else(refuse)
    }

    /// One text, or a list of them.
    fn texts(&self, key: &str, item: &Item) -> Result<Vec<Located<String>>> {
        let refuse = |span| self.error(span, format!("`{key}` must be text, or a list of texts"));
        let text = |value: &toml_edit::Value| {
            let text = value.as_str().filter(|text| !text.contains('\0'));
            let text = text.ok_or_else(|| refuse(value.span()))?;
            Ok(Located { value: text.to_owned(), line: self.line(value.span()) })
        };
        match item.as_value().ok_or_else(|| refuse(item.span()))? {
            toml_edit::Value::Array(values) => values.iter().map(text).collect(),
            value => Ok(vec![text(value)?]),
        }
    }

    fn command(&self, item: &Item) -> Result<Located<Vec<String>>> {
        let texts = self.texts("command", item)?;
        let mut words: Vec<String> = texts.into_iter().map(|text| text.value).collect();
        if item.is_str() {
            let unclosed = || self.error(item.span(), "`command` has a quote that is not closed");
            words = shlex::split(&words[0]).ok_or_else(unclosed)?;
        }
        if words.first().is_some_and(|word| word == "corefield") {
            words.remove(0);
        }
        if words.is_empty() {
            return Err(self.error(item.span(), "`command` is empty"));
        }
        Ok(Located { value: words, line: self.line(item.span()) })
    }

    fn columns(&self, table: &dyn TableLike) -> Result<Vec<Located<(String, Formula)>>> {
        let column = |(index, (name, item)): (usize, (&str, &Item))| {
            let span = key_span(table, name);
            let formula = match item.as_str() {
                _ if index == MAX_FORMULAS => Err(format!("there may be {MAX_FORMULAS} at most")),
                Some(text) => Formula::parse(text),
                None => Err("it must be a formula in quotes, such as \"cycles / 1e6\"".to_owned()),
            };
            let refuse = |problem| self.error(span.clone(), format!("column `{name}`: {problem}"));
            let value = (name.to_owned(), formula.map_err(refuse)?);
            Ok(Located { value, line: self.line(span) })
        };
        table.iter().enumerate().map(column).collect()
    }

    fn goals(&self, table: &dyn TableLike) -> Result<Goals> {
        self.only(table, &["minimize", "maximize", "minimise", "maximise", "per", "require"])?;
        let mut goals = Goals::default();
        for (key, item) in table.iter() {
            let names = self.texts(key, item)?;
            if names.len() > MAX_FORMULAS {
                let problem = format!("`{key}` may list {MAX_FORMULAS} at most");
                return Err(self.error(item.span(), problem));
            }
            match key {
                "minimize" | "minimise" => goals.minimize.extend(names),
                "maximize" | "maximise" => goals.maximize.extend(names),
                "require" => {
                    let constraints = names.into_iter().map(|text| self.constraint(text));
                    goals.require = constraints.collect::<Result<_>>()?;
                }
                _ => goals.per = Some(names),
            }
        }
        Ok(goals)
    }

    fn constraint(&self, Located { value, line }: Located<String>) -> Result<Located<Constraint>> {
        let refuse =
            |problem| SweepError::at(place(self.name, line), format!("`require`: {problem}"));
        Ok(Located { value: Constraint::parse(&value).map_err(refuse)?, line })
    }
}

fn key_span(table: &dyn TableLike, key: &str) -> Option<Range<usize>> {
    table.key(key)?.span()
}
