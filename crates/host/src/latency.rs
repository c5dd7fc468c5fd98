//! How much simulated time the host's calls take, in nanoseconds.
//!
//! Hosts race with the cores, and were written for the outcome on a Parallella, so calls take about
//! as long as they do there. Nothing depends on the wall clock, so every run charges the same.

/// Any one call, and one turn of a loop that polls through a pointer. Assumed.
pub(crate) const CALL: u64 = 1000;
/// From starting a core until the host next reads anything. Assumed: on a board, the first call of
/// a function goes through the dynamic linker, with cold caches.
pub(crate) const START: u64 = 20_000;
/// Resetting, clearing and loading one core. Fitted to the cycle count that the vendor's mutex
/// example of 2014 expects, most of which is the loading of 15 cores.
pub(crate) const LOAD: u64 = 1_500_000;
/// From the end of one host program to the first call of the next. Assumed.
pub(crate) const PROCESS_START: u64 = 10_000_000;

/// 31 MiB/s to a core, where the vendor's bandwidth test of 2019 demands 30 of a board, and the
/// 100.71 MiB/s that it printed for external memory. Reads are assumed to match.
pub(crate) const BYTES_PER_MILLISECOND: [u32; 2] = [32_506, 105_602];

/// The time to move `bytes`, beyond that of the call, in whole microseconds. The library reckons
/// its copies in the same way.
pub(crate) fn transfer(is_external: bool, bytes: u32) -> u64 {
    1000 * u64::from(bytes) / u64::from(BYTES_PER_MILLISECOND[usize::from(is_external)]) * 1000
}
