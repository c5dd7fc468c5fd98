//! How far a core runs ahead. This decides only the speed.

/// A slice costs about as much as running `SCALE * SCALE` cycles, and a rollback loses about one
/// slice. The best length is then `SCALE` times the root of the time between rollbacks, as long as
/// that is a small part of this time. On a large chip a slice costs more, since it finds nothing of
/// its tile in the host's cache.
const SCALE: u64 = 32;
const LARGE_SCALE: u64 = 128;
const LARGE_NODES: usize = 128;
/// The time between rollbacks that is assumed at first.
const FIRST_PERIOD: u64 = 1 << 12;
/// After the mesh has held a core up, this many of its stores must pass freely before it runs past
/// one again.
const CAUTIOUS_STORES: u32 = 16;

#[derive(Clone, Copy, Debug)]
pub(super) struct Window {
    last_rollback: u64,
    /// About the longest recent time between rollbacks. They come in bunches, and the slices of
    /// the calm between those are what counts.
    period: u64,
    cautious_stores: u32,
}

impl Default for Window {
    fn default() -> Self {
        Self { last_rollback: 0, period: FIRST_PERIOD, cautious_stores: 0 }
    }
}

impl Window {
    /// The length of a slice that starts at `cycle`.
    #[inline]
    pub fn cycles(&self, cycle: u64, nodes: usize) -> u64 {
        let calm = cycle.saturating_sub(self.last_rollback).max(self.period);
        let scale = if nodes < LARGE_NODES { SCALE } else { LARGE_SCALE };
        (scale << (calm | 1).ilog2().div_ceil(2)).min(SCALE + calm / 3)
    }

    pub fn rolled_back(&mut self, cycle: u64) {
        self.period = cycle.saturating_sub(self.last_rollback).max(self.period - self.period / 8);
        self.last_rollback = cycle;
    }

    /// Whether the core may run on past its stores to other cores.
    #[inline]
    pub fn posts(&self) -> bool {
        self.cautious_stores == 0
    }

    #[inline]
    pub fn stored(&mut self, held_up: bool) {
        self.cautious_stores =
            if held_up { CAUTIOUS_STORES } else { self.cautious_stores.saturating_sub(1) };
    }
}
