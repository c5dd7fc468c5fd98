//! How much simulated time the host's calls take.
//!
//! Hosts race with the cores, and were written for the outcome on a Parallella, so calls take about
//! as long as they do there. Nothing depends on the wall clock, so every run charges the same.

use std::collections::HashMap;

/// Any one call. Assumed.
pub(crate) const CALL_MICROSECONDS: u64 = 1;
/// Resetting, clearing and loading one core. Fitted to the cycle count that the vendor's mutex
/// example of 2014 expects, most of which is the loading of 15 cores.
pub(crate) const LOAD_MICROSECONDS: u64 = 1500;
/// From the end of one host program to the first call of the next. Assumed.
pub(crate) const PROCESS_START_MICROSECONDS: u64 = 10_000;

/// The vendor's bandwidth test writes 14.62 MiB/s to a core, and 100.71 MiB/s to external memory.
/// Reads are assumed to match.
const CORE_BYTES_PER_MILLISECOND: u64 = 15_330;
const EXTERNAL_BYTES_PER_MILLISECOND: u64 = 105_602;

/// The time to move `bytes`, beyond that of the call.
pub(crate) fn transfer_microseconds(is_external: bool, bytes: u32) -> u64 {
    let rate =
        if is_external { EXTERNAL_BYTES_PER_MILLISECOND } else { CORE_BYTES_PER_MILLISECOND };
    1000 * u64::from(bytes) / rate
}

const MAX_POLL_MICROSECONDS: u64 = 5000;
const MAX_POLLED_ADDRESSES: usize = 1 << 14;

/// Counts the reads of each address since the host last did anything else.
///
/// A round trip to the host costs the simulator as much as thousands of instructions. So the n-th
/// read of one address takes n² times as long as the first, up to a limit: a tight loop then costs
/// few round trips, and still sees a change soon, compared with how long it has waited.
#[derive(Default)]
pub(crate) struct Polls {
    reads: HashMap<u32, u64>,
}

impl Polls {
    /// Counts a read, and returns how often that address has now been read.
    pub fn count(&mut self, address: u32) -> u64 {
        if self.reads.len() == MAX_POLLED_ADDRESSES {
            self.forget();
        }
        let reads = self.reads.entry(address).or_default();
        *reads += 1;
        *reads
    }

    pub fn forget(&mut self) {
        // Clearing a large table takes time even when it is empty.
        if !self.reads.is_empty() {
            self.reads = HashMap::new();
        }
    }

    pub fn microseconds(reads: u64) -> u64 {
        (CALL_MICROSECONDS * reads.saturating_mul(reads)).min(MAX_POLL_MICROSECONDS)
    }
}
