//! What the driver does at each point of the run.

use std::sync::atomic::Ordering::{Acquire, Relaxed};

use corefield_debug_target::{Access, CallEffect, CoreState, Monitor, Progress, Target, Turn};

use super::{Driver, Mode, Point, Position};
use crate::{
    stop::{Reason, Stop},
    view::View,
};

/// No instruction lasts this many cycles, unless it waits for the mesh.
const LONGEST_INSTRUCTION: u64 = 256;

impl Driver {
    /// Whether breakpoints and watchpoints count just now.
    fn checks_breakpoints(&self) -> bool {
        match &self.mode {
            Mode::Forwards(_) => true,
            Mode::Searching(search) => search.has_begun,
            _ => false,
        }
    }

    /// The first cycle whose instructions must be seen.
    fn must_see_from(&self) -> u64 {
        let for_request = match &self.mode {
            _ if self.after_run.is_some() => u64::MAX,
            Mode::Stopped | Mode::AwaitingProgram => 0,
            Mode::Forwards(stepper) if stepper.is_some() || self.table.needs_every_point() => 0,
            Mode::Forwards(_) => u64::MAX,
            Mode::Seeking(goal, _) => goal.cycle,
            Mode::SeekingCycle(_, goal) => goal.saturating_sub(LONGEST_INSTRUCTION),
            Mode::Searching(search) => search.from,
        };
        self.next_edit().map_or(for_request, |edit| for_request.min(edit.position.cycle))
    }

    fn must_see_instructions(&self) -> bool {
        self.position.cycle >= self.must_see_from()
            || self.checks_breakpoints() && self.table.is_any_enabled()
    }

    /// Whether anything that was planned for this point is due.
    #[inline]
    fn is_due(&self) -> bool {
        let for_request = match &self.mode {
            Mode::Seeking(goal, _) => self.position >= *goal,
            Mode::Searching(search) => search.is_due(self.position),
            _ => false,
        };
        for_request
            || self.wants_pause
            || self.next_edit().is_some_and(|edit| edit.position <= self.position)
    }

    /// The breakpoints that the present instruction hits, with the statement of the first.
    fn breakpoint_stop(&mut self, target: &dyn Target) -> Option<Stop> {
        let (Point::Instruction, core) = self.point else { return None };
        // A core that wakes from a polling loop first catches up on part of an iteration. Those
        // instructions lie in the past, as the skipped iterations do, so they hit no breakpoint.
        if core != self.position.core || target.progress(core).cycle < self.position.cycle {
            return None;
        }
        let stop = self.table.hits_at(View::new(target, &self.cache), core)?;
        let stepping = match &self.mode {
            Mode::Forwards(stepper) => stepper.as_ref().map(|stepper| stepper.core),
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
    fn watchpoint_stop(&mut self, target: &dyn Target) -> Option<(Position, Stop)> {
        self.table.watches.settle(&self.table.all, View::new(target, &self.cache))
    }

    /// Why a forward run stops at this point, if it does.
    fn forward_stop(&mut self, target: &dyn Target, at_bkpt: bool) -> Option<Stop> {
        let watched = self.watchpoint_stop(target).map(|(_, stop)| stop);
        let reached = self.breakpoint_stop(target);
        let mut arrived = self.arrival.take();
        if let (Mode::Forwards(Some(stepper)), Some(stop)) = (&self.mode, &mut arrived) {
            stepper.complete(View::new(target, &self.cache), stop);
        }
        let bkpt = at_bkpt.then(|| Stop::new(Reason::Bkpt, Some(self.point.1)));
        let mut stops = [bkpt, arrived, reached, watched].into_iter().flatten();
        let mut first = stops.next()?;
        first.hits.extend(stops.flat_map(|stop| stop.hits));
        Some(first)
    }

    /// Decides what the present point means for the request.
    fn consider(&mut self, target: &mut dyn Target, at_bkpt: bool) {
        let stop = match &self.mode {
            Mode::Stopped => None,
            Mode::AwaitingProgram | Mode::SeekingCycle(..) => self.arrival.take(),
            Mode::Forwards(_) => self.forward_stop(target, at_bkpt),
            Mode::Seeking(goal, stop) => (self.position >= *goal).then(|| stop.clone()),
            Mode::Searching(search) => {
                let (has_begun, is_over) = (search.has_begun, self.position >= search.until);
                let (from, mut found) = (search.from, Vec::new());
                if has_begun {
                    found.extend(self.watchpoint_stop(target));
                }
                self.table.arm(View::new(target, &self.cache));
                if !is_over && (has_begun || self.position.cycle >= from) {
                    let bkpt = at_bkpt.then(|| Stop::new(Reason::Bkpt, Some(self.point.1)));
                    found.extend(
                        self.breakpoint_stop(target).or(bkpt).map(|it| (self.position, it)),
                    );
                }
                return self.search_on(target, found);
            }
        };
        if let Some(stop) = stop {
            self.stop(target, stop);
        }
    }
}

impl Monitor for Driver {
    fn looks_from(&self) -> u64 {
        let is_wanted =
            self.wants_pause || self.arrival.is_some() || self.channels.has_call.load(Relaxed);
        if is_wanted && self.after_run.is_none() { 0 } else { self.must_see_from() }
    }

    fn turn(&mut self, target: &dyn Target, next: Turn) -> bool {
        if self.after_run.is_some() || self.repeats.take() == Some(Point::Turn) {
            return false;
        }
        let (Turn { cycle, core, .. }, before) = (next, self.position);
        let turn = match core {
            0 if cycle == before.cycle => before.turn + 1,
            0 => 1,
            _ => Point::Turn.rank(next.instructions, next.is_within_instruction),
        };
        self.position = before.max(Position { cycle, core, turn, instruction: 0 });
        self.point = (Point::Turn, core);
        self.sees_instructions = self.must_see_instructions();
        if let Mode::Forwards(Some(stepper)) = &self.mode
            && let Some(CoreState::Exited(status)) = target.state(stepper.core)
        {
            self.arrival = Some(Stop::new(Reason::CoreExited(status), Some(stepper.core)));
        }
        self.is_due()
            || self.arrival.is_some()
            || self.channels.has_call.load(Relaxed)
            || next.is_at_bkpt
    }

    fn sees_instructions(&self) -> bool {
        self.sees_instructions
    }

    fn instruction(
        &mut self,
        core: u32,
        progress: Progress,
        effect: CallEffect,
        access: Option<Access>,
    ) -> bool {
        if self.after_run.is_some() {
            return false;
        }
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
                Mode::Forwards(Some(stepper)) if stepper.core == core => {
                    self.arrival = stepper.arrive(progress);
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
                || self.table.may_break_at(progress.pc) && self.checks_breakpoints()
            {
                return true;
            }
        }
        match &mut self.mode {
            Mode::Forwards(Some(stepper)) if stepper.core == core => {
                stepper.depart(effect, progress)
            }
            Mode::Searching(search) => search.depart(core, effect, progress),
            _ => {}
        }
        if let Some(access) = access {
            self.access(access);
        }
        false
    }

    fn access(&mut self, access: Access) {
        if self.table.is_watching() && self.checks_breakpoints() {
            self.wants_pause |= self.table.watches.note_access(access, self.position);
        }
    }

    fn unseen_writes(&mut self) {
        self.wants_pause |=
            self.checks_breakpoints() && self.table.watches.note_unseen_writes(self.position);
    }

    fn loaded(&mut self, core: u32) {
        (self.table.is_stale, self.wants_pause) = (true, true);
        match &self.mode {
            Mode::AwaitingProgram if self.arrival.is_none() => {
                self.arrival = Some(Stop::new(Reason::Start, Some(core)));
            }
            Mode::Forwards(Some(stepper)) if stepper.core == core => {
                self.arrival = Some(Stop::new(Reason::Start, Some(core)));
            }
            _ => {}
        }
    }

    fn paused(&mut self, target: &mut dyn Target) {
        let (point, core) = self.point;
        let at_bkpt = point == Point::Turn && target.pass_bkpt(core);
        self.wants_pause = false;
        self.consider(target, at_bkpt);
        self.repeat_edits(target);
        self.channels.has_call.swap(false, Acquire);
        self.serve(target);
        if self.checks_breakpoints() {
            self.table.arm(View::new(target, &self.cache));
            target.set_breakpoints(self.table.addresses());
        }
        self.repeats = Some(point);
        self.sees_instructions = point == Point::Instruction || self.must_see_instructions();
    }

    fn ended(&mut self, target: &mut dyn Target, outcome: Result<i32, (&str, String)>) {
        let watched = self.checks_breakpoints().then(|| self.watchpoint_stop(target)).flatten();
        self.position = Position::END;
        self.has_ended.store(true, Relaxed);
        if matches!(self.mode, Mode::Searching(_)) {
            return self.search_on(target, watched.into_iter().collect());
        }
        let first = |test: fn(CoreState) -> bool| {
            target.used_cores().into_iter().find(|&core| target.state(core).is_some_and(test))
        };
        let mut stop = match outcome {
            Ok(status) => Stop::new(Reason::Exited(status), None),
            Err((kind, message)) => {
                let core = first(|state| state == CoreState::Halted)
                    .or_else(|| first(|state| matches!(state, CoreState::Polling(_))))
                    .or_else(|| first(|state| !matches!(state, CoreState::Exited(_))));
                Stop::new(Reason::Failed { kind: kind.to_owned(), message }, core)
            }
        };
        stop.hits = watched.map(|(_, stop)| stop.hits).unwrap_or_default();
        self.stop(target, stop);
        self.serve(target);
    }

    fn has_left(&self) -> bool {
        self.after_run.is_some()
    }
}
