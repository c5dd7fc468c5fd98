//! The reference: one event at a time, in order. `schedule.window=1` selects it.
//!
//! No core gets past another's next event, so there are no checkpoints, no outboxes and no threads.

use super::{Board, Kind, Moment};
use crate::{Error, chip::tile::State, engine::Limits};

/// The most cycles that a core runs at a time when nothing else is due, so that Ctrl-C is heard.
pub(super) const LONGEST_RUN: u64 = 1 << 20;

impl Board {
    pub(super) fn run_reference(&mut self) -> Result<(), Error> {
        while let Some(moment) = self.next_event()? {
            let until = self.alone_until(moment.node()).min(moment.cycle() + LONGEST_RUN);
            self.take_event(moment, until.min(self.scheduler.end))?;
        }
        Ok(())
    }

    /// Does what is due at `moment`. A core begins no instruction in cycle `until` or later.
    pub(super) fn take_event(&mut self, moment: Moment, until: u64) -> Result<(), Error> {
        let node = moment.node();
        match moment.kind() {
            Kind::Arrival => self.deliver_next(),
            Kind::Dma => self.step_dma(node)?,
            Kind::Core => {
                if self.prepare_core(node)? {
                    self.execute(node, Limits::exactly(until));
                    self.reschedule_core(node);
                }
            }
        }
        Ok(())
    }

    /// Serves the request of a core whose moment has come, or wakes it for an interrupt. Returns
    /// whether it begins an instruction at this moment, without the board having served it first.
    #[inline]
    pub(super) fn prepare_core(&mut self, node: usize) -> Result<bool, Error> {
        let (now, tile) = (self.scheduler.now(), &mut self.tiles[node]);
        tile.commit();
        match tile.state {
            State::Requesting(request) => {
                let outcome = self.take_request(node, request);
                self.reschedule_core(node);
                outcome.and(Ok(false))
            }
            State::Ready if tile.core.cpu.is_active() && tile.core.cpu.cycle == now => Ok(true),
            _ => {
                self.catch_up(node);
                let tile = &self.tiles[node];
                Ok(matches!(tile.state, State::Ready) && tile.core.cpu.cycle == now)
            }
        }
    }
}
