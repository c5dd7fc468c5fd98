//! The loops of a function, and how they nest.

use corefield_myriad_ir::Function;

/// A block that a later block jumps back to, with all the blocks between.
pub(crate) struct Loop {
    pub header: usize,
    /// The blocks that jump back, once for each such edge.
    pub latches: Vec<usize>,
    pub parent: Option<usize>,
    pub is_innermost: bool,
    /// Whether it can be entered only at its header.
    pub is_reducible: bool,
}

pub(crate) struct Loops {
    /// Inner loops come before the loops around them.
    pub all: Vec<Loop>,
    /// The innermost loop of each block.
    pub of_block: Vec<Option<usize>>,
    /// The edges into each block, as a block and the number of its edge.
    pub predecessors: Vec<Vec<(usize, usize)>>,
}

impl Loops {
    pub fn find(function: &Function) -> Self {
        let count = function.blocks.len();
        let mut predecessors = vec![Vec::new(); count];
        for (source, block) in function.blocks.iter().enumerate() {
            for (number, edge) in block.terminator.edges().iter().enumerate() {
                predecessors[edge.block.0 as usize].push((source, number));
            }
        }
        let mut loops = Self { all: Vec::new(), of_block: vec![None; count], predecessors };
        for header in (0..count).rev() {
            loops.gather(header);
        }
        loops
    }

    /// Makes a loop of the blocks from which `header` is reached again, if there are any.
    fn gather(&mut self, header: usize) {
        let sources = self.predecessors[header].iter().map(|&(source, _)| source);
        let latches: Vec<_> = sources.filter(|&source| source >= header).collect();
        if latches.is_empty() {
            return;
        }
        let (this, mut waiting) = (self.all.len(), latches.clone());
        let new = Loop { header, latches, parent: None, is_innermost: true, is_reducible: true };
        self.all.push(new);
        self.of_block[header] = Some(this);
        while let Some(mut block) = waiting.pop() {
            if block < header {
                self.all[this].is_reducible = false;
                continue;
            }
            match self.around(block).last() {
                Some(outermost) if outermost == this => continue,
                Some(inner) => {
                    self.all[inner].parent = Some(this);
                    self.all[this].is_innermost = false;
                    block = self.all[inner].header;
                }
                None => self.of_block[block] = Some(this),
            }
            waiting.extend(self.predecessors[block].iter().map(|&(source, _)| source));
        }
    }

    /// The loops that hold a block, from the innermost outward.
    pub fn around(&self, block: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(self.of_block[block], |&inner| self.all[inner].parent)
    }

    pub fn contains(&self, number: usize, block: usize) -> bool {
        self.around(block).any(|around| around == number)
    }

    /// The loop that begins with this block.
    pub fn headed_by(&self, block: usize) -> Option<usize> {
        self.of_block[block].filter(|&number| self.all[number].header == block)
    }

    /// Whether an edge between these blocks leaves the innermost loop of the first.
    pub fn leaves(&self, source: usize, target: usize) -> bool {
        self.of_block[source].is_some_and(|number| !self.contains(number, target))
    }

    /// The edges into a block from those before it.
    pub fn forward_edges(&self, block: usize) -> impl Iterator<Item = (usize, usize)> + Clone {
        self.predecessors[block].iter().copied().filter(move |&(source, _)| source < block)
    }
}
