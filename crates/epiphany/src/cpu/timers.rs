//! The two event timers.

use super::{
    Cpu,
    registers::{interrupt, status},
};

/// What a timer can count, numbered as in CONFIG.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Event {
    Clock = 1,
    Idle = 2,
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
    /// For translated code, which reads a timer as `floor + (cycles it has left & ticking)`.
    pub floor: [u32; 2],
    pub ticking: [u32; 2],
}

impl Cpu {
    fn timer_counts(&self, timer: usize, event: Event) -> bool {
        self.config >> (4 + 4 * timer) & 15 == event as u32
    }

    /// Whether a timer needs to see every instruction.
    pub fn timers_watch_instructions(&self) -> bool {
        self.config & COUNTS_EVENTS != 0
            && [4, 8].iter().any(|shift| (4..14).contains(&(self.config >> shift & 15)))
    }

    /// Counts down the timers that are set to `event`.
    pub fn count(&mut self, event: Event, times: u64) {
        for timer in 0..2 {
            let count = u64::from(self.timers.counts[timer]);
            if count != 0 && self.timer_counts(timer, event) {
                self.timers.counts[timer] = count.saturating_sub(times) as u32;
                if times >= count {
                    self.ilat |= interrupt::TIMER0 << timer;
                }
            }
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
            let ticking =
                if count != 0 && self.timer_counts(timer, Event::Clock) { u32::MAX } else { 0 };
            (self.timers.floor[timer], self.timers.ticking[timer]) =
                (count - (cycles & ticking), ticking);
        }
    }

    /// The cycle at which one of the timers whose interrupts are in `interrupts` next runs out.
    pub fn timer_deadline(&self, interrupts: u32) -> u64 {
        let idle = self.status & status::ACTIVE == 0;
        let running = |&timer: &usize| {
            self.timers.counts[timer] != 0
                && interrupts & interrupt::TIMER0 << timer != 0
                && (self.timer_counts(timer, Event::Clock)
                    || idle && self.timer_counts(timer, Event::Idle))
        };
        let deadlines = (0..2).filter(running).map(|timer| u64::from(self.timers.counts[timer]));
        deadlines.min().map_or(u64::MAX, |left| self.timers.as_of + left)
    }
}
