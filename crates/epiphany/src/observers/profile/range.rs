//! Profiles part of a run. The board's counts only grow, so those at its start are subtracted.

use corefield_fabric::Record;
use corefield_observe::profile::Link;

use super::{ChipTotals, Profiler, Work};
use crate::engine::Tally;

#[derive(Clone, Default)]
pub(super) struct Baseline {
    start: u64,
    /// For each node, until its program is replaced and its tally starts again.
    tallies: Vec<Option<Tally>>,
    links: Vec<Link>,
}

impl Baseline {
    pub fn subtract_from(&mut self, tally: &mut Tally, node: usize) {
        let Some(before) = self.tallies.get_mut(node).and_then(Option::take) else { return };
        let subtract = |now: &mut [u64], before: &[u64]| {
            now.iter_mut().zip(before).for_each(|(now, before)| *now = now.saturating_sub(*before));
        };
        subtract(&mut tally.bank_accesses, &before.bank_accesses);
        for (pc, cost) in &mut tally.costs {
            let before = before.costs.get(pc).copied().unwrap_or_default();
            cost.executed = cost.executed.saturating_sub(before.executed);
            cost.flops = cost.flops.saturating_sub(before.flops);
            subtract(&mut cost.cycles, &before.cycles);
        }
    }

    pub fn subtract_from_links(&self, links: &mut [Link]) {
        fn ends(link: &Link) -> [&str; 3] {
            [&link.network, &link.from, &link.to]
        }
        let before: std::collections::HashMap<_, _> =
            self.links.iter().map(|link| (ends(link), (link.bytes, link.busy))).collect();
        for link in links {
            let (bytes, busy) = before.get(&ends(link)).copied().unwrap_or_default();
            (link.bytes, link.busy) = (link.bytes - bytes, link.busy - busy);
        }
    }
}

impl Profiler {
    /// Leaves out all that has happened so far. Every core's clock must be at the board's.
    pub fn restart(&mut self, links: Vec<Link>, tallies: impl Iterator<Item = Tally>) {
        self.common.restart(self.now);
        (self.work, self.loading) = (Work::default(), 0);
        self.nodes.iter_mut().for_each(|node| node.bank_accesses.fill(0));
        for descriptor in &mut self.descriptors {
            descriptor.start = descriptor.start.filter(|_| descriptor.end.is_none());
            descriptor.bytes = 0;
        }
        self.baseline = Baseline { start: self.now, tallies: tallies.map(Some).collect(), links };
    }

    /// Leaves out all that happens from now on.
    pub fn end(&mut self, chip: ChipTotals, tallies: impl Iterator<Item = Tally>) {
        let mut record = Record::new(self.memory.layout().name());
        self.fill_record(chip, tallies, &mut record);
        self.ended = Some(record);
    }

    /// A host has been loading a program from cycle `start` until now.
    pub fn note_loading(&mut self, start: u64) {
        let start = start.max(self.baseline.start);
        self.loading += self.now - start;
        self.phase("loading", start);
    }
}
