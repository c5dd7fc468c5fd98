//! Conflicts at a bank between the mesh, the core and DMA, which is their order of priority.
//!
//! The model is statistical. After every batch of accesses by the mesh and DMA, a copy of the core
//! runs a few instructions from that moment on, to see what share of each bank it takes. The core is
//! charged the collisions to be expected with the mesh, and DMA gets the cycles that both leave.

use super::{State, Tile, Wait};
use crate::{
    chip::network::TICKS,
    cpu::{pipeline::Timing, timers::Event},
    engine::{
        Cause, Rules, View,
        interpreter::{self, Flow, NearMemory},
    },
};

/// The accesses by the mesh and DMA between samples of the core.
const BATCH: u64 = 256;
/// A burst leaves this much room in a batch, for the items of the one before that have yet to land.
const ITEMS_IN_FLIGHT: u64 = 5;
/// The cycles of one sample.
const SAMPLE_CYCLES: u64 = 48;
/// Shares of a bank's cycles are counted in parts of this.
const WHOLE: u64 = 256;
/// DMA gets at least this share, since even a busy core leaves gaps.
const LEAST_SPARE: u64 = WHOLE / 16;

#[derive(Clone, Copy, Default)]
struct Bank {
    /// The mesh's accesses in this batch.
    incoming: u64,
    /// The core's loads and stores, and the bytes that it fetches, in the latest sample.
    accesses: u64,
    fetched: u64,
    /// The ticks by which a read by DMA takes longer than a cycle, given the share that the core
    /// and the mesh took in the last batch.
    delay: u64,
    /// The tick from which DMA can have it.
    free: u64,
}

/// The banks of one tile.
pub(in crate::chip) struct Banks {
    banks: Vec<Bank>,
    /// 2^40 over the bytes of a bank, rounded up, which divides any offset exactly.
    reciprocal: u64,
    bank_bytes: u32,
    /// The accesses in this batch, and the cycle of its start.
    batch: u64,
    since: u64,
}

impl Banks {
    pub fn new(timing: &Timing) -> Self {
        let banks = vec![Bank::default(); timing.banks as usize];
        Self {
            banks,
            reciprocal: (1u64 << 40).div_ceil(timing.bank_bytes.into()),
            bank_bytes: timing.bank_bytes,
            batch: 0,
            since: 0,
        }
    }

    #[inline]
    fn at(&mut self, offset: u32) -> Option<&mut Bank> {
        self.banks.get_mut(((u64::from(offset) * self.reciprocal) >> 40) as usize)
    }

    /// Counts an access that has come through the mesh. Returns whether a sample is due.
    #[inline]
    pub fn count_incoming(&mut self, offset: u32) -> bool {
        let Some(bank) = self.at(offset) else { return false };
        bank.incoming += 1;
        self.batch += 1;
        self.batch >= BATCH
    }

    /// Books a bank for a read by DMA in cycle `now`. Returns the cycle by which it is done, and
    /// whether a sample is due.
    #[inline(always)]
    pub fn book(&mut self, offset: u32, now: u64) -> (u64, bool) {
        let Some(bank) = self.at(offset) else { return (now, false) };
        bank.free = bank.free.max(now * TICKS) + TICKS + bank.delay;
        let done = bank.free / TICKS;
        self.batch += 1;
        (done, self.batch >= BATCH)
    }

    /// Whether a sample is due after the next access.
    #[inline(always)]
    pub fn ends_batch(&self) -> bool {
        self.batch + 1 >= BATCH
    }

    /// How many items of `size`, from `offset` on, a burst may have. They must lie in one bank, and
    /// not end the batch. If another burst `may_join` it in this tile, half the room is left.
    pub fn room_for_burst(&self, offset: u32, size: u32, may_join: bool) -> u32 {
        let room = BATCH.saturating_sub(self.batch + ITEMS_IN_FLIGHT) as u32 >> u32::from(may_join);
        room.min((self.bank_bytes - offset % self.bank_bytes) / size)
    }

    /// Counts the accesses that a burst may make, until they are released.
    pub fn reserve(&mut self, accesses: u32) {
        self.batch += u64::from(accesses);
    }

    pub fn release(&mut self, accesses: u32) {
        self.batch -= u64::from(accesses);
    }

    /// [`Banks::count_incoming`] for the `items` of a burst.
    pub fn count_burst(&mut self, offset: u32, items: u32) {
        if let Some(bank) = self.at(offset) {
            bank.incoming += u64::from(items);
            self.batch += u64::from(items);
        }
    }

    /// Forgets the last sample, when the core has set off DMA and so is doing something else.
    pub fn forget_use(&mut self) {
        self.banks.iter_mut().for_each(|bank| bank.delay = 0);
    }
}

/// Counts a core's accesses, and drops its stores.
struct Sample<'a> {
    view: &'a View,
    timing: &'a Timing,
    banks: &'a mut [Bank],
}

impl Sample<'_> {
    fn bank(&mut self, address: u32) -> Option<&mut Bank> {
        self.timing.bank(address).map(|bank| &mut self.banks[bank as usize])
    }
}

impl NearMemory for Sample<'_> {
    fn load(&mut self, address: u32, size: u8) -> Option<u64> {
        self.bank(address)?.accesses += 1;
        Some(self.view.near(address, size.into())?.load(address, size))
    }

    fn store(&mut self, address: u32, _size: u8, _value: u64) -> bool {
        if let Some(bank) = self.bank(address) {
            bank.accesses += 1;
        }
        true
    }
}

impl Tile {
    /// Ends a batch in cycle `now`, and holds the core up for its conflicts. It must be settled.
    pub fn sample_banks(&mut self, rules: &mut Rules, now: u64) -> Wait {
        let cycles = self.sample(rules);
        let Banks { banks, batch, since, .. } = &mut self.banks;
        let elapsed = (now - *since).max(1);
        (*batch, *since) = (0, now);
        let (mut to_data, mut to_fetch) = (0, 0);
        for bank in banks {
            let Bank { incoming, accesses, fetched, free, .. } = *bank;
            let share = |count: u64| (WHOLE * count).checked_div(cycles).unwrap_or(0);
            let (data, mesh) = (share(accesses), (WHOLE * incoming / elapsed).min(WHOLE));
            let taken = data + share(fetched) / 8 + mesh;
            // A load or store waits for every access that meets it. The fetch works ahead, and
            // falls behind only once the bank has no cycle left.
            to_data += incoming * data / WHOLE;
            if fetched > 0 {
                to_fetch += (taken.saturating_sub(WHOLE) * elapsed / WHOLE).min(incoming);
            }
            let spare = WHOLE.saturating_sub(taken).max(LEAST_SPARE);
            *bank = Bank { delay: TICKS * WHOLE / spare - TICKS, free, ..Bank::default() };
        }
        let cpu = &mut self.core.cpu;
        let from = cpu.cycle;
        if to_data + to_fetch > 0 {
            cpu.count(Event::LoadConflict, to_data);
            cpu.count(Event::FetchConflict, to_fetch);
            cpu.cycle += to_data + to_fetch;
            self.last_active = cpu.cycle;
        }
        Wait { pc: cpu.pc, cause: Cause::BankConflict, from, to: cpu.cycle }
    }

    /// Runs a copy of the core, and returns for how many cycles. That is 0 if the core is mostly
    /// waiting, and so has no use for its banks.
    fn sample(&mut self, rules: &mut Rules) -> u64 {
        let view = &self.core.view;
        if !matches!(self.state, State::Ready) || self.halt.is_some() {
            return 0;
        }
        let mut cpu = self.core.cpu;
        let mut sample = Sample { view, timing: &rules.timing, banks: &mut self.banks.banks };
        while cpu.cycle < self.core.cpu.cycle + SAMPLE_CYCLES {
            let Some(word) =
                view.near_code(cpu.pc).filter(|_| cpu.is_active() && cpu.pc.is_multiple_of(2))
            else {
                return 0;
            };
            let insn = rules.decoder.decode(word);
            if let Some(bank) = sample.bank(cpu.pc) {
                bank.fetched += u64::from(insn.len);
            }
            if let Flow::Request(_) =
                interpreter::execute(&mut cpu, insn, &mut sample, &rules.timing)
            {
                return 0;
            }
        }
        cpu.cycle - self.core.cpu.cycle
    }
}
