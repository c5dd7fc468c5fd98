//! The Epiphany's side of the checker: turns cores' logs and the board's events into accesses and
//! synchronisation. `docs/faults/checking.md` gives the rules.

mod banks;
mod barriers;
mod calls;
mod code;
mod conflicts;
mod host;
mod log;
mod overwrite;
mod polls;
mod stack;
mod symbolic;
mod taint;
mod transfers;
mod unwritten;

use corefield_fabric::{Finding, RunOptions};
use corefield_observe::{
    Access, Observer,
    check::{
        Actor, At, Detector, Findings, Hazard, Location, Posted, Report, Route, Side, VectorClock,
    },
    polling::Polls,
};
use rustc_hash::{FxHashMap, FxHashSet};

use self::{
    calls::{Calls, Context},
    code::Code,
    host::Host,
    log::{Core, NearMemory},
    overwrite::{Overwrites, code_of},
    transfers::Channel,
    unwritten::Unwritten,
};
use super::{AccessKind, Agent, CHANNELS, CoreObserver, MemoryView, Signal, Transfer};
use crate::{
    Error, Layout, Program,
    engine::{LogEntry, Tally},
    layout::globalise,
};

type ConflictKey = (Hazard, [(Actor, Location); 2]);

/// The actors are numbered: the cores, the host, and then each core's two channels.
pub(crate) struct Checker {
    layout: Layout,
    memory: MemoryView,
    programs: Vec<Option<Program>>,
    now: u64,
    detector: Detector,
    findings: Findings,
    near: NearMemory,
    cores: Vec<Core>,
    channels: Vec<Channel>,
    host: Host,
    calls: Calls,
    unwritten: Unwritten,
    overwrites: Overwrites,
    /// By the nodes at their two ends; none is external memory.
    routes: FxHashMap<[Option<usize>; 2], Route>,
    /// The latest write that has landed from afar, which may start a channel or interrupt a core.
    last_write: Option<Posted>,
    /// Whether each load that has been analysed polls, and the addresses that have been polled.
    polling_loads: FxHashMap<Location, bool>,
    flags: Polls<u32>,
    conflicts_seen: FxHashSet<(ConflictKey, bool)>,
}

impl Observer<u32> for Checker {
    #[inline]
    fn access(&mut self, access: &Access<u32>) {
        match access.kind {
            AccessKind::Read => self.read(access),
            AccessKind::Post => self.posted(access),
            AccessKind::Write(bytes) => self.write(access, bytes),
        }
    }

    fn signal(&mut self, signal: Signal) {
        let mut clock = VectorClock::default();
        let nodes = match signal {
            Signal::Barrier(nodes) => {
                nodes.iter().for_each(|&node| clock.join(&self.cores[node].at_wand));
                nodes
            }
            Signal::Start(node, nodes) => {
                clock = self.detector.release(self.cores[node].actor);
                nodes
            }
            Signal::Interrupt(node, interrupts) => return self.interrupted(node, interrupts),
            Signal::Release(..) | Signal::Acquire(..) => return,
        };
        let clock = clock.fenced();
        nodes.iter().for_each(|&node| self.cores[node].signalled.join(&clock));
    }

    fn transfer(&mut self, transfer: Transfer) {
        match transfer {
            Transfer::Started(channel) => self.dma_started(channel),
            Transfer::Ended(channel, _) => self.dma_ended(channel),
            Transfer::Block(..) => {}
        }
    }
}

impl CoreObserver for Checker {
    fn clock(&mut self, now: u64) {
        self.now = now;
    }

    fn executed(&mut self, node: usize, log: &[LogEntry]) {
        self.follow(node, log);
    }

    fn found_stopped(&mut self, reader: Agent, node: usize) {
        let stopped = self.cores[node].actor;
        if let Some(reader) = self.program_actor(reader).filter(|&reader| reader != stopped) {
            self.detector.acquire(reader, &self.detector.release(stopped).fenced());
        }
    }

    /// Whatever the host does next comes after the work of the core and its channels.
    fn reset(&mut self, node: usize) {
        let channels = self.channels[CHANNELS * node..][..CHANNELS].iter().map(|it| it.actor);
        for actor in channels.chain([self.cores[node].actor]) {
            self.detector.acquire(self.host.actor, &self.detector.release(actor).fenced());
        }
        self.cores[node].last = None;
    }

    fn loading(&mut self, node: usize, program: &Program, tally: &Tally) {
        self.advise_on_banks(node, tally);
        self.reset(node);
        let (id, len) = (self.cores[node].id, self.near.local_bytes);
        self.host_calls_from(&[]);
        let write = self.host_writes(0, 0);
        // Only another core's writes can be lost; those of the host are warned of elsewhere.
        self.detector.erase(&write, id << 20, len);
        for conflict in self.detector.take_conflicts() {
            if let (Hazard::Race, (lost, true)) = (conflict.hazard, conflict.accesses[0]) {
                let written = self.side(lost, "writes", Some(conflict.address));
                let loader = self.side(write.at(), "loads a program over", written.address);
                let help = "load every core before starting any that writes to the others";
                self.findings.add(Report::race(written, loader).help(help));
            }
        }
        self.overwrites.forget(id << 20..(id << 20) + len);
        self.programs[node] = Some(program.clone());
    }

    fn loaded(&mut self, node: usize) {
        let Some(program) = &self.programs[node].clone() else { return };
        let Core { actor, id, in_flight, .. } = std::mem::take(&mut self.cores[node]);
        self.unwritten.loaded.remove(&Some(node));
        // The blocks that the loader fills in, or all that it may have left in place.
        let given = if program.clears_memory() { 0x100 } else { self.near.local_bytes };
        self.note_loaded(id << 20..(id << 20) + given);
        for segment in &program.segments {
            self.place(globalise(segment.address, id), segment.size);
        }
        let is_external = |code: &std::ops::Range<u32>| code.start >> 20 != id;
        for code in code_of(program, id).filter(is_external) {
            if !self.overwrites.external_code.contains(&code) {
                self.overwrites.external_code.push(code);
            }
        }
        let near = || code_of(program, id).filter(|code| self.layout.flat || !is_external(code));
        let (start, end) = (near().map(|code| code.start).min(), near().map(|code| code.end).max());
        let (code, context) = (start.unwrap_or(0)..end.unwrap_or(0), self.calls.start(program));
        self.cores[node] = Core { actor, id, in_flight, code, context, ..Core::default() };
    }
}

impl Checker {
    pub fn new(memory: &MemoryView, options: &RunOptions) -> Result<Self, Error> {
        let (layout, mut detector) = (memory.layout(), Detector::default());
        let core = |id| Core { actor: detector.actor(), id, ..Core::default() };
        let cores: Vec<Core> = layout.chip().cores().map(core).collect();
        let host = Host::new(detector.actor());
        let flat = if layout.flat { layout.external() } else { 0..0 };
        let (flat_start, flat_bytes) = (flat.start, flat.len() as u32);
        Ok(Self {
            findings: Findings::with_options(options).map_err(|why| Error::new("input", why))?,
            layout: layout.clone(),
            memory: memory.clone(),
            programs: vec![None; cores.len()],
            now: 0,
            near: NearMemory { local_bytes: layout.local_bytes(), flat_start, flat_bytes },
            channels: (0..CHANNELS * cores.len()).map(|_| Channel::new(detector.actor())).collect(),
            detector,
            cores,
            host,
            calls: Calls::new(),
            unwritten: Unwritten::default(),
            overwrites: Overwrites::default(),
            routes: FxHashMap::default(),
            last_write: None,
            polling_loads: FxHashMap::default(),
            flags: Polls::default(),
            conflicts_seen: FxHashSet::default(),
        })
    }

    /// The detector, and the function that tells it which loads poll.
    fn detector_and_polls(&mut self) -> (&mut Detector, impl FnMut(At, u32) -> bool) {
        let Self { detector, memory, cores, host, calls, polling_loads, flags, .. } = self;
        (detector, |load: At, address| {
            let is_poll = match cores.get(load.actor.index()) {
                Some(core) => *polling_loads.entry(load.location).or_insert_with(|| {
                    let context = Context::of(load.location).0;
                    let code = Code { memory, id: core.id, calls, context };
                    polls::is_poll(code, load.location, address)
                }),
                None => load.actor == host.actor && host.has_polled(load.location),
            };
            is_poll.then(|| flags.declare(address)).is_some()
        })
    }

    fn is_poll(&mut self, load: At, address: u32) -> bool {
        self.detector_and_polls().1(load, address)
    }

    /// The loader has put something here, which has no history.
    fn place(&mut self, address: u32, len: u32) {
        let span = address..address.saturating_add(len);
        self.detector.clear(address, len);
        self.overwrites.forget(span.clone());
        self.note_loaded(span);
    }

    /// The last write to a global address, as a party to the report of a deadlock.
    pub fn last_writer(&self, address: u32) -> Option<Side> {
        Some(self.side(self.detector.shadow.last_write(address)?, "last wrote", Some(address)))
    }

    /// The findings so far, given each core's tally.
    pub fn findings(&mut self, tallies: impl Iterator<Item = Tally>) -> Vec<Finding> {
        tallies.enumerate().for_each(|(node, tally)| self.advise_on_banks(node, &tally));
        self.findings.finish(self.flags.unexcused().chain(self.host.unexcused()))
    }
}
