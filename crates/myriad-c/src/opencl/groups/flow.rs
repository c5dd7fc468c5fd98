//! The operands of instructions, and the paths between blocks.

use std::collections::BTreeSet;

use corefield_myriad_ir::{Block, BlockId, Function, Operation, Terminator, Value};

pub(super) fn operands(operation: &Operation) -> Vec<Value> {
    let mut values = Vec::new();
    operation.clone().visit_operands(|value| values.push(*value));
    values
}

/// Whether its result follows from its operands alone, and it has no other effect than a fault for
/// a division by zero.
pub(super) fn is_arithmetic(operation: &Operation) -> bool {
    use Operation::*;
    !matches!(operation, Allocate(_) | SaveStack | RestoreStack(_) | Load(_) | Store(..) | Call(..))
}

/// Whether it must run even if nothing uses its result.
pub(super) fn has_effect(operation: &Operation) -> bool {
    match operation {
        Operation::Load(access) => access.is_volatile,
        _ => !is_arithmetic(operation),
    }
}

/// The value that chooses a terminator's edge.
pub(super) fn condition(terminator: &Terminator) -> Option<Value> {
    match *terminator {
        Terminator::Branch(value, _) | Terminator::Table(value, _) => Some(value),
        _ => None,
    }
}

/// Replaces each value that `block` defines or uses.
pub(super) fn rename(block: &mut Block, mut new_name: impl FnMut(Value) -> Value) {
    let mut replace = |value: &mut Value| *value = new_name(*value);
    block.parameters.iter_mut().for_each(&mut replace);
    for instruction in &mut block.instructions {
        instruction.operation.visit_operands(&mut replace);
        instruction.results.iter_mut().for_each(&mut replace);
    }
    block.terminator.visit_operands(replace);
}

pub(super) fn defined_in(block: &Block) -> impl Iterator<Item = Value> {
    block.parameters.iter().chain(block.instructions.iter().flat_map(|it| &it.results)).copied()
}

pub(super) fn successors(function: &Function, block: BlockId) -> impl Iterator<Item = BlockId> {
    function.blocks[block.0 as usize].terminator.edges().iter().map(|edge| edge.block)
}

/// What `next` leads to from `first`, in reverse postorder.
fn order_from<I: Iterator<Item = BlockId>>(
    first: BlockId,
    next: impl Fn(BlockId) -> I,
) -> Vec<BlockId> {
    let (mut order, mut seen) = (Vec::new(), BTreeSet::from([first]));
    // Taking the last edge first puts the first edge's target next in the order.
    let mut path = vec![(first, Vec::from_iter(next(first)))];
    while let Some((block, rest)) = path.last_mut() {
        match rest.pop() {
            Some(target) if seen.insert(target) => path.push((target, next(target).collect())),
            Some(_) => {}
            None => {
                order.push(*block);
                path.pop();
            }
        }
    }
    order.reverse();
    order
}

/// The blocks that can be reached from `first` without leaving one that `is_last`, in reverse
/// postorder.
pub(super) fn reached_from(
    function: &Function,
    first: BlockId,
    is_last: impl Fn(BlockId) -> bool,
) -> Vec<BlockId> {
    let is_last = &is_last;
    order_from(first, |block| successors(function, block).filter(move |_| !is_last(block)))
}

/// The blocks that can be reached at all, in reverse postorder.
pub(super) fn block_order(function: &Function) -> Vec<BlockId> {
    reached_from(function, BlockId(0), |_| false)
}

/// For each block, the nearest other one on all its paths to the function's only return. A block
/// that has no such path has none. This is the algorithm of Cooper, Harvey and Kennedy.
pub(super) fn post_dominators(function: &Function) -> Vec<Option<BlockId>> {
    let (blocks, count) = (block_order(function), function.blocks.len());
    let mut predecessors = vec![Vec::new(); count];
    for &block in &blocks {
        successors(function, block).for_each(|it| predecessors[it.0 as usize].push(block));
    }
    let mut nearest = vec![None; count];
    let returns =
        |it: &&BlockId| matches!(function.blocks[it.0 as usize].terminator, Terminator::Return(_));
    let Some(&exit) = blocks.iter().find(returns) else { return nearest };
    let order = order_from(exit, |block| predecessors[block.0 as usize].iter().copied());
    let mut rank = vec![0; count];
    order.iter().enumerate().for_each(|(at, block)| rank[block.0 as usize] = at);
    nearest[exit.0 as usize] = Some(exit);
    let mut has_changed = true;
    while std::mem::take(&mut has_changed) {
        for &block in &order[1..] {
            let known = successors(function, block).filter(|it| nearest[it.0 as usize].is_some());
            let common = known.reduce(|mut a, mut b| {
                while a != b {
                    let later =
                        if rank[a.0 as usize] > rank[b.0 as usize] { &mut a } else { &mut b };
                    *later = nearest[later.0 as usize].unwrap_or(exit);
                }
                a
            });
            has_changed |= std::mem::replace(&mut nearest[block.0 as usize], common) != common;
        }
    }
    nearest
}

/// For each block, the values from before it that it or a later block may use. A value may be
/// assigned in several places.
pub(super) fn live_in(function: &Function) -> Vec<BTreeSet<Value>> {
    let mut live = vec![BTreeSet::new(); function.blocks.len()];
    let mut summaries = Vec::new();
    for id in block_order(function).into_iter().rev() {
        let (block, used) = (&function.blocks[id.0 as usize], &mut live[id.0 as usize]);
        block.terminator.clone().visit_operands(|value| _ = used.insert(*value));
        for instruction in block.instructions.iter().rev() {
            instruction.results.iter().for_each(|result| _ = used.remove(result));
            used.extend(operands(&instruction.operation));
        }
        block.parameters.iter().for_each(|parameter| _ = used.remove(parameter));
        summaries.push((id, BTreeSet::from_iter(defined_in(block))));
    }
    let mut has_changed = true;
    while std::mem::take(&mut has_changed) {
        for (id, defined) in &summaries {
            for next in successors(function, *id) {
                let passed = live[next.0 as usize].difference(&live[id.0 as usize]);
                let passed: Vec<Value> =
                    passed.filter(|it| !defined.contains(it)).copied().collect();
                has_changed |= !passed.is_empty();
                live[id.0 as usize].extend(passed);
            }
        }
    }
    live
}
