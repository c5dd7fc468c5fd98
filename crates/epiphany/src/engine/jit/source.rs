//! The code that a region was made from, and what the region assumes in order to run.

use std::collections::BTreeMap;

use super::{
    host_mode::{CAN_FLUSH, HostMode},
    plan::{Control, Trace, TraceOp},
};
use crate::{
    cpu::{
        registers::{self, config},
        timers,
    },
    engine::{Core, Tracking, View},
    isa::{self, Op},
    memory::Ram,
};

pub(super) struct Source {
    /// The base and size of the memory that holds it: the only one that the region accesses.
    pub memory: (u32, u32),
    /// Each unbroken stretch of code, by its address.
    code: Vec<(u32, Vec<u8>)>,
    /// The instructions of all its traces.
    pub steps: usize,
    pub reads_timers: bool,
    pub posts: bool,
    /// Whether it counts on AVS being set, and so need not look for integer overflow.
    pub has_overflowed: bool,
    pub host_mode: HostMode,
    pub tracking: Tracking,
    /// The branches that it takes without the interpreter, although the core could park there.
    branches: Vec<u32>,
    /// No path without a backward jump takes more cycles than this.
    pub span: u32,
}

impl Source {
    pub fn new(
        traces: &[Trace],
        encodings: &BTreeMap<u32, u32>,
        ram: &Ram,
        tracking: Tracking,
        has_overflowed: bool,
    ) -> Self {
        let mut code: Vec<(u32, Vec<u8>)> = Vec::new();
        for (&pc, &word) in encodings {
            let bytes = &word.to_le_bytes()[..isa::length(word) as usize];
            match code.last_mut() {
                Some((start, run)) if *start + run.len() as u32 == pc => run.extend(bytes),
                _ => code.push((pc, bytes.to_vec())),
            }
        }
        let steps = || traces.iter().flat_map(|trace| &trace.steps);
        let could_park = |step: &&TraceOp| {
            matches!(step.control, Control::Branch(_))
                && !timers::watch_instructions(step.before.mode.config)
        };
        let mut branches: Vec<u32> = steps().filter(could_park).map(|it| it.before.pc).collect();
        branches.sort_unstable();
        let longest = |trace: &Trace| trace.edges().map(|edge| edge.to.most_cycles()).max();
        Self {
            memory: (ram.base, ram.size),
            code,
            steps: steps().count(),
            reads_timers: steps().any(|step| step.timer().is_some()),
            posts: steps().any(|step| step.is_unusual && matches!(step.insn.op, Op::Store(_))),
            has_overflowed: has_overflowed && !steps().any(uses_status),
            host_mode: host_mode(steps()),
            tracking,
            branches,
            span: traces.iter().filter_map(longest).sum(),
        }
    }

    pub fn memory<'a>(&self, view: &'a View) -> &'a Ram {
        let ram = view.near(self.memory.0, 1);
        ram.filter(|ram| (ram.base, ram.size) == self.memory)
            .expect("all cores have the same memories")
    }

    /// Whether `core` can use the region: its memory holds this code, and the region leaves at its
    /// breakpoints and at the polling loops that it has learnt.
    pub fn suits(&self, Core { cpu, view, polls, .. }: &Core) -> bool {
        let ram = self.memory(view);
        let covers = |pc: &u32| {
            self.code.iter().any(|(start, run)| (pc.wrapping_sub(*start) as usize) < run.len())
        };
        (cpu.overflowed || !self.has_overflowed)
            && self.code.iter().all(|(start, run)| ram.holds(*start, run))
            && !view.breakpoints.iter().any(covers)
            && !polls.learnt.iter().any(|branch| self.branches.binary_search(branch).is_ok())
    }

    /// Notes that the core may have run any of this code, which its marks are about to stop saying.
    pub fn note_loads(&self, view: &View) {
        for (start, run) in &self.code {
            (*start..).take(run.len()).step_by(2).for_each(|pc| view.note_load(pc, 2));
        }
    }

    pub fn set_marks(&self, view: &View, mark: u8, on: bool) {
        let ram = self.memory(view);
        self.code.iter().for_each(|(start, run)| ram.set_mark(*start, run.len(), mark, on));
    }
}

fn uses_status(step: &TraceOp) -> bool {
    matches!(step.insn.op, Op::MoveToSpecial | Op::MoveFromSpecial)
        && step.insn.imm == registers::STATUS
}

/// A host that flushes reports an underflow only when the region is left. So it may flush only if
/// nothing in the region could tell.
fn host_mode<'a>(steps: impl Iterator<Item = &'a TraceOp> + Clone) -> HostMode {
    let could_tell = |step| uses_status(step) || step.has_config(config::TRAP_UNDERFLOW);
    let flushes = steps.clone().any(TraceOp::is_float_arithmetic)
        && !steps.clone().any(could_tell)
        && *CAN_FLUSH;
    match steps.filter(|step| step.rounds()).all(|step| step.has_config(config::TRUNCATE)) {
        _ if !flushes => HostMode::Default,
        true => HostMode::FlushingAndTruncating,
        false => HostMode::Flushing,
    }
}
