//! A function's schedule, in the form in which both engines charge it.
//!
//! A block's cycles are charged in parts, so that the clock is right wherever the rest of the chip
//! can see it: up to each call and volatile access, and the rest on the way out. Its operations are
//! counted on the way in, by a counter for each edge.

use std::cell::{Cell, OnceCell};

use corefield_myriad_ir::{Function, FunctionId, Operation};
use corefield_myriad_schedule::{Core as Kind, Cost, Schedule, schedule};

use super::{Effects, spin::Loop};
use crate::loaded::Loaded;

/// What taking an edge adds.
#[derive(Clone, Copy)]
pub(super) struct EdgeCode {
    /// The rest of the block that it leaves, and its own.
    pub cycles: u32,
    /// Its own, and those of the block that it enters.
    pub stack_bytes: u32,
    pub counter: usize,
}

pub(super) struct BlockCode {
    /// The cycles to charge before each instruction.
    pub before: Vec<u32>,
    /// The cycles that are left after the last.
    pub rest: u32,
    pub edges: Vec<EdgeCode>,
    /// The loop that it begins, if that can be seen to spin.
    pub spinning: OnceCell<Option<Loop>>,
}

/// One function on one kind of core.
pub(crate) struct Code {
    pub schedule: Schedule,
    pub(super) blocks: Vec<BlockCode>,
    /// The counter of its entry. Those of its edges follow.
    pub(super) first_counter: usize,
    /// The operations that each of those counters stands for.
    pub(super) costs: Vec<Cost>,
    /// Whether it calls anything.
    pub(super) calls: bool,
    /// Its instructions and terminators, and how many of them the interpreter has run.
    pub(super) size: u64,
    pub(super) heat: Cell<u64>,
    /// What may yet happen from the start of each block.
    pub(super) prospects: OnceCell<Vec<Effects>>,
}

impl Code {
    pub fn new(loaded: &Loaded, kind: Kind, id: FunctionId) -> Self {
        let (function, first_counter) = (loaded.function(id), loaded.first_counter[id.0 as usize]);
        let schedule = schedule(function, kind, &loaded.timing);
        let (mut blocks, mut costs) = (Vec::new(), vec![schedule.blocks[0].cost]);
        for (index, (block, timed)) in function.blocks.iter().zip(&schedule.blocks).enumerate() {
            let (mut before, mut charged) = (Vec::new(), 0);
            for (instruction, issue) in block.instructions.iter().zip(&timed.issues) {
                let until = if is_seen(&instruction.operation) { issue.cycle } else { 0 };
                before.push(until.min(timed.cost.cycles).saturating_sub(charged));
                charged += before[before.len() - 1];
            }
            let (rest, mut edges) = (timed.cost.cycles - charged, Vec::new());
            for (edge, &own) in block.terminator.edges().iter().zip(&timed.edges) {
                let (target, mut cost) = (edge.block.0 as usize, own);
                cost += schedule.blocks[target].cost;
                // A loop must use up its quantum.
                let least = u32::from(target <= index && charged == 0);
                let (cycles, counter) =
                    (rest.saturating_add(own.cycles).max(least), first_counter + costs.len());
                edges.push(EdgeCode { cycles, stack_bytes: cost.stack_bytes, counter });
                costs.push(cost);
            }
            blocks.push(BlockCode { before, rest, edges, spinning: OnceCell::new() });
        }
        let mut instructions = function.blocks.iter().flat_map(|block| &block.instructions);
        Self {
            schedule,
            blocks,
            first_counter,
            costs,
            size: (instructions.clone().count() + function.blocks.len()) as u64,
            calls: instructions.any(|it| matches!(it.operation, Operation::Call(..))),
            heat: Cell::new(0),
            prospects: OnceCell::new(),
        }
    }
}

/// Whether the rest of the chip may see when this happens.
fn is_seen(operation: &Operation) -> bool {
    match operation {
        Operation::Load(access) | Operation::Store(access, _) => access.is_volatile,
        _ => matches!(operation, Operation::Call(..)),
    }
}

/// The cells of [`Context::frames`](super::Context) that a call of a function takes. There are more
/// than it has values, so that they also measure what the call may take of the host's stack.
pub(super) fn cells(function: &Function) -> usize {
    64 + function.types.len()
}
