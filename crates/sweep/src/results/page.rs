//! The page: the Pareto front, what each key does, and the points.

use std::collections::{BTreeMap, HashMap, HashSet};

use corefield_report::{
    document, escape,
    plot::{Axis, Joint, Series, lines},
};
use indexmap::IndexSet;
use serde_json::Value;

use super::{
    Results,
    html_table::SCRIPT,
    pareto::{Goal, Group},
    table::{Column, Kind},
    text::rounded,
};
use crate::{Sweep, file::spell};

const STYLE: &str = concat!("<style>\n", include_str!("page.css"), "</style>\n");
// The page stays small; the CSV has everything.
const MAX_DOTS: usize = 2000;
const MAX_GROUPS: usize = 12;
const MAX_WARNINGS: usize = 20;
const MAX_PLOTS: usize = 12;
/// There are this many colours.
const MAX_LINES: usize = 7;
const MAX_TICKS: usize = 8;

impl Results {
    pub(super) fn page(&self) -> String {
        let Sweep { name, description, command, .. } = &self.sweep;
        let name = name.rsplit('/').next().filter(|name| !name.is_empty()).unwrap_or("sweep");
        let title = if description.is_empty() { name } else { description };
        let (heading, command) = (escape(title), escape(&command.value.join(" ")));
        let mut body = format!(
            "<h1>{heading}</h1>\n<p><code>{command}</code></p>\n<p>{}.</p>\n",
            self.describe_counts()
        );
        let columns = self.main_columns();
        if !self.groups.is_empty() {
            body += &format!(
                "<h2>Pareto front</h2>\n<p>The points that no other beats on every goal: {}.</p>\n",
                escape(&self.describe_goals())
            );
            for group in self.groups.iter().take(MAX_GROUPS) {
                if !group.name.is_empty() {
                    body += &format!("<h3>{}</h3>\n", escape(&group.name));
                }
                let plots = self.goals[1..].iter().map(|goal| self.front_plot(group, goal));
                body += &plots_of("front", plots);
                body += &match group.front.is_empty() {
                    true => format!("<p class=\"no\">{}</p>\n", escape(&self.none_feasible(group))),
                    false => self.html_table(&columns, &group.front),
                };
            }
            body += &left_out(self.groups.len(), MAX_GROUPS, "fronts");
        }
        if self.front().next().is_some() && !self.varied.is_empty() {
            body += &format!(
                "<h2>Each key</h2>\n<p>The best {} that each value reaches, with the other keys \
                 free{}. Point at a dot to see them.</p>\n",
                escape(&self.goals[0].column),
                if self.constraints.is_empty() { "" } else { " within the constraints" }
            );
            let keys: Vec<_> = self.varied.iter().filter_map(|name| self.table.get(name)).collect();
            body += &plots_of("keys", keys.into_iter().map(|key| self.key_plot(key)));
        }
        let failures: Vec<usize> = self.failures().collect();
        if !failures.is_empty() {
            let names: Vec<&str> =
                self.varied.iter().map(String::as_str).chain(["status", "error"]).collect();
            body += &format!("<h2>Failures</h2>\n{}", self.html_table(&names, &failures));
        }
        if !self.warnings.is_empty() {
            let item = |(row, message): &(usize, String)| {
                format!("<li>{}: {}</li>\n", escape(&self.label(*row)), escape(message))
            };
            let items: String = self.warnings.iter().take(MAX_WARNINGS).map(item).collect();
            let more = left_out(self.warnings.len(), MAX_WARNINGS, "warnings");
            body += &format!("<h2>Warnings</h2>\n<ul>\n{items}</ul>\n{more}");
        }
        let names = [&columns[..], &["status", "pareto"]].concat();
        let all: Vec<usize> = (0..self.table.rows).collect();
        body += &format!("<h2>All points</h2>\n{}", self.html_table(&names, &all));
        document(title, STYLE, &(body + SCRIPT))
    }

    fn tip(&self, row: usize) -> String {
        let score = |goal: &Goal| {
            format!("{} = {}", goal.column, rounded(self.table.cell(&goal.column, row)))
        };
        let scores =
            self.goals.iter().filter(|goal| !self.varied.contains(&goal.column)).map(score);
        format!("{}\n{}", self.label(row), scores.collect::<Vec<_>>().join(", "))
    }

    fn score(&self, goal: &Goal, row: usize) -> f64 {
        self.table.number(&goal.column, row).unwrap_or(f64::NAN)
    }

    /// The first goal against `other`.
    fn front_plot(&self, group: &Group, other: &Goal) -> String {
        let first = &self.goals[0];
        let dots = |rows: &[usize]| -> Vec<_> {
            let shown = rows.iter().step_by(rows.len().div_ceil(MAX_DOTS).max(1));
            shown
                .map(|&row| (self.score(other, row), self.score(first, row), self.tip(row)))
                .collect()
        };
        let mut beaten = group.rows.clone();
        beaten.retain(|&row| self.table.cell("pareto", row) != true);
        let mut front = dots(&group.front);
        // From the cheapest on, so that each step shows the best that a budget buys.
        front.reverse();
        // With more goals the front is a surface, and a line through its projection would mislead.
        let joint = if self.goals.len() == 2 { Joint::Step } else { Joint::None };
        let mut series = vec![
            Series::dots("beaten", Joint::None, dots(&beaten)),
            Series::dots("on the front", joint, front),
        ];
        if !group.excluded.is_empty() {
            series.push(Series::dots("ruled out", Joint::None, dots(&group.excluded)));
        }
        let axis = |goal: &Goal| {
            let rows = group.rows.iter().chain(&group.excluded);
            Axis::fitted(&goal.column, rows.map(|&row| self.score(goal, row)))
        };
        let title = format!("{} against {}", first.column, other.column);
        lines(&title, (axis(other), axis(first)), &series, None)
    }

    /// The best of the first goal at each value of `key`, with a line for each group and machine.
    fn key_plot(&self, key: &Column) -> String {
        let goal = &self.goals[0];
        let (x, positions) = key_axis(key);
        let best_by = |machines: bool| {
            let (mut names, mut best) = (IndexSet::new(), BTreeMap::new());
            for group in self.groups.iter().take(MAX_LINES) {
                for &row in &group.rows {
                    let machine = machines.then(|| spell(self.table.cell("machine", row)));
                    let name = [machine.unwrap_or_default(), group.name.clone()].join(", ");
                    let name = name.trim_matches([',', ' ']).to_owned();
                    let Some(&(place, _)) = positions.get(&spell(&key.cells[row])) else {
                        continue;
                    };
                    let line = names.insert_full(name).0;
                    if line == MAX_LINES {
                        return None;
                    }
                    let kept: &mut usize = best.entry((line, place)).or_insert(row);
                    let gain = self.score(goal, row) - self.score(goal, *kept);
                    if gain != 0.0 && (gain > 0.0) == goal.maximize {
                        *kept = row;
                    }
                }
            }
            Some((names, best))
        };
        let by_machine = key.name != "machine" && self.varied.iter().any(|name| name == "machine");
        let (names, best) = best_by(by_machine).or_else(|| best_by(false)).unwrap_or_default();
        let joint = if key.kind() == Kind::Text { Joint::None } else { Joint::Line };
        let line = |(line, name): (usize, &String)| {
            let rows = best.range((line, 0)..(line + 1, 0)).map(|(_, &row)| row);
            let rows = rows.step_by(positions.len().div_ceil(MAX_DOTS).max(1));
            let dot =
                |row| (positions[&spell(&key.cells[row])].1, self.score(goal, row), self.tip(row));
            Series::dots(if name.is_empty() { "best" } else { name }, joint, rows.map(dot))
        };
        let series: Vec<Series> = names.iter().enumerate().map(line).collect();
        let y = Axis::fitted(&goal.column, best.values().map(|&row| self.score(goal, row)));
        lines(&format!("{} by {}", goal.column, key.name), (x, y), &series, None)
    }
}

/// The axis for a key, and for each value's spelling its rank and its place there. A few values
/// are evenly spaced, since most sweeps go by powers of two.
fn key_axis(key: &Column) -> (Axis, HashMap<String, (usize, f64)>) {
    let mut seen = HashSet::new();
    let mut values: Vec<&Value> = key.filled().filter(|value| seen.insert(spell(value))).collect();
    let is_number = matches!(key.kind(), Kind::Whole | Kind::Number);
    let number = |value: &Value| value.as_f64().unwrap_or_default();
    if is_number {
        values.sort_by(|a, b| number(a).total_cmp(&number(b)));
    }
    let to_scale = is_number && values.len() > MAX_TICKS;
    let place = |(rank, value): (usize, &&Value)| {
        (spell(value), (rank, if to_scale { number(value) } else { rank as f64 }))
    };
    let positions = values.iter().enumerate().map(place).collect();
    if to_scale {
        return (Axis::fitted(&key.name, values.into_iter().map(number)), positions);
    }
    // Names that fit side by side: their ends, where paths differ.
    let stride = values.len().div_ceil(MAX_TICKS + 4).max(1);
    let room = 64 / values.len().div_ceil(stride).max(1);
    let tick = |(rank, value): (usize, &&Value)| {
        let letters: Vec<char> = spell(value).chars().collect();
        let cut = if is_number { 0 } else { letters.len().saturating_sub(room) };
        let dots = (cut > 0).then_some(&'…');
        (rank as f64, dots.into_iter().chain(&letters[cut..]).collect())
    };
    let ticks = values.iter().enumerate().step_by(stride).map(tick).collect();
    (Axis::between(&key.name, -0.5, values.len() as f64 - 0.5).with_ticks(ticks), positions)
}

fn plots_of(class: &str, plots: impl ExactSizeIterator<Item = String>) -> String {
    let more = left_out(plots.len(), MAX_PLOTS, "plots");
    format!(
        "<div class=\"plots {class}\">\n{}</div>\n{more}",
        plots.take(MAX_PLOTS).collect::<String>()
    )
}

pub(super) fn left_out(count: usize, most: usize, things: &str) -> String {
    match count.saturating_sub(most) {
        0 => String::new(),
        more => format!("<p>{more} more {things} are left out; results.csv has every point.</p>\n"),
    }
}
