//! Advancing simulated time.

use super::{Board, agenda::END_OF_TIME, node::State};
use crate::{
    Error,
    engine::{Limits, Stop},
};

/// The most cycles that a core runs in one turn, even when it is alone.
const MAX_TURN: u64 = 1 << 20;
/// Cycles between looks at whether only transfers are still going on.
const EXIT_CHECK_INTERVAL: u64 = 1 << 24;
/// A window of at least this many cycles ends at the next backward jump, and not on the cycle.
const MIN_SOFT_WINDOW: u64 = 64;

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
    pub fn cycles(&self) -> u64 {
        self.now
    }

    /// Lets `cycles` cycles pass. Cores that are idle, halted or polling cost no host time.
    ///
    /// A fault halts its core and ends the call early; the other cores can go on after it.
    pub fn advance(&mut self, cycles: u64) -> Result<Activity, Error> {
        let end = self.now.saturating_add(cycles).min(END_OF_TIME);
        let activity = self.run_until(end)?;
        self.now = end;
        Ok(activity)
    }

    /// Runs until nothing more can happen, and returns the first exit status that is not zero.
    ///
    /// Cores that wait for ever are a deadlock, and reaching `max_cycles` is an error too.
    pub fn run(&mut self, max_cycles: Option<u64>) -> Result<i32, Error> {
        let limit = max_cycles.unwrap_or(END_OF_TIME).min(END_OF_TIME);
        let mut end = self.now;
        let activity = loop {
            end = (end + EXIT_CHECK_INTERVAL).min(limit);
            match self.run_until(end)? {
                // A circular DMA chain would outlive its program for ever.
                Activity::Running if self.all_exited() => break Activity::Quiet,
                Activity::Running if end < limit => {}
                activity => break activity,
            }
        };
        self.now = self.nodes.iter().map(|node| node.last_active).fold(self.now, u64::max);
        self.conclude(activity, max_cycles)
            .inspect_err(|error| self.findings.push(error.to_finding()))
    }

    fn run_until(&mut self, end: u64) -> Result<Activity, Error> {
        while let Some((time, node)) = self.agenda.first() {
            // An instruction that started in time still reaches the board.
            let finishing =
                matches!(self.nodes[node].state, State::Requesting { .. }) && time == end;
            if time >= end && !finishing {
                return Ok(Activity::Running);
            }
            self.now = self.now.max(time);
            let outcome = self.turn(node, time, end);
            self.update_monitors();
            self.reschedule(node);
            outcome.inspect_err(|error| self.findings.push(error.to_finding()))?;
        }
        Ok(Activity::Quiet)
    }

    #[inline]
    pub(super) fn reschedule(&mut self, node: usize) {
        self.agenda.set(node, self.nodes[node].next_time());
    }

    /// Does the one thing that is due at `node` at `time`.
    fn turn(&mut self, node: usize, time: u64, end: u64) -> Result<(), Error> {
        let this = &mut self.nodes[node];
        if let Some((_, transaction)) = this.inbox.pop_front_if(|&mut (arrival, _)| arrival <= time)
        {
            self.deliver(node, time, transaction);
        } else if let Some(channel) = this.dma.iter().position(|channel| channel.time <= time) {
            self.step_dma(node, channel)?;
        } else if let State::Requesting { pc, request } = this.state {
            this.state = State::Ready;
            self.serve(node, pc, request)?;
        } else {
            self.catch_up(node);
            if matches!(self.nodes[node].state, State::Ready | State::Polling)
                && !self.try_to_park(node)
            {
                self.run_ahead(node, end);
            }
        }
        Ok(())
    }

    fn run_ahead(&mut self, node: usize, end: u64) {
        let this = &mut self.nodes[node];
        let start = this.core.cpu.cycle;
        let window_end = self.agenda.first_except(node).max(start).saturating_add(this.window);
        let interrupting = this.dma.iter().filter(|channel| channel.will_interrupt());
        let limit = interrupting.map(|channel| channel.time).fold(this.inbox_time(), u64::min);
        let hard = limit.min(end).min(start + MAX_TURN);
        let exact = self.parameters.window < MIN_SOFT_WINDOW;
        self.execute(
            node,
            if exact {
                Limits::exactly(hard.min(window_end))
            } else {
                Limits { hard, soft: window_end }
            },
        );
        let this = &mut self.nodes[node];
        this.prober.count_turn(this.core.cpu.cycle - start);
        if this.core.cpu.cycle >= window_end {
            this.window = (2 * this.window).min(self.parameters.window);
        }
    }

    /// Runs a core on its own memory.
    pub(super) fn execute(&mut self, node: usize, limits: Limits) {
        let this = &mut self.nodes[node];
        let start = this.core.cpu.cycle;
        let stop = self.engine.run(&mut this.core, limits);
        if this.core.cpu.cycle > start {
            this.last_active = this.core.cpu.cycle;
        }
        this.state = match stop {
            Stop::Paused | Stop::BadLoop => State::Ready,
            Stop::Polling => State::Polling,
            Stop::Request { pc, request } => State::Requesting { pc, request },
        };
        if stop == Stop::BadLoop {
            let start = this.core.cpu.ls;
            let problem = "this hardware loop may not work on silicon, where LS must be a multiple of 8, \
                           LE 4 more than one, and the body at least eight 32-bit instructions";
            self.warn_at(node, start, "hardware-loop", problem);
        }
    }

    /// Brings a core that is not executing up to the present, so that it can be changed or looked
    /// at. One that is executing is there already, or beyond.
    pub(super) fn catch_up(&mut self, node: usize) {
        self.unpark(node);
        let this = &mut self.nodes[node];
        let cpu = &mut this.core.cpu;
        if this.halt.is_some() || !cpu.is_active() || matches!(this.state, State::Waiting { .. }) {
            cpu.cycle = cpu.cycle.max(self.now);
        }
        cpu.update_timers();
    }
}
