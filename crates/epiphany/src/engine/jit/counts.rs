//! The counters of a translated region, and how they become a [`Tally`].
//!
//! Each way out of a trace has a counter, which stands for all the instructions before it. Each
//! access has one for every bank.

use super::plan::{Point, TraceGraph};
use crate::{
    cpu::pipeline::Issue,
    engine::{Cause, Tally, tally::flops},
};

struct Priced {
    pc: u32,
    issue: Issue,
    flops: u8,
    /// The cycles from the trace's head until it has issued.
    issued: u32,
}

/// What one counter counts.
#[derive(Clone, Copy)]
enum Counted {
    /// A trace ran this far.
    Path { trace: usize, instructions: u32, cycles: u32 },
    /// An access to `bank`, which costs the instruction at `conflict` a cycle.
    Access { bank: usize, conflict: Option<u32> },
}

/// What all the counters of a region count.
#[derive(Default)]
pub(super) struct Meanings {
    traces: Vec<Vec<Priced>>,
    counters: Vec<Counted>,
}

impl Meanings {
    pub fn new(plan: &TraceGraph) -> Self {
        let price = |step: &super::plan::TraceOp| Priced {
            pc: step.before.pc,
            issue: step.issue,
            flops: flops(&step.insn, step.before.mode.config),
            issued: step.after.cycles,
        };
        let traces = plan.traces.iter().map(|trace| trace.steps.iter().map(price).collect());
        Self { traces: traces.collect(), counters: Vec::new() }
    }

    pub fn len(&self) -> usize {
        self.counters.len()
    }

    /// A new counter, for runs of `trace` up to `point`.
    pub fn add_path(&mut self, trace: usize, Point { instructions, cycles, .. }: Point) -> usize {
        self.counters.push(Counted::Path { trace, instructions, cycles });
        self.len() - 1
    }

    /// The first of new counters, one for each bank, for the access at `pc`.
    pub fn add_access(&mut self, pc: u32, banks: u32, conflicting: Option<u32>) -> usize {
        let counter = |bank| Counted::Access {
            bank: bank as usize,
            conflict: (conflicting == Some(bank)).then_some(pc),
        };
        self.counters.extend((0..banks).map(counter));
        self.len() - banks as usize
    }

    pub fn add_to(&self, tally: &mut Tally, counts: &[u64]) {
        for (&counter, &times) in self.counters.iter().zip(counts).filter(|(_, times)| **times > 0)
        {
            match counter {
                Counted::Path { trace, instructions, cycles } => {
                    let steps = &self.traces[trace][..instructions as usize];
                    for step in steps {
                        tally.count(step.pc, step.issue, step.flops, times);
                    }
                    if let Some(last) = steps.last() {
                        tally.charge(last.pc, Cause::Branch, times, (cycles - last.issued).into());
                    }
                }
                Counted::Access { bank, conflict } => {
                    tally.count_accesses(bank, times);
                    if let Some(pc) = conflict {
                        tally.charge(pc, Cause::BankConflict, times, 1);
                    }
                }
            }
        }
    }
}
