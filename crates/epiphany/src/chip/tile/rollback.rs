//! Slices, which a core runs ahead of the board, and rolling them back.
//!
//! The [scheduler](crate::chip::schedule) argues why that changes no result. A *horizon* is the
//! first cycle whose instructions the core has yet to begin in the reference.

use std::cell::Cell;

use super::{State, Tile};
use crate::{
    cpu::{Cpu, registers::status},
    engine::{Core, Engine, FetchBuffer, Limits, SpinTrials, Tracking},
    memory::Ram,
};

/// The most slices of one core that may yet be rolled back: a first and a last.
const MAX_SLICES: usize = 2;
/// Stamps slow a core down, so it keeps them only for this many cycles after its memory was last
/// accessed from outside in its past. Without them, any such access rolls it back.
const STAMPED_CYCLES: u64 = 1 << 12;
/// If such accesses keep coming within this many cycles, stamps cost less than the rollbacks would.
const LONGEST_STAMPED_GAP: u64 = 1 << 15;

/// The checkpoint from which a slice began, and how far it went.
struct Slice {
    cpu: Cpu,
    fetched: FetchBuffer,
    polls: SpinTrials,
    bad_loop_seen: bool,
    last_active: u64,
    lowest_sp: u32,
    /// The lengths of the undo log and the log of steps, and how many stores had been posted.
    replaced: usize,
    steps: usize,
    posted: u64,
    limits: Limits,
    /// All its instructions began, and all its stores set out, before this cycle.
    until: u64,
}

impl Slice {
    #[cold]
    fn new(Core { cpu, polls, .. }: &Core, limits: Limits) -> Self {
        let (fetched, bad_loop_seen, last_active, lowest_sp, replaced, steps, posted, until) =
            Default::default();
        let (cpu, polls) = (*cpu, *polls);
        Self {
            cpu,
            fetched,
            polls,
            bad_loop_seen,
            last_active,
            lowest_sp,
            replaced,
            steps,
            posted,
            limits,
            until,
        }
    }

    /// Takes the checkpoint. Building a new one and moving it here would copy it all twice.
    #[inline(always)]
    fn begin(&mut self, core: &Core, last_active: u64, limits: Limits) {
        self.cpu = core.cpu;
        self.polls = core.polls;
        (self.fetched, self.bad_loop_seen) = (core.view.fetched, core.bad_loop_seen);
        (self.last_active, self.limits) = (last_active, limits);
        self.lowest_sp = core.tally.as_ref().map_or(0, |tally| tally.lowest_sp);
        self.replaced = core.view.undo.entries.len();
        self.steps = core.log.as_ref().map_or(0, Vec::len);
        self.posted = core.view.outbox.posted();
    }
}

#[derive(Default)]
pub(super) struct History {
    /// The `until` of the last slice, or 0.
    until: u64,
    /// The same of the first if there are two, and the stamps of both. A slice that has left no
    /// stamps has 0, and so may have used any word.
    first_until: u64,
    stamps: [u8; MAX_SLICES],
    /// The first `open` of these, oldest first. The others are only room, which is written in place.
    /// Any stamp in the memory that is as high as an open slice's was left by one of them.
    slices: Vec<Slice>,
    open: usize,
    last_stamp: u8,
    /// Slices that begin before this cycle leave stamps.
    stamps_until: Cell<u64>,
    last_access: Cell<u64>,
}

impl History {
    /// The index of the first slice that is not over by `horizon`.
    #[inline]
    fn first_unfinished(&self, horizon: u64) -> usize {
        self.slices[..self.open].iter().take_while(|slice| slice.until <= horizon).count()
    }
}

impl Tile {
    #[inline]
    pub fn has_run_ahead(&self) -> bool {
        self.core.view.undo.tracking != Tracking::Off
    }

    /// Whether the core may have begun an instruction at or after `horizon`.
    #[inline]
    pub fn is_ahead(&self, horizon: u64) -> bool {
        self.history.until > horizon
    }

    /// Whether a slice that is not over by `horizon` may have left the stamp that `latest` reads.
    #[inline(always)]
    pub(super) fn has_stamped(&self, horizon: u64, latest: impl FnOnce(&Ram) -> u8) -> bool {
        self.is_ahead(horizon) && {
            let History { stamps_until, last_access, first_until, stamps: [first, last], .. } =
                &self.history;
            let gap = horizon.saturating_sub(last_access.replace(horizon));
            let bridged = if gap < LONGEST_STAMPED_GAP { 2 * gap } else { 0 };
            stamps_until.update(|until| until.max(horizon + STAMPED_CYCLES + bridged));
            latest(self.memory()) >= if *first_until > horizon { *first.min(last) } else { *last }
        }
    }

    /// The WAND bit of STATUS at `horizon`, unless the core has changed it while running ahead.
    pub fn wand_bit_at(&self, horizon: u64) -> Option<bool> {
        let bit = |cpu: &Cpu| cpu.status & status::WAND != 0;
        let unfinished =
            &self.history.slices[self.history.first_unfinished(horizon)..self.history.open];
        Some(bit(&self.core.cpu)).filter(|&now| unfinished.iter().all(|it| bit(&it.cpu) == now))
    }

    /// Makes final all that the core has done.
    #[inline]
    pub fn commit(&mut self) {
        (self.history.until, self.history.open) = (0, 0);
        self.core.view.undo.entries.clear();
    }

    /// Drops the slices that are over by `horizon`, and says whether another may follow the rest.
    pub fn make_room_for_slice(&mut self, horizon: u64) -> bool {
        let (over, history) = (self.history.first_unfinished(horizon), &mut self.history);
        if over == history.open {
            self.commit();
            return true;
        }
        history.slices[..history.open].rotate_left(over);
        history.open -= over;
        history.open < MAX_SLICES && history.last_stamp < u8::MAX
    }

    /// Runs the core from a new checkpoint. The tile must have been committed or made room.
    #[inline]
    pub fn run_slice(&mut self, engine: &mut Engine, limits: Limits) {
        let (core, history) = (&mut self.core, &mut self.history);
        let undo = &mut core.view.undo;
        // The entries of dropped slices go here, on the thread that has the log in its cache.
        if let [open] = &mut history.slices[..history.open] {
            undo.entries.drain(..std::mem::take(&mut open.replaced));
        }
        undo.tracking = Tracking::Stores;
        if core.cpu.cycle < history.stamps_until.get() {
            if history.last_stamp == u8::MAX {
                core.view.local.clear_stamps();
                history.last_stamp = 0;
            }
            history.last_stamp += 1;
            (undo.tracking, undo.stamp) = (Tracking::Stamps, history.last_stamp);
        }
        (history.first_until, history.stamps) = (history.until, [history.stamps[1], undo.stamp]);
        if history.open == history.slices.len() {
            history.slices.push(Slice::new(core, limits));
        }
        history.slices[history.open].begin(core, self.last_active, limits);
        self.execute(engine, limits, None);
        let history = &mut self.history;
        history.until = limits.hard.min(self.core.cpu.cycle + 1);
        history.slices[history.open].until = history.until;
        history.open += 1;
        self.core.view.undo.stamp = 0;
    }

    /// Takes the core, which must be ahead, back to a checkpoint before `horizon`, and runs it
    /// again up to cycle `until`. A store that has not been sent stops it there as a request.
    pub fn roll_back(&mut self, engine: &mut Engine, horizon: u64, until: u64) {
        let first = self.history.first_unfinished(horizon);
        let slices = std::mem::take(&mut self.history.slices);
        let (checkpoint, unfinished) = (&slices[first], &slices[first..self.history.open]);
        if self.core.tally.is_some() {
            // The tally is too large to copy for each slice, so they run again and count backwards.
            self.restore(checkpoint);
            self.core.tally.iter_mut().for_each(|tally| tally.weight = 1u64.wrapping_neg());
            unfinished.iter().for_each(|slice| _ = self.execute(engine, slice.limits, None));
            self.core.tally.iter_mut().for_each(|tally| tally.weight = 1);
        }
        self.restore(checkpoint);
        let sent = (self.core.view.outbox.sent() - checkpoint.posted) as usize;
        let mut goes_on = true;
        while goes_on && self.core.cpu.cycle < until {
            let posts = sent - self.core.view.outbox.used();
            self.execute(engine, Limits { posts, ..Limits::exactly(until) }, None);
            goes_on = self.is_running();
        }
        self.core.view.outbox.clear();
        self.history.slices = slices;
        self.commit();
    }

    fn restore(&mut self, slice: &Slice) {
        let core = &mut self.core;
        core.view.code_changed |= core.view.undo.undo(&core.view.local, slice.replaced);
        core.view.code_changed |= core.polls.learnt != slice.polls.learnt;
        core.cpu = slice.cpu;
        (core.view.fetched, core.polls) = (slice.fetched, slice.polls);
        core.bad_loop_seen = slice.bad_loop_seen;
        core.view.outbox.clear();
        core.log.iter_mut().for_each(|log| log.truncate(slice.steps));
        core.tally.iter_mut().for_each(|tally| tally.lowest_sp = slice.lowest_sp);
        (self.state, self.last_active) = (State::Ready, slice.last_active);
    }
}
