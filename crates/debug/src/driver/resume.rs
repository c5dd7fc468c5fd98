//! Resuming a stopped run, and interrupting one that is going.

use corefield_debug_target::{Accessor, CoreState, Target};

use super::{
    AfterRun, Driver, Mode, Position,
    search::{Search, SearchGoal},
    stepper::Stepper,
};
use crate::{
    Result, refuse,
    stop::{Direction, Reason, Resume, Stop},
};

impl Driver {
    /// Sets a stopped run going.
    pub fn resume(&mut self, target: &mut dyn Target, request: Resume) -> Result {
        let view = self.view(target);
        let is_forwards = match request {
            Resume::Continue(direction) | Resume::Step(direction, ..) => {
                direction == Direction::Forwards
            }
            Resume::ToCycle(core, cycle) => {
                cycle > view.target.progress(core).cycle && self.position != Position::END
            }
            Resume::ToAccess(_) | Resume::Restart => false,
        };
        if let Resume::Step(_, core, _) | Resume::ToCycle(core, _) = request
            && !view.target.used_cores().contains(&core)
        {
            refuse!("{} has no program", view.core_name(core));
        } else if !matches!(self.mode, Mode::Stopped) {
            refuse!("the run is going already");
        } else if !is_forwards && !self.can_reverse {
            refuse!("a run with a host program cannot go backwards");
        } else if is_forwards && self.position == Position::END {
            refuse!(
                "the run is over{}",
                if self.can_reverse { "; it can only go backwards" } else { "" }
            );
        }
        let search = |goal| Mode::Searching(Search::new(goal, self.position, target).into());
        self.mode = match request {
            Resume::Continue(Direction::Forwards) => Mode::Forwards(None),
            Resume::Continue(Direction::Backwards) => search(SearchGoal::Hit),
            Resume::Step(Direction::Forwards, core, kind) => {
                if let Some(CoreState::Exited(_)) = target.state(core) {
                    refuse!("{} has exited", view.core_name(core));
                }
                Mode::Forwards(Some(Stepper::new(view, core, kind)?))
            }
            Resume::Step(Direction::Backwards, core, kind) => {
                search(SearchGoal::Step(Stepper::new(view, core, kind)?))
            }
            Resume::ToCycle(core, cycle) => Mode::SeekingCycle(core, cycle),
            Resume::ToAccess(Accessor::Core { core, pc, cycle }) => {
                search(SearchGoal::Instruction { core, pc, cycle })
            }
            Resume::ToAccess(_) => refuse!("that access was not made by a core's instruction"),
            Resume::Restart => Mode::Seeking(Position::default(), Stop::new(Reason::Start, None)),
        };
        if is_forwards {
            // Memory may have changed while the watchpoints were not looking.
            self.table.is_stale |= self.table.is_watching();
        } else {
            self.leave(
                target,
                if request == Resume::Restart { AfterRun::Afresh } else { AfterRun::Replay },
            );
        }
        Ok(())
    }

    /// Stops a run that is going. A search goes back to where it set out from.
    pub fn interrupt(&mut self, target: &mut dyn Target) {
        let stop = Stop::new(Reason::Interrupted, None);
        match &self.mode {
            Mode::Stopped => {}
            Mode::Searching(search) => self.mode = Mode::Seeking(search.until, stop),
            _ => self.stop(target, stop),
        }
    }

    /// Gives a search the hits that were `found` at this point, and acts on its result.
    pub(super) fn search_on(&mut self, target: &mut dyn Target, found: Vec<(Position, Stop)>) {
        let Mode::Searching(search) = &mut self.mode else { return };
        search.has_begun |= self.position.cycle >= search.from;
        found.into_iter().for_each(|(position, stop)| search.note_hit(position, stop));
        if self.position < search.until {
            return;
        }
        if let Some((position, stop)) = search.conclude(target) {
            self.mode = Mode::Seeking(position, stop);
        }
        self.leave(target, AfterRun::Replay);
    }
}
