//! Collects reports, so that each is given once however many cores show it.

use std::collections::BTreeSet;

use corefield_fabric::{Finding, RunOptions};
use rustc_hash::FxHashMap;

use super::{Kind, Report, Side, SuppressError, Suppressions};
use crate::Frame;

/// The most findings of one kind that a run gives.
const MAX_OF_A_KIND: usize = 50;
const MAX_NAMED: usize = 4;

#[derive(Clone)]
struct Entry {
    report: Report,
    actors: BTreeSet<String>,
}

/// The findings of one run.
#[derive(Clone, Default)]
pub struct Findings {
    suppressions: Suppressions,
    entries: Vec<Entry>,
    by_place: FxHashMap<(Kind, Vec<Frame>), Option<usize>>,
    left_out: FxHashMap<Kind, usize>,
}

/// What makes two sides the same: the line, or the instruction where there is none.
fn place(side: &Side) -> Frame {
    match side.focus() {
        Some(Frame { file, line: line @ Some(_), .. }) => {
            Frame { file: file.clone(), line: *line, ..Frame::default() }
        }
        frame => frame.cloned().unwrap_or_default(),
    }
}

impl Findings {
    /// None as yet. Those that `suppressions` describe will be left out.
    pub fn new(suppressions: Suppressions) -> Self {
        Self { suppressions, ..Self::default() }
    }

    /// The same, with the files of `--suppress`.
    pub fn with_options(options: &RunOptions) -> Result<Self, SuppressError> {
        Suppressions::read(&options.suppress).map(Self::new)
    }

    /// Adds a report, or its actors to an earlier one about the same lines.
    pub fn add(&mut self, report: Report) {
        if self.suppressions.covers(&report) {
            return;
        }
        let mut places: Vec<Frame> = report.sides.iter().map(place).collect();
        places.sort();
        let actors: Vec<String> = report.sides.iter().map(|side| side.actor.clone()).collect();
        let index = *self.by_place.entry((report.kind, places)).or_insert_with(|| {
            let alike = self.entries.iter().filter(|entry| entry.report.kind == report.kind);
            if alike.count() == MAX_OF_A_KIND {
                *self.left_out.entry(report.kind).or_default() += 1;
                return None;
            }
            self.entries.push(Entry { report, actors: BTreeSet::new() });
            Some(self.entries.len() - 1)
        });
        if let Some(index) = index {
            self.entries[index].actors.extend(actors);
        }
    }

    /// The findings for the run record, in the order of their discovery, followed by those of `last`.
    pub fn finish(&self, last: impl IntoIterator<Item = Report>) -> Vec<Finding> {
        let mut all = self.clone();
        last.into_iter().for_each(|report| all.add(report));
        let mut findings = Vec::new();
        // From the back, so that the last of each kind says how many more there were.
        for Entry { mut report, actors } in all.entries.into_iter().rev() {
            let is_shown = |actor: &&String| report.sides.iter().any(|side| side.actor == **actor);
            let others: Vec<&str> =
                actors.iter().filter(|actor| !is_shown(actor)).map(String::as_str).collect();
            let named = others[..others.len().min(MAX_NAMED)].join(", ");
            match others.len() {
                0 => {}
                1..=MAX_NAMED => report = report.note(format!("the same goes for {named}")),
                count => {
                    let more = count - MAX_NAMED;
                    report = report.note(format!("the same goes for {named} and {more} more"));
                }
            }
            if let Some(count) = all.left_out.remove(&report.kind) {
                report = report.note(format!("{count} more findings of this kind are left out"));
            }
            findings.push(report.detail("actors", Vec::from_iter(actors)).finding());
        }
        findings.reverse();
        findings
    }
}
