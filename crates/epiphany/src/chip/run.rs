//! Advancing simulated time.

use super::{Board, schedule::END_OF_TIME, tile::State};
use crate::{Error, engine::interpreter::Request};

/// Cycles between looks at whether only transfers are still going on.
const EXIT_CHECK_INTERVAL: u64 = 1 << 24;
/// The checker is given all cores' logs at each multiple of some cycles, which bounds them: on
/// a chip of up to 64 cores, and on a larger one.
const LOG_INTERVALS: [u64; 2] = [1 << 12, 1 << 10];

/// Whether a board has anything left to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
    /// A core, a timer or a transfer is still at work.
    Running,
    /// Nothing more can happen until the host acts.
    Quiet,
}

impl Board {
    /// The present time, in cycles.
    #[inline]
    pub fn cycles(&self) -> u64 {
        self.scheduler.now()
    }

    /// Lets `cycles` cycles pass. Cores that are idle, halted or polling cost no host time.
    ///
    /// A fault halts its core and ends the call early; the other cores can go on after it.
    pub fn advance(&mut self, cycles: u64) -> Result<Activity, Error> {
        let end = self.cycles().saturating_add(cycles).min(END_OF_TIME);
        let activity = self.run_until(end)?;
        if !self.scheduler.is_cut_short {
            self.scheduler.skip_to(end);
        }
        Ok(activity)
    }

    /// Runs until nothing more can happen, and returns the first exit status that is not zero.
    ///
    /// Cores that wait for ever are a deadlock, and reaching `max_cycles` is an error too.
    pub fn run(&mut self, max_cycles: Option<u64>) -> Result<i32, Error> {
        let limit = max_cycles.unwrap_or(END_OF_TIME).min(END_OF_TIME);
        let mut end = self.cycles();
        let activity = loop {
            end = (end + EXIT_CHECK_INTERVAL).min(limit);
            match self.run_until(end)? {
                // A circular DMA chain would outlive its program for ever.
                Activity::Running if self.all_exited() => break Activity::Quiet,
                Activity::Running if end < limit => {}
                Activity::Running => break self.exit_at(limit)?,
                Activity::Quiet => break Activity::Quiet,
            }
        };
        if activity == Activity::Quiet {
            self.scheduler
                .skip_to(self.tiles.iter().map(|tile| tile.last_active).fold(0, u64::max));
            self.with_checker(|checker| checker.host_waited());
        }
        self.conclude(activity, max_cycles)
            .inspect_err(|error| self.findings.push(error.to_finding()))
    }

    /// Lets the run end in cycle `limit`, if all that is left of it is for cores to exit then.
    fn exit_at(&mut self, limit: u64) -> Result<Activity, Error> {
        let exits = |tile: &super::Tile| {
            matches!(tile.state, State::Requesting(Request::Trap(3..=5)))
                && tile.core_time() == limit
        };
        match self.tiles.iter().all(|tile| exits(tile) || tile.core_time() == super::NEVER) {
            true if self.tiles.iter().any(exits) => self.run_until(limit + 1),
            _ => Ok(Activity::Running),
        }
    }

    fn run_until(&mut self, end: u64) -> Result<Activity, Error> {
        let interval = LOG_INTERVALS[usize::from(self.tiles.len() > 64)];
        let outcome = loop {
            let next = self.next_moment().cycle().min(end);
            let until = if self.keeps_logs() { (next / interval + 1) * interval } else { end };
            let outcome = self.take_events(until.min(end));
            self.hand_over_logs();
            let is_over = until >= end || self.scheduler.is_cut_short;
            if is_over || !matches!(outcome, Ok(Activity::Running)) {
                break outcome;
            }
        };
        self.with_probe(|probe| probe.flush());
        outcome.inspect_err(|error| self.findings.push(error.to_finding()))
    }
}
