//! The parameters of one chip, read from its machine and checked.

use std::fmt::{self, Display};

use corefield_fabric::{Machine, MachineError};

use crate::shave::HostFma;

/// Tiles are counted in a table indexed by one byte.
pub(crate) const MAX_TILES: usize = 256;
const MAX_DELAY: u64 = 1_000_000;

/// One processor of the chip.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CoreId {
    Leon(usize),
    Shave(usize),
}

impl Display for CoreId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Leon(index) => write!(f, "LEON {index}"),
            Self::Shave(index) => write!(f, "SHAVE {index}"),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct ShaveTiming {
    pub float: u64,
    pub divide: u64,
    pub integer: u64,
    pub moves: u64,
    pub branch: u64,
    pub task_start: u64,
    /// Present if an fp32 multiply-add rounds once.
    pub fma: Option<HostFma>,
}

fn read_fma(machine: &Machine) -> Result<Option<HostFma>, MachineError> {
    const KEY: &str = "shave.fused_multiply_add";
    let unavailable = || machine.invalid(KEY, "that needs a host with FMA instructions");
    machine.boolean(KEY)?.then(|| HostFma::detect().ok_or_else(unavailable)).transpose()
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct LeonTiming {
    /// A load of 64 bits that hits the cache.
    pub memory: u64,
    /// What a store takes beyond a load of its size.
    pub store_extra: u64,
    pub cache_bytes: usize,
    /// What a miss adds to a load, with each memory's latency.
    pub cmx_miss: u64,
    pub ddr_miss: u64,
    pub float: u64,
    pub divide: u64,
    pub root: u64,
    pub task_start: u64,
    pub task_collect: u64,
    pub layer_start: u32,
}

impl LeonTiming {
    fn read(machine: &Machine, cmx_latency: u64, ddr_latency: u64) -> Result<Self, MachineError> {
        let delay = |key| machine.integer(key, 0..=MAX_DELAY);
        let cache_kib: usize = machine.integer("leon.cache_kib", 1..=4096)?;
        if !cache_kib.is_power_of_two() {
            return Err(machine.invalid("leon.cache_kib", "it must be a power of two"));
        }
        let miss = delay("leon.miss_cycles")?;
        Ok(Self {
            memory: machine.integer("leon.memory_cycles", 1..=1000)?,
            store_extra: machine.integer("leon.store_extra_cycles", 0..=1000)?,
            cache_bytes: cache_kib << 10,
            cmx_miss: miss + cmx_latency,
            ddr_miss: miss + ddr_latency,
            float: machine.integer("leon.float_cycles", 1..=1000)?,
            divide: machine.integer("leon.divide_cycles", 1..=MAX_DELAY)?,
            root: machine.integer("leon.root_cycles", 1..=MAX_DELAY)?,
            task_start: delay("leon.task_start_cycles")?,
            task_collect: delay("leon.task_collect_cycles")?,
            layer_start: machine.integer("leon.layer_start_cycles", 0..=1_000_000)?,
        })
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct CmxLayout {
    pub slices: usize,
    pub slice_bytes: usize,
    pub code_bytes: usize,
    /// An address shifted right by this is its tile.
    pub tile_shift: u32,
    pub tile_bytes_per_cycle: f64,
    pub own_latency: u64,
    pub other_latency: u64,
}

impl CmxLayout {
    pub fn bytes(&self) -> usize {
        self.slices * self.slice_bytes
    }

    pub fn tiles(&self) -> usize {
        self.bytes() >> self.tile_shift
    }

    fn read(machine: &Machine, shaves: usize) -> Result<Self, MachineError> {
        let blame = |keys: &[&str], why: String| machine.invalid(machine.latest_of(keys), why);
        let slices = machine.integer("cmx.slices", 1..=MAX_TILES)?;
        if slices < shaves {
            let why = format!(
                "each of the {shaves} SHAVEs (`shave.count`) needs a slice, and there are {slices} \
                 (`cmx.slices`)"
            );
            return Err(blame(&["shave.count", "cmx.slices"], why));
        }
        let slice_kib: usize = machine.integer("cmx.slice_kib", 1..=4096)?;
        let tile_kib: usize = machine.integer("cmx.tile_kib", 1..=4096)?;
        let code_kib: usize = machine.integer("cmx.code_kib", 0..=4095)?;
        if !tile_kib.is_power_of_two() {
            return Err(machine.invalid("cmx.tile_kib", "it must be a power of two"));
        }
        if !slice_kib.is_multiple_of(tile_kib) {
            let why = format!("tiles of {tile_kib} KiB must divide a slice of {slice_kib} KiB");
            return Err(blame(&["cmx.slice_kib", "cmx.tile_kib"], why));
        }
        if slices * slice_kib / tile_kib > MAX_TILES {
            let why = format!("CMX may have {MAX_TILES} tiles (`cmx.tile_kib`) at most");
            return Err(blame(&["cmx.slices", "cmx.slice_kib", "cmx.tile_kib"], why));
        }
        if code_kib >= slice_kib {
            let why =
                format!("{code_kib} KiB of code must leave room in a slice of {slice_kib} KiB");
            return Err(blame(&["cmx.slice_kib", "cmx.code_kib"], why));
        }
        Ok(Self {
            slices,
            slice_bytes: slice_kib << 10,
            code_bytes: code_kib << 10,
            tile_shift: tile_kib.ilog2() + 10,
            tile_bytes_per_cycle: machine.number("cmx.tile_bytes_per_cycle", 0.01..=1024.0)?,
            own_latency: machine.integer("cmx.own_slice_cycles", 1..=MAX_DELAY)?,
            other_latency: machine.integer("cmx.other_slice_cycles", 1..=MAX_DELAY)?,
        })
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct DmaTiming {
    pub engines: usize,
    pub bytes_per_cycle: usize,
    pub bus_bytes: usize,
    pub issue: u64,
    pub setup: u64,
    pub link: u64,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Config {
    pub clock_hz: f64,
    /// The power with no SHAVE at work, and what each one at work adds to it.
    pub idle_watts: f64,
    pub shave_watts: f64,
    pub shaves: usize,
    pub leons: usize,
    pub shave: ShaveTiming,
    pub leon: LeonTiming,
    pub cmx: CmxLayout,
    pub dma: DmaTiming,
    pub ddr_bytes: usize,
    pub ddr_bytes_per_cycle: f64,
    pub ddr_latency: u64,
    pub stream_bytes_per_cycle: f64,
    pub mutexes: usize,
    pub mailbox_depth: usize,
    pub sync_cycles: u64,
    pub max_cycles: u64,
    /// Whether registers are counted even in kernels that are declared to fit them.
    pub counts_all_registers: bool,
    /// Whether a checker or a profiler watches, so that every routine issues its operations.
    pub is_observed: bool,
    /// Whether DMA and repeated routines leave the data alone.
    pub is_cycles_only: bool,
}

impl Config {
    pub fn read(machine: &Machine) -> Result<Self, MachineError> {
        machine.expect_family("myriad")?;
        let cycles = |key| machine.integer(key, 1..=MAX_DELAY);
        let delay = |key| machine.integer(key, 0..=MAX_DELAY);
        let clock_mhz = machine.number("clock_mhz", 1.0..=1e5)?;
        let shaves = machine.integer("shave.count", 1..=64)?;
        let watts = machine.number("power_watts", 1e-6..=1e4)?;
        let idle_watts = watts * machine.number("idle_power_share", 0.0..=1.0)?;
        let (cmx, ddr_latency) = (CmxLayout::read(machine, shaves)?, delay("ddr.latency_cycles")?);
        Ok(Self {
            clock_hz: clock_mhz * 1e6,
            idle_watts,
            shave_watts: (watts - idle_watts)
                / f64::from(machine.integer::<u32>("power_shaves", 1..=64)?),
            shaves,
            leons: machine.integer("leon.count", 1..=8)?,
            shave: ShaveTiming {
                float: cycles("shave.float_cycles")?,
                divide: cycles("shave.divide_cycles")?,
                integer: cycles("shave.integer_cycles")?,
                moves: cycles("shave.move_cycles")?,
                branch: delay("shave.branch_cycles")?,
                task_start: delay("shave.task_start_cycles")?,
                fma: read_fma(machine)?,
            },
            leon: LeonTiming::read(machine, cmx.other_latency, ddr_latency)?,
            cmx,
            dma: DmaTiming {
                engines: machine.integer("dma.engines", 1..=64)?,
                bytes_per_cycle: machine.integer("dma.bytes_per_cycle", 1..=1024)?,
                bus_bytes: machine.integer("dma.bus_bytes_per_cycle", 1..=1024)?,
                issue: cycles("dma.issue_cycles")?,
                setup: delay("dma.setup_cycles")?,
                link: delay("dma.link_cycles")?,
            },
            ddr_bytes: machine.integer::<usize>("ddr.size_mib", 1..=2048)? << 20,
            ddr_bytes_per_cycle: machine.number("ddr.megabytes_per_second", 1.0..=1e7)? / clock_mhz,
            ddr_latency,
            stream_bytes_per_cycle: machine.number("stream.bytes_per_cycle", 1e-3..=1024.0)?,
            mutexes: machine.integer("sync.mutexes", 0..=65536)?,
            mailbox_depth: machine.integer("sync.mailbox_depth", 1..=65536)?,
            sync_cycles: cycles("sync.cycles")?,
            max_cycles: u64::MAX,
            counts_all_registers: false,
            is_observed: false,
            is_cycles_only: false,
        })
    }

    /// Every core, in the order of [`Config::position`].
    pub fn cores(&self) -> impl Iterator<Item = CoreId> + use<> {
        (0..self.leons).map(CoreId::Leon).chain((0..self.shaves).map(CoreId::Shave))
    }

    /// Where `core` stands in tables that list the LEONs and then the SHAVEs.
    pub fn position(&self, core: CoreId) -> usize {
        match core {
            CoreId::Leon(index) => index,
            CoreId::Shave(index) => self.leons + index,
        }
    }
}
