//! Operators and the other single-cycle operations of a [`Var`].

use std::ops;

use super::{Cost, Mask, Operand, Var};
use crate::{
    Element, Rounding,
    error::Line,
    host::{Binary, Ternary, Unary},
};

/// Implements an operator for values and references, and its assigning form. `$confine` brings the
/// result within `T`, and `$right` is the type of the right operand's elements.
macro_rules! operator {
    ($trait:ident $method:ident, $assign_trait:ident $assign:ident, $right:ty,
     $operation:expr, $cost:ident, $confine:ident) => {
        impl<T: Element, R: Operand<$right>> ops::$trait<R> for &Var<T> {
            type Output = Var<T>;

            #[inline]
            #[track_caller]
            fn $method(self, other: R) -> Var<T> {
                let site = Line::caller();
                Var::$confine(self.register.binary($operation, other.source(), Cost::$cost, site))
            }
        }

        impl<T: Element, R: Operand<$right>> ops::$trait<R> for Var<T> {
            type Output = Self;

            #[inline]
            #[track_caller]
            fn $method(self, other: R) -> Self {
                ops::$trait::$method(&self, other)
            }
        }

        /// Only the active cores change.
        impl<T: Element, R: Operand<$right>> ops::$assign_trait<R> for Var<T> {
            #[inline]
            #[track_caller]
            fn $assign(&mut self, other: R) {
                let result = ops::$trait::$method(&*self, other);
                self.register.update(result.register, Line::caller());
            }
        }
    };
}

operator!(Add add, AddAssign add_assign, T, Binary::Add, Alu, wrapping);
operator!(Sub sub, SubAssign sub_assign, T, Binary::Subtract, Alu, wrapping);
operator!(Mul mul, MulAssign mul_assign, T, Binary::Multiply(T::FRACTION_BITS), Alu, wrapping);
operator!(Div div, DivAssign div_assign, T, Binary::Divide(T::FRACTION_BITS), Iterative, saturating);
operator!(Rem rem, RemAssign rem_assign, T, Binary::Remainder, Iterative, new);
operator!(BitAnd bitand, BitAndAssign bitand_assign, T, Binary::And, Alu, new);
operator!(BitOr bitor, BitOrAssign bitor_assign, T, Binary::Or, Alu, new);
operator!(BitXor bitxor, BitXorAssign bitxor_assign, T, Binary::Xor, Alu, new);
operator!(Shl shl, ShlAssign shl_assign, i32, Binary::ShiftLeft, Alu, wrapping);
operator!(Shr shr, ShrAssign shr_assign, i32, Binary::ShiftRight, Alu, new);

macro_rules! prefix_operator {
    ($trait:ident $method:ident, $operation:expr, $($operand:ty),*) => {$(
        impl<T: Element> ops::$trait for $operand {
            type Output = Var<T>;

            #[track_caller]
            fn $method(self) -> Var<T> {
                Var::wrapping(self.register.unary($operation, Cost::Alu, Line::caller()))
            }
        }
    )*};
}

prefix_operator!(Neg neg, Unary::Negate, Var<T>, &Var<T>);
prefix_operator!(Not not, Unary::Not, Var<T>, &Var<T>);

macro_rules! methods {
    ($($(#[$doc:meta])* $name:ident: $operation:ident => $output:ty, $make:path;)*) => {$(
        $(#[$doc])*
        #[inline]
        #[track_caller]
        pub fn $name(&self, other: impl Operand<T>) -> $output {
            $make(self.register.binary(Binary::$operation, other.source(), Cost::Alu, Line::caller()))
        }
    )*};
}

impl<T: Element> Var<T> {
    methods! {
        /// The smaller, in each core.
        min: Min => Self, Self::new;
        /// The larger, in each core.
        max: Max => Self, Self::new;
        /// The sum, clamped to the range of `T`.
        saturating_add: SaturatingAdd => Self, Self::saturating;
        /// Where this is less.
        lt: Less => Mask, Mask;
        /// Where this is less or equal.
        le: LessOrEqual => Mask, Mask;
        /// Where they are equal.
        eq: Equal => Mask, Mask;
        /// Where they differ.
        ne: NotEqual => Mask, Mask;
        /// Where this is greater or equal.
        ge: GreaterOrEqual => Mask, Mask;
        /// Where this is greater.
        gt: Greater => Mask, Mask;
    }

    /// The absolute value. The least value of a signed type stays as it is.
    #[track_caller]
    pub fn abs(&self) -> Self {
        Self::wrapping(self.register.unary(Unary::Abs, Cost::Alu, Line::caller()))
    }

    /// At least `low`, and then at most `high`.
    #[track_caller]
    pub fn clamp(&self, low: T, high: T) -> Self {
        let limits = Unary::Clamp(low.to_bits(), high.to_bits());
        Self::new(self.register.unary(limits, Cost::Alu, Line::caller()))
    }
}

impl Var<i32> {
    /// `self * multiplier / 2^shift`, with a 64-bit product, rounded once and saturated. `shift` is
    /// clamped to 0..=62. This is requantisation, and multiplication at any binary point.
    #[track_caller]
    pub fn mul_shift(
        &self,
        multiplier: impl Operand<i32>,
        shift: impl Operand<i32>,
        rounding: Rounding,
    ) -> Self {
        let operands = [multiplier.source(), shift.source()];
        Self::new(self.register.ternary(Ternary::MultiplyShift(rounding), operands, Line::caller()))
    }

    /// The number of zero bits above the highest one.
    #[track_caller]
    pub fn leading_zeros(&self) -> Self {
        Self::new(self.register.unary(Unary::LeadingZeros, Cost::Alu, Line::caller()))
    }
}
