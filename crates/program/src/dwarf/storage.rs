//! Where a variable's value is, at one point of the program.

use std::ops::Range;

use addr2line::gimli::{
    self, Encoding, EvaluationResult, Expression, Format, LittleEndian, Location, Piece, Value,
};

use super::{DebugInfo, Reader, Variable};
use crate::unwind::{Memory, StackFrame};

const MAX_OPERATIONS: u32 = 1000;
/// The largest value that is put together from pieces.
const MAX_PIECES_BYTES: usize = 4096;

/// Where a value is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Storage {
    /// At this address.
    Memory(u32),
    /// In this register, and the next if it has eight bytes.
    Register(u8),
    /// Nowhere, but it is known to be these bytes.
    Bytes(Vec<u8>),
    /// The compiler has not kept it.
    OptimisedOut,
}

#[derive(Clone, Debug, Default)]
pub(super) enum Locations {
    #[default]
    None,
    Constant(Vec<u8>),
    /// A DWARF expression for each range of code.
    Computed(Vec<(Range<u32>, Vec<u8>)>),
}

impl Locations {
    pub const EVERYWHERE: Range<u32> = 0..u32::MAX;
}

impl Variable {
    /// Its address, if that is the same throughout the run.
    pub fn fixed_address(&self) -> Option<u32> {
        let Locations::Computed(list) = &self.locations else { return None };
        let (_, bytes) = list.first().filter(|(code, _)| *code == Locations::EVERYWHERE)?;
        let (&operation, address) = bytes.split_first()?;
        (operation == gimli::DW_OP_addr.0).then_some(u32::from_le_bytes(address.try_into().ok()?))
    }
}

impl DebugInfo {
    /// Where `variable` is in `frame`.
    pub fn storage(&self, variable: &Variable, frame: &StackFrame, memory: Memory) -> Storage {
        let function = self.scopes_at(frame.lookup_pc()).first().copied();
        let base = function.and_then(|function| {
            match evaluate(&function.frame_base, frame, None, memory)? {
                Storage::Memory(address) => Some(address),
                Storage::Register(number) => frame.register(number),
                _ => None,
            }
        });
        evaluate(&variable.locations, frame, base, memory).unwrap_or(Storage::OptimisedOut)
    }
}

fn evaluate(
    locations: &Locations,
    frame: &StackFrame,
    base: Option<u32>,
    memory: Memory,
) -> Option<Storage> {
    let bytes = match locations {
        Locations::None => return None,
        Locations::Constant(bytes) => return Some(Storage::Bytes(bytes.clone())),
        Locations::Computed(list) => {
            &list.iter().find(|(code, _)| code.contains(&frame.lookup_pc()))?.1
        }
    };
    let encoding = Encoding { address_size: 4, format: Format::Dwarf32, version: 5 };
    let mut evaluation = Expression(Reader::new(bytes, LittleEndian)).evaluation(encoding);
    evaluation.set_max_iterations(MAX_OPERATIONS);
    let word = |value: u32| Value::Generic(value.into());
    let mut state = evaluation.evaluate();
    loop {
        state = match state.ok()? {
            EvaluationResult::Complete => return assemble(&evaluation.result(), frame, memory),
            EvaluationResult::RequiresRegister { register, base_type } if base_type.0 == 0 => {
                evaluation.resume_with_register(word(frame.register(register.0.try_into().ok()?)?))
            }
            EvaluationResult::RequiresMemory { address, size, .. } => {
                let bytes = read(memory, address as u32, usize::from(size).min(4))?;
                let value = bytes.iter().rfold(0, |value, &byte| value << 8 | u32::from(byte));
                evaluation.resume_with_memory(word(value))
            }
            EvaluationResult::RequiresFrameBase => evaluation.resume_with_frame_base(base?.into()),
            EvaluationResult::RequiresCallFrameCfa => {
                evaluation.resume_with_call_frame_cfa(frame.cfa?.into())
            }
            EvaluationResult::RequiresRelocatedAddress(address) => {
                evaluation.resume_with_relocated_address(address)
            }
            _ => return None,
        };
    }
}

fn read(memory: Memory, address: u32, len: usize) -> Option<Vec<u8>> {
    let byte = |address: u32| Some(memory(address & !3)?.to_le_bytes()[address as usize % 4]);
    (0..len as u32).map(|offset| byte(address.wrapping_add(offset))).collect()
}

fn assemble(pieces: &[Piece<Reader>], frame: &StackFrame, memory: Memory) -> Option<Storage> {
    if let [Piece { size_in_bits: None, location, .. }] = pieces {
        match *location {
            Location::Address { address } => return Some(Storage::Memory(address as u32)),
            Location::Register { register } => {
                let number = register.0.try_into().ok()?;
                return frame.register(number).map(|_| Storage::Register(number));
            }
            _ => {}
        }
    }
    let mut all = Vec::new();
    for piece in pieces {
        let len = piece.size_in_bits.map(|bits| (bits / 8) as usize);
        if len.is_some_and(|len| len > MAX_PIECES_BYTES.saturating_sub(all.len())) {
            return None;
        }
        let mut bytes = match piece.location {
            Location::Address { address } => read(memory, address as u32, len?)?,
            Location::Register { register } => {
                frame.register_bytes(register.0.try_into().ok()?, len?)?
            }
            Location::Value { value } => value.to_u64(u32::MAX.into()).ok()?.to_le_bytes().to_vec(),
            Location::Bytes { value } => value.to_vec(),
            _ => return None,
        };
        bytes.resize(len.unwrap_or(bytes.len()), 0);
        all.extend(bytes);
    }
    Some(Storage::Bytes(all))
}
