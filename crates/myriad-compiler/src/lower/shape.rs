//! The values that stand for a value of one of LLVM's types.
//!
//! - An integer of 8, 16, 32 or 64 bits is one value of that width. Any other of up to 64 bits is an
//!   `I32` or an `I64`, and a wider one is several `I32`s, lowest first. Unused bits are zero.
//! - A vector whose elements fit a vector register is *packed*, into values of at most 128 bits. The
//!   last may have spare lanes, which hold anything. A vector of conditions is packed in bytes, with
//!   all bits set for true.
//! - Any other vector, an array or a structure is the values of its members, one after another.

use corefield_myriad_ir::{Lane, Type, Value};

use crate::llvm::Ty;

/// The values that stand for one of LLVM's.
pub(super) type Parts = Vec<Value>;

/// The lane that holds an integer, or each word of a wide one.
pub(super) fn container(bits: u32) -> Lane {
    match bits {
        8 => Lane::I8,
        16 => Lane::I16,
        33..=64 => Lane::I64,
        _ => Lane::I32,
    }
}

/// Whether an integer fills its one value.
pub(super) fn is_native(bits: u32) -> bool {
    matches!(bits, 8 | 16 | 32 | 64)
}

pub(super) fn is_mask(ty: &Ty) -> bool {
    *ty.scalar() == Ty::Int(1) && ty.length() > 1
}

/// The type of each value of a packed vector with that many such lanes.
pub(super) fn register(lane: Lane, length: usize) -> Type {
    Type { lane, lanes: length.next_power_of_two().min(16 / lane.bytes() as usize) as u8 }
}

/// The type of each value, if this is a packed vector.
pub(super) fn packed(ty: &Ty) -> Option<Type> {
    let lane = match *ty.scalar() {
        Ty::Int(1) => Lane::I8,
        Ty::Int(bits @ (8 | 16 | 32)) => container(bits),
        Ty::Float(lane @ (Lane::F16 | Lane::F32)) => lane,
        _ => return None,
    };
    (ty.length() > 1).then(|| register(lane, ty.length()))
}

pub(super) fn part_types(ty: &Ty) -> Vec<Type> {
    if let Some(part) = packed(ty) {
        return vec![part; ty.length().div_ceil(part.lanes.into())];
    }
    match ty {
        Ty::Void => Vec::new(),
        Ty::Int(bits @ 65..) => vec![Type::I32; bits.div_ceil(32) as usize],
        Ty::Int(bits) => vec![Type::scalar(container(*bits))],
        Ty::Float(lane) => vec![Type::scalar(*lane)],
        Ty::Vector(count, element) => part_types(element).repeat(*count),
        Ty::Array(count, element) => part_types(element).repeat(*count as usize),
        Ty::Struct(structure) => {
            structure.fields.iter().flat_map(|(_, ty)| part_types(ty)).collect()
        }
    }
}

/// The type of a member of nested structures and arrays, and which of the parts are its.
pub(super) fn member<'a>(
    mut ty: &'a Ty,
    indices: &[u64],
) -> Option<(&'a Ty, std::ops::Range<usize>)> {
    let mut start = 0;
    for &index in indices {
        for earlier in 0..index {
            start += part_types(ty.member(earlier)?.1).len();
        }
        ty = ty.member(index)?.1;
    }
    Some((ty, start..start + part_types(ty).len()))
}
