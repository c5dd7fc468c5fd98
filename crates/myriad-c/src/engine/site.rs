//! Places in a program.

use corefield_myriad_ir::{Block, FunctionId, Instruction, LineId, Program};

const BITS: u32 = 21;
const MASK: u64 = (1 << BITS) - 1;

/// An instruction, a terminator or the entry of a function, in one word.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(transparent)]
pub(crate) struct Site(pub u64);

impl Site {
    /// There are fewer functions than this, and blocks in each, and instructions in each of those.
    pub const LIMIT: usize = MASK as usize;

    /// The terminator has the index after the last instruction's.
    #[inline]
    pub fn new(FunctionId(function): FunctionId, block: usize, index: usize) -> Self {
        Self((u64::from(function) << BITS | block as u64) << BITS | index as u64)
    }

    pub fn entry(function: FunctionId) -> Self {
        Self::new(function, 0, Self::LIMIT)
    }

    pub fn function(self) -> FunctionId {
        FunctionId((self.0 >> (2 * BITS)) as u32)
    }

    pub fn block_index(self) -> usize {
        (self.0 >> BITS & MASK) as usize
    }

    fn index(self) -> usize {
        (self.0 & MASK) as usize
    }

    pub fn block(self, program: &Program) -> &Block {
        &program.functions[self.function().0 as usize].blocks[self.block_index()]
    }

    /// The instruction, which the site must be.
    pub fn instruction(self, program: &Program) -> &Instruction {
        &self.block(program).instructions[self.index()]
    }

    pub fn line(self, program: &Program) -> LineId {
        let block = self.block(program);
        match block.instructions.get(self.index()) {
            Some(instruction) => instruction.line,
            None if self.index() == Self::LIMIT => {
                program.functions[self.function().0 as usize].line
            }
            None => block.line,
        }
    }
}
