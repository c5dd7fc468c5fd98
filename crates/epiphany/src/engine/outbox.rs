//! Stores to other cores that a core has made while running ahead of the board.
//!
//! The board sends each when its time comes. If the mesh then holds the core up, all that the core
//! did afterwards simply happened that much later. Only the timers could tell, so a core does not
//! touch them until its outbox is empty.

use std::sync::Arc;

use crate::{Layout, cpu::Cpu, layout::OFFSET_MASK};

/// The most stores that wait. The next one stops the core.
const CAPACITY: usize = 256;

#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub(crate) struct Posted {
    pub cycle: u64,
    pub value: u64,
    pub address: u32,
    pub pc: u32,
    pub size: u32,
}

/// For each core id, the bytes of memory that a posted store may reach there.
pub(crate) type Targets = [u32; 1 << 12];

pub(crate) fn targets(layout: &Layout) -> Arc<Targets> {
    let bytes = |id| layout.node(id as u32).map_or(0, |_| layout.local_bytes());
    Arc::new(std::array::from_fn(bytes))
}

#[derive(Clone)]
pub(crate) struct Outbox {
    pub(super) targets: Arc<Targets>,
    /// Whether stores may be posted in this turn.
    pub(super) open: bool,
    pub(super) stores: Vec<Posted>,
    sent: usize,
    /// Cycles for which the mesh has held the core up since it made them.
    delay: u64,
}

impl Outbox {
    pub fn new(targets: Arc<Targets>) -> Self {
        Self { targets, open: false, stores: Vec::new(), sent: 0, delay: 0 }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.stores.is_empty()
    }

    /// How many more stores `cpu` may post.
    #[inline]
    pub(super) fn room(&self, cpu: &Cpu) -> usize {
        let plain = cpu.control_mode() == 0 && !cpu.timers_watch_instructions();
        if plain && self.open { CAPACITY - self.stores.len() } else { 0 }
    }

    /// Takes the store of the instruction at `pc`, if it is a plain one to another core's memory.
    #[inline]
    pub(super) fn post(&mut self, cpu: &Cpu, pc: u32, address: u32, size: u8, value: u64) -> bool {
        let id = address >> 20;
        let taken =
            id != cpu.id && address & OFFSET_MASK < self.targets[id as usize] && self.room(cpu) > 0;
        if taken {
            self.stores.push(Posted { cycle: cpu.cycle, value, address, pc, size: size.into() });
        }
        taken
    }

    /// When the next store leaves.
    #[inline]
    pub fn time(&self) -> Option<u64> {
        self.stores.get(self.sent).map(|store| store.cycle + self.delay)
    }

    #[inline]
    pub fn waiting(&self) -> &[Posted] {
        &self.stores[self.sent..]
    }

    /// Drops the first `count` stores, which have held the core up for `held` cycles.
    #[inline]
    pub fn advance(&mut self, count: usize, held: u64) {
        (self.sent, self.delay) = (self.sent + count, self.delay + held);
        if self.sent == self.stores.len() {
            self.clear();
        }
    }

    pub fn clear(&mut self) {
        self.stores.clear();
        (self.sent, self.delay) = (0, 0);
    }
}
