//! What orders one actor after another: tasks, transfers, mutexes and mailboxes.
//!
//! Each transfer under way is an actor of its own, since transfers may end in any order. A core uses
//! such an actor again once it has waited for it, which adds no order that was not there.

use std::collections::VecDeque;

use corefield_observe::check::{At, Use, VectorClock, WRITTEN};

use super::{Checker, SyncObject};
use crate::{
    dma::{Descriptor, End, Rows},
    engine::Wait,
};

/// Beyond this many transfers that it has not waited for, a core's count as ending in order.
const MOST_UNAWAITED: usize = 128;

impl Wait {
    /// What a core acquires when this wait is over. The engine signals for mailboxes itself.
    pub(crate) fn acquires(self) -> Option<SyncObject> {
        match self {
            Self::Task(task, _) => Some(SyncObject::Task(task)),
            Self::Lock(mutex) => Some(SyncObject::Mutex(mutex)),
            Self::Transfer(ticket) => Some(SyncObject::Transfer(ticket)),
            _ => None,
        }
    }
}

impl Checker {
    fn releases_of(&mut self, object: SyncObject) -> &mut VecDeque<VectorClock> {
        let free = if let SyncObject::Slot(_) = object { self.mailbox_depth } else { 0 };
        self.releases.entry(object).or_insert_with(|| vec![VectorClock::default(); free].into())
    }

    pub(super) fn release(&mut self, core: usize, object: SyncObject) {
        self.flush(core, false);
        let own = &mut self.cores[core];
        let clock = self.detector.release(own.actor);
        let SyncObject::Transfer(ticket) = object else {
            return self.releases_of(object).push_back(clock);
        };
        let is_full = own.busy_transfers.len() == MOST_UNAWAITED;
        let oldest = || own.busy_transfers.pop_front_if(|_| is_full);
        let actor = own.idle_transfers.pop().or_else(oldest).unwrap_or_else(|| {
            self.names.push(format!("DMA for {}", self.names[core]));
            self.detector.actor()
        });
        own.busy_transfers.push_back(actor);
        self.detector.acquire(actor, &clock);
        self.transfers.insert(ticket, actor);
    }

    pub(super) fn acquire(&mut self, core: usize, object: SyncObject) {
        let clock = match object {
            SyncObject::Transfer(ticket) => self.transfers.remove(&ticket).map(|actor| {
                let own = &mut self.cores[core];
                let place = own.busy_transfers.iter().position(|&busy| busy == actor);
                own.idle_transfers.extend(place.and_then(|place| own.busy_transfers.remove(place)));
                self.detector.release(actor)
            }),
            SyncObject::Task(_) => self.releases.remove(&object).and_then(|mut it| it.pop_front()),
            _ => self.releases_of(object).pop_front(),
        };
        clock.inspect(|clock| self.detector.acquire(self.cores[core].actor, clock));
    }

    /// Puts all that a run did before the next, which LEON 0 begins.
    pub fn end_run(&mut self) {
        (self.releases, self.transfers) = Default::default();
        let first = self.cores[0].actor;
        for core in &mut self.cores {
            core.idle_transfers.extend(core.busy_transfers.drain(..));
            for &actor in core.idle_transfers.iter().chain([&core.actor]) {
                self.detector.acquire(first, &self.detector.release(actor));
            }
        }
    }

    /// A descriptor of the transfer `ticket` moves its bytes, and with them their tags.
    pub fn copy(&mut self, ticket: usize, descriptor: &Descriptor, cycle: u64) {
        let Some(&actor) = self.transfers.get(&ticket) else { return };
        let at = At { actor, cycle, location: self.location(descriptor.line) };
        // Each row's position in the descriptor's data, its address and its length.
        let rows = |Rows { address, width, count, stride }: Rows| {
            (0..count)
                .map(move |row| [row * width, address + row * stride, width].map(|n| n as u32))
        };
        let mut unwritten = Vec::new();
        if let End::Memory(from) = descriptor.from {
            for [position, address, len] in rows(from) {
                self.check_races(at, false, address, len);
                let found = self.unwritten(at, "copies", address, len).into_iter();
                unwritten.extend(found.map(|(offset, tag)| (position + offset, tag)));
            }
        }
        if let End::Memory(to) = descriptor.to {
            let mut unwritten = unwritten.into_iter().peekable();
            for [position, address, len] in rows(to) {
                self.check_races(at, true, address, len);
                self.detector.shadow.fill(address, len, WRITTEN);
                while let Some((at, tag)) = unwritten.next_if(|&(at, _)| at < position + len) {
                    self.detector.shadow.fill(address + (at - position), 1, tag);
                }
            }
        } else if let Some(&(_, tag)) = unwritten.first() {
            self.report_use(descriptor.line, tag, Use::Output, self.side(at, "", None));
        }
    }
}
