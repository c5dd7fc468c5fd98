//! Counts a core's accesses by the bank that they go to, and turns them into stalls and demands.
//!
//! An access adds one constant to one counter, which it finds from its entry in the address space's
//! table. A bank has several counters for each kind of access, so that translated accesses need not
//! wait for each other's sums. A quantum is short enough for no field of a counter to overflow.

use std::{cell::Cell, ops::Range};

use corefield_myriad::{
    Processor,
    compiled::{LINE_BYTES, Parameters},
};
use corefield_myriad_schedule::Core as Kind;

use crate::address_space::BANK_SHIFT;

const COUNTERS: usize = (1 << BANK_SHIFT) / size_of::<u64>();
/// CMX has 256 tiles at most. Before them comes a row for no memory, and after them DDR's.
const ROWS: usize = 258;
/// A tile's port has this width, and a narrower access takes all of it.
const PORT_BYTES: u64 = 8;

/// A bank's counters of accesses, by whether those take one word of a port or two. On a LEON, only
/// the loads that miss are counted.
const LOADS: [Range<usize>; 2] = [0..4, 4..8];
const STORES: [Range<usize>; 2] = [8..10, 10..12];
/// The bytes of spills and saved registers.
pub(super) const STACK: usize = 12;
/// The sum of the stalls that are too long for their field.
const LONG_STALLS: usize = 13;

/// The fields of a counter of accesses are their number, their bytes and their stalls.
const BYTES_SHIFT: u32 = 19;
const STALLS_SHIFT: u32 = 42;
const LONGEST_SHORT_STALL: u32 = 16;

/// A counter of a bank, and what to add to it.
pub(super) type Addition = (usize, u64);

/// What an access adds. `stall` is its cost outside the core's own slice, and `turn` is any number.
#[inline]
pub(super) fn additions(
    writes: bool,
    bytes: u32,
    stall: u32,
    turn: usize,
) -> impl Iterator<Item = Addition> {
    let counters =
        &(if writes { STORES } else { LOADS })[usize::from(u64::from(bytes) > PORT_BYTES)];
    let is_long = stall > LONGEST_SHORT_STALL;
    let short = if is_long { 0 } else { u64::from(stall) };
    let fields = 1 | u64::from(bytes) << BYTES_SHIFT | short << STALLS_SHIFT;
    let long = is_long.then_some((LONG_STALLS, u64::from(stall)));
    [(counters.start + turn % counters.len(), fields)].into_iter().chain(long)
}

/// What a miss in a LEON's cache adds.
pub(super) const MISS: Addition = (0, 1 | (LINE_BYTES as u64) << BYTES_SHIFT);

/// The bytes that reach memory, of those that spills move. A LEON's reloads hit its cache.
pub(super) fn stack_traffic(kind: Kind, bytes: u32) -> u64 {
    u64::from(if kind == Kind::Leon { bytes / 2 } else { bytes })
}

/// The cycles that an access to a bank adds to a core's schedule.
pub(super) struct Stalls {
    pub parameters: Parameters,
    pub kind: Kind,
    pub own_banks: Range<usize>,
    pub ddr_bank: usize,
}

impl Stalls {
    /// For so many `loads` (on a LEON, misses) and `stores`, whose own stalls add up to `far`.
    pub fn cycles(&self, bank: usize, loads: u64, stores: u64, far: u64) -> u64 {
        match (self.kind, bank == self.ddr_bank) {
            (Kind::Leon, true) => loads * self.parameters.ddr_miss,
            (Kind::Leon, false) => loads * self.parameters.cmx_miss,
            (Kind::Shave, true) => far + (loads + stores) * self.parameters.ddr_latency,
            (Kind::Shave, false) if self.own_banks.contains(&bank) => 0,
            (Kind::Shave, false) => far,
        }
    }
}

/// The bank of an entry in the address space's table.
pub(super) fn bank(entry: u16) -> usize {
    usize::from(entry >> BANK_SHIFT) - 1
}

/// A core's counters. An entry of the table, less its low bits, is the offset of its bank's row.
#[repr(transparent)]
pub(super) struct Traffic([[Cell<u64>; COUNTERS]; ROWS]);

impl Traffic {
    pub fn new() -> Self {
        Self([const { [const { Cell::new(0) }; COUNTERS] }; ROWS])
    }

    #[inline]
    pub fn add(&self, entry: u16, (counter, amount): Addition) {
        let counter = &self.0[usize::from(entry >> BANK_SHIFT)][counter];
        counter.set(counter.get().wrapping_add(amount));
    }

    /// Hands the chip all that has been counted. Gives the stalls, and whether there was a store.
    pub fn report(&self, stalls: &Stalls, processor: &mut Processor) -> (u64, bool) {
        let (mut cycles, mut has_stored) = (0, false);
        for (bank, row) in self.0[1..=stalls.ddr_bank + 1].iter().enumerate() {
            if row.iter().fold(0, |any, counter| any | counter.get()) == 0 {
                continue;
            }
            let row = row.each_ref().map(Cell::take);
            let sum = |counters: Range<usize>, field: Range<u32>| -> u64 {
                let mask = (1 << field.len()) - 1;
                row[counters].iter().map(|counter| counter >> field.start & mask).sum()
            };
            let [loads, stores] =
                [LOADS, STORES].map(|all| all.map(|them| sum(them, 0..BYTES_SHIFT)));
            let far = sum(0..STACK, STALLS_SHIFT..u64::BITS) + row[LONG_STALLS];
            cycles += stalls.cycles(bank, loads[0] + loads[1], stores[0] + stores[1], far);
            has_stored |= stores != [0; 2];
            if bank == stalls.ddr_bank {
                processor.ask_ddr(sum(0..STACK, BYTES_SHIFT..STALLS_SHIFT) + row[STACK]);
                continue;
            }
            let each_load =
                if stalls.kind == Kind::Leon { LINE_BYTES as u64 / PORT_BYTES } else { 1 };
            let words = each_load * loads[0] + stores[0] + 2 * (loads[1] + stores[1]);
            let words = words + row[STACK].div_ceil(PORT_BYTES);
            processor.ask_tile(bank, words.try_into().unwrap_or(u32::MAX));
        }
        (cycles, has_stored)
    }
}
