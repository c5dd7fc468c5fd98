//! Integers of 64 bits, as pairs of words. They wrap as ONNX's do.

use std::ops;

use super::{
    Word,
    float::{BIAS, Float, SIGN, pack, sticky, unpack},
};
use crate::graph::Binary;

#[derive(Clone, Copy)]
pub(crate) struct Long<'a> {
    pub low: Word<'a>,
    pub high: Word<'a>,
}

/// 1 if `a` is less than `b`, both taken without a sign, and otherwise 0.
fn is_below<'a>(a: Word<'a>, b: Word<'a>) -> Word<'a> {
    (a ^ SIGN).if_less(b ^ SIGN, 1, 0)
}

/// A shift to the right by 0 to 32 bits that brings zeros in.
fn shift_unsigned<'a>(word: Word<'a>, bits: Word<'a>) -> Word<'a> {
    (word >> bits) & ((word.other(1) << (bits.other(32) - bits)) - 1)
}

impl<'a> Long<'a> {
    pub fn from_word(low: Word<'a>) -> Self {
        Self { low, high: low >> 31 }
    }

    /// `yes` where `truth` is not zero, and otherwise `no`.
    pub fn select(truth: Word<'a>, yes: Self, no: Self) -> Self {
        Self { low: truth.if_equal(0, no.low, yes.low), high: truth.if_equal(0, no.high, yes.high) }
    }

    fn is_less(self, other: Self) -> Word<'a> {
        let by_high = self.high.if_less(other.high, 1, 0);
        self.high.if_equal(other.high, is_below(self.low, other.low), by_high)
    }

    fn times_sign_of(self, sign: Word<'a>) -> Self {
        Self::select(sign & SIGN, Self::from_word(sign.other(0)) - self, self)
    }

    /// The result of an operator that integers have.
    pub fn with(self, operator: Binary, other: Self) -> Option<Self> {
        Some(match operator {
            Binary::Add => self + other,
            Binary::Sub => self - other,
            Binary::Mul => self * other,
            Binary::Div => self.divide(other),
            Binary::Min => Self::select(self.is_less(other), self, other),
            Binary::Max => Self::select(self.is_less(other), other, self),
            Binary::Less => Self::from_word(self.is_less(other)),
            Binary::Equal => Self::from_word(
                ((self.low ^ other.low) | (self.high ^ other.high)).if_equal(0, 1, 0),
            ),
            Binary::And => Self { low: self.low & other.low, high: self.high & other.high },
            Binary::Or => Self { low: self.low | other.low, high: self.high | other.high },
            Binary::Xor => Self { low: self.low ^ other.low, high: self.high ^ other.high },
            Binary::Rem | Binary::Pow => return None,
        })
    }

    /// Twice this number, plus a bit.
    fn shift_in(self, bit: Word<'a>) -> Self {
        Self { low: (self.low << 1) | bit, high: (self.high << 1) | ((self.low >> 31) & 1) }
    }

    /// Long division, toward zero. The quotient's bits take the place of the dividend's.
    fn divide(self, divisor: Self) -> Self {
        let (mut bits, unit) = (self.times_sign_of(self.high), divisor.times_sign_of(divisor.high));
        let mut rest = Self::from_word(self.low.other(0));
        for _ in 0..64 {
            rest = rest.shift_in((bits.high >> 31) & 1);
            let less = rest - unit;
            let goes = (less.high >> 31) + 1;
            (rest, bits) = (Self::select(goes, less, rest), bits.shift_in(goes));
        }
        bits.times_sign_of(self.high ^ divisor.high)
    }

    pub fn to_float(self) -> Float<'a> {
        let Self { low, high } = self.times_sign_of(self.high);
        // The bits to drop so that 31 are left. The least number has one more than any other.
        let dropped = high.if_equal(0, (low >> 31) & 1, high.other(33) - high.leading_zeros());
        let (dropped, kept) = (dropped.min(32), high.other(32) - dropped.min(32));
        let mantissa = sticky((high << kept) | shift_unsigned(low, dropped), low << kept);
        Float(pack(high.if_less(0, i32::MAX, mantissa), dropped + BIAS) | (self.high & SIGN))
    }

    /// The whole part of a float that fits.
    pub fn from_float(x: Float<'a>) -> Self {
        let (mantissa, exponent) = unpack(x.size());
        // A shift by a negative number of bits leaves nothing.
        let at = |power: Word<'a>| (mantissa << power) | (mantissa >> (power.other(0) - power));
        Self { low: at(exponent - BIAS), high: at(exponent - (BIAS + 32)) }.times_sign_of(x.0)
    }
}

impl ops::Add for Long<'_> {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let low = self.low + other.low;
        Self { low, high: self.high + other.high + is_below(low, self.low) }
    }
}

impl ops::Sub for Long<'_> {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        let borrow = is_below(self.low, other.low);
        Self { low: self.low - other.low, high: self.high - other.high - borrow }
    }
}

impl<'a> ops::Mul for Long<'a> {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        // The high word of the low words' product comes from their halves.
        let (lower, upper) = (|x: Word<'a>| x & 0xffff, |x: Word<'a>| (x >> 16) & 0xffff);
        let ([a, b], [c, d]) =
            ([upper(self.low), lower(self.low)], [upper(other.low), lower(other.low)]);
        let middle = a * d + upper(b * d);
        let carried = a * c + upper(middle) + upper(b * c + lower(middle));
        Self {
            low: self.low * other.low,
            high: carried + self.low * other.high + self.high * other.low,
        }
    }
}
