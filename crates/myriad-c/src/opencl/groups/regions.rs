//! Makes each region a loop over the items of a group.
//!
//! It assigns values in several places, as if they were variables. `ssa::rebuild` then mends that.

use std::collections::{BTreeMap, BTreeSet};

use corefield_myriad_ir::{
    Access, Binary, BlockId, Comparison, GlobalId, Instruction, LineId, Operation, Symbol,
    Terminator, Type, Value,
};

use super::{
    Position,
    context::{self, Layout},
    editor::Editor,
    flow,
    stops::{Stop, Stops},
};

const DIVERGENCE: &str = "the items of a work group must all reach this barrier or copy, with the \
                          same arguments, and they did not";

/// The loops over the items that run one region.
pub(super) struct ItemLoop {
    /// Blocks that run once for the group, once for each z, and once for each y.
    pub heads: [BlockId; 3],
    /// The blocks that run for each item, in reverse postorder.
    pub body: Vec<BlockId>,
}

impl ItemLoop {
    /// How many of the body's first blocks every item runs.
    pub const ALWAYS_RUN: usize = 3;
}

struct Builder<'a> {
    editor: &'a mut Editor,
    stops: &'a Stops,
    position: &'a Position,
    layout: Layout,
    private_memory: GlobalId,
    /// The address of the current item's context.
    context: Value,
    /// What tells the last item's stop, and its arguments there, from others.
    signature: Value,
    /// For the first block of each region, the new block that begins it.
    entries: BTreeMap<BlockId, BlockId>,
}

/// Gives the loops, and the size of an item's context. `next_group` is where each group begins.
pub(super) fn add_item_loops(
    editor: &mut Editor,
    stops: &Stops,
    position: &Position,
    private_memory: GlobalId,
    next_group: BlockId,
) -> (Vec<ItemLoop>, u32) {
    let layout = context::lay_out(editor, stops, position, next_group);
    let entries =
        stops.by_block.values().map(|stop| (stop.next, editor.block(Vec::new()))).collect();
    let (context, signature) = (editor.value(Type::I32), editor.value(Type::I32));
    let mut builder =
        Builder { editor, stops, position, layout, private_memory, context, signature, entries };
    let loops = stops.by_block.values().filter_map(|stop| builder.add_region(stop.next)).collect();
    // The regions have copies of the first stop, so the original now leads to the first region.
    let first = builder.entries[&stops.by_block[&next_group].next];
    builder.editor.jump(next_group, first, Vec::new());
    if builder.layout.has_frame {
        builder.move_frame();
    }
    (loops, builder.layout.bytes)
}

impl Builder<'_> {
    /// Copies the region that begins at `start`. One that only computes for the whole group needs no loop.
    fn add_region(&mut self, start: BlockId) -> Option<ItemLoop> {
        let blocks = self.stops.region(&self.editor.function, start);
        let defined: BTreeSet<Value> =
            blocks.iter().flat_map(|&block| flow::defined_in(&self.editor[block])).collect();
        let exits: Vec<(BlockId, Stop)> = blocks
            .iter()
            .filter_map(|block| Some((*block, *self.stops.by_block.get(block)?)))
            .collect();
        let uniformity = &self.stops.uniformity;
        let has_fork = blocks.iter().any(|&block| {
            flow::condition(&self.editor[block].terminator).is_some_and(|it| uniformity.varies(it))
        });
        let has_varying_call = exits.iter().any(|&(block, stop)| {
            let call = self.editor[block].instructions.last().filter(|_| stop.has_call);
            call.is_some_and(|call| uniformity.has_varying_operand(&call.operation))
        });
        let has_effect = blocks.iter().any(|block| {
            let own = self.stops.by_block.get(block).is_some_and(|stop| stop.has_call);
            let mut others = self.editor[*block].instructions.iter().rev().skip(own.into());
            others.any(|instruction| uniformity.has_effect(&instruction.operation))
        });
        let has_saves = exits.iter().any(|(_, stop)| !self.saved(stop, &defined).is_empty());
        let is_loop = has_fork || has_varying_call || has_effect || has_saves;
        let may_part = exits.iter().any(|(block, _)| uniformity.divergent.contains(block));
        let is_checked = has_varying_call || has_fork && may_part;

        let (heads, first) = self.add_heads(start, &defined);
        let copies = self.copy(&blocks);
        self.editor.jump(first, copies[&start], Vec::new());
        let any_line = exits.iter().find_map(|(_, stop)| stop.line);
        for (number, (block, stop)) in (1..).zip(exits) {
            let mut last = copies[&block];
            let call = stop.has_call.then(|| self.editor[last].instructions.pop()).flatten();
            for (value, offset) in self.saved(&stop, &defined) {
                self.editor.effect(last, Operation::Store(self.slot(offset), value));
            }
            if is_checked {
                last = self.check_signature(last, number, call.as_ref(), stop.line.or(any_line));
            }
            if is_loop {
                last = self.add_latches(last, heads);
            }
            self.editor[last].instructions.extend(call);
            self.editor.jump(last, self.entries[&stop.next], Vec::new());
        }
        let [group, z, y, x] = heads;
        let body = [x, first].into_iter().chain(blocks.iter().map(|block| copies[block])).collect();
        is_loop.then_some(ItemLoop { heads: [group, z, y], body })
    }

    /// The values that an item must put in its context at `stop`, with their offsets.
    fn saved(&self, stop: &Stop, defined: &BTreeSet<Value>) -> Vec<(Value, u32)> {
        let values = self.layout.live[&stop.next].intersection(defined);
        values.filter_map(|value| Some((*value, *self.layout.offsets.get(value)?))).collect()
    }

    fn slot(&self, offset: u32) -> Access {
        Access { base: self.context, offset: offset as i32, is_volatile: false, object: u32::MAX }
    }

    /// Gives the blocks that begin the group, each z, each y and each x, and the one that then
    /// fetches the item's values.
    fn add_heads(&mut self, start: BlockId, defined: &BTreeSet<Value>) -> ([BlockId; 4], BlockId) {
        let live = self.layout.live[&start].clone();
        // Each item must start with these as the group had them, whatever the last item did.
        let shared = live.intersection(defined).filter(|it| !self.layout.offsets.contains_key(it));
        let shared: Vec<Value> = shared.copied().collect();
        let editor = &mut *self.editor;
        let kept: Vec<Value> = shared.iter().map(|&it| editor.value(editor.type_of(it))).collect();
        let group = editor.block(kept.clone());
        editor.jump(self.entries[&start], group, shared.clone());
        editor.assign(
            group,
            self.context,
            Operation::Address(Symbol::Global(self.private_memory), 0),
        );
        editor.assign(group, self.signature, Operation::Constant(0));
        let mut heads = [group; 4];
        for (level, id) in self.position.local_id.into_iter().rev().enumerate() {
            editor.assign(heads[level], id, Operation::Constant(0));
            heads[level + 1] = editor.block(Vec::new());
            editor.jump(heads[level], heads[level + 1], Vec::new());
        }
        let first = editor.block(shared);
        editor.jump(heads[3], first, kept);
        for value in live {
            if let Some(&offset) = self.layout.offsets.get(&value) {
                self.editor.assign(first, value, Operation::Load(self.slot(offset)));
            }
        }
        (heads, first)
    }

    fn copy(&mut self, blocks: &[BlockId]) -> BTreeMap<BlockId, BlockId> {
        let editor = &mut *self.editor;
        let copies: BTreeMap<BlockId, BlockId> =
            blocks.iter().map(|&block| (block, editor.add(editor[block].clone()))).collect();
        for &copy in copies.values() {
            for edge in editor[copy].terminator.edges_mut() {
                edge.block = copies.get(&edge.block).copied().unwrap_or(edge.block);
            }
        }
        copies
    }

    /// Adds the steps to the next x, y and z after `block`, and gives the block that follows the last item.
    fn add_latches(&mut self, mut block: BlockId, heads: [BlockId; 4]) -> BlockId {
        let editor = &mut *self.editor;
        let bytes = editor.constant(block, self.layout.bytes);
        editor.assign(block, self.context, Operation::Binary(Binary::Add, self.context, bytes));
        for axis in 0..3 {
            let (id, size) = (self.position.local_id[axis], self.position.local_size[axis]);
            let one = editor.constant(block, 1);
            editor.assign(block, id, Operation::Binary(Binary::Add, id, one));
            let has_more =
                editor.word(block, Operation::Compare(Comparison::LessUnsigned, id, size));
            let after = editor.block(Vec::new());
            editor.branch(block, has_more, [heads[3 - axis], after]);
            block = after;
        }
        block
    }

    /// Adds a fault for an item that comes to another stop than the item before it, or with other
    /// arguments, and gives the block that follows.
    fn check_signature(
        &mut self,
        block: BlockId,
        number: u32,
        call: Option<&Instruction>,
        line: Option<LineId>,
    ) -> BlockId {
        /// Mixes the arguments, as in the FNV hash.
        const PRIME: u32 = 0x0100_0193;
        let editor = &mut *self.editor;
        let mut own = editor.constant(block, number);
        for argument in call.into_iter().flat_map(|call| flow::operands(&call.operation)) {
            if self.stops.uniformity.varies(argument) && editor.type_of(argument) == Type::I32 {
                let prime = editor.constant(block, PRIME);
                own = editor.word(block, Operation::Binary(Binary::Mul, own, prime));
                own = editor.word(block, Operation::Binary(Binary::Xor, own, argument));
            }
        }
        let [x, y, z] = self.position.local_id;
        let y_or_z = editor.word(block, Operation::Binary(Binary::Or, y, z));
        let is_later = editor.word(block, Operation::Binary(Binary::Or, x, y_or_z));
        let expected = editor.word(block, Operation::Select([is_later, self.signature, own]));
        let is_same = editor.word(block, Operation::Compare(Comparison::Equal, own, expected));
        let (next, trap) = (editor.block(vec![self.signature]), editor.block(Vec::new()));
        editor.branch(block, is_same, [next, trap]);
        editor[block].terminator.edges_mut()[0].arguments.push(own);
        editor[trap].terminator = Terminator::Trap(DIVERGENCE.to_owned());
        editor[trap].line = line.unwrap_or(editor.line);
        next
    }

    /// Makes the start of each item's context its frame.
    fn move_frame(&mut self) {
        self.editor.function.frame_bytes = 0;
        for block in flow::block_order(&self.editor.function) {
            for mut instruction in std::mem::take(&mut self.editor[block].instructions) {
                if let Operation::Frame(offset) = instruction.operation {
                    let offset = self.editor.constant(block, offset);
                    instruction.operation = Operation::Binary(Binary::Add, self.context, offset);
                }
                self.editor[block].instructions.push(instruction);
            }
        }
    }
}
