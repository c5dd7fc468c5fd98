//! The record's `profile` section. Every list named `cycles` has one entry for each cause.

use std::{cmp::Reverse, collections::BTreeMap};

use corefield_fabric::Record;
use serde::{Deserialize, Serialize};

use super::{Block, Cause, Engine, Kind, Link, Memory, Roofline};

pub(super) const SECTION: &str = "profile";

/// Where the cycles of a run went. Its `Display` is the summary for the terminal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Profile {
    /// The chip's family.
    pub chip: String,
    /// Its clock.
    pub clock_mhz: f64,
    /// The length of the run. Each core's cycles add up to this.
    pub total: u64,
    /// The cycle of the run at which the profile starts. The timeline counts from there.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub start: u64,
    /// The part of `total` that a host spent on loading programs. The verdict leaves it out.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub loading: u64,
    /// What most limits the run, in a sentence.
    pub bottleneck: String,
    /// What to try about it; may be empty.
    pub advice: String,
    /// What a cycle can be spent on. The last is `idle`.
    pub causes: Vec<Cause>,
    /// Each core's account.
    pub cores: Vec<CoreProfile>,
    /// The rest of the chip's picture.
    pub parts: Vec<Block>,
    /// The DMA engines that were used.
    pub engines: Vec<EngineProfile>,
    /// The links that were used.
    pub links: Vec<Link>,
    /// Memory maps.
    pub memories: Vec<Memory>,
    /// Whether `functions` holds a network's layers, which have no source.
    #[serde(default)]
    pub by_layer: bool,
    /// Functions, the costliest first.
    pub functions: Vec<Function>,
    /// The costliest source lines, in that order.
    pub lines: Vec<Line>,
    /// The files that they are in.
    pub files: Vec<SourceFile>,
    /// The run's work against the chip's limits.
    pub roofline: Option<Roofline>,
    /// What happened when.
    pub timeline: Timeline,
}

fn is_zero(cycles: &u64) -> bool {
    *cycles == 0
}

impl Profile {
    /// The profile in `record`, if it has one.
    pub fn of(record: &Record) -> Option<Result<Self, serde_json::Error>> {
        record.sections.get(SECTION).map(Self::deserialize)
    }

    /// The part of `cycles`, a list by cause, that is of this kind.
    pub fn of_kind(&self, cycles: &[u64], kind: Kind) -> u64 {
        let causes = self.causes.iter().zip(cycles);
        causes.filter(|(cause, _)| cause.kind == kind).map(|(_, cycles)| cycles).sum()
    }

    /// The cores that did anything.
    pub(super) fn active_cores(&self) -> impl Iterator<Item = &CoreProfile> {
        self.cores.iter().filter(|core| self.of_kind(&core.cycles, Kind::Idle) < self.total)
    }

    /// The cycles of the active cores together, by cause.
    pub(super) fn active_cycles(&self) -> Vec<u64> {
        let mut sums = vec![0; self.causes.len()];
        self.active_cores().for_each(|core| add(&mut sums, &core.cycles));
        sums
    }

    /// A line as `file.c:12`.
    pub(super) fn place(&self, line: &Line) -> String {
        let path = self.files.get(line.file).map_or("", |file| &file.path);
        format!("{}:{}", path.rsplit('/').next().unwrap_or(path), line.line)
    }

    /// The name of the busiest link, and its busy cycles.
    pub(super) fn top_link(&self) -> Option<(String, u64)> {
        let Link { network, from, to, busy, .. } =
            self.links.iter().min_by_key(|link| Reverse(link.busy))?;
        let ends = if from == to { format!("within {to}") } else { format!("{from} to {to}") };
        let name = if ends == *network { ends } else { format!("{ends} ({network})") };
        Some((name, self.total.min(*busy)))
    }

    /// The name of the busiest engine, and its busy cycles.
    pub(super) fn top_engine(&self) -> Option<(String, u64)> {
        let EngineProfile { engine, busy, .. } =
            self.engines.iter().min_by_key(|used| Reverse(used.busy))?;
        let owner = engine.core.and_then(|core| self.cores.get(core));
        let owner = owner.map_or(String::new(), |core| format!(" of {}", core.block.name));
        Some((format!("{}{owner}", engine.name), self.total.min(*busy)))
    }
}

/// Adds one list by cause to another.
pub(super) fn add(sums: &mut [u64], cycles: &[u64]) {
    sums.iter_mut().zip(cycles).for_each(|(sum, cycles)| *sum += cycles);
}

/// One core's account.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CoreProfile {
    /// Its name and place.
    #[serde(flatten)]
    pub block: Block,
    /// Its cycles by cause.
    pub cycles: Vec<u64>,
    /// Its costliest functions: a position in [`Profile::functions`], and cycles.
    pub functions: Vec<(usize, u64)>,
    /// Its costliest source lines: a position in [`Profile::lines`], and cycles.
    #[serde(default)]
    pub lines: Vec<(usize, u64)>,
    /// Its rows of the timeline: compute, stall and wait.
    pub timeline: [String; 3],
}

/// One engine's account.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct EngineProfile {
    /// Its name and owner.
    #[serde(flatten)]
    pub engine: Engine,
    /// The cycles for which it had a transfer under way.
    pub busy: u64,
    /// The data that it moved.
    pub bytes: u64,
    /// The number of transfers.
    pub transfers: u64,
    /// Its row of the timeline.
    pub timeline: String,
}

/// The cycles that all cores spent in a function itself, without those that it calls.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Function {
    /// Its name.
    pub name: String,
    /// Its cycles by cause.
    pub cycles: Vec<u64>,
}

/// The cycles that all cores spent on a source line.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Line {
    /// A position in [`Profile::functions`]. An inlined line has an entry for each function.
    pub function: usize,
    /// A position in [`Profile::files`].
    pub file: usize,
    /// Counted from 1.
    pub line: u32,
    /// Its cycles by cause.
    pub cycles: Vec<u64>,
}

/// A source file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SourceFile {
    /// Its path, as the program gives it.
    pub path: String,
    /// The lines that took cycles, and those around them, by number. Empty if it was not found.
    pub text: BTreeMap<u32, String>,
}

/// The scale of the timeline's rows.
///
/// A row has a character for each step. Its position in the base64 alphabet, over 63, is the share
/// of the step that was spent that way. Trailing zeros are left out.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Timeline {
    /// Cycles in a step.
    pub step: u64,
    /// The longest named stretches of the run, in order of time.
    pub phases: Vec<Phase>,
}

/// A named stretch of the run, such as a network's layer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Phase {
    /// Its name.
    pub name: String,
    /// Its first cycle.
    pub start: u64,
    /// The cycle after its last.
    pub end: u64,
}
