//! The plan of a region: its traces, their timing, and the edges between them.
//!
//! A trace is straight-line code that may be left by taken branches. It is translated for one
//! state of the pipeline at its head, so the cost of every path through it is a constant. A taken
//! branch drains the pipeline, and so most addresses need only one or two traces.

use rustc_hash::FxHashMap;

use super::region::{EntryKey, Source};
use crate::{
    cpu::{
        pipeline::{Issue, Pipeline},
        registers,
    },
    isa::{Instruction, Op},
};

/// Forward edges skip the check of the time left while that looks no further ahead than this.
const MAX_UNCHECKED_CYCLES: u32 = 64;

/// A place in a trace, with the cycles and instructions since the trace's head.
#[derive(Clone, Copy, Debug)]
pub(super) struct Point {
    pub pc: u32,
    pub pipeline: Pipeline,
    pub cycles: u32,
    pub instructions: u32,
    /// The most cycles that bank conflicts may have added.
    pub conflicts: u32,
    /// The instruction that has just jumped here, if one has.
    pub jumped_from: Option<u32>,
}

impl Point {
    pub fn most_cycles(&self) -> u32 {
        self.cycles + self.conflicts
    }

    pub fn follows_backward_jump(&self) -> bool {
        self.jumped_from.is_some_and(|from| self.pc <= from)
    }
}

/// What to do after leaving a region.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Leave {
    /// The next instruction is the interpreter's.
    ToInterpreter,
    /// The same, for a store that was translated only for the core's own memory.
    NearStore,
    /// Look for another region.
    Onward,
    /// End the slice, so that the core does not look at a flag long before its time.
    BeforePoll,
    /// The same as `Onward`, but a better region would have had this path from `branch`.
    Unforeseen { branch: u32 },
}

impl Leave {
    pub fn needs_interpreter(self) -> bool {
        matches!(self, Self::ToInterpreter | Self::NearStore)
    }
}

/// The head of a trace. `attempt` says which of the modes seen its first FPU instruction expects.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Head {
    pub pc: u32,
    pub pipeline: Pipeline,
    pub attempt: usize,
}

/// A way out of a trace.
#[derive(Clone, Copy, Debug)]
pub(super) struct Edge {
    pub to: Point,
    pub attempt: usize,
    /// How often the profile saw it taken.
    pub count: u32,
    /// What happens if no trace of the region continues it.
    pub leave: Leave,
}

/// Where control may go from a step, other than to the next.
pub(super) enum Control {
    None,
    Branch(Edge),
    /// A branch that closes a polling loop. The interpreter takes it.
    Poll,
    /// A jump through a register: the targets seen, commonest first, and the edge for any other.
    Jump {
        known: Vec<Edge>,
        other: Edge,
    },
}

pub(super) struct Step {
    pub insn: Instruction,
    pub before: Point,
    pub issue: Issue,
    /// Whether it is a store that has been seen to go to another core.
    pub goes_far: bool,
    /// The cycles from the trace's head until it has issued.
    pub issued: u32,
    /// The FPU mode that an FPU instruction is translated for.
    pub mode: u32,
    /// Where to go if CONFIG holds another mode; `None` if the trace has checked it already.
    pub wrong_mode: Option<Edge>,
    pub control: Control,
    /// Where to go if this is the end of a hardware loop that goes round.
    pub loop_back: Option<Edge>,
}

impl Step {
    /// The timer that it reads.
    pub fn timer(&self) -> Option<usize> {
        let timers = [registers::CTIMER0, registers::CTIMER1];
        timers
            .iter()
            .position(|&timer| self.insn.op == Op::MoveFromSpecial && self.insn.imm == timer)
    }
}

pub(super) struct Trace {
    pub steps: Vec<Step>,
    /// The edge after the last step, unless that always jumps.
    pub end: Option<Edge>,
    /// Roughly how often it runs.
    pub weight: u32,
    /// The most cycles from its head to the next check of the time left.
    pub horizon: u32,
}

impl Trace {
    pub fn edges(&self) -> impl Iterator<Item = &Edge> {
        let of_steps = self.steps.iter().flat_map(|step| {
            let (known, last) = match &step.control {
                Control::Branch(edge) => (&[][..], Some(edge)),
                Control::Jump { known, other } => (&known[..], Some(other)),
                Control::None | Control::Poll => (&[][..], None),
            };
            known.iter().chain(last).chain(&step.wrong_mode).chain(&step.loop_back)
        });
        of_steps.chain(&self.end)
    }

    /// Whether it begins with a loop that only waits.
    pub fn polls(&self) -> bool {
        let closes = |step: &&Step| !matches!(step.control, Control::None);
        self.steps.iter().find(closes).is_some_and(|step| {
            matches!(step.control, Control::Poll)
                && step.before.pc.wrapping_add(step.insn.imm) == self.pc()
        })
    }

    fn pc(&self) -> u32 {
        self.steps[0].before.pc
    }
}

pub(super) struct Plan {
    pub traces: Vec<Trace>,
    /// The traces at which the region may be entered.
    pub entries: Vec<(EntryKey, usize)>,
    pub source: Source,
    pub heads: FxHashMap<Head, usize>,
}

impl Plan {
    /// The trace that continues `edge`.
    pub fn successor(&self, edge: &Edge) -> Option<usize> {
        (edge.leave != Leave::ToInterpreter).then(|| self.heads.get(&edge.head()).copied())?
    }

    /// Whether going from trace `from` by `edge` to trace `to` needs no check of the time left.
    pub fn is_unchecked(&self, from: usize, edge: &Edge, to: usize) -> bool {
        self.traces[to].pc() > self.traces[from].pc()
            && !edge.to.follows_backward_jump()
            && edge.to.most_cycles() + self.traces[to].horizon <= MAX_UNCHECKED_CYCLES
    }

    pub fn find_horizons(&mut self) {
        let mut order: Vec<usize> = (0..self.traces.len()).collect();
        order.sort_by_key(|&index| std::cmp::Reverse(self.traces[index].pc()));
        for from in order {
            let reach = |edge: &Edge| {
                let next = self.successor(edge).filter(|&to| self.is_unchecked(from, edge, to));
                edge.to.most_cycles() + next.map_or(0, |to| self.traces[to].horizon)
            };
            self.traces[from].horizon = self.traces[from].edges().map(reach).max().unwrap_or(0);
        }
    }
}

impl Edge {
    pub fn head(&self) -> Head {
        Head { pc: self.to.pc, pipeline: self.to.pipeline, attempt: self.attempt }
    }
}
