//! Elementary functions in software floating point, good to a few parts in a million.
//!
//! The exponential, the logarithm, the sine and the cosine reduce their argument and use the
//! cores' iterative units. The error function, which every GELU needs, has a table of cubics. The
//! others are formulas in those.

use std::f64::consts::{FRAC_2_SQRT_PI, LN_2, LOG2_E, SQRT_2, TAU};

use super::{
    Opcode, Word,
    float::{BIAS, Float, INFINITY, NAN, SIGN, pack, unpack, unpack_normalised},
};
use crate::{
    curve::{Curve, Formula, Function, spelled},
    graph::{Binary, Round},
};

/// The powers of two of a mantissa's last bit for which angles are reduced: up to 2^47 radians.
const ANGLE_POWERS: std::ops::Range<i32> = -40..24;

const WHOLE_POWER_BITS: i32 = 6;

fn fixed(value: f64, fraction_bits: i32) -> i32 {
    libm::ldexp(value, fraction_bits).round() as i32
}

impl<'a> Float<'a> {
    pub fn curve(self, curve: &Curve) -> Self {
        match &*curve.0 {
            Formula::Argument => self,
            &Formula::Number(number) => self.number(number),
            Formula::Apply(function, x) => self.curve(x).apply(*function),
            Formula::Binary(operator, a, b) => match (operator, &*b.0) {
                (Binary::Pow, &Formula::Number(power)) => self.curve(a).fixed_power(power),
                _ => self.curve(a).with(*operator, self.curve(b)),
            },
            Formula::IfLess(parts) => {
                let [a, b, yes, no] = parts.each_ref().map(|part| self.curve(part));
                a.if_less(b, yes, no)
            }
            Formula::Then(first, second) => self.curve(first).curve(second),
        }
    }

    fn apply(self, function: Function) -> Self {
        match function {
            Function::Abs => Self(self.size()),
            Function::Sqrt => self.sqrt(),
            Function::Exp => self.exp(),
            Function::Log => self.log(),
            Function::Sin => {
                let is_its_own_sine = self.number(1.0 / 1024.0).0;
                let sine = self.on_circle(Opcode::Sine).0 ^ self.sign();
                Self(self.size().if_less(is_its_own_sine, self.0, sine))
            }
            Function::Cos => self.on_circle(Opcode::Cosine),
            Function::Atan => self.curve(&Curve::of(spelled::atan)),
            Function::Erf => self.erf(),
            Function::Expm1 => self.curve(&Curve::of(spelled::expm1)),
            Function::Log1p => self.curve(&Curve::of(spelled::log1p)),
            Function::Tanh => self.curve(&Curve::of(spelled::tanh)),
        }
    }

    pub fn exp(self) -> Self {
        // With 24 fraction bits the argument saturates at 128, beyond both ends of the range.
        let x = self.to_integer(self.0.other(24));
        let power = x.scaled(fixed(LOG2_E, 30), 54);
        // The rest is small, so its 29 fraction bits survive the wrapping of both terms.
        let (ln_2, tail) =
            (fixed(LN_2, 29), fixed(LN_2 - libm::ldexp(fixed(LN_2, 29).into(), -29), 45));
        let rest = (x << 5) - power * ln_2 - power.scaled(tail, 16);
        let size = pack(rest.unary(Opcode::Exp(29)), power + (BIAS - 29));
        Self(self.size().if_less(INFINITY + 1, size, NAN))
    }

    fn log(self) -> Self {
        // A mantissa near 1 keeps the result's two terms from cancelling.
        let (mantissa, exponent) = unpack_normalised(self.size());
        let halves = mantissa.if_less(fixed(SQRT_2, 23), 0, 1);
        let rest = ((mantissa << 7) >> halves).unary(Opcode::Log(30));
        let power = Self::from_integer(exponent + halves + (23 - BIAS), rest.other(0));
        let finite = power * self.number(LN_2 as f32) + Self::from_integer(rest, rest.other(-30));
        let positive = self.size().if_less(INFINITY, finite.0, self.0);
        Self(self.size().if_equal(0, INFINITY | SIGN, self.0.if_less(0, NAN, positive)))
    }

    /// The sine or the cosine of this number's size.
    fn on_circle(self, part: Opcode) -> Self {
        // For each power of two, the turns that it makes besides whole ones, in two words.
        let turns = ANGLE_POWERS.map(|power| {
            let (sine, cosine) = libm::sincos(libm::ldexp(1.0, power));
            libm::ldexp(libm::atan2(sine, cosine) / TAU, 32)
        });
        let whole = turns.clone().map(|turns| turns.floor() as i64 as i32).collect();
        let rest = turns.map(|turns| fixed(turns - turns.floor(), 30)).collect();
        let (mantissa, exponent) = unpack(self.size());
        let place = exponent - (BIAS + ANGLE_POWERS.start);
        let entry = place.max(0).min(ANGLE_POWERS.len() as i32 - 1);
        let angle = mantissa * entry.look_up(whole) + mantissa.scaled(entry.look_up(rest), 30);
        let result = Self::from_integer(place.if_less(0, 0, angle).unary(part), angle.other(-30));
        Self(place.if_less(ANGLE_POWERS.len() as i32, result.0, NAN))
    }

    fn erf(self) -> Self {
        // Taylor's series about each sixteenth up to 4, beyond which the result rounds to 1.
        let term = |order: usize| {
            let about = |x: f64| {
                let slope = FRAC_2_SQRT_PI * libm::exp(-x * x);
                [libm::erf(x), slope, -x * slope, (2.0 * x * x - 1.0) * slope / 3.0][order]
            };
            (0..=64).map(|entry| fixed(about(f64::from(entry) / 16.0), 30)).collect()
        };
        let x = Self(self.size()).to_integer(self.0.other(28)).min(4 << 28);
        let entry = x.scaled(1, 24);
        let (rest, mut sum) = (x - (entry << 24), entry.look_up(term(3)));
        for order in (0..3).rev() {
            sum = sum.scaled(rest, 28) + entry.look_up(term(order));
        }
        let far = Self::from_integer(sum, sum.other(-30)).0 | self.sign();
        let near = self * self.number(FRAC_2_SQRT_PI as f32);
        let size = self.size().if_less(self.number(1.0 / 512.0).0, near.0, far);
        Self(self.size().if_less(INFINITY + 1, size, NAN))
    }

    fn fixed_power(self, power: f32) -> Self {
        match power {
            0.5 => self.sqrt(),
            1.0 => self,
            2.0 | 3.0 | 4.0 => self.fixed_power(power - 1.0) * self,
            -0.5 | -1.0 | -2.0 => self.number(1.0) / self.fixed_power(-power),
            _ => self.power(self.number(power)),
        }
    }

    pub(super) fn power(self, exponent: Self) -> Self {
        let is_whole = |x: Self| -> Word<'a> { x.with(Binary::Equal, x.round(Round::Down)).0 };
        let size = (Self(self.size()).log() * exponent).exp();
        // A small whole power is a product of squares, which is exact wherever it can be.
        let count = Self(exponent.size()).to_integer(self.0.other(0));
        let (mut product, mut square) = (self.number(1.0), Self(self.size()));
        for bit in 0..WHOLE_POWER_BITS {
            product = Self((count & (1 << bit)).if_equal(0, product.0, (product * square).0));
            square = square * square;
        }
        let product = exponent.0.if_less(0, (self.number(1.0) / product).0, product.0);
        let of_whole = count.if_less(1 << WHOLE_POWER_BITS, product, size.0);
        let size = is_whole(exponent).if_equal(0, size.0, of_whole);
        let signed = is_whole(exponent * self.number(0.5)).if_equal(0, size | SIGN, size);
        let of_negative = is_whole(exponent).if_equal(0, NAN, signed);
        Self(exponent.size().if_equal(
            0,
            self.number(1.0).0,
            self.key().if_less(0, of_negative, size),
        ))
    }
}
