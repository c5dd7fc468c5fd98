//! Activations and elementwise arithmetic.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI, PI};

use super::{builder::Builder, call::Call};
use crate::{
    error::{Checked, require},
    graph::{Binary, Id, Round},
    onnx::element_type,
    tensor::{DType, Tensor},
};

pub(super) fn chain(b: &mut Builder, call: &Call, operator: Binary) -> Checked<Id> {
    let inputs = call.all_inputs()?;
    inputs[1..].iter().try_fold(inputs[0], |result, &next| b.binary(operator, result, next))
}

pub(super) fn mean(b: &mut Builder, call: &Call) -> Checked<Id> {
    let sum = chain(b, call, Binary::Add)?;
    b.with(Binary::Div, sum, call.inputs.len() as f64)
}

pub(super) fn cast(b: &mut Builder, call: &Call) -> Checked<Id> {
    b.cast(call.input(0)?, element_type(call.required("to")?.int)?)
}

pub(super) fn at_least(b: &mut Builder, x: Id, y: Id) -> Checked<Id> {
    let less = b.binary(Binary::Less, x, y)?;
    b.not(less)
}

pub(super) fn differ(b: &mut Builder, x: Id, y: Id) -> Checked<Id> {
    let equal = b.binary(Binary::Equal, x, y)?;
    b.not(equal)
}

pub(super) fn abs(b: &mut Builder, x: Id) -> Checked<Id> {
    if b.dtype(x).is_float() {
        return b.curve(x, f64::abs);
    }
    let (negative, negated) = (b.with(Binary::Less, x, 0.0)?, b.with(Binary::Mul, x, -1.0)?);
    b.select(negative, negated, x)
}

pub(super) fn sign(b: &mut Builder, call: &Call) -> Checked<Id> {
    let x = call.input(0)?;
    if b.dtype(x).is_float() {
        return b.curve(x, |x| if x == 0.0 { 0.0 } else { x.signum() });
    }
    let lowest = (*b.dtype(x).range().start()).max(-1);
    let capped = b.with(Binary::Min, x, 1.0)?;
    b.with(Binary::Max, capped, lowest as f64)
}

pub(super) fn clip(b: &mut Builder, call: &Call) -> Checked<Id> {
    let mut x = call.input(0)?;
    for (index, name, operator) in [(1, "min", Binary::Max), (2, "max", Binary::Min)] {
        if let Some(limit) = call.optional(index) {
            x = b.binary(operator, x, limit)?;
        } else if let Some(limit) = call.attribute(name) {
            x = b.with(operator, x, limit.float.into())?;
        }
    }
    Ok(x)
}

pub(super) fn modulo(b: &mut Builder, call: &Call) -> Checked<Id> {
    let (x, divisor) = (call.input(0)?, call.input(1)?);
    let quotient = b.binary(Binary::Div, x, divisor)?;
    let quotient = b.round(quotient, Round::TowardZero)?;
    let whole = b.binary(Binary::Mul, quotient, divisor)?;
    let rest = b.binary(Binary::Sub, x, whole)?;
    if call.flag("fmod") {
        return Ok(rest);
    }
    // Without `fmod` the result takes the divisor's sign.
    let signs = [b.with(Binary::Less, rest, 0.0)?, b.with(Binary::Less, divisor, 0.0)?];
    let (agree, exact) = (b.binary(Binary::Equal, signs[0], signs[1])?, b.not(rest)?);
    let (keep, shifted) =
        (b.binary(Binary::Max, agree, exact)?, b.binary(Binary::Add, rest, divisor)?);
    b.select(keep, rest, shifted)
}

pub(super) fn pow(b: &mut Builder, call: &Call) -> Checked<Id> {
    let (base, exponent) = (call.input(0)?, call.input(1)?);
    if !b.dtype(base).is_float() {
        let exponent = b.known(exponent, "exponent")?;
        return integer_power(b, base, &exponent);
    }
    if b.len(exponent) == 1
        && b.rank(exponent) <= b.rank(base)
        && let Some(power) = b.try_known(exponent).and_then(|exponent| exponent.only())
    {
        return b.curve(base, move |x| if power == 2.0 { x * x } else { libm::pow(x, power) });
    }
    // x^y = exp(y ln |x|), times cos(pi y) where x is negative. 0^y is 0, or 1 if y is 0.
    let exponent = b.cast(exponent, b.dtype(base))?;
    let logarithm = b.curve(base, |x| if x == 0.0 { 0.0 } else { libm::log(x.abs()) })?;
    let product = b.binary(Binary::Mul, logarithm, exponent)?;
    let magnitude = b.curve(product, libm::exp)?;
    let parity = b.curve(exponent, |y| libm::cos(PI * y))?;
    let (negative, one) = (b.with(Binary::Less, base, 0.0)?, b.number(base, 1.0));
    let sign = b.select(negative, parity, one)?;
    let power = b.binary(Binary::Mul, magnitude, sign)?;
    let (is_zero, power_of_zero) = (b.not(base)?, b.not(exponent)?);
    let power_of_zero = b.cast(power_of_zero, b.dtype(base))?;
    b.select(is_zero, power_of_zero, power)
}

/// Squares and multiplies, one bit of the exponent at a time.
fn integer_power(b: &mut Builder, base: Id, exponent: &Tensor) -> Checked<Id> {
    let is_small = |power: &f32| power.fract() == 0.0 && (0.0..64.0).contains(power);
    require!(exponent.floats().iter().all(is_small), "an integer's exponent must be 0 to 63");
    let powers = exponent.ints();
    let bits = powers.iter().max().map_or(0, |most| (most | 1).ilog2());
    let one = b.number(base, 1.0);
    let (mut result, mut square) = (one, base);
    for bit in 0..=bits {
        let chosen = powers.iter().map(|power| power >> bit & 1).collect();
        let chosen = b.constant(Tensor::integer(DType::Bool, &exponent.shape, chosen));
        let factor = b.select(chosen, square, one)?;
        result = b.binary(Binary::Mul, result, factor)?;
        square = b.binary(Binary::Mul, square, square)?;
    }
    Ok(result)
}

pub(super) fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + libm::exp(-x))
}

pub(super) fn softplus(x: f64) -> f64 {
    x.max(0.0) + libm::log1p(libm::exp(-x.abs()))
}

pub(super) fn celu(b: &mut Builder, call: &Call) -> Checked<Id> {
    let alpha = call.float("alpha", 1.0);
    b.curve(call.input(0)?, move |x| x.max(0.0) + (alpha * libm::expm1(x / alpha)).min(0.0))
}

pub(super) fn elu(b: &mut Builder, call: &Call) -> Checked<Id> {
    let alpha = call.float("alpha", 1.0);
    b.curve(call.input(0)?, move |x| if x < 0.0 { alpha * libm::expm1(x) } else { x })
}

pub(super) fn selu(b: &mut Builder, call: &Call) -> Checked<Id> {
    let (alpha, gamma) = (call.float("alpha", 1.673_263_2), call.float("gamma", 1.050_701));
    b.curve(call.input(0)?, move |x| gamma * if x < 0.0 { alpha * libm::expm1(x) } else { x })
}

pub(super) fn gelu(b: &mut Builder, call: &Call) -> Checked<Id> {
    let step: fn(f64) -> f64 = match call.text("approximate", "none") {
        "none" => |x| libm::erf(x * FRAC_1_SQRT_2),
        "tanh" => |x| libm::tanh(FRAC_2_PI.sqrt() * (x + 0.044715 * x * x * x)),
        other => return Err(format!("its `approximate` is `{other}`, not `none` or `tanh`")),
    };
    b.curve(call.input(0)?, move |x| 0.5 * x * (1.0 + step(x)))
}

pub(super) fn hard_sigmoid(b: &mut Builder, call: &Call) -> Checked<Id> {
    let (alpha, beta) = (call.float("alpha", 0.2), call.float("beta", 0.5));
    b.curve(call.input(0)?, move |x| (alpha * x + beta).clamp(0.0, 1.0))
}

pub(super) fn leaky_relu(b: &mut Builder, call: &Call) -> Checked<Id> {
    let alpha = call.float("alpha", 0.01);
    b.curve(call.input(0)?, move |x| if x < 0.0 { alpha * x } else { x })
}

pub(super) fn swish(b: &mut Builder, call: &Call) -> Checked<Id> {
    let alpha = call.float("alpha", 1.0);
    b.curve(call.input(0)?, move |x| x * sigmoid(alpha * x))
}

pub(super) fn thresholded_relu(b: &mut Builder, call: &Call) -> Checked<Id> {
    let (x, alpha) = (call.input(0)?, call.float("alpha", 1.0));
    let (alpha, zero) = (b.number(x, alpha), b.number(x, 0.0));
    let above = b.binary(Binary::Less, alpha, x)?;
    b.select(above, x, zero)
}

pub(super) fn prelu(b: &mut Builder, call: &Call) -> Checked<Id> {
    let x = call.input(0)?;
    let negative = b.with(Binary::Less, x, 0.0)?;
    let sloped = b.binary(Binary::Mul, x, call.input(1)?)?;
    b.select(negative, sloped, x)
}
