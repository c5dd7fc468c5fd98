//! What the driver does at each point of the run.

use std::sync::atomic::Ordering::{Acquire, Relaxed};

use corefield_epiphany::{
    Board, CoreState,
    debug::{Access, Controls, Inspector, Monitor, Upcoming},
};

use super::{Driver, Mode, Point, Position};
use crate::{
    stop::{Hit, Reason, Stop},
    view::View,
};

/// No instruction lasts this many cycles, unless it waits for the mesh.
const LONGEST_INSTRUCTION: u64 = 256;

impl Driver {
    /// Whether breakpoints and watchpoints count just now.
    fn is_alert(&self) -> bool {
        match &self.mode {
            Mode::Forwards(_) => true,
            Mode::Searching(search) => search.has_begun,
            _ => false,
        }
    }

    /// The first cycle whose instructions must be seen.
    fn must_see_from(&self) -> u64 {
        let for_motion = match &self.mode {
            _ if self.sequel.is_some() => u64::MAX,
            Mode::Stopped | Mode::AwaitingProgram => 0,
            Mode::Forwards(walk) if walk.is_some() || self.traps.needs_every_point() => 0,
            Mode::Forwards(_) => u64::MAX,
            Mode::Seeking(goal, _) => goal.cycle,
            Mode::SeekingCycle(_, goal) => goal.saturating_sub(LONGEST_INSTRUCTION),
            Mode::Searching(search) => search.from,
        };
        self.next_edit().map_or(for_motion, |edit| for_motion.min(edit.position.cycle))
    }

    fn must_see_instructions(&self) -> bool {
        self.position.cycle >= self.must_see_from()
            || self.is_alert() && self.traps.is_any_enabled()
    }

    /// Whether anything that was planned for this point is due.
    #[inline]
    fn is_due(&self) -> bool {
        let for_motion = match &self.mode {
            Mode::Seeking(goal, _) => self.position >= *goal,
            Mode::Searching(search) => search.is_due(self.position),
            _ => false,
        };
        for_motion
            || self.wants_pause
            || self.next_edit().is_some_and(|edit| edit.position <= self.position)
    }

    /// The breakpoints that the present instruction hits, with the statement of the first.
    fn breakpoint_stop(&mut self, board: &Board) -> Option<Stop> {
        let (Point::Instruction, core) = self.point else { return None };
        // Like the turns that it has skipped, the part of one that a core makes up as it wakes
        // lies in the past.
        if core != self.position.core || Inspector(board).progress(core).cycle < self.position.cycle
        {
            return None;
        }
        let stop = self.traps.hits_at(View::new(board, &self.library), core)?;
        let stepping = match &self.mode {
            Mode::Forwards(walk) => walk.as_ref().map(|walk| walk.core),
            Mode::Searching(search) => search.core(),
            _ => None,
        };
        if stepping.is_some_and(|stepping| stepping != core) {
            self.passed += u32::from(matches!(self.mode, Mode::Forwards(_)));
            return None;
        }
        Some(stop)
    }

    /// The watchpoints that were hit since the last point, and that point.
    fn watchpoint_stop(&mut self, board: &Board) -> Option<(Position, Stop)> {
        self.traps.settle(View::new(board, &self.library))
    }

    /// Why a forward run stops at this point, if it does.
    fn forward_stop(&mut self, board: &Board, at_bkpt: bool) -> Option<Stop> {
        let watched = self.watchpoint_stop(board).map(|(_, stop)| stop);
        let reached = self.breakpoint_stop(board);
        let mut arrived = self.arrival.take();
        if let (Mode::Forwards(Some(walk)), Some(stop)) = (&self.mode, &mut arrived) {
            walk.complete(View::new(board, &self.library), stop);
        }
        let bkpt = at_bkpt.then(|| Stop::new(Reason::Bkpt, Some(self.point.1)));
        let mut stops = [bkpt, arrived, reached, watched].into_iter().flatten();
        let mut first = stops.next()?;
        first.hits.extend(stops.flat_map(|stop| stop.hits));
        Some(first)
    }

    /// Decides what the present point means for the motion.
    fn consider(&mut self, board: &mut Board, at_bkpt: bool) {
        let stop = match &self.mode {
            Mode::Stopped => None,
            Mode::AwaitingProgram | Mode::SeekingCycle(..) => self.arrival.take(),
            Mode::Forwards(_) => self.forward_stop(board, at_bkpt),
            Mode::Seeking(goal, stop) => (self.position >= *goal).then(|| stop.clone()),
            Mode::Searching(search) => {
                let (has_begun, is_over) = (search.has_begun, self.position >= search.until);
                let (from, mut found) = (search.from, Vec::new());
                if has_begun {
                    found.extend(self.watchpoint_stop(board));
                }
                self.traps.arm(View::new(board, &self.library));
                if !is_over && (has_begun || self.position.cycle >= from) {
                    let bkpt = at_bkpt.then(|| Stop::new(Reason::Bkpt, Some(self.point.1)));
                    found
                        .extend(self.breakpoint_stop(board).or(bkpt).map(|it| (self.position, it)));
                }
                return self.search_on(board, found);
            }
        };
        if let Some(stop) = stop {
            self.stop(board, stop);
        }
    }
}

impl Monitor for Driver {
    fn looks_from(&self) -> u64 {
        let is_wanted =
            self.wants_pause || self.arrival.is_some() || self.link.has_job.load(Relaxed);
        if is_wanted && self.sequel.is_none() { 0 } else { self.must_see_from() }
    }

    fn turn(&mut self, board: &Board, core: Option<u32>) -> bool {
        // No core has the id 0.
        let core = core.unwrap_or(0);
        if self.sequel.is_some() || self.repeats.take() == Some(Point::Turn) {
            return false;
        }
        let (cycle, before) = (board.cycles(), self.position);
        let view = Inspector(board);
        let turn = match core {
            0 if cycle == before.cycle => before.turn + 1,
            0 => 1,
            _ => {
                Point::Turn.rank(view.progress(core).instructions, view.is_within_instruction(core))
            }
        };
        self.position = before.max(Position { cycle, core, turn, instruction: 0 });
        self.point = (Point::Turn, core);
        self.sees_instructions = self.must_see_instructions();
        if let Mode::Forwards(Some(walk)) = &self.mode
            && let Some(CoreState::Exited(status)) = board.core_state(walk.core)
        {
            self.arrival = Some(Stop::new(Reason::CoreExited(status), Some(walk.core)));
        }
        self.is_due()
            || self.arrival.is_some()
            || self.link.has_job.load(Relaxed)
            || Inspector(board).is_at_bkpt(core)
    }

    fn sees_instructions(&self) -> bool {
        self.sees_instructions
    }

    fn instruction(&mut self, next: Upcoming) -> bool {
        if self.sequel.is_some() {
            return false;
        }
        let (core, progress) = (next.core(), next.progress());
        let is_new = self.repeats.take() != Some(Point::Instruction);
        if is_new {
            if core == self.position.core {
                let turn = Point::Instruction.rank(progress.instructions, false);
                self.position = Position { turn, instruction: 0, ..self.position };
            } else {
                self.position.instruction += 1;
            }
            self.point = (Point::Instruction, core);
            match &mut self.mode {
                Mode::Forwards(Some(walk)) if walk.core == core => {
                    self.arrival = walk.arrive(progress);
                }
                Mode::SeekingCycle(goal, cycle) if *goal == core && progress.cycle >= *cycle => {
                    self.arrival = Some(Stop::new(Reason::Arrived, Some(core)));
                }
                Mode::Searching(search) if search.has_begun && self.position < search.until => {
                    search.arrive(core, progress, self.position);
                }
                _ => {}
            }
            if self.is_due()
                || self.arrival.is_some()
                || self.traps.may_break_at(progress.pc) && self.is_alert()
            {
                return true;
            }
        }
        match &mut self.mode {
            Mode::Forwards(Some(walk)) if walk.core == core => walk.depart(next.flow(), progress),
            Mode::Searching(search) => search.depart(core, next.flow(), progress),
            _ => {}
        }
        if self.traps.is_watching()
            && let Some(access) = next.near_access()
        {
            self.access(access);
        }
        false
    }

    fn access(&mut self, access: Access) {
        if self.traps.is_watching() && self.is_alert() {
            self.wants_pause |= self.traps.touch(access, self.position);
        }
    }

    fn unseen_writes(&mut self) {
        self.wants_pause |= self.is_alert() && self.traps.touch_all(self.position);
    }

    fn loaded(&mut self, core: u32) {
        (self.traps.is_stale, self.wants_pause) = (true, true);
        match &self.mode {
            Mode::AwaitingProgram if self.arrival.is_none() => {
                self.arrival = Some(Stop::new(Reason::Start, Some(core)));
            }
            Mode::Forwards(Some(walk)) if walk.core == core => {
                self.arrival = Some(Stop::new(Reason::Start, Some(core)));
            }
            _ => {}
        }
    }

    fn paused(&mut self, board: &mut Board) {
        let (point, core) = self.point;
        let at_bkpt = point == Point::Turn && Inspector(board).is_at_bkpt(core);
        if at_bkpt {
            Controls(board).pass_bkpt(core);
        }
        self.wants_pause = false;
        self.consider(board, at_bkpt);
        self.repeat_edits(board);
        self.link.has_job.swap(false, Acquire);
        self.serve(board);
        if self.is_alert() {
            self.traps.arm(View::new(board, &self.library));
            Controls(board).set_breakpoints(self.traps.addresses());
        }
        self.repeats = Some(point);
        self.sees_instructions = point == Point::Instruction || self.must_see_instructions();
    }

    fn ended(&mut self, board: &mut Board, outcome: Result<i32, (&str, String)>) {
        let watched = self.is_alert().then(|| self.watchpoint_stop(board)).flatten();
        self.position = Position::END;
        self.has_ended.store(true, Relaxed);
        if matches!(self.mode, Mode::Searching(_)) {
            return self.search_on(board, watched.into_iter().collect());
        }
        let view = Inspector(board);
        let first = |test: fn(CoreState) -> bool| {
            view.cores().into_iter().find(|&core| board.core_state(core).is_some_and(test))
        };
        let mut stop = match outcome {
            Ok(status) => Stop::new(Reason::Exited(status), None),
            Err((kind, message)) => {
                let core = first(|state| state == CoreState::Halted)
                    .or_else(|| first(|state| state == CoreState::Polling))
                    .or_else(|| first(|state| !matches!(state, CoreState::Exited(_))));
                Stop::new(Reason::Failed { kind: kind.to_owned(), message }, core)
            }
        };
        stop.hits = watched.map_or(Vec::<Hit>::new(), |(_, stop)| stop.hits);
        self.stop(board, stop);
        self.serve(board);
    }

    fn has_left(&self) -> bool {
        self.sequel.is_some()
    }
}
