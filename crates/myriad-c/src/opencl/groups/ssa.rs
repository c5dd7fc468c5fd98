//! Brings a function back into static single assignment form, and tidies it.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
};

use corefield_myriad_ir::{BlockId, Edge, Function, Terminator, Value};

use super::flow;

/// Gives every assignment a value of its own. Blocks keep their numbers.
///
/// Each block first takes all that is live as parameters, and those that can only have one value
/// are then removed.
pub(super) fn rebuild(function: &mut Function) {
    let live = flow::live_in(function);
    debug_assert!(live[0].is_empty(), "{:?} may be used before any assignment", live[0]);
    let old_types = mem::take(&mut function.types);
    for id in flow::block_order(function) {
        let block = &mut function.blocks[id.0 as usize];
        block.parameters.extend(&live[id.0 as usize]);
        for edge in block.terminator.edges_mut() {
            edge.arguments.extend(&live[edge.block.0 as usize]);
        }
        let mut current = BTreeMap::new();
        let mut define = |value: &mut Value, current: &mut BTreeMap<Value, Value>| {
            let fresh = Value(function.types.len() as u32);
            function.types.push(old_types[value.0 as usize]);
            current.insert(mem::replace(value, fresh), fresh);
        };
        block.parameters.iter_mut().for_each(|value| define(value, &mut current));
        for instruction in &mut block.instructions {
            instruction.operation.visit_operands(|it| *it = current[it]);
            instruction.results.iter_mut().for_each(|value| define(value, &mut current));
        }
        block.terminator.visit_operands(|it| *it = current[it]);
    }
    remove_trivial_parameters(function);
}

/// Removes unused values and needless jumps, and numbers what is left in order.
pub(super) fn simplify(function: &mut Function) {
    remove_unused(function);
    skip_empty_blocks(function);
    remove_trivial_parameters(function);
    merge_blocks(function);
    renumber(function);
}

/// For each block, the edges into it from blocks that can be reached.
fn edges_into(function: &Function) -> Vec<Vec<&Edge>> {
    let mut into = vec![Vec::new(); function.blocks.len()];
    for id in flow::block_order(function) {
        let edges = function.blocks[id.0 as usize].terminator.edges();
        edges.iter().for_each(|edge| into[edge.block.0 as usize].push(edge));
    }
    into
}

/// Replaces each parameter that is only ever given one value, or itself, by that value.
fn remove_trivial_parameters(function: &mut Function) {
    let mut same: Vec<Value> = (0..function.types.len() as u32).map(Value).collect();
    let find = |same: &[Value], mut value: Value| {
        while same[value.0 as usize] != value {
            value = same[value.0 as usize];
        }
        value
    };
    let (order, into) = (flow::block_order(function), edges_into(function));
    let mut has_changed = true;
    while mem::take(&mut has_changed) {
        for id in &order[1..] {
            for (at, &parameter) in function.blocks[id.0 as usize].parameters.iter().enumerate() {
                let given = into[id.0 as usize].iter().map(|edge| find(&same, edge.arguments[at]));
                let mut others = given.filter(|&value| value != parameter);
                if same[parameter.0 as usize] == parameter
                    && let Some(first) = others.next()
                    && others.all(|value| value == first)
                {
                    (same[parameter.0 as usize], has_changed) = (first, true);
                }
            }
        }
    }
    retain_parameters(function, |value| same[value.0 as usize] == value);
    for id in order {
        flow::rename(&mut function.blocks[id.0 as usize], |value| find(&same, value));
    }
}

/// Removes the other parameters, and their arguments. The function's own all stay.
fn retain_parameters(function: &mut Function, is_kept: impl Fn(Value) -> bool) {
    let order = flow::block_order(function);
    let mut kept = vec![Vec::new(); function.blocks.len()];
    for id in &order[1..] {
        let parameters = &mut function.blocks[id.0 as usize].parameters;
        kept[id.0 as usize] = parameters.iter().map(|&value| is_kept(value)).collect();
        parameters.retain(|&value| is_kept(value));
    }
    for id in order {
        for edge in function.blocks[id.0 as usize].terminator.edges_mut() {
            let mut flags = kept[edge.block.0 as usize].iter();
            edge.arguments.retain(|_| flags.next() == Some(&true));
        }
    }
}

fn remove_unused(function: &mut Function) {
    let order = flow::block_order(function);
    let (mut waiting, mut needs) = (Vec::new(), BTreeMap::<Value, Vec<Value>>::new());
    for id in &order {
        let block = &function.blocks[id.0 as usize];
        for instruction in &block.instructions {
            let operands = flow::operands(&instruction.operation);
            if flow::has_effect(&instruction.operation) {
                waiting.extend(operands);
            } else {
                needs.insert(instruction.results[0], operands);
            }
        }
        waiting.extend(flow::condition(&block.terminator));
        for edge in block.terminator.edges() {
            let parameters = &function.blocks[edge.block.0 as usize].parameters;
            for (&parameter, &argument) in parameters.iter().zip(&edge.arguments) {
                needs.entry(parameter).or_default().push(argument);
            }
        }
    }
    let mut used = BTreeSet::new();
    while let Some(value) = waiting.pop() {
        used.insert(value);
        waiting.extend(needs.remove(&value).unwrap_or_default());
    }
    retain_parameters(function, |value| used.contains(&value));
    for id in order {
        let instructions = &mut function.blocks[id.0 as usize].instructions;
        instructions.retain(|it| flow::has_effect(&it.operation) || used.contains(&it.results[0]));
    }
}

/// Takes each edge past blocks that only jump on.
fn skip_empty_blocks(function: &mut Function) {
    // A block's successors come first in this order, so their own edges are already short.
    for id in flow::block_order(function).into_iter().rev() {
        let mut terminator = function.blocks[id.0 as usize].terminator.clone();
        for edge in terminator.edges_mut() {
            let target = &function.blocks[edge.block.0 as usize];
            if let Terminator::Jump(onward) = &target.terminator
                && target.parameters.is_empty()
                && target.instructions.is_empty()
            {
                *edge = onward.clone();
            }
        }
        function.blocks[id.0 as usize].terminator = terminator;
    }
}

/// Joins each block to the only one that jumps to it. Such a block has no parameters left.
fn merge_blocks(function: &mut Function) {
    let counts: Vec<usize> = edges_into(function).iter().map(Vec::len).collect();
    for id in flow::block_order(function) {
        while let Terminator::Jump(Edge { block: next, .. }) =
            function.blocks[id.0 as usize].terminator
            && counts[next.0 as usize] == 1
        {
            let next = &mut function.blocks[next.0 as usize];
            let terminator = mem::replace(&mut next.terminator, Terminator::Return(Vec::new()));
            let (instructions, line) = (mem::take(&mut next.instructions), next.line);
            let block = &mut function.blocks[id.0 as usize];
            block.instructions.extend(instructions);
            (block.terminator, block.line) = (terminator, line);
        }
    }
}

fn renumber(function: &mut Function) {
    let order = flow::block_order(function);
    let numbers: BTreeMap<BlockId, BlockId> =
        order.iter().copied().zip((0..).map(BlockId)).collect();
    let (old_blocks, old_types) = (mem::take(&mut function.blocks), mem::take(&mut function.types));
    let mut names = BTreeMap::new();
    for id in order {
        let mut block = old_blocks[id.0 as usize].clone();
        block.terminator.edges_mut().iter_mut().for_each(|it| it.block = numbers[&it.block]);
        flow::rename(&mut block, |value| {
            *names.entry(value).or_insert_with(|| {
                function.types.push(old_types[value.0 as usize]);
                Value(function.types.len() as u32 - 1)
            })
        });
        function.blocks.push(block);
    }
}
