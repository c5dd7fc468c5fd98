//! The state of one translation, and how it holds the program's values.
//!
//! A scalar has the host's type of its size, except that an fp16 is held as its bits. A vector
//! fills a host vector, and the lanes past its last hold anything. The host's arithmetic may give any
//! NaN, so a float that comes from it is made the interpreter's wherever its bits could be seen.

use std::mem::offset_of;

use corefield_myriad_ir::{
    self as ir, Binary, Conversion, Function, FunctionId, Lane, Operation, Placement, Symbol, Unary,
};
use corefield_native::Backend;
use cranelift_codegen::{
    ir::{
        Block, ConstantData, Endianness, InstBuilder, MemFlagsData, SigRef, Type, Value,
        condcodes::FloatCC,
        immediates::{Ieee32, Ieee64},
        types::{F32, F64, I8, I16, I32, I64},
    },
    isa::CallConv,
};
use cranelift_frontend::{FunctionBuilder, Variable};

use super::helpers::signature;
use crate::{
    engine::{
        Code, Context, Site,
        arithmetic::{quiet_nan, truncate},
    },
    loader::function_address,
};

/// For a word of the context or of its tables.
pub(super) const TRUSTED: MemFlagsData = MemFlagsData::trusted();
/// For one that stays the same while the translation runs.
const FIXED: MemFlagsData = TRUSTED.with_readonly().with_can_move();

#[derive(Clone, Copy)]
pub(super) enum Home {
    Nowhere,
    Value(Value),
    /// It has two definitions: its own, and the interpreter's before the translation was entered.
    Variable(Variable),
}

pub(super) struct Emitter<'a> {
    pub b: FunctionBuilder<'a>,
    /// A core of the kind that the code is for. The code is given its own in `context`.
    pub core: &'a Context,
    pub id: FunctionId,
    pub function: &'a Function,
    pub code: &'a Code,
    pub convention: CallConv,
    pub trampoline: (*const u8, SigRef),
    pub context: Value,
    /// The address of the function's variables.
    pub frame: Value,
    pub fuel: Variable,
    /// The context's stack pointer and `top` before the call, if the translation must restore them.
    pub saved: Option<(Value, Value)>,
    pub homes: Vec<Home>,
    /// The operation that defines each value, unless it is a parameter.
    pub definitions: Vec<Option<&'a Operation>>,
    pub blocks: Vec<Block>,
    /// It takes a site, an event that does not return, and that event's number.
    pub fault: Block,
    pub site: Site,
    /// Counts the accesses, so that neighbours use different counters.
    pub accesses: usize,
}

pub(super) fn lane_type(lane: Lane) -> Type {
    match lane {
        Lane::I8 => I8,
        Lane::I16 | Lane::F16 => I16,
        Lane::I32 => I32,
        Lane::I64 => I64,
        Lane::F32 => F32,
        Lane::F64 => F64,
    }
}

/// The host's vector of such lanes.
pub(super) fn vector_of(lane: Type) -> Type {
    lane.by(16 / lane.bytes()).expect("a vector has 128 bits")
}

pub(super) fn host_type(kind: ir::Type) -> Type {
    if kind.is_vector() { vector_of(lane_type(kind.lane)) } else { lane_type(kind.lane) }
}

impl<'a> Emitter<'a> {
    /// Builds the translation of a function from the block `start`.
    pub fn translate(
        backend: &mut Backend,
        trampoline: *const u8,
        core: &Context,
        id: FunctionId,
        start: usize,
    ) {
        let (function, convention) = (core.loaded.function(id), backend.convention());
        let parameters: &[Type] = if start == 0 { &[I64, I32] } else { &[I64, I64, I32] };
        let (mut b, target) = backend.begin(signature(convention, parameters, &[]));
        let [entry, fault] = [(); 2].map(|()| b.create_block());
        b.append_block_params_for_function_params(entry);
        b.switch_to_block(entry);
        b.seal_block(entry);
        let parameters = b.block_params(entry).to_vec();
        let mut definitions = vec![None; function.types.len()];
        for instruction in function.blocks.iter().flat_map(|block| &block.instructions) {
            instruction
                .results
                .iter()
                .for_each(|it| definitions[it.0 as usize] = Some(&instruction.operation));
        }
        let mut emitter = Emitter {
            core,
            id,
            function,
            code: core.loaded.code(core.kind, id),
            convention,
            trampoline: (
                trampoline,
                b.import_signature(signature(CallConv::PreserveAll, &[I64; 4], &[])),
            ),
            context: parameters[0],
            frame: parameters[parameters.len() - 1],
            fuel: b.declare_var(I64),
            saved: None,
            homes: vec![Home::Nowhere; function.types.len()],
            definitions,
            blocks: function.blocks.iter().map(|_| b.create_block()).collect(),
            fault,
            site: Site::entry(id),
            accesses: 0,
            b,
        };
        emitter.body(start, parameters[1]);
        emitter.b.seal_all_blocks();
        emitter.b.finalize(target);
    }

    pub fn type_of(&self, value: ir::Value) -> ir::Type {
        self.function.types[value.0 as usize]
    }

    /// The bits of a value that is a constant.
    pub fn known(&self, value: ir::Value) -> Option<u128> {
        match self.definitions[value.0 as usize] {
            Some(&Operation::Constant(bits)) => Some(truncate(bits, self.type_of(value))),
            _ => None,
        }
    }

    pub fn constant(&mut self, kind: Type, bits: u128) -> Value {
        match kind {
            F32 => self.b.ins().f32const(Ieee32::with_bits(bits as u32)),
            F64 => self.b.ins().f64const(Ieee64::with_bits(bits as u64)),
            _ if kind.is_vector() => {
                let data =
                    self.b.func.dfg.constants.insert(ConstantData::from(&bits.to_le_bytes()[..]));
                self.b.ins().vconst(kind, data)
            }
            _ => self.b.ins().iconst(kind, (bits as u64 & u64::MAX >> (64 - kind.bits())) as i64),
        }
    }

    /// A constant with these bits in every lane.
    pub fn uniform(&mut self, kind: Type, bits: u64) -> Value {
        let lane = u128::from(bits) & ((1 << kind.lane_bits()) - 1);
        self.constant(kind, (0..kind.lane_count()).map(|at| lane << (at * kind.lane_bits())).sum())
    }

    pub fn pointer<T>(&mut self, address: *const T) -> Value {
        self.b.ins().iconst(I64, address as i64)
    }

    pub fn host(&self, value: Value) -> Type {
        self.b.func.dfg.value_type(value)
    }

    /// The same bits, as another type of the same size.
    pub fn cast(&mut self, kind: Type, value: Value) -> Value {
        if self.host(value) == kind {
            return value;
        }
        self.b.ins().bitcast(kind, MemFlagsData::new().with_endianness(Endianness::Little), value)
    }

    /// Loads a field of the context that may change.
    pub fn field(&mut self, kind: Type, offset: usize) -> Value {
        self.b.ins().load(kind, TRUSTED, self.context, offset as i32)
    }

    pub fn set_field(&mut self, offset: usize, value: Value) {
        self.b.ins().store(TRUSTED, value, self.context, offset as i32);
    }

    /// Loads one of the context's pointers.
    pub fn table(&mut self, offset: usize) -> Value {
        self.b.ins().load(I64, FIXED, self.context, offset as i32)
    }

    /// Whether each use of the value computes it afresh, which Cranelift tidies up.
    pub fn is_rematerialised(&self, value: ir::Value) -> bool {
        let definition = self.definitions[value.0 as usize];
        matches!(
            definition,
            Some(Operation::Constant(_) | Operation::Address(..) | Operation::Frame(_))
        )
    }

    pub fn define(&mut self, value: ir::Value, held: Value) {
        match self.homes[value.0 as usize] {
            Home::Variable(variable) => self.b.def_var(variable, held),
            _ => self.homes[value.0 as usize] = Home::Value(held),
        }
    }

    /// A value, for a use to which all NaNs are the same.
    pub fn loose(&mut self, value: ir::Value) -> Value {
        let loaded = &self.core.loaded;
        let (base, offset) =
            match (self.definitions[value.0 as usize], self.homes[value.0 as usize]) {
                (Some(&Operation::Constant(bits)), _) => {
                    return self.constant(host_type(self.type_of(value)), bits);
                }
                (Some(&Operation::Frame(offset)), _) => (self.frame, offset),
                (Some(&Operation::Address(Symbol::Function(id), offset)), _) => {
                    (self.constant(I32, function_address(id).into()), offset as u32)
                }
                (Some(&Operation::Address(Symbol::Global(id), offset)), _) => {
                    let index = id.0 as usize;
                    let address = if loaded.program.globals[index].placement == Placement::EachCore
                    {
                        let addresses = self.table(offset_of!(Context, addresses));
                        self.b.ins().load(I32, FIXED, addresses, 4 * index as i32)
                    } else {
                        self.constant(I32, loaded.addresses[index].into())
                    };
                    (address, offset as u32)
                }
                (_, Home::Value(held)) => return held,
                (_, Home::Variable(variable)) => return self.b.use_var(variable),
                (_, Home::Nowhere) => unreachable!("a value is defined before it is used"),
            };
        self.b.ins().iadd_imm_u(base, i64::from(offset))
    }

    /// A value, with just the bits that the interpreter would have.
    pub fn exact(&mut self, value: ir::Value) -> Value {
        use Binary::{Add, Div, Max, Min, Mul, Sub};
        let (held, lane) = (self.loose(value), self.type_of(value).lane);
        let may_be_any_nan = match self.definitions[value.0 as usize] {
            Some(&Operation::Convert(conversion, from)) => {
                conversion != Conversion::Bits && self.type_of(from).lane.is_float()
            }
            Some(Operation::Binary(operation, ..)) => {
                matches!(operation, Add | Sub | Mul | Div | Min | Max)
            }
            other => matches!(
                other,
                Some(Operation::MulAdd(_) | Operation::Sum(_) | Operation::Unary(Unary::Sqrt, _))
            ),
        };
        if !may_be_any_nan || !matches!(lane, Lane::F32 | Lane::F64) {
            return held;
        }
        let is_nan = self.b.ins().fcmp(FloatCC::Unordered, held, held);
        let nan = self.uniform(self.host(held), quiet_nan(lane));
        self.choose(is_nan, nan, held)
    }

    /// `a` where the outcome of a comparison holds, and otherwise `b`.
    pub fn choose(&mut self, condition: Value, a: Value, b: Value) -> Value {
        if !self.host(condition).is_vector() {
            return self.b.ins().select(condition, a, b);
        }
        let mask = self.cast(self.host(a), condition);
        self.b.ins().bitselect(mask, a, b)
    }
}
