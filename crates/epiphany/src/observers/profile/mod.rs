//! Feeds the common profiler.
//!
//! Where the cycles went comes from each core's tally, which is exact and is taken when a program
//! is replaced and when the run ends. When they went comes from stall events: between two of them,
//! the core was running.

mod frames;
mod plan;
mod range;
mod totals;

use std::ops::Range;

use corefield_fabric::{Record, RunOptions};
use corefield_observe::{
    Access, Observer, Stall,
    profile::{self, Link, Totals},
};
pub(crate) use plan::{IDLE, link_ends};

use self::{frames::Frames, plan::SPECIAL_READ, range::Baseline, totals::Work};
use super::{AccessKind, Agent, CHANNELS, CoreObserver, MemoryView, Signal, Transfer};
use crate::{
    Error, Program,
    engine::{Cause, Tally},
    isa::Op,
    layout::OFFSET_MASK,
};

const ASLEEP: usize = Cause::Idle as usize;
const POLLING: usize = Cause::Polling as usize;

/// What the board counts for itself.
pub(crate) struct ChipTotals {
    /// The latest of all clocks.
    pub cycles: u64,
    /// For each core, the time from its own clock until then.
    pub last_stalls: Vec<Stall<u32>>,
    pub used_cores: usize,
    /// The links that have been used. The last is the one to external memory.
    pub links: Vec<Link>,
    /// The most bytes that this one moves in a cycle.
    pub off_chip_peak: f64,
}

pub(crate) struct Profiler {
    common: profile::Profiler,
    memory: MemoryView,
    now: u64,
    frames: Frames,
    nodes: Vec<Node>,
    descriptors: Vec<Descriptor>,
    bank_bytes: u32,
    work: Work,
    /// The cycles that a host has spent on loading programs.
    loading: u64,
    /// What had been counted when the profile started, if that was not at cycle 0.
    baseline: Baseline,
    /// The record's parts, if the profile has ended before the run.
    ended: Option<Record>,
}

#[derive(Clone)]
struct Node {
    id: u32,
    program: Option<Program>,
    /// The timeline is complete up to this cycle.
    timeline_end: u64,
    lowest_sp: u32,
    bank_accesses: Vec<u64>,
}

/// A DMA channel's latest descriptor. It is counted when the next begins, since its data may still
/// be on the way when it ends.
#[derive(Clone, Default)]
struct Descriptor {
    start: Option<u64>,
    end: Option<u64>,
    bytes: u64,
    direction: &'static str,
}

impl Observer<u32> for Profiler {
    /// Counts accesses by bank, in doublewords, and the bytes that DMA and the mesh move.
    #[inline]
    fn access(&mut self, &Access { kind, agent, location, address, len, .. }: &Access<u32>) {
        let node_at = |address: u32| self.memory.layout().node(address >> 20);
        match (kind, agent) {
            (AccessKind::Post, Agent::Dma(owner, channel)) => {
                let is_own = |address| node_at(address).map(|node| node == usize::from(owner));
                let engine = CHANNELS * usize::from(owner) + usize::from(channel);
                self.descriptors[engine].bytes += u64::from(len);
                self.descriptors[engine].direction = match [location, address].map(is_own) {
                    [None, _] => "from external memory",
                    [_, None] => "to external memory",
                    [Some(true), Some(true)] => "within the core",
                    [Some(true), _] => "to another core",
                    _ => "from another core",
                };
            }
            (
                AccessKind::Read | AccessKind::Write(_),
                Agent::Core(owner) | Agent::Dma(owner, _),
            ) => {
                let Some(node) = node_at(address) else { return };
                let bank = (address & OFFSET_MASK) / self.bank_bytes;
                if let Some(accesses) = self.nodes[node].bank_accesses.get_mut(bank as usize) {
                    *accesses += u64::from(len.div_ceil(8));
                }
                if usize::from(owner) != node {
                    self.work.mesh_bytes += u64::from(len);
                }
            }
            _ => {}
        }
    }

    fn signal(&mut self, signal: Signal) {
        if let (Signal::Interrupt(node, mask @ 1..), true) = (signal, self.common.traces()) {
            self.common.mark(node, &format!("interrupt {}", mask.trailing_zeros()), self.now);
        }
    }

    fn transfer(&mut self, transfer: Transfer) {
        match transfer {
            Transfer::Started(engine) | Transfer::Ended(engine, false) => {
                self.count_descriptor(engine);
                self.descriptors[engine].start = Some(self.now);
            }
            Transfer::Ended(engine, true) => self.descriptors[engine].end = Some(self.now),
            Transfer::Block(..) => {}
        }
    }

    #[inline]
    fn stall(&mut self, stall: Stall<u32>) {
        match stall.cause {
            ASLEEP => self.wait(stall, true),
            POLLING if self.common.traces() => self.wait(stall, false),
            cause => self.extend_timeline(stall.core, cause, stall.cycles),
        }
    }
}

impl CoreObserver for Profiler {
    fn clock(&mut self, now: u64) {
        self.now = now;
    }

    fn reset(&mut self, node: usize) {
        self.restart_core(node, "reset");
    }

    fn loading(&mut self, node: usize, program: &Program, tally: &Tally) {
        self.count_tally(node, tally.clone());
        self.nodes[node].program = Some(program.clone());
    }

    fn loaded(&mut self, node: usize) {
        self.restart_core(node, "loaded");
    }
}

impl Profiler {
    pub fn new(memory: &MemoryView, clock_mhz: f64, options: &RunOptions) -> Result<Self, Error> {
        let layout = memory.layout();
        let common = profile::Profiler::new(plan::plan(layout, clock_mhz), options);
        let node = |id| {
            let bank_accesses = vec![0; if layout.flat { 0 } else { layout.banks as usize }];
            Node { id, program: None, timeline_end: 0, lowest_sp: u32::MAX, bank_accesses }
        };
        Ok(Self {
            common: common.map_err(|cause| Error::input("--trace", cause))?,
            memory: memory.clone(),
            now: 0,
            frames: Frames::default(),
            nodes: layout.chip().cores().map(node).collect(),
            descriptors: vec![Descriptor::default(); CHANNELS * layout.chip().cores().count()],
            bank_bytes: layout.local_bytes() / layout.banks,
            work: Work::default(),
            loading: 0,
            baseline: Baseline::default(),
            ended: None,
        })
    }

    fn restart_core(&mut self, node: usize, mark: &str) {
        (0..CHANNELS).for_each(|channel| self.count_descriptor(CHANNELS * node + channel));
        self.common.mark(node, mark, self.now);
    }

    /// The core ran up to `cycles`, and then spent them on `cause`.
    #[inline]
    fn extend_timeline(&mut self, node: usize, cause: usize, cycles: Range<u64>) {
        let end = &mut self.nodes[node].timeline_end;
        let start = cycles.start.max(*end);
        self.common.blend(node, *end..start, 0);
        *end = cycles.end.max(start);
        self.common.span(node, cause, start..*end);
    }

    /// A wait that the program chose, which the trace names after its function. It is counted here
    /// if it `is_missing` from the core's tally.
    fn wait(&mut self, Stall { core, cause, location, cycles }: Stall<u32>, is_missing: bool) {
        let Node { program, timeline_end, .. } = &self.nodes[core];
        let frame = self.frames.of(program.as_ref()).id(&mut self.common, location);
        if is_missing {
            self.common.count(core, frame, cause, cycles.end - cycles.start);
        }
        if *timeline_end < cycles.end {
            self.common.visit(core, frame, cycles.start.max(*timeline_end)..cycles.end);
        }
        self.extend_timeline(core, cause, cycles);
    }

    fn count_descriptor(&mut self, engine: usize) {
        let next = Descriptor { direction: "no data", ..Descriptor::default() };
        let last = std::mem::replace(&mut self.descriptors[engine], next);
        if let Some(start) = last.start {
            let cycles = start..last.end.unwrap_or(self.now);
            self.common.transfer(engine, last.direction, cycles, last.bytes);
        }
    }

    fn count_tally(&mut self, node: usize, mut tally: Tally) {
        self.baseline.subtract_from(&mut tally, node);
        let this = &mut self.nodes[node];
        let frames = self.frames.of(this.program.as_ref());
        for (&pc, cost) in &tally.costs {
            let op = self.memory.fetch(this.id, pc).map(|insn| insn.op);
            self.work.add(op, cost);
            // Idle cycles were counted as they passed.
            let causes = cost.cycles[..ASLEEP].iter().enumerate();
            for (cause, &cycles) in causes.filter(|&(_, &cycles)| cycles > 0) {
                let frame = frames.id(&mut self.common, pc);
                let is_special =
                    cause == Cause::SlowLoad as usize && op == Some(Op::MoveFromSpecial);
                let cause = if is_special { SPECIAL_READ } else { cause };
                self.common.count(node, frame, cause, cycles);
            }
        }
        this.lowest_sp = tally.lowest_sp;
        this.bank_accesses.iter_mut().zip(&tally.bank_accesses).for_each(|(sum, own)| *sum += own);
    }

    /// Names the cycles from `start` until now.
    pub fn phase(&mut self, name: &str, start: u64) {
        self.common.phase(name, start..self.now);
    }

    pub fn fill_record(
        &mut self,
        chip: ChipTotals,
        tallies: impl Iterator<Item = Tally>,
        record: &mut Record,
    ) {
        if let Some(ended) = &self.ended {
            record.findings.extend(ended.findings.iter().cloned());
            return record.sections.extend(ended.sections.clone());
        }
        // The board may run on, so what is still under way is counted in a copy.
        let mut last = Self {
            common: self.common.fork(),
            memory: self.memory.clone(),
            frames: Frames::default(),
            nodes: self.nodes.clone(),
            descriptors: self.descriptors.clone(),
            baseline: self.baseline.clone(),
            ended: None,
            ..*self
        };
        for (node, (stall, tally)) in chip.last_stalls.iter().cloned().zip(tallies).enumerate() {
            match stall.cause == IDLE || stall.cycles.is_empty() {
                true => last.extend_timeline(node, IDLE, stall.cycles),
                false => last.wait(stall, true),
            }
            (0..CHANNELS).for_each(|channel| last.count_descriptor(CHANNELS * node + channel));
            last.count_tally(node, tally);
        }
        let ChipTotals { cycles, mut links, used_cores, off_chip_peak, .. } = chip;
        last.baseline.subtract_from_links(&mut links);
        let off_chip = (links.last().map_or(0, |link| link.bytes), off_chip_peak);
        let roofline = Some(last.work.roofline(used_cores, off_chip));
        let (loading, memories) =
            (self.loading, totals::memories(self.memory.layout(), &last.nodes));
        let totals = Totals { cycles, loading, links, memories, roofline, by_layer: false };
        last.common.fill_record(totals, record);
    }
}
