//! Conflicts at a bank between the mesh, the core and DMA, which is their order of priority.
//!
//! A core runs ahead of the board, so its accesses cannot be met cycle by cycle. Instead, after
//! every batch of other accesses, a copy of the core runs a few instructions to see what share of
//! each bank it takes. The core is charged the collisions to be expected with the mesh, and DMA gets
//! the cycles that both leave.

use super::{Board, mesh::TICKS, node::State};
use crate::{
    cpu::{pipeline::Timing, timers::Event},
    engine::{
        Cause, View,
        interpreter::{self, Flow, NearMemory},
    },
    layout::Place,
};

/// The accesses by the mesh and DMA between samples of the core.
const BATCH: u64 = 256;
/// The cycles of one sample.
const SAMPLE_CYCLES: u64 = 48;
/// Shares of a bank's cycles are counted in parts of this.
const WHOLE: u64 = 256;
/// DMA gets at least this share, since even a busy core leaves gaps.
const LEAST_SPARE: u64 = WHOLE / 16;
/// The window of a core that loses cycles to the mesh, so that samples show what it does meanwhile.
const CONTENDED_WINDOW: u64 = 128;

#[derive(Clone, Copy, Default)]
struct Bank {
    /// The mesh's accesses in this batch.
    incoming: u64,
    /// The core's loads and stores, and the bytes that it fetches, in the latest sample.
    accesses: u64,
    fetched: u64,
    /// The share that the core and the mesh took in the last batch.
    taken: u64,
    /// The tick from which DMA can have it.
    free: u64,
}

/// The banks of one node.
#[derive(Clone)]
pub(super) struct Banks {
    banks: Vec<Bank>,
    /// The accesses in this batch, and the cycle of its start.
    batch: u64,
    since: u64,
}

impl Banks {
    pub fn new(timing: &Timing) -> Self {
        let banks = vec![Bank::default(); timing.banks as usize];
        Self { banks, batch: 0, since: 0 }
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

impl Board {
    fn bank_at(&self, place: Place) -> Option<(usize, usize)> {
        let Place::Sram { node, offset } = place else { return None };
        Some((node, self.parameters.timing.bank(offset)? as usize))
    }

    /// Counts reads or writes that have come through the mesh, the last of them in cycle `time`.
    /// Call it before they take effect.
    #[inline]
    pub(super) fn count_incoming(&mut self, place: Place, items: u64, time: u64) {
        let Some((node, bank)) = self.bank_at(place) else { return };
        self.banks[node].banks[bank].incoming += items;
        self.add_to_batch(node, items, time);
    }

    /// Books a bank for DMA's reads, and returns the cycle by which they are done.
    pub(super) fn book_bank(&mut self, place: Place, items: u64) -> u64 {
        let Some((node, bank)) = self.bank_at(place) else { return self.now };
        self.add_to_batch(node, items, self.now);
        let bank = &mut self.banks[node].banks[bank];
        let spare = WHOLE.saturating_sub(bank.taken).max(LEAST_SPARE);
        bank.free = bank.free.max(self.now * TICKS) + items * TICKS * WHOLE / spare;
        bank.free / TICKS
    }

    /// Forgets the last sample, when the core has set off DMA and so is doing something else.
    pub(super) fn forget_bank_use(&mut self, node: usize) {
        self.banks[node].banks.iter_mut().for_each(|bank| bank.taken = 0);
    }

    #[inline]
    fn add_to_batch(&mut self, node: usize, items: u64, time: u64) {
        self.banks[node].batch += items;
        if self.banks[node].batch >= BATCH {
            self.end_batch(node, time.max(self.now));
        }
    }

    #[cold]
    fn end_batch(&mut self, node: usize, time: u64) {
        let cycles = self.sample(node);
        let Banks { banks, batch, since, .. } = &mut self.banks[node];
        let elapsed = time.saturating_sub(*since).max(1);
        (*batch, *since) = (*batch % BATCH, time.max(*since));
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
            *bank = Bank { taken, free, ..Bank::default() };
        }
        if to_data + to_fetch > 0 {
            let this = &mut self.nodes[node];
            let cpu = &mut this.core.cpu;
            let (pc, from) = (cpu.pc, cpu.cycle);
            cpu.count(Event::LoadConflict, to_data);
            cpu.count(Event::FetchConflict, to_fetch);
            cpu.cycle += to_data + to_fetch;
            this.last_active = cpu.cycle;
            this.pace.shorten(CONTENDED_WINDOW);
            self.account(node, pc, Cause::BankConflict, from, from + to_data + to_fetch);
            self.reschedule(node);
        }
    }

    /// Runs a copy of the core, and returns for how many cycles. That is 0 if the core is mostly
    /// waiting, and so has no use for its banks.
    fn sample(&mut self, node: usize) -> u64 {
        let (this, rules) = (&self.nodes[node], &mut self.engine.rules);
        let view = &this.core.view;
        if !matches!(this.state, State::Ready) || this.halt.is_some() || !view.outbox.is_empty() {
            return 0;
        }
        let mut cpu = this.core.cpu.clone();
        let mut sample = Sample { view, timing: &rules.timing, banks: &mut self.banks[node].banks };
        while cpu.cycle < this.core.cpu.cycle + SAMPLE_CYCLES {
            let Some(word) = view.near_code(cpu.pc).filter(|_| cpu.is_active() && cpu.pc % 2 == 0)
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
        cpu.cycle - this.core.cpu.cycle
    }
}
