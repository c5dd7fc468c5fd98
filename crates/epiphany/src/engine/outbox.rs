//! Stores through the mesh that a core has made while running ahead.
//!
//! Each waits here until its time is the earliest on the board, so a rollback never has to take a
//! message back. The core goes on as if the mesh will take the store at once. If it does not, the
//! core is rolled back to that store.

use std::sync::Arc;

use super::Limits;
use crate::{Layout, cpu::Cpu, layout::OFFSET_MASK};

#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub(crate) struct Posted {
    /// The core's clock after the instruction, which is when the store sets out.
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

pub(crate) struct Outbox {
    pub(super) targets: Arc<Targets>,
    /// Those from index `first` on are waiting.
    pub(super) stores: Vec<Posted>,
    first: usize,
    /// How many stores have ever been sent.
    sent: u64,
    /// In the present run of the core: the length to which `stores` may grow, and the cycle
    /// before which they must set out.
    capacity: usize,
    deadline: u64,
}

impl Outbox {
    pub fn new(targets: Arc<Targets>) -> Self {
        Self { targets, stores: Vec::new(), first: 0, sent: 0, capacity: 0, deadline: 0 }
    }

    #[inline]
    pub(super) fn open(&mut self, limits: Limits) {
        (self.capacity, self.deadline) = (self.stores.len() + limits.posts, limits.hard);
    }

    /// How many more stores `cpu` may post.
    #[inline]
    pub(super) fn room(&self, cpu: &Cpu) -> usize {
        if cpu.control_mode() == 0 { self.capacity - self.stores.len() } else { 0 }
    }

    /// Takes the store of the instruction at `pc`, if it is a plain one to a core's memory.
    #[inline]
    pub(super) fn post(&mut self, cpu: &Cpu, pc: u32, address: u32, size: u8, value: u64) -> bool {
        let id = address >> 20;
        let taken = address & OFFSET_MASK < self.targets[id as usize]
            && self.room(cpu) > 0
            && cpu.cycle < self.deadline;
        if taken {
            self.stores.push(Posted { cycle: cpu.cycle, value, address, pc, size: size.into() });
        }
        taken
    }

    /// The store that leaves next.
    #[inline]
    pub fn next(&self) -> Option<&Posted> {
        self.stores.get(self.first)
    }

    /// The places that are in use.
    #[inline]
    pub fn used(&self) -> usize {
        self.stores.len()
    }

    #[inline]
    pub fn sent(&self) -> u64 {
        self.sent
    }

    /// How many stores have been sent or are waiting.
    #[inline]
    pub fn posted(&self) -> u64 {
        self.sent + (self.stores.len() - self.first) as u64
    }

    /// Drops the next store, which has been sent.
    #[inline]
    pub fn pop(&mut self) {
        (self.first, self.sent) = (self.first + 1, self.sent + 1);
        if self.first == self.stores.len() {
            self.clear();
        }
    }

    /// Drops the stores that are waiting.
    #[inline]
    pub fn clear(&mut self) {
        self.stores.clear();
        self.first = 0;
    }
}
