//! What a board is built from, apart from its address map and its meshes.

use std::{num::NonZeroU32, path::PathBuf};

use corefield_fabric::{Machine, MachineError, RunOptions};

use super::network::ticks;
use crate::{Layout, cpu::pipeline::Timing};

const DEFAULT_JIT_THRESHOLD: NonZeroU32 = NonZeroU32::new(1000).unwrap();

/// How instructions are executed. Results and cycle counts do not depend on it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
#[non_exhaustive]
pub enum EngineKind {
    /// Translate hot code to the host's
    #[default]
    Jit,
    /// Use only the reference interpreter
    Interp,
}

/// Choices that are the user's and not the machine's. Flatten them into a `clap` parser.
#[derive(Clone, Debug, clap::Args)]
#[non_exhaustive]
pub struct BoardOptions {
    /// How to execute instructions; results and cycle counts are the same
    #[arg(long, value_enum, default_value_t)]
    pub engine: EngineKind,
    /// Let guests use the files under this folder; without it they see none
    #[arg(long = "dir", value_name = "DIR")]
    pub dirs: Vec<PathBuf>,
    /// Give S-records the symbols of this ELF file, which they were made from
    #[arg(long, value_name = "FILE.elf")]
    pub symbols: Vec<PathBuf>,
    /// How often code runs before it is translated
    #[arg(long, value_name = "N", default_value_t = DEFAULT_JIT_THRESHOLD, hide_short_help = true)]
    pub jit_threshold: NonZeroU32,
    /// Keep the memory in a file that another process can map.
    #[arg(skip)]
    pub shared_memory: bool,
    /// Print a line for each instruction on standard error: cycle, core, count, pc and text
    #[arg(long)]
    pub trace_instructions: bool,
    /// The common options, of which a board heeds those on threads, checking and profiling.
    #[arg(skip)]
    pub run: RunOptions,
}

impl BoardOptions {
    /// These options with `run` as the common ones.
    pub fn with_run(&self, run: &RunOptions) -> Self {
        Self { run: run.clone(), ..self.clone() }
    }
}

impl Default for BoardOptions {
    fn default() -> Self {
        Self {
            engine: EngineKind::Jit,
            dirs: Vec::new(),
            symbols: Vec::new(),
            jit_threshold: DEFAULT_JIT_THRESHOLD,
            shared_memory: false,
            trace_instructions: false,
            run: RunOptions::default(),
        }
    }
}

/// See `machines/e16.toml`.
pub(super) struct Parameters {
    pub clock_mhz: f64,
    pub generation: u32,
    pub timing: Timing,
    pub signal_latency: u64,
    pub dma_descriptor: u64,
    /// These three are in ticks.
    pub dma_item: u64,
    pub dma_item_to_running_core: u64,
    pub dma_read_item: u64,
    pub window: u64,
}

impl Parameters {
    pub fn new(machine: &Machine, layout: &Layout) -> Result<Self, MachineError> {
        Ok(Self {
            clock_mhz: machine.number("clock_mhz", 1.0..=100_000.0)?,
            generation: machine.integer("generation", 3..=4)?,
            timing: Timing {
                dual_issue: machine.boolean("pipeline.dual_issue")?,
                branch_penalty: machine.integer("pipeline.branch_penalty", 0..=64)?,
                narrow_load_stall: machine.integer("pipeline.narrow_load_stall", 0..=64)?,
                special_read_stall: machine.integer("pipeline.special_read_stall", 0..=64)?,
                banks: if layout.flat { 0 } else { layout.banks },
                bank_bytes: layout.local_bytes() / layout.banks,
                fetch_ahead: machine.integer("pipeline.fetch_ahead", 0..=64)?,
                fpu_latency: machine.integer("pipeline.fpu_latency", 1..=7)?,
            },
            signal_latency: machine.integer("mesh.signal_latency", 1..=10_000)?,
            dma_descriptor: machine.integer("dma.descriptor", 1..=10_000)?,
            dma_item: ticks(machine, "dma.item", 1.0)?,
            dma_item_to_running_core: ticks(machine, "dma.item_to_running_core", 1.0)?,
            dma_read_item: ticks(machine, "dma.read_item", 1.0)?,
            window: machine.integer("schedule.window", 1..=1 << 20)?,
        })
    }
}
