//! Running under a probe, such as the debugger.
//!
//! The cycles that the probe looks at are taken by the reference, one instruction at a time, so it
//! never sees anything that might be undone. The stretches between them run at full speed.

use super::Board;
use crate::Error;

/// The probe is asked at least this often whether it wants to look, in cycles of all cores together.
const LONGEST_STRETCH: u64 = 1 << 24;

impl Board {
    pub(super) fn run_probed(&mut self, end: u64) -> Result<(), Error> {
        while let next = self.next_moment().cycle()
            && next < end
        {
            let unseen_until = self.probe_looks_from().min(end);
            if unseen_until <= next || !self.scheduler.runs_ahead() {
                self.step_through_cycle(next)?;
                continue;
            }
            let longest = LONGEST_STRETCH / self.tiles.len() as u64;
            self.scheduler.end = unseen_until.min(next + longest);
            if let Some(node) = self.run_ahead::<true>()? {
                self.tiles[node].commit();
                self.settle_all();
                self.step_through_cycle(self.scheduler.now())?;
            }
        }
        Ok(())
    }

    /// Takes the events that are left in `cycle`.
    fn step_through_cycle(&mut self, cycle: u64) -> Result<(), Error> {
        loop {
            self.scheduler.end = cycle + 1;
            let Some(moment) = self.next_event()? else { return Ok(()) };
            if self.probe_pauses_before(moment) {
                self.pause();
            } else {
                self.is_stepping = true;
                let outcome = self.take_event(moment, cycle + 1);
                self.is_stepping = false;
                outcome?;
            }
            if let Some(error) = self.ending.take() {
                return Err(error);
            }
        }
    }
}
