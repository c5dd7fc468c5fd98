//! Moves arithmetic out of the loops over work items, as far as its operands allow.

use std::{collections::BTreeMap, mem};

use corefield_myriad_ir::{Binary, Function, Operation, Value};

use super::{flow, regions::ItemLoop};

/// The depth of what is computed for each item. The heads of the loops have the depths below it.
const EACH_ITEM: usize = 3;

pub(super) fn hoist(function: &mut Function, loops: &[ItemLoop]) {
    for ItemLoop { heads, body } in loops {
        // A value from outside the loops is not listed.
        let mut depths: BTreeMap<Value, usize> = BTreeMap::new();
        for (depth, block) in heads.iter().chain(body).enumerate() {
            let values = flow::defined_in(&function.blocks[block.0 as usize]);
            depths.extend(values.map(|value| (value, depth.min(EACH_ITEM))));
        }
        for (at, block) in body.iter().enumerate() {
            for instruction in mem::take(&mut function.blocks[block.0 as usize].instructions) {
                let operation = &instruction.operation;
                let operands = flow::operands(operation);
                let depth =
                    operands.iter().filter_map(|it| depths.get(it)).max().map_or(0, |it| *it);
                let can_move = flow::is_arithmetic(operation)
                    && (at < ItemLoop::ALWAYS_RUN || !may_fault(operation));
                let home = heads.get(depth).filter(|_| can_move);
                if home.is_some() {
                    depths.insert(instruction.results[0], depth);
                }
                function.blocks[home.unwrap_or(block).0 as usize].instructions.push(instruction);
            }
        }
    }
}

fn may_fault(operation: &Operation) -> bool {
    use Binary::*;
    matches!(operation, Operation::Binary(Div | DivUnsigned | Rem | RemUnsigned, ..))
}
