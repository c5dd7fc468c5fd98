//! Decides what each work item keeps in memory from one region to the next.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use corefield_myriad_ir::{Binary, BlockId, Function, Instruction, Operation, Value};

use super::{Position, editor::Editor, flow, stops::Stops};

/// The most instructions with which a value is computed again, rather than kept.
const MAX_RECOMPUTED: usize = 8;

/// The contents of an item's context.
pub(super) struct Layout {
    /// The values that each region takes over, by its first block.
    pub live: BTreeMap<BlockId, BTreeSet<Value>>,
    /// Where each of those lies, if it differs between items.
    pub offsets: BTreeMap<Value, u32>,
    /// Whether the context begins with the item's frame. Otherwise the items use one frame in turn.
    pub has_frame: bool,
    pub bytes: u32,
}

/// It also makes each region begin by computing what is not worth keeping.
pub(super) fn lay_out(
    editor: &mut Editor,
    stops: &Stops,
    position: &Position,
    next_group: BlockId,
) -> Layout {
    let has_frame = is_frame_kept(&editor.function, stops, next_group);
    let instructions = editor.function.blocks.iter().flat_map(|block| &block.instructions);
    let definitions: BTreeMap<Value, Instruction> = instructions
        .filter(|instruction| is_cheap(&instruction.operation))
        .map(|instruction| (instruction.results[0], instruction.clone()))
        .collect();
    let recipes = Recipes { definitions, stops, position };
    let live = flow::live_in(&editor.function);
    for stop in stops.by_block.values() {
        let mut prologue: Vec<Instruction> = Vec::new();
        for &value in &live[stop.next.0 as usize] {
            let known = prologue.len();
            if recipes.add(value, &mut prologue, MAX_RECOMPUTED).is_none()
                || prologue.len() > known + MAX_RECOMPUTED
            {
                prologue.truncate(known);
            }
        }
        editor[stop.next].instructions.splice(0..0, prologue);
    }

    let all_live = flow::live_in(&editor.function);
    let taken_over = |start: BlockId| &all_live[start.0 as usize] - &position.local_id.into();
    let live: BTreeMap<_, _> =
        stops.by_block.values().map(|it| (it.next, taken_over(it.next))).collect();
    let kept = live.values().flatten().filter(|&&value| stops.uniformity.varies(value));
    let mut kept = Vec::from_iter(BTreeSet::from_iter(kept.copied()));
    // With the widest first, each is aligned.
    kept.sort_by_key(|&value| Reverse(editor.type_of(value).bytes()));
    let mut bytes = if has_frame { editor.function.frame_bytes } else { 0 };
    let widest = kept.first().map_or(1, |&value| editor.type_of(value).bytes());
    let mut offsets = BTreeMap::new();
    for value in kept {
        offsets.insert(value, bytes);
        bytes = bytes.saturating_add(editor.type_of(value).bytes());
    }
    let alignment = if has_frame { 16 } else { widest };
    let bytes = bytes.checked_next_multiple_of(alignment).unwrap_or(u32::MAX);
    Layout { live, offsets, has_frame, bytes }
}

fn is_cheap(operation: &Operation) -> bool {
    use Binary::*;
    match operation {
        Operation::Binary(Div | DivUnsigned | Rem | RemUnsigned, ..) | Operation::Unary(..) => {
            false
        }
        _ => flow::is_arithmetic(operation),
    }
}

struct Recipes<'a> {
    definitions: BTreeMap<Value, Instruction>,
    stops: &'a Stops,
    position: &'a Position,
}

impl Recipes<'_> {
    /// Adds instructions that compute `value` from the item's ids and from what the group shares.
    fn add(&self, value: Value, prologue: &mut Vec<Instruction>, depth: usize) -> Option<()> {
        let definition = self.definitions.get(&value);
        let operands = definition.map(|it| flow::operands(&it.operation));
        // A constant is repeated too, so that it never has to pass through a block's parameters.
        let is_constant = operands.as_ref().is_some_and(Vec::is_empty);
        let is_at_hand = !is_constant && !self.stops.uniformity.varies(value)
            || self.position.local_id.contains(&value)
            || prologue.iter().any(|instruction| instruction.results[0] == value);
        if !is_at_hand {
            for operand in operands? {
                self.add(operand, prologue, depth.checked_sub(1)?)?;
            }
            prologue.push(definition?.clone());
        }
        Some(())
    }
}

/// Whether an item may use its frame both before a stop and after it.
fn is_frame_kept(function: &Function, stops: &Stops, next_group: BlockId) -> bool {
    let order = flow::block_order(function);
    // These may point into the frame.
    let (mut pointers, mut users) = (BTreeSet::new(), BTreeSet::new());
    loop {
        let before = pointers.len();
        for &id in &order {
            let block = &function.blocks[id.0 as usize];
            for Instruction { operation, results, .. } in &block.instructions {
                let takes_one = flow::operands(operation).iter().any(|it| pointers.contains(it));
                let uses_frame = match operation {
                    Operation::Load(access) | Operation::Store(access, _) => {
                        pointers.contains(&access.base)
                    }
                    _ => takes_one && !flow::is_arithmetic(operation),
                };
                users.extend(uses_frame.then_some(id));
                if takes_one || matches!(operation, Operation::Frame(_)) {
                    pointers.extend(results.iter().copied());
                }
            }
            for edge in block.terminator.edges() {
                let parameters = &function.blocks[edge.block.0 as usize].parameters;
                for (&parameter, argument) in parameters.iter().zip(&edge.arguments) {
                    if pointers.contains(argument) {
                        pointers.insert(parameter);
                    }
                }
            }
        }
        if pointers.len() == before {
            break;
        }
    }
    let later = |block| flow::reached_from(function, block, |it| it == next_group);
    let after_users: BTreeSet<BlockId> = users.iter().flat_map(|&user| later(user)).collect();
    let passed =
        stops.by_block.iter().filter(|(it, _)| **it != next_group && after_users.contains(it));
    passed.flat_map(|(_, stop)| later(stop.next)).any(|block| users.contains(&block))
}
