//! The race detector. Its method is FastTrack's (Flanagan and Freund, PLDI 2009), extended to chips
//! that synchronise with plain stores, and whose writes take time to arrive.
//!
//! # What a race is
//!
//! *Happens-before* is the smallest transitive relation that holds each actor's own order, each
//! [release](Detector::release) before its [acquire](Detector::acquire), and each write before a
//! read that [polls](crate::polling) and sees it. Two accesses *conflict* if they share a byte and
//! one of them writes. A *race* is a conflict in which neither access happens before the other, and
//! neither is a poll.
//!
//! A write that is *posted* on a [`Route`] takes effect later. It is known to have arrived once an
//! actor has seen it or a later write on that route, or has passed a barrier. A conflicting access
//! that comes after the write, but not after such a proof, is an *ordering hazard*.
//!
//! # Why the detector finds them
//!
//! Accesses must be given in the order in which they take effect. An actor's vector clock grows only
//! along the edges above, so it holds a tick exactly if the access at that tick happens before the
//! actor's next. A pair is reported only if the clocks show no order, so every report is true.
//!
//! Shadow memory keeps only each byte's last write and the reads since then. That is enough to find
//! the first race on the byte. Until that race, every earlier write, and every earlier read that is
//! not a poll, happens before the last write. An access that follows the last write therefore
//! follows them all, and one that does not is reported. In the same way, a read may replace any
//! read that happens before it. The fast paths skip the comparison only where the same actor has
//! made it already, and clocks never go back. A test compares all this with plain vector clocks.
//!
//! # What it can miss
//!
//! - A later race on a byte that has had one, and any race on a path that the run did not take.
//! - A race with a read that was dropped, because four other unordered reads came after it, or
//!   because a poll that it happens before took its place.
//! - A race of a write that stays in flight while its actor acquires more than four times, since
//!   the write's clock may have been forgotten by then.

use rustc_hash::FxHashSet;

use super::{
    Actor, At, Location, Side,
    happens_before::{Epoch, HappensBefore, Route, VectorClock},
    shadow::{Cell, Entry, Extra, PAGE_BYTES, Shadow, pieces},
};

/// The fewest old clocks at which it is worth looking for those that nothing needs.
const MIN_SWEEP: usize = 4096;

/// Tells whether a load of an address [polls](crate::polling). The detector asks only about a load
/// that would otherwise be in a conflict.
type IsPoll<'a> = &'a mut dyn FnMut(At, u32) -> bool;

/// What is wrong with two accesses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Hazard {
    /// Nothing orders them.
    Race,
    /// The first is a posted write that was issued before the second, but need not have arrived.
    Unconfirmed,
    /// It had in fact not arrived.
    Overtaken,
}

/// Two accesses to one byte, at least one of them a write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Conflict {
    /// What is wrong.
    pub hazard: Hazard,
    /// The first byte that they share.
    pub address: u32,
    /// The earlier access and the later, each with whether it writes.
    pub accesses: [(At, bool); 2],
}

impl Conflict {
    /// What conflicts between the same two actors and places have in common.
    pub fn key(&self) -> (Hazard, [(Actor, Location); 2]) {
        (self.hazard, self.accesses.map(|(at, _)| (at.actor, at.location)))
    }

    /// The access that reads, if one does.
    pub fn read(&self) -> Option<At> {
        self.accesses.into_iter().find_map(|(at, writes)| (!writes).then_some(at))
    }

    /// The two sides of its report. `side` describes an access, given its verb.
    pub fn sides(&self, side: impl Fn(At, &str) -> Side) -> [Side; 2] {
        self.accesses.map(|(at, writes)| side(at, if writes { "writes" } else { "reads" }))
    }
}

/// A write that has been issued, and has yet to take effect.
#[derive(Clone, Copy, Debug)]
pub struct Posted {
    entry: Entry,
    route: Option<Route>,
}

impl Posted {
    /// The same write, on `route`.
    #[must_use]
    pub fn on_route(self, route: Option<Route>) -> Self {
        Self { route, ..self }
    }

    /// Who issued it, when and where.
    pub fn at(&self) -> At {
        self.entry.at()
    }
}

/// Follows accesses and synchronisation, and collects the conflicts among them.
#[derive(Default)]
pub struct Detector {
    order: HappensBefore,
    /// The history of each byte, and which bytes are unwritten.
    pub shadow: Shadow,
    /// Who has polled which address. That actor's other loads of it count as polls too.
    flags: FxHashSet<(u32, Actor)>,
    conflicts: Vec<Conflict>,
    next_sweep: usize,
}

impl Detector {
    /// A new actor, ordered with no other. It panics past 16,383 of them.
    pub fn actor(&mut self) -> Actor {
        self.order.add_actor()
    }

    /// All that `actor` has done or come after so far.
    pub fn release(&self, actor: Actor) -> VectorClock {
        self.order.release(actor)
    }

    /// From now on `actor` comes after all that is in `clock`.
    pub fn acquire(&mut self, actor: Actor, clock: &VectorClock) {
        self.order.clock_mut(actor).join(clock);
        if self.order.remembered > self.next_sweep.max(MIN_SWEEP) {
            let cells = || self.shadow.pages().flat_map(|page| &page.cells);
            self.order.forget_past(cells().map(|cell| cell.write.epoch));
            let cells: usize = self.shadow.pages().map(|page| page.cells.len()).sum();
            self.next_sweep = 2 * self.order.remembered + 4 * self.order.actors() + cells / 32;
        }
    }

    /// Adds to `clock` all that `actor` has done so far, without what it has come after.
    pub fn add_progress(&self, clock: &mut VectorClock, actor: Actor) {
        clock.see(self.order.latest(actor), None);
    }

    /// The clock that an actor acquires by noticing that `write` has arrived.
    pub fn arrival(&self, write: &Posted) -> VectorClock {
        self.order.clock_of(write.entry.epoch, write.route)
    }

    /// The conflicts found since the last call.
    pub fn take_conflicts(&mut self) -> Vec<Conflict> {
        std::mem::take(&mut self.conflicts)
    }

    /// Whether there are any to take.
    #[inline]
    pub fn has_conflicts(&self) -> bool {
        !self.conflicts.is_empty()
    }

    /// The fast path for a load of 1, 2, 4 or 8 aligned bytes that only its own actor has used
    /// lately. Gives a bit for each unwritten byte, or `None` if [`Self::read`] has to do it.
    #[inline(always)]
    pub fn try_load(&mut self, at: At, address: u32, size: u32) -> Option<u8> {
        let entry = self.entry(at);
        let (page, offset) = (self.shadow.existing(address)?, address % PAGE_BYTES);
        let (first, count) = ((offset >> page.shift) as usize, (size >> page.shift) as usize);
        let mut cells = page.cells.get_mut(first..first + count)?.iter_mut();
        let mut cell = cells.next()?;
        while cell.read.epoch.allows_fast_path(entry.epoch) {
            cell.read = entry;
            let Some(next) = cells.next() else {
                let bits = u32::from(page.unwritten[offset as usize / 8]) >> (offset % 8);
                return Some((bits & ((1 << size) - 1)) as u8);
            };
            cell = next;
        }
        None
    }

    /// The fast path for a store, which leaves its bytes written. Returns false if it cannot do it.
    #[inline(always)]
    pub fn try_store(&mut self, at: At, address: u32, size: u32) -> bool {
        let entry = self.entry(at);
        let Some(page) = self.shadow.existing(address) else { return false };
        let offset = address % PAGE_BYTES;
        let (first, count) = ((offset >> page.shift) as usize, (size >> page.shift) as usize);
        let Some(cells) = page.cells.get_mut(first..first + count) else { return false };
        // All or nothing: the slow path would take a part that is done for a later write.
        let is_own = |other: Entry| other.epoch.allows_fast_path(entry.epoch);
        if !cells.iter().all(|cell| is_own(cell.write) && is_own(cell.read)) {
            return false;
        }
        for cell in cells {
            (cell.write, cell.read.epoch) = (entry, entry.epoch.with(Epoch::NOT_A_READ));
        }
        page.unwritten[offset as usize / 8] &= !((((1u32 << size) - 1) << (offset % 8)) as u8);
        count != 0
    }

    /// A read of any span. Returns whether it polled, and so acquired some writer's clock.
    pub fn read(&mut self, at: At, address: u32, len: u32, is_poll: IsPoll) -> bool {
        let issued = self.post(at);
        self.read_posted(&issued, address, len, is_poll)
    }

    /// The same for a read that was issued earlier.
    pub fn read_posted(&mut self, read: &Posted, address: u32, len: u32, is_poll: IsPoll) -> bool {
        let (entry, at, mut acquired) = (read.entry, read.at(), false);
        self.update(address, len, |this, address, mut cell, mut extra| {
            let (write, mut latest) = (cell.write, entry);
            if let Some(hazard) = this.hazard_after(write, extra.route, entry.epoch) {
                if this.is_poll(at, address, is_poll) {
                    let clock = this.order.clock_of(write.epoch, extra.route);
                    this.acquire(at.actor, &clock);
                    (latest, acquired) = (this.entry(at), true);
                } else {
                    this.conflict(hazard, address, (write, true), (entry, false));
                    latest.epoch = latest.epoch.with(Epoch::SLOW_PATH);
                }
                // An actor that reads its own write back has seen it arrive, even with no poll.
                if write.epoch.actor() == at.actor {
                    this.order.clock_mut(at.actor).see(write.epoch, extra.route);
                }
            }
            if cell.read.is_access() && !this.is_before(cell.read.epoch, latest.epoch) {
                let is_spare = |reader: &Entry| {
                    !reader.is_access()
                        || reader.epoch.actor() == cell.read.epoch.actor()
                        || this.is_before(reader.epoch, latest.epoch)
                };
                let readers = &mut extra.readers;
                let dropped = readers.iter().position(is_spare).unwrap_or(readers.len() - 1);
                readers[..=dropped].rotate_right(1);
                readers[0] = cell.read;
            }
            cell.read = latest;
            (cell, extra)
        });
        acquired
    }

    /// A write that takes effect at once. The caller says what it leaves in the [`Shadow`].
    pub fn write(&mut self, at: At, address: u32, len: u32, is_poll: IsPoll) {
        let write = self.post(at);
        self.land(&write, address, len, is_poll);
    }

    /// Issues a write. Unless it is put on a route, all that follows it may count on its arrival.
    pub fn post(&mut self, at: At) -> Posted {
        Posted { entry: self.entry(at), route: None }
    }

    /// An access that was issued in the cycle of `at`, though its actor may have gone on since.
    pub fn post_earlier(&mut self, at: At) -> Posted {
        let epoch = self.order.epoch_exactly(at.actor, at.cycle);
        Posted { entry: Entry { epoch, location: at.location }, route: None }
    }

    /// Lets a write take effect.
    pub fn land(&mut self, write: &Posted, address: u32, len: u32, is_poll: IsPoll) {
        let Posted { entry, route } = *write;
        self.update(address, len, |this, address, cell, extra| {
            let same_way = route.is_some() && route == extra.route;
            let earlier_route = extra.route.filter(|_| !same_way);
            if let Some(hazard) = this.hazard_after(cell.write, earlier_route, entry.epoch) {
                this.write_conflict(hazard, address, (cell.write, true), entry);
            }
            for reader in extra.readers.into_iter().chain([cell.read]) {
                if reader.is_access()
                    && !this.is_before(reader.epoch, entry.epoch)
                    && !this.is_poll(reader.at(), address, is_poll)
                {
                    this.write_conflict(Hazard::Race, address, (reader, false), entry);
                }
            }
            let flags = Epoch::NOT_A_READ | if route.is_some() { Epoch::SLOW_PATH } else { 0 };
            let read = Entry { epoch: entry.epoch.with(flags), ..entry };
            (Cell { write: entry, read }, Extra { route, ..Extra::default() })
        });
    }

    /// A write that wipes a span. It conflicts with the writes there, and then leaves no history.
    pub fn erase(&mut self, write: &Posted, address: u32, len: u32) {
        for (base, bytes) in pieces(address, len) {
            if self.shadow.peek(base).is_some() {
                self.land(write, base + bytes.start, bytes.len() as u32, &mut |_, _| true);
            }
        }
        self.clear(address, len);
    }

    /// Forgets a span's history, and makes it unwritten.
    pub fn clear(&mut self, address: u32, len: u32) {
        self.shadow.clear(address, len);
        if !self.flags.is_empty() {
            self.flags.retain(|&(flag, _)| flag.wrapping_sub(address) >= len);
        }
    }

    #[inline(always)]
    fn entry(&mut self, at: At) -> Entry {
        Entry { epoch: self.order.epoch(at.actor, at.cycle), location: at.location }
    }

    /// Replaces each run of equal cells in a span with what `change` makes of it.
    fn update(
        &mut self,
        address: u32,
        len: u32,
        mut change: impl FnMut(&mut Self, u32, Cell, Extra) -> (Cell, Extra),
    ) {
        for (base, bytes) in pieces(address, len) {
            let mut cells = self.shadow.page(base).cells_of(&bytes);
            while !cells.is_empty() {
                let page = self.shadow.page(base);
                let (end, (cell, extra)) = (page.run_end(&cells), page.get(cells.start));
                let start = base + ((cells.start as u32) << page.shift);
                let (cell, extra) = change(self, start, cell, extra);
                self.shadow.page(base).set(cells.start..end, cell, extra);
                cells.start = end;
            }
        }
    }

    fn is_before(&self, first: Epoch, second: Epoch) -> bool {
        match first.actor() == second.actor() {
            true => first.tick() <= second.tick(),
            false => self.order.clock_at(second).follows(first),
        }
    }

    /// What is wrong with making the access `next` after `write`.
    fn hazard_after(&self, write: Entry, route: Option<Route>, next: Epoch) -> Option<Hazard> {
        if !write.is_access() {
            return None;
        }
        if !self.is_before(write.epoch, next) {
            return Some(Hazard::Race);
        }
        let arrived = self.order.clock_at(next).has_arrived(write.epoch, route?);
        (!arrived).then_some(Hazard::Unconfirmed)
    }

    fn is_poll(&mut self, load: At, address: u32, is_poll: IsPoll) -> bool {
        if is_poll(load, address) {
            self.flags.insert((address, load.actor));
            return true;
        }
        self.flags.contains(&(address, load.actor))
    }

    /// Records that `write` has landed on an access that it does not follow.
    fn write_conflict(&mut self, hazard: Hazard, address: u32, found: (Entry, bool), write: Entry) {
        match self.is_before(write.epoch, found.0.epoch) {
            true => self.conflict(Hazard::Overtaken, address, (write, true), found),
            false => self.conflict(hazard, address, found, (write, true)),
        }
    }

    fn conflict(&mut self, hazard: Hazard, address: u32, a: (Entry, bool), b: (Entry, bool)) {
        let accesses = [a, b].map(|(entry, writes)| (entry.at(), writes));
        let conflict = Conflict { hazard, address, accesses };
        // A long span meets the same pair of instructions again and again.
        if self.conflicts.last().is_none_or(|last| last.key() != conflict.key()) {
            self.conflicts.push(conflict);
        }
    }
}
