//! Removes the operations and the parameters whose values nothing needs.
//!
//! Lowering leaves many: arithmetic for an address that has a pointer of its own, the counter of a
//! hardware loop, and each broadcast that its users make for themselves.

use crate::code::{Code, Effect, Op, Registers};

/// The program's own loads stay, since the engines run them and may have to charge them a stall.
fn is_essential(op: &Op) -> bool {
    !matches!(op.effect, Effect::None)
}

pub(super) fn remove_dead_code(code: &mut Code) {
    let mut inputs = vec![Registers::new(); code.registers.len()];
    let mut waiting = Vec::new();
    for block in &code.blocks {
        for op in block.ops.iter().chain(block.edges.iter().flat_map(|edge| &edge.ops)) {
            match is_essential(op) {
                true => waiting.extend_from_slice(&op.operands),
                false => op.results.iter().for_each(|to| inputs[to.index()] = op.operands.clone()),
            }
        }
        for edge in &block.edges {
            for &(parameter, argument) in &edge.arguments {
                inputs[parameter.index()].push(argument);
            }
        }
    }
    let mut is_needed = vec![false; inputs.len()];
    while let Some(register) = waiting.pop() {
        if !std::mem::replace(&mut is_needed[register.index()], true) {
            waiting.extend_from_slice(&inputs[register.index()]);
        }
    }
    let stays = |op: &Op| is_essential(op) || op.results.iter().any(|to| is_needed[to.index()]);
    for block in &mut code.blocks {
        block.parameters.retain(|parameter| is_needed[parameter.index()]);
        block.ops.retain(stays);
        for edge in &mut block.edges {
            edge.ops.retain(stays);
            edge.arguments.retain(|(parameter, _)| is_needed[parameter.index()]);
        }
    }
}
