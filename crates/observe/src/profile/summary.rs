//! The profile in a few lines, for the terminal.

use std::{cmp::Reverse, fmt};

use super::{Kind, Profile};

/// How many causes of a kind, functions and lines are shown.
const SHOWN: usize = 3;

pub(super) fn percent(part: u64, whole: u64) -> String {
    format!("{:.1} %", 100.0 * part as f64 / whole.max(1) as f64)
}

/// Whether [`percent`] would show more than zero.
fn is_visible(part: u64, whole: u64) -> bool {
    part > whole / 2000
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cycles = self.active_cycles();
        let all = cycles.iter().sum();
        let lanes = |lanes: Option<[u32; 2]>| lanes.map_or(1, |[rows, cols]| rows * cols);
        let cores: u32 = self.active_cores().map(|core| lanes(core.block.lanes)).sum();
        let plural = if cores == 1 { "" } else { "s" };
        let from =
            if self.start > 0 { format!(" from cycle {}", self.start) } else { String::new() };
        let mut rows =
            vec![format!("profile: {} cycles{from} on {cores} core{plural}", self.total)];
        let mut row = |label: &str, text: String| {
            if !text.is_empty() {
                rows.push(format!("  {label:11} {}", text.trim_end()));
            }
        };
        let kinds = [Kind::Compute, Kind::Stall, Kind::Wait, Kind::Idle];
        for (kind, label) in kinds.into_iter().zip(["compute", "stalls", "waiting", "idle"]) {
            let causes = self.causes.iter().zip(&cycles);
            let causes = causes.filter(|(cause, _)| cause.kind == kind && kind != Kind::Idle);
            let list = largest(causes.map(|(cause, &cycles)| (cause.name.clone(), cycles)), all);
            let sum = self.of_kind(&cycles, kind);
            if is_visible(sum, all) {
                row(label, format!("{:>7}  {list}", percent(sum, all)));
            }
        }
        let functions = self.functions.iter().map(|f| (f.name.clone(), f.cycles.iter().sum()));
        row(if self.by_layer { "layers" } else { "functions" }, largest(functions, all));
        let lines = self.lines.iter().map(|line| (self.place(line), line.cycles.iter().sum()));
        row("lines", largest(lines, all));
        for (label, top) in [("top link", self.top_link()), ("top DMA", self.top_engine())] {
            if let Some((name, busy)) = top {
                row(label, format!("{name}, {} busy", percent(busy, self.total)));
            }
        }
        if is_visible(self.loading, self.total) {
            let share = percent(self.loading, self.total);
            row("loading", format!("{share:>7}  of the run, which the verdict below leaves out"));
        }
        row("bottleneck", self.bottleneck.clone());
        row("", self.advice.clone());
        // Names come from the guest, which must not drive the terminal.
        let rows: Vec<_> = rows.iter().map(|row| row.replace(char::is_control, "?")).collect();
        f.write_str(&rows.join("\n"))
    }
}

/// The few largest of `items`, with their shares of `whole`.
fn largest(items: impl Iterator<Item = (String, u64)>, whole: u64) -> String {
    let mut items: Vec<_> = items.filter(|&(_, cycles)| is_visible(cycles, whole)).collect();
    items.sort_by_key(|&(_, cycles)| Reverse(cycles));
    let show = |(name, cycles): &(String, u64)| format!("{name} {}", percent(*cycles, whole));
    items.iter().take(SHOWN).map(show).collect::<Vec<_>>().join(", ")
}
