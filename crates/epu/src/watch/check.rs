//! Turns what the chip notices into reports for the common checker.

use std::{cell::RefMut, path::Path};

use corefield_fabric::{Finding, RunOptions};
use corefield_observe::{
    Frame,
    check::{Findings, Kind, Report, Side, SuppressError, Use},
};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::{error::Site, model::State};

/// A mark must fit in every type of element. Later origins share the last.
const LAST_MARK: i32 = i8::MAX as i32;
/// Bank conflicts earn advice from this many cycles, and this fraction of the run.
const LEAST_CONFLICT: (u64, u64) = (100, 50);

pub(crate) struct Checker {
    findings: Findings,
    /// For each mark from 1 on: the read of unwritten memory, if there was one, and the allocation.
    origins: Vec<(Option<Side>, Side)>,
    /// The marks of allocations, under no mark, and of reads, under the mark that they read.
    marks: FxHashMap<(i32, Site), i32>,
    /// What has been reported: the line, and the mark if it is about one.
    seen: FxHashSet<(Site, i32)>,
    /// For each line of random access: its first conflict, and the cycles lost, and all its cycles.
    conflicts: Vec<(Site, Side, u64, u64)>,
}

impl Checker {
    pub fn new(options: &RunOptions) -> Result<Option<Self>, SuppressError> {
        let findings = Findings::with_options(options)?;
        let (origins, marks, seen, conflicts) = Default::default();
        Ok(options.check.then_some(Self { findings, origins, marks, seen, conflicts }))
    }

    /// Adds the report that `make` gives, unless `site` has had one on this `mark`, or on no mark.
    pub(super) fn report(&mut self, site: Site, mark: i32, make: impl FnOnce(&Self) -> Report) {
        if self.seen.insert((site, mark)) {
            self.findings.add(make(self));
        }
    }

    pub(super) fn unwritten(&self, mark: i32, purpose: Use, user: Side) -> Report {
        let (read, allocation) = self.origin(mark);
        Report::uninitialised(purpose, user, read.into_iter().chain([allocation]).collect())
            .note("new OCM reads as zero here, but on the chip it holds what was there before")
    }

    /// A mark with no origin is the last, or came through DDR from another chip.
    fn origin(&self, mark: i32) -> (Option<Side>, Side) {
        let unknown = || (None, Side::new("a line that is not known", "allocates"));
        self.origins.get(mark as usize - 1).cloned().unwrap_or_else(unknown)
    }

    fn mark(&mut self, key: (i32, Site), make: impl FnOnce(&Self) -> (Option<Side>, Side)) -> i32 {
        if let Some(&mark) = self.marks.get(&key) {
            return mark;
        }
        let mark = self.origins.len() as i32 + 1;
        if mark < LAST_MARK {
            self.origins.push(make(self));
        }
        self.marks.insert(key, mark);
        mark
    }

    pub fn findings(&self, cycles: u64) -> Vec<Finding> {
        let least = LEAST_CONFLICT.0.max(cycles / LEAST_CONFLICT.1);
        let costly = self.conflicts.iter().filter(|&&(.., lost, all)| lost >= least.max(all / 2));
        self.findings.finish(costly.map(|(_, side, lost, all)| {
            let headline =
                format!("random accesses meet at OCM's banks for {lost} of their {all} cycles");
            Report::new(Kind::BankConflict, headline)
                .side(side.clone())
                .note("neighbouring 32-bit words lie in neighbouring banks")
                .help("pad rows to an odd number of words, or broadcast what many cores read")
                .detail("cycles_lost", *lost)
        }))
    }
}

impl State {
    #[inline]
    pub(crate) fn checker(&self) -> Option<RefMut<'_, Checker>> {
        self.checker.as_ref().map(|checker| checker.borrow_mut())
    }

    /// What `actor` does now at `site`, with the scopes around it.
    pub(super) fn side(&self, actor: &str, action: &str, site: Site) -> Side {
        let mut side = Side::new(actor, action);
        side.cycle = Some(self.now());
        let (scopes, mut at) = (self.scopes.borrow(), site);
        for &(name, caller) in scopes.iter().rev() {
            side.backtrace.push(Frame { function: Some(name.to_owned()), ..at.into() });
            at = caller;
        }
        side.backtrace.push(at.into());
        let library =
            Path::new(file!()).ancestors().nth(2).unwrap_or(Path::new("")).join("kernels");
        let is_ours = |frame: &&Frame| {
            frame.file.as_ref().is_some_and(|file| Path::new(file).starts_with(&library))
        };
        side.library_frames = side.backtrace.iter().take_while(is_ours).count();
        side
    }

    pub(super) fn core_name(&self, core: usize) -> String {
        format!("core ({},{})", core / self.config.size, core % self.config.size)
    }

    /// The mark for the elements of a new OCM tensor, if the run is checked.
    pub(crate) fn mark_of_allocation(&self, site: Site) -> Option<i32> {
        let allocation = |_: &Checker| {
            let mut side = self.side("the kernel", "allocates", site);
            side.variable = Some(tensor_name(site));
            (None, side)
        };
        Some(self.checker()?.mark((0, site), allocation))
    }

    /// The mark of a value that `site` reads from memory with the mark `found`.
    pub(super) fn mark_of_read(&self, found: i32, site: Site) -> i32 {
        let Some(mut checker) = self.checker() else { return found };
        if checker.origins.get(found as usize - 1).is_none_or(|(read, _)| read.is_some()) {
            return found;
        }
        checker.mark((found, site), |checker| {
            let allocation = checker.origin(found).1;
            let mut read = self.side("the array", "reads", site);
            read.variable.clone_from(&allocation.variable);
            (Some(read), allocation)
        })
    }

    /// Notes a random access that took `cycles`, of which conflicts added `lost`.
    pub(crate) fn note_random_access(&self, cycles: u64, lost: u64, site: Site) {
        let Some(mut checker) = self.checker() else { return };
        match checker.conflicts.iter_mut().find(|(known, ..)| *known == site) {
            Some((.., all_lost, all)) => (*all_lost, *all) = (*all_lost + lost, *all + cycles),
            None => {
                let side = self.side("the array", "makes random accesses", site);
                checker.conflicts.push((site, side, lost, cycles));
            }
        }
    }
}

/// Tensors have no names, so reports call one after the line that allocated it.
pub(super) fn tensor_name(allocated: Site) -> String {
    let file = allocated.file().rsplit('/').next().unwrap_or_default();
    format!("tensor@{file}:{}", allocated.line())
}
