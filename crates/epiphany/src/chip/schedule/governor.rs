//! Whether slices are shared among threads. This decides only the speed.
//!
//! Sharing moves tiles between the host's caches, and what that costs depends on the program and on
//! the host. So the other choice is tried now and then, and whichever is quicker is kept.

use std::time::{Duration, Instant};

const TRIAL: Duration = Duration::from_millis(3);
/// The time between trials: after a change, and once many have changed nothing.
const PERIODS: [Duration; 2] = [Duration::from_millis(6), Duration::from_millis(200)];
/// The clock is read for one batch in this many.
const BATCHES_PER_LOOK: u32 = 8;

pub(super) struct Governor {
    pub shares: bool,
    /// During a trial, the simulated cycles a second that it has to beat.
    to_beat: Option<f64>,
    period: Duration,
    /// When the present choice or its trial began, and in which cycle.
    since: Option<(Instant, u64)>,
    batches: u32,
}

impl Governor {
    pub fn new(shares: bool) -> Self {
        Self { shares, to_beat: None, period: PERIODS[0], since: None, batches: 0 }
    }

    /// Notes that a batch is about to run, or could, in `cycle`.
    #[inline]
    pub fn note_batch(&mut self, cycle: u64) {
        self.batches = self.batches.wrapping_add(1);
        if self.batches.is_multiple_of(BATCHES_PER_LOOK) {
            self.look(Instant::now(), cycle);
        }
    }

    fn look(&mut self, now: Instant, cycle: u64) {
        let (began, first_cycle) = *self.since.get_or_insert((now, cycle));
        if now - began < if self.to_beat.is_some() { TRIAL } else { self.period } {
            return;
        }
        let rate = (cycle - first_cycle) as f64 / (now - began).as_secs_f64();
        self.since = Some((now, cycle));
        match self.to_beat.take() {
            None => (self.to_beat, self.shares) = (Some(rate), !self.shares),
            Some(other) if rate > other => self.period = PERIODS[0],
            Some(_) => (self.period, self.shares) = (PERIODS[1].min(2 * self.period), !self.shares),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_spends_nearly_all_its_time_on_the_quicker_choice() {
        for sharing_is_quicker in [false, true] {
            let (mut governor, start) = (Governor::new(true), Instant::now());
            let (mut cycle, mut well_spent) = (0, 0);
            for millisecond in 0..2000 {
                let is_right = governor.shares == sharing_is_quicker;
                (cycle, well_spent) =
                    (cycle + 100 + 20 * u64::from(is_right), well_spent + u32::from(is_right));
                governor.look(start + Duration::from_millis(millisecond), cycle);
            }
            assert!(well_spent > 1900, "{well_spent}");
        }
    }
}
