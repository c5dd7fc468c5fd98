//! The iterative units: divide, square root, exp, log and CORDIC.

use super::{Cost, Operand, Register, Source, Var};
use crate::{
    Element, ErrorKind, Fixed, Integer, Rounding,
    error::Line,
    host::{Binary, Ternary, Unary},
};

/// 1 / 2 pi with 33 fraction bits.
const TURNS_PER_RADIAN: i32 = 1_367_130_551;

impl Register {
    fn checked_bits(&self, fraction_bits: u32, site: Line) -> u32 {
        if fraction_bits > 31 {
            let problem = format!("a word has at most 31 fraction bits, not {fraction_bits}");
            self.state.fail(site, ErrorKind::Argument, problem);
        }
        fraction_bits.min(31)
    }

    fn iterate(&self, operation: fn(u32) -> Unary, fraction_bits: u32, site: Line) -> Self {
        self.unary(operation(self.checked_bits(fraction_bits, site)), Cost::Iterative, site)
    }

    fn scaled(&self, multiplier: i32, shift: u32, site: Line) -> Self {
        let operands = [multiplier, shift as i32].map(Source::immediate);
        self.ternary(Ternary::MultiplyShift(Rounding::HalfUp), operands, site)
    }

    fn sin_cos(&self, fraction_bits: u32, site: Line) -> [Self; 2] {
        let bits = self.checked_bits(fraction_bits, site);
        // Whole turns fall off the top of the product.
        let scale = Source::immediate(TURNS_PER_RADIAN);
        let turns = self.binary(Binary::Multiply(bits + 1), scale, Cost::Alu, site);
        turns.rotate(site).map(|part| part.scaled(2, 31 - bits, site))
    }

    fn rotate(&self, site: Line) -> [Self; 2] {
        [
            self.unary(Unary::Sine, Cost::Iterative, site),
            self.unary(Unary::Cosine, Cost::Included, site),
        ]
    }
}

impl<T: Element> Var<T> {
    /// The square root, rounded down; 0 for a negative value.
    #[track_caller]
    pub fn sqrt(&self) -> Self {
        Self::saturating(self.register.iterate(Unary::Sqrt, T::FRACTION_BITS, Line::caller()))
    }

    /// The length of the vector (`self`, `other`), by CORDIC, rounded and saturated.
    #[track_caller]
    pub fn hypot(&self, other: impl Operand<T>) -> Self {
        let site = Line::caller();
        Self::saturating(self.register.binary(
            Binary::Magnitude,
            other.source(),
            Cost::Iterative,
            site,
        ))
    }
}

impl<S: Integer, const F: u32> Var<Fixed<S, F>> {
    /// e to this power, saturated.
    #[track_caller]
    pub fn exp(&self) -> Self {
        Self::saturating(self.register.iterate(Unary::Exp, F, Line::caller()))
    }

    /// The natural logarithm, saturated; the least value for zero or less.
    #[track_caller]
    pub fn ln(&self) -> Self {
        Self::saturating(self.register.iterate(Unary::Log, F, Line::caller()))
    }

    /// The sine and cosine of an angle in radians, by CORDIC.
    #[track_caller]
    pub fn sin_cos(&self) -> (Self, Self) {
        self.register.sin_cos(F, Line::caller()).map(Self::saturating).into()
    }

    /// The angle in radians, from -pi to pi, of the point (`x`, `self`), by CORDIC. Saturates.
    #[track_caller]
    pub fn atan2(&self, x: &Self) -> Self {
        let site = Line::caller();
        Self::saturating(x.register.binary(Binary::Angle(F), self.source(), Cost::Iterative, site))
    }
}

/// The same units, for a binary point that is known only at run time.
impl Var<i32> {
    /// The product, rounded down. It wraps.
    #[track_caller]
    pub fn fixed_mul(&self, other: impl Operand<i32>, fraction_bits: u32) -> Self {
        let site = Line::caller();
        let multiply = Binary::Multiply(self.register.checked_bits(fraction_bits, site));
        Self::new(self.register.binary(multiply, other.source(), Cost::Alu, site))
    }

    /// The sine and cosine of an angle in radians.
    #[track_caller]
    pub fn fixed_sin_cos(&self, fraction_bits: u32) -> (Self, Self) {
        self.register.sin_cos(fraction_bits, Line::caller()).map(Self::new).into()
    }

    /// The angle in radians, from -pi to pi, of the point (`x`, `self`). Saturates.
    #[track_caller]
    pub fn fixed_atan2(&self, x: &Self, fraction_bits: u32) -> Self {
        let site = Line::caller();
        let angle = Binary::Angle(self.register.checked_bits(fraction_bits, site));
        Self::new(x.register.binary(angle, self.source(), Cost::Iterative, site))
    }

    /// `(self << fraction_bits) / divisor` in 64 bits, rounded towards zero and saturated.
    #[track_caller]
    pub fn fixed_div(&self, divisor: impl Operand<i32>, fraction_bits: u32) -> Self {
        let site = Line::caller();
        let divide = Binary::Divide(self.register.checked_bits(fraction_bits, site));
        Self::new(self.register.binary(divide, divisor.source(), Cost::Iterative, site))
    }

    /// The square root, rounded down; 0 for a negative value.
    #[track_caller]
    pub fn fixed_sqrt(&self, fraction_bits: u32) -> Self {
        Self::new(self.register.iterate(Unary::Sqrt, fraction_bits, Line::caller()))
    }

    /// e to this power, saturated.
    #[track_caller]
    pub fn fixed_exp(&self, fraction_bits: u32) -> Self {
        Self::new(self.register.iterate(Unary::Exp, fraction_bits, Line::caller()))
    }

    /// The natural logarithm, saturated; the least value for zero or less.
    #[track_caller]
    pub fn fixed_ln(&self, fraction_bits: u32) -> Self {
        Self::new(self.register.iterate(Unary::Log, fraction_bits, Line::caller()))
    }

    /// The sine and cosine, with 30 fraction bits, of an angle where 2^32 is a whole turn.
    #[track_caller]
    pub fn sin_cos_turns(&self) -> (Self, Self) {
        self.register.rotate(Line::caller()).map(Self::new).into()
    }
}
