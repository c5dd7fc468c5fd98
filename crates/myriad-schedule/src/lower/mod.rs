//! Turns a compiled function into the operations of one kind of core.
//!
//! Only the cost of these operations matters, since the engines take their results from the
//! compiled form. So they record what they read and write, and not what they compute.

mod arithmetic;
mod control;
mod dead;
mod expansions;
mod memory;
mod vectors;

use corefield_myriad_ir::{
    Dominators, Function, Instruction, Lane, LineId, Operation, Type, Value,
};
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use crate::{
    code::{Block, Class, Code, Constant, Effect, File, Op, Recipe, Register, Unit},
    linear::{Atom, Sums},
    loops::Loops,
    target::{Kind, Target},
};

/// Whether a number fits in an operation, as 13 signed bits do on a SPARC.
fn is_immediate(number: i32) -> bool {
    (-4096..4096).contains(&number)
}

/// One register's worth of a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Part {
    Register(Register),
    /// A constant, and whether all its lanes are alike.
    Bits(u128, Class, bool),
    /// A symbol or the frame, and an offset.
    Address(Atom, i32),
    /// The high bits of a symbol's address. An access supplies the rest.
    HighBits(Atom),
}

impl Part {
    fn number(number: i32) -> Self {
        Self::Bits((number as u32).into(), Class::SCALAR, true)
    }

    fn is_immediate(self) -> bool {
        matches!(self, Self::Bits(bits, Class::SCALAR, _) if is_immediate(bits as i32))
    }
}

type Parts = SmallVec<[Part; 2]>;

struct Lowering<'a> {
    function: &'a Function,
    target: Target<'a>,
    loops: &'a Loops,
    dominators: Dominators,
    sums: Sums<'a>,
    code: Code,
    /// By [`Value`].
    parts: Vec<Parts>,
    constants: FxHashMap<(Part, Option<usize>), Register>,
    /// For a negated or broadcast value, the one that a SHAVE's arithmetic can read in its place.
    sources: FxHashMap<Part, Part>,
    /// For a lane that was taken out of a vector, that vector.
    extracted: FxHashMap<Part, Part>,
    /// The LEON's flags from which each 0 or 1 was made, until they are lost.
    flags: FxHashMap<Part, Part>,
    addresses: memory::Addresses,
    /// The block in hand, and its operations so far.
    block: usize,
    ops: Vec<Op>,
    /// The loop in which the constants of those operations may stay in registers.
    home: Option<usize>,
    origin: Option<u32>,
    line: LineId,
}

pub(crate) fn lower(function: &Function, loops: &Loops, target: Target) -> Code {
    let mut lowering = Lowering {
        function,
        target,
        loops,
        dominators: Dominators::new(&function.blocks),
        sums: Sums::find(function, loops),
        code: Code::default(),
        parts: vec![Parts::new(); function.types.len()],
        constants: FxHashMap::default(),
        sources: FxHashMap::default(),
        extracted: FxHashMap::default(),
        flags: FxHashMap::default(),
        addresses: memory::Addresses::default(),
        block: 0,
        ops: Vec::new(),
        home: None,
        origin: None,
        line: function.line,
    };
    for &parameter in function.blocks[1..].iter().flat_map(|block| &block.parameters) {
        lowering.parts[parameter.0 as usize] = lowering.new_value(lowering.type_of(parameter));
    }
    for block in 0..function.blocks.len() {
        lowering.lower_block(block);
    }
    lowering.add_stepping_pointers();
    lowering.set_up_hardware_loops();
    dead::remove_dead_code(&mut lowering.code);
    lowering.code
}

impl Lowering<'_> {
    fn lower_block(&mut self, at: usize) {
        let block = &self.function.blocks[at];
        (self.block, self.home) = (at, self.loops.of_block[at].filter(|_| self.is_hot(at)));
        self.flags = FxHashMap::default();
        self.addresses.begin_block();
        let parameters = match at {
            0 => self.receive_parameters(),
            _ => self.registers_of(&block.parameters),
        };
        for (number, instruction) in block.instructions.iter().enumerate() {
            (self.origin, self.line) = (Some(number as u32), instruction.line);
            self.lower_instruction(instruction);
        }
        (self.origin, self.line) = (None, block.line);
        let is_hardware_loop = self.is_hardware_loop();
        if !is_hardware_loop {
            self.branch();
        }
        let (edges, ops) = (self.edges(), std::mem::take(&mut self.ops));
        self.code.blocks.push(Block { parameters, ops, edges, is_hardware_loop, line: block.line });
    }

    /// Whether a block runs in every turn of an innermost loop.
    fn is_hot(&self, block: usize) -> bool {
        self.loops.of_block[block].map(|number| &self.loops.all[number]).is_some_and(|this| {
            let dominates = |&latch: &usize| self.dominators.dominates(block, latch);
            this.is_innermost && this.latches.iter().all(dominates)
        })
    }

    fn lower_instruction(&mut self, instruction: &Instruction) {
        let operation = &instruction.operation;
        let (result, ty) = match (operation, instruction.results.first()) {
            (Operation::Call(callee, arguments), _) => {
                return self.call(*callee, arguments, &instruction.results);
            }
            (&Operation::Store(access, value), _) => return self.store(access, value),
            (&Operation::RestoreStack(value), _) => return self.move_stack(self.part_of(value)),
            (_, Some(&result)) => (result, self.type_of(result)),
            (_, None) => return,
        };
        self.parts[result.0 as usize] = match *operation {
            Operation::Constant(bits) => self.constant(bits, ty),
            Operation::Address(symbol, offset) => smallvec![Part::Address(symbol.into(), offset)],
            Operation::Frame(offset) => smallvec![Part::Address(Atom::Frame, offset as i32)],
            Operation::Allocate(bytes) => {
                let rounded = self.sequence("align", 2, &[self.part_of(bytes)]);
                self.move_stack(rounded);
                smallvec![self.integer("add", &[rounded])]
            }
            Operation::SaveStack => smallvec![self.emit("move", Kind::Move, ty, &[])],
            Operation::Load(access) => self.load(access, ty),
            _ => self.rearrange(operation, ty).unwrap_or_else(|| self.compute(operation, ty)),
        };
    }

    fn move_stack(&mut self, by: Part) {
        let op = Op { effect: Effect::Kept, ..self.op("stack", Kind::Integer, Type::I32) };
        self.push(op, &[by], &[]);
    }

    fn constant(&self, bits: u128, ty: Type) -> Parts {
        let (class, count) = self.target.layout(ty);
        let piece = |at: u32, size: u32| (bits >> (at * size)) & (u128::MAX >> (128 - size));
        let lane_bits = 8 * ty.lane.bytes();
        let is_uniform = (1..ty.lanes.into()).all(|at| piece(at, lane_bits) == piece(0, lane_bits));
        let size = 8 * ty.bytes() / count as u32;
        (0..count as u32).map(|at| Part::Bits(piece(at, size), class, is_uniform)).collect()
    }

    fn type_of(&self, value: Value) -> Type {
        self.function.types[value.0 as usize]
    }

    fn parts_of(&self, value: Value) -> Parts {
        self.parts[value.0 as usize].clone()
    }

    /// The register of a value that takes only one.
    fn part_of(&self, value: Value) -> Part {
        self.parts[value.0 as usize][0]
    }

    fn registers_of(&mut self, values: &[Value]) -> Vec<Register> {
        let parts: Vec<_> = values.iter().flat_map(|&value| self.parts_of(value)).collect();
        parts.into_iter().map(|part| self.register(part)).collect()
    }

    fn new_part(&mut self, class: Class) -> Part {
        Part::Register(self.code.register(class, None))
    }

    fn new_value(&mut self, ty: Type) -> Parts {
        let (class, count) = self.target.layout(ty);
        (0..count).map(|_| self.new_part(class)).collect()
    }

    fn class_of(&self, part: Part) -> Class {
        match part {
            Part::Register(register) => self.code.class(register),
            Part::Bits(_, class, _) => class,
            Part::Address(..) | Part::HighBits(_) => Class::SCALAR,
        }
    }

    /// The register of `part`. A constant gets into it when the spiller finds it missing.
    fn register(&mut self, part: Part) -> Register {
        let recipe = match part {
            Part::Register(register) => return register,
            Part::Bits(_, Class { file: File::Float, .. }, _) => Recipe::Table,
            Part::Bits(_, Class::VECTOR, false) => Recipe::Table,
            Part::Address(Atom::Frame, offset) if is_immediate(offset) => Recipe::Short,
            // The LEON sets the high 22 bits with one instruction.
            Part::HighBits(_) => Recipe::Short,
            Part::Bits(bits, ..) if bits.trailing_zeros() >= 10 => Recipe::Short,
            _ if self.target.is_leon() && !part.is_immediate() => Recipe::Long,
            _ => Recipe::Short,
        };
        let (class, constant) = (self.class_of(part), Constant { recipe, home: self.home });
        let new = || self.code.register(class, Some(constant));
        *self.constants.entry((part, self.home)).or_insert_with(new)
    }

    fn op(&self, name: &'static str, kind: Kind, ty: Type) -> Op {
        self.target.op(name, kind, ty, self.line)
    }

    /// Adds `op` to the block. One small constant can be a part of an integer operation, and the
    /// LEON has a register that always holds zero.
    fn push(&mut self, mut op: Op, operands: &[Part], results: &[Part]) {
        let mut has_room = matches!(op.unit, Unit::Integer | Unit::CompareMove);
        for &operand in operands.iter().rev() {
            if self.target.is_leon() && matches!(operand, Part::Bits(0, Class::SCALAR, _)) {
                continue;
            }
            if !(operand.is_immediate() && std::mem::take(&mut has_room)) {
                let register = self.register(operand);
                if !op.operands.contains(&register) {
                    op.operands.push(register);
                }
            }
        }
        op.results = results.iter().map(|&result| self.register(result)).collect();
        if op.is_call() {
            self.flags = FxHashMap::default();
        }
        self.ops.push(Op { origin: self.origin, ..op });
    }

    /// Adds `op`, with one new result of that class.
    fn define(&mut self, op: Op, operands: &[Part], class: Class) -> Part {
        let result = self.new_part(class);
        self.push(op, operands, &[result]);
        result
    }

    /// Adds an operation whose result is of the type that it works on.
    fn emit(&mut self, name: &'static str, kind: Kind, ty: Type, operands: &[Part]) -> Part {
        self.define(self.op(name, kind, ty), operands, self.target.layout(ty).0)
    }

    fn integer(&mut self, name: &'static str, operands: &[Part]) -> Part {
        self.emit(name, Kind::Integer, Type::scalar(Lane::I32), operands)
    }

    /// Adds `count` integer operations, of which each needs the one before.
    fn sequence(&mut self, name: &'static str, count: u32, operands: &[Part]) -> Part {
        let first = self.integer(name, operands);
        (1..count).fold(first, |last, _| self.integer(name, &[last]))
    }
}
