//! Advancing simulated time.

use corefield_fabric::interrupt;

use super::{Board, agenda::END_OF_TIME, node::State};
use crate::{Error, engine::Cause, watch::Event};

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
        if activity == Activity::Quiet {
            self.tell_checker(|checker| checker.host_waited());
        }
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
        if self.nodes[node].dma_watched.is_some() {
            self.wake_dma_watchers(node);
        }
        self.agenda.set(node, self.nodes[node].next_time());
    }

    /// Does the one thing that is due at `node` at `time`.
    #[inline(always)]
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
            let pc = this.asking.pc;
            if !self.try_to_park_at(node, request) {
                self.nodes[node].state = State::Ready;
                self.serve(node, pc, request)?;
            }
        } else {
            self.catch_up(node);
            if matches!(self.nodes[node].state, State::Ready | State::Polling)
                && !self.try_to_park(node)
            {
                self.run_ahead(node, time, end);
            }
        }
        Ok(())
    }

    /// Accounts for cycles that the board has added to a core's clock.
    #[inline]
    pub(super) fn account(&mut self, node: usize, pc: u32, cause: Cause, from: u64, to: u64) {
        if self.watchers.is_some() && to > from {
            self.nodes[node].core.charge(pc, cause, to - from);
            self.emit(Event::Waited { node, pc, cause, from, to });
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
