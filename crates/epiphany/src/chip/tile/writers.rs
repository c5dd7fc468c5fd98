//! Who last wrote into a memory from outside, for the report of a deadlock.

use crate::observers::Origin;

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
pub(in crate::chip) struct Writers {
    ring: Vec<Written>,
    count: usize,
}

impl Writers {
    #[inline(always)]
    pub fn note(&mut self, new: Written) {
        if new.len > 4
            && let Some(last) = self.ring.get_mut(self.count.wrapping_sub(1) % REMEMBERED)
            && last.by.agent == new.by.agent
            && last.address.wrapping_add(last.len) == new.address
        {
            *last = Written { address: last.address, len: last.len + new.len, ..new };
            return;
        }
        match self.ring.get_mut(self.count % REMEMBERED) {
            Some(oldest) => *oldest = new,
            None => self.ring.push(new),
        }
        self.count += 1;
    }

    /// The last write to a global address. Failing that, whether it is certain that there was none.
    pub fn last_write(&self, address: u32) -> Result<Written, bool> {
        let (newer, older) = self.ring.split_at(self.count % REMEMBERED);
        let mut newest_first = newer.iter().rev().chain(older.iter().rev());
        let last = newest_first.find(|write| address.wrapping_sub(write.address) < write.len);
        last.copied().ok_or(self.count <= REMEMBERED)
    }
}
