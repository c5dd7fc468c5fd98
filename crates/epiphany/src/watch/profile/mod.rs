//! Feeds the profiler.
//!
//! Where the cycles went comes from each core's tally, which is exact and is taken when a program
//! is replaced and when the run ends. When they went comes from the waits that the board tells of:
//! between two of them, the core was running.

mod maps;
mod places;
mod plan;
mod range;
mod work;

use std::ops::Range;

use corefield_fabric::{Record, RunOptions};
use corefield_observe::profile::{self, Totals};

use self::{
    places::Places,
    plan::{CHANNELS, SPECIAL_READ},
    range::Baseline,
    work::Work,
};
use super::{Agent, Event};
use crate::{Board, CoreState, Error, Layout, engine::Cause, isa::Op, layout::OFFSET_MASK};

pub(crate) struct Profiler {
    sums: profile::Profiler,
    places: Places,
    nodes: Vec<Node>,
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
    /// The timeline is complete up to this cycle.
    told: u64,
    /// The core's count of instructions when it was last loaded or reset.
    instructions_before: u64,
    lowest_sp: u32,
    bank_accesses: Vec<u64>,
    channels: [Channel; CHANNELS],
}

/// A DMA channel's latest descriptor. It is told when the next begins, since its data may still be
/// on the way when it ends.
#[derive(Clone, Default)]
struct Channel {
    start: Option<u64>,
    end: Option<u64>,
    bytes: u64,
    direction: &'static str,
}

impl Profiler {
    pub fn new(layout: &Layout, clock_mhz: f64, options: &RunOptions) -> Result<Self, Error> {
        let sums = profile::Profiler::new(plan::plan(layout, clock_mhz), options)
            .map_err(|cause| Error::input("--trace", cause))?;
        let node = Node {
            told: 0,
            instructions_before: 0,
            lowest_sp: u32::MAX,
            bank_accesses: vec![0; if layout.flat { 0 } else { layout.banks as usize }],
            channels: Default::default(),
        };
        Ok(Self {
            sums,
            places: Places::default(),
            nodes: vec![node; layout.chip().cores().count()],
            bank_bytes: layout.local_bytes() / layout.banks,
            work: Work::default(),
            loading: 0,
            baseline: Baseline::default(),
            ended: None,
        })
    }

    #[inline]
    pub fn event(&mut self, board: &Board, event: &Event) {
        match *event {
            Event::Waited { node, pc, cause: Cause::Idle, from, to } => {
                self.rest(board, node, pc, from..to);
            }
            Event::Waited { node, pc, cause: Cause::Polling, from, to } if self.sums.traces() => {
                self.wait_at(board, node, pc, Cause::Polling, from..to);
            }
            Event::Waited { node, cause, from, to, .. } => self.wait(node, Some(cause), from..to),
            Event::Read { by, address, len } => self.access(board, by.agent, address, len),
            Event::Write { by, address, bytes } => {
                self.access(board, by.agent, address, bytes.len())
            }
            Event::Sent {
                by: super::Origin { agent: Agent::Dma(node, at), pc, .. },
                address,
                len,
            } => {
                let channel = &mut self.nodes[usize::from(node)].channels[usize::from(at)];
                channel.bytes += len as u64;
                channel.direction = direction(board, node.into(), pc, address);
            }
            _ => self.rare_event(board, event),
        }
    }

    fn rare_event(&mut self, board: &Board, event: &Event) {
        let now = board.cycles();
        match *event {
            Event::DmaStarted { node, channel } => self.turn_channel(node, channel, now, true),
            Event::DmaEnded { node, channel, idle: false } => {
                self.turn_channel(node, channel, now, true);
            }
            Event::DmaEnded { node, channel, .. } => {
                self.nodes[node].channels[channel].end = Some(now);
            }
            Event::Loading { node } => self.take_tally(board, node),
            Event::Loaded { node } | Event::Reset { node } => {
                self.nodes[node].instructions_before = board.core(node).cpu.instructions;
                (0..CHANNELS).for_each(|channel| self.turn_channel(node, channel, now, false));
                let name = if matches!(event, Event::Loaded { .. }) { "loaded" } else { "reset" };
                self.sums.mark(node, name, now);
            }
            Event::Latched { node, interrupts } if self.sums.traces() && interrupts != 0 => {
                self.sums.mark(node, &format!("interrupt {}", interrupts.trailing_zeros()), now);
            }
            _ => {}
        }
    }

    /// The core ran up to `cycles`, and then spent them on `cause`, or idle.
    #[inline]
    fn wait(&mut self, node: usize, cause: Option<Cause>, cycles: Range<u64>) {
        let told = &mut self.nodes[node].told;
        let start = cycles.start.max(*told);
        self.sums.blend(node, *told..start, 0);
        *told = cycles.end.max(start);
        if let Some(cause) = cause {
            self.sums.span(node, cause as usize, start..*told);
        }
    }

    /// A wait that the program chose. The trace names the function that it is in.
    fn wait_at(&mut self, board: &Board, node: usize, pc: u32, cause: Cause, cycles: Range<u64>) {
        let shown = cycles.start.max(self.nodes[node].told)..cycles.end;
        if self.sums.traces() && !shown.is_empty() {
            let site = self.places.of(board.program(node)).site(&mut self.sums, pc);
            self.sums.visit(node, site, shown);
        }
        self.wait(node, Some(cause), cycles);
    }

    /// A core that has begun its program and not ended it is asleep. Any other is idle.
    fn rest(&mut self, board: &Board, node: usize, pc: u32, cycles: Range<u64>) {
        let cpu = &board.core(node).cpu;
        let is_asleep = cpu.instructions != self.nodes[node].instructions_before
            && !matches!(board.core_state(cpu.id), Some(CoreState::Halted | CoreState::Exited(_)));
        match is_asleep {
            // The program counter has passed the IDLE.
            true => self.spend(board, node, pc.wrapping_sub(2), Cause::Idle, cycles),
            false => self.wait(node, None, cycles),
        }
    }

    /// A wait that is not in the core's tally.
    fn spend(&mut self, board: &Board, node: usize, pc: u32, cause: Cause, cycles: Range<u64>) {
        let site = self.places.of(board.program(node)).site(&mut self.sums, pc);
        self.sums.count(node, site, cause as usize, cycles.end - cycles.start);
        self.wait_at(board, node, pc, cause, cycles);
    }

    /// Counts an access that has come through the mesh, or from DMA, in doublewords.
    #[inline]
    fn access(&mut self, board: &Board, agent: Agent, address: u32, len: usize) {
        if let (Agent::Core(owner) | Agent::Dma(owner, _), Some(node)) =
            (agent, board.layout().node(address >> 20))
        {
            let bank = (address & OFFSET_MASK) / self.bank_bytes;
            if let Some(accesses) = self.nodes[node].bank_accesses.get_mut(bank as usize) {
                *accesses += len.div_ceil(8) as u64;
            }
            if usize::from(owner) != node {
                self.work.mesh_bytes += len as u64;
            }
        }
    }

    /// Tells of a channel's last descriptor, and notes whether another `starts` now.
    fn turn_channel(&mut self, node: usize, channel: usize, now: u64, starts: bool) {
        let next =
            Channel { start: starts.then_some(now), direction: "no data", ..Channel::default() };
        let last = std::mem::replace(&mut self.nodes[node].channels[channel], next);
        if let Some(start) = last.start {
            let cycles = start..last.end.unwrap_or(now);
            self.sums.transfer(CHANNELS * node + channel, last.direction, cycles, last.bytes);
        }
    }

    fn take_tally(&mut self, board: &Board, node: usize) {
        let Some(mut tally) = board.tally(node) else {
            return;
        };
        self.baseline.subtract_from(&mut tally, node);
        let program = self.places.of(board.program(node));
        for (&pc, cost) in &tally.costs {
            // Idle cycles were counted as they passed.
            let causes = cost.cycles[..Cause::Idle as usize].iter().enumerate();
            for (cause, &cycles) in causes.filter(|&(_, &cycles)| cycles > 0) {
                let site = program.site(&mut self.sums, pc);
                let is_special = cause == Cause::SlowLoad as usize
                    && work::operation(board, node, pc) == Op::MoveFromSpecial;
                self.sums.count(node, site, if is_special { SPECIAL_READ } else { cause }, cycles);
            }
        }
        self.work.add(board, node, &tally);
        let this = &mut self.nodes[node];
        this.lowest_sp = tally.lowest_sp;
        this.bank_accesses.iter_mut().zip(&tally.bank_accesses).for_each(|(sum, own)| *sum += own);
    }

    /// Accounts for a core from its own clock to the end of the run.
    fn close(&mut self, board: &Board, node: usize, total: u64) {
        let cpu = &board.core(node).cpu;
        let rest = cpu.cycle..total;
        match board.core_state(cpu.id) {
            _ if rest.is_empty() => self.wait(node, None, rest),
            Some(CoreState::Polling | CoreState::Looping) => {
                self.spend(board, node, cpu.pc, Cause::Polling, rest);
            }
            Some(CoreState::Idle) => self.rest(board, node, cpu.pc, rest),
            _ => self.wait(node, None, rest),
        }
        (0..CHANNELS).for_each(|channel| self.turn_channel(node, channel, board.cycles(), false));
        self.take_tally(board, node);
    }

    pub fn phase(&mut self, name: &str, cycles: Range<u64>) {
        self.sums.phase(name, cycles);
    }

    pub fn fill_record(&mut self, board: &Board, record: &mut Record) {
        if let Some(ended) = &self.ended {
            record.findings.extend(ended.findings.iter().cloned());
            return record.sections.extend(ended.sections.clone());
        }
        // The board may run on, so it is a copy that is closed.
        let mut last = Self {
            sums: self.sums.fork(),
            places: Places::default(),
            nodes: self.nodes.clone(),
            baseline: self.baseline.clone(),
            ended: None,
            ..*self
        };
        let cpus = || (0..self.nodes.len()).map(|node| &board.core(node).cpu);
        let total = cpus().map(|cpu| cpu.cycle).fold(board.cycles(), u64::max);
        (0..self.nodes.len()).for_each(|node| last.close(board, node, total));

        let mut totals = Totals::new(total);
        let used = cpus().filter(|cpu| cpu.instructions > 0).count();
        totals.loading = self.loading;
        totals.links = work::links(board);
        last.baseline.subtract_from_links(&mut totals.links);
        totals.roofline = Some(last.work.roofline(board, used, &totals.links));
        let cores = last.nodes.into_iter().map(|node| (node.lowest_sp, node.bank_accesses));
        totals.memories = maps::memories(board, cores.collect());
        last.sums.fill_record(totals, record);
    }
}

/// What the trace calls a transfer by the DMA of `node`, between two global addresses.
fn direction(board: &Board, node: usize, from: u32, to: u32) -> &'static str {
    match [from, to].map(|address| board.layout().node(address >> 20).map(|other| other == node)) {
        [None, _] => "from external memory",
        [_, None] => "to external memory",
        [Some(true), Some(true)] => "within the core",
        [Some(true), _] => "to another core",
        _ => "from another core",
    }
}
