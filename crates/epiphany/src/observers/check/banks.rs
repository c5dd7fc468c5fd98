//! Advice on code that loses cycles because its data lies in its own bank.

use std::collections::BTreeMap;

use corefield_observe::check::{At, Kind, Report};

use super::{Checker, calls::Context};
use crate::engine::{Cause, Tally};

/// A function gets advice if it loses this many cycles, and one in so many of its core's.
const MIN_CYCLES: u64 = 1000;
const MIN_SHARE: u64 = 20;

impl Checker {
    /// Advice on the program that the core of `node` has run.
    pub(super) fn advise_on_banks(&mut self, node: usize, tally: &Tally) {
        let Some(program) = self.programs[node].clone() else { return };
        let lost_at = |pc: &u32| tally.costs[pc].cycles[Cause::BankConflict as usize];
        let busy = |cycles: &[u64]| cycles.iter().sum::<u64>() - cycles[Cause::Idle as usize];
        let total: u64 = tally.costs.values().map(|cost| busy(&cost.cycles)).sum();
        let is_costly = |lost: u64| lost >= MIN_CYCLES.max(total / MIN_SHARE);
        if !is_costly(tally.costs.keys().map(lost_at).sum()) {
            return;
        }
        let bank_bytes = self.layout.local_bytes() / self.layout.banks;
        let base = self.cores[node].id << 20;
        // The last access of each instruction that shadow memory still knows, in its own bank.
        let mut accesses: BTreeMap<u32, (At, u32)> = BTreeMap::new();
        for (address, at) in self.detector.shadow.accesses(base, self.layout.local_bytes()) {
            let pc = Context::of(at.location).1;
            if at.actor == self.cores[node].actor
                && pc / bank_bytes == (address - base) / bank_bytes
            {
                accesses.entry(pc).or_insert((at, address));
            }
        }
        let mut functions: BTreeMap<Option<&str>, Vec<u32>> = BTreeMap::new();
        for pc in tally.costs.keys().filter(|pc| lost_at(pc) > 0) {
            let polls = |&(at, address): &(At, u32)| self.is_poll(at, address);
            if !accesses.get(pc).is_some_and(polls) {
                let function = program.symbol_holding(*pc).map(|symbol| symbol.name.as_str());
                functions.entry(function).or_default().push(*pc);
            }
        }
        for (function, pcs) in functions {
            let lost: u64 = pcs.iter().map(lost_at).sum();
            let worst = pcs.iter().max_by_key(|&pc| (accesses.contains_key(pc), lost_at(pc), pc));
            let Some(&pc) = worst.filter(|_| is_costly(lost)) else { continue };
            let core = &self.cores[node];
            let somewhere = At {
                actor: core.actor,
                cycle: 0,
                location: self.calls.root(core.context).location(pc),
            };
            let (at, address) = accesses.get(&pc).copied().unzip();
            let mut side =
                self.side(at.unwrap_or(somewhere), "holds up its own fetch by touching", address);
            (side.cycle, side.variable) =
                (None, side.variable.or(address.is_none().then(|| "its data".into())));
            let (bank, code) =
                (pc / bank_bytes, function.map_or("code".into(), |name| format!("`{name}`")));
            let headline = format!(
                "{code} shares bank {bank} with its data, and loses {lost} cycles ({:.0} % of the core's)",
                100.0 * lost as f64 / total as f64
            );
            let other = if bank == 1 { 2 } else { 1 };
            let report = Report::new(Kind::BankConflict, headline)
                .side(side)
                .note("a bank serves one access a cycle, and a load or store goes before a fetch")
                .help(format!(
                    "move the data to another bank, as with SECTION(\".data_bank{other}\")"
                ));
            self.findings.add(report.detail("cycles_lost", lost));
        }
    }
}
