//! Sending the stores that a core has run on past, and writes that land before or after their time.

use super::{
    Board,
    mesh::{Flight, Gate, Sender},
    node::State,
    pace::FIRST_WINDOW,
    spin::Footprint,
    transaction::{Data, Tag, Transaction},
    writers::Written,
};
use crate::{
    engine::{Cause, Posted},
    layout::{OFFSET_MASK, Place},
    memory::mark,
    watch::{Agent, Event, Origin},
};

/// A train is at least this many stores, and at most this many, within this many cycles.
const SHORTEST_TRAIN: usize = 8;
const LONGEST_TRAIN: usize = 64;
const TRAIN_CYCLES: u64 = 512;
/// The most cores that one train goes to.
const MAX_DESTINATIONS: usize = 4;
/// The most cycles by which a write of a stream lands early at a core that is executing.
const EARLY_CYCLES: u64 = 64;
/// The cycles over which a core is tried, to see whether it reads what was written late.
const LOOK_CYCLES: u64 = 96;

/// Which writes a core could tell from writes that land now. That leaves out a core that reads one
/// early without waiting for it, which is a race.
#[derive(Clone, Copy, Default)]
struct Sight {
    /// Those that touch this, and those that arrive after this cycle.
    footprint: Footprint,
    after: u64,
}

/// The part of a train that goes to one core.
#[derive(Clone, Copy, Default)]
struct Wagons {
    id: u32,
    node: usize,
    /// The lowest and the highest address of a store, and the first one's size.
    lowest: u32,
    highest: u32,
    size: u8,
    sight: Sight,
    /// Stores not yet dealt with, and those that have landed at once.
    left: u64,
    landed: u64,
    /// When the last of those would really arrive.
    last_landed: u64,
    /// When the last arrives if all go back to back, and the cycles that one takes by itself.
    arrival: u64,
    journey: u64,
    /// Whether one is in the inbox, so that the rest must follow it there.
    queued: bool,
    /// Whether one has landed on translated code.
    hit_code: bool,
}

type Train = [Wagons; MAX_DESTINATIONS];

impl Board {
    /// Sends the next of a core's posted stores, which is due at `time`.
    pub(super) fn send_posted(&mut self, node: usize, time: u64) {
        let (mut wagons, stores) =
            ([Wagons::default(); MAX_DESTINATIONS], self.nodes[node].core.view.outbox.waiting());
        let first = stores[0];
        let length = match stores.len() {
            SHORTEST_TRAIN.. if self.mesh.allows_early_writes() => form_train(stores, &mut wagons),
            _ => 1,
        };
        let (length, last, held) = if length >= SHORTEST_TRAIN {
            (length, stores[length - 1], self.send_train(node, time, length, &mut wagons))
        } else {
            let data = Data::item(first.size as u8, first.value);
            let sent =
                self.send_write(node, time, first.address, data, Tag::Store, origin(node, &first));
            (1, first, sent.map_or(0, |sent| sent - time))
        };
        let (due, this) = (time + (last.cycle - first.cycle), &mut self.nodes[node]);
        this.core.view.outbox.advance(length, held);
        if held > 0 {
            this.core.cpu.cycle += held;
            this.last_active = this.core.cpu.cycle;
            self.account(node, last.pc, Cause::MeshFull, due, due + held);
        }
    }

    /// Books the mesh once for all the stores to each core. The last of them, which may be a flag,
    /// lands at its own time; the others land now wherever their core cannot tell. Returns the
    /// cycles for which the sender is held up.
    fn send_train(&mut self, node: usize, time: u64, length: usize, wagons: &mut Train) -> u64 {
        let mut free = time;
        let delay = time - self.nodes[node].core.view.outbox.waiting()[0].cycle;
        for wagon in wagons.iter_mut().take_while(|wagon| wagon.left > 0) {
            wagon.node = self.layout.node(wagon.id).expect("only stores to cores are posted");
            let flight = Flight {
                sender: Sender::Train,
                from: node,
                to: wagon.node,
                time,
                items: wagon.left,
                size: wagon.size,
            };
            let passage = self.mesh.write(flight);
            (wagon.arrival, wagon.journey) =
                (passage.arrival, self.mesh.quiet_write(node, wagon.node));
            free = free.max(passage.sent);
            wagon.queued = !self.clear_inbox_of(wagon.node, node);
            wagon.sight = self.sight(wagon.node);
        }
        let mut queued = [(0, 0); LONGEST_TRAIN];
        let mut gate = self.mesh.gate(node, delay);
        let count = match self.watchers {
            None => self.unload::<false>(node, length, wagons, &mut gate, &mut queued),
            Some(_) => self.unload::<true>(node, length, wagons, &mut gate, &mut queued),
        };
        let (made, held) = (gate.made, gate.delay - delay);
        self.mesh.close_gate(node, gate);
        for &(index, arrival) in &queued[..count] {
            let store = self.nodes[node].core.view.outbox.waiting()[index];
            let other = wagon_of(wagons, &store).node;
            let place = Place::Sram { node: other, offset: store.address & OFFSET_MASK };
            let (data, by) = (Data::item(store.size as u8, store.value), origin(node, &store));
            self.post(other, arrival, Transaction::Write { place, data, tag: Tag::Store, by });
        }
        for wagon in wagons.iter().filter(|wagon| wagon.landed > 0) {
            let Wagons { node: other, lowest: address, highest, landed, .. } = *wagon;
            let (len, by) = (highest - address + 8, self.origin(Agent::Core(node as u16)));
            let written = Written { address, len, by, landed: self.now };
            self.nodes[other].writers.note_scattered(written);
            self.nodes[other].core.view.code_changed |= wagon.hit_code;
            let place = Place::Sram { node: other, offset: address & OFFSET_MASK };
            self.count_incoming(place, landed, wagon.last_landed);
        }
        held + free.saturating_sub(made)
    }

    /// Times a train's stores, and lands those that may land now. Gives the number of the others,
    /// whose indices and arrivals it leaves in `queued`.
    #[inline(never)]
    fn unload<const WATCHED: bool>(
        &self,
        node: usize,
        length: usize,
        wagons: &mut Train,
        gate: &mut Gate,
        queued: &mut [(usize, u64)],
    ) -> usize {
        let mut count = 0;
        for (index, store) in
            self.nodes[node].core.view.outbox.waiting()[..length].iter().enumerate()
        {
            let wagon = wagon_of(wagons, store);
            wagon.left -= 1;
            let arrival = (gate.pass(store.cycle) + wagon.journey).max(wagon.arrival - wagon.left);
            let (address, offset, size) =
                (store.address, store.address & OFFSET_MASK, store.size as u8);
            if WATCHED {
                self.emit(Event::Sent { by: origin(node, store), address, len: size.into() });
            }
            let (Sight { footprint, after }, ram) =
                (wagon.sight, &self.nodes[wagon.node].core.view.local);
            // Only the JIT sets the mark on code, so that must not change the schedule.
            let marks = ram.item_marks(offset, size);
            if wagon.queued
                || wagon.left == 0
                || arrival > after
                || footprint.holds(offset)
                || marks & !mark::CODE != 0
            {
                (wagon.queued, queued[count]) = (true, (index, arrival));
                count += 1;
                continue;
            }
            if WATCHED {
                let bytes = &store.value.to_le_bytes()[..size.into()];
                self.emit(Event::Write { by: origin(node, store), address, bytes });
            }
            ram.store(offset, size, store.value);
            wagon.hit_code |= marks != 0;
            (wagon.landed, wagon.last_landed) = (wagon.landed + 1, arrival);
        }
        count
    }

    #[inline]
    fn sight(&self, node: usize) -> Sight {
        let (this, blind) = (&self.nodes[node], Sight { after: u64::MAX, ..Sight::default() });
        match &this.state {
            State::Parked(spin) => Sight { footprint: spin.footprint, ..blind },
            _ if this.halt.is_some() || !this.core.cpu.is_active() => blind,
            _ => Sight { after: this.core.cpu.cycle + EARLY_CYCLES, ..blind },
        }
    }

    /// Whether `len` bytes from the middle of a transfer by node `from` may land at once.
    pub(super) fn takes_burst(
        &mut self,
        node: usize,
        from: usize,
        offset: u32,
        len: usize,
    ) -> bool {
        self.mesh.allows_early_writes()
            && self.clear_inbox_of(node, from)
            && !self.sight(node).footprint.touches(offset, len)
            && self.nodes[node].core.view.local.marks(offset, len) & !mark::CODE == 0
    }

    /// Lands the plain writes from node `from` at the front of an inbox. Returns whether no other
    /// write from there is left in it.
    fn clear_inbox_of(&mut self, node: usize, from: usize) -> bool {
        let is_from = |by: &Origin| matches!(by.agent, Agent::Core(sender) | Agent::Dma(sender, _) if usize::from(sender) == from);
        while let Some((
            arrival,
            Transaction::Write {
                place: Place::Sram { offset, .. },
                data,
                tag: Tag::Store | Tag::Dma,
                by,
            },
        )) = self.nodes[node].inbox.front()
            && is_from(by)
            && let Sight { footprint, after } = self.sight(node)
            && *arrival <= after
            && !footprint.touches(*offset, data.bytes().len())
        {
            self.land_front(node);
        }
        !self.nodes[node].inbox.iter().any(
            |(_, transaction)| matches!(transaction, Transaction::Write { by, .. } if is_from(by)),
        )
    }

    /// Lands the plain writes that are about to reach a cruising core. It would otherwise stop for
    /// each write of a stream, and never get ahead of it.
    #[inline]
    pub(super) fn land_early(&mut self, node: usize) {
        while let Some((
            arrival,
            Transaction::Write { place: Place::Sram { .. }, tag: Tag::Store | Tag::Dma, .. },
        )) = self.nodes[node].inbox.front()
            && *arrival <= self.nodes[node].core.cpu.cycle + EARLY_CYCLES
            && self.mesh.allows_early_writes()
        {
            self.land_front(node);
        }
    }

    fn land_front(&mut self, node: usize) {
        if let Some((arrival, transaction)) = self.nodes[node].inbox.pop_front() {
            self.deliver(node, arrival, transaction);
            self.reschedule(node);
        }
    }

    /// Shortens the window of a core that has run past `time`, if `transaction` suffers from that.
    #[inline]
    pub(super) fn note_lateness(&mut self, node: usize, time: u64, transaction: &Transaction) {
        let this = &mut self.nodes[node];
        let cycle = this.core.cpu.cycle;
        if cycle <= time {
            return;
        }
        match *transaction {
            Transaction::Write {
                place: Place::Sram { offset, .. }, data, tag: Tag::Store, ..
            } => {
                let works = matches!(this.state, State::Ready) && this.halt.is_none();
                if works
                    && this.pace.looks_into_late_write()
                    && self.would_read(node, offset, data.size, LOOK_CYCLES)
                {
                    self.nodes[node].pace.harmed(cycle, 1);
                    self.nodes[node].prober = Default::default();
                }
            }
            // The reader may see what the core has yet to write.
            Transaction::Load { test_set: None, .. } if cycle > time + FIRST_WINDOW => {
                this.pace.harmed(cycle, FIRST_WINDOW)
            }
            // Bulk data is not waited for by the cycle.
            Transaction::Write { tag: Tag::Dma, .. }
            | Transaction::Copy { .. }
            | Transaction::Load { .. }
            | Transaction::Reply(_) => {}
            Transaction::Write { .. } | Transaction::Interrupt(_) | Transaction::Halt
                if cycle > time + 8 =>
            {
                this.pace.harmed(cycle, 1)
            }
            _ => {}
        }
    }
}

fn origin(node: usize, store: &Posted) -> Origin {
    Origin { agent: Agent::Core(node as u16), pc: store.pc, cycle: store.cycle }
}

#[inline(always)]
fn wagon_of<'a>(wagons: &'a mut Train, store: &Posted) -> &'a mut Wagons {
    wagons.iter_mut().find(|wagon| wagon.id == store.address >> 20).expect("a store has a wagon")
}

/// Counts the first of `stores` into `wagons`, and returns how many fit in one train.
fn form_train(stores: &[Posted], wagons: &mut Train) -> usize {
    let end = stores[0].cycle + TRAIN_CYCLES;
    let mut fits = |store: &Posted| {
        let id = store.address >> 20;
        let Some(wagon) = wagons.iter_mut().find(|wagon| wagon.id == id || wagon.left == 0) else {
            return false;
        };
        if wagon.left == 0 {
            (wagon.id, wagon.lowest, wagon.size) = (id, store.address, store.size as u8);
        }
        wagon.lowest = wagon.lowest.min(store.address);
        wagon.highest = wagon.highest.max(store.address);
        wagon.left += 1;
        true
    };
    stores.iter().take(LONGEST_TRAIN).take_while(|store| store.cycle < end && fits(store)).count()
}
