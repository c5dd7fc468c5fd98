//! Ends a block at each stop, so that the regions are sets of whole blocks.

use std::collections::{BTreeMap, BTreeSet};

use corefield_myriad_ir::{BlockId, Function, LineId, Program, Terminator};

use super::{BARRIER, Position, editor::Editor, flow, stop_name, uniformity::Uniformity};

/// The end of a block at which the items wait for each other.
#[derive(Clone, Copy)]
pub(super) struct Stop {
    /// Where the next region starts. That block has no parameters, and nothing else jumps to it.
    pub next: BlockId,
    /// Whether the block's last instruction is to be run once, for the whole group.
    pub has_call: bool,
    /// Its line, unless it is no part of the source.
    pub line: Option<LineId>,
}

pub(super) struct Stops {
    pub by_block: BTreeMap<BlockId, Stop>,
    pub uniformity: Uniformity,
}

impl Stops {
    pub fn find(editor: &mut Editor, program: &Program, position: &Position) -> Self {
        let mut by_block = BTreeMap::new();
        for mut block in flow::block_order(&editor.function) {
            while let Some((at, name)) = (editor[block].instructions.iter().enumerate())
                .find_map(|(at, it)| Some((at, stop_name(program, &it.operation)?)))
            {
                let line =
                    Some(editor[block].instructions[at].line).filter(|&it| it != editor.line);
                let (next, has_call) = (editor.split(block, at + 1), name != BARRIER);
                editor[block].instructions.truncate(at + usize::from(has_call));
                by_block.insert(block, Stop { next, has_call, line });
                block = next;
            }
        }
        let uniformity = Uniformity::of(&editor.function, program, position.local_id);
        let mut stops = Self { by_block, uniformity };
        // Each region gets a copy of its blocks. Where regions meet, one more stop saves copies.
        while let Some(block) = stops.first_shared(&editor.function) {
            let next = editor.split(block, 0);
            let moved = stops.by_block.insert(block, Stop { next, has_call: false, line: None });
            stops.by_block.extend(moved.map(|stop| (next, stop)));
        }
        stops
    }

    /// The blocks of the region that starts at `start`, in reverse postorder.
    pub fn region(&self, function: &Function, start: BlockId) -> Vec<BlockId> {
        flow::reached_from(function, start, |block| self.by_block.contains_key(&block))
    }

    /// The first block that is worth not copying, lies in two regions, and is run by all items or none.
    fn first_shared(&self, function: &Function) -> Option<BlockId> {
        let mut seen = BTreeSet::new();
        let blocks = self.by_block.values().flat_map(|stop| self.region(function, stop.next));
        let shared: BTreeSet<BlockId> = blocks.filter(|&block| !seen.insert(block)).collect();
        flow::block_order(function).into_iter().find(|id| {
            let block = &function.blocks[id.0 as usize];
            let stop = self.by_block.get(id);
            let is_only_stop =
                stop.is_some_and(|it| block.instructions.len() == usize::from(it.has_call));
            let is_trivial = is_only_stop || matches!(block.terminator, Terminator::Trap(_));
            shared.contains(id) && !is_trivial && !self.uniformity.divergent.contains(id)
        })
    }
}
