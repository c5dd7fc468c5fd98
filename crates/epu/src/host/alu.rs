//! The ALU's operations, over all lanes at once.
//!
//! Every operand is as long as the output, except that the last, or the last two of three, may be
//! one value for all lanes.

use super::{math, multiversion};
use crate::{
    Element,
    element::{Kind, with_kind},
};

/// How the bits that a shift drops are rounded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Rounding {
    /// Down, as an arithmetic shift does.
    Floor,
    /// To nearest, and halves towards plus infinity, as quadric's requantisation does.
    HalfUp,
    /// To nearest, and halves to even, as ONNX does.
    HalfEven,
}

/// The parameter of a fixed-point operation is its number of fraction bits.
#[derive(Clone, Copy)]
pub(crate) enum Unary {
    Abs,
    Negate,
    Not,
    LeadingZeros,
    Wrap(Kind),
    Clamp(i32, i32),
    Sqrt(u32),
    Exp(u32),
    Log(u32),
    Sine,
    Cosine,
}

#[derive(Clone, Copy)]
pub(crate) enum Binary {
    Add,
    Subtract,
    SaturatingAdd,
    Multiply(u32),
    Divide(u32),
    Remainder,
    And,
    AndNot,
    Or,
    Xor,
    ShiftLeft,
    ShiftRight,
    Min,
    Max,
    Less,
    LessOrEqual,
    Equal,
    NotEqual,
    GreaterOrEqual,
    Greater,
    Magnitude,
    Angle(u32),
}

#[derive(Clone, Copy)]
pub(crate) enum Ternary {
    Select,
    MultiplyAdd,
    MultiplyShift(Rounding),
}

/// What is added to a 64-bit accumulator, given two operands.
#[derive(Clone, Copy)]
pub(crate) enum Addend {
    Product,
    /// The operands are the low and the high word of one number.
    Words,
}

#[inline(always)]
fn each(out: &mut [i32], a: &[i32], operation: impl Fn(i32) -> i32) {
    for (out, &a) in out.iter_mut().zip(a) {
        *out = operation(a);
    }
}

#[inline(always)]
fn each_pair(out: &mut [i32], a: &[i32], b: &[i32], operation: impl Fn(i32, i32) -> i32) {
    if let [b] = *b {
        for (out, &a) in out.iter_mut().zip(a) {
            *out = operation(a, b);
        }
    } else {
        for ((out, &a), &b) in out.iter_mut().zip(a).zip(b) {
            *out = operation(a, b);
        }
    }
}

#[inline(always)]
fn each_triple(out: &mut [i32], [a, b, c]: [&[i32]; 3], operation: impl Fn(i32, i32, i32) -> i32) {
    if let (&[b], &[c]) = (b, c) {
        each(
            out,
            a,
            #[inline(always)]
            |a| operation(a, b, c),
        );
    } else if let [c] = *c {
        for ((out, &a), &b) in out.iter_mut().zip(a).zip(b) {
            *out = operation(a, b, c);
        }
    } else {
        for (((out, &a), &b), &c) in out.iter_mut().zip(a).zip(b).zip(c) {
            *out = operation(a, b, c);
        }
    }
}

/// A mask is all ones or all zeros.
#[inline(always)]
fn truth(holds: bool) -> i32 {
    -i32::from(holds)
}

macro_rules! rounding_shift {
    ($name:ident, $type:ty, $most:expr) => {
        /// Shifts right, rounds and saturates. `value` leaves two bits of headroom.
        #[inline(always)]
        fn $name(value: $type, shift: i32, rounding: Rounding) -> i32 {
            let shift = shift.clamp(0, $most) as u32;
            let half = ((1 as $type) << shift) >> 1;
            let bias = match rounding {
                Rounding::Floor => 0,
                Rounding::HalfUp => half,
                Rounding::HalfEven => half.wrapping_add(((value >> shift) & 1) - 1).max(0),
            };
            (value.wrapping_add(bias) >> shift).clamp(i32::MIN.into(), i32::MAX.into()) as i32
        }
    };
}
rounding_shift!(shift_64, i64, 62);
rounding_shift!(shift_128, i128, 94);

#[inline(always)]
fn product(a: i32, b: i32) -> i64 {
    i64::from(a).wrapping_mul(b.into())
}

#[inline(always)]
fn join(low: i32, high: i32) -> i64 {
    (i64::from(high) << 32) | i64::from(low as u32)
}

/// The low and high words of the sum of two 64-bit numbers. Vectors hold twice as many words as
/// whole numbers.
#[inline(always)]
pub(super) fn add_words([low, high]: [i32; 2], other: [i32; 2]) -> (i32, i32) {
    let sum = low.wrapping_add(other[0]);
    (sum, high.wrapping_add(other[1]).wrapping_add(((sum as u32) < low as u32).into()))
}

multiversion! {
    fn unary(operation: Unary, out: &mut [i32], a: &[i32]) {
        match operation {
            Unary::Abs => each(out, a, i32::wrapping_abs),
            Unary::Negate => each(out, a, i32::wrapping_neg),
            Unary::Not => each(out, a, |a| !a),
            Unary::LeadingZeros => each(out, a, |a| a.leading_zeros() as i32),
            Unary::Wrap(kind) => with_kind!(kind, T => each(out, a, |a| T::from_bits(a).to_bits())),
            Unary::Clamp(low, high) => each(out, a, |a| a.max(low).min(high)),
            Unary::Sqrt(0) => each(out, a, math::whole_sqrt),
            Unary::Sqrt(bits) => each(out, a, |a| math::sqrt(a, bits)),
            Unary::Exp(bits) => each(out, a, #[inline(always)] |a| math::exp(a, bits)),
            Unary::Log(bits) => each(out, a, |a| math::log(a, bits)),
            Unary::Sine => each(out, a, #[inline(always)] |a| math::rotate(a).1),
            Unary::Cosine => each(out, a, #[inline(always)] |a| math::rotate(a).0),
        }
    }
}

multiversion! {
    fn binary(operation: Binary, out: &mut [i32], a: &[i32], b: &[i32]) {
        match operation {
            Binary::Add => each_pair(out, a, b, i32::wrapping_add),
            Binary::Subtract => each_pair(out, a, b, i32::wrapping_sub),
            Binary::SaturatingAdd => each_pair(out, a, b, i32::saturating_add),
            Binary::Multiply(0) => each_pair(out, a, b, i32::wrapping_mul),
            Binary::Multiply(bits) => {
                each_pair(out, a, b, |a, b| product(a, b).wrapping_shr(bits) as i32);
            }
            Binary::Divide(bits) => each_pair(out, a, b, |a, b| math::divide(a, b, bits)),
            Binary::Remainder => {
                each_pair(out, a, b, |a, b| if b == 0 { a } else { a.wrapping_rem(b) });
            }
            Binary::And => each_pair(out, a, b, |a, b| a & b),
            Binary::AndNot => each_pair(out, a, b, |a, b| !a & b),
            Binary::Or => each_pair(out, a, b, |a, b| a | b),
            Binary::Xor => each_pair(out, a, b, |a, b| a ^ b),
            Binary::ShiftLeft => each_pair(out, a, b, |a, b| a.unbounded_shl(b as u32)),
            Binary::ShiftRight => each_pair(out, a, b, |a, b| a >> (b as u32).min(31)),
            Binary::Min => each_pair(out, a, b, i32::min),
            Binary::Max => each_pair(out, a, b, i32::max),
            Binary::Less => each_pair(out, a, b, |a, b| truth(a < b)),
            Binary::LessOrEqual => each_pair(out, a, b, |a, b| truth(a <= b)),
            Binary::Equal => each_pair(out, a, b, |a, b| truth(a == b)),
            Binary::NotEqual => each_pair(out, a, b, |a, b| truth(a != b)),
            Binary::GreaterOrEqual => each_pair(out, a, b, |a, b| truth(a >= b)),
            Binary::Greater => each_pair(out, a, b, |a, b| truth(a > b)),
            Binary::Magnitude => each_pair(out, a, b, |x, y| math::polar(x, y, 0).0),
            Binary::Angle(bits) => each_pair(out, a, b, |x, y| math::polar(x, y, bits).1),
        }
    }
}

multiversion! {
    fn ternary(operation: Ternary, out: &mut [i32], operands: [&[i32]; 3]) {
        macro_rules! scaled {
            ($rounding:expr) => {
                each_triple(out, operands, #[inline(always)] |a, b, shift| {
                    shift_64(product(a, b), shift, $rounding)
                })
            };
        }
        match operation {
            Ternary::Select => each_triple(out, operands, |mask, a, b| (a & mask) | (b & !mask)),
            Ternary::MultiplyAdd => {
                each_triple(out, operands, |sum, a, b| sum.wrapping_add(a.wrapping_mul(b)));
            }
            Ternary::MultiplyShift(Rounding::Floor) => scaled!(Rounding::Floor),
            Ternary::MultiplyShift(Rounding::HalfUp) => scaled!(Rounding::HalfUp),
            Ternary::MultiplyShift(Rounding::HalfEven) => scaled!(Rounding::HalfEven),
        }
    }
}

multiversion! {
    /// The word from bit `first_bit` up of a 64-bit accumulator, after one addition.
    fn wide_add(addend: Addend, first_bit: u32, out: &mut [i32], operands: [&[i32]; 4]) {
        let [low, high, a, b] = operands;
        match (addend, first_bit) {
            (Addend::Words, 0) => return each_pair(out, low, a, i32::wrapping_add),
            (Addend::Words, _) if b.len() > 1 => {
                let pairs = low.iter().zip(high).zip(a.iter().zip(b));
                for (out, ((&low, &high), (&a, &b))) in out.iter_mut().zip(pairs) {
                    *out = add_words([low, high], [a, b]).1;
                }
                return;
            }
            _ => {}
        }
        let (low, high, a) = (&low[..out.len()], &high[..out.len()], &a[..out.len()]);
        let (first, last) = (b[0], b.len() - 1);
        for (lane, out) in out.iter_mut().enumerate() {
            let b = if last == 0 { first } else { b[lane] };
            let term = match addend {
                Addend::Product => product(a[lane], b),
                Addend::Words => join(a[lane], b),
            };
            *out = join(low[lane], high[lane]).wrapping_add(term).wrapping_shr(first_bit) as i32;
        }
    }
}

/// What [`scale_roughly`] gives where it cannot be sure.
const IN_DOUBT: i32 = i32::MIN;

/// A 64-bit number times a multiplier, shifted and rounded to the nearest, by way of `f64`.
///
/// A result that fits 32 bits is within 2^-21 of the exact one before it is rounded. So only one that
/// is almost a half can round otherwise.
#[inline(always)]
fn scale_roughly(low: i32, high: i32, multiplier: i32, shift: i32) -> i32 {
    /// Adding this leaves the nearest integer in the low bits.
    const ROUNDER: f64 = 1.5 * (1_u64 << 52) as f64;
    const ALMOST_HALF: f64 = 0.5 - 1.0 / (1 << 18) as f64;
    let low = f64::from(low ^ i32::MIN) - f64::from(i32::MIN);
    let factor = f64::from_bits(1023_u64.wrapping_sub(shift.clamp(0, 94) as u64) << 52);
    let value = (f64::from(high) * (1_u64 << 32) as f64 + low) * (f64::from(multiplier) * factor);
    let rounded = value + ROUNDER;
    let is_sure =
        (value.abs() < f64::from(i32::MAX)) & ((rounded - ROUNDER - value).abs() < ALMOST_HALF);
    if is_sure { rounded.to_bits() as i32 } else { IN_DOUBT }
}

multiversion! {
    /// A 64-bit accumulator times a multiplier, shifted, rounded and saturated.
    fn wide_scale(rounding: Rounding, out: &mut [i32], operands: [&[i32]; 4]) {
        let [low, high, multiplier, shift] = operands;
        let lanes = out.iter_mut().zip(low.iter().zip(high).zip(multiplier));
        match (rounding, shift) {
            (Rounding::Floor, _) => out.fill(IN_DOUBT),
            (_, &[shift]) => {
                for (out, ((&low, &high), &multiplier)) in lanes {
                    *out = scale_roughly(low, high, multiplier, shift);
                }
            }
            _ => {
                for ((out, ((&low, &high), &multiplier)), &shift) in lanes.zip(shift) {
                    *out = scale_roughly(low, high, multiplier, shift);
                }
            }
        }
        if out.iter().fold(i32::MAX, |least, &own| least.min(own)) != IN_DOUBT {
            return;
        }
        for (lane, out) in out.iter_mut().enumerate().filter(|(_, out)| **out == IN_DOUBT) {
            let value = i128::from(join(low[lane], high[lane])).wrapping_mul(multiplier[lane].into());
            *out = shift_128(value, shift[lane.min(shift.len() - 1)], rounding);
        }
    }
}
