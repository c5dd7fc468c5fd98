//! Random programs that use every operation on every type, with loops, calls and all the memories.

use corefield_myriad_ir::*;
use fastrand::Rng;

/// The bytes of each variable that loads and stores go to, and of each frame.
const AREA: u32 = 512;
/// The variable that values are written to, so that none is dead.
pub const LOG: GlobalId = GlobalId(0);
pub const LOG_BYTES: u32 = 1 << 14;
const FUNCTIONS: u32 = 4;
const LANES: [Lane; 7] =
    [Lane::I8, Lane::I16, Lane::I32, Lane::I64, Lane::F16, Lane::F32, Lane::F64];

pub fn program(seed: u64) -> Program {
    let mut rng = Rng::with_seed(seed);
    let placements = [Placement::Ddr, Placement::Ddr, Placement::Cmx, Placement::EachCore];
    let globals = placements.into_iter().enumerate().map(|(index, placement)| {
        let bytes = if index == 0 { LOG_BYTES } else { AREA };
        Global {
            name: format!("variable{index}"),
            line: None,
            placement,
            bytes,
            alignment: 16,
            contents: Some((0..AREA).map(|_| rng.u8(..)).collect()),
            relocations: Vec::new(),
            is_constant: false,
        }
    });
    let mut program = Program {
        globals: globals.collect(),
        services: vec!["clock".into()],
        ..Program::default()
    };
    for index in 0..FUNCTIONS {
        let function = Generator::function(&mut rng, &mut program, index);
        program.functions.push(function);
    }
    program
}

struct Generator<'a> {
    rng: &'a mut Rng,
    program: &'a mut Program,
    function: Function,
    /// The values that dominate the end of the last block.
    available: Vec<Value>,
}

impl Generator<'_> {
    /// A function may call those before it. The last is the entry.
    fn function(rng: &mut Rng, program: &mut Program, index: u32) -> Function {
        let (name, line) = (format!("function{index}"), LineId(program.lines.len() as u32));
        let (results, types, blocks) = Default::default();
        let function = Function { name, line, results, types, blocks, frame_bytes: AREA };
        let mut this = Generator { rng, program, function, available: Vec::new() };
        let parameters: Vec<_> = (0..this.rng.u32(..4)).map(|_| this.any_type()).collect();
        this.begin_block(&parameters);
        this.statements(2, index == FUNCTIONS - 1);
        this.function.results = (0..this.rng.u32(..3)).map(|_| this.any_type()).collect();
        let results = this.values(&this.function.results.clone());
        this.end_block(this.function.blocks.len() - 1, Terminator::Return(results));
        this.function
    }

    fn line(&mut self) -> LineId {
        let (number, function) = (self.program.lines.len() as u32, self.function.name.clone());
        let line = Line {
            file: "generated.c".into(),
            number: number + 1,
            function,
            inlined_at: None,
            is_library: false,
        };
        self.program.lines.push(line);
        LineId(number)
    }

    fn new_values(&mut self, types: &[Type]) -> Vec<Value> {
        let first = self.function.types.len();
        self.function.types.extend(types);
        let values: Vec<_> =
            (first..first + types.len()).map(|index| Value(index as u32)).collect();
        self.available.extend(&values);
        values
    }

    fn begin_block(&mut self, types: &[Type]) -> (BlockId, Vec<Value>) {
        let (parameters, line) = (self.new_values(types), self.line());
        let terminator = Terminator::Trap("unfinished".into());
        let block = Block {
            parameters: parameters.clone(),
            instructions: Vec::new(),
            terminator,
            line,
            is_pipelined: self.rng.bool(),
        };
        self.function.blocks.push(block);
        (BlockId(self.function.blocks.len() as u32 - 1), parameters)
    }

    fn end_block(&mut self, index: usize, terminator: Terminator) {
        self.function.blocks[index].terminator = terminator;
    }

    fn emit(&mut self, operation: Operation, types: &[Type]) -> Vec<Value> {
        let (results, line) = (self.new_values(types), self.line());
        let instruction = Instruction { operation, results: results.clone(), line };
        self.function.blocks.last_mut().unwrap().instructions.push(instruction);
        results
    }

    fn define(&mut self, operation: Operation, kind: Type) -> Value {
        self.emit(operation, &[kind])[0]
    }

    fn word(&mut self, bits: u32) -> Value {
        self.define(Operation::Constant(bits.into()), Type::I32)
    }

    fn any_type(&mut self) -> Type {
        let lane = self.rng.choice(LANES).unwrap();
        let most =
            if lane.bytes() == 8 || self.rng.bool() { 0 } else { (16 / lane.bytes()).ilog2() };
        Type { lane, lanes: 1 << self.rng.u32(..=most).max(self.rng.u32(..=most)) }
    }

    fn type_where(&mut self, suits: impl Fn(Type) -> bool) -> Option<Type> {
        (0..200).map(|_| self.any_type()).find(|&kind| suits(kind))
    }

    /// Mostly the edges of a type's range, with zeros, infinities, NaNs and subnormals.
    fn lane_bits(&mut self, lane: Lane) -> u128 {
        let (width, random) = (8 * lane.bytes(), u128::from(self.rng.u64(..)));
        let fraction = if lane == Lane::F16 {
            10
        } else if lane == Lane::F32 {
            23
        } else {
            52.min(width - 2)
        };
        let (sign, low) = (1 << (width - 1), (1 << fraction) - 1);
        let bits = match self.rng.u32(..12) {
            0 => 0,
            1 => sign,
            2 => u128::MAX,
            3 => (sign - 1) & !low | random & sign,
            4 => random & (low | sign),
            5 => random % 40,
            6 => sign - 1,
            7..=9 => ((sign >> 1) + random % (12 << fraction)) | random >> 7 & sign,
            _ => random,
        };
        bits & ((1 << width) - 1)
    }

    fn value(&mut self, kind: Type) -> Value {
        let suits = |value: &&Value| self.function.types[value.0 as usize] == kind;
        let recent: Vec<_> = self.available.iter().rev().filter(suits).take(8).copied().collect();
        if let Some(value) = self.rng.choice(recent).filter(|_| self.rng.u32(..3) > 0) {
            return value;
        }
        let (lanes, same) =
            (0..u32::from(kind.lanes), (self.rng.u32(..4) == 0).then(|| self.lane_bits(kind.lane)));
        let bits = lanes
            .map(|at| {
                same.unwrap_or_else(|| self.lane_bits(kind.lane)) << (at * 8 * kind.lane.bytes())
            })
            .sum();
        let constant = self.define(Operation::Constant(bits), kind);
        if self.rng.bool() {
            return constant;
        }
        // A constant that passes through memory is one that Cranelift cannot fold.
        let [to, from] = [(); 2].map(|()| self.define(Operation::Frame(AREA - 16), Type::I32));
        self.emit(
            Operation::Store(
                Access { base: to, offset: 0, is_volatile: false, object: 0 },
                constant,
            ),
            &[],
        );
        self.log(to);
        self.define(
            Operation::Load(Access { base: from, offset: 0, is_volatile: false, object: 0 }),
            kind,
        )
    }

    fn values(&mut self, types: &[Type]) -> Vec<Value> {
        types.iter().map(|&kind| self.value(kind)).collect()
    }

    fn log(&mut self, value: Value) {
        let offset = 16 * self.rng.i32(0..LOG_BYTES as i32 / 16);
        let base = self.define(Operation::Address(Symbol::Global(LOG), offset), Type::I32);
        self.emit(
            Operation::Store(Access { base, offset: 0, is_volatile: false, object: 0 }, value),
            &[],
        );
    }

    fn access(&mut self) -> Access {
        let start = match self.rng.u32(..4) {
            0 => Operation::Frame(16),
            id => Operation::Address(Symbol::Global(GlobalId(id)), 16),
        };
        let (start, index) = (self.define(start, Type::I32), self.value(Type::I32));
        // Some accesses are near the end of their variable, on either side of it.
        let offset = match self.rng.u32(..150) {
            0 => AREA as i32 / 2 - self.rng.i32(0..32),
            _ => self.rng.i32(-16..64),
        };
        let is_wild = self.rng.u32(..400) == 0;
        let mask = self.word(if is_wild { u32::MAX } else { AREA / 2 - 1 });
        let index = self.define(Operation::Binary(Binary::And, index, mask), Type::I32);
        let base = self.define(Operation::Binary(Binary::Add, start, index), Type::I32);
        Access { base, offset, is_volatile: self.rng.u32(..10) == 0, object: 0 }
    }

    fn comparison(&mut self, of: Type) -> Value {
        use Comparison::*;
        let others =
            if of.lane.is_float() { [Unordered; 2] } else { [LessUnsigned, LessOrEqualUnsigned] };
        let comparison =
            self.rng.choice([Equal, NotEqual, Less, LessOrEqual, others[0], others[1]]).unwrap();
        let lane = LANES.into_iter().find(|lane| lane.bytes() == of.lane.bytes()).unwrap();
        let operation = Operation::Compare(comparison, self.value(of), self.value(of));
        self.define(operation, if of.is_vector() { Type { lane, ..of } } else { Type::I32 })
    }

    fn binary(&mut self, kind: Type) -> Operation {
        use Binary::*;
        let all = [
            Add,
            Sub,
            Mul,
            Div,
            Min,
            Max,
            DivUnsigned,
            Rem,
            RemUnsigned,
            MulHigh,
            MulHighUnsigned,
            MinUnsigned,
            MaxUnsigned,
            And,
            Or,
            Xor,
            Shl,
            Shr,
            ShrUnsigned,
        ];
        let operation = all[self.rng.usize(..if kind.lane.is_float() { 6 } else { all.len() })];
        let (a, mut b) = (self.value(kind), self.value(kind));
        let divides =
            !kind.lane.is_float() && matches!(operation, Div | DivUnsigned | Rem | RemUnsigned);
        if divides && self.rng.u32(..40) > 0 {
            let ones =
                (0..kind.bytes()).step_by(kind.lane.bytes() as usize).map(|at| 1 << (8 * at)).sum();
            let ones = self.define(Operation::Constant(ones), kind);
            b = self.define(Operation::Binary(Or, b, ones), kind);
        } else if kind.is_vector() && self.rng.u32(..3) == 0 {
            let scalar = self.value(Type::scalar(kind.lane));
            b = self.define(Operation::Splat(scalar), kind);
        }
        Operation::Binary(operation, a, b)
    }

    fn expression(&mut self) -> Option<Value> {
        let kind = self.any_type();
        let (scalar, is_float) = (Type::scalar(kind.lane), kind.lane.is_float());
        let vector = self.type_where(|other| other.lane == kind.lane && other.is_vector());
        let operation = match self.rng.u32(..20) {
            0..=5 => self.binary(kind),
            6 | 7 => {
                let all = if is_float {
                    [Unary::Negate, Unary::Sqrt]
                } else {
                    [Unary::LeadingZeros, Unary::CountOnes]
                };
                Operation::Unary(self.rng.choice([Unary::Abs, all[0], all[1]])?, self.value(kind))
            }
            8 if is_float => Operation::MulAdd([(); 3].map(|()| self.value(kind))),
            9 => return Some(self.comparison(kind)),
            10 => {
                let of = if self.rng.bool() { kind } else { scalar };
                let condition = if of == scalar && self.rng.bool() {
                    self.value(Type::I32)
                } else {
                    self.comparison(of)
                };
                Operation::Select([condition, self.value(kind), self.value(kind)])
            }
            11..=13 => {
                let from = self.type_where(|other| other.lanes == kind.lanes)?;
                Operation::Convert(
                    self.rng.choice([Conversion::Signed, Conversion::Unsigned])?,
                    self.value(from),
                )
            }
            14 => {
                let from = self.type_where(|other| other.bytes() == kind.bytes())?;
                Operation::Convert(Conversion::Bits, self.value(from))
            }
            15 if kind.is_vector() => {
                Operation::Insert(self.value(kind), self.rng.u8(..kind.lanes), self.value(scalar))
            }
            15 => Operation::Extract(self.value(vector?), self.rng.u8(..vector?.lanes)),
            16 if kind.is_vector() => Operation::Splat(self.value(scalar)),
            16 => Operation::Sum(self.value(vector?)),
            17 => {
                let (from, sources) = (vector?, [self.value(vector?), self.value(vector?)]);
                Operation::Shuffle(
                    sources,
                    (0..kind.lanes).map(|_| self.rng.u8(..2 * from.lanes)).collect(),
                )
            }
            _ => Operation::Load(self.access()),
        };
        Some(self.define(operation, kind))
    }

    fn call(&mut self) -> Vec<Value> {
        let id = self.rng.usize(..=self.program.functions.len());
        let Some(callee) = self.program.functions.get(id) else {
            return self.emit(Operation::Call(Callee::Service(0), Vec::new()), &[Type::I32]);
        };
        let parameters: Vec<_> =
            callee.blocks[0].parameters.iter().map(|it| callee.types[it.0 as usize]).collect();
        let (results, id) = (callee.results.clone(), FunctionId(id as u32));
        let callee = match self.rng.u32(..100) {
            50.. => Callee::Function(id),
            chance => {
                let slip = if chance == 0 { self.rng.choice([4, 16, -16]).unwrap() } else { 0 };
                Callee::Pointer(
                    self.define(Operation::Address(Symbol::Function(id), slip), Type::I32),
                )
            }
        };
        let arguments = self.values(&parameters);
        self.emit(Operation::Call(callee, arguments), &results)
    }

    /// Arms that meet again, with values of their own.
    fn branch(&mut self, depth: u32) {
        let (of, arms) = (self.any_type(), self.rng.usize(2..5));
        let condition = if self.rng.bool() {
            self.comparison(Type::scalar(of.lane))
        } else {
            self.value(Type::I32)
        };
        let (types, head) = ([self.any_type(), self.any_type()], self.function.blocks.len() - 1);
        let (available, mut edges, mut ends) = (self.available.len(), Vec::new(), Vec::new());
        for _ in 0..arms {
            edges.push(Edge { block: self.begin_block(&[]).0, arguments: Vec::new() });
            self.statements(depth, false);
            ends.push((self.values(&types), self.function.blocks.len() - 1));
            self.available.truncate(available);
        }
        let pair = <[Edge; 2]>::try_from(edges);
        self.end_block(
            head,
            pair.map_or_else(
                |all| Terminator::Table(condition, all),
                |two| Terminator::Branch(condition, two),
            ),
        );
        let (block, merged) = self.begin_block(&types);
        for (arguments, end) in ends {
            self.end_block(end, Terminator::Jump(Edge { block, arguments }));
        }
        merged.into_iter().for_each(|value| self.log(value));
    }

    fn repeat(&mut self, depth: u32, turns: u32) {
        let kind = self.any_type();
        let arguments = vec![self.word(0), self.value(kind), self.value(kind)];
        let (header, carried) = self.begin_block(&[Type::I32, kind, kind]);
        self.end_block(header.0 as usize - 1, Terminator::Jump(Edge { block: header, arguments }));
        self.statements(depth, false);
        let (one, turns) = (self.word(1), self.word(turns));
        let next = self.define(Operation::Binary(Binary::Add, carried[0], one), Type::I32);
        let goes_on = self.define(Operation::Compare(Comparison::Less, next, turns), Type::I32);
        let sum = Operation::Binary(Binary::Add, carried[2], self.value(kind));
        let back =
            Edge { block: header, arguments: vec![next, self.define(sum, kind), carried[1]] };
        let out = Edge { block: self.begin_block(&[]).0, arguments: Vec::new() };
        self.end_block(out.block.0 as usize - 1, Terminator::Branch(goes_on, [back, out]));
        self.log(carried[1]);
    }

    fn statements(&mut self, depth: u32, is_entry: bool) {
        for _ in 0..self.rng.u32(2..4 + 6 * depth) {
            match self.rng.u32(..24) {
                0 if depth > 0 => self.branch(depth - 1),
                1 | 2 if depth > 0 => {
                    let turns = self.rng.u32(1..4);
                    self.repeat(depth - 1, turns);
                }
                3 if depth > 0 => self.call().into_iter().for_each(|value| self.log(value)),
                4 | 5 => {
                    let kind = self.any_type();
                    let operation = Operation::Store(self.access(), self.value(kind));
                    self.emit(operation, &[]);
                }
                6 => {
                    let saved = self.define(Operation::SaveStack, Type::I32);
                    let bytes =
                        if self.rng.u32(..100) == 0 { u32::MAX } else { self.rng.u32(1..100) };
                    let bytes = self.word(bytes);
                    let base = self.define(Operation::Allocate(bytes), Type::I32);
                    self.log(base);
                    self.emit(Operation::RestoreStack(saved), &[]);
                }
                _ => self.expression().into_iter().for_each(|value| self.log(value)),
            }
        }
        // Some runs outlast several quanta.
        if is_entry {
            let turns = if self.rng.u32(..4) == 0 { 3000 } else { 2 };
            self.repeat(0, turns);
            self.call().into_iter().for_each(|value| self.log(value));
        }
    }
}
