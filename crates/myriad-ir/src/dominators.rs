//! Which blocks every path to a block must pass through.

use crate::Block;

/// The dominator tree of a function, by the method of Cooper, Harvey and Kennedy. Blocks are given
/// by their indices.
#[derive(Clone, Debug)]
pub struct Dominators {
    /// The blocks that have an edge to each block.
    pub predecessors: Vec<Vec<usize>>,
    /// The nearest block that dominates each block. The first block has itself.
    pub parents: Vec<usize>,
    /// Each block's place in a preorder walk of the tree, and the size of its subtree.
    spans: Vec<(usize, usize)>,
}

impl Dominators {
    /// The tree of blocks that are in reverse postorder.
    pub fn new(blocks: &[Block]) -> Self {
        let count = blocks.len();
        let mut predecessors = vec![Vec::new(); count];
        for (index, block) in blocks.iter().enumerate() {
            for edge in block.terminator.edges() {
                predecessors[edge.block.0 as usize].push(index);
            }
        }
        let mut parents = vec![0; count];
        // The first pass follows forward edges alone, so every block that it meets has a parent.
        let (mut is_first, mut changed) = (true, true);
        while changed {
            changed = is_first;
            for block in 1..count {
                let known = predecessors[block].iter().filter(|&&from| !is_first || from < block);
                let common = known.copied().reduce(|mut a, mut b| {
                    while a != b {
                        (a, b) = (a.min(b), parents[a.max(b)]);
                    }
                    a
                });
                let parent = common.unwrap_or(0);
                changed |= parent != parents[block];
                parents[block] = parent;
            }
            is_first = false;
        }
        let mut spans = vec![(0, 1); count];
        for block in (1..count).rev() {
            spans[parents[block]].1 += spans[block].1;
        }
        let mut next = vec![1; count];
        for block in 1..count {
            spans[block].0 = next[parents[block]];
            next[parents[block]] += spans[block].1;
            next[block] = spans[block].0 + 1;
        }
        Self { predecessors, parents, spans }
    }

    /// Whether every path to `block` passes through `ancestor`. A block dominates itself.
    pub fn dominates(&self, ancestor: usize, block: usize) -> bool {
        let (start, size) = self.spans[ancestor];
        (start..start + size).contains(&self.spans[block].0)
    }
}
