//! Adds values, blocks and instructions to a function.

use std::ops::{Index, IndexMut};

use corefield_myriad_ir::{
    Block, BlockId, Edge, Function, Instruction, LineId, Operation, Terminator, Type, Value,
};

pub(super) struct Editor {
    pub function: Function,
    /// The line of all that is added.
    pub line: LineId,
}

impl Editor {
    /// An empty function with the name and the line of `model`.
    pub fn like(model: &Function) -> Self {
        let function = Function {
            name: model.name.clone(),
            line: model.line,
            results: Vec::new(),
            types: Vec::new(),
            blocks: Vec::new(),
            frame_bytes: 0,
        };
        Self { function, line: model.line }
    }

    pub fn value(&mut self, kind: Type) -> Value {
        self.function.types.push(kind);
        Value(self.function.types.len() as u32 - 1)
    }

    pub fn type_of(&self, value: Value) -> Type {
        self.function.types[value.0 as usize]
    }

    /// An empty block, whose terminator is still to be set.
    pub fn block(&mut self, parameters: Vec<Value>) -> BlockId {
        self.add(Block {
            parameters,
            instructions: Vec::new(),
            terminator: Terminator::Return(Vec::new()),
            line: self.line,
            is_pipelined: false,
        })
    }

    pub fn add(&mut self, block: Block) -> BlockId {
        self.function.blocks.push(block);
        BlockId(self.function.blocks.len() as u32 - 1)
    }

    /// Moves the instructions of `block` from `at` on, and its terminator, to a new block that
    /// `block` jumps to.
    pub fn split(&mut self, block: BlockId, at: usize) -> BlockId {
        let rest = self.block(Vec::new());
        self[rest].instructions = self[block].instructions.split_off(at);
        (self[rest].terminator, self[rest].line) =
            (self[block].terminator.clone(), self[block].line);
        self.jump(block, rest, Vec::new());
        rest
    }

    /// Appends an instruction that gives `result` a value, perhaps not for the first time.
    pub fn assign(&mut self, block: BlockId, result: Value, operation: Operation) {
        let line = self.line;
        self[block].instructions.push(Instruction { operation, results: vec![result], line });
    }

    /// Appends an instruction whose result is a new `I32`.
    pub fn word(&mut self, block: BlockId, operation: Operation) -> Value {
        let result = self.value(Type::I32);
        self.assign(block, result, operation);
        result
    }

    pub fn constant(&mut self, block: BlockId, value: u32) -> Value {
        self.word(block, Operation::Constant(value.into()))
    }

    /// Appends an instruction that has no result.
    pub fn effect(&mut self, block: BlockId, operation: Operation) {
        let line = self.line;
        self[block].instructions.push(Instruction { operation, results: Vec::new(), line });
    }

    pub fn jump(&mut self, from: BlockId, block: BlockId, arguments: Vec<Value>) {
        self[from].terminator = Terminator::Jump(Edge { block, arguments });
    }

    /// Goes to the first of `targets` if `condition` is not zero.
    pub fn branch(&mut self, from: BlockId, condition: Value, targets: [BlockId; 2]) {
        let edges = targets.map(|block| Edge { block, arguments: Vec::new() });
        self[from].terminator = Terminator::Branch(condition, edges);
    }
}

impl Index<BlockId> for Editor {
    type Output = Block;

    fn index(&self, block: BlockId) -> &Block {
        &self.function.blocks[block.0 as usize]
    }
}

impl IndexMut<BlockId> for Editor {
    fn index_mut(&mut self, block: BlockId) -> &mut Block {
        &mut self.function.blocks[block.0 as usize]
    }
}
