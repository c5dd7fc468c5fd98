//! Inlines every function that has a stop or asks for the item's position, and answers what it asks.

use std::collections::{BTreeMap, BTreeSet};

use corefield_myriad_ir::{
    BlockId, Callee, Edge, Function, FunctionId, Operation, Program, Terminator, Value,
};

use super::{Position, editor::Editor, flow, stop_name};
use crate::listing::operations;

/// Far more than fit in a slice of CMX.
const MAX_VALUES: usize = 200_000;
const MAX_BLOCKS: usize = 20_000;

pub(super) fn inline(
    editor: &mut Editor,
    program: &Program,
    position: &Position,
) -> Result<(), String> {
    let query = |operation: &Operation| match operation {
        Operation::Call(Callee::Function(id), _) => {
            position.queried_by(&program.functions[id.0 as usize].name)
        }
        _ => None,
    };
    let needed = callers_of(program, |it| query(it).is_some() || stop_name(program, it).is_some());
    // Calls in these blocks are those of the kernel and its companions.
    let mut outermost = BTreeSet::from_iter(flow::block_order(&editor.function));
    let mut next = BlockId(0);
    while (next.0 as usize) < editor.function.blocks.len() {
        let is_outermost = outermost.contains(&next);
        let mut calls = editor[next].instructions.iter().enumerate();
        let found = calls.find_map(|(at, instruction)| match instruction.operation {
            Operation::Call(Callee::Function(id), _) if is_outermost || needed.contains(&id) => {
                Some((at, &program.functions[id.0 as usize]))
            }
            _ => None,
        });
        if let Some((at, callee)) = found {
            let rest = inline_call(editor, next, at, callee, is_outermost);
            outermost.extend(is_outermost.then_some(rest));
            if editor.function.types.len() > MAX_VALUES || editor.function.blocks.len() > MAX_BLOCKS
            {
                let name = &callee.name;
                return Err(format!(
                    "`{name}` is too large, or is recursive, which OpenCL C forbids"
                ));
            }
        }
        next.0 += 1;
    }

    let mut answers = BTreeMap::new();
    for block in &mut editor.function.blocks {
        block.instructions.retain(|instruction| {
            let answer = query(&instruction.operation);
            answers.extend(instruction.results.first().copied().zip(answer));
            answer.is_none()
        });
    }
    for block in &mut editor.function.blocks {
        flow::rename(block, |value| answers.get(&value).copied().unwrap_or(value));
    }
    Ok(())
}

/// The functions that have such an operation, or that call one which does.
pub(super) fn callers_of(
    program: &Program,
    is_meant: impl Fn(&Operation) -> bool,
) -> BTreeSet<FunctionId> {
    let mut found = BTreeSet::new();
    loop {
        let count = found.len();
        for (id, function) in (0..).map(FunctionId).zip(&program.functions) {
            let leads_there = |operation: &Operation| {
                matches!(operation, Operation::Call(Callee::Function(it), _) if found.contains(it))
                    || is_meant(operation)
            };
            if operations(function).any(leads_there) {
                found.insert(id);
            }
        }
        if found.len() == count {
            return found;
        }
    }
}

/// Replaces the call at `at` in `block`, and gives the block that follows it.
///
/// What a callee knows about overlapping accesses holds only among its own. It is kept for a callee
/// that has a stop on either side, since no access is moved past those.
fn inline_call(
    editor: &mut Editor,
    block: BlockId,
    at: usize,
    callee: &Function,
    is_between_stops: bool,
) -> BlockId {
    let rest = editor.split(block, at + 1);
    let call = editor[block].instructions.pop().expect("the call is the block's last instruction");
    editor[rest].parameters = call.results;
    let function = &mut editor.function;
    let (values, blocks) = (function.types.len() as u32, function.blocks.len() as u32);
    let frame = function.frame_bytes;
    function.types.extend(&callee.types);
    function.frame_bytes = frame.saturating_add(callee.frame_bytes);
    for mut copy in callee.blocks.iter().cloned() {
        flow::rename(&mut copy, |value| Value(values + value.0));
        copy.terminator.edges_mut().iter_mut().for_each(|edge| edge.block.0 += blocks);
        if let Terminator::Return(arguments) = copy.terminator {
            copy.terminator = Terminator::Jump(Edge { block: rest, arguments });
        }
        for instruction in &mut copy.instructions {
            match &mut instruction.operation {
                Operation::Frame(offset) => *offset = offset.saturating_add(frame),
                Operation::Load(access) | Operation::Store(access, _) if !is_between_stops => {
                    access.object = 0;
                }
                _ => {}
            }
        }
        editor.add(copy);
    }
    editor.jump(block, BlockId(blocks), flow::operands(&call.operation));
    rest
}
