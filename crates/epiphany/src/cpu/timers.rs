//! The two event timers.

use super::{
    Cpu,
    pipeline::Issue,
    registers::{config, interrupt, status},
};
use crate::isa::{Instruction, Unit};

/// What a timer can count, numbered as in CONFIG.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Event {
    Clock = 1,
    Idle = 2,
    /// Timer 0 has wrapped. Only timer 1 can count this.
    Carry = 3,
    IntegerInstruction = 4,
    FpuInstruction = 5,
    DualIssue = 6,
    LoadStall = 7,
    RegisterStall = 8,
    FetchConflict = 10,
    LoadConflict = 11,
    ExternalFetchStall = 12,
    ExternalLoadStall = 13,
    MeshMonitor0 = 14,
    MeshMonitor1 = 15,
}

/// The bits of CONFIG that say what the timers count.
const SELECTS_EVENTS: u32 = 0xFF0;
/// The bits of CONFIG of which one is set when a timer counts more than the passing of time.
const COUNTS_EVENTS: u32 = 0xCC0;

/// The events of issuing `insn`, and how many of each.
pub(crate) fn events_of(insn: &Instruction, issue: Issue) -> [(Event, u32); 5] {
    [
        (Event::IntegerInstruction, (insn.unit == Unit::Integer).into()),
        (Event::FpuInstruction, (insn.unit == Unit::Fpu).into()),
        (Event::DualIssue, (issue.delay == 0).into()),
        (Event::RegisterStall, issue.delay.saturating_sub(1)),
        (Event::LoadStall, issue.hold),
    ]
}

fn selected(config: u32, timer: usize) -> u32 {
    config >> (4 + 4 * timer) & 15
}

/// The timers that this value of CONFIG sets to `event`.
pub(crate) fn set_to(config: u32, event: Event) -> impl Iterator<Item = usize> {
    (0..2).filter(move |&timer| selected(config, timer) == event as u32)
}

/// Whether this value of CONFIG has `timer` count what instructions do.
pub(crate) fn watches_instructions(config: u32, timer: usize) -> bool {
    (4..14).contains(&selected(config, timer))
}

/// The same for either timer.
#[inline]
pub(crate) fn watch_instructions(config: u32) -> bool {
    config & COUNTS_EVENTS != 0 && (0..2).any(|timer| watches_instructions(config, timer))
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Timers {
    /// The counts as they stood at cycle `as_of`.
    pub counts: [u32; 2],
    as_of: u64,
    /// Whether CONFIG can make them go on past zero, as on an Epiphany-IV.
    pub can_wrap: bool,
    /// For translated code, which reads a timer as `floor + (cycles it has left & ticking)`, or as
    /// `floor - (events so far & ticking)`.
    pub floor: [u32; 2],
    pub ticking: [u32; 2],
}

impl Cpu {
    fn timer_counts(&self, timer: usize, event: Event) -> bool {
        selected(self.config, timer) == event as u32
    }

    fn timers_wrap(&self) -> bool {
        self.config & config::TIMERS_WRAP != 0 && self.timers.can_wrap
    }

    fn timer_runs(&self, timer: usize, event: Event) -> bool {
        self.timer_counts(timer, event) && !self.has_run_out(timer)
    }

    fn has_run_out(&self, timer: usize) -> bool {
        self.timers.counts[timer] == 0 && !self.timers_wrap()
    }

    fn runs_on_instructions(&self, timer: usize) -> bool {
        watches_instructions(self.config, timer) && !self.has_run_out(timer)
    }

    /// Whether a timer needs to see every instruction.
    #[inline]
    pub fn timers_watch_instructions(&self) -> bool {
        watch_instructions(self.config)
    }

    /// A cycle before which no such timer can run out. Each counts at most one event in a cycle,
    /// and one more for an instruction that pairs with the last.
    pub fn event_deadline(&self) -> u64 {
        let running = (0..2).filter(|&timer| self.runs_on_instructions(timer));
        let least = running.map(|timer| self.timers.counts[timer].saturating_sub(2)).min();
        least.map_or(u64::MAX, |count| self.cycle + u64::from(count))
    }

    /// Counts down each such timer by its own number of events.
    pub fn count_events(&mut self, events: [u32; 2]) {
        for (timer, times) in events.into_iter().enumerate() {
            if self.runs_on_instructions(timer) {
                self.count_down(timer, times.into());
            }
        }
    }

    /// Counts down the timers that are set to `event`.
    pub fn count(&mut self, event: Event, times: u64) {
        for timer in 0..2 {
            if self.timer_runs(timer, event) {
                self.count_down(timer, times);
            }
        }
    }

    fn count_down(&mut self, timer: usize, times: u64) {
        let count = self.timers.counts[timer];
        if times > u64::from(count.wrapping_sub(1)) {
            self.ilat |= interrupt::TIMER0 << timer;
        }
        let past_zero = times.saturating_sub(count.into());
        if past_zero == 0 || self.timers_wrap() {
            self.timers.counts[timer] = count.wrapping_sub(times as u32);
            if past_zero > 0 && timer == 0 && self.timer_counts(1, Event::Carry) {
                self.count_down(1, past_zero.div_ceil(1 << 32));
            }
        } else {
            self.timers.counts[timer] = 0;
        }
    }

    /// Brings the timers up to the present. Call it before ACTIVE or CONFIG changes.
    #[inline]
    pub fn update_timers(&mut self) {
        let elapsed = self.cycle - std::mem::replace(&mut self.timers.as_of, self.cycle);
        if self.config & SELECTS_EVENTS != 0 {
            self.count_time(elapsed);
        }
    }

    fn count_time(&mut self, elapsed: u64) {
        self.count(Event::Clock, elapsed);
        if self.status & status::ACTIVE == 0 {
            self.count(Event::Idle, elapsed);
        }
    }

    /// Lets translated code read the timers during the next `cycles`, in which none may run out.
    pub fn expose_timers(&mut self, cycles: u32) {
        self.update_timers();
        for timer in 0..2 {
            let count = self.timers.counts[timer];
            (self.timers.floor[timer], self.timers.ticking[timer]) = match () {
                () if self.timer_runs(timer, Event::Clock) => {
                    (count.wrapping_sub(cycles), u32::MAX)
                }
                () if self.runs_on_instructions(timer) => (count, u32::MAX),
                () => (count, 0),
            };
        }
    }

    /// The cycle at which one of the timers whose interrupts are in `interrupts` next runs out
    /// or wraps.
    #[inline]
    pub fn timer_deadline(&self, interrupts: u32) -> u64 {
        if self.config & SELECTS_EVENTS == 0 { u64::MAX } else { self.next_expiry(interrupts) }
    }

    fn next_expiry(&self, interrupts: u32) -> u64 {
        let idle = self.status & status::ACTIVE == 0;
        let heard = |timer: usize| interrupts & interrupt::TIMER0 << timer != 0;
        let running = |&timer: &usize| {
            (self.timer_runs(timer, Event::Clock) || idle && self.timer_runs(timer, Event::Idle))
                && (heard(timer) || heard(1) && self.timer_counts(1, Event::Carry))
        };
        let left = (0..2).filter(running).map(|timer| self.timers.counts[timer].max(1)).min();
        left.map_or(u64::MAX, |left| self.timers.as_of + u64::from(left))
    }
}
