//! How far a core may run ahead of the board.
//!
//! Running ahead does harm only if the core then misses something that it was looking for: an
//! interrupt, or a write that it tests for while it works. Its window is kept to a small part of the
//! time since that last happened, so the lateness adds up to at most that part of the run.

/// The window is at most the time since the last harm, divided by this.
const CALM_PER_CYCLE: u64 = 64;
/// The first window after a core has waited, when writes to it are most likely under way.
pub(super) const FIRST_WINDOW: u64 = 64;
/// The window from which a core runs together with others.
const CRUISING_WINDOW: u64 = 192;
/// Of the writes that land late, the first few are looked into, and then one in this many.
const LOOK_INTERVAL: u32 = 16;

#[derive(Clone, Copy, Debug)]
pub(super) struct Pace {
    /// Cycles for which the core has run since it last waited or needed the board.
    streak: u64,
    /// The cycle of the last harm, and the window that the core had just after it.
    harm: (u64, u64),
    /// Writes that have landed late since then.
    late_writes: u32,
}

impl Default for Pace {
    fn default() -> Self {
        Self { streak: 0, harm: (0, FIRST_WINDOW), late_writes: 0 }
    }
}

impl Pace {
    /// The window of a core whose clock is at `cycle`.
    #[inline]
    pub fn window(&self, cycle: u64) -> u64 {
        let (since, least) = self.harm;
        let calm = (cycle.saturating_sub(since) / CALM_PER_CYCLE).max(least);
        calm.min((3 * self.streak).max(FIRST_WINDOW))
    }

    /// Whether the core has worked on its own for a while, and so will probably go on.
    #[inline]
    pub fn is_cruising(&self, cycle: u64) -> bool {
        self.window(cycle) >= CRUISING_WINDOW
    }

    #[inline]
    pub fn ran(&mut self, cycles: u64, stopped_early: bool) {
        self.streak = if stopped_early { 0 } else { self.streak + cycles };
    }

    /// Lets the window grow again from `window`.
    pub fn shorten(&mut self, window: u64) {
        self.streak = self.streak.min(window / 3);
    }

    /// Running ahead to `cycle` has done harm. The window starts again from `window`.
    pub fn harmed(&mut self, cycle: u64, window: u64) {
        (self.harm, self.late_writes) = ((cycle, window), 0);
    }

    /// Counts a late write, and says whether to look if it did harm.
    #[inline]
    pub fn looks_into_late_write(&mut self) -> bool {
        self.late_writes = self.late_writes.wrapping_add(1);
        self.late_writes < LOOK_INTERVAL || self.late_writes.is_multiple_of(LOOK_INTERVAL)
    }
}
