//! Who last wrote into a memory from outside, for the report of a deadlock.

use super::Board;
use crate::{layout::Place, watch::Origin};

/// How many runs of consecutive writes are remembered for each memory.
const REMEMBERED: usize = 32;

/// A run of consecutive writes by one agent.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Written {
    pub address: u32,
    pub len: u32,
    /// The last of them, and when it landed.
    pub by: Origin,
    pub landed: u64,
}

#[derive(Default)]
pub(super) struct Writers {
    /// Each with whether all of its bytes were written, and not just some.
    ring: Vec<(Written, bool)>,
    count: usize,
}

impl Writers {
    #[inline]
    pub fn note(&mut self, new: Written) {
        if let Some((last, true)) = self.ring.get_mut(self.count.wrapping_sub(1) % REMEMBERED)
            && last.by.agent == new.by.agent
            && last.address.wrapping_add(last.len) == new.address
            && new.len > 4
        {
            *last = Written { address: last.address, len: last.len + new.len, ..new };
            return;
        }
        self.push((new, true));
    }

    /// Notes that some of these bytes were written.
    pub fn note_scattered(&mut self, new: Written) {
        self.push((new, false));
    }

    #[inline]
    fn push(&mut self, new: (Written, bool)) {
        match self.ring.get_mut(self.count % REMEMBERED) {
            Some(oldest) => *oldest = new,
            None => self.ring.push(new),
        }
        self.count += 1;
    }
}

impl Board {
    /// The last write to a global address that came through the mesh or from the host. Failing
    /// that, whether it is certain that there was none.
    pub(crate) fn last_write(&self, address: u32) -> Result<Written, bool> {
        let writers = match self.layout.place(address, 1) {
            Some(Place::Sram { node, .. }) => &self.nodes[node].writers,
            _ => &self.external_writers,
        };
        let (newer, older) = writers.ring.split_at(writers.count % REMEMBERED);
        let mut newest_first = newer.iter().rev().chain(older.iter().rev());
        match newest_first.find(|(write, _)| address.wrapping_sub(write.address) < write.len) {
            Some(&(write, whole)) => whole.then_some(write).ok_or(false),
            None => Err(writers.count <= REMEMBERED),
        }
    }
}
