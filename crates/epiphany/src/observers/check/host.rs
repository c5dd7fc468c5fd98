//! The host as an actor. Its code cannot be read, so whether it polls is told from its calls.
//!
//! A read that it repeats is a poll. One that succeeds the first time is taken for a poll if it has
//! the size of a flag or a mailbox. Any other that is in a conflict has its report held until the
//! end, in case it is repeated.

use std::collections::BTreeMap;

use corefield_observe::{
    Frame, Numbering,
    check::{Actor, At, Conflict, Hazard, Location, Posted, Report, VectorClock},
    polling::{Polls, RecentReads},
};
use rustc_hash::FxHashMap;

use super::Checker;
use crate::{Layout, layout::OFFSET_MASK};

/// The longest read that looks like a flag's, and like a mailbox's.
const FLAG_BYTES: u32 = 8;
const MAILBOX_BYTES: u32 = 256;

/// An address and a length.
type Span = (u32, u32);

#[derive(Default)]
pub(super) struct Host {
    pub actor: Actor,
    /// Whether it may read and write with no call.
    pub uses_pointers: bool,
    /// What each of its locations is. The first is the loader's.
    accesses: Numbering<Access>,
    /// The backtraces of its calls, and that of the present one.
    callers: Numbering<Vec<Frame>>,
    caller: usize,
    /// What it has read, and last polled, since it last wrote.
    reads: RecentReads<Span>,
    last_poll: Option<Span>,
    polled: Polls<Span>,
    /// How often it has gone from reading to writing. Each time starts a new round.
    round: u64,
    /// All that was done before it woke from its last sleep, unless it has acted since.
    before_sleep: Option<VectorClock>,
    /// The reports on reads that may yet prove to be polls, by round and span.
    held: BTreeMap<(u64, Span), usize>,
    /// A report for each cause: the hazard, the other side, and the host's caller.
    reports: Vec<Report>,
    causes: Numbering<(Hazard, Actor, Location, usize)>,
    /// The cycle at which each core last came after everything.
    caught_up: FxHashMap<usize, u64>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct Access {
    /// Empty for a write.
    span: Span,
    round: u64,
    caller: usize,
}

impl Host {
    pub fn new(actor: Actor) -> Self {
        let (accesses, callers) =
            (Numbering::from_iter([Access::default()]), Numbering::from_iter([Vec::new()]));
        Self { actor, accesses, callers, ..Self::default() }
    }

    pub fn backtrace(&self, location: Location) -> Vec<Frame> {
        self.callers[self.accesses[location.0 as usize].caller].clone()
    }

    pub fn has_polled(&self, location: Location) -> bool {
        self.polled.contains(&self.accesses[location.0 as usize].span)
    }

    /// The reports on the reads that were never repeated.
    pub fn unexcused(&self) -> impl Iterator<Item = Report> {
        let indices: std::collections::BTreeSet<usize> = self.held.values().copied().collect();
        indices.into_iter().map(|index| self.reports[index].clone())
    }

    /// A flag may be read again much later, but the same data read after a write is new data.
    fn round_of(&self, (_, len): Span) -> u64 {
        if len <= FLAG_BYTES { 0 } else { self.round }
    }

    fn at(&mut self, cycle: u64, span: Span) -> At {
        let access = Access { span, round: self.round_of(span), caller: self.caller };
        let location = Location(self.accesses.insert_full(access).0 as u64);
        At { actor: self.actor, cycle, location }
    }

    /// Whether a read that is not a repeat, and that meets `hazard`, is likely to be a poll.
    fn looks_like_poll(&self, layout: &Layout, (address, len): Span, hazard: Hazard) -> bool {
        let is_external = |address| layout.external().contains(&address);
        let is_like_last = self.last_poll.is_none_or(|(last, last_len)| {
            let is_beside =
                last >> 20 == address >> 20 || is_external(last) && is_external(address);
            last_len == len && (is_beside || (last ^ address) & OFFSET_MASK == 0)
        });
        len <= FLAG_BYTES && hazard == Hazard::Race || len <= MAILBOX_BYTES && is_like_last
    }
}

impl Checker {
    /// All that every core and channel has done so far.
    fn everything(&self) -> VectorClock {
        let mut all = self.detector.release(self.host.actor);
        let channels = self.channels.iter().map(|channel| channel.actor);
        for actor in self.cores.iter().map(|core| core.actor).chain(channels) {
            self.detector.add_progress(&mut all, actor);
        }
        all.fenced()
    }

    /// The host has slept. A host that sleeps in place of polling counts on the cores being done,
    /// so its next action is ordered after all that they have done by now.
    pub fn host_slept(&mut self) {
        self.host.before_sleep = Some(self.everything());
    }

    /// The host has waited until nothing more could happen.
    pub fn host_waited(&mut self) {
        self.detector.acquire(self.host.actor, &self.everything());
    }

    /// From now on the host may read and write unseen.
    pub fn host_uses_pointers(&mut self) {
        self.host.uses_pointers = true;
    }

    /// Where in its program the host made its latest access.
    pub fn host_backtrace(&self) -> Vec<Frame> {
        self.host.callers[self.host.caller].clone()
    }

    /// The host's next accesses are made at this place in its program.
    pub fn host_calls_from(&mut self, backtrace: &[Frame]) {
        let known = self.host.callers.get_index_of(backtrace);
        self.host.caller =
            known.unwrap_or_else(|| self.host.callers.insert_full(backtrace.to_vec()).0);
    }

    /// If a core leaves a flag that nobody was seen to write, the host wrote it through a pointer.
    /// The host may have waited for anything first, so the core is ordered after everything.
    pub(super) fn end_wait_for_host(&mut self, node: usize) {
        if self.cores[node].host_flag.take().is_some()
            && self.host.caught_up.insert(node, self.now) != Some(self.now)
        {
            self.detector.acquire(self.cores[node].actor, &self.everything());
        }
    }

    /// The host is about to do something other than poll again.
    pub(super) fn host_acts(&mut self) {
        let unseen = self.host.uses_pointers.then(|| self.everything());
        if let Some(clock) = unseen.or(self.host.before_sleep.take()) {
            self.detector.acquire(self.host.actor, &clock);
        }
    }

    pub(super) fn host_writes(&mut self, address: u32, len: u32) -> Posted {
        self.host_acts();
        let host = &mut self.host;
        if host.reads.forget() {
            (host.last_poll, host.round) = (None, host.round + 1);
        }
        if let Some(node) = self.layout.node(address >> 20) {
            // Up to the usual top of the stack: the whole memory is being cleared or tested.
            let top = self.layout.local_bytes() - 0x20;
            self.cores[node].stack.is_painted |= top.wrapping_sub(address & OFFSET_MASK) < len;
        }
        self.detector.post(host.at(self.now, (0, 0)))
    }

    pub fn host_reads(&mut self, address: u32, len: u32) {
        let (host, span) = (&mut self.host, (address, len));
        let is_repeat = host.reads.repeats(&span, &());
        host.reads.0.insert(span, ());
        if host.held.remove(&(host.round_of(span), span)).is_some() || is_repeat {
            host.polled.declare(span);
        }
        if is_repeat && !host.uses_pointers {
            host.before_sleep = None;
        } else {
            self.host_acts();
        }
        let at = self.host.at(self.now, span);
        if !self.host.polled.contains(&span) {
            self.detector.read(at, address, len, &mut |_, _| false);
            let conflicts = self.detector.take_conflicts();
            let Some(first) = conflicts.first() else { return };
            if !self.host.looks_like_poll(&self.layout, span, first.hazard) {
                return self.hold_host_read(first, at.location);
            }
        }
        self.detector.read(at, address, len, &mut |_, _| true);
        self.host.last_poll = Some(span);
        self.flags.declare(address);
    }

    /// A host's write that has not gone through the board.
    pub fn host_copied(&mut self, address: u32, len: u32) {
        let write = self.host_writes(address, len);
        self.land_span(&write, address, len, false);
    }

    /// Holds back the report on a conflict with the host's read at `location`.
    pub(super) fn hold_host_read(&mut self, conflict: &Conflict, location: Location) {
        let Access { span, round, caller } = self.host.accesses[location.0 as usize];
        let [(first, first_writes), (second, _)] = conflict.accesses;
        let other = if first_writes { first } else { second };
        let cause = (conflict.hazard, other.actor, other.location, caller);
        let (index, is_new) = self.host.causes.insert_full(cause);
        let report = is_new.then(|| self.describe_conflict(conflict));
        self.host.reports.extend(report);
        self.host.held.entry((round, span)).or_insert(index);
    }
}
