//! The board: cores, meshes, DMA and external memory, run in order of simulated time.
//!
//! Every node has a next time: that of its core, its DMA or its earliest incoming transaction.
//! The node with the earliest goes next. Whatever reaches beyond a core happens only then, so the
//! meshes see transactions in their true order. In between, a core runs ahead on its own memory,
//! by at most a window; a write that it has overtaken lands late, which a core that polls avoids by
//! yielding. A long run of stores is sent as one train. With a window of 1 neither happens.

mod access;
mod agenda;
mod ahead;
mod banks;
mod crew;
mod delivery;
mod dma;
mod fetch;
pub mod inspect;
mod link;
mod loader;
mod mesh;
mod monitors;
mod node;
mod options;
mod pace;
mod perturb;
mod posted;
mod report;
mod requests;
mod run;
mod spin;
mod traffic;
mod transaction;
mod traps;
mod trial;
mod watching;
mod writers;

use std::{cell::RefCell, collections::BTreeSet, os::fd::BorrowedFd, sync::Arc};

use agenda::Agenda;
use ahead::Batches;
use banks::Banks;
use corefield_fabric::{Finding, Machine};
use inspect::System;
use mesh::Mesh;
use node::Node;
use options::Parameters;
pub use options::{BoardOptions, EngineKind};
pub use report::CoreState;
pub use run::Activity;
use spin::Watch;
use writers::Writers;

use crate::{
    Error, Layout,
    engine::{Engine, Outbox, Tally, outbox},
    layout::Place,
    memory::{Mapping, Ram},
    watch::{Agent, Watchers},
};

/// A time that never comes.
const NEVER: u64 = u64::MAX;
/// A window of at least this many cycles ends at the next backward jump, and not on the cycle.
/// With a smaller one, a core also stops at every store to another.
const MIN_SOFT_WINDOW: u64 = 64;
/// Each memory starts on a boundary that is a whole page on any host.
const PAGE_BYTES: usize = 1 << 16;

/// A simulated chip with its external memory. All cores start idle, and all memory zero.
pub struct Board {
    layout: Layout,
    parameters: Parameters,
    mapping: Arc<Mapping>,
    nodes: Vec<Node>,
    external: Ram,
    external_writers: Writers,
    mesh: Mesh,
    /// For each node.
    banks: Vec<Banks>,
    engine: Engine,
    agenda: Agenda,
    batches: Batches,
    /// The instructions that parked cores have been charged without executing them.
    skipped_instructions: u64,
    /// The most instructions in a turn of any polling loop that the engine has learnt.
    longest_poll: u64,
    system: System,
    /// The time up to which every node has run.
    now: u64,
    /// The memory of others that parked cores wait on.
    watches: Vec<Watch>,
    findings: Vec<Finding>,
    /// The kind and place of each warning given, so that none is given twice.
    warned: BTreeSet<(&'static str, u32)>,
    new_warnings: Vec<Finding>,
    watchers: Option<Box<RefCell<Watchers>>>,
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
        let watchers = Watchers::new(&layout, parameters.clock_mhz, options)?;
        let instruments = watchers.as_ref().map(Watchers::instruments).unwrap_or_default();
        let targets = outbox::targets(&layout);
        let (cores, external) = (layout.chip().cores().count(), layout.external());
        let external_position = cores * node_stride(&layout);
        let len = external_position + 2 * external.len();
        let mapping =
            if options.shared_memory { Mapping::shared(len) } else { Mapping::private(len) };
        let mapping = Arc::new(
            mapping.map_err(|cause| Error::input("cannot allocate the board's memory", cause))?,
        );
        let external = Ram::new(&mapping, external_position, external.start, external.len() as u32);
        let node = |(index, id): (usize, u32)| {
            let local = Ram::new(&mapping, index * node_stride(&layout), 0, layout.local_bytes());
            let flat = layout.flat.then(|| external.clone());
            let mut node = Node::new(id, local, flat, Outbox::new(Arc::clone(&targets)));
            node.core.tally =
                instruments.tally.then(|| Box::new(Tally::new(parameters.timing.banks)));
            node.core.cpu.timers.can_wrap = parameters.generation == 4;
            node
        };
        let jit_threshold =
            (options.engine == EngineKind::Jit).then_some(options.jit_threshold.get());
        Ok(Self {
            nodes: layout.chip().cores().enumerate().map(node).collect(),
            mesh: Mesh::new(machine, layout.chip(), &options.run)?,
            banks: vec![Banks::new(&parameters.timing); cores],
            engine: Engine::new(parameters.timing, jit_threshold, instruments),
            agenda: Agenda::new(cores),
            batches: Batches::new(cores, options.run.thread_count()),
            skipped_instructions: 0,
            longest_poll: 0,
            system: System::new(&options.dirs)?,
            now: 0,
            watches: Vec::new(),
            findings: Vec::new(),
            warned: BTreeSet::new(),
            new_warnings: Vec::new(),
            watchers: watchers.map(|watchers| Box::new(RefCell::new(watchers))),
            caller: Agent::Host,
            ending: None,
            external_writers: Writers::default(),
            layout,
            parameters,
            mapping,
            external,
        })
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

    /// Where in [`Board::memory_fd`] the byte at a global address lies. Each core's memory and
    /// the external memory start on a page.
    pub fn memory_offset(&self, address: u32) -> Option<u64> {
        let (node, offset) = match self.layout.place(address, 1)? {
            Place::Sram { node, offset } => (node, offset),
            Place::External => (self.nodes.len(), address - self.external.base),
            Place::Register { .. } => return None,
        };
        Some((node * node_stride(&self.layout)) as u64 + u64::from(offset))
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
    (2 * layout.local_bytes() as usize).next_multiple_of(PAGE_BYTES)
}
