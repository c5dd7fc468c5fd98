//! How unwritten bytes pass through operations, for the checker.
//!
//! Taint follows whole bytes. Where only some bits of a byte become known, as when a bit-field is
//! set, the byte counts as written: the checker would rather miss a use than invent one.

use corefield_myriad::compiled::Taint;
use corefield_myriad_ir::{Binary, Conversion, Operation, Type, Value};

use super::arithmetic::{lane_of, operands};

/// A bit for each of the first `count` bytes.
fn first(count: u32) -> u32 {
    (1 << count) - 1
}

/// The taint of the result, of type `kind`, of an operation that needs only values.
pub(super) fn propagate(
    operation: &Operation,
    kind: Type,
    types: &[Type],
    bits: impl Fn(Value) -> u128,
    taint: impl Fn(Value) -> Taint,
) -> Taint {
    let all = match *operation {
        Operation::Constant(_) => return Taint::NONE,
        Operation::Binary(_, a, b) | Operation::Compare(_, a, b) => taint(a) | taint(b),
        Operation::Convert(_, a) => taint(a),
        Operation::MulAdd([a, b, c]) | Operation::Select([a, b, c]) => {
            taint(a) | taint(b) | taint(c)
        }
        _ => operands(operation).into_iter().fold(Taint::NONE, |all, value| all | taint(value)),
    };
    if !all.any() {
        return all;
    }
    let type_of = |value: Value| types[value.0 as usize];
    // The unwritten bytes of one lane of a value, and that lane's bits.
    let at = |value: Value, index: usize| {
        let size = type_of(value).lane.bytes();
        u32::from(taint(value).bytes()) >> (index as u32 * size) & first(size)
    };
    let lane = |value: Value, index: usize| lane_of(bits(value), type_of(value).lane, index);
    let size = kind.lane.bytes();
    let spread = |bytes: u32| if bytes == 0 { 0 } else { first(size) };
    // A carry moves only upward.
    let upward = |bytes: u32| bytes | bytes.wrapping_neg();
    let each = |i: usize| match *operation {
        Operation::Binary(operation @ (Binary::And | Binary::Or), a, b) => {
            let open = if operation == Binary::And { 0xFF } else { 0 };
            // A truth value has one bit, and a 1 lets all of it through.
            let lets_through = |value| match lane(value, i) {
                1 if operation == Binary::And => 1,
                word => (0..size)
                    .map(|byte| u32::from((word >> (8 * byte)) as u8 == open) << byte)
                    .sum(),
            };
            at(a, i) & (at(b, i) | lets_through(b)) | at(b, i) & lets_through(a)
        }
        Operation::Binary(Binary::Xor, a, b) => at(a, i) | at(b, i),
        Operation::Binary(shift @ (Binary::Shl | Binary::Shr | Binary::ShrUnsigned), a, b)
            if at(b, i) == 0 =>
        {
            let count = lane(b, i) as u32 % (8 * size);
            let sign =
                if shift == Binary::Shr && at(a, i) >> (size - 1) != 0 { !first(size) } else { 0 };
            let moved = |bytes| {
                if shift == Binary::Shl { at(a, i) << bytes } else { (at(a, i) | sign) >> bytes }
            };
            moved(count / 8) & moved(count.div_ceil(8))
        }
        Operation::Binary(Binary::Add | Binary::Sub | Binary::Mul, a, b)
            if !kind.lane.is_float() =>
        {
            upward(at(a, i) | at(b, i))
        }
        Operation::Compare(_, a, b) if !kind.is_vector() => u32::from(at(a, 0) | at(b, 0) != 0),
        Operation::Select([mask, a, b]) => {
            let j = if type_of(mask).is_vector() { i } else { 0 };
            spread(at(mask, j)) | at(if lane(mask, j) != 0 { a } else { b }, i)
        }
        Operation::Convert(Conversion::Bits, a) => u32::from(taint(a).bytes()) >> (i as u32 * size),
        Operation::Convert(conversion, a)
            if !kind.lane.is_float() && !type_of(a).lane.is_float() =>
        {
            let from = type_of(a).lane.bytes();
            let extends = conversion == Conversion::Signed && at(a, i) >> (from - 1) != 0;
            at(a, i) | if extends { !first(from) } else { 0 }
        }
        Operation::Splat(a) => at(a, 0),
        Operation::Extract(a, index) => at(a, index.into()),
        Operation::Insert(_, index, b) if i == usize::from(index) => at(b, 0),
        Operation::Insert(a, ..) => at(a, i),
        Operation::Shuffle(sources, ref choices) => {
            let lanes = type_of(sources[0]).lanes;
            at(sources[usize::from(choices[i] / lanes)], (choices[i] % lanes).into())
        }
        Operation::Sum(a) => spread(taint(a).bytes().into()),
        _ => spread(operands(operation).into_iter().fold(0, |bytes, value| bytes | at(value, i))),
    };
    let lanes = (0..kind.lanes.into()).map(|i| (each(i) & first(size)) << (i as u32 * size));
    all.on_bytes(lanes.sum::<u32>() as u16)
}
