//! Builds functions, as the compiler would.

use corefield_myriad_ir::*;

pub const F32: Type = Type::scalar(Lane::F32);
pub const F64: Type = Type::scalar(Lane::F64);
pub const F32X4: Type = Type { lane: Lane::F32, lanes: 4 };

pub struct Builder {
    pub function: Function,
}

impl Builder {
    pub fn new(parameters: &[Type]) -> (Self, Vec<Value>) {
        let function = Function {
            name: "kernel".into(),
            line: LineId(0),
            results: Vec::new(),
            types: Vec::new(),
            blocks: Vec::new(),
            frame_bytes: 0,
        };
        let mut builder = Self { function };
        let (_, parameters) = builder.block(parameters);
        (builder, parameters)
    }

    /// Begins a block with parameters of these types.
    pub fn block(&mut self, types: &[Type]) -> (BlockId, Vec<Value>) {
        let parameters: Vec<_> = types.iter().map(|&ty| self.value(ty)).collect();
        self.function.blocks.push(Block {
            parameters: parameters.clone(),
            instructions: Vec::new(),
            terminator: Terminator::Return(Vec::new()),
            line: LineId(0),
            is_pipelined: false,
        });
        (self.current(), parameters)
    }

    pub fn current(&self) -> BlockId {
        BlockId(self.function.blocks.len() as u32 - 1)
    }

    pub fn end(&mut self, block: BlockId, terminator: Terminator) {
        self.function.blocks[block.0 as usize].terminator = terminator;
    }

    fn value(&mut self, ty: Type) -> Value {
        self.function.types.push(ty);
        Value(self.function.types.len() as u32 - 1)
    }

    pub fn type_of(&self, value: Value) -> Type {
        self.function.types[value.0 as usize]
    }

    pub fn types_of(&self, values: &[Value]) -> Vec<Type> {
        values.iter().map(|&value| self.type_of(value)).collect()
    }

    pub fn add(&mut self, operation: Operation, types: &[Type]) -> Vec<Value> {
        let results: Vec<_> = types.iter().map(|&ty| self.value(ty)).collect();
        let instruction = Instruction { operation, results: results.clone(), line: LineId(0) };
        self.function.blocks.last_mut().unwrap().instructions.push(instruction);
        results
    }

    pub fn op(&mut self, operation: Operation, ty: Type) -> Value {
        self.add(operation, &[ty])[0]
    }

    pub fn number(&mut self, number: i32) -> Value {
        self.op(Operation::Constant((number as u32).into()), Type::I32)
    }

    pub fn binary(&mut self, binary: Binary, a: Value, b: Value) -> Value {
        self.op(Operation::Binary(binary, a, b), self.type_of(a))
    }

    pub fn mul_add(&mut self, a: Value, b: Value, sum: Value) -> Value {
        self.op(Operation::MulAdd([a, b, sum]), self.type_of(sum))
    }

    /// `base + index * stride`.
    pub fn element(&mut self, base: Value, index: Value, stride: i32) -> Value {
        let stride = self.number(stride);
        let offset = self.binary(Binary::Mul, index, stride);
        self.binary(Binary::Add, base, offset)
    }

    pub fn load(&mut self, ty: Type, base: Value, offset: i32, object: u32) -> Value {
        self.op(Operation::Load(Access { base, offset, is_volatile: false, object }), ty)
    }

    pub fn store(&mut self, value: Value, base: Value, offset: i32, object: u32) {
        self.add(Operation::Store(Access { base, offset, is_volatile: false, object }, value), &[]);
    }

    /// A loop of `turns` turns, whose `body` gets the counter and the carried values, and gives
    /// their next. Gives their last.
    pub fn repeat(
        &mut self,
        turns: Value,
        is_pipelined: bool,
        first: &[Value],
        body: impl FnOnce(&mut Self, Value, &[Value]) -> Vec<Value>,
    ) -> Vec<Value> {
        let arguments = [&[self.number(0)], first].concat();
        let (before, types) = (self.current(), self.types_of(&arguments));
        let (header, parameters) = self.block(&types);
        self.function.blocks[header.0 as usize].is_pipelined = is_pipelined;
        self.end(before, Terminator::Jump(Edge { block: header, arguments }));
        let last = body(self, parameters[0], &parameters[1..]);
        let one = self.number(1);
        let next = self.binary(Binary::Add, parameters[0], one);
        let goes_on = self.op(Operation::Compare(Comparison::Less, next, turns), Type::I32);
        let (latch, (exit, _)) = (self.current(), self.block(&[]));
        let back = Edge { block: header, arguments: [&[next], &last[..]].concat() };
        self.end(
            latch,
            Terminator::Branch(goes_on, [back, Edge { block: exit, arguments: vec![] }]),
        );
        last
    }
}
