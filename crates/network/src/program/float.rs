//! Floating point in software: IEEE 754 single precision, from the cores' integer instructions.
//!
//! Sums, products, quotients, remainders, square roots and conversions are rounded correctly, to
//! nearest even, with subnormal numbers, infinities and NaN. No routine branches, so its cycles do
//! not depend on the data.

use std::ops;

use super::{Opcode, Word};
use crate::{
    format::{Format, Storage, multiplier},
    graph::{Binary, Clamp, Fold, Round},
};

pub(super) const SIGN: i32 = i32::MIN;
pub(super) const INFINITY: i32 = 0x7f80_0000;
pub(super) const NAN: i32 = 0x7fc0_0000;
/// A number is its whole mantissa times 2 to the power of its exponent less this.
pub(crate) const BIAS: i32 = 150;
/// A remainder is exact for quotients of up to this many times 7 bits.
const REMAINDER_STEPS: usize = 8;

/// A word that holds the bits of an `f32`.
#[derive(Clone, Copy)]
pub(crate) struct Float<'a>(pub Word<'a>);

/// The mantissa and the exponent of a number without its sign.
pub(super) fn unpack(size: Word) -> (Word, Word) {
    let exponent = (size >> 23).max(1);
    (size - ((exponent - 1) << 23), exponent)
}

/// As [`unpack`], with a subnormal number's mantissa raised to 24 bits.
pub(super) fn unpack_normalised(size: Word) -> (Word, Word) {
    let (mantissa, exponent) = unpack(size);
    let shift = mantissa.leading_zeros() - 8;
    (mantissa << shift, exponent - shift)
}

/// The float nearest to a mantissa of up to 31 bits at that exponent.
pub(super) fn pack<'a>(mantissa: Word<'a>, exponent: Word<'a>) -> Word<'a> {
    let raise = mantissa.leading_zeros() - 1;
    let exponent = exponent - raise;
    // Seven bits go, and more from a subnormal number. A carry out of the rest raises the exponent.
    let field = (exponent + 6).max(0);
    let rounded = (mantissa << raise).scaled(1, field + 1 - exponent);
    mantissa.if_equal(0, 0, field.if_less(254, (field << 23) + rounded, INFINITY))
}

/// `kept`, made odd if any of the bits `lost` below it is set, so that it does not look like a tie.
pub(super) fn sticky<'a>(kept: Word<'a>, lost: Word<'a>) -> Word<'a> {
    lost.if_equal(0, kept, kept | 1)
}

impl<'a> Float<'a> {
    /// A constant in the same program.
    pub fn number(self, value: f32) -> Self {
        Self(self.0.other(value.to_bits() as i32))
    }

    /// The bits without the sign, which order as sizes do, with NaN last.
    pub fn size(self) -> Word<'a> {
        self.0 & i32::MAX
    }

    pub(super) fn sign(self) -> Word<'a> {
        self.0 & SIGN
    }

    fn negated(self) -> Self {
        Self(self.0 ^ SIGN)
    }

    /// An integer times `2^power`.
    pub fn from_integer(number: Word<'a>, power: Word<'a>) -> Self {
        Self(pack(number.max(-i32::MAX).unary(Opcode::Abs), power + BIAS) | (number & SIGN))
    }

    /// This number times `2^power`, as the nearest integer. It saturates.
    pub fn to_integer(self, power: Word<'a>) -> Word<'a> {
        let (mantissa, exponent) = unpack(self.size());
        mantissa.times_sign_of(self.0).scaled(1 << 30, power.other(BIAS + 30) - power - exponent)
    }

    /// The number that a code of `format` stands for.
    pub fn decode(code: Word<'a>, format: Format) -> Self {
        if format.storage == Storage::F32 {
            return Self(code);
        }
        let (fraction, power) = libm::frexp(format.scale);
        let steps = Self::from_integer(code - format.zero, code.other(power - 1));
        if fraction == 0.5 { steps } else { steps * steps.number(2.0 * fraction as f32) }
    }

    /// The nearest code of `format`.
    pub fn encode(self, format: Format) -> Word<'a> {
        if format.storage == Storage::F32 {
            return self.0;
        }
        let (fraction, power) = libm::frexp(format.scale.recip());
        let ((factor, shift), (low, high)) = (multiplier(fraction), format.storage.limits());
        let (mantissa, exponent) = unpack(self.size());
        let shift = exponent.other(BIAS + shift as i32 - power) - exponent;
        let steps = mantissa.times_sign_of(self.0).scaled(factor, shift);
        steps.max(low.saturating_sub(format.zero)).min(high.saturating_sub(format.zero))
            + format.zero
    }

    /// An integer that orders as the numbers do, with both zeros equal.
    pub fn key(self) -> Word<'a> {
        self.size().times_sign_of(self.0)
    }

    /// A key for a maximum or a minimum, in which NaN wins.
    pub fn key_for(self, fold: Fold) -> Word<'a> {
        self.size().if_less(INFINITY + 1, self.key(), if fold == Fold::Min { -NAN } else { NAN })
    }

    pub fn from_key(key: Word<'a>) -> Self {
        Self(key.unary(Opcode::Abs) | (key & SIGN))
    }

    /// `ordinary`, or `otherwise` if either number is NaN.
    fn unless_nan(self, other: Self, ordinary: Word<'a>, otherwise: i32) -> Word<'a> {
        self.size().max(other.size()).if_less(INFINITY + 1, ordinary, otherwise)
    }

    pub fn if_less(self, other: Self, yes: Self, no: Self) -> Self {
        let ordered = self.key().if_less(other.key(), yes.0, no.0);
        Self(self.size().max(other.size()).if_less(INFINITY + 1, ordered, no.0))
    }

    /// The result of an operator: a float, or 0 or 1 for a comparison.
    pub fn with(self, operator: Binary, other: Self) -> Self {
        let (a, b) = (self, other);
        match operator {
            Binary::Add => a + b,
            Binary::Sub => a - b,
            Binary::Mul => a * b,
            Binary::Div => a / b,
            Binary::Rem => a.remainder(b),
            Binary::Pow => a.power(b),
            Binary::And | Binary::Or | Binary::Xor => Self(a.0.other(NAN)),
            Binary::Min => Self(a.unless_nan(b, a.key().if_less(b.key(), a.0, b.0), NAN)),
            Binary::Max => Self(a.unless_nan(b, a.key().if_less(b.key(), b.0, a.0), NAN)),
            Binary::Equal => Self(a.unless_nan(b, a.key().if_equal(b.key(), 1, 0), 0)),
            Binary::Less => Self(a.unless_nan(b, a.key().if_less(b.key(), 1, 0), 0)),
        }
    }

    pub fn clamp(mut self, Clamp { low, high }: Clamp) -> Self {
        for (operator, limit) in [(Binary::Max, low), (Binary::Min, high)] {
            if limit.is_finite() {
                self = self.with(operator, self.number(limit as f32));
            }
        }
        self
    }

    /// A finite number times `2^power`.
    pub fn times_two_to(self, power: Word<'a>) -> Self {
        let (mantissa, exponent) = unpack(self.size());
        Self(pack(mantissa, exponent + power) | self.sign())
    }

    pub fn round(self, direction: Round) -> Self {
        let (mantissa, exponent) = unpack(self.size());
        let fraction_bits = (exponent.other(BIAS) - exponent).min(30);
        let (below, above) = (mantissa >> fraction_bits, ((mantissa - 1) >> fraction_bits) + 1);
        let whole = match direction {
            Round::TowardZero => below,
            Round::Down => self.0.if_less(0, above, below),
            Round::Up => self.0.if_less(0, below, above),
            Round::Nearest => mantissa.scaled(1, fraction_bits),
        };
        Self(exponent.if_less(BIAS, pack(whole, whole.other(BIAS)) | self.sign(), self.0))
    }

    pub fn sqrt(self) -> Self {
        let (mantissa, exponent) = unpack_normalised(self.size());
        let shift = (exponent & 1) + 4;
        let square = mantissa << shift;
        let root = square.unary(Opcode::Sqrt(30));
        let half = ((exponent - shift - (BIAS + 30)) >> 1) + BIAS;
        let finite = pack(sticky(root, (square << 30) - root * root), half);
        let positive = self.size().if_less(INFINITY, finite, self.0);
        Self(self.key().if_less(0, NAN, positive | self.sign()))
    }

    /// What is left after division, with this number's sign.
    fn remainder(self, divisor: Self) -> Self {
        let (mut rest, from) = unpack_normalised(self.size());
        let (unit, to) = unpack_normalised(divisor.size());
        let mut bits = from - to;
        for _ in 0..REMAINDER_STEPS {
            let step = bits.min(7);
            let raised = rest << step;
            (rest, bits) = (raised - raised.apply(Opcode::Div(0), unit) * unit, bits - step);
        }
        let reduced = bits.if_equal(0, pack(rest, to) | self.sign(), NAN);
        let finite = self.size().if_less(divisor.size(), self.0, reduced);
        let defined = divisor.size().if_equal(0, NAN, self.size().if_less(INFINITY, finite, NAN));
        Self(self.unless_nan(divisor, defined, NAN))
    }
}

impl ops::Add for Float<'_> {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let (a, b) = (self.size(), other.size());
        let (larger, most) = (a.if_less(b, other.0, self.0), a.max(b));
        let ((first, exponent), (second, lower)) = (unpack(most), unpack(a.min(b)));
        // Six more bits keep enough of what lining the smaller number up shifts out.
        let (first, second, gap) = (first << 6, second << 6, exponent - lower);
        let aligned = second >> gap;
        let aligned = sticky(aligned, second - (aligned << gap));
        let opposed = self.0 ^ other.0;
        let sum = opposed.if_less(0, first - aligned, first + aligned);
        let sign = sum.if_equal(0, self.0 & other.0, larger) & SIGN;
        let special = opposed.if_equal(SIGN, NAN, larger);
        Self(most.if_less(INFINITY, pack(sum, exponent - 6) | sign, special))
    }
}

impl ops::Sub for Float<'_> {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        ops::Add::add(self, other.negated())
    }
}

impl ops::Mul for Float<'_> {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        let (a, b) = (self.size(), other.size());
        let ((first, up), (second, also_up)) = (unpack_normalised(a), unpack_normalised(b));
        let top = sticky(first.apply(Opcode::MulFloor(17), second), (first * second) << 15);
        let (finite, most) = (pack(top, up + also_up + (17 - BIAS)), a.max(b));
        let size = most.if_less(INFINITY, finite, a.min(b).if_equal(0, NAN, most));
        Self(size | ((self.0 ^ other.0) & SIGN))
    }
}

impl ops::Div for Float<'_> {
    type Output = Self;

    fn div(self, other: Self) -> Self {
        let (a, b) = (self.size(), other.size());
        let ((first, up), (second, down)) = (unpack_normalised(a), unpack_normalised(b));
        let quotient = first.apply(Opcode::Div(29), second);
        let quotient = sticky(quotient, (first << 29) - quotient * second);
        let ordinary = pack(quotient, up - down + (BIAS - 29));
        let by_finite = b.if_equal(0, a.if_equal(0, NAN, INFINITY), ordinary);
        let of_finite = b.if_less(INFINITY, by_finite, 0);
        let size = a.if_less(INFINITY, of_finite, b.if_less(INFINITY, INFINITY, NAN));
        Self(self.unless_nan(other, size, NAN) | ((self.0 ^ other.0) & SIGN))
    }
}
