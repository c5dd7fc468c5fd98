//! What orders one actor after another: tasks, transfers, mutexes and mailboxes.
//!
//! Each transfer under way is an actor of its own, since transfers may end in any order. A core uses
//! such an actor again once it has waited for it, which adds no order that was not there.

use std::collections::VecDeque;

use corefield_observe::check::{Actor, At, Signal, Use};
use rustc_hash::FxHashMap;

use super::{
    Checker,
    marks::{FRESH, code_of, origin_of},
};
use crate::{
    dma::{Descriptor, End, Rows},
    engine::{Wait, grow_to},
};

/// Beyond this many transfers that it has not waited for, a core's count as ending in order.
const MOST_UNAWAITED: usize = 128;

/// What one run has signalled.
#[derive(Default)]
pub(super) struct Signals {
    /// By task: its start, until it begins; and then its end, until it is joined.
    tasks: FxHashMap<usize, Signal>,
    /// By ticket: the actor, and the core that started it.
    transfers: FxHashMap<usize, (Actor, usize)>,
    mutexes: Vec<Signal>,
    mailboxes: Vec<Mailbox>,
}

#[derive(Default)]
struct Mailbox {
    messages: VecDeque<Signal>,
    /// From the receipts whose room no message has taken yet.
    rooms: VecDeque<Signal>,
    admitted: usize,
}

impl Checker {
    fn release(&self, core: usize) -> Signal {
        self.detector.release(self.cores[core].actor)
    }

    fn acquire(&mut self, core: usize, signal: Option<Signal>) {
        signal.inspect(|signal| self.detector.acquire(self.cores[core].actor, signal));
    }

    /// `core` starts a task, or ends its own.
    pub fn signal_task(&mut self, core: usize, task: usize) {
        self.signals.tasks.insert(task, self.release(core));
    }

    /// `core` begins a task, or has joined one.
    pub fn follow_task(&mut self, core: usize, task: usize) {
        let signal = self.signals.tasks.remove(&task);
        self.acquire(core, signal);
    }

    pub fn start_transfer(&mut self, core: usize, ticket: usize) {
        let own = &mut self.cores[core];
        let oldest = || own.busy_transfers.pop_front_if(|_| own.transfer_actors == MOST_UNAWAITED);
        let actor = own.idle_transfers.pop().or_else(oldest).unwrap_or_else(|| {
            self.names.push(format!("DMA for {}", own.id));
            own.transfer_actors += 1;
            self.detector.actor()
        });
        own.busy_transfers.push_back(actor);
        self.detector.acquire(actor, &self.release(core));
        self.signals.transfers.insert(ticket, (actor, core));
    }

    pub fn unlock(&mut self, core: usize, mutex: usize) {
        *grow_to(&mut self.signals.mutexes, mutex) = self.release(core);
    }

    /// `core` goes on after `wait`.
    pub fn resume(&mut self, core: usize, wait: Wait) {
        match wait {
            Wait::Task(task, _) => self.follow_task(core, task),
            Wait::Lock(mutex) => self.acquire(core, self.signals.mutexes.get(mutex).cloned()),
            Wait::Transfer(ticket) => {
                let Some((actor, starter)) = self.signals.transfers.remove(&ticket) else { return };
                self.acquire(core, Some(self.detector.release(actor)));
                let own = &mut self.cores[core];
                let place = own.busy_transfers.iter().position(|&busy| busy == actor);
                let place = place.filter(|_| starter == core);
                own.idle_transfers.extend(place.and_then(|place| own.busy_transfers.remove(place)));
            }
            Wait::Nothing | Wait::Flag { .. } | Wait::Send(..) | Wait::Receive(_) => {}
        }
    }

    pub fn send(&mut self, core: usize, mailbox: usize) {
        let signal = self.release(core);
        grow_to(&mut self.signals.mailboxes, mailbox).messages.push_back(signal);
    }

    /// The message of `core` has found room, which a receipt may have made.
    pub fn admit(&mut self, core: usize, mailbox: usize, depth: usize) {
        let mailbox = &mut self.signals.mailboxes[mailbox];
        mailbox.admitted += 1;
        let room = mailbox.rooms.pop_front_if(|_| mailbox.admitted > depth);
        self.acquire(core, room);
    }

    pub fn receive(&mut self, core: usize, mailbox: usize) {
        let room = self.release(core);
        let mailbox = &mut self.signals.mailboxes[mailbox];
        mailbox.rooms.push_back(room);
        let message = mailbox.messages.pop_front();
        self.acquire(core, message);
    }

    /// Puts all that a run did before the next, which LEON 0 begins.
    pub fn end_run(&mut self) {
        self.signals = Signals::default();
        let first = self.cores[0].actor;
        for core in &mut self.cores {
            core.idle_transfers.extend(core.busy_transfers.drain(..));
            for &actor in core.idle_transfers.iter().chain([&core.actor]) {
                self.detector.acquire(first, &self.detector.release(actor));
            }
        }
    }

    /// A descriptor of the transfer `ticket` moves its bytes.
    pub fn transfer(&mut self, ticket: usize, descriptor: &Descriptor, cycle: u64) {
        let Some(&(actor, _)) = self.signals.transfers.get(&ticket) else { return };
        let at = At { actor, cycle, site: self.site(descriptor.line) };
        let rows = |rows: Rows| (0..rows.count).map(move |row| rows.address + row * rows.stride);
        let mut codes = std::mem::take(&mut self.in_flight);
        codes.clear();
        codes.resize(descriptor.bytes, 0);
        if let End::Memory(from) = descriptor.from {
            for (address, codes) in rows(from).zip(codes.chunks_mut(from.width)) {
                self.touch(at, false, address, from.width);
                self.shadow.0.read(address, codes);
                if codes.iter().fold(0, |any, code| any | code) != 0
                    && let Some(first) = codes.iter().position(|&code| code == FRESH)
                {
                    let copied = code_of(self.new_origin(at, "copies", address + first));
                    codes.iter_mut().filter(|code| **code == FRESH).for_each(|code| *code = copied);
                }
            }
        }
        if let End::Memory(to) = descriptor.to {
            for (address, codes) in rows(to).zip(codes.chunks(to.width)) {
                self.touch(at, true, address, to.width);
                self.shadow.0.write(address, codes);
            }
        } else if let Some(&code) = codes.iter().find(|&&code| code != 0) {
            let user = self.side(at, "", None);
            self.report_use(descriptor.line, origin_of(code), Use::Output, user);
        }
        self.in_flight = codes;
    }
}
