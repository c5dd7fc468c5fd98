//! What each operation on values gives, lane by lane.
//!
//! A value is its bits, with lane 0 in the lowest and zeros above the last lane. Floats are computed
//! in fp64 and then rounded, which for fp16 and fp32 is the same as rounding once. Arithmetic that
//! gives a NaN gives the quiet one with no sign and no payload, so that all hosts agree.

use corefield_myriad_ir::{Binary, Comparison, Conversion, Lane, Operation, Type, Unary, Value};
use half::f16;

/// The values that an operation reads, in order.
pub(super) fn operands(operation: &Operation) -> Vec<Value> {
    let mut operands = Vec::new();
    operation.clone().visit_operands(|&mut value| operands.push(value));
    operands
}

/// The part of `bits` that a value of this type has.
#[inline]
pub(super) fn truncate(bits: u128, kind: Type) -> u128 {
    bits & u128::MAX >> (128 - 8 * kind.bytes())
}

#[inline(always)]
fn width(lane: Lane) -> u32 {
    8 * lane.bytes()
}

#[inline(always)]
fn mask(lane: Lane) -> u64 {
    u64::MAX >> (64 - width(lane))
}

#[inline(always)]
pub(super) fn lane_of(bits: u128, lane: Lane, index: usize) -> u64 {
    (bits >> (index as u32 * width(lane))) as u64 & mask(lane)
}

/// A value made of the low bits that `each` gives for each lane, unless one of them faults.
#[inline(always)]
fn build(Type { lane, lanes }: Type, each: impl Fn(usize) -> Option<u64>) -> Option<u128> {
    let place = |index| Some(u128::from(each(index)? & mask(lane)) << (index as u32 * width(lane)));
    if lanes == 1 {
        place(0)
    } else {
        (0..lanes.into()).try_fold(0, |bits, index| Some(bits | place(index)?))
    }
}

#[inline(always)]
fn signed(bits: u64, lane: Lane) -> i64 {
    (bits << (64 - width(lane))) as i64 >> (64 - width(lane))
}

#[inline]
fn float(bits: u64, lane: Lane) -> f64 {
    match lane {
        Lane::F16 => f16::from_bits(bits as u16).to_f32().into(),
        Lane::F32 => f32::from_bits(bits as u32).into(),
        _ => f64::from_bits(bits),
    }
}

/// The NaN that arithmetic gives.
pub(super) fn quiet_nan(lane: Lane) -> u64 {
    match lane {
        Lane::F16 => 0x7E00,
        Lane::F32 => 0x7FC0_0000,
        _ => 0x7FF8 << 48,
    }
}

#[inline]
fn round(value: f64, lane: Lane) -> u64 {
    match lane {
        _ if value.is_nan() => quiet_nan(lane),
        Lane::F16 => {
            // Rounding to odd on the way through fp32 keeps the second rounding from a false tie.
            let near = value as f32;
            let toward_zero = near.to_bits() - u32::from(f64::from(near).abs() > value.abs());
            let odd = toward_zero | u32::from(f64::from(near) != value);
            f16::from_f32(f32::from_bits(odd)).to_bits().into()
        }
        Lane::F32 => (value as f32).to_bits().into(),
        _ => value.to_bits(),
    }
}

fn unary(operation: Unary, lane: Lane, a: u64) -> u64 {
    let sign = 1 << (width(lane) - 1);
    match operation {
        Unary::Negate if lane.is_float() => a ^ sign,
        Unary::Negate => a.wrapping_neg(),
        Unary::Abs if lane.is_float() => a & !sign,
        Unary::Abs => signed(a, lane).unsigned_abs(),
        Unary::Sqrt => round(float(a, lane).sqrt(), lane),
        Unary::LeadingZeros => (a.leading_zeros() - (64 - width(lane))).into(),
        Unary::CountOnes => a.count_ones().into(),
    }
}

/// `None` for a division of integers by zero.
#[inline(always)]
fn binary(operation: Binary, lane: Lane, a: u64, b: u64) -> Option<u64> {
    use Binary::*;
    if lane.is_float() && matches!(operation, Add | Sub | Mul | Div | Min | Max) {
        let (x, y) = (float(a, lane), float(b, lane));
        let exact = match operation {
            Add => x + y,
            Sub => x - y,
            Mul => x * y,
            Div => x / y,
            Min if x < y || y.is_nan() => x,
            Max if x > y || y.is_nan() => x,
            _ => y,
        };
        return Some(round(exact, lane));
    }
    let (x, y, count) = (signed(a, lane), signed(b, lane), b & u64::from(width(lane) - 1));
    Some(match operation {
        Div | DivUnsigned | Rem | RemUnsigned if b == 0 => return None,
        Add => a.wrapping_add(b),
        Sub => a.wrapping_sub(b),
        Mul => a.wrapping_mul(b),
        Div => x.wrapping_div(y) as u64,
        DivUnsigned => a / b,
        Rem => x.wrapping_rem(y) as u64,
        RemUnsigned => a % b,
        MulHigh => ((i128::from(x) * i128::from(y)) >> width(lane)) as u64,
        MulHighUnsigned => ((u128::from(a) * u128::from(b)) >> width(lane)) as u64,
        Min => x.min(y) as u64,
        Max => x.max(y) as u64,
        MinUnsigned => a.min(b),
        MaxUnsigned => a.max(b),
        And => a & b,
        Or => a | b,
        Xor => a ^ b,
        Shl => a << count,
        Shr => (x >> count) as u64,
        ShrUnsigned => a >> count,
    })
}

#[inline]
fn compare(comparison: Comparison, lane: Lane, a: u64, b: u64) -> bool {
    use std::cmp::Ordering::{Equal, Less};
    let order = match comparison {
        _ if lane.is_float() => float(a, lane).partial_cmp(&float(b, lane)),
        Comparison::Less | Comparison::LessOrEqual => Some(signed(a, lane).cmp(&signed(b, lane))),
        _ => Some(a.cmp(&b)),
    };
    match comparison {
        Comparison::Equal => order == Some(Equal),
        Comparison::NotEqual => order != Some(Equal),
        Comparison::Less | Comparison::LessUnsigned => order == Some(Less),
        Comparison::LessOrEqual | Comparison::LessOrEqualUnsigned => {
            matches!(order, Some(Less | Equal))
        }
        Comparison::Unordered => order.is_none(),
    }
}

#[inline]
fn convert(is_signed: bool, from: Lane, to: Lane, a: u64) -> u64 {
    let integer = if is_signed { i128::from(signed(a, from)) } else { i128::from(a) };
    match (from.is_float(), to) {
        (true, _) if to.is_float() => round(float(a, from), to),
        (true, _) => {
            let most = i128::from(mask(to) >> u32::from(is_signed));
            (float(a, from) as i128).clamp(if is_signed { -most - 1 } else { 0 }, most) as u64
        }
        (false, Lane::F32) => (integer as f32).to_bits().into(),
        (false, _) if to.is_float() => round(integer as f64, to),
        (false, _) => integer as u64,
    }
}

/// The result, of type `kind`, of an operation that needs only values. `None` is a division by zero.
#[inline(always)]
pub(super) fn evaluate(
    operation: &Operation,
    kind: Type,
    types: &[Type],
    is_fused: bool,
    bits: impl Fn(Value) -> u128,
) -> Option<u128> {
    let type_of = |value: Value| types[value.0 as usize];
    let at = |value: Value, index: usize| lane_of(bits(value), type_of(value).lane, index);
    let lane = kind.lane;
    match *operation {
        Operation::Constant(constant) => Some(truncate(constant, kind)),
        Operation::Unary(operation, a) => build(kind, |i| Some(unary(operation, lane, at(a, i)))),
        // Most instructions are of this one type, and the compiler makes its copy short.
        Operation::Binary(operation, a, b) if kind == Type::I32 => {
            let (a, b) = (bits(a) as u64, bits(b) as u64);
            Some((binary(operation, Lane::I32, a, b)? & mask(Lane::I32)).into())
        }
        Operation::Binary(operation, a, b) => {
            build(kind, |i| binary(operation, lane, at(a, i), at(b, i)))
        }
        Operation::MulAdd(values) if is_fused && lane == Lane::F32 => build(kind, |i| {
            let [a, b, c] = values.map(|value| f32::from_bits(at(value, i) as u32));
            Some(round(a.mul_add(b, c).into(), lane))
        }),
        Operation::MulAdd([a, b, c]) => build(kind, |i| {
            let product = binary(Binary::Mul, lane, at(a, i), at(b, i))? & mask(lane);
            binary(Binary::Add, lane, product, at(c, i))
        }),
        Operation::Compare(comparison, a, b) => {
            let truth = if kind.is_vector() { u64::MAX } else { 1 };
            build(kind, |i| {
                Some(truth * u64::from(compare(comparison, type_of(a).lane, at(a, i), at(b, i))))
            })
        }
        Operation::Select([mask, a, b]) if type_of(mask).is_vector() => {
            Some(bits(a) & bits(mask) | bits(b) & !bits(mask))
        }
        Operation::Select([condition, a, b]) => {
            Some(bits(if bits(condition) != 0 { a } else { b }))
        }
        Operation::Convert(Conversion::Bits, a) => Some(bits(a)),
        Operation::Convert(conversion, a) => build(kind, |i| {
            Some(convert(conversion == Conversion::Signed, type_of(a).lane, lane, at(a, i)))
        }),
        Operation::Splat(a) => build(kind, |_| Some(at(a, 0))),
        Operation::Extract(a, index) => Some(at(a, index.into()).into()),
        Operation::Insert(a, index, b) => {
            build(kind, |i| Some(if i == usize::from(index) { at(b, 0) } else { at(a, i) }))
        }
        Operation::Shuffle(sources, ref choices) => {
            let lanes = type_of(sources[0]).lanes;
            build(kind, |i| {
                Some(at(sources[usize::from(choices[i] / lanes)], (choices[i] % lanes).into()))
            })
        }
        Operation::Sum(a) => build(kind, |_| {
            let mut others = (1..type_of(a).lanes.into()).map(|i| at(a, i));
            others.try_fold(at(a, 0), |sum, next| binary(Binary::Add, lane, sum, next))
        }),
        _ => unreachable!("{operation:?} needs more than values"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// fp16 has 1 + 2^-10 next above 1, and the tie between them goes to 1.
    #[test]
    fn an_fp64_just_above_a_tie_rounds_up_to_fp16() {
        let tie = 1.0 + 2_f64.powi(-11);
        assert_eq!(
            [tie, tie.next_up(), 65519.99999, 1e300].map(|it| round(it, Lane::F16)),
            [0x3C00, 0x3C01, 0x7BFF, 0x7C00]
        );
    }
}
