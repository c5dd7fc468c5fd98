//! The host as an actor. Its code cannot be read, so whether it polls is told from its calls.
//!
//! A read that it repeats is a poll. One that finds its answer the first time is taken for a poll if
//! it looks like one. Any other that is in a conflict is held until the end, in case it is repeated.

use std::collections::BTreeMap;

use corefield_observe::{
    Frame,
    check::{Actor, At, Conflict, Hazard, Posted, Report, Signal, Site, Wait},
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Checker;
use crate::{Board, layout::OFFSET_MASK};

/// The longest read that looks like a flag's, and like a mailbox's.
const FLAG_BYTES: u32 = 8;
const MAILBOX_BYTES: u32 = 256;

/// An address and a length.
type Span = (u32, u32);

pub(super) struct Host {
    pub actor: Actor,
    /// Whether it may read and write with no call.
    pub uses_pointers: bool,
    /// What each of its sites is. The first is the loader's.
    accesses: Vec<Access>,
    sites: FxHashMap<Access, Site>,
    /// The backtraces of its calls, and that of the present one.
    callers: Vec<Vec<Frame>>,
    caller: usize,
    /// What it has read, and last polled, since it last wrote.
    reads: FxHashSet<Span>,
    last_poll: Option<Span>,
    polled: FxHashSet<Span>,
    /// How often it has gone from reading to writing.
    round: u64,
    /// All that was done before it woke from its last sleep, unless it has acted since.
    slept_past: Option<Signal>,
    /// The reports on reads that may yet prove to be polls, by round and span.
    suspects: BTreeMap<(u64, Span), usize>,
    reports: Vec<Report>,
    reports_by_cause: FxHashMap<(Hazard, Actor, Site, usize), usize>,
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
        Self {
            actor,
            uses_pointers: false,
            accesses: vec![Access::default()],
            sites: FxHashMap::default(),
            callers: vec![Vec::new()],
            caller: 0,
            reads: FxHashSet::default(),
            last_poll: None,
            polled: FxHashSet::default(),
            round: 0,
            slept_past: None,
            suspects: BTreeMap::new(),
            reports: Vec::new(),
            reports_by_cause: FxHashMap::default(),
            caught_up: FxHashMap::default(),
        }
    }

    /// The host's accesses from now on are made at this place in its program.
    pub fn set_caller(&mut self, backtrace: &[Frame]) {
        self.caller =
            self.callers.iter().position(|known| known == backtrace).unwrap_or_else(|| {
                self.callers.push(backtrace.to_vec());
                self.callers.len() - 1
            });
    }

    pub fn backtrace(&self, site: Site) -> Vec<Frame> {
        self.callers[self.accesses[site.0 as usize].caller].clone()
    }

    pub fn has_polled(&self, site: Site) -> bool {
        self.polled.contains(&self.accesses[site.0 as usize].span)
    }

    /// The reports on the reads that were never repeated.
    pub fn unexcused(&self) -> impl Iterator<Item = Report> {
        let indices: std::collections::BTreeSet<usize> = self.suspects.values().copied().collect();
        indices.into_iter().map(|index| self.reports[index].clone())
    }

    /// A flag may be read again much later, but the same data read after a write is new data.
    fn round_of(&self, (_, len): Span) -> u64 {
        if len <= FLAG_BYTES { 0 } else { self.round }
    }

    fn at(&mut self, board: &Board, span: Span) -> At {
        let access = Access { span, round: self.round_of(span), caller: self.caller };
        let site = *self.sites.entry(access).or_insert_with(|| {
            self.accesses.push(access);
            Site(self.accesses.len() as u64 - 1)
        });
        At { actor: self.actor, cycle: board.cycles(), site }
    }

    /// Whether a read that is not a repeat, and that meets `hazard`, is likely to be a poll.
    fn looks_like_poll(&self, board: &Board, (address, len): Span, hazard: Hazard) -> bool {
        let is_external = |address| board.layout().external().contains(&address);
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
    fn everything(&self) -> Signal {
        let mut all = self.detector.release(self.host.actor);
        let channels = self.channels.iter().map(|channel| channel.actor);
        for actor in self.cores.iter().map(|core| core.actor).chain(channels) {
            self.detector.add_progress(&mut all, actor);
        }
        all.settled()
    }

    /// The host has slept. A host that sleeps in place of waiting for a flag counts on the cores
    /// being done, and is believed as far as they are.
    pub fn host_slept(&mut self) {
        self.host.slept_past = Some(self.everything());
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
        self.host.set_caller(backtrace);
    }

    /// A core that has stopped polling a flag that nobody was seen to write was let go by the host,
    /// which may have been waiting for anything.
    pub(super) fn end_unexplained_wait(&mut self, board: &Board, node: usize) {
        if self.cores[node].unexplained_flag.take().is_some()
            && self.host.caught_up.insert(node, board.cycles()) != Some(board.cycles())
        {
            self.detector.acquire(self.cores[node].actor, &self.everything());
        }
    }

    /// The host is about to do something other than poll again.
    pub(super) fn host_moves_on(&mut self) {
        let unseen = self.host.uses_pointers.then(|| self.everything());
        if let Some(signal) = unseen.or(self.host.slept_past.take()) {
            self.detector.acquire(self.host.actor, &signal);
        }
    }

    pub(super) fn host_writes(&mut self, board: &Board, address: u32, len: u32) -> Posted {
        self.host_moves_on();
        let host = &mut self.host;
        if !host.reads.is_empty() {
            (host.reads, host.last_poll) = Default::default();
            host.round += 1;
        }
        if let Some(node) = board.layout().node(address >> 20) {
            // Up to the usual top of the stack: the whole memory is being cleared or tested.
            let top = board.layout().local_bytes() - 0x20;
            self.cores[node].stack.is_painted |= top.wrapping_sub(address & OFFSET_MASK) < len;
        }
        self.detector.post(host.at(board, (0, 0)), None)
    }

    pub fn host_reads(&mut self, board: &Board, address: u32, len: u32) {
        let (host, span) = (&mut self.host, (address, len));
        let is_repeat = !host.reads.insert(span);
        if host.suspects.remove(&(host.round_of(span), span)).is_some() || is_repeat {
            host.polled.insert(span);
        }
        if is_repeat && !host.uses_pointers {
            host.slept_past = None;
        } else {
            self.host_moves_on();
        }
        let at = self.host.at(board, span);
        if !self.host.polled.contains(&span) {
            self.detector.read(at, address, len, &mut Wait::No);
            let conflicts = self.detector.take_conflicts();
            let Some(first) = conflicts.first() else { return };
            if !self.host.looks_like_poll(board, span, first.hazard) {
                return self.suspect(board, first, at.site);
            }
        }
        self.detector.read(at, address, len, &mut Wait::Flag);
        self.host.last_poll = Some(span);
        self.polled.insert(address);
    }

    /// A host's write that has not gone through the board.
    pub fn host_copied(&mut self, board: &Board, address: u32, len: u32) {
        let write = self.host_writes(board, address, len);
        self.land_span(board, &write, address, len, false);
    }

    /// Holds back the report on a conflict with the host's read at `site`.
    pub(super) fn suspect(&mut self, board: &Board, conflict: &Conflict, site: Site) {
        let Access { span, round, caller } = self.host.accesses[site.0 as usize];
        let other = if conflict.first.writes { conflict.first.at } else { conflict.second.at };
        let cause = (conflict.hazard, other.actor, other.site, caller);
        let index = self.host.reports_by_cause.get(&cause).copied().unwrap_or_else(|| {
            let report = self.describe_conflict(board, conflict);
            self.host.reports.push(report);
            self.host.reports.len() - 1
        });
        self.host.reports_by_cause.insert(cause, index);
        self.host.suspects.entry((round, span)).or_insert(index);
    }
}
