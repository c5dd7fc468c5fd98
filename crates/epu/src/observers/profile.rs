//! Feeds the common profiler. The array is one core to it, since all its cores do the same.

use std::ops::Range;

use corefield_fabric::{OutputError, Record, RunOptions};
use corefield_observe::{
    Frame, Observer, Stall, Transfer,
    profile::{
        self, Block, Cause, Engine, Kind, Level, Link, Memory, Plan, Region, Roofline, Totals,
    },
};

use super::layers::{Layers, Purpose};
use crate::{Class, Config, Profile, Route, error::Line};

const ARRAY: usize = 0;
/// Without a trace, work reaches the timeline in windows of this fraction of the time so far.
const WINDOW_SHIFT: u32 = 12;

/// The name and the two ends of each [`Route`].
pub(crate) const ROUTES: [[&str; 3]; 6] = [
    ["DDR to OCM", "DDR", "OCM"],
    ["OCM to DDR", "OCM", "DDR"],
    ["flow in", "OCM", "array"],
    ["flow out", "array", "OCM"],
    ["broadcast", "OCM", "array"],
    ["neighbours", "array", "array"],
];

fn cause(class: Class) -> Cause {
    let (kind, advice) = match class {
        Class::Predication => (Kind::Compute, "`select` is one cycle, and a block is two more."),
        Class::Compute => {
            (Kind::Compute, "Use `epu.mac` for sums of products, and avoid division.")
        }
        Class::DataArray => (Kind::Compute, "`neighbours` gives all four sides for one exchange."),
        Class::Mac => (Kind::Compute, ""),
        Class::DataExternal => {
            (Kind::Wait, "Load the next block before working on this one, or keep data in OCM.")
        }
        Class::DataOcm => (
            Kind::Stall,
            "Fetch a tile ahead, and write to another tensor than the one being read.",
        ),
    };
    Cause::new(class.name(), kind, advice)
}

/// The advice for someone who runs a network, and so can change the model or the machine only.
fn advice_for_network(class: Class) -> &'static str {
    match class {
        Class::Mac => "A larger array, or 8 bits in place of 16, shortens the products.",
        Class::Compute | Class::Predication | Class::DataArray => {
            "This work is not products, so more cores shorten it and faster MAC units do not."
        }
        Class::DataExternal => "Try a larger `ocm.bytes` or `ddr.bytes_per_cycle`.",
        Class::DataOcm => {
            "The array waits for tiles to flow from OCM. Smaller tensors shorten that."
        }
    }
}

pub(crate) struct Profiler {
    pub(super) common: profile::Profiler,
    pub(super) layers: Layers,
    /// The innermost scope's name, or nothing.
    function: &'static str,
    /// The cycles that the timeline has yet to be told of.
    window: Range<u64>,
    /// How many of those the array waited for a flow.
    stalled: u64,
    /// The tensors in OCM when it was fullest.
    fullest: Vec<(Range<usize>, Line, Option<Purpose>)>,
    most_bytes: usize,
}

impl Observer<Line> for Profiler {
    #[inline]
    fn transfer(&mut self, transfer: Transfer) {
        if let Transfer::Block(engine, route, cycles, bytes) = transfer {
            self.common.transfer(engine, route, cycles, bytes);
        }
    }

    /// Every cycle of the array comes here, in order. Its cause is its [`Class`].
    #[inline(always)]
    fn stall(&mut self, Stall { cause, location, cycles, .. }: Stall<Line>) {
        let frame = match self.layers.running {
            Some((_, layer)) => layer,
            None => self.common.line_id(self.function, location),
        };
        let count = cycles.end - cycles.start;
        self.common.count(ARRAY, frame, cause, count);
        if cause == Class::DataExternal as usize || self.common.traces() {
            self.close_window();
            self.window = cycles.end..cycles.end;
            return self.common.span(ARRAY, cause, cycles);
        }
        self.window.end = cycles.end;
        self.stalled += if cause == Class::DataOcm as usize { count } else { 0 };
        if cycles.end - self.window.start > cycles.end >> WINDOW_SHIFT {
            self.close_window();
        }
    }
}

impl Profiler {
    pub fn new(config: &Config, options: &RunOptions) -> Result<Self, OutputError> {
        let (mut plan, size) = (Plan::new("epu", config.clock_mhz), config.size as u32);
        plan.causes = Class::ALL.map(cause).into();
        plan.cores = vec![Block::new("array", 0, 4).spanning(4, 4).with_lanes(size, size)];
        plan.parts = [("DDR", 0), ("OCM", 2)]
            .map(|(name, col)| Block::new(name, 0, col).spanning(4, 1))
            .into();
        plan.engines = ["DDR", "flows in", "flows out"].map(|name| Engine::new(name, None)).into();
        let (mut common, fill) =
            (profile::Profiler::new(plan, options)?, config.pipeline_fill_cycles);
        let function = Some("(filling the pipeline)".to_owned());
        let frame = common.frame_id(Frame { function, ..Frame::default() });
        common.spend(ARRAY, frame, Class::Compute as usize, 0..fill);
        let (layers, window, fullest) = (Layers::default(), fill..fill, Vec::new());
        Ok(Self { common, layers, function: "", window, stalled: 0, fullest, most_bytes: 0 })
    }

    fn close_window(&mut self) {
        self.common.blend(ARRAY, self.window.clone(), std::mem::take(&mut self.stalled));
        self.window.start = self.window.end;
    }

    pub fn enter(&mut self, name: &'static str) {
        self.function = name;
        self.common.enter(ARRAY, name, self.window.end);
    }

    /// Names a stretch that has just ended, and with it any layer.
    pub fn phase(&mut self, name: &str, cycles: Range<u64>) {
        self.layers.running = None;
        self.common.phase(name, cycles);
    }

    /// Ends a scope, and returns to the one around it.
    pub fn leave(&mut self, outer: &'static str) {
        self.function = outer;
        self.common.leave(ARRAY, self.window.end);
    }

    /// Remembers the tensors in OCM, if the allocation at `address` has made it fuller than before.
    pub fn survey(&mut self, address: usize, blocks: &[(Range<usize>, Line)], bytes: usize) {
        self.layers.allocated(address);
        if bytes > self.most_bytes {
            let tensor = |(addresses, site): &(Range<usize>, Line)| {
                (addresses.clone(), *site, self.layers.purpose_at(addresses.start))
            };
            (self.fullest, self.most_bytes) = (blocks.iter().map(tensor).collect(), bytes);
        }
    }

    pub fn fill_record(&mut self, config: &Config, counts: &Profile, record: &mut Record) {
        self.close_window();
        let (cycles, by_layer) = (counts.cycles(), self.layers.has_run);
        let mut totals = Totals { cycles, by_layer, ..Totals::default() };
        for class in Class::ALL.into_iter().filter(|_| totals.by_layer) {
            self.common.advise(class as usize, advice_for_network(class));
        }
        let link = |route: Route| {
            let [name, from, to] = ROUTES[route as usize];
            Link::new(name, from, to, counts.bytes(route), counts.busy_cycles(route))
        };
        totals.links = Route::ALL.map(link).into();
        let region = |(addresses, site, purpose): &(Range<usize>, Line, Option<Purpose>)| {
            let line = || format!("{}:{}", site.file(), site.line());
            let name = purpose.map_or_else(line, |purpose| self.layers.describe(purpose));
            Region::new(name, "data", addresses.start as u64, addresses.len() as u64)
        };
        let mut ocm = Memory::new("OCM", config.ocm_bytes as u64);
        ocm.regions = self.fullest.iter().map(region).collect();
        let mut core = Memory::new("each core", 4 * config.register_words as u64);
        let used = 4 * counts.peak_register_words() as u64;
        core.regions = vec![Region::new("values and local arrays", "data", 0, used)];
        totals.memories = vec![ocm, core];
        totals.roofline = Some(roofline(config, counts));
        self.common.fill_record(totals, record);
    }
}

/// In MACs if most of the work is theirs, and otherwise in operations of the ALUs.
fn roofline(config: &Config, counts: &Profile) -> Roofline {
    let bytes = |routes: &[Route]| routes.iter().map(|&route| counts.bytes(route)).sum();
    let flows = (2 * 4 * config.size) as f64 / config.row_cycles as f64;
    let levels = vec![
        Level::new(
            "DDR",
            bytes(&[Route::DdrToOcm, Route::OcmToDdr]),
            config.ddr_bytes_per_cycle as f64 * config.ddr_efficiency,
        ),
        Level::new("OCM", bytes(&[Route::OcmToArray, Route::ArrayToOcm]), flows),
    ];
    let (cores, alu) = (config.cores() as u64, counts.cycles_in(Class::Compute));
    if counts.cycles_in(Class::Mac) >= alu / 4 && counts.macs() > 0 {
        let rate = if counts.macs[0] > 0 { config.macs_8bit } else { config.macs_16bit };
        return Roofline::new("MAC", counts.macs(), (cores * rate as u64) as f64, levels);
    }
    Roofline::new("ALU cycle", alu * cores, cores as f64, levels)
}
