//! Turns what the chip notices into reports for the common checker.

use std::path::Path;

use corefield_fabric::{Finding, RunOptions};
use corefield_observe::{
    Frame, Observer,
    check::{Findings, Kind, Origins, Report, Side, SuppressError, Use, name_by_line},
};
use rustc_hash::FxHashSet;

use crate::{error::Line, model::State};

/// A taint is the tag of an origin, and must fit in every type of element.
const LAST_MARK: u8 = i8::MAX as u8;
/// Bank conflicts earn advice from this many cycles, and this fraction of the run.
const LEAST_CONFLICT: (u64, u64) = (100, 50);

pub(crate) struct Checker {
    findings: Findings,
    /// An allocation is known by 0 and its line, and a first read by the allocation's taint and its line.
    origins: Origins<(i32, Line), LAST_MARK>,
    /// What has been reported: the line, and the taint if it is about one.
    seen: FxHashSet<(Line, i32)>,
    /// For each line of random access: its first conflict, and the cycles lost, and all its cycles.
    conflicts: Vec<(Line, Side, u64, u64)>,
}

/// The engines interlock, so no transfer or stall can be a fault.
impl Observer<Line> for Checker {}

impl Checker {
    pub fn new(options: &RunOptions) -> Result<Option<Self>, SuppressError> {
        let findings = Findings::with_options(options)?;
        let (origins, seen, conflicts) = Default::default();
        Ok(options.check.then_some(Self { findings, origins, seen, conflicts }))
    }

    /// Adds the report that `make` gives, unless `site` has had one on this `taint`, or on no taint.
    pub(super) fn report(&mut self, site: Line, taint: i32, make: impl FnOnce(&Self) -> Report) {
        if self.seen.insert((site, taint)) {
            self.findings.add(make(self));
        }
    }

    pub(super) fn unwritten(&self, taint: i32, purpose: Use, user: Side) -> Report {
        // A taint with no description is the last, or came through DDR from another chip.
        let unknown = || vec![Side::new("a line that is not known", "allocates")];
        let origins = self.origins.describe(taint as u8).map_or_else(unknown, <[Side]>::to_vec);
        Report::uninitialised(purpose, user, origins)
            .note("new OCM reads as zero here, but on the chip it holds what was there before")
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
    /// What `actor` does now at `site`, with the scopes around it.
    pub(super) fn side(&self, actor: &str, action: &str, site: Line) -> Side {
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

    /// The taint for the elements of a new OCM tensor, if the run is checked.
    pub(crate) fn taint_of_allocation(&self, site: Line) -> Option<i32> {
        let origins = &mut self.observers.checker()?.origins;
        let taint = origins.tag(&(0, site)).unwrap_or_else(|| {
            let variable = Some(name_by_line("tensor", site));
            origins.add(
                (0, site),
                vec![Side { variable, ..self.side("the kernel", "allocates", site) }],
            )
        });
        Some(taint.into())
    }

    /// The taint of a value that `site` reads from memory with the taint `found`.
    pub(super) fn taint_of_read(&self, found: i32, site: Line) -> i32 {
        let Some(mut checker) = self.observers.checker() else { return found };
        let origins = &mut checker.origins;
        let Some([allocation]) = origins.describe(found as u8) else { return found };
        if let Some(taint) = origins.tag(&(found, site)) {
            return taint.into();
        }
        let read =
            Side { variable: allocation.variable.clone(), ..self.side("the array", "reads", site) };
        origins.add((found, site), vec![read, allocation.clone()]).into()
    }

    /// Notes a random access that took `cycles`, of which conflicts added `lost`.
    pub(crate) fn note_random_access(&self, cycles: u64, lost: u64, site: Line) {
        let Some(mut checker) = self.observers.checker() else { return };
        match checker.conflicts.iter_mut().find(|(known, ..)| *known == site) {
            Some((.., all_lost, all)) => (*all_lost, *all) = (*all_lost + lost, *all + cycles),
            None => {
                let side = self.side("the array", "makes random accesses", site);
                checker.conflicts.push((site, side, lost, cycles));
            }
        }
    }
}
