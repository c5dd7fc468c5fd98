//! What a task does when its alarm rings.
//!
//! This is kept apart from the task's clock and issue slots, so that the compiler can hold those in
//! host registers across a call to it.

use std::{cell::RefMut, rc::Rc};

use corefield_fabric::interrupt;
use corefield_observe::check::Use;

use super::{Cause, Checker, Taint, accesses::Issued, taint::WIDTH};
use crate::{
    engine::Shared,
    fault::{Fault, FaultKind, Line},
};

/// A task that runs this long without awaiting is taken to be polling memory for ever.
const MAX_CYCLES_BETWEEN_AWAITS: u64 = 1 << 30;
/// How often a task that does not await looks for Ctrl-C.
const CYCLES_BETWEEN_LOOKS: u64 = 1 << 20;
/// The profiler's samples are this many cycles apart on average, and more in a very long stretch.
const SAMPLE_CYCLES: u64 = 256;

/// Times are on the task's own clock, unless they are called the chip's.
pub(crate) struct Probe {
    shared: Rc<Shared>,
    pub core: usize,
    /// When the task last resumed, and the chip's time then.
    resumed: (u64, u64),
    /// When next to look at the limits or take a sample.
    next_look: u64,
    /// The profiler knows where the cycles until this one went.
    sampled: u64,
    /// The line of the last sample, if the task has taken one in its present stretch.
    sample_line: Option<Line>,
    /// Spaces the samples unevenly, so that they do not keep step with a loop.
    seed: u64,
}

impl Probe {
    pub fn new(shared: Rc<Shared>, core: usize) -> Self {
        let seed = shared.time.get();
        Self { shared, core, resumed: (0, 0), next_look: 0, sampled: 0, sample_line: None, seed }
    }

    /// The task goes on after an await. Like the calls below, this gives the next alarm.
    pub fn resume(&mut self, clock: u64) -> u64 {
        self.resumed = (clock, self.shared.time.get());
        self.plan(clock, SAMPLE_CYCLES / 16)
    }

    /// The cycles that the task may run for after an await.
    fn allowance(&self) -> u64 {
        self.shared.config.max_cycles.saturating_sub(self.resumed.1).min(MAX_CYCLES_BETWEEN_AWAITS)
    }

    fn plan(&mut self, clock: u64, sample_cycles: u64) -> u64 {
        let mut pause = CYCLES_BETWEEN_LOOKS;
        if self.shared.hardware.observers.profiler.is_some() {
            self.seed = self.seed.wrapping_mul(0x5851_F42D_4C95_7F2D).wrapping_add(1);
            pause = pause.min(1 + (((self.seed >> 32) * 2 * sample_cycles) >> 32));
        }
        self.next_look = (clock + pause).min(self.resumed.0 + self.allowance() + 1);
        self.alarm()
    }

    #[inline]
    fn alarm(&self) -> u64 {
        if self.shared.hardware.observers.checker.is_some() { 0 } else { self.next_look }
    }

    /// Places an instruction in the chip's time, after a look at the limits if one is due.
    #[inline]
    fn issue(&mut self, clock: u64, line: Line) -> Issued {
        if clock >= self.next_look {
            self.look(clock, line);
        }
        Issued { core: self.core, cycle: self.resumed.1 + (clock - self.resumed.0), line }
    }

    #[inline]
    fn checker(&self) -> Option<RefMut<'_, Checker>> {
        self.shared.hardware.observers.checker()
    }

    /// Stops the task if it must, and takes a sample.
    #[inline(never)]
    fn look(&mut self, clock: u64, line: Line) {
        let elapsed = clock - self.resumed.0;
        if elapsed > MAX_CYCLES_BETWEEN_AWAITS {
            let message = format!(
                "the task ran {MAX_CYCLES_BETWEEN_AWAITS} cycles without awaiting; a loop that \
                 polls memory, or one this long, must await `pause`"
            );
            Fault::at(FaultKind::Limit, line, message).raise();
        } else if elapsed > self.allowance() {
            let message = format!("the run passed --max-cycles {}", self.shared.config.max_cycles);
            Fault::at(FaultKind::Limit, line, message).raise();
        } else if interrupt::requested() {
            Fault::at(FaultKind::Interrupted, line, "interrupted").raise();
        }
        self.sample(clock, line, Cause::Executing);
        self.sample_line = Some(line);
        self.plan(clock, SAMPLE_CYCLES.max(elapsed >> 10));
    }

    /// Tells the profiler that the cycles not yet accounted for went to `line`.
    pub fn sample(&mut self, clock: u64, line: Line, cause: Cause) {
        let cycles = clock - std::mem::replace(&mut self.sampled, clock);
        if let Some(mut profiler) = self.shared.hardware.observers.profiler().filter(|_| cycles > 0)
        {
            profiler.sample(self.core, line, cause, cycles);
        }
    }

    /// Ends a stretch of the task's own work at `line`.
    pub fn close(&mut self, clock: u64, line: Line) {
        let line = self.sample_line.take().unwrap_or(line);
        self.sample(clock, line, Cause::Executing);
    }

    /// A branch, on the first `bytes` of a register with this taint.
    #[cold]
    #[inline(never)]
    #[track_caller]
    pub fn branch(&mut self, clock: u64, taint: Taint, bytes: usize) -> u64 {
        let issued = self.issue(clock, Line::caller());
        if let Some(mut checker) = self.checker().filter(|_| taint.any()) {
            checker.reveal(issued, taint, bytes, Use::Branch);
        }
        self.alarm()
    }

    /// A load, and the taint of its value. On a LEON, the kernel's own code sees that value.
    #[cold]
    #[inline(never)]
    #[track_caller]
    pub fn load<const REVEALS: bool>(
        &mut self,
        clock: u64,
        address: usize,
        len: usize,
    ) -> (u64, Taint) {
        let (issued, mut taint) = (self.issue(clock, Line::caller()), Taint::NONE);
        if let Some(mut checker) = self.checker() {
            if !REVEALS {
                return (0, checker.load(issued, address as u32, len as u32));
            }
            for done in (0..len).step_by(WIDTH) {
                taint = taint
                    | checker.load(issued, (address + done) as u32, WIDTH.min(len - done) as u32);
            }
            if taint.any() {
                checker.reveal(issued, taint, WIDTH, Use::Branch);
            }
        }
        (self.alarm(), taint)
    }

    #[cold]
    #[inline(never)]
    #[track_caller]
    pub fn store(&mut self, clock: u64, address: usize, len: usize, taint: Taint) -> u64 {
        let issued = self.issue(clock, Line::caller());
        if let Some(mut checker) = self.checker() {
            for done in (0..len).step_by(WIDTH) {
                checker.store(issued, (address + done) as u32, WIDTH.min(len - done) as u32, taint);
            }
        }
        self.alarm()
    }

    /// A load that waits for a flag.
    pub fn poll(&mut self, clock: u64, address: usize, len: usize, line: Line) -> u64 {
        let issued = self.issue(clock, line);
        if let Some(mut checker) = self.checker() {
            checker.declare_poll(line);
            checker.load(issued, address as u32, len.min(WIDTH) as u32);
        }
        self.alarm()
    }
}
