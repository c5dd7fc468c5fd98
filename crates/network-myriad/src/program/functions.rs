//! The graph's elementwise functions, in the arithmetic that a SHAVE has. The elementary functions
//! are good to a few parts in a million.

use std::f64::consts::{FRAC_2_SQRT_PI, LN_2, LOG2_E, TAU};

use corefield_graph::{
    curve::{Curve, Formula, Function, spelled},
    graph::{Binary, Clamp, Round},
    tensor::DType,
};

use super::{Kind, Opcode, Operand, Term};

const SIGN: i32 = i32::MIN;
const INFINITY: i32 = f32::INFINITY.to_bits() as i32;
const FRACTION_BITS: u32 = 23;
/// From here on every `f32` is a whole number.
const ALL_WHOLE: f32 = (1 << FRACTION_BITS) as f32;
/// Keeps the upper 12 of a number's 24 bits. A product of two such numbers is exact.
const UPPER_HALF: i32 = -1 << 12;
/// Whole powers under 2 to this are taken by squaring.
const WHOLE_POWER_BITS: u32 = 6;

/// `number` as a sum of parts with 12 bits each.
fn parts<const COUNT: usize>(mut number: f64) -> [f32; COUNT] {
    [(); COUNT].map(|()| {
        let part = f32::from_bits((number as f32).to_bits() & UPPER_HALF as u32);
        number -= f64::from(part);
        part
    })
}

/// `1 / n!`.
fn inverse_factorial(n: u32) -> f64 {
    (1..=n).map(f64::from).product::<f64>().recip()
}

impl<'a> Term<'a> {
    pub fn abs(self) -> Self {
        self & !SIGN
    }

    fn bits(self) -> Self {
        self.read_as(Kind::Integer)
    }

    fn if_nan(self, yes: impl Operand<'a>, no: impl Operand<'a>) -> Self {
        self.abs().bits().if_less(INFINITY + 1, no, yes)
    }

    /// NaN equals nothing.
    pub fn if_equal(self, other: Self, yes: impl Operand<'a>, no: impl Operand<'a>) -> Self {
        let (mut yes, no) = (yes.term(self.writer), no.term(self.writer));
        if self.kind == Kind::Real {
            yes = self.if_nan(no, other.if_nan(no, yes));
        }
        self.if_less(other, no, other.if_less(self, no, yes))
    }

    pub fn if_zero(self, yes: impl Operand<'a>, no: impl Operand<'a>) -> Self {
        match self.kind {
            Kind::Real => self.abs().bits().if_less(1, yes, no),
            Kind::Integer => self.if_equal(self.writer.integer(0), yes, no),
        }
    }

    pub fn clamp(self, Clamp { low, high }: Clamp) -> Self {
        let raised = if low > f64::NEG_INFINITY { self.at_least(low as f32) } else { self };
        if high < f64::INFINITY { raised.at_most(high as f32) } else { raised }
    }

    /// An integer as a narrower type holds it.
    pub fn wrap(self, dtype: DType) -> Self {
        let (low, high) = dtype.range().into_inner();
        match 32 - (high - low + 1).ilog2() {
            0 => self,
            _ if low == 0 => self & high as i32,
            spare => self.unary(Opcode::ShiftLeft(spare)).unary(Opcode::ShiftRight(spare)),
        }
    }

    pub fn round(self, direction: Round) -> Self {
        let (size, sign) = (self.abs(), self & SIGN);
        let nearest = size.if_less(ALL_WHOLE, size + ALL_WHOLE - ALL_WHOLE, size);
        if direction == Round::TowardZero {
            return size.if_less(nearest, nearest - 1.0, nearest) | sign;
        }
        let nearest = nearest | sign;
        match direction {
            Round::Down => self.if_less(nearest, nearest - 1.0, nearest),
            Round::Up => nearest.if_less(self, nearest + 1.0, nearest) | sign,
            _ => nearest,
        }
    }

    /// An integer that orders as this number does, with NaN above all.
    pub fn order_key(self) -> Self {
        let size = self.abs().bits();
        let signed = self.if_less(0.0, self.writer.integer(0) - size, size);
        self.if_nan(f32::NAN.abs().to_bits() as i32, signed)
    }

    /// A comparison gives 0 or 1, of the same kind as its operands. Integers cannot be divided.
    pub fn with(self, operator: Binary, other: Self) -> Self {
        let [no, yes] = [0_u8, 1].map(|truth| match self.kind {
            Kind::Real => self.writer.real(truth.into()),
            Kind::Integer => self.writer.integer(truth.into()),
        });
        let is_number = |term: Self| {
            term.kind == Kind::Integer
                || term.constant().is_some_and(|bits| bits & !SIGN <= INFINITY)
        };
        let keeping_nan =
            |result| if is_number(other) { result } else { other.if_nan(other, result) };
        match operator {
            Binary::Add => self + other,
            Binary::Sub => self - other,
            Binary::Mul => self * other,
            Binary::Div => self / other,
            Binary::Min => keeping_nan(self.at_most(other)),
            Binary::Max => keeping_nan(self.at_least(other)),
            Binary::Equal => self.if_equal(other, yes, no),
            Binary::Less => self.if_less(other, yes, no),
            Binary::Rem => self - (self / other).round(Round::TowardZero) * other,
            Binary::Pow => match other.constant() {
                Some(bits) => self.fixed_power(f32::from_bits(bits as u32)),
                None => self.power(other),
            },
            Binary::And => self & other,
            Binary::Or => self | other,
            Binary::Xor => self ^ other,
        }
    }

    pub fn curve(self, curve: &Curve) -> Self {
        match &*curve.0 {
            Formula::Argument => self,
            &Formula::Number(number) => self.writer.real(number),
            Formula::Apply(function, x) => self.curve(x).apply(*function),
            Formula::Binary(operator, a, b) => self.curve(a).with(*operator, self.curve(b)),
            Formula::IfLess(parts) => {
                let [a, b, yes, no] = parts.each_ref().map(|part| self.curve(part));
                a.if_less(b, yes, no)
            }
            Formula::Then(first, second) => self.curve(first).curve(second),
        }
    }

    fn apply(self, function: Function) -> Self {
        match function {
            Function::Abs => self.abs(),
            Function::Sqrt => self.sqrt(),
            Function::Exp => self.exp(),
            Function::Log => self.log(),
            Function::Erf => self.erf(),
            Function::Sin => self.turns().sine_of_turns(),
            Function::Cos => (self.writer.real(0.25) - self.turns().abs()).sine_of_turns(),
            Function::Atan => self.curve(&Curve::of(spelled::atan)),
            Function::Expm1 => self.curve(&Curve::of(spelled::expm1)),
            Function::Log1p => self.curve(&Curve::of(spelled::log1p)),
            Function::Tanh => self.curve(&Curve::of(spelled::tanh)),
        }
    }

    /// The constant term comes first.
    fn polynomial(self, coefficients: impl DoubleEndedIterator<Item = f64>) -> Self {
        let mut coefficients = coefficients.rev().map(|coefficient| coefficient as f32);
        let highest = self.writer.real(coefficients.next().unwrap_or(0.0));
        coefficients.fold(highest, |sum, coefficient| sum * self + coefficient)
    }

    pub fn exp(self) -> Self {
        // These limits lie just beyond both ends of the range.
        let x = self.at_least(-105.0).at_most(89.0);
        let power = (x * LOG2_E as f32).convert(Kind::Integer);
        let (whole, [upper]) = (power.convert(Kind::Real), parts(LN_2));
        let rest = x - whole * upper - whole * (LN_2 - f64::from(upper)) as f32;
        // The power of two is applied in halves, since it need not itself be a normal number.
        let half = power.unary(Opcode::ShiftRight(1));
        let two_to = |power: Self| (power + 127).unary(Opcode::ShiftLeft(FRACTION_BITS));
        rest.polynomial((0..=7).map(inverse_factorial)) * two_to(half) * two_to(power - half)
    }

    fn log(self) -> Self {
        let normal = self.if_less(f32::MIN_POSITIVE, self * ALL_WHOLE, self).bits();
        // A mantissa near 1 keeps the result's two terms from cancelling.
        let least = std::f32::consts::FRAC_1_SQRT_2.to_bits() as i32;
        let power = (normal - least).unary(Opcode::ShiftRight(FRACTION_BITS));
        let mantissa = (normal - power.unary(Opcode::ShiftLeft(FRACTION_BITS))).read_as(Kind::Real);
        let power = power - self.if_less(f32::MIN_POSITIVE, FRACTION_BITS as i32, 0);
        let ratio = (mantissa - 1.0) / (mantissa + 1.0);
        let series = (ratio * ratio).polynomial((0..5).map(|n| 2.0 / f64::from(2 * n + 1)));
        let finite = series * ratio + power.convert(Kind::Real) * LN_2 as f32;
        let any = self.if_less(0.0, f32::NAN, self.if_zero(f32::NEG_INFINITY, finite));
        self.if_less(f32::INFINITY, any, self)
    }

    /// An angle in turns, from -1/2 to 1/2. Every product here is exact, and so is dropping its
    /// whole turns, which keeps angles of up to about 2^30 radians accurate.
    fn turns(self) -> Self {
        let fraction = |x: Self| x - x.round(Round::Nearest);
        let upper = self & UPPER_HALF;
        let (lower, mut sum) = (self - upper, self.writer.real(0.0));
        for part in parts::<5>(TAU.recip()).into_iter().rev() {
            sum = sum + fraction(lower * part) + fraction(upper * part);
        }
        fraction(sum)
    }

    /// The sine of an angle of at most half a turn.
    fn sine_of_turns(self) -> Self {
        let size = self.abs();
        let angle = (size.at_most(self.writer.real(0.5) - size) * TAU as f32) | (self & SIGN);
        let term = |n: u32| (-1.0_f64).powi(n as i32) * inverse_factorial(2 * n + 1);
        (angle * angle).polynomial((0..7).map(term)) * angle
    }

    /// Taylor's series below 1, and above it formula 7.1.26 of Abramowitz and Stegun.
    fn erf(self) -> Self {
        const FAR: [f64; 6] =
            [0.0, 0.254829592, -0.284496736, 1.421413741, -1.453152027, 1.061405429];
        let (size, square, one) = (self.abs(), self * self, self.writer.real(1.0));
        let term = |n: u32| {
            FRAC_2_SQRT_PI * (-1.0_f64).powi(n as i32) * inverse_factorial(n) / f64::from(2 * n + 1)
        };
        let near = square.polynomial((0..10).map(term)) * self;
        let tail = (one / (size * 0.3275911 + 1.0)).polynomial(FAR.into_iter());
        size.if_less(1.0, near, (one - tail * (square ^ SIGN).exp()) | (self & SIGN))
    }

    fn fixed_power(self, power: f32) -> Self {
        match power {
            0.5 => self.sqrt(),
            0.75 => {
                let root = self.sqrt();
                root * root.sqrt()
            }
            1.0 => self,
            2.0 | 3.0 | 4.0 => self.fixed_power(power - 1.0) * self,
            -0.5 | -0.75 | -1.0 | -2.0 => self.writer.real(1.0) / self.fixed_power(-power),
            _ => self.power(self.writer.real(power)),
        }
    }

    fn power(self, exponent: Self) -> Self {
        let if_whole =
            |x: Self, yes: Self, no: Self| (x - x.round(Round::Nearest)).if_zero(yes, no);
        let one = self.writer.real(1.0);
        let by_logarithm = (self.abs().log() * exponent).exp();
        // A small whole power is a product of squares, which is exact wherever it can be.
        let count = exponent.abs().convert(Kind::Integer);
        let (mut product, mut square) = (one, self.abs());
        for bit in 0..WHOLE_POWER_BITS {
            product = (count & (1 << bit)).if_less(1, product, product * square);
            square = square * square;
        }
        let product = exponent.if_less(0.0, one / product, product);
        let of_whole = count.if_less(1 << WHOLE_POWER_BITS, product, by_logarithm);
        let signed = if_whole(exponent * 0.5, of_whole, of_whole | (self & SIGN));
        let of_negative = self.if_less(f32::MIN, by_logarithm, f32::NAN);
        if_whole(exponent, signed, self.if_less(0.0, of_negative, by_logarithm))
    }
}
