//! Slices, which a core runs ahead of the board, and rolling them back.
//!
//! The [scheduler](crate::chip::schedule) argues why that changes no result. A *horizon* is the
//! first cycle whose instructions the core has yet to begin in the reference.

use std::cell::Cell;

use super::{State, Tile};
use crate::{
    cpu::{Cpu, registers::status},
    engine::{Engine, FetchBuffer, Limits, SpinTrials, Tracking},
    memory::Ram,
};

/// The most slices of one core that may yet be rolled back: a first and a last.
const MAX_SLICES: usize = 2;
/// Stamps slow a core down, so it keeps them only for this many cycles after its memory was last
/// accessed from outside in its past. Without them, any such access rolls it back.
const STAMPED_CYCLES: u64 = 1 << 12;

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

#[derive(Default)]
pub(super) struct History {
    /// The `until` of the last slice, or 0.
    until: u64,
    /// The same of the first if there are two, and the stamps of both. A slice that has left no
    /// stamps has 0, and so may have used any word.
    first_until: u64,
    stamps: [u8; MAX_SLICES],
    /// Oldest first. Any stamp in the memory that is as high as one of theirs was left by them.
    slices: Vec<Slice>,
    last_stamp: u8,
    /// Slices that begin before this cycle leave stamps.
    stamps_until: Cell<u64>,
}

impl History {
    /// The index of the first slice that is not over by `horizon`.
    #[inline]
    fn first_unfinished(&self, horizon: u64) -> usize {
        self.slices.iter().take_while(|slice| slice.until <= horizon).count()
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
            let History { stamps_until, first_until, stamps: [first, last], .. } = &self.history;
            stamps_until.set(horizon + STAMPED_CYCLES);
            latest(self.memory()) >= if *first_until > horizon { *first.min(last) } else { *last }
        }
    }

    /// The WAND bit of STATUS at `horizon`, unless the core has changed it while running ahead.
    pub fn wand_bit_at(&self, horizon: u64) -> Option<bool> {
        let bit = |cpu: &Cpu| cpu.status & status::WAND != 0;
        let unfinished = &self.history.slices[self.history.first_unfinished(horizon)..];
        Some(bit(&self.core.cpu)).filter(|&now| unfinished.iter().all(|it| bit(&it.cpu) == now))
    }

    /// Makes final all that the core has done.
    #[inline]
    pub fn commit(&mut self) {
        self.history.until = 0;
        self.history.slices.clear();
        self.core.view.undo.entries.clear();
    }

    /// Drops the slices that are over by `horizon`, and says whether another may follow the rest.
    pub fn make_room_for_slice(&mut self, horizon: u64) -> bool {
        let (over, slices) = (self.history.first_unfinished(horizon), &mut self.history.slices);
        let Some(kept) = slices.get(over) else {
            self.commit();
            return true;
        };
        let dropped = kept.replaced;
        self.core.view.undo.entries.drain(..dropped);
        slices.drain(..over);
        slices.iter_mut().for_each(|slice| slice.replaced -= dropped);
        slices.len() < MAX_SLICES && self.history.last_stamp < u8::MAX
    }

    /// Runs the core from a new checkpoint. The tile must have been committed or made room.
    #[inline]
    pub fn run_slice(&mut self, engine: &mut Engine, limits: Limits) {
        let (core, history) = (&mut self.core, &mut self.history);
        let undo = &mut core.view.undo;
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
        history.slices.push(Slice {
            cpu: core.cpu.clone(),
            fetched: core.view.fetched,
            polls: core.polls,
            bad_loop_seen: core.bad_loop_seen,
            last_active: self.last_active,
            lowest_sp: core.tally.as_ref().map_or(0, |tally| tally.lowest_sp),
            replaced: undo.entries.len(),
            steps: core.log.as_ref().map_or(0, Vec::len),
            posted: core.view.outbox.posted(),
            limits,
            until: 0,
        });
        self.execute(engine, limits, None);
        self.history.until = limits.hard.min(self.core.cpu.cycle + 1);
        self.history.slices.last_mut().expect("it has just been added").until = self.history.until;
        self.core.view.undo.stamp = 0;
    }

    /// Takes the core, which must be ahead, back to a checkpoint before `horizon`, and runs it
    /// again up to cycle `until`. A store that has not been sent stops it there as a request.
    pub fn roll_back(&mut self, engine: &mut Engine, horizon: u64, until: u64) {
        let first = self.history.first_unfinished(horizon);
        let slices = std::mem::take(&mut self.history.slices);
        let (checkpoint, unfinished) = (&slices[first], &slices[first..]);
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
        core.cpu.clone_from(&slice.cpu);
        (core.view.fetched, core.polls) = (slice.fetched, slice.polls);
        core.bad_loop_seen = slice.bad_loop_seen;
        core.view.outbox.clear();
        core.log.iter_mut().for_each(|log| log.truncate(slice.steps));
        core.tally.iter_mut().for_each(|tally| tally.lowest_sp = slice.lowest_sp);
        (self.state, self.last_active) = (State::Ready, slice.last_active);
    }
}
