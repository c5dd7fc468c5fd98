//! Feeds the common profiler.
//!
//! A core's cycles by cause are exact. Within a stretch of work, their lines come from samples that
//! the task took as it ran ahead, which wait here until the engine has reached that work.

use std::{
    collections::{BTreeMap, VecDeque},
    ops::Range,
};

use corefield_fabric::{OutputError, Record, RunOptions};
use corefield_observe::{
    Frame, Observer, Stall, Transfer,
    profile::{
        self, Block, Engine, FrameId, Kind, Level, Link, Memory, Plan, Region, Roofline, Totals,
    },
};
use rustc_hash::FxHashMap;

use crate::{
    Usage,
    compiled::Functions,
    config::{Config, CoreId},
    engine::{Demands, Wait},
    fault::Line,
};

/// The most buffers that a memory's map shows.
const MOST_REGIONS: usize = 256;
/// A SHAVE's two load/store units move this much in a cycle.
const PORT_BYTES: u64 = 16;

/// What a core spends a cycle on, in the order of [`CAUSES`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Cause {
    Executing,
    Signalling,
    Contention,
    Pause,
    Transfer,
    Task,
    Mutex,
    Mailbox,
}

const CAUSES: [(&str, Kind, &str); 8] = [
    (
        "executing",
        Kind::Compute,
        "Interleave independent operations, so that none waits for another.",
    ),
    ("signalling", Kind::Compute, "Use fewer and larger tasks, messages and transfers."),
    ("memory ports", Kind::Stall, "Keep each SHAVE's data in its own slice, in different tiles."),
    ("pause", Kind::Wait, "A mailbox wakes a core without polling."),
    ("DMA", Kind::Wait, "Start the next transfer before working on this one's data."),
    ("join", Kind::Wait, "Share out the work evenly over all SHAVEs."),
    ("mutex", Kind::Wait, "Hold the mutex for less time, or give each core a result of its own."),
    ("mailbox", Kind::Wait, "The core at the mailbox's other end sets the pace."),
];

/// The user of a network writes no kernels, and can change only the model and the machine.
const ADVICE_FOR_NETWORKS: [(Cause, &str); 5] = [
    (Cause::Executing, "More SHAVEs would help, and so would fp16 in any layer that has fp32."),
    (Cause::Signalling, "Fewer and larger layers would start fewer tasks and transfers."),
    (Cause::Contention, "Wider ports (`cmx.tile_bytes_per_cycle`) would help."),
    (Cause::Transfer, "Faster DDR (`ddr.megabytes_per_second`) would help."),
    (Cause::Task, "The LEON waits while the SHAVEs run a layer."),
];

impl From<Wait> for Cause {
    fn from(wait: Wait) -> Self {
        match wait {
            Wait::Nothing | Wait::Flag { .. } | Wait::Turn { .. } | Wait::Exit => Self::Pause,
            Wait::Transfer(_) => Self::Transfer,
            Wait::Task(..) => Self::Task,
            Wait::Lock(_) => Self::Mutex,
            Wait::Send(..) | Wait::Receive(_) => Self::Mailbox,
        }
    }
}

/// The buffers in a slice of CMX, or in DDR.
#[derive(Clone, Default)]
struct MemoryMap {
    now: Vec<(Range<usize>, Line)>,
    fullest: Vec<(Range<usize>, Line)>,
}

pub(crate) struct Profiler {
    pub common: profile::Profiler,
    config: Config,
    /// For each core, the work that the engine has yet to reach.
    samples: Vec<VecDeque<(FrameId, Cause, u64)>>,
    /// Bytes by tile: from the slice's own SHAVE, and from all others.
    traffic: Vec<[f64; 2]>,
    /// Each slice's, and then DDR's.
    maps: Vec<MemoryMap>,
    /// The layer of a network that runs, or that ran last. It takes the place of source lines.
    layer: Option<FrameId>,
    /// For compiled code: the function of each line, the frames of those that have run, and what
    /// lies in memory, by the address of its end.
    pub functions: Option<Functions>,
    frames: FxHashMap<Line, FrameId>,
    sections: BTreeMap<usize, Region>,
}

fn slice_name(slice: usize) -> String {
    format!("CMX {slice}")
}

impl Observer<Line> for Profiler {
    #[inline]
    fn transfer(&mut self, transfer: Transfer) {
        if let Transfer::Block(engine, route, cycles, bytes) = transfer {
            self.common.transfer(engine, route, cycles, bytes);
        }
    }

    fn stall(&mut self, Stall { core, cause, location, cycles }: Stall<Line>) {
        let frame = self.frame(location);
        self.common.spend(core, frame, cause, cycles);
    }
}

impl Profiler {
    pub fn new(config: &Config, options: &RunOptions) -> Result<Self, OutputError> {
        let mut plan = Plan::new("myriad", config.clock_hz / 1e6);
        plan.causes =
            CAUSES.map(|(name, kind, advice)| profile::Cause::new(name, kind, advice)).into();
        let block = |id: CoreId| match id {
            CoreId::Shave(index) => Block::new(id.to_string(), 0, index as u32),
            CoreId::Leon(index) => Block::new(id.to_string(), 3, index as u32),
        };
        plan.cores = config.cores().map(block).collect();
        let (slices, leons) = (config.cmx.slices, config.leons as u32);
        let width = (slices as u32).max(leons + 2);
        plan.parts =
            (0..slices).map(|slice| Block::new(slice_name(slice), 1, slice as u32)).collect();
        plan.parts.push(Block::new("bus", 2, 0).spanning(1, width));
        plan.parts.push(Block::new("DDR", 3, leons + 1).spanning(1, width - leons - 1));
        plan.engines =
            (0..config.dma.engines).map(|at| Engine::new(format!("DMA {at}"), None)).collect();
        Ok(Self {
            samples: vec![VecDeque::new(); plan.cores.len()],
            common: profile::Profiler::new(plan, options)?,
            config: *config,
            traffic: vec![[0.0; 2]; config.cmx.tiles()],
            maps: vec![MemoryMap::default(); slices + 1],
            layer: None,
            functions: None,
            frames: FxHashMap::default(),
            sections: BTreeMap::new(),
        })
    }

    pub fn enter_layer(&mut self, name: &str) {
        let frame = Frame { function: Some(name.to_owned()), ..Frame::default() };
        self.layer = Some(self.common.frame_id(frame));
        for (cause, advice) in ADVICE_FOR_NETWORKS {
            self.common.advise(cause as usize, advice);
        }
    }

    fn frame(&mut self, line: Line) -> FrameId {
        let Some(function) = self.functions.as_ref().and_then(|all| all.get(&line)) else {
            return self.layer.unwrap_or_else(|| self.common.line_id("", line));
        };
        *self.frames.entry(line).or_insert_with(|| {
            self.common.frame_id(Frame { function: Some(function.clone()), ..line.into() })
        })
    }

    /// Puts a part of a compiled program on the map. It replaces any that ends at the same place.
    pub fn add_section(&mut self, addresses: Range<usize>, name: &str, kind: &str) {
        let region = Region::new(name, kind, addresses.start as u64, addresses.len() as u64);
        self.sections.insert(addresses.end, region);
    }

    /// The next `cycles` of the task that `core` runs belong to `line`.
    pub fn sample(&mut self, core: usize, line: Line, cause: Cause, cycles: u64) {
        let frame = self.frame(line);
        self.samples[core].push_back((frame, cause, cycles));
    }

    /// `core` spent `cycles` on its next sampled work, which alone would have taken `work` of them.
    pub fn work(&mut self, core: usize, cycles: Range<u64>, work: u64) {
        let (samples, lost) = (&mut self.samples[core], cycles.end - cycles.start - work);
        let (mut done, mut shared_out, mut paused) = (0, 0, 0);
        while done < work
            && let Some((frame, cause, left)) = samples.front_mut()
        {
            let part = (work - done).min(*left);
            (done, *left) = (done + part, *left - part);
            self.common.count(core, *frame, *cause as usize, part);
            paused += if *cause == Cause::Pause { part } else { 0 };
            if lost > 0 {
                let share = (u128::from(lost) * u128::from(done) / u128::from(work)) as u64;
                self.common.count(core, *frame, Cause::Contention as usize, share - shared_out);
                shared_out = share;
            }
            samples.pop_front_if(|(.., left)| *left == 0);
        }
        self.common.blend(core, cycles.start..cycles.end - paused, lost);
        self.common.span(core, Cause::Pause as usize, cycles.end - paused..cycles.end);
    }

    /// A fault has stopped `core` after it spent `cycles` on some of its work.
    pub fn abandon(&mut self, core: usize, cycles: Range<u64>) {
        let sampled = self.samples[core].iter().map(|&(.., cycles)| cycles).sum::<u64>();
        let work = sampled.min(cycles.end - cycles.start);
        self.work(core, cycles.start..cycles.start + work, work);
        self.samples[core].clear();
    }

    /// Forgets the work of tasks that a fault has ended.
    pub fn end_run(&mut self) {
        self.samples.iter_mut().for_each(VecDeque::clear);
    }

    /// Counts what a core, or else DMA, asks of CMX.
    pub fn count_traffic(&mut self, core: Option<CoreId>, demands: &Demands) {
        let cmx = self.config.cmx;
        for (tile, bytes) in demands.iter().filter_map(|(at, bytes)| Some((at.as_tile()?, bytes))) {
            let owner = CoreId::Shave((tile << cmx.tile_shift) / cmx.slice_bytes);
            self.traffic[tile][usize::from(core != Some(owner))] += bytes;
        }
    }

    /// A new buffer. Those above it have gone.
    pub fn allocate(&mut self, addresses: Range<usize>, line: Line) {
        let cmx = self.config.cmx;
        let MemoryMap { now, fullest } =
            &mut self.maps[cmx.slices.min(addresses.start / cmx.slice_bytes)];
        now.truncate(now.partition_point(|(old, _)| old.start < addresses.start));
        if now.len() < MOST_REGIONS && !addresses.is_empty() {
            let is_fullest = fullest.last().is_none_or(|(last, _)| last.end < addresses.end);
            now.push((addresses, line));
            if is_fullest {
                fullest.clone_from(now);
            }
        }
    }

    pub fn fill_record(&mut self, cycles: u64, usage: &Usage, record: &mut Record) {
        let (config, by_layer) = (&self.config, self.layer.is_some());
        let mut totals = Totals { cycles, by_layer, ..Totals::default() };
        let cmx = config.cmx;
        let slices = self.traffic.chunks(cmx.slice_bytes >> cmx.tile_shift);
        for (slice, tiles) in slices.enumerate() {
            let [own, others] =
                [0, 1].map(|by| tiles.iter().map(|tile| tile[by]).sum::<f64>() as u64);
            let (name, shave) = (slice_name(slice), CoreId::Shave(slice).to_string());
            let bus_cycles = others / config.dma.bus_bytes as u64;
            totals.links.push(Link::new("own slice", &shave, &name, own, own / PORT_BYTES));
            totals.links.push(Link::new("DMA and other cores", "bus", &name, others, bus_cycles));
            let mut memory = self.memory(&name, slice, cmx.slice_bytes);
            memory.banks = tiles.iter().map(|tile| (tile[0] + tile[1]) as u64).collect();
            if slice < config.shaves && self.functions.is_none() {
                let code = Region::new("code and stack", "code", 0, cmx.code_bytes as u64);
                memory.regions.insert(0, code);
            }
            totals.memories.push(memory);
        }
        totals.memories.push(self.memory("DDR", cmx.slices, config.ddr_bytes));
        let ddr_cycles = (usage.ddr_bytes as f64 / config.ddr_bytes_per_cycle) as u64;
        totals.links.push(Link::new("DDR, both ways", "DDR", "bus", usage.ddr_bytes, ddr_cycles));
        let (shaves, cmx_bytes) =
            (config.shaves as f64, self.traffic.iter().flatten().sum::<f64>());
        let levels = vec![
            Level::new("DDR", usage.ddr_bytes, config.ddr_bytes_per_cycle),
            Level::new("CMX", cmx_bytes as u64, shaves * PORT_BYTES as f64),
        ];
        let flops = usage.shaves.iter().map(|shave| shave.flops).sum();
        // A multiply-add on four lanes of fp32, or in a network on eight of fp16.
        let peak = shaves * if by_layer { 16.0 } else { 8.0 };
        totals.roofline = Some(Roofline::new("FLOP", flops, peak, levels));
        self.common.fill_record(totals, record);
    }

    fn memory(&self, name: &str, map: usize, bytes: usize) -> Memory {
        let region = |(addresses, line): &(Range<usize>, Line)| {
            let start = addresses.start - map * self.config.cmx.slice_bytes;
            let name = match self.layer {
                Some(_) => "the network's tensors".to_owned(),
                None => format!("{}:{}", line.file(), line.line()),
            };
            Region::new(name, "data", start as u64, addresses.len() as u64)
        };
        let mut memory = Memory::new(name, bytes as u64);
        memory.regions = self.maps[map].fullest.iter().map(region).collect();
        let first = (map * self.config.cmx.slice_bytes) as u64;
        let sections = self.sections.values().filter_map(|section| {
            let start = section.start.max(first) - first;
            let end = (section.start + section.bytes).saturating_sub(first).min(bytes as u64);
            (start < end).then(|| Region { start, bytes: end - start, ..section.clone() })
        });
        memory.regions.extend(sections.take(MOST_REGIONS));
        memory
    }
}
