//! The two event timers.

use super::{
    Cpu,
    registers::{config, interrupt, status},
};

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

/// The bits of CONFIG of which one is set when a timer counts more than the passing of time.
const COUNTS_EVENTS: u32 = 0xCC0;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Timers {
    /// The counts as they stood at cycle `as_of`.
    pub counts: [u32; 2],
    as_of: u64,
    /// Whether CONFIG can make them go on past zero, as on an Epiphany-IV.
    pub can_wrap: bool,
    /// For translated code, which reads a timer as `floor + (cycles it has left & ticking)`.
    pub floor: [u32; 2],
    pub ticking: [u32; 2],
}

impl Cpu {
    fn timer_counts(&self, timer: usize, event: Event) -> bool {
        self.config >> (4 + 4 * timer) & 15 == event as u32
    }

    fn timers_wrap(&self) -> bool {
        self.config & config::TIMERS_WRAP != 0 && self.timers.can_wrap
    }

    fn timer_runs(&self, timer: usize, event: Event) -> bool {
        self.timer_counts(timer, event) && (self.timers.counts[timer] != 0 || self.timers_wrap())
    }

    /// Whether a timer needs to see every instruction.
    pub fn timers_watch_instructions(&self) -> bool {
        self.config & COUNTS_EVENTS != 0
            && [4, 8].iter().any(|shift| (4..14).contains(&(self.config >> shift & 15)))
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
    pub fn update_timers(&mut self) {
        let elapsed = self.cycle - std::mem::replace(&mut self.timers.as_of, self.cycle);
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
            let ticking = if self.timer_runs(timer, Event::Clock) { u32::MAX } else { 0 };
            (self.timers.floor[timer], self.timers.ticking[timer]) =
                (count.wrapping_sub(cycles & ticking), ticking);
        }
    }

    /// The cycle at which one of the timers whose interrupts are in `interrupts` next runs out
    /// or wraps.
    pub fn timer_deadline(&self, interrupts: u32) -> u64 {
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
