//! Sums a plan up into the constants that the engines add.

use corefield_myriad_ir::Function;
use rustc_hash::FxHashMap;

use crate::{
    BlockSchedule, Cost, Issue, Schedule,
    code::{Block, Cycle, Effect, Op, Unit},
    plan::{BlockPlan, Plan},
    target::Target,
};

/// The room of one operation. That is a fact of the SPARC, and is assumed of the SHAVE.
const OPERATION_BYTES: u64 = 4;

fn narrow(count: u64) -> u32 {
    count.try_into().unwrap_or(u32::MAX)
}

pub(crate) fn charge(function: &Function, plan: &Plan, target: Target) -> Schedule {
    let mut operations = 0;
    let mut blocks = Vec::new();
    for ((block, timed), source) in plan.code.blocks.iter().zip(&plan.blocks).zip(&function.blocks)
    {
        let length = timed.timetable.length;
        let turn = timed.overlap.map_or(length, |overlap| overlap.interval);
        let mut edges = Vec::new();
        for (edge, timed_edge) in block.edges.iter().zip(&timed.edges) {
            // The last turn of a pipelined loop has nothing to overlap with.
            let drain = if edge.target == blocks.len() { 0 } else { length - turn };
            edges.push(cost(&edge.ops, drain + timed_edge.cycles()));
            operations += edge.ops.len() as u64;
        }
        // A pipelined loop has a copy of its operations for each turn that is in flight.
        let copies = length.div_ceil(turn.max(1)).max(1);
        operations +=
            copies * block.ops.len() as u64 + u64::from(has_empty_slot(block, timed, target));
        let mut issues = issues(block, timed, turn, source.instructions.len());
        if !target.is_leon() {
            add_far_stalls(&mut issues, block, timed, target);
        }
        blocks.push(BlockSchedule { cost: cost(&block.ops, turn), edges, issues });
    }
    let (frame_bytes, takes_window) = (plan.frame_bytes, plan.takes_window);
    Schedule { blocks, code_bytes: narrow(operations * OPERATION_BYTES), frame_bytes, takes_window }
}

/// Whether the LEON's branch is followed by an instruction that does nothing.
fn has_empty_slot(block: &Block, timed: &BlockPlan, target: Target) -> bool {
    let cycles = &timed.timetable.cycles;
    let has_branch = block.ops.last().is_some_and(|op| matches!(op.effect, Effect::Branch));
    target.is_leon() && has_branch && cycles.last() == cycles.iter().max()
}

fn cost(ops: &[Op], cycles: Cycle) -> Cost {
    let mut cost = Cost { cycles: narrow(cycles), ..Cost::default() };
    for op in ops {
        *match op.unit {
            Unit::Vector => &mut cost.vector,
            Unit::Scalar | Unit::Divider => &mut cost.scalar,
            Unit::Integer => &mut cost.integer,
            Unit::CompareMove => &mut cost.compare_move,
            Unit::LoadStore => &mut cost.load_store,
            Unit::Branch => &mut cost.branch,
        } += op.count;
        cost.flops += op.flops;
        cost.spills += u32::from(op.name == "reload");
        if !matches!(op.effect, Effect::Load(_) | Effect::Store(_)) {
            cost.stack_bytes += op.bytes;
        }
    }
    cost
}

/// Each cycle goes to the operation that issues in it, or that the core is waiting to issue.
fn issues(block: &Block, timed: &BlockPlan, turn: Cycle, count: usize) -> Vec<Issue> {
    let mut issues = vec![Issue::default(); count];
    let cycles = timed.timetable.cycles.iter().map(|cycle| cycle % turn.max(1));
    let mut ops: Vec<_> = cycles.zip(&block.ops).collect();
    for &(cycle, op) in &ops {
        // An instruction issues with its last operation, which comes after its reloads.
        op.origin.inspect(|&origin| issues[origin as usize].cycle = narrow(cycle));
    }
    ops.sort_by_key(|&(cycle, op)| (cycle, op.origin.is_none()));
    let mut given = 0;
    for (cycle, op) in ops {
        let held = if op.is_call() { op.hold.into() } else { 1 };
        let share = (cycle + held).saturating_sub(given);
        given += share;
        if let Some(origin) = op.origin {
            let total = &mut issues[origin as usize].share;
            *total = total.saturating_add(narrow(share));
        }
    }
    issues
}

/// Finds how long the block would stall if all its loads went to other slices, and shares that
/// among them by how long each alone would stall it.
fn add_far_stalls(issues: &mut [Issue], block: &Block, timed: &BlockPlan, target: Target) {
    let (cycles, length) = (&timed.timetable.cycles, timed.timetable.length);
    let loads =
        || block.ops.iter().enumerate().filter(|(_, op)| matches!(op.effect, Effect::Load(_)));
    if loads().next().is_none() {
        return;
    }
    let mut first_uses = FxHashMap::default();
    for (op, &cycle) in block.ops.iter().zip(cycles) {
        for &operand in &op.operands {
            let first = first_uses.entry(operand).or_insert(cycle);
            *first = cycle.min(*first);
        }
    }
    let timing = target.timing;
    let mut waits = Vec::new();
    for (at, op) in loads() {
        // What a later block uses is taken to be wanted as soon as this one ends.
        let beyond = length.max(cycles[at] + Cycle::from(timing.own_slice));
        let used = op.results.first().and_then(|it| first_uses.get(it)).copied().unwrap_or(beyond);
        let alone = (cycles[at] + Cycle::from(timing.other_slice)).saturating_sub(used);
        waits.extend(
            op.origin.filter(|_| alone > 0).map(|origin| (used, cycles[at], alone, origin)),
        );
    }
    waits.sort_unstable();
    // A stall also brings nearer the data of every load that is then on its way.
    let mut stalls: Vec<(Cycle, Cycle)> = Vec::new();
    for &(used, issued, alone, _) in &waits {
        let so_far = stalls.last().map_or(0, |stall| stall.1);
        let earlier = &stalls[..stalls.partition_point(|stall| stall.0 <= issued)];
        stalls.push((used, so_far.max(earlier.last().map_or(0, |stall| stall.1) + alone)));
    }
    let total = u128::from(stalls.last().map_or(0, |stall| stall.1));
    let all: u128 = waits.iter().map(|wait| u128::from(wait.2)).sum();
    let (mut weight, mut given) = (0, 0);
    for (_, _, alone, origin) in waits {
        weight += u128::from(alone);
        let due = (total * weight).div_ceil(all);
        issues[origin as usize].far_stall += (due - given) as u32;
        given = due;
    }
}
