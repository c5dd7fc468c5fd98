//! The plan of a region: its traces, their timing, and the edges between them.
//!
//! A trace is straight-line code that may be left by taken branches. It is translated for one
//! state of the pipeline at its head, so the cost of every path through it is a constant. A taken
//! branch drains the pipeline, and so most addresses need only one or two traces.

use std::{
    hash::{Hash, Hasher},
    ops::RangeInclusive,
};

use rustc_hash::{FxHashMap, FxHasher};

use super::{
    region::EntryKey,
    source::Source,
    state::{FlagOrigins, Mode},
};
use crate::{
    cpu::{
        pipeline::{Issue, Pipeline},
        registers::{self, config},
    },
    isa::{Fpu, Instruction, Op},
};

/// Forward edges skip the check of the time left while that looks no further ahead than this.
const MAX_UNCHECKED_CYCLES: u32 = 64;

/// A place in a trace, with the cycles and instructions since the trace's head.
#[derive(Clone, Copy, Debug)]
pub(super) struct Point {
    pub pc: u32,
    pub pipeline: Pipeline,
    pub mode: Mode,
    pub cycles: u32,
    pub instructions: u32,
    /// What each timer has counted, if it counts instructions or stalls.
    pub events: [u32; 2],
    /// The most cycles that bank conflicts may have added.
    pub conflicts: u32,
    /// The instruction that has just jumped here, if one has.
    pub jumped_from: Option<u32>,
}

impl Point {
    /// The same place, as the head of a trace.
    pub fn restarted(self) -> Self {
        Self { cycles: 0, instructions: 0, events: [0; 2], conflicts: 0, ..self }
    }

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
    /// The same, but a region made from a fuller profile may be able to run it.
    Unusual,
    /// Look for another region.
    Onward,
    /// End the slice, so that the core does not look at a flag long before its time.
    BeforePoll,
    /// The same as `Onward`, but a better region would have had this path from `branch`.
    Unforeseen { branch: u32 },
    /// The same, for a path that was foreseen, and for which there was no room.
    Truncated,
}

impl Leave {
    pub fn needs_interpreter(self) -> bool {
        matches!(self, Self::ToInterpreter | Self::Unusual)
    }
}

/// The state for which a trace is translated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Head {
    pub pc: u32,
    pub pipeline: Pipeline,
    pub mode: Mode,
    /// The flags that are not in the processor's own fields.
    pub flags: FlagOrigins,
}

impl Head {
    /// The same with all flags stored, as they are outside translated code.
    pub fn with_flags_stored(self) -> Self {
        Self { flags: FlagOrigins::default(), ..self }
    }
}

/// A way out of a trace.
#[derive(Clone, Copy, Debug)]
pub(super) struct Edge {
    pub to: Point,
    /// The flags that it would rather not store.
    pub flags: FlagOrigins,
    /// How often the profile saw it taken.
    pub count: u32,
    /// What happens if no trace of the region continues it.
    pub leave: Leave,
}

impl Edge {
    pub fn head(&self) -> Head {
        let Point { pc, pipeline, mode, .. } = self.to;
        Head { pc, pipeline, mode, flags: self.flags }
    }
}

/// Where control may go from an instruction, other than to the next.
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
    /// A write to CONFIG. The trace goes on with its commonest value, and these with the others.
    OtherModes(Vec<Edge>),
}

/// An instruction in a trace.
pub(super) struct TraceOp {
    pub insn: Instruction,
    pub before: Point,
    /// The point at which it has issued, and goes on to the next instruction.
    pub after: Point,
    pub issue: Issue,
    /// Whether it is a store that has gone to another core, or has made an infinity or a NaN.
    pub is_unusual: bool,
    pub control: Control,
    /// Whether it is a branch that was taken more often than not.
    pub is_mostly_taken: bool,
    /// Where to go if this is the end of a hardware loop that goes round.
    pub loop_back: Option<Edge>,
}

impl TraceOp {
    /// The timer that it reads.
    pub fn timer(&self) -> Option<usize> {
        let timers = [registers::CTIMER0, registers::CTIMER1];
        timers
            .iter()
            .position(|&timer| self.insn.op == Op::MoveFromSpecial && self.insn.imm == timer)
    }

    /// Whether any of these bits of CONFIG is set.
    pub fn has_config(&self, bits: u32) -> bool {
        self.before.mode.config & bits != 0
    }

    /// Whether it adds, subtracts or multiplies floats.
    pub fn is_float_arithmetic(&self) -> bool {
        matches!(self.insn.op, Op::Fpu(op) if op.is_binary()) && !self.has_config(config::INTEGER)
    }

    /// Whether its result depends on the host's rounding mode.
    pub fn rounds(&self) -> bool {
        self.is_float_arithmetic() || self.insn.op == Op::Fpu(Fpu::Float)
    }
}

pub(super) struct Trace {
    pub head: Head,
    pub steps: Vec<TraceOp>,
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
                Control::OtherModes(edges) => (&edges[..], None),
                Control::None | Control::Poll => (&[][..], None),
            };
            known.iter().chain(last).chain(&step.loop_back)
        });
        of_steps.chain(&self.end)
    }

    /// Whether it begins with a loop that only waits.
    pub fn polls(&self) -> bool {
        let closes = |step: &&TraceOp| !matches!(step.control, Control::None);
        self.steps.iter().find(closes).is_some_and(|step| {
            matches!(step.control, Control::Poll)
                && step.before.pc.wrapping_add(step.insn.imm) == self.head.pc
        })
    }
}

pub(super) struct TraceGraph {
    pub traces: Vec<Trace>,
    /// The traces at which the region may be entered.
    pub entries: Vec<(EntryKey, usize)>,
    /// The addresses of the innermost loops that make many turns each time.
    pub inner_loops: Vec<RangeInclusive<u32>>,
    pub source: Source,
    pub heads: FxHashMap<Head, usize>,
}

impl TraceGraph {
    pub fn steps(&self) -> impl Iterator<Item = &TraceOp> {
        self.traces.iter().flat_map(|trace| &trace.steps)
    }

    /// The trace that continues `edge`.
    pub fn successor(&self, edge: &Edge) -> Option<usize> {
        let head = Some(edge.head()).filter(|_| !edge.leave.needs_interpreter())?;
        self.heads.get(&head).or_else(|| self.heads.get(&head.with_flags_stored())).copied()
    }

    /// Whether going from trace `from` by `edge` to trace `to` needs no check of the time left.
    pub fn is_unchecked(&self, from: usize, edge: &Edge, to: usize) -> bool {
        self.traces[to].head.pc > self.traces[from].head.pc
            && !edge.to.follows_backward_jump()
            && edge.to.most_cycles() + self.traces[to].horizon <= MAX_UNCHECKED_CYCLES
    }

    pub fn find_horizons(&mut self) {
        let mut order: Vec<usize> = (0..self.traces.len()).collect();
        order.sort_by_key(|&index| std::cmp::Reverse(self.traces[index].head.pc));
        for from in order {
            let reach = |edge: &Edge| {
                let next = self.successor(edge).filter(|&to| self.is_unchecked(from, edge, to));
                edge.to.most_cycles() + next.map_or(0, |to| self.traces[to].horizon)
            };
            self.traces[from].horizon = self.traces[from].edges().map(reach).max().unwrap_or(0);
        }
    }

    /// A number that is the same for plans that can run the same things, from whichever entry.
    pub fn fingerprint(&self) -> u64 {
        let of_trace = |trace: &Trace| {
            let mut hasher = FxHasher::default();
            let unusual = trace.steps.iter().filter(|step| step.is_unusual).count();
            let continued = trace.edges().filter(|edge| self.successor(edge).is_some()).count();
            (trace.head, trace.steps.len(), unusual, continued).hash(&mut hasher);
            hasher.finish()
        };
        self.traces.iter().map(of_trace).fold(0, u64::wrapping_add)
    }
}
