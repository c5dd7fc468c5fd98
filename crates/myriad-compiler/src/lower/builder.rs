//! Appends operations to a function, and folds those whose result is already known.

use corefield_myriad_ir::{
    Binary, Block, BlockId, Callee, Comparison, Conversion, Instruction, Lane, LineId, Operation,
    Terminator, Type, Unary, Value,
};
use rustc_hash::FxHashMap;

pub(super) const I64: Type = Type::scalar(Lane::I64);

pub(super) fn bits_of(lane: Lane) -> u32 {
    8 * lane.bytes()
}

/// A number whose low `bits` bits are set.
pub(super) fn ones(bits: u32) -> u128 {
    u128::MAX.checked_shr(128 - bits).unwrap_or(0)
}

/// The integer type of the same shape.
pub(super) fn integers(ty: Type) -> Type {
    let lane = match ty.lane {
        Lane::F16 => Lane::I16,
        Lane::F32 => Lane::I32,
        Lane::F64 => Lane::I64,
        lane => lane,
    };
    Type { lane, ..ty }
}

pub(super) struct Builder {
    pub types: Vec<Type>,
    pub blocks: Vec<Block>,
    pub current: BlockId,
    pub line: LineId,
    /// The block and the position of the instruction that defines each value.
    places: Vec<Option<(BlockId, usize)>>,
    /// For a vector of conditions, by its first value, the same conditions in the lanes of the
    /// comparison that gave them.
    pub wide_masks: FxHashMap<Value, Vec<Value>>,
}

impl Builder {
    pub fn new(line: LineId) -> Self {
        let (types, blocks, places, wide_masks) = Default::default();
        Self { types, blocks, current: BlockId(0), line, places, wide_masks }
    }

    pub fn ty(&self, value: Value) -> Type {
        self.types[value.0 as usize]
    }

    /// New values, for parameters or for the results of a call.
    pub fn values(&mut self, types: &[Type]) -> Vec<Value> {
        let first = self.types.len() as u32;
        self.types.extend(types);
        self.places.resize(self.types.len(), None);
        (first..self.types.len() as u32).map(Value).collect()
    }

    pub fn new_block(&mut self) -> BlockId {
        self.blocks.push(Block {
            parameters: Vec::new(),
            instructions: Vec::new(),
            terminator: Terminator::Trap(String::new()),
            line: self.line,
            is_pipelined: false,
        });
        BlockId(self.blocks.len() as u32 - 1)
    }

    pub fn block(&mut self, id: BlockId) -> &mut Block {
        &mut self.blocks[id.0 as usize]
    }

    pub fn terminate(&mut self, terminator: Terminator) {
        let block = &mut self.blocks[self.current.0 as usize];
        (block.terminator, block.line) = (terminator, self.line);
    }

    /// Appends an operation with any number of results.
    pub fn push(&mut self, operation: Operation, types: &[Type]) -> Vec<Value> {
        let (results, line) = (self.values(types), self.line);
        let instructions = &mut self.blocks[self.current.0 as usize].instructions;
        for result in &results {
            self.places[result.0 as usize] = Some((self.current, instructions.len()));
        }
        instructions.push(Instruction { operation, results: results.clone(), line });
        results
    }

    pub fn emit(&mut self, operation: Operation, ty: Type) -> Value {
        self.push(operation, &[ty])[0]
    }

    pub fn call(&mut self, callee: Callee, arguments: Vec<Value>, results: &[Type]) -> Vec<Value> {
        self.push(Operation::Call(callee, arguments), results)
    }

    pub fn definition(&self, value: Value) -> Option<&Operation> {
        let (block, index) = self.places[value.0 as usize]?;
        Some(&self.blocks[block.0 as usize].instructions[index].operation)
    }

    /// The bits of a constant.
    pub fn bits(&self, value: Value) -> Option<u128> {
        if let Operation::Constant(bits) = self.definition(value)? { Some(*bits) } else { None }
    }

    /// The bits of a constant scalar, or of each lane of a constant whose lanes are equal.
    pub fn known(&self, value: Value) -> Option<u128> {
        let (all, ty) = (self.bits(value)?, self.ty(value));
        let width = bits_of(ty.lane);
        let lane = |index| all >> (index * width) & ones(width);
        (1..u32::from(ty.lanes)).all(|index| lane(index) == lane(0)).then(|| lane(0))
    }

    /// A constant with the low bits of `bits` in every lane.
    pub fn constant(&mut self, ty: Type, bits: u128) -> Value {
        let width = bits_of(ty.lane);
        let all = (0..u32::from(ty.lanes)).map(|lane| (bits & ones(width)) << (lane * width)).sum();
        self.emit(Operation::Constant(all), ty)
    }

    pub fn word(&mut self, number: u32) -> Value {
        self.constant(Type::I32, number.into())
    }

    pub fn unary(&mut self, kind: Unary, a: Value) -> Value {
        self.emit(Operation::Unary(kind, a), self.ty(a))
    }

    pub fn binary(&mut self, kind: Binary, a: Value, b: Value) -> Value {
        let ty = self.ty(a);
        let folded = if ty.lane.is_float() { None } else { self.fold(kind, a, b) };
        folded.unwrap_or_else(|| self.emit(Operation::Binary(kind, a, b), ty))
    }

    /// An operation whose second operand is a constant.
    pub fn binary_with(&mut self, kind: Binary, a: Value, bits: impl Into<u128>) -> Value {
        let b = self.constant(self.ty(a), bits.into());
        self.binary(kind, a, b)
    }

    fn fold(&mut self, kind: Binary, a: Value, b: Value) -> Option<Value> {
        use Binary::{
            Add, And, Div, DivUnsigned, Mul, Or, Rem, RemUnsigned, Shl, Shr, ShrUnsigned, Sub, Xor,
        };
        let ty = self.ty(a);
        let width = bits_of(ty.lane);
        let (x, y) = match (self.known(a), self.known(b)) {
            (Some(_), None) if matches!(kind, Add | Mul | And | Or | Xor) => {
                return Some(self.binary(kind, b, a));
            }
            (x, y) => (x, y?),
        };
        let count = y as u32 % width;
        let exact = x.and_then(|x| match kind {
            Add => Some(x + y),
            Sub => Some(x.wrapping_sub(y)),
            Mul => Some(x * y),
            And => Some(x & y),
            Or => Some(x | y),
            Xor => Some(x ^ y),
            Shl => Some(x << count),
            ShrUnsigned => Some(x >> count),
            RemUnsigned => x.checked_rem(y),
            _ => None,
        });
        Some(match (kind, y) {
            _ if exact.is_some() => self.constant(ty, exact?),
            (Add | Sub | Or | Xor | Shl | Shr | ShrUnsigned, 0) | (Mul | Div | DivUnsigned, 1) => a,
            (And | Mul, 0) => b,
            (And, _) if y == ones(width) => a,
            (Mul, _) if y.is_power_of_two() => self.binary_with(Shl, a, y.trailing_zeros()),
            (RemUnsigned, _) if y.is_power_of_two() => self.binary_with(And, a, y - 1),
            (Div | DivUnsigned, 2..) => self.divide_by_constant(kind == Div, a, y)?,
            (Rem | RemUnsigned, 2..) => {
                let quotient = self.divide_by_constant(kind == Rem, a, y)?;
                let product = self.binary(Mul, quotient, b);
                self.binary(Sub, a, product)
            }
            (Add, _) => match *self.definition(a)? {
                Operation::Address(symbol, offset) => {
                    self.emit(Operation::Address(symbol, offset.wrapping_add(y as i32)), ty)
                }
                _ => return None,
            },
            _ => return None,
        })
    }

    pub fn compare(&mut self, kind: Comparison, a: Value, b: Value) -> Value {
        let ty = self.ty(a);
        if let (Comparison::Equal, Type::I32, Some(x), Some(y)) =
            (kind, ty, self.bits(a), self.bits(b))
        {
            return self.word((x == y).into());
        }
        self.emit(
            Operation::Compare(kind, a, b),
            if ty.is_vector() { integers(ty) } else { Type::I32 },
        )
    }

    pub fn compare_with(&mut self, kind: Comparison, a: Value, bits: u128) -> Value {
        let b = self.constant(self.ty(a), bits);
        self.compare(kind, a, b)
    }

    /// The opposite of what a comparison gave.
    pub fn not(&mut self, condition: Value) -> Value {
        let all = if self.ty(condition).is_vector() { u128::MAX } else { 1 };
        self.binary_with(Binary::Xor, condition, all)
    }

    /// The condition of which this scalar one is the opposite.
    pub fn opposite(&self, condition: Value) -> Option<Value> {
        let &Operation::Binary(Binary::Xor, inner, one) = self.definition(condition)? else {
            return None;
        };
        let is_test = matches!(self.definition(inner)?, Operation::Compare(..));
        (is_test && self.ty(inner) == Type::I32 && self.bits(one)? == 1).then_some(inner)
    }

    pub fn select(&mut self, condition: Value, a: Value, b: Value) -> Value {
        match (self.known(condition), self.opposite(condition)) {
            (Some(0), _) => b,
            (Some(_), _) => a,
            _ if a == b => a,
            (_, Some(opposite)) => self.select(opposite, b, a),
            _ => self.emit(Operation::Select([condition, a, b]), self.ty(a)),
        }
    }

    /// Selects each value of one list or of the other.
    pub fn select_all(&mut self, condition: Value, a: &[Value], b: &[Value]) -> Vec<Value> {
        a.iter().zip(b).map(|(&a, &b)| self.select(condition, a, b)).collect()
    }

    /// Gives each lane another type.
    pub fn convert(&mut self, is_signed: bool, a: Value, lane: Lane) -> Value {
        let from = self.ty(a);
        let ty = Type { lane, ..from };
        match self.known(a) {
            _ if ty == from => a,
            Some(bits) if !lane.is_float() && !from.lane.is_float() => {
                let unused = if is_signed { 128 - bits_of(from.lane) } else { 0 };
                self.constant(ty, ((bits << unused).cast_signed() >> unused).cast_unsigned())
            }
            _ => {
                let kind = if is_signed { Conversion::Signed } else { Conversion::Unsigned };
                self.emit(Operation::Convert(kind, a), ty)
            }
        }
    }

    /// The same bytes, as another type.
    pub fn reinterpret(&mut self, a: Value, ty: Type) -> Value {
        match self.definition(a) {
            _ if self.ty(a) == ty => a,
            Some(&Operation::Constant(bits)) => self.emit(Operation::Constant(bits), ty),
            Some(&Operation::Convert(Conversion::Bits, inner)) => self.reinterpret(inner, ty),
            _ => self.emit(Operation::Convert(Conversion::Bits, a), ty),
        }
    }

    pub fn splat(&mut self, scalar: Value, ty: Type) -> Value {
        match self.bits(scalar) {
            Some(bits) => self.constant(ty, bits),
            None => self.emit(Operation::Splat(scalar), ty),
        }
    }

    pub fn extract(&mut self, vector: Value, index: usize) -> Value {
        let ty = Type::scalar(self.ty(vector).lane);
        match self.definition(vector) {
            Some(&Operation::Constant(bits)) => {
                self.constant(ty, bits >> (index as u32 * bits_of(ty.lane)))
            }
            Some(&Operation::Splat(scalar)) => scalar,
            Some(&Operation::Insert(_, lane, scalar)) if index == usize::from(lane) => scalar,
            Some(&Operation::Insert(rest, ..)) => self.extract(rest, index),
            _ => self.emit(Operation::Extract(vector, index as u8), ty),
        }
    }

    pub fn insert(&mut self, vector: Value, index: usize, scalar: Value) -> Value {
        let ty = self.ty(vector);
        let (width, shift) = (bits_of(ty.lane), index as u32 * bits_of(ty.lane));
        let operation = match (self.bits(vector), self.bits(scalar)) {
            (Some(all), Some(one)) => {
                Operation::Constant(all & !(ones(width) << shift) | one << shift)
            }
            _ => Operation::Insert(vector, index as u8, scalar),
        };
        self.emit(operation, ty)
    }

    /// A word, as another word plus a constant. This looks into sums and constant multiples, so that
    /// `a[i]` and `a[i + 1]` share their arithmetic.
    pub fn split_constant(&mut self, value: Value, depth: u32) -> (Value, u32) {
        match self.definition(value) {
            Some(&Operation::Constant(bits)) if bits != 0 => (self.word(0), bits as u32),
            Some(&Operation::Address(symbol, offset)) if offset != 0 => {
                (self.emit(Operation::Address(symbol, 0), Type::I32), offset.cast_unsigned())
            }
            Some(&Operation::Binary(Binary::Add, a, b)) if depth > 0 => {
                let ((a, x), (b, y)) =
                    (self.split_constant(a, depth - 1), self.split_constant(b, depth - 1));
                if (x, y) == (0, 0) {
                    (value, 0)
                } else {
                    (self.binary(Binary::Add, a, b), x.wrapping_add(y))
                }
            }
            Some(&Operation::Binary(kind @ (Binary::Mul | Binary::Shl), a, b)) if depth > 0 => {
                let Some(factor) = self.bits(b).map(|bits| bits as u32) else { return (value, 0) };
                let factor = if kind == Binary::Shl { 1 << (factor % 32) } else { factor };
                match self.split_constant(a, depth - 1) {
                    (_, 0) => (value, 0),
                    (a, x) => (self.binary(kind, a, b), x.wrapping_mul(factor)),
                }
            }
            _ => (value, 0),
        }
    }
}
