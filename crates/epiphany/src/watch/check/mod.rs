//! The Epiphany's side of the checker: turns cores' logs and the board's events into accesses and
//! synchronisation. `docs/faults/checking.md` gives the rules.

mod banks;
mod barriers;
mod calls;
mod code;
mod conflicts;
mod host;
mod overwrite;
mod polls;
mod stack;
mod steps;
mod symbolic;
mod taint;
mod transfers;
mod values;

use corefield_fabric::{Record, RunOptions};
use corefield_observe::check::{
    Actor, At, Detector, Findings, Hazard, Posted, Report, Route, Side, Site, Wait, Waits,
};
use rustc_hash::{FxHashMap, FxHashSet};

use self::{
    calls::{Calls, Context},
    code::Code,
    host::Host,
    overwrite::{Overwrites, code_of},
    steps::{Core, Near},
    transfers::Channel,
    values::Values,
};
use super::Event;
use crate::{Board, Error, Layout, layout::globalise};

type ConflictKey = (Hazard, [(Actor, Site); 2]);

/// The actors are numbered: the cores, the host, and then each core's two channels.
pub(crate) struct Checker {
    detector: Detector,
    findings: Findings,
    near: Near,
    cores: Vec<Core>,
    channels: Vec<Channel>,
    host: Host,
    calls: Calls,
    values: Values,
    overwrites: Overwrites,
    /// By the nodes at their two ends; none is external memory.
    routes: FxHashMap<[Option<usize>; 2], Route>,
    /// The latest write that has landed from afar, which may start a channel or interrupt a core.
    last_write: Option<Posted>,
    /// What each load that has been looked at is for, and the addresses that have been polled.
    purposes: FxHashMap<Site, Wait>,
    polled: FxHashSet<u32>,
    /// Reports that do not stand if their address turns out to be a flag's.
    unless_polled: Vec<(u32, Report)>,
    conflicts_seen: FxHashSet<(ConflictKey, bool)>,
}

/// Tells the detector which loads wait.
struct Judge<'a> {
    board: &'a Board,
    cores: &'a [Core],
    host: &'a Host,
    calls: &'a Calls,
    purposes: &'a mut FxHashMap<Site, Wait>,
    polled: &'a mut FxHashSet<u32>,
}

impl Judge<'_> {
    fn classify(&mut self, load: At, address: u32) -> Wait {
        let wait = match self.cores.get(load.actor.index()) {
            Some(core) => *self.purposes.entry(load.site).or_insert_with(|| {
                let (board, calls, context) = (self.board, self.calls, Context::of(load.site).0);
                polls::classify(Code { board, id: core.id, calls, context }, load.site, address)
            }),
            None if load.actor == self.host.actor && self.host.has_polled(load.site) => Wait::Flag,
            None => Wait::No,
        };
        if wait != Wait::No {
            self.polled.insert(address);
        }
        wait
    }
}

impl Waits for Judge<'_> {
    fn waits(&mut self, load: At, address: u32) -> Wait {
        self.classify(load, address)
    }
}

impl Checker {
    pub fn new(layout: &Layout, options: &RunOptions) -> Result<Self, Error> {
        let findings =
            Findings::with_options(options).map_err(|error| Error::new("input", error))?;
        let mut detector = Detector::default();
        let cores: Vec<Core> =
            layout.chip().cores().map(|id| Core::new(detector.actor(), id)).collect();
        let host = Host::new(detector.actor());
        let channels = (0..2 * cores.len()).map(|_| Channel::new(detector.actor())).collect();
        let flat = if layout.flat { layout.external() } else { 0..0 };
        let (flat_start, flat_bytes) = (flat.start, flat.len() as u32);
        Ok(Self {
            detector,
            findings,
            near: Near { local_bytes: layout.local_bytes(), flat_start, flat_bytes },
            cores,
            channels,
            host,
            calls: Calls::new(),
            values: Values::default(),
            overwrites: Overwrites::default(),
            routes: FxHashMap::default(),
            last_write: None,
            purposes: FxHashMap::default(),
            polled: FxHashSet::default(),
            unless_polled: Vec::new(),
            conflicts_seen: FxHashSet::default(),
        })
    }

    fn judge<'a>(&'a mut self, board: &'a Board) -> (&'a mut Detector, Judge<'a>) {
        let Self { detector, cores, host, calls, purposes, polled, .. } = self;
        (detector, Judge { board, cores, host, calls, purposes, polled })
    }

    pub fn event(&mut self, board: &Board, event: &Event) {
        match *event {
            Event::Sent { by, address, .. } => self.sent(by, address),
            Event::Read { by, address, len } => self.read(board, by, address, len as u32),
            Event::Write { by, address, bytes } => self.write(board, by, address, bytes),
            Event::DmaStarted { node, channel } => self.dma_started(board, 2 * node + channel),
            Event::DmaEnded { node, channel, .. } => self.dma_ended(board, 2 * node + channel),
            Event::Barrier { nodes } => self.barrier(nodes),
            Event::Sync { node, nodes } => {
                self.signal(nodes, &self.detector.release(self.cores[node].actor).settled());
            }
            Event::Latched { node, interrupts } => self.latched(node, interrupts),
            Event::Reset { node } => self.stopped(node),
            Event::Loading { node } => self.loading(board, node),
            Event::Loaded { node } => self.loaded(board, node),
            _ => {}
        }
    }

    /// A core and its channels have been reset, so whatever comes next comes after their work.
    fn stopped(&mut self, node: usize) {
        let channels = self.channels[2 * node..][..2].iter().map(|channel| channel.actor);
        for actor in channels.chain([self.cores[node].actor]) {
            self.detector.acquire(self.host.actor, &self.detector.release(actor).settled());
        }
        self.cores[node].last = None;
    }

    fn loading(&mut self, board: &Board, node: usize) {
        self.advise_on_banks(board, node);
        self.stopped(node);
        let (id, len) = (self.cores[node].id, self.near.local_bytes);
        self.host.set_caller(&[]);
        let write = self.host_writes(board, 0, 0);
        // Only another core's writes can be lost; those of the host are warned of elsewhere.
        self.detector.erase(&write, id << 20, len);
        for conflict in self.detector.take_conflicts() {
            if conflict.hazard == Hazard::Race && conflict.first.writes {
                let written = self.side(board, conflict.first.at, "writes", Some(conflict.address));
                let loader = self.side(board, write.at(), "loads a program over", written.address);
                let help = "load every core before starting any that writes to the others";
                self.findings.add(Report::race(written, loader).help(help));
            }
        }
        self.overwrites.forget(id << 20..(id << 20) + len);
    }

    fn loaded(&mut self, board: &Board, node: usize) {
        let Some(program) = board.program(node) else { return };
        let Core { actor, id, .. } = self.cores[node];
        let flights = std::mem::take(&mut self.cores[node].flights);
        self.cores[node] = Core::new(actor, id);
        self.values.forget_loaded(id);
        // The blocks that the loader fills in, or all that it may have left in place.
        let given = if program.clears_memory() { 0x100 } else { self.near.local_bytes };
        self.values.note_loaded(board, id << 20..(id << 20) + given);
        for segment in program.segments() {
            let start = globalise(segment.address, id);
            self.place(board, start, segment.size);
        }
        let core = &mut self.cores[node];
        (core.context, core.flights) = (self.calls.start(program), flights);
        let is_external = |code: &std::ops::Range<u32>| code.start >> 20 != id;
        for code in code_of(program, id).filter(is_external) {
            if !self.overwrites.external_code.contains(&code) {
                self.overwrites.external_code.push(code);
            }
        }
        let near = || code_of(program, id).filter(|code| board.layout().flat || !is_external(code));
        let (start, end) = (near().map(|code| code.start).min(), near().map(|code| code.end).max());
        core.code = start.unwrap_or(0)..end.unwrap_or(0);
    }

    /// The loader has put something here, which has no history.
    fn place(&mut self, board: &Board, address: u32, len: u32) {
        let span = address..address.saturating_add(len);
        self.detector.clear(address, len);
        self.overwrites.forget(span.clone());
        self.values.note_loaded(board, span);
    }

    /// The last write to a global address, as a party to the report of a deadlock.
    pub fn last_writer(&self, board: &Board, address: u32) -> Option<Side> {
        let write = self.detector.last_write(address)?;
        Some(self.side(board, write, "last wrote", Some(address)))
    }

    pub fn fill_record(&mut self, board: &Board, record: &mut Record) {
        (0..self.cores.len()).for_each(|node| self.advise_on_banks(board, node));
        let standing =
            self.unless_polled.iter().filter(|(address, _)| !self.polled.contains(address));
        let late = standing.map(|(_, report)| report.clone()).chain(self.host.unexcused());
        record.findings.extend(self.findings.finish(late));
    }
}
