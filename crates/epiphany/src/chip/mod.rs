//! The board: its tiles, the network between them, external memory, and the scheduler.
//!
//! Each of those owns its state. [`Board`] takes the event that the [scheduler](schedule) says is
//! next, and passes it between them: a message from the [network] to its [tile], or a request of a
//! core or its DMA from the tile to the network. It also gives its observers their events.

mod access;
mod awaiting;
mod bursts;
mod delivery;
mod dma;
mod events;
mod fetch;
mod inspect;
mod loader;
mod network;
mod options;
mod parking;
mod probe;
mod report;
mod requests;
mod run;
mod schedule;
mod sending;
mod tile;
mod traps;

use std::{
    cell::{Cell, RefCell},
    collections::BTreeSet,
    os::fd::BorrowedFd,
    sync::Arc,
};

use corefield_fabric::{Finding, Machine};
use corefield_native::Mapping;
use events::Observers;
use inspect::System;
use network::Network;
use options::Parameters;
pub use options::{BoardOptions, EngineKind};
use parking::Watch;
pub(crate) use probe::Probe;
pub use report::CoreState;
pub use run::Activity;
use schedule::Scheduler;
use tile::{Tile, Writers};

use crate::{
    Error, Layout,
    cpu::Cpu,
    engine::{Core, Engine, Instruments, Outbox, View, outbox},
    layout::Place,
    memory::Ram,
    observers::{Agent, MemoryView},
};

/// A time that never comes.
const NEVER: u64 = u64::MAX;
/// Each memory starts on a boundary that is a whole page on any host.
const PAGE_BYTES: usize = 1 << 16;
const STAGGER_BYTES: usize = 5 * 64;

/// A simulated chip with its external memory. All cores start idle, and all memory zero.
pub struct Board {
    layout: Layout,
    parameters: Parameters,
    mapping: Arc<Mapping>,
    tiles: Vec<Tile>,
    network: Network,
    scheduler: Scheduler,
    external: Ram,
    memory: MemoryView,
    external_writers: Writers,
    engine: Engine,
    system: System,
    /// The memory of others that parked cores wait on.
    watches: Vec<Watch>,
    /// The memory that the host waits on, during [`Board::advance_until_write`].
    awaited: Vec<std::ops::Range<u32>>,
    findings: Vec<Finding>,
    /// The kind and place of each warning given, so that none is given twice.
    warned: BTreeSet<(&'static str, u32)>,
    new_warnings: Vec<Finding>,
    observers: Option<Box<RefCell<Observers>>>,
    /// If the run is checked: for each core, how many entries of its log the checker has seen.
    entries_handed_over: Vec<Cell<usize>>,
    /// Whether the probe is looking at the present event.
    is_stepping: bool,
    /// Whose accesses [`Board::read`] and [`Board::write`] are.
    caller: Agent,
    /// Why the probe has ended the run.
    ending: Option<Error>,
}

impl Board {
    /// Builds the board that `machine` describes.
    pub fn new(machine: &Machine, options: &BoardOptions) -> Result<Self, Error> {
        let layout = Layout::new(machine)?;
        let parameters = Parameters::new(machine, &layout)?;
        let log = options.run.check;
        let instruments = Instruments { log, tally: log || options.run.profiles() };
        let targets = outbox::targets(&layout);
        let (cores, external) = (layout.chip().cores().count(), layout.external());
        // Cores mostly use the same offsets at the same time. Unless a host has to map their
        // memories, those are staggered, so that they do not compete for places in its cache.
        let stride = node_stride(&layout) + if options.shared_memory { 0 } else { STAGGER_BYTES };
        let external_position = cores * stride;
        let len = external_position + Ram::extent(external.start, external.len() as u32);
        let mapping =
            if options.shared_memory { Mapping::shared(len) } else { Mapping::private(len) };
        let mapping = Arc::new(
            mapping.map_err(|cause| Error::input("cannot allocate the board's memory", cause))?,
        );
        let external = Ram::new(&mapping, external_position, external.start, external.len() as u32);
        let tile = |(node, id): (usize, u32)| {
            let local = Ram::new(&mapping, node * stride, 0, layout.local_bytes());
            let flat = layout.flat.then(|| external.clone());
            let view = View::new(local, flat, Outbox::new(Arc::clone(&targets)));
            let mut cpu = Cpu::new(id);
            cpu.timers.can_wrap = parameters.generation == 4;
            Tile::new(
                node,
                Core::new(cpu, view, &parameters.timing, instruments),
                &parameters.timing,
            )
        };
        let jit_threshold =
            (options.engine == EngineKind::Jit).then_some(options.jit_threshold.get());
        let tiles: Vec<Tile> = layout.chip().cores().enumerate().map(tile).collect();
        let locals = tiles.iter().map(|tile| tile.memory().clone()).collect();
        let mut board = Self {
            memory: MemoryView::new(layout.clone(), locals, external.clone()),
            tiles,
            network: Network::new(machine, layout.chip(), &options.run)?,
            scheduler: Scheduler::new(cores, parameters.window, options.run.thread_count()),
            engine: Engine::new(parameters.timing, jit_threshold, instruments),
            system: System::new(&options.dirs)?,
            entries_handed_over: vec![Cell::new(0); if instruments.log { cores } else { 0 }],
            is_stepping: false,
            watches: Vec::new(),
            awaited: Vec::new(),
            findings: Vec::new(),
            warned: BTreeSet::new(),
            new_warnings: Vec::new(),
            observers: None,
            caller: Agent::Host,
            ending: None,
            external_writers: Writers::default(),
            layout,
            parameters,
            mapping,
            external,
        };
        board.start_observers(options)?;
        Ok(board)
    }

    /// The address map.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// The cores' clock rate.
    pub fn clock_mhz(&self) -> f64 {
        self.parameters.clock_mhz
    }

    /// The file that holds all memory, if [`BoardOptions::shared_memory`] asked for one.
    ///
    /// After another process may have written to it, call [`Board::notice_external_writes`].
    pub fn memory_fd(&self) -> Option<BorrowedFd<'_>> {
        self.mapping.file()
    }

    /// Says whether another process may use the cores' memories through [`Board::memory_fd`] while
    /// the board is running. If so, no core runs ahead, since that process could see a rollback.
    /// External memory is always safe to use.
    pub fn set_exposed(&mut self, is_exposed: bool) {
        self.scheduler.is_exposed = is_exposed;
    }

    /// Where in [`Board::memory_fd`] the byte at a global address lies. Each core's memory and
    /// the external memory start on a page.
    pub fn memory_offset(&self, address: u32) -> Option<u64> {
        let (node, offset) = match self.layout.place(address, 1)? {
            Place::Sram { node, offset } => (node, offset),
            Place::External => (self.tiles.len(), address - self.external.base),
            Place::Register { .. } => return None,
        };
        let memory = self.tiles.get(node).map_or(&self.external, Tile::memory);
        Some((memory.data().addr() - self.mapping.start().addr()) as u64 + u64::from(offset))
    }

    /// From now on guests read `input`, and what they print is kept for [`Board::take_output`].
    pub fn capture_console(&mut self, input: &[u8]) {
        self.system.capture(input);
    }

    /// What guests have written to standard output and error since the last call.
    pub fn take_output(&mut self) -> Vec<u8> {
        self.system.take_output()
    }
}

fn node_stride(layout: &Layout) -> usize {
    Ram::extent(0, layout.local_bytes()).next_multiple_of(PAGE_BYTES)
}
