//! The results in words, for the terminal and the page.

use std::fmt::{self, Display};

use serde_json::Value;

use super::{Results, pareto::Group, table::Kind};
use crate::file::spell;

/// The terminal lists every point of a sweep up to this size, and otherwise only the front.
const MAX_LINES: usize = 40;
/// The most errors, and the most warnings, that the terminal spells out.
const MAX_MESSAGES: usize = 5;

impl Results {
    /// The columns that tell points apart: the keys that vary, the goals, the file's own, and time.
    pub(super) fn main_columns(&self) -> Vec<&str> {
        let goals = self.goals.iter().map(|goal| goal.column.as_str());
        let mut names = Vec::new();
        let formulas = self.sweep.columns.iter().map(|column| column.value.0.as_str());
        let own = formulas.chain(self.sweep.goals.require.iter().flat_map(|it| it.value.names()));
        let feasible = (!self.constraints.is_empty()).then_some("feasible");
        let usual = ["seconds", "cycles"].into_iter().chain(feasible).chain(["findings"]);
        for name in self.varied.iter().map(String::as_str).chain(goals).chain(own).chain(usual) {
            let is_empty = self.table.get(name).is_none_or(|column| column.is_empty());
            names.extend((!names.contains(&name) && !is_empty).then_some(name));
        }
        names
    }

    pub(super) fn front(&self) -> impl Iterator<Item = usize> {
        self.groups.iter().flat_map(|group| group.front.iter().copied())
    }

    pub(super) fn failures(&self) -> impl Iterator<Item = usize> {
        (0..self.table.rows).filter(|&row| !self.table.cell("error", row).is_null())
    }

    /// Such as "machine = q8, ocm.bytes = 65536".
    pub(super) fn label(&self, row: usize) -> String {
        let cells = self.varied.iter().map(|name| (name, self.table.cell(name, row)));
        let given = cells.filter(|(_, cell)| !cell.is_null());
        given.map(|(name, cell)| format!("{name} = {}", spell(cell))).collect::<Vec<_>>().join(", ")
    }

    /// Such as "12 points: 11 ok, 1 failed".
    pub(super) fn describe_counts(&self) -> String {
        let statuses = ["ok", "failed", "timeout", "killed", "invalid", "pending"].into_iter();
        let counts = statuses.map(|status| (self.count(status), status)).filter(|&(n, _)| n > 0);
        let counts: Vec<String> =
            counts.map(|(count, status)| format!("{count} {status}")).collect();
        let rows = self.table.rows;
        let warned = match self.warnings.chunk_by(|a, b| a.0 == b.0).count() {
            0 => String::new(),
            count => format!("; {count} with warnings"),
        };
        format!("{rows} point{}: {}{warned}", if rows == 1 { "" } else { "s" }, counts.join(", "))
    }

    /// Such as "least seconds, least ocm.bytes, with area < 500".
    pub(super) fn describe_goals(&self) -> String {
        let word = |maximize| if maximize { "most" } else { "least" };
        let aims = self.goals.iter().map(|goal| format!("{} {}", word(goal.maximize), goal.column));
        let with = Some(format!("with {}", self.constraints));
        aims.chain(with.filter(|_| !self.constraints.is_empty())).collect::<Vec<_>>().join(", ")
    }

    /// Why a group has no front.
    pub(super) fn none_feasible(&self, group: &Group) -> String {
        let of = if group.name.is_empty() { String::new() } else { format!(" of {}", group.name) };
        format!("No point{of} meets {}.", self.constraints)
    }

    /// The first few distinct messages, each with the first point that gave it.
    fn write_messages(
        &self,
        f: &mut fmt::Formatter<'_>,
        prefix: &str,
        messages: &[(usize, String)],
    ) -> fmt::Result {
        let mut shown = Vec::new();
        for (row, message) in messages {
            if shown.len() < MAX_MESSAGES && !shown.contains(&message) {
                shown.push(message);
                let others = match messages.iter().filter(|(_, other)| other == message).count() {
                    1 => String::new(),
                    count => format!(" (and {} more)", count - 1),
                };
                let (label, line) = (self.label(*row), message.lines().next().unwrap_or_default());
                writeln!(f, "{}", printable(&format!("{prefix}{label}{others}: {line}")))?;
            }
        }
        Ok(())
    }

    fn write_table(&self, f: &mut fmt::Formatter<'_>, rows: &[usize]) -> fmt::Result {
        let mark = |&row: &usize| if self.table.cell("pareto", row) == true { "*" } else { " " };
        let mut lines: Vec<String> =
            [" "].into_iter().chain(rows.iter().map(mark)).map(str::to_owned).collect();
        let status = (self.count("ok") < self.table.rows).then_some("status");
        let names = self.main_columns().into_iter().chain(status);
        for column in names.filter_map(|name| self.table.get(name)) {
            let cells = rows.iter().map(|&row| rounded(&column.cells[row]));
            let cells: Vec<String> = [column.name.clone()].into_iter().chain(cells).collect();
            let width = cells.iter().map(|cell| cell.chars().count()).max().unwrap_or(0);
            let is_text = column.kind() == Kind::Text;
            for (line, cell) in lines.iter_mut().zip(cells) {
                *line +=
                    &if is_text { format!(" {cell:width$} ") } else { format!(" {cell:>width$} ") };
            }
        }
        lines.iter().try_for_each(|line| writeln!(f, "{}", printable(line.trim_end())))
    }
}

impl Display for Results {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let front = self.front().count();
        let rows: Vec<usize> = match self.table.rows {
            all @ ..=MAX_LINES => (0..all).collect(),
            _ => self.front().take(MAX_LINES).collect(),
        };
        if !self.groups.is_empty() && !rows.is_empty() {
            self.write_table(f, &rows)?;
        }
        if front > 0 {
            let cut = (front > rows.len()).then(|| format!("{} of the {front} ", rows.len()));
            let cut = cut.unwrap_or_default();
            writeln!(f, "* {cut}on the Pareto front: {}", printable(&self.describe_goals()))?;
        }
        for group in self.groups.iter().filter(|group| group.front.is_empty()).take(MAX_LINES) {
            writeln!(f, "{}", printable(&self.none_feasible(group)))?;
        }
        if !self.groups.is_empty() {
            writeln!(f)?;
        }
        let errors: Vec<_> =
            self.failures().map(|row| (row, spell(self.table.cell("error", row)))).collect();
        self.write_messages(f, "", &errors)?;
        self.write_messages(f, "warning: ", &self.warnings)?;
        writeln!(f, "{}", self.describe_counts())
    }
}

/// A cell for people: a number with a fraction has four digits.
pub(super) fn rounded(cell: &Value) -> String {
    match cell.as_f64().filter(|_| cell.is_f64()) {
        Some(number) if number.abs() < 1e12 && (number.fract() == 0.0 || number.abs() >= 1e3) => {
            format!("{number:.0}")
        }
        Some(number) if (1e-4..1e3).contains(&number.abs()) => {
            let decimals = (3.0 - number.abs().log10().floor()) as usize;
            format!("{number:.decimals$}")
        }
        Some(number) => format!("{number:.3e}"),
        None => spell(cell),
    }
}

/// A guest's text must not steer the terminal.
fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}
