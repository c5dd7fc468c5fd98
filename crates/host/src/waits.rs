//! Lets time pass while the host waits: in a sleep, or in a loop of reads or of pointer accesses.
//!
//! A round trip to the host costs the simulator as much as thousands of instructions. So once a host
//! is polling, the board runs ahead of it, by whole calls' times, until something that the host polls
//! has changed. The host thus sees every value, and sees it when it would on a board.

use std::{
    collections::HashMap,
    thread,
    time::{Duration, Instant},
};

use crate::{
    HostError,
    calls::{Caller, Service},
    latency,
    polls::Polls,
    protocol::{Span, Spin},
};

/// The board runs ahead by this share of the time for which the host has polled, up to a limit. A
/// host that gives up waiting finds that so much more time has passed.
const LOOKAHEAD_DIVISOR: u64 = 4;
const MAX_LOOKAHEAD: u64 = 1_000_000;
/// A shorter wait is taken a step at a time.
const MIN_UNWATCHED: u64 = 8 * latency::CALL;
/// A loop on a pointer is expensive to find again, so it is left less often.
const MIN_SPIN: u64 = 200_000;
const MAX_SPIN: u64 = 20_000_000;
/// A long sleep looks this often at whether the sleeper is still there.
const SLEEP_SLICE: u64 = 2_000_000;
/// A host that has slept this long beside a quiet board is a monitor, not waiting for a result.
const MAX_SKIPPED_SLEEP: u64 = 10_000_000_000;
/// A host that only polls a quiet board may have a time limit of its own. It gets this long.
const DEADLOCK_TIMEOUT: Duration = Duration::from_secs(5);
const DEADLOCK_LOOKS: u64 = 20;
/// One that sleeps between its reads is only warned, after this many.
const SUSPECT_READS: u64 = 10;
const MAX_COUNTED_ADDRESSES: usize = 1 << 14;

/// What the host has done since the board became quiet, with nothing to wake it.
#[derive(Default)]
pub(crate) struct IdleHistory {
    slept: u64,
    reads: HashMap<u32, u64>,
    has_warned: bool,
    /// Since when it has polled with no pause, and how often that has been seen.
    polling: Option<(Instant, u64)>,
    /// A host's writes through pointers are not seen, so after a long sleep the memory is compared:
    /// its digest, and the sleeps since that was taken.
    memory: Option<(u64, u64)>,
}

impl Service<'_> {
    /// Brings the board to `end`, or as near as it gets before the caller has gone.
    pub(crate) fn pass_until(&mut self, end: u64, caller: &Caller) -> Result<(), HostError> {
        // The first slice is short even on a quiet board, in case a pointer has just woken it.
        self.advance_to(end.min(self.board.now().saturating_add(SLEEP_SLICE)))?;
        while self.board.now() < end && !caller.socket.is_readable() {
            let slice = if self.board.is_quiet { u64::MAX } else { SLEEP_SLICE };
            self.advance_to(end.min(self.board.now().saturating_add(slice)))?;
        }
        Ok(())
    }

    /// Runs the board until one of `polls` changes, the board is quiet or the time is `end`. Says
    /// whether one has changed.
    fn run_until_change(&mut self, polls: &mut Polls, end: u64) -> Result<bool, HostError> {
        // Stopping at a write rolls back the cores that have run ahead, so it pays only for a long
        // wait. It is tried once, since a write that leaves the value as it was may well recur.
        if end >= self.board.now() + MIN_UNWATCHED
            && !self.board.is_quiet
            && !polls.have_changed(&mut self.board)
        {
            self.board.advance_until_write(&polls.spans(), end)?;
            self.advance(0)?;
        }
        while !polls.have_changed(&mut self.board) {
            if self.board.is_quiet || self.board.now() >= end {
                return Ok(false);
            }
            self.advance(latency::CALL)?;
        }
        Ok(true)
    }

    /// The host has just read `span`. Lets the call's time pass, and gives the time at which the
    /// host goes on. The board may have run further.
    pub(crate) fn after_read(&mut self, span: Span, caller: &Caller) -> Result<u64, HostError> {
        self.polls.note_read(&mut self.board, span);
        self.advance(latency::CALL)?;
        let now = self.board.now();
        if self.idle.reads.len() < MAX_COUNTED_ADDRESSES && self.idle.slept > 0 {
            let reads = self.idle.reads.entry(span.address).or_default();
            *reads += 1;
            if *reads >= SUSPECT_READS && self.has_slept_in_vain() {
                self.warn_of_hopeless_wait(Some(span.address));
            }
        }
        let Some(since) = self.polls.tight_since() else { return Ok(now) };
        if self.polls.are_too_long_to_watch() && !self.board.is_quiet {
            return Ok(now);
        }
        let end = now + ((now - since) / LOOKAHEAD_DIVISOR).min(MAX_LOOKAHEAD);
        let end = now + (end - now).next_multiple_of(latency::CALL);
        let mut polls = std::mem::take(&mut self.polls);
        let has_changed = self.run_until_change(&mut polls, end);
        self.polls = polls;
        if has_changed? {
            self.polls.forget();
            self.idle = IdleHistory::default();
            return Ok(self.board.now());
        }
        self.advance_to(end)?;
        if self.has_polled_in_vain(caller) {
            return Err(self.deadlock(span.address));
        }
        Ok(if self.polls.are_memory(&self.board) { now } else { end })
    }

    /// The host is held in a loop on pointers. Runs the board until what it reads changes.
    pub(crate) fn spin(&mut self, spin: Spin, caller: &Caller) -> Result<(), HostError> {
        let start = self.board.now();
        let waited = start - *self.spinning_since.get_or_insert(start);
        // A loop that counts may give up, so it gets its turns more often.
        let length = if spin.is_steady { waited } else { waited / LOOKAHEAD_DIVISOR };
        let end = start + length.clamp(MIN_SPIN, MAX_SPIN).next_multiple_of(latency::CALL);
        let mut polls = Polls::of(&mut self.board, spin.spans());
        if !self.board.is_quiet || self.board.has_waiting_core() {
            if !spin.is_steady {
                self.run_log.note_variation("a host did other work as it polled a mapped pointer");
            }
            self.advance(latency::CALL)?;
        }
        if self.run_until_change(&mut polls, end)? {
            (self.spinning_since, self.idle) = Default::default();
            return Ok(());
        }
        let address = spin.spans().last().map(|span| span.address);
        match address.filter(|_| self.has_polled_in_vain(caller) && !spin.writes) {
            Some(address) if spin.is_steady => return Err(self.deadlock(address)),
            // It may be a long calculation that reads one of its inputs again and again.
            Some(_) => self.warn_of_hopeless_wait(address),
            None if self.board.is_quiet && spin.is_steady => {
                thread::sleep(Duration::from_millis(5))
            }
            None => {}
        }
        Ok(())
    }

    /// Lets time pass until `end`, and says whether it should pass by the wall clock too.
    pub(crate) fn sleep(&mut self, end: u64, caller: &Caller) -> Result<bool, HostError> {
        let (start, was_quiet) = (self.board.now(), self.board.is_quiet);
        self.pass_until(end, caller)?;
        self.polls.interrupt(self.board.now());
        self.idle.polling = None;
        let is_monitor = self.has_slept_in_vain();
        self.note_idle_time(start, was_quiet, caller);
        Ok(caller.is_concurrent || is_monitor && self.idle.slept > 0)
    }

    /// The host has only slept or watched a clock since `start`.
    pub(crate) fn note_idle_time(&mut self, start: u64, was_quiet: bool, caller: &Caller) {
        // After each call of a host with pointers, waiting cores look at their flags again.
        if !self.board.is_quiet || !was_quiet && !caller.uses_pointers || caller.is_concurrent {
            self.idle = IdleHistory::default();
            return;
        }
        self.idle.slept += self.board.now() - start;
        if !caller.uses_pointers || self.idle.has_warned || self.idle.slept <= MAX_SKIPPED_SLEEP {
            return;
        }
        let (digest, sleeps) = self.idle.memory.get_or_insert_with(|| (self.board.digest(), 0));
        *sleeps += 1;
        if *sleeps >= SUSPECT_READS && *digest != self.board.digest() {
            self.idle = IdleHistory::default();
        } else if *sleeps >= SUSPECT_READS {
            let most_read = self.idle.reads.iter().max_by_key(|&(address, reads)| (reads, address));
            self.warn_of_hopeless_wait(most_read.map(|(&address, _)| address));
        }
    }

    fn has_slept_in_vain(&self) -> bool {
        self.idle.slept > MAX_SKIPPED_SLEEP && (self.idle.memory.is_none() || self.idle.has_warned)
    }

    /// The host has been seen to poll once more. Says whether that has gone on for too long.
    fn has_polled_in_vain(&mut self, caller: &Caller) -> bool {
        if !self.board.is_quiet || caller.is_concurrent {
            self.idle = IdleHistory::default();
            return false;
        }
        let (since, looks) = self.idle.polling.get_or_insert_with(|| (Instant::now(), 0));
        *looks += 1;
        *looks >= DEADLOCK_LOOKS && since.elapsed() > DEADLOCK_TIMEOUT
    }

    fn describe_hopeless_wait(&self, address: Option<u32>) -> String {
        let cores = Some(self.board.chip.describe_cores()).filter(|text| !text.is_empty());
        let cores = cores.as_deref().unwrap_or("  no core has been started");
        let waits = self.board.chip.describe_waits(address);
        let headline = match address {
            Some(address) => format!("keeps reading {address:#010x}, but no core can change it"),
            None => "keeps waiting, but no core can change what its pointers lead to".to_owned(),
        };
        format!("the host {headline}\n{cores}\n{waits}")
    }

    fn deadlock(&mut self, address: u32) -> HostError {
        self.run_log.awaited = Some(address);
        HostError::new(
            "deadlock",
            format!("deadlock: {}", self.describe_hopeless_wait(Some(address))),
        )
    }

    fn warn_of_hopeless_wait(&mut self, address: Option<u32>) {
        if !std::mem::replace(&mut self.idle.has_warned, true) {
            self.run_log.warn("waiting-in-vain", &self.describe_hopeless_wait(address));
        }
    }
}
