//! Those who watch a run: the checker, the profiler, and a probe such as the debugger.
//!
//! None of them changes the schedule, so a watched run takes the same cycles as a plain one.

pub(crate) mod check;
mod event;
mod instructions;
pub(crate) mod profile;

use corefield_fabric::Record;
pub(crate) use event::{Agent, Event, Origin};

use crate::{
    Board, BoardOptions, Error, Layout,
    engine::{Core, Instruments, Step},
    isa::Instruction,
};

/// Can see every instruction, and pause the board.
pub(crate) trait Probe: Send + std::any::Any {
    /// The first cycle that it wants to look at. Until then it is told only of events. It looks at
    /// whole cycles, and also at the rest of each in which a core comes to a breakpoint.
    fn looks_from(&self) -> u64 {
        0
    }

    /// Whether to pause before the next turn, which is that of a node's core or else of a message
    /// or DMA. After a pause it is asked again.
    fn turn(&mut self, _board: &Board, _node: Option<usize>) -> bool {
        false
    }

    /// Whether `before` is to be called in this turn.
    fn sees_instructions(&self) -> bool {
        true
    }

    /// Whether to pause before `insn`. After a pause it is asked again for the same instruction.
    /// The turns that a parked core skips are not seen.
    fn before(&mut self, core: &Core, insn: &Instruction) -> bool;

    fn event(&mut self, _board: &Board, _event: &Event) {}

    /// Has the board for as long as the pause lasts. An error ends the run.
    fn paused(&mut self, board: &mut Board) -> Result<(), Error>;

    /// The board is about to return to its caller.
    fn flush(&mut self) {}
}

#[derive(Default)]
pub(crate) struct Watchers {
    pub checker: Option<check::Checker>,
    pub profiler: Option<profile::Profiler>,
    pub probe: Option<Box<dyn Probe>>,
}

impl Watchers {
    /// Those that `options` ask for, if any.
    pub fn new(
        layout: &Layout,
        clock_mhz: f64,
        options: &BoardOptions,
    ) -> Result<Option<Self>, Error> {
        let run = &options.run;
        let this = Self {
            checker: run.check.then(|| check::Checker::new(layout, run)).transpose()?,
            profiler: run
                .profiles()
                .then(|| profile::Profiler::new(layout, clock_mhz, run))
                .transpose()?,
            probe: options
                .trace_instructions
                .then(|| Box::new(instructions::Printer::default()) as _),
        };
        Ok((this.checker.is_some() || this.profiler.is_some() || this.probe.is_some())
            .then_some(this))
    }

    /// What the engines must keep for them.
    pub fn instruments(&self) -> Instruments {
        let log = self.checker.is_some();
        Instruments { log, tally: log || self.profiler.is_some() }
    }

    /// The core of `node` has made these steps.
    pub fn steps(&mut self, board: &Board, node: usize, steps: &[Step]) {
        if let Some(checker) = &mut self.checker {
            checker.steps(board, node, steps);
        }
    }

    pub fn event(&mut self, board: &Board, event: &Event) {
        if let Some(checker) = &mut self.checker {
            checker.event(board, event);
        }
        if let Some(profiler) = &mut self.profiler {
            profiler.event(board, event);
        }
        if let Some(probe) = &mut self.probe {
            probe.event(board, event);
        }
    }

    pub fn fill_record(&mut self, board: &Board, record: &mut Record) {
        if let Some(checker) = &mut self.checker {
            checker.fill_record(board, record);
        }
        if let Some(profiler) = &mut self.profiler {
            profiler.fill_record(board, record);
        }
    }
}
