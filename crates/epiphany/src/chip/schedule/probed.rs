//! Running under a probe, such as the debugger.
//!
//! The cycles that the probe looks at are taken by the reference, one instruction at a time, so it
//! never sees anything that might be undone. The stretches between them run at full speed.

use super::Board;
use crate::{Error, chip::NEVER};

/// The probe is asked at least this often whether it wants to look, in cycles of all cores together.
const LONGEST_STRETCH: u64 = 1 << 24;

impl Board {
    pub(super) fn run_probed(&mut self, end: u64) -> Result<(), Error> {
        self.scheduler.stops_for_breakpoints = true;
        while let next = self.next_moment().cycle()
            && next < end
        {
            let at_breakpoints = self.tiles.iter().filter(|tile| tile.is_at_breakpoint());
            let unseen_until = match self.probe_looks_from() {
                cycle if cycle <= next => cycle,
                cycle => {
                    cycle.min(at_breakpoints.map(|tile| tile.core_time()).fold(NEVER, u64::min))
                }
            };
            if unseen_until > next {
                let longest = LONGEST_STRETCH / self.tiles.len() as u64;
                self.run_stretch(unseen_until.min(end).min(next + longest))?;
                // A breakpoint may have cut the stretch short. One that has come to its end is
                // settled, and must not make a quiet board's clock run on.
                if self.next_moment() == super::Moment::NEVER {
                    break;
                }
                self.scheduler.skip_to(self.scheduler.end);
                self.settle_all();
            } else {
                self.step_through_cycle(next)?;
            }
        }
        Ok(())
    }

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
