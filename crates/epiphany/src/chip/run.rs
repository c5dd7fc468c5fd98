//! Advancing simulated time.

use corefield_fabric::interrupt;

use super::{
    Board, MIN_SOFT_WINDOW,
    agenda::END_OF_TIME,
    node::State,
    transaction::{Data, Tag},
};
use crate::{
    Error,
    engine::{Cause, Limits, Posted, Stop},
    watch::{Agent, Event, Origin},
};

/// The most cycles that a core runs in one turn, even when it is alone.
const MAX_TURN: u64 = 1 << 20;
/// Cycles between looks at whether only transfers are still going on.
const EXIT_CHECK_INTERVAL: u64 = 1 << 24;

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
        let outcome = self.take_turns(end);
        if let Some(probe) =
            self.watchers.as_mut().and_then(|watchers| watchers.get_mut().probe.as_mut())
        {
            probe.flush();
        }
        outcome.inspect_err(|error| self.findings.push(error.to_finding()))
    }

    fn take_turns(&mut self, end: u64) -> Result<Activity, Error> {
        while let Some((time, node)) = self.agenda.first() {
            // An instruction that started in time still reaches the board.
            let this = &self.nodes[node];
            let finishing =
                || matches!(this.state, State::Requesting(_)) || !this.core.view.outbox.is_empty();
            if time > end || time == end && !finishing() {
                return Ok(Activity::Running);
            }
            if interrupt::requested() && !self.is_debugged() {
                let (cycle, cores) = (self.now, self.describe_cores());
                return Err(Error::new(
                    "interrupted",
                    format!("interrupted at cycle {cycle}\n{cores}"),
                ));
            }
            self.now = self.now.max(time);
            if self.probe_pauses_before(node) {
                self.pause();
            } else {
                let outcome = self.turn(node, time, end);
                self.update_monitors();
                self.reschedule(node);
                outcome?;
            }
            if let Some(error) = self.ending.take() {
                return Err(error);
            }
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
        } else if !this.core.view.outbox.is_empty() {
            self.send_posted(node, time);
        } else if let State::Requesting(request) = this.state {
            this.state = State::Ready;
            let pc = this.asking.pc;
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

    /// Sends the next store of a core that has run on past it.
    fn send_posted(&mut self, node: usize, time: u64) {
        let Posted { cycle, value, address, pc, size } = self.nodes[node].core.view.outbox.front();
        let (by, data) =
            (Origin { agent: Agent::Core(node as u16), pc, cycle }, Data::item(size as u8, value));
        let held = self
            .send_write(node, time, address, data, Tag::Store, by)
            .map_or(0, |sent| sent - time);
        let this = &mut self.nodes[node];
        this.core.view.outbox.advance(held);
        if held > 0 {
            this.core.cpu.cycle += held;
            this.last_active = this.core.cpu.cycle;
            self.account(node, pc, Cause::MeshFull, time, time + held);
        }
    }

    /// Accounts for cycles that the board has added to a core's clock.
    #[inline]
    pub(super) fn account(&mut self, node: usize, pc: u32, cause: Cause, from: u64, to: u64) {
        if self.watchers.is_some() && to > from {
            self.nodes[node].core.charge(pc, cause, to - from);
            self.emit(Event::Waited { node, pc, cause, from, to });
        }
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
        let start = self.nodes[node].core.cpu.cycle;
        let stop = match self.watchers {
            None => self.engine.run(&mut self.nodes[node].core, limits, None),
            Some(_) => self.execute_watched(node, limits),
        };
        self.stopped(node, start, stop);
    }

    fn execute_watched(&mut self, node: usize, limits: Limits) -> Stop {
        loop {
            let probe =
                self.watchers.as_mut().and_then(|watchers| watchers.get_mut().probe.as_deref_mut());
            let probe = probe.filter(|probe| probe.sees_instructions());
            let stop = self.engine.run(&mut self.nodes[node].core, limits, probe);
            self.hand_over_log(node);
            match stop {
                Stop::ForWatchers { probe: true } => self.pause(),
                Stop::ForWatchers { probe: false } => {}
                _ => return stop,
            }
            if self.ending.is_some() {
                return Stop::Paused;
            }
        }
    }

    /// Notes why a core that has run from cycle `start` has stopped.
    fn stopped(&mut self, node: usize, start: u64, stop: Stop) {
        let this = &mut self.nodes[node];
        if this.core.cpu.cycle > start {
            this.last_active = this.core.cpu.cycle;
        }
        this.state = match stop {
            Stop::Paused | Stop::BadLoop | Stop::ForWatchers { .. } => State::Ready,
            Stop::Polling => State::Polling,
            Stop::Request { pc, request } => {
                this.asking =
                    Origin { agent: Agent::Core(node as u16), pc, cycle: this.core.cpu.cycle };
                State::Requesting(request)
            }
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
        let (from, waiting) = (cpu.cycle, matches!(this.state, State::Waiting { .. }));
        if this.halt.is_some() || !cpu.is_active() || waiting {
            cpu.cycle = from.max(self.now);
        }
        cpu.update_timers();
        let (pc, cause) =
            if waiting { (this.asking.pc, Cause::RemoteLoad) } else { (cpu.pc, Cause::Idle) };
        let to = cpu.cycle;
        self.account(node, pc, cause, from, to);
    }
}
