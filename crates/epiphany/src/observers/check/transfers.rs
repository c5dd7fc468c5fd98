//! What leaves a core: remote accesses, DMA, and the registers and interrupts that signal.

use std::collections::VecDeque;

use corefield_observe::{
    Access,
    check::{Actor, At, FRESH, Location, Posted, Route, VectorClock, WRITTEN},
};
use rustc_hash::FxHashMap;

use super::{Agent, CHANNELS, Checker, taint::Source};
use crate::{
    cpu::registers::{DMA_BASE, DMA_END, interrupt},
    engine::LogKind,
    layout::Place,
};

/// How many of a channel's transfers may still have writes on their way.
const REMEMBERED_STARTS: usize = 8;

/// What is known of one DMA channel.
#[derive(Default)]
pub(super) struct Channel {
    pub actor: Actor,
    /// When and where it was last started.
    starts: VecDeque<(u64, Location)>,
    /// Its clock at the end of its last descriptor, and who has last acquired that.
    done: VectorClock,
    last_reader: Option<Actor>,
    /// The unwritten bytes of its last read, and of its writes in flight by cycle and address.
    read_unwritten: Vec<u32>,
    in_flight: FxHashMap<(u64, u32), Vec<u32>>,
}

impl Channel {
    pub fn new(actor: Actor) -> Self {
        Self { actor, ..Self::default() }
    }

    fn at(&self, cycle: u64) -> At {
        let start = self.starts.iter().rev().find(|&&(start, _)| start <= cycle);
        let (_, location) = start.or(self.starts.front()).copied().unwrap_or_default();
        At { actor: self.actor, cycle, location }
    }
}

fn channel_index(node: u16, channel: u8) -> usize {
    CHANNELS * usize::from(node) + usize::from(channel)
}

impl Checker {
    /// The way from the memory or core at one global address to that at another. A write to where
    /// it comes from has none, since nothing that goes through the mesh can overtake it.
    fn route(&mut self, from: u32, to: u32) -> Option<Route> {
        let ends = [from, to].map(|address| self.layout.node(address >> 20));
        let next = Route(self.routes.len() as u32);
        (ends[0] != ends[1] || ends[0].is_none()).then(|| *self.routes.entry(ends).or_insert(next))
    }

    pub(super) fn posted(&mut self, &Access { agent, cycle, address, .. }: &Access<u32>) {
        match agent {
            Agent::Core(node) => {
                let store = self.cores[usize::from(node)].in_flight.get_mut(&cycle);
                store.into_iter().for_each(|store| store.copies += 1);
            }
            Agent::Dma(node, channel) => {
                let channel = &mut self.channels[channel_index(node, channel)];
                if !channel.read_unwritten.is_empty() {
                    let unwritten = std::mem::take(&mut channel.read_unwritten);
                    channel.in_flight.insert((cycle, address), unwritten);
                }
            }
            _ => {}
        }
    }

    pub(super) fn read(&mut self, &Access { agent, cycle, address, len, .. }: &Access<u32>) {
        if let Some((node, channel)) = self.register_at(address) {
            // Whoever reads a channel's registers comes after the descriptors that it has finished.
            if let Some((channel, reader)) = channel.zip(self.program_actor(agent)) {
                let channel = &mut self.channels[CHANNELS * node + channel];
                if channel.last_reader.replace(reader) != Some(reader) {
                    self.detector.acquire(reader, &channel.done);
                }
            }
            return;
        }
        match agent {
            Agent::Host => self.host_reads(address, len),
            Agent::Core(node) => {
                if let Some(entry) = self.cores[usize::from(node)].last {
                    self.load(node.into(), &entry, address);
                }
            }
            Agent::Dma(node, channel) => {
                let index = channel_index(node, channel);
                let read = self.detector.post_earlier(self.channels[index].at(cycle));
                self.detector.read_posted(&read, address, len, &mut |_, _| false);
                self.report_conflicts(false);
                self.channels[index].read_unwritten = self.unwritten(address, len);
            }
            Agent::System(node) => {
                let Some(at) = self.system_at(node.into()) else { return };
                self.detector.read(at, address, len, &mut |_, _| false);
                self.report_conflicts(false);
                self.check_output(at, address, len);
            }
            Agent::Loader | Agent::Eraser => {}
        }
    }

    /// If a global address is a register's: its node, and its channel if it belongs to one.
    fn register_at(&self, address: u32) -> Option<(usize, Option<usize>)> {
        let Place::Register { node, offset } = self.layout.place(address, 1)? else { return None };
        let is_dma = (DMA_BASE..DMA_END).contains(&offset);
        Some((node, is_dma.then(|| (offset - DMA_BASE) as usize / 32)))
    }

    fn system_at(&self, node: usize) -> Option<At> {
        self.cores[node].last.map(|entry| self.cores[node].at(&entry))
    }

    pub(super) fn write(&mut self, access: &Access<u32>, bytes: &[u8]) {
        let &Access { agent, location, cycle, address, len, .. } = access;
        let (mut unwritten, mut copied) = (None, Vec::new());
        let write = match agent {
            Agent::Core(node) => {
                let core = &mut self.cores[usize::from(node)];
                let (id, last) = (core.id, core.last.filter(|entry| entry.cycle == cycle));
                if let Some(store) = core.in_flight.get_mut(&cycle) {
                    let write = store.write;
                    (unwritten, store.copies) = (store.unwritten, store.copies.saturating_sub(1));
                    if store.copies == 0 {
                        core.in_flight.remove(&cycle);
                    }
                    write.on_route(self.route(id << 20, address))
                } else if let Some(entry) = last.filter(|entry| entry.kind == LogKind::TestSet) {
                    self.detector.post(core.at(&entry))
                } else {
                    // A near store, which was in the log.
                    return;
                }
            }
            Agent::Dma(node, channel) => {
                let channel = &mut self.channels[channel_index(node, channel)];
                copied = channel.in_flight.remove(&(cycle, address)).unwrap_or_default();
                let write = self.detector.post_earlier(channel.at(cycle));
                // What a channel fetches for its own core is taken to be there when it is done.
                let is_for_own_core = address >> 20 == self.cores[usize::from(node)].id;
                write.on_route(self.route(location, address).filter(|_| !is_for_own_core))
            }
            Agent::System(node) => match self.system_at(node.into()) {
                Some(at) => self.detector.post(at),
                None => return,
            },
            Agent::Host => self.host_writes(address, len),
            Agent::Loader => return self.place(address, len),
            Agent::Eraser => return,
        };
        self.last_write = Some(write);
        if let Some((node, channel)) = self.register_at(address) {
            let channel = channel.map(|channel| self.channels[CHANNELS * node + channel].actor);
            let receiver = channel.unwrap_or(self.cores[node].actor);
            return self.detector.acquire(receiver, &self.detector.arrival(&write));
        }
        let mut old = [0; 8];
        let old = old.get_mut(..bytes.len());
        let is_same = old.is_some_and(|old| self.memory.peek(address, old) && old == bytes);
        self.land_span(&write, address, len, is_same);
        self.store_taint(&write, address, len as u8, unwritten);
        copied.into_iter().for_each(|offset| self.detector.shadow.fill(address + offset, 1, FRESH));
    }

    /// A write takes effect. With `is_same`, it leaves memory as it was.
    pub(super) fn land_span(&mut self, write: &Posted, address: u32, len: u32, is_same: bool) {
        let (detector, mut is_poll) = self.detector_and_polls();
        detector.land(write, address, len, &mut is_poll);
        drop(is_poll);
        self.detector.shadow.fill(address, len, WRITTEN);
        self.report_conflicts(is_same);
        self.note_code_write(write.at(), address, len);
    }

    pub(super) fn store_taint(
        &mut self,
        write: &Posted,
        address: u32,
        size: u8,
        unwritten: Option<(u8, Source)>,
    ) {
        if let Some((bytes, source)) = unwritten {
            for byte in (0..8).filter(|byte| bytes >> byte & 1 != 0) {
                self.detector.shadow.fill(address + byte, 1, FRESH);
            }
            self.unwritten.note_copy(write.at().location, address, size, source);
        }
    }

    pub(super) fn dma_started(&mut self, index: usize) {
        let starter = self.last_write.map(|write| write.at());
        let location = starter.filter(|at| at.actor != self.host.actor).map(|at| at.location);
        let starts = &mut self.channels[index].starts;
        if starts.len() == REMEMBERED_STARTS {
            starts.pop_front();
        }
        starts.push_back((self.now, location.unwrap_or_default()));
    }

    pub(super) fn dma_ended(&mut self, index: usize) {
        let channel = &mut self.channels[index];
        self.detector.post_earlier(channel.at(self.now));
        (channel.done, channel.last_reader) = (self.detector.release(channel.actor), None);
    }

    /// A core comes after whatever raised its interrupts. A write to ILATST has ordered it already.
    pub(super) fn interrupted(&mut self, node: usize, interrupts: u32) {
        let core = &self.cores[node];
        let mut clock = VectorClock::default();
        if interrupts & (interrupt::WAND | interrupt::SYNC) != 0 {
            clock.join(&core.signalled);
        }
        if interrupts & interrupt::SYNC != 0 {
            clock.join(&self.detector.release(self.host.actor));
        }
        if let Some(write) = self.last_write.filter(|_| interrupts & interrupt::MESSAGE != 0) {
            clock.join(&self.detector.arrival(&write));
        }
        for channel in (0..CHANNELS).filter(|channel| interrupts & interrupt::DMA0 << channel != 0)
        {
            clock.join(&self.channels[CHANNELS * node + channel].done);
        }
        self.detector.acquire(core.actor, &clock);
    }
}
