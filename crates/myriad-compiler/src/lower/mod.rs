//! Turns one of LLVM's functions into one whose types and operations a Myriad's cores have.
//!
//! [`shape`] says which values stand for each of LLVM's. The [`Builder`] knows arithmetic on them,
//! and the [`Lowerer`] adds what needs the linker or the frame.

mod arithmetic;
mod bits;
mod builder;
mod calls;
mod control;
mod floats;
mod integers;
mod intrinsics;
mod memory;
mod objects;
mod shape;
mod vectors;

use corefield_myriad_ir::{BlockId, Function, LineId, Operation, Terminator, Type, Value};
use rustc_hash::FxHashMap;

use crate::{
    link::{Linker, Target},
    llvm::{Body, Kind, Linkage, Operand, Result, Term, Ty},
    optimise,
};
use builder::Builder;
use objects::Objects;
use shape::{Parts, part_types};

/// Larger frames fit no memory of a Myriad.
const MOST_FRAME_BYTES: u64 = 1 << 30;
const POISON: &str = "the program uses a value that C leaves undefined, such as that of a division by \
                      zero, of too long a shift or of a wild pointer; --cflags=-O0 shows more";

struct Lowerer<'a, 'l> {
    linker: &'a mut Linker<'l>,
    module: usize,
    body: &'a Body<'a>,
    /// Whether other files can call it. If not, LLVM may return poison in place of an unused result.
    is_public: bool,
    b: Builder,
    /// What stands for each of LLVM's values.
    locals: Vec<Option<Parts>>,
    /// The index of the block that has each label. The first of our blocks for it has that number.
    labels: FxHashMap<usize, usize>,
    /// Which of LLVM's blocks have been begun.
    is_lowered: Vec<bool>,
    objects: Objects,
    /// Where each variable of the frame lies, by its local.
    slots: FxHashMap<usize, u32>,
    /// The name and the offsets of each that has a name.
    names: Vec<(String, std::ops::Range<u32>)>,
    /// The end of the frame's variables. What a call needs for a moment lies above them.
    variables_end: u64,
    frame_bytes: u64,
    /// The pointer to a variadic function's further arguments.
    further_arguments: Option<Value>,
}

/// Lowers the function that a module defines at that line.
pub(crate) fn function(
    linker: &mut Linker,
    index: usize,
    name: &str,
    line: LineId,
) -> Result<Function> {
    let module = linker.module(index);
    let body = &module.body(name, &module.definitions[name])?;
    let mut lowerer = Lowerer {
        linker,
        module: index,
        body,
        is_public: module.definitions[name].linkage != Linkage::Internal,
        b: Builder::new(line),
        locals: vec![None; body.locals],
        labels: body.blocks.iter().enumerate().map(|(index, block)| (block.label, index)).collect(),
        is_lowered: vec![false; body.blocks.len()],
        objects: Objects::default(),
        slots: FxHashMap::default(),
        names: Vec::new(),
        variables_end: 0,
        frame_bytes: 0,
        further_arguments: None,
    };
    lowerer.open_blocks();
    lowerer.trace_pointers();
    lowerer.lay_out_frame()?;
    lowerer.receive_parameters()?;
    let successors = |block: usize| {
        let last = body.blocks[block].instructions.last();
        let labels = last.map_or(Vec::new(), |last| last.kind.successors());
        labels.iter().filter_map(|label| lowerer.labels.get(label).copied()).collect()
    };
    for block in optimise::reverse_postorder(body.blocks.len(), successors) {
        lowerer.block(block, line)?;
    }
    let mut function = Function {
        name: name.into(),
        line,
        results: part_types(&body.signature.result),
        types: lowerer.b.types,
        blocks: lowerer.b.blocks,
        frame_bytes: lowerer.frame_bytes.next_multiple_of(16) as u32,
    };
    optimise::run(&mut function);
    lowerer.linker.program.frame_variables.push(lowerer.names);
    Ok(function)
}

impl Lowerer<'_, '_> {
    /// Makes a block for each of LLVM's, with parameters for its phi nodes.
    fn open_blocks(&mut self) {
        for block in &self.body.blocks {
            let id = self.b.new_block();
            for instruction in &block.instructions {
                if let (Kind::Phi(ty, _), Some(result)) = (&instruction.kind, instruction.result) {
                    let parts = self.b.values(&part_types(ty));
                    self.b.block(id).parameters.extend(&parts);
                    self.locals[result] = Some(parts);
                }
            }
        }
    }

    fn block(&mut self, index: usize, function_line: LineId) -> Result<()> {
        let instructions = &self.body.blocks[index].instructions;
        let lines: Vec<_> = instructions
            .iter()
            .map(|instruction| self.linker.locate(self.module, instruction.location?))
            .collect();
        (self.b.current, self.is_lowered[index]) = (BlockId(index as u32), true);
        // An instruction without a line takes that of the one before it, or else of the next.
        self.b.line = lines.iter().find_map(|&line| line).unwrap_or(if index == 0 {
            function_line
        } else {
            self.b.line
        });
        for (instruction, line) in instructions.iter().zip(lines) {
            self.b.line = line.unwrap_or(self.b.line);
            self.linker.line = Some(self.b.line);
            match &instruction.kind {
                Kind::Phi(..) => {}
                Kind::Call(call) if intrinsics::is_trap(call) => {
                    self.b.terminate(Terminator::Trap("the program reached a trap".into()));
                    break;
                }
                kind if self.uses_poison(kind) => {
                    self.b.terminate(Terminator::Trap(POISON.into()));
                    break;
                }
                kind => match self.terminator(index, instruction)? {
                    Some(terminator) => self.b.terminate(terminator),
                    None => {
                        let parts = self.instruction(kind, instruction.result)?;
                        if let Some(result) = instruction.result {
                            self.locals[result] = Some(parts);
                        }
                    }
                },
            }
        }
        Ok(())
    }

    /// Whether only undefined behaviour can lead to this instruction. It would otherwise go on with 0.
    fn uses_poison(&self, kind: &Kind) -> bool {
        match kind {
            Kind::Call(call) => (call.arguments.iter().zip(&call.attributes))
                .any(|(argument, attributes)| attributes.is_defined && argument.is_poison()),
            Kind::Return(Some(result)) => self.is_public && result.is_poison(),
            _ => false,
        }
    }

    /// Lowers a constant expression, or an instruction that does not end its block.
    fn instruction(&mut self, kind: &Kind, result: Option<usize>) -> Result<Parts> {
        let member = |ty, indices| {
            shape::member(ty, indices).map(|(_, range)| range).ok_or("there is no such member")
        };
        match kind {
            Kind::Binary(opcode, a, b) => self.binary(opcode, a, b),
            Kind::Negate(a) => self.negate(a),
            Kind::Compare(predicate, a, b) => self.compare(predicate, a, b),
            Kind::Cast(opcode, a, ty) => self.cast(opcode, a, ty),
            Kind::Select(operands) => self.select(operands),
            Kind::Offset(ty, pointer, indices) => self.offset(ty, pointer, indices),
            Kind::ExtractElement(vector, index) => self.extract_element(vector, index),
            Kind::InsertElement(operands) => self.insert_element(operands),
            Kind::Shuffle(operands) => self.shuffle(operands),
            Kind::ExtractValue(whole, indices) => {
                Ok(self.value(whole)?[member(&whole.ty, indices)?].to_vec())
            }
            Kind::InsertValue(whole, part, indices) => {
                let mut parts = self.value(whole)?;
                parts.splice(member(&whole.ty, indices)?, self.value(part)?);
                Ok(parts)
            }
            Kind::Alloca { ty, count, alignment } => {
                self.allocate(result, ty, count.as_ref(), *alignment)
            }
            Kind::Load { .. }
            | Kind::Store { .. }
            | Kind::Update(..)
            | Kind::Exchange(_)
            | Kind::Fence => self.access(kind),
            Kind::NextArgument(list, ty) => self.next_argument(list, ty),
            Kind::Call(call) => self.call(call),
            Kind::EmptyAssembly(ty, constraints, arguments) => {
                self.empty_assembly(ty, constraints, arguments)
            }
            Kind::Unsupported(cause) => Err(cause.clone()),
            _ => Err("a branch stands in the middle of a block".into()),
        }
    }

    fn value(&mut self, operand: &Operand) -> Result<Parts> {
        let ty = &operand.ty;
        Ok(match &operand.term {
            // Only code that follows a trap can use a value that has not been lowered.
            Term::Local(local) => self.locals[*local].clone().unwrap_or_else(|| self.b.zero(ty)),
            Term::Global(name) => vec![self.address_of(name)?],
            Term::Bits(bits) => {
                let parts = part_types(ty).into_iter().zip(0..);
                parts.map(|(part, index)| self.b.constant(part, bits >> (32 * index))).collect()
            }
            Term::Wide(words) => words.iter().map(|&word| self.b.word(word)).collect(),
            Term::Zero | Term::Undefined { .. } => self.b.zero(ty),
            Term::Bytes(bytes) => {
                let byte = part_types(&Ty::Int(8))[0];
                bytes.iter().map(|&bits| self.b.constant(byte, bits.into())).collect()
            }
            Term::Members(members) => {
                let members = self.values(members)?;
                if let Ty::Vector(..) = ty {
                    self.b.assemble(ty, &members)
                } else {
                    members.concat()
                }
            }
            Term::Expression(kind) => self.instruction(kind, None)?,
        })
    }

    fn values<'o>(
        &mut self,
        operands: impl IntoIterator<Item = &'o Operand<'o>>,
    ) -> Result<Vec<Parts>> {
        operands.into_iter().map(|operand| self.value(operand)).collect()
    }

    /// A pointer or a scalar integer, as an `I32`.
    fn word(&mut self, operand: &Operand, is_signed: bool) -> Result<Value> {
        let parts = self.value(operand)?;
        Ok(self.b.resize(is_signed, operand.ty.bits(), 32, &parts)[0])
    }

    fn address_of(&mut self, name: &str) -> Result<Value> {
        match self.linker.resolve(self.module, name) {
            Target::Symbol(symbol, offset) => {
                Ok(self.b.emit(Operation::Address(symbol, offset), Type::I32))
            }
            Target::Null => Ok(self.b.word(0)),
            Target::Service(_) => Err(format!("`{name}` can be called, but has no address")),
        }
    }

    /// Takes room in the frame at or after `*end`, and gives its offset.
    fn reserve(&mut self, end: &mut u64, bytes: u64, alignment: u64) -> Result<u32> {
        let offset = end.next_multiple_of(alignment.clamp(1, 16));
        *end = offset.saturating_add(bytes).saturating_add(alignment.saturating_sub(16));
        self.frame_bytes = self.frame_bytes.max(*end);
        if *end > MOST_FRAME_BYTES {
            return Err(format!(
                "this function's variables take {end} bytes, which no stack holds"
            ));
        }
        Ok(offset as u32)
    }
}
