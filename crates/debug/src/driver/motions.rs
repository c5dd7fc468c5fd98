//! Starting and interrupting motions.

use corefield_epiphany::{Board, CoreState, debug::Accessor};

use super::{
    Driver, Mode, Position, Sequel,
    search::{Quarry, Search},
    walk::Walk,
};
use crate::{
    Result, refuse,
    stop::{Direction, Motion, Reason, Stop},
};

impl Driver {
    /// Sets a stopped run going.
    pub fn resume(&mut self, board: &mut Board, motion: Motion) -> Result {
        let view = self.view(board);
        let is_forwards = match motion {
            Motion::Continue(direction) | Motion::Step(direction, ..) => {
                direction == Direction::Forwards
            }
            Motion::ToCycle(core, cycle) => {
                cycle > view.board.progress(core).cycle && self.position != Position::END
            }
            Motion::ToAccess(_) | Motion::Restart => false,
        };
        if let Motion::Step(_, core, _) | Motion::ToCycle(core, _) = motion
            && !view.board.cores().contains(&core)
        {
            refuse!("{} has no program", view.board.name(core));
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
        let search = |quarry| Mode::Searching(Search::new(quarry, self.position, board).into());
        self.mode = match motion {
            Motion::Continue(Direction::Forwards) => Mode::Forwards(None),
            Motion::Continue(Direction::Backwards) => search(Quarry::Hit),
            Motion::Step(Direction::Forwards, core, stride) => {
                if let Some(CoreState::Exited(_)) = board.core_state(core) {
                    refuse!("{} has exited", view.board.name(core));
                }
                Mode::Forwards(Some(Walk::new(view, core, stride)?))
            }
            Motion::Step(Direction::Backwards, core, stride) => {
                search(Quarry::Step(Walk::new(view, core, stride)?))
            }
            Motion::ToCycle(core, cycle) => Mode::SeekingCycle(core, cycle),
            Motion::ToAccess(Accessor::Core { core, pc, cycle }) => {
                search(Quarry::Instruction { core, pc, cycle })
            }
            Motion::ToAccess(_) => refuse!("that access was not made by a core's instruction"),
            Motion::Restart => Mode::Seeking(Position::default(), Stop::new(Reason::Start, None)),
        };
        if is_forwards {
            // Memory may have changed while the watchpoints were not looking.
            self.traps.is_stale |= self.traps.is_watching();
        } else {
            self.leave(
                board,
                if motion == Motion::Restart { Sequel::Afresh } else { Sequel::Replay },
            );
        }
        Ok(())
    }

    /// Stops a run that is going. A search goes back to where it set out from.
    pub fn interrupt(&mut self, board: &mut Board) {
        let stop = Stop::new(Reason::Interrupted, None);
        match &self.mode {
            Mode::Stopped => {}
            Mode::Searching(search) => self.mode = Mode::Seeking(search.until, stop),
            _ => self.stop(board, stop),
        }
    }

    /// Gives a search the hits that were `found` at this point, and acts on its result.
    pub(super) fn search_on(&mut self, board: &mut Board, found: Vec<(Position, Stop)>) {
        let Mode::Searching(search) = &mut self.mode else { return };
        search.has_begun |= self.position.cycle >= search.from;
        found.into_iter().for_each(|(position, stop)| search.note_hit(position, stop));
        if self.position < search.until {
            return;
        }
        if let Some((position, stop)) = search.conclude(board) {
            self.mode = Mode::Seeking(position, stop);
        }
        self.leave(board, Sequel::Replay);
    }
}
