//! Finds pairs of accesses that nothing orders.
//!
//! The method is FastTrack's (Flanagan and Freund, PLDI 2009), changed for chips that synchronise
//! with plain stores. Every store is a release, and a load that waits for it is the acquire. A write
//! may be *posted*: it then takes effect some time after it is issued, and only a later write on the
//! same route, once seen, shows that it has arrived. A cell remembers four unordered readers at most.

use std::ops::Range;

use rustc_hash::FxHashSet;

use super::{
    Actor, At, Site,
    order::{Order, Route, Signal, Stamp},
    shadow::{Cell, Extra, Mark, PAGE_BYTES, Shadow, pieces},
};

/// The fewest old clocks at which it is worth looking for those that nothing needs.
const MIN_SWEEP: usize = 4096;

/// What a load is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    /// It only wants the value.
    No,
    /// It waits for the value, and so comes after its writer.
    Flag,
}

/// Tells which loads wait. It is asked only about a load that would otherwise be in a conflict.
pub trait Waits {
    /// What `load`, of the bytes at `address`, is for.
    fn waits(&mut self, load: At, address: u32) -> Wait;
}

/// The same answer for every load.
impl Waits for Wait {
    fn waits(&mut self, _: At, _: u32) -> Wait {
        *self
    }
}

/// One side of a [`Conflict`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Touch {
    /// Who, when and where.
    pub at: At,
    /// Whether it is a write.
    pub writes: bool,
}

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
#[non_exhaustive]
pub struct Conflict {
    /// What is wrong.
    pub hazard: Hazard,
    /// The first byte that they share.
    pub address: u32,
    /// The earlier.
    pub first: Touch,
    /// The later.
    pub second: Touch,
}

/// A write that has been issued, and has yet to take effect.
#[derive(Clone, Copy, Debug)]
pub struct Posted {
    mark: Mark,
    route: Option<Route>,
}

impl Posted {
    /// The same write, on `route`.
    #[must_use]
    pub fn by_way_of(self, route: Option<Route>) -> Self {
        Self { route, ..self }
    }

    /// Who issued it, when and where.
    pub fn at(&self) -> At {
        self.mark.at()
    }
}

impl Mark {
    fn at(self) -> At {
        At { actor: self.stamp.actor(), cycle: self.stamp.cycle(), site: self.site }
    }

    fn is_access(self) -> bool {
        !self.stamp.is_nobody() && !self.stamp.has(Stamp::ECHO)
    }
}

/// Follows accesses and synchronisation, and collects the conflicts among them.
#[derive(Default)]
pub struct Detector {
    order: Order,
    shadow: Shadow,
    /// Who has waited on which address. That actor's other loads of it wait too.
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
    pub fn release(&self, actor: Actor) -> Signal {
        self.order.release(actor)
    }

    /// From now on `actor` comes after all that is in `signal`.
    pub fn acquire(&mut self, actor: Actor, signal: &Signal) {
        self.order.learn(actor).join(signal);
        if self.order.remembered > self.next_sweep.max(MIN_SWEEP) {
            let cells = || self.shadow.pages().flat_map(|page| &page.cells);
            self.order.forget_past(cells().map(|cell| cell.write.stamp));
            let cells: usize = self.shadow.pages().map(|page| page.cells.len()).sum();
            self.next_sweep = 2 * self.order.remembered + 4 * self.order.actors() + cells / 32;
        }
    }

    /// Adds to `signal` all that `actor` has done so far, without what it has come after.
    pub fn add_progress(&self, signal: &mut Signal, actor: Actor) {
        signal.see(self.order.latest(actor), None);
    }

    /// What is learnt by one who notices that `write` has arrived.
    pub fn arrival(&self, write: &Posted) -> Signal {
        self.order.signal_of(write.mark.stamp, write.route)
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

    /// The short way for a load of 1, 2, 4 or 8 aligned bytes that only its own actor has used
    /// lately. Gives a bit for each unwritten byte, or `None` if [`Self::read`] has to do it.
    #[inline(always)]
    pub fn try_load(&mut self, at: At, address: u32, size: u32) -> Option<u8> {
        let mark = self.mark(at);
        let (page, offset) = (self.shadow.existing(address)?, address % PAGE_BYTES);
        let (first, count) = ((offset >> page.shift) as usize, (size >> page.shift) as usize);
        let mut cells = page.cells.get_mut(first..first + count)?.iter_mut();
        let mut cell = cells.next()?;
        while cell.read.stamp.is_plainly_like(mark.stamp) {
            cell.read = mark;
            let Some(next) = cells.next() else {
                let bits = u32::from(page.unwritten[offset as usize / 8]) >> (offset % 8);
                return Some((bits & ((1 << size) - 1)) as u8);
            };
            cell = next;
        }
        None
    }

    /// The same for a store of a written value. If it gives false, [`Self::write`] has to do it.
    #[inline(always)]
    pub fn try_store(&mut self, at: At, address: u32, size: u32) -> bool {
        let mark = self.mark(at);
        let Some(page) = self.shadow.existing(address) else { return false };
        let offset = address % PAGE_BYTES;
        let (first, count) = ((offset >> page.shift) as usize, (size >> page.shift) as usize);
        let Some(cells) = page.cells.get_mut(first..first + count) else { return false };
        // All or nothing: the long way would meet a part that is done as a later write.
        let is_own = |other: Mark| other.stamp.is_plainly_like(mark.stamp);
        if !cells.iter().all(|cell| is_own(cell.write) && is_own(cell.read)) {
            return false;
        }
        for cell in cells {
            (cell.write, cell.read.stamp) = (mark, mark.stamp.with(Stamp::ECHO));
        }
        page.unwritten[offset as usize / 8] &= !((((1u32 << size) - 1) << (offset % 8)) as u8);
        count != 0
    }

    /// A read of any span. Says whether it waited, and so learnt of some write.
    pub fn read(&mut self, at: At, address: u32, len: u32, waits: &mut dyn Waits) -> bool {
        let issued = self.post(at, None);
        self.read_as(&issued, address, len, waits)
    }

    /// The same for a read that was issued earlier.
    pub fn read_as(
        &mut self,
        read: &Posted,
        address: u32,
        len: u32,
        waits: &mut dyn Waits,
    ) -> bool {
        let (mark, at, mut learnt) = (read.mark, read.at(), false);
        self.update(address, len, |this, address, mut cell, mut extra| {
            let (write, mut latest) = (cell.write, mark);
            if let Some(hazard) = this.hazard_after(write, extra.route, mark.stamp) {
                match this.wait_of(at, address, waits) {
                    Wait::No => {
                        this.conflict(hazard, address, (write, true), (mark, false));
                        latest.stamp = latest.stamp.with(Stamp::CAREFUL);
                    }
                    Wait::Flag => {
                        let signal = this.order.signal_of(write.stamp, extra.route);
                        this.acquire(at.actor, &signal);
                        (latest, learnt) = (this.mark(at), true);
                    }
                }
                // An actor that reads its own write back has seen it arrive, however it came to look.
                if write.stamp.actor() == at.actor {
                    this.order.learn(at.actor).see(write.stamp, extra.route);
                }
            }
            if cell.read.is_access() && !this.is_before(cell.read.stamp, latest.stamp) {
                let is_spare = |reader: &Mark| {
                    !reader.is_access()
                        || reader.stamp.actor() == cell.read.stamp.actor()
                        || this.is_before(reader.stamp, latest.stamp)
                };
                let readers = &mut extra.readers;
                let dropped = readers.iter().position(is_spare).unwrap_or(readers.len() - 1);
                readers[..=dropped].rotate_right(1);
                readers[0] = cell.read;
            }
            cell.read = latest;
            (cell, extra)
        });
        learnt
    }

    /// A write that takes effect at once. It leaves the span's bytes written.
    pub fn write(&mut self, at: At, address: u32, len: u32, waits: &mut dyn Waits) {
        let write = self.post(at, None);
        self.land(&write, address, len, waits);
    }

    /// Issues a write. With no route, all that comes after it may count on its having arrived.
    pub fn post(&mut self, at: At, route: Option<Route>) -> Posted {
        Posted { mark: self.mark(at), route }
    }

    /// An access that was issued in the cycle of `at`, though its actor may have gone on since.
    pub fn recall(&mut self, at: At) -> Posted {
        let stamp = self.order.stamp_exactly(at.actor, at.cycle);
        Posted { mark: Mark { stamp, site: at.site }, route: None }
    }

    /// Lets a write take effect.
    pub fn land(&mut self, write: &Posted, address: u32, len: u32, waits: &mut dyn Waits) {
        let Posted { mark, route } = *write;
        self.update(address, len, |this, address, cell, extra| {
            let same_way = route.is_some() && route == extra.route;
            let earlier_route = extra.route.filter(|_| !same_way);
            if let Some(hazard) = this.hazard_after(cell.write, earlier_route, mark.stamp) {
                this.met(hazard, address, (cell.write, true), mark);
            }
            for reader in extra.readers.into_iter().chain([cell.read]) {
                if reader.is_access()
                    && !this.is_before(reader.stamp, mark.stamp)
                    && this.wait_of(reader.at(), address, waits) == Wait::No
                {
                    this.met(Hazard::Race, address, (reader, false), mark);
                }
            }
            let echo = Stamp::ECHO | if route.is_some() { Stamp::CAREFUL } else { 0 };
            let read = Mark { stamp: mark.stamp.with(echo), ..mark };
            (Cell { write: mark, read }, Extra { route, ..Extra::default() })
        });
        self.set_unwritten(address, len, false);
    }

    /// A write that wipes a span: it meets the writes there, and then leaves no trace.
    pub fn erase(&mut self, write: &Posted, address: u32, len: u32) {
        for (base, bytes) in pieces(address, len) {
            if self.shadow.peek(base).is_some() {
                self.land(write, base + bytes.start, bytes.len() as u32, &mut Wait::Flag);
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

    /// Says whether a span's bytes hold values that nobody wrote.
    #[inline]
    pub fn set_unwritten(&mut self, address: u32, len: u32, unwritten: bool) {
        for (base, bytes) in pieces(address, len) {
            match self.shadow.existing(base) {
                Some(page) => page.set_unwritten(bytes, unwritten),
                None if unwritten => {}
                None => self.shadow.page(base).set_unwritten(bytes, false),
            }
        }
    }

    /// The offsets of a span's unwritten bytes.
    pub fn unwritten(&self, address: u32, len: u32) -> impl Iterator<Item = u32> {
        pieces(address, len).flat_map(move |(base, bytes)| {
            let page = self.shadow.peek(base);
            let groups = bytes.start as usize / 8..bytes.end.div_ceil(8) as usize;
            let all_written =
                page.is_some_and(|page| page.unwritten[groups].iter().all(|&b| b == 0));
            let bytes = if all_written { 0..0 } else { bytes };
            bytes
                .filter(move |&byte| page.is_none_or(|page| page.is_unwritten(byte)))
                .map(move |byte| base + byte - address)
        })
    }

    /// The last write to a byte.
    pub fn last_write(&self, address: u32) -> Option<At> {
        let page = self.shadow.peek(address)?;
        let write = page.cells[((address % PAGE_BYTES) >> page.shift) as usize].write;
        write.is_access().then(|| write.at())
    }

    /// The last byte of a span that has been written, and by what.
    pub fn highest_write(&self, address: u32, len: u32) -> Option<(u32, At)> {
        let written = self.cells(address, len).filter(|(_, cell)| cell.write.is_access());
        written.last().map(|(bytes, cell)| (bytes.end - 1, cell.write.at()))
    }

    /// The accesses to a span that are remembered, each with its address.
    pub fn accesses(&self, address: u32, len: u32) -> impl Iterator<Item = (u32, At)> {
        self.cells(address, len).flat_map(|(bytes, cell)| {
            let marks = [cell.write, cell.read].into_iter().filter(|mark| mark.is_access());
            marks.map(move |mark| (bytes.start, mark.at()))
        })
    }

    /// The cells that exist for a span, each with the part of the span that it covers.
    fn cells(&self, address: u32, len: u32) -> impl Iterator<Item = (Range<u32>, Cell)> {
        let pages = pieces(address, len)
            .filter_map(|(base, bytes)| Some((base, bytes, self.shadow.peek(base)?)));
        pages.flat_map(|(base, bytes, page)| {
            (bytes.start >> page.shift..=(bytes.end - 1) >> page.shift).map(move |index| {
                let (start, end) = (index << page.shift, (index + 1) << page.shift);
                (
                    base + start.max(bytes.start)..base + end.min(bytes.end),
                    page.cells[index as usize],
                )
            })
        })
    }

    #[inline(always)]
    fn mark(&mut self, at: At) -> Mark {
        Mark { stamp: self.order.stamp(at.actor, at.cycle), site: at.site }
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

    fn is_before(&self, first: Stamp, second: Stamp) -> bool {
        match first.actor() == second.actor() {
            true => first.tick() <= second.tick(),
            false => self.order.known_at(second).follows(first),
        }
    }

    /// What is wrong with making the access `next` after `write`.
    fn hazard_after(&self, write: Mark, route: Option<Route>, next: Stamp) -> Option<Hazard> {
        if !write.is_access() {
            return None;
        }
        if !self.is_before(write.stamp, next) {
            return Some(Hazard::Race);
        }
        let arrived = self.order.known_at(next).has_arrived(write.stamp, route?);
        (!arrived).then_some(Hazard::Unconfirmed)
    }

    fn wait_of(&mut self, load: At, address: u32, waits: &mut dyn Waits) -> Wait {
        match waits.waits(load, address) {
            Wait::No if self.flags.contains(&(address, load.actor)) => Wait::Flag,
            Wait::No => Wait::No,
            Wait::Flag => {
                self.flags.insert((address, load.actor));
                Wait::Flag
            }
        }
    }

    /// Records that `write` has landed on an access that it does not follow.
    fn met(&mut self, hazard: Hazard, address: u32, found: (Mark, bool), write: Mark) {
        match self.is_before(write.stamp, found.0.stamp) {
            true => self.conflict(Hazard::Overtaken, address, (write, true), found),
            false => self.conflict(hazard, address, found, (write, true)),
        }
    }

    fn conflict(&mut self, hazard: Hazard, address: u32, a: (Mark, bool), b: (Mark, bool)) {
        let [first, second] = [a, b].map(|(mark, writes)| Touch { at: mark.at(), writes });
        let conflict = Conflict { hazard, address, first, second };
        // A long span meets the same pair of instructions again and again.
        if self.conflicts.last().is_none_or(|last| last.key() != conflict.key()) {
            self.conflicts.push(conflict);
        }
    }
}

impl Conflict {
    /// What conflicts between the same two actors and places have in common.
    pub fn key(&self) -> (Hazard, [(Actor, Site); 2]) {
        (self.hazard, [self.first, self.second].map(|touch| (touch.at.actor, touch.at.site)))
    }
}
