//! Looks for the last place before a given point at which to stop.

use corefield_debug_target::{CallEffect, Progress, Target};

use super::{Position, stepper::Stepper};
use crate::{
    stack::Depth,
    statements::Statement,
    stop::{Reason, Stop},
};

/// The first pass looks at about this many cycles, of all cores together.
const FIRST_SPAN: u64 = 1 << 21;
/// Each pass that finds nothing is followed by one that looks this many times as far back.
const WIDENING: u64 = 8;

/// What a search is for.
pub enum SearchGoal {
    /// Any breakpoint or watchpoint.
    Hit,
    /// Those, or the start of a core's step.
    Step(Stepper),
    /// Only the last execution of this instruction that began by `cycle`.
    Instruction { core: u32, pc: u32, cycle: u64 },
}

pub struct Search {
    goal: SearchGoal,
    /// The cycle at which this pass begins to look.
    pub from: u64,
    pub has_begun: bool,
    /// The point that the search set out from, and the target's cycle there.
    pub until: Position,
    until_cycle: u64,
    last_hit: Option<(Position, Stop)>,
    /// The places where the step might end. Each is later and deeper than the one before.
    candidates: Vec<(Depth, Position, Option<Statement>)>,
}

impl Search {
    pub(super) fn new(mut goal: SearchGoal, until: Position, target: &dyn Target) -> Self {
        let (until_cycle, cores) = (target.cycle(), target.used_cores().len().max(1));
        let from = until_cycle.saturating_sub(FIRST_SPAN / cores as u64);
        if let SearchGoal::Step(stepper) = &mut goal {
            stepper.forget(from == 0);
        }
        Self {
            goal,
            from,
            has_begun: false,
            until,
            until_cycle,
            last_hit: None,
            candidates: Vec::new(),
        }
    }

    /// The core that is stepping.
    pub fn core(&self) -> Option<u32> {
        if let SearchGoal::Step(stepper) = &self.goal { Some(stepper.core) } else { None }
    }

    /// Whether the pass begins or ends at `position`.
    #[inline]
    pub(super) fn is_due(&self, position: Position) -> bool {
        position >= self.until || !self.has_begun && position.cycle >= self.from
    }

    pub(super) fn note_hit(&mut self, position: Position, stop: Stop) {
        if !matches!(self.goal, SearchGoal::Instruction { .. }) {
            self.last_hit = Some((position, stop));
        }
    }

    /// `core` has come to an instruction.
    #[inline]
    pub(super) fn arrive(&mut self, core: u32, progress: Progress, position: Position) {
        match &mut self.goal {
            SearchGoal::Step(stepper) if stepper.core == core => {
                stepper.visit(progress, |depth, statement| {
                    while self.candidates.pop_if(|(deeper, ..)| *deeper >= depth).is_some() {}
                    self.candidates.push((depth, position, statement.cloned()));
                })
            }
            &mut SearchGoal::Instruction { core: wanted, pc, cycle }
                if wanted == core && pc == progress.pc && progress.cycle <= cycle =>
            {
                self.last_hit = Some((position, Stop::new(Reason::Arrived, Some(core))));
            }
            _ => {}
        }
    }

    /// `core` is executing that instruction.
    #[inline]
    pub fn depart(&mut self, core: u32, effect: CallEffect, progress: Progress) {
        if let SearchGoal::Step(stepper) = &mut self.goal
            && stepper.core == core
            && self.has_begun
        {
            stepper.depart(effect, progress);
        }
    }

    /// Ends a pass. The result is where to stop, or `None` if another pass is needed.
    pub(super) fn conclude(&mut self, target: &dyn Target) -> Option<(Position, Stop)> {
        let mut found = self.last_hit.take();
        if let SearchGoal::Step(stepper) = &mut self.goal {
            let limit = stepper.limit_from(target.progress(stepper.core));
            if let Some((_, position, statement)) =
                self.candidates.drain(..).rfind(|it| it.0 <= limit)
                && found.as_ref().is_none_or(|(hit, _)| *hit < position)
            {
                let stop = Stop { statement, ..Stop::new(Reason::Arrived, Some(stepper.core)) };
                found = Some((position, stop));
            }
        }
        if found.is_some() || self.from == 0 {
            return found.or_else(|| Some((Position::default(), Stop::new(Reason::Start, None))));
        }
        let span = (self.until_cycle - self.from).saturating_mul(WIDENING);
        (self.from, self.has_begun) = (self.until_cycle.saturating_sub(span), false);
        if let SearchGoal::Step(stepper) = &mut self.goal {
            stepper.forget(self.from == 0);
        }
        None
    }
}
