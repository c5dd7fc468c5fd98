//! Looks for the last place before a given point at which to stop.

use corefield_epiphany::{
    Board,
    debug::{Flow, Inspector, Progress},
};

use super::{Position, walk::Walk};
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
pub enum Quarry {
    /// Any breakpoint or watchpoint.
    Hit,
    /// Those, or the start of a core's step.
    Step(Walk),
    /// Only the last execution of this instruction that began by `cycle`.
    Instruction { core: u32, pc: u32, cycle: u64 },
}

pub struct Search {
    quarry: Quarry,
    /// The cycle at which this pass begins to look.
    pub from: u64,
    pub has_begun: bool,
    /// The point that the search set out from, and the board's cycle there.
    pub until: Position,
    until_cycle: u64,
    last_hit: Option<(Position, Stop)>,
    /// The places where the step might end. Each is later and deeper than the one before.
    marks: Vec<(Depth, Position, Option<Statement>)>,
}

impl Search {
    pub(super) fn new(mut quarry: Quarry, until: Position, board: &Board) -> Self {
        let (until_cycle, cores) = (board.cycles(), Inspector(board).cores().len().max(1));
        let from = until_cycle.saturating_sub(FIRST_SPAN / cores as u64);
        if let Quarry::Step(walk) = &mut quarry {
            walk.forget(from == 0);
        }
        Self {
            quarry,
            from,
            has_begun: false,
            until,
            until_cycle,
            last_hit: None,
            marks: Vec::new(),
        }
    }

    /// The core that is stepping.
    pub fn core(&self) -> Option<u32> {
        if let Quarry::Step(walk) = &self.quarry { Some(walk.core) } else { None }
    }

    /// Whether the pass begins or ends at `position`.
    #[inline]
    pub(super) fn is_due(&self, position: Position) -> bool {
        position >= self.until || !self.has_begun && position.cycle >= self.from
    }

    pub(super) fn note_hit(&mut self, position: Position, stop: Stop) {
        if !matches!(self.quarry, Quarry::Instruction { .. }) {
            self.last_hit = Some((position, stop));
        }
    }

    /// `core` has come to an instruction.
    #[inline]
    pub(super) fn arrive(&mut self, core: u32, progress: Progress, position: Position) {
        match &mut self.quarry {
            Quarry::Step(walk) if walk.core == core => walk.visit(progress, |depth, statement| {
                while self.marks.pop_if(|(deeper, ..)| *deeper >= depth).is_some() {}
                self.marks.push((depth, position, statement.cloned()));
            }),
            &mut Quarry::Instruction { core: wanted, pc, cycle }
                if wanted == core && pc == progress.pc && progress.cycle <= cycle =>
            {
                self.last_hit = Some((position, Stop::new(Reason::Arrived, Some(core))));
            }
            _ => {}
        }
    }

    /// `core` is executing that instruction.
    #[inline]
    pub fn depart(&mut self, core: u32, flow: Flow, progress: Progress) {
        if let Quarry::Step(walk) = &mut self.quarry
            && walk.core == core
            && self.has_begun
        {
            walk.depart(flow, progress);
        }
    }

    /// Ends a pass. The result is where to stop, or `None` if another pass is needed.
    pub(super) fn conclude(&mut self, board: &Board) -> Option<(Position, Stop)> {
        let mut found = self.last_hit.take();
        if let Quarry::Step(walk) = &mut self.quarry {
            let limit = walk.limit_from(Inspector(board).progress(walk.core));
            if let Some((_, position, statement)) = self.marks.drain(..).rfind(|it| it.0 <= limit)
                && found.as_ref().is_none_or(|(hit, _)| *hit < position)
            {
                let stop = Stop { statement, ..Stop::new(Reason::Arrived, Some(walk.core)) };
                found = Some((position, stop));
            }
        }
        if found.is_some() || self.from == 0 {
            return found.or_else(|| Some((Position::default(), Stop::new(Reason::Start, None))));
        }
        let span = (self.until_cycle - self.from).saturating_mul(WIDENING);
        (self.from, self.has_begun) = (self.until_cycle.saturating_sub(span), false);
        if let Quarry::Step(walk) = &mut self.quarry {
            walk.forget(self.from == 0);
        }
        None
    }
}
