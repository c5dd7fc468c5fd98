//! What leaves a core: remote accesses, DMA, and the registers and interrupts that signal.

use std::collections::VecDeque;

use corefield_observe::check::{Actor, At, Posted, Route, Signal, Site, Wait};
use rustc_hash::FxHashMap;

use super::{Checker, code, taint::Source};
use crate::{
    Board, CoreState,
    cpu::registers::{DMA_BASE, DMA_END, interrupt},
    engine::StepKind,
    isa::Op,
    layout::Place,
    watch::{Agent, Origin},
};

/// How many of a channel's transfers may still have writes on their way.
const REMEMBERED_STARTS: usize = 8;

/// What is known of one DMA channel.
pub(super) struct Channel {
    pub actor: Actor,
    /// When and where it was last started.
    starts: VecDeque<(u64, Site)>,
    /// All up to the end of its last descriptor, and who has been told that already.
    done: Signal,
    told: Option<Actor>,
    /// The unwritten bytes of its last read, and of its writes in flight by cycle and address.
    read_unwritten: Vec<u32>,
    flights: FxHashMap<(u64, u32), Vec<u32>>,
}

impl Channel {
    pub fn new(actor: Actor) -> Self {
        let (starts, done, told, read_unwritten, flights) = Default::default();
        Self { actor, starts, done, told, read_unwritten, flights }
    }

    fn at(&self, cycle: u64) -> At {
        let start = self.starts.iter().rev().find(|&&(start, _)| start <= cycle);
        let site = start.or(self.starts.front()).map(|&(_, site)| site).unwrap_or_default();
        At { actor: self.actor, cycle, site }
    }
}

fn channel_index(node: u16, channel: u8) -> usize {
    2 * usize::from(node) + usize::from(channel)
}

impl Checker {
    /// The way from the memory or core at one global address to that at another. A write to where
    /// it comes from has none, since nothing that goes through the mesh can overtake it.
    fn route(&mut self, board: &Board, from: u32, to: u32) -> Option<Route> {
        let ends = [from, to].map(|address| board.layout().node(address >> 20));
        let next = Route(self.routes.len() as u32);
        (ends[0] != ends[1] || ends[0].is_none()).then(|| *self.routes.entry(ends).or_insert(next))
    }

    pub(super) fn sent(&mut self, by: Origin, address: u32) {
        match by.agent {
            Agent::Core(node) => {
                let flight = self.cores[usize::from(node)].flights.get_mut(&by.cycle);
                flight.into_iter().for_each(|flight| flight.copies += 1);
            }
            Agent::Dma(node, channel) => {
                let channel = &mut self.channels[channel_index(node, channel)];
                if !channel.read_unwritten.is_empty() {
                    channel
                        .flights
                        .insert((by.cycle, address), std::mem::take(&mut channel.read_unwritten));
                }
            }
            _ => {}
        }
    }

    pub(super) fn read(&mut self, board: &Board, by: Origin, address: u32, len: u32) {
        let register = match board.layout().place(address, 1) {
            Some(Place::Register { node, offset }) => Some((node, offset)),
            _ => None,
        };
        match (by.agent, register) {
            (Agent::Core(node), Some(register)) => {
                self.read_register(board, self.cores[usize::from(node)].actor, register);
            }
            (Agent::Host, Some(register)) => self.read_register(board, self.host.actor, register),
            (Agent::Host, None) => self.host_reads(board, address, len),
            (Agent::Core(node), None) => {
                if let Some(step) = self.cores[usize::from(node)].last {
                    self.load(board, node.into(), &step, address);
                }
            }
            (Agent::Dma(node, channel), None) => {
                let index = channel_index(node, channel);
                let read = self.detector.recall(self.channels[index].at(by.cycle));
                self.detector.read_as(&read, address, len, &mut Wait::No);
                self.report_conflicts(board, false);
                self.channels[index].read_unwritten = self.unwritten(board, address, len);
            }
            (Agent::System(node), None) => self.system_reads(board, node.into(), address, len),
            _ => {}
        }
    }

    /// Whoever finds a channel done or a core at rest comes after its work.
    fn read_register(&mut self, board: &Board, reader: Actor, (node, offset): (usize, u32)) {
        let core = &self.cores[node];
        if (DMA_BASE..DMA_END).contains(&offset) {
            let channel = &mut self.channels[2 * node + (offset - DMA_BASE) as usize / 32];
            if channel.told.replace(reader) != Some(reader) {
                self.detector.acquire(reader, &channel.done);
            }
        } else if reader != core.actor && board.core_state(core.id) != Some(CoreState::Running) {
            self.detector.acquire(reader, &self.detector.release(core.actor).settled());
        }
    }

    fn system_at(&self, node: usize) -> Option<At> {
        self.cores[node].last.map(|step| self.cores[node].at(&step))
    }

    fn system_reads(&mut self, board: &Board, node: usize, address: u32, len: u32) {
        let (Some(at), cpu) = (self.system_at(node), &board.core(node).cpu) else { return };
        let trap = code::fetch(board, cpu.id, at.site.0 as u32).filter(|insn| insn.op == Op::Trap);
        let call = trap.map(|trap| (trap.imm, cpu.r[3]));
        // `read` only tries out the buffer that it is about to fill.
        if matches!(call, Some((1, _) | (7, 4))) {
            return;
        }
        self.detector.read(at, address, len, &mut Wait::No);
        self.report_conflicts(board, false);
        self.check_output(board, at, address, len);
    }

    pub(super) fn write(&mut self, board: &Board, by: Origin, address: u32, bytes: &[u8]) {
        let (mut unwritten, mut copied) = (None, Vec::new());
        let write = match by.agent {
            Agent::Core(node) => {
                let core = &mut self.cores[usize::from(node)];
                let (id, last) = (core.id, core.last.filter(|step| step.cycle == by.cycle));
                if let Some(flight) = core.flights.get_mut(&by.cycle) {
                    let write = flight.write;
                    (unwritten, flight.copies) =
                        (flight.unwritten, flight.copies.saturating_sub(1));
                    if flight.copies == 0 {
                        core.flights.remove(&by.cycle);
                    }
                    write.by_way_of(self.route(board, id << 20, address))
                } else if let Some(step) = last.filter(|step| step.kind == StepKind::TestSet) {
                    self.detector.post(core.at(&step), None)
                } else {
                    // A near store, which the log has told of already.
                    return;
                }
            }
            Agent::Dma(node, channel) => {
                let channel = &mut self.channels[channel_index(node, channel)];
                copied = channel.flights.remove(&(by.cycle, address)).unwrap_or_default();
                let write = self.detector.recall(channel.at(by.cycle));
                // What a channel fetches for its own core is taken to be there when it is done.
                let is_for_own_core = address >> 20 == self.cores[usize::from(node)].id;
                write.by_way_of(self.route(board, by.pc, address).filter(|_| !is_for_own_core))
            }
            Agent::System(node) => match self.system_at(node.into()) {
                Some(at) => self.detector.post(at, None),
                None => return,
            },
            Agent::Host => self.host_writes(board, address, bytes.len() as u32),
            Agent::Loader => return self.place(board, address, bytes.len() as u32),
            Agent::Eraser => return,
        };
        self.last_write = Some(write);
        if let Some(Place::Register { node, offset }) = board.layout().place(address, 1) {
            let receiver = match offset {
                DMA_BASE..DMA_END => {
                    self.channels[2 * node + (offset - DMA_BASE) as usize / 32].actor
                }
                _ => self.cores[node].actor,
            };
            return self.detector.acquire(receiver, &self.detector.arrival(&write));
        }
        let mut old = [0; 8];
        let old = old.get_mut(..bytes.len());
        let is_same = old.is_some_and(|old| board.peek(address, old) && old == bytes);
        self.land_span(board, &write, address, bytes.len() as u32, is_same);
        self.mark_stored(&write, address, bytes.len() as u8, unwritten);
        copied
            .into_iter()
            .for_each(|offset| self.detector.set_unwritten(address + offset, 1, true));
    }

    /// A write takes effect. With `is_same`, it leaves memory as it was.
    pub(super) fn land_span(
        &mut self,
        board: &Board,
        write: &Posted,
        address: u32,
        len: u32,
        is_same: bool,
    ) {
        let (detector, mut judge) = self.judge(board);
        detector.land(write, address, len, &mut judge);
        self.report_conflicts(board, is_same);
        self.note_code_write(board, write.at(), address, len);
    }

    pub(super) fn mark_stored(
        &mut self,
        write: &Posted,
        address: u32,
        size: u8,
        unwritten: Option<(u8, Source)>,
    ) {
        if let Some((bytes, source)) = unwritten {
            for byte in (0..8).filter(|byte| bytes >> byte & 1 != 0) {
                self.detector.set_unwritten(address + byte, 1, true);
            }
            self.values.note_copy(write.at().site, address, size, source);
        }
    }

    pub(super) fn dma_started(&mut self, board: &Board, index: usize) {
        let starter = self.last_write.map(|write| write.at());
        let site = starter.filter(|at| at.actor != self.host.actor).map(|at| at.site);
        let starts = &mut self.channels[index].starts;
        if starts.len() == REMEMBERED_STARTS {
            starts.pop_front();
        }
        starts.push_back((board.cycles(), site.unwrap_or_default()));
    }

    pub(super) fn dma_ended(&mut self, board: &Board, index: usize) {
        let channel = &mut self.channels[index];
        self.detector.recall(channel.at(board.cycles()));
        (channel.done, channel.told) = (self.detector.release(channel.actor), None);
    }

    /// The last of `nodes` has come to a WAND barrier.
    pub(super) fn barrier(&mut self, nodes: &[usize]) {
        let mut all = Signal::default();
        nodes.iter().for_each(|&node| all.join(&self.cores[node].at_wand));
        self.signal(nodes, &all.settled());
    }

    pub(super) fn signal(&mut self, nodes: &[usize], signal: &Signal) {
        nodes.iter().for_each(|&node| self.cores[node].signalled.join(signal));
    }

    /// A core comes after whatever has raised its interrupts. A write to ILATST has told it already.
    pub(super) fn latched(&mut self, node: usize, interrupts: u32) {
        let core = &self.cores[node];
        let mut told = Signal::default();
        if interrupts & (interrupt::WAND | interrupt::SYNC) != 0 {
            told.join(&core.signalled);
        }
        if interrupts & interrupt::SYNC != 0 {
            told.join(&self.detector.release(self.host.actor));
        }
        if let Some(write) = self.last_write.filter(|_| interrupts & interrupt::MESSAGE != 0) {
            told.join(&self.detector.arrival(&write));
        }
        for channel in (0..2).filter(|channel| interrupts & interrupt::DMA0 << channel != 0) {
            told.join(&self.channels[2 * node + channel].done);
        }
        self.detector.acquire(core.actor, &told);
    }
}
