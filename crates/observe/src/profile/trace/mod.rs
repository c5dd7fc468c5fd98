//! A Perfetto trace, written as the run goes. Timestamps are simulated nanoseconds.
//!
//! The chip's track holds the phases. Under it each core has a track of its state, and under that
//! one of its calls and one for each of its engines.

mod plain;
mod schema;
mod stream;

use std::{ops::Range, path::Path};

use corefield_fabric::OutputError;
use prost::Message;
use rustc_hash::FxHashMap;

use self::{plain::Plain, schema::*, stream::Stream};
use super::Plan;

/// No slice begins after this many bytes, which is about what Perfetto's viewer can open.
pub(super) const LARGEST: u64 = 512 << 20;
const CHUNK: usize = 1 << 18;
const CHIP_TRACK: usize = 0;

pub(super) struct Trace {
    stream: Stream,
    buffer: Vec<u8>,
    written: u64,
    /// The cycle of the first slice that was left out for want of room.
    full_at: Option<u64>,
    nanoseconds_per_cycle: f64,
    /// Tracks that have not been written yet, because nothing has happened on them.
    unwritten: Vec<Option<Track>>,
    names: FxHashMap<String, u64>,
    /// What a core may be doing: "running", then each cause. Each has its number once interned.
    states: Vec<(String, Option<u64>)>,
    cores: Vec<Core>,
}

#[derive(Clone, Default)]
struct Core {
    /// The slice that the next span may still lengthen. Without a cause, the core is running.
    open: Option<(Option<usize>, Range<u64>)>,
    /// Calls that have begun in the trace, and inside them those that were left out.
    depth: u64,
    left_out: u64,
}

impl Trace {
    pub fn create(path: &Path, plan: &Plan) -> Result<Self, OutputError> {
        let mut tracks = vec![(plan.chip.as_str(), None)];
        for (core, block) in plan.cores.iter().enumerate() {
            tracks.extend([(&*block.name, Some(CHIP_TRACK)), ("calls", Some(state_track(core)))]);
        }
        for engine in &plan.engines {
            tracks.push((&engine.name, Some(engine.core.map_or(CHIP_TRACK, state_track))));
        }
        let describe = |(track, (name, parent)): (usize, (&str, Option<usize>))| {
            Some(Track {
                id: track as u64 + 1,
                name: name.to_owned(),
                parent: parent.map_or(0, |parent| parent as u64 + 1),
                child_ordering: BY_RANK,
                rank: track as i32,
            })
        };
        let states = ["running"].into_iter().chain(plan.causes.iter().map(|cause| &*cause.name));
        let mut trace = Self {
            stream: Stream::create(path)?,
            buffer: Vec::new(),
            written: 0,
            full_at: None,
            nanoseconds_per_cycle: 1e3 / plan.clock_mhz,
            unwritten: tracks.into_iter().enumerate().map(describe).collect(),
            names: FxHashMap::default(),
            states: states.map(|name| (name.to_owned(), None)).collect(),
            cores: vec![Core::default(); plan.cores.len()],
        };
        trace.write(Packet { flags: STATE_CLEARED, ..Packet::default() });
        trace.declare(CHIP_TRACK);
        Ok(trace)
    }

    pub fn span(&mut self, core: usize, cause: Option<usize>, cycles: Range<u64>) {
        match &mut self.cores[core].open {
            Some((own, open)) if *own == cause && open.end == cycles.start => open.end = cycles.end,
            _ => {
                self.close(core);
                self.cores[core].open = Some((cause, cycles));
            }
        }
    }

    fn close(&mut self, core: usize) {
        let Some((cause, cycles)) = self.cores[core].open.take() else { return };
        let (track, state) = (state_track(core), cause.map_or(0, |cause| cause + 1));
        if self.written >= LARGEST {
            self.full_at.get_or_insert(cycles.start);
        } else if let Some(name) = self.states[state].1 {
            self.declare(track);
            self.write_plain(track, BEGIN, name, cycles.start);
            self.end(track, cycles.end);
        } else {
            let name = self.states[state].0.clone();
            self.slice(track, &name, cycles, Vec::new());
            self.states[state].1 = self.names.get(&name).copied();
        }
    }

    pub fn transfer(&mut self, engine: usize, name: &str, cycles: Range<u64>, bytes: u64) {
        let bytes = Annotation { name: "bytes".to_owned(), value: Some(bytes) };
        self.slice(state_track(self.cores.len()) + engine, name, cycles, vec![bytes]);
    }

    pub fn phase(&mut self, name: &str, cycles: Range<u64>) {
        self.slice(CHIP_TRACK, name, cycles, Vec::new());
    }

    pub fn enter(&mut self, core: usize, name: &str, cycle: u64) {
        match self.begin(call_track(core), BEGIN, name, cycle, Vec::new()) {
            true => self.cores[core].depth += 1,
            false => self.cores[core].left_out += 1,
        }
    }

    pub fn leave(&mut self, core: usize, cycle: u64) {
        let Core { depth, left_out, .. } = &mut self.cores[core];
        if *left_out > 0 {
            *left_out -= 1;
        } else if *depth > 0 {
            *depth -= 1;
            self.end(call_track(core), cycle);
        }
    }

    pub fn mark(&mut self, core: usize, name: &str, cycle: u64) {
        self.begin(call_track(core), INSTANT, name, cycle, Vec::new());
    }

    /// Ends the file. If it grew too large, gives the cycle from which slices are missing.
    pub fn finish(mut self, total: u64) -> Result<Option<u64>, OutputError> {
        for core in 0..self.cores.len() {
            self.close(core);
            (0..self.cores[core].depth).for_each(|_| self.end(call_track(core), total));
        }
        self.stream.write(self.buffer);
        self.stream.finish().map(|()| self.full_at)
    }

    fn slice(&mut self, track: usize, name: &str, cycles: Range<u64>, notes: Vec<Annotation>) {
        if self.begin(track, BEGIN, name, cycles.start, notes) {
            self.end(track, cycles.end);
        }
    }

    /// Writes a named event, if there is room.
    fn begin(
        &mut self,
        track: usize,
        kind: i32,
        name: &str,
        cycle: u64,
        annotations: Vec<Annotation>,
    ) -> bool {
        if self.written >= LARGEST {
            self.full_at.get_or_insert(cycle);
            return false;
        }
        self.declare(track);
        let (name, interned) = self.intern(name);
        if interned.is_none() && annotations.is_empty() {
            self.write_plain(track, kind, name, cycle);
        } else {
            let event = Some(Event { annotations, kind, name, track: track as u64 + 1 });
            let (timestamp, flags) = (Some(self.timestamp(cycle)), NEEDS_STATE);
            self.write(Packet { timestamp, event, interned, flags, ..Packet::default() });
        }
        true
    }

    fn end(&mut self, track: usize, cycle: u64) {
        self.write_plain(track, END, 0, cycle);
    }

    /// A name's number, and its definition if it is new.
    fn intern(&mut self, name: &str) -> (u64, Option<Interned>) {
        if let Some(&id) = self.names.get(name) {
            return (id, None);
        }
        let id = self.names.len() as u64 + 1;
        self.names.insert(name.to_owned(), id);
        (id, Some(Interned { event_names: vec![Name { id, name: name.to_owned() }] }))
    }

    fn declare(&mut self, track: usize) {
        if let Some(track) = self.unwritten[track].take() {
            if let Some(parent) = track.parent.checked_sub(1) {
                self.declare(parent as usize);
            }
            self.write(Packet { track: Some(track), ..Packet::default() });
        }
    }

    fn timestamp(&self, cycle: u64) -> u64 {
        (cycle as f64 * self.nanoseconds_per_cycle).round() as u64
    }

    fn write_plain(&mut self, track: usize, kind: i32, name: u64, cycle: u64) {
        let (timestamp, track) = (self.timestamp(cycle), track as u64 + 1);
        Plain { timestamp, kind, name, track }.encode(&mut self.buffer);
        self.send_if_full();
    }

    fn write(&mut self, packet: Packet) {
        let file = File { packet: Some(Packet { sequence: SEQUENCE, ..packet }) };
        file.encode(&mut self.buffer).expect("a vector has room");
        self.send_if_full();
    }

    fn send_if_full(&mut self) {
        if self.buffer.len() >= CHUNK {
            self.written += self.buffer.len() as u64;
            self.stream.write(std::mem::replace(&mut self.buffer, Vec::with_capacity(2 * CHUNK)));
        }
    }
}

fn state_track(core: usize) -> usize {
    1 + 2 * core
}

fn call_track(core: usize) -> usize {
    state_track(core) + 1
}
