//! The checker of a chip whose kernels are source code.

use std::{collections::BTreeMap, panic::Location};

use corefield_fabric::{Finding, RunOptions};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    Actor, At, Detector, Findings, Hazard, Report, Side, Signal, Site, SuppressError, Touch, Use,
    Wait,
};
use crate::Frame;

/// Marks a value that came from memory that nobody wrote. Carry it along with the value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Unwritten(u32);

/// Takes a chip's accesses and synchronisation, and gives its findings.
#[derive(Default)]
pub struct Checker {
    detector: Detector,
    findings: Findings,
    actors: Vec<String>,
    backtraces: Vec<Vec<Frame>>,
    sites_by_location: FxHashMap<usize, Site>,
    sites_by_backtrace: FxHashMap<Vec<Frame>, Site>,
    /// The length and name of each buffer, by its address.
    buffers: BTreeMap<u32, (u32, String)>,
    /// For each [`Unwritten`], its first read, and the write that copied it there if one did.
    origins: Vec<Vec<Side>>,
    origins_by_read: FxHashMap<(Actor, Site), Unwritten>,
    conflicts_seen: FxHashSet<(Hazard, [(Actor, Site); 2])>,
    uses_seen: FxHashSet<(Actor, Site, Unwritten)>,
}

impl Checker {
    /// A checker, if `options` ask for one.
    pub fn new(options: &RunOptions) -> Result<Option<Self>, SuppressError> {
        let findings = Findings::with_options(options)?;
        Ok(options.check.then(|| Self { findings, ..Self::default() }))
    }

    /// A new actor, ordered with no other. It panics past 16,383 of them.
    pub fn actor(&mut self, name: &str) -> Actor {
        self.actors.push(name.to_owned());
        self.detector.actor()
    }

    /// The site of a line of Rust.
    pub fn site(&mut self, location: &'static Location<'static>) -> Site {
        let key = std::ptr::from_ref(location).addr();
        self.sites_by_location.get(&key).copied().unwrap_or_else(|| {
            let site = self.site_of(vec![location.into()]);
            self.sites_by_location.insert(key, site);
            site
        })
    }

    /// The site of a backtrace, innermost first.
    pub fn site_of(&mut self, backtrace: Vec<Frame>) -> Site {
        *self.sites_by_backtrace.entry(backtrace).or_insert_with_key(|backtrace| {
            self.backtraces.push(backtrace.clone());
            Site(self.backtraces.len() as u64)
        })
    }

    /// Names a new buffer. It has no history, and nobody has written it.
    pub fn allocate(&mut self, address: u32, len: u32, name: &str) {
        self.detector.clear(address, len);
        let inside = self.buffers.range(address..address.saturating_add(len));
        for start in inside.map(|(&start, _)| start).collect::<Vec<_>>() {
            self.buffers.remove(&start);
        }
        self.buffers.insert(address, (len, name.to_owned()));
    }

    /// A read. Gives a mark if nobody wrote one of its bytes.
    pub fn read(&mut self, at: At, address: u32, len: u32) -> Option<Unwritten> {
        self.detector.read(at, address, len, &mut Wait::No);
        self.report_races();
        let address = address + self.detector.unwritten(address, len).next()?;
        if let Some(&known) = self.origins_by_read.get(&(at.actor, at.site)) {
            return Some(known);
        }
        let copy = self.detector.last_write(address);
        let copy = copy.map(|at| self.side(at, "copied an unwritten value to", Some(address)));
        self.origins
            .push([self.side(at, "reads", Some(address))].into_iter().chain(copy).collect());
        let origin = Unwritten(self.origins.len() as u32 - 1);
        self.origins_by_read.insert((at.actor, at.site), origin);
        Some(origin)
    }

    /// A read that waits for a value. It comes after the write that it sees, and races with none.
    pub fn poll(&mut self, at: At, address: u32, len: u32) {
        self.detector.read(at, address, len, &mut Wait::Flag);
        self.detector.note_flag(at.actor, address, len);
    }

    /// A write, of a value that may bear a mark.
    pub fn write(&mut self, at: At, address: u32, len: u32, value: Option<Unwritten>) {
        self.detector.write(at, address, len, &mut Wait::No);
        if value.is_some() {
            self.detector.set_unwritten(address, len, true);
        }
        self.report_races();
    }

    /// A copy, after which the same bytes are unwritten as at its source.
    pub fn copy(&mut self, at: At, from: u32, to: u32, len: u32) {
        self.detector.read(at, from, len, &mut Wait::No);
        let unwritten: Vec<u32> = self.detector.unwritten(from, len).collect();
        self.detector.write(at, to, len, &mut Wait::No);
        unwritten.into_iter().for_each(|byte| self.detector.set_unwritten(to + byte, 1, true));
        self.report_races();
    }

    /// A marked value decides something.
    pub fn used(&mut self, at: At, value: Unwritten, purpose: Use) {
        if self.uses_seen.insert((at.actor, at.site, value)) {
            let origins = self.origins[value.0 as usize].clone();
            self.report(Report::uninitialised(purpose, self.side(at, "", None), origins));
        }
    }

    /// All that `actor` has done or come after so far.
    pub fn release(&self, actor: Actor) -> Signal {
        self.detector.release(actor)
    }

    /// From now on `actor` comes after all that is in `signal`.
    pub fn acquire(&mut self, actor: Actor, signal: &Signal) {
        self.detector.acquire(actor, signal);
    }

    /// From now on `to` comes after all that `from` has done so far.
    pub fn order(&mut self, from: Actor, to: Actor) {
        self.acquire(to, &self.release(from));
    }

    /// A party to a report of the chip's own.
    pub fn side(&self, at: At, action: &str, address: Option<u32>) -> Side {
        let mut side = Side::new(&self.actors[at.actor.index()], action);
        let backtrace = (at.site.0 as usize).checked_sub(1).and_then(|at| self.backtraces.get(at));
        side.backtrace = backtrace.cloned().unwrap_or_default();
        (side.cycle, side.address) = (Some(at.cycle), address);
        side.variable = address.and_then(|address| {
            let (start, (len, name)) = self.buffers.range(..=address).next_back()?;
            match address - start {
                0 => Some(name.clone()),
                offset => (offset < *len).then(|| format!("{name}+{offset:#x}")),
            }
        });
        side
    }

    /// Adds a report of the chip's own.
    pub fn report(&mut self, report: Report) {
        self.findings.add(report);
    }

    /// The findings so far, for the run record.
    pub fn findings(&self) -> Vec<Finding> {
        self.findings.finish([])
    }

    fn report_races(&mut self) {
        for conflict in self.detector.take_conflicts() {
            if self.conflicts_seen.insert(conflict.key()) {
                let side = |Touch { at, writes }| {
                    self.side(at, if writes { "writes" } else { "reads" }, Some(conflict.address))
                };
                let help = "make one wait for the other: wait for a transfer before touching its \
                            buffer, and guard what cores share with a lock or a message";
                self.report(Report::race(side(conflict.first), side(conflict.second)).help(help));
            }
        }
    }
}
