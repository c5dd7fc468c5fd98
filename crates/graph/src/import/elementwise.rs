//! Activations and elementwise arithmetic.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI, LN_2};

use half::f16;

use super::{builder::Builder, call::Call};
use crate::{
    curve::{Curve, Function},
    error::{Checked, require},
    graph::{Binary, Id},
    onnx::{BFLOAT16, element_type},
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
    let (x, code) = (call.input(0)?, call.required("to")?.int);
    if code == i64::from(BFLOAT16) {
        let x = b.cast(x, DType::F32)?;
        // The split would overflow on the greatest numbers, which are masks.
        return b.curve(x, |x| x.apply(Function::Abs).if_less(1e33, leading_bits(x, 8), x));
    }
    convert(b, x, element_type(code)?)
}

/// `x` as `dtype`. A `float16` is held as a `float32`, so its rounding is written out.
pub(super) fn convert(b: &mut Builder, x: Id, dtype: DType) -> Checked<Id> {
    let is_quantised = b.graph.constant(x).is_some_and(Tensor::is_quantised);
    let is_held = matches!(b.dtype(x), DType::F16 | DType::Bool | DType::I8 | DType::U8);
    if dtype != DType::F16 || is_held || is_quantised {
        return b.cast(x, dtype);
    }
    let x = b.cast(x, DType::F32)?;
    let rounded = b.curve(x, |x| {
        // Subnormal halves have the steps of floats between 0.5 and 1.
        let (size, subnormal) = (x.apply(Function::Abs), x + 0.75 - 0.75);
        let normal = size.if_less(65520.0, leading_bits(x, 11), x * f64::INFINITY);
        size.if_less(f64::from(f16::MIN_POSITIVE), subnormal, normal)
    })?;
    b.cast(rounded, dtype)
}

/// A `float32` rounded to that many significant bits, by Veltkamp's split.
fn leading_bits(x: &Curve, bits: i32) -> Curve {
    let raised = x * f64::from((1 << (24 - bits)) + 1);
    x - &raised + raised
}

pub(super) fn at_least(b: &mut Builder, x: Id, y: Id) -> Checked<Id> {
    if b.dtype(x).is_float() {
        // NaN is not less than a number, and not at least that number either.
        let (greater, equal) = (b.binary(Binary::Less, y, x)?, b.binary(Binary::Equal, x, y)?);
        return b.binary(Binary::Max, greater, equal);
    }
    let less = b.binary(Binary::Less, x, y)?;
    b.not(less)
}

pub(super) fn differ(b: &mut Builder, x: Id, y: Id) -> Checked<Id> {
    let equal = b.binary(Binary::Equal, x, y)?;
    b.not(equal)
}

pub(super) fn is_infinite(b: &mut Builder, call: &Call) -> Checked<Id> {
    let x = b.real(call.input(0)?)?;
    let mut found = b.filled(DType::Bool, &b.shape(x), 0.0)?;
    for (name, end) in [("detect_negative", f64::NEG_INFINITY), ("detect_positive", f64::INFINITY)]
    {
        if call.int(name, 1) != 0 {
            let is_end = b.with(Binary::Equal, x, end)?;
            found = b.binary(Binary::Max, found, is_end)?;
        }
    }
    Ok(found)
}

pub(super) fn abs(b: &mut Builder, x: Id) -> Checked<Id> {
    if b.dtype(x).is_float() {
        return b.curve(x, |x| x.apply(Function::Abs));
    }
    let (negative, negated) = (b.with(Binary::Less, x, 0.0)?, b.with(Binary::Mul, x, -1.0)?);
    b.select(negative, negated, x)
}

pub(super) fn sign(b: &mut Builder, call: &Call) -> Checked<Id> {
    let x = call.input(0)?;
    if b.dtype(x).is_float() {
        let [minus, zero, plus] = [-1.0, 0.0, 1.0].map(|number| b.number(x, number));
        let (negative, positive) =
            (b.binary(Binary::Less, x, zero)?, b.binary(Binary::Less, zero, x)?);
        let rest = b.select(positive, plus, zero)?;
        let (signs, is_number) = (b.select(negative, minus, rest)?, b.binary(Binary::Equal, x, x)?);
        return b.select(is_number, signs, x);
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
    let rest = if b.dtype(x).is_float() {
        b.binary(Binary::Rem, x, divisor)?
    } else {
        let quotient = b.binary(Binary::Div, x, divisor)?;
        let whole = b.binary(Binary::Mul, quotient, divisor)?;
        b.binary(Binary::Sub, x, whole)?
    };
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
        let exponent = b.assume(exponent)?;
        return integer_power(b, base, &exponent);
    }
    if b.len(exponent) == 1
        && b.rank(exponent) <= b.rank(base)
        && let Some(power) = b.try_known(exponent).and_then(|exponent| exponent.only())
    {
        return b.curve(base, |x| x.with(Binary::Pow, power));
    }
    let exponent = b.cast(exponent, b.dtype(base))?;
    b.binary(Binary::Pow, base, exponent)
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

pub(super) fn sigmoid(x: &Curve) -> Curve {
    1.0 / ((x * -1.0).apply(Function::Exp) + 1.0)
}

pub(super) fn softplus(x: &Curve) -> Curve {
    x.max(0.0) + (x.apply(Function::Abs) * -1.0).apply(Function::Exp).apply(Function::Log1p)
}

pub(super) fn softsign(x: &Curve) -> Curve {
    x / (x.apply(Function::Abs) + 1.0)
}

/// An activation that a recurrent layer may name, if it needs no parameters.
pub(super) fn activation(name: &str) -> Option<Curve> {
    Some(Curve::of(match name.to_ascii_lowercase().as_str() {
        "relu" => |x: &Curve| x.max(0.0),
        "sigmoid" => sigmoid,
        "softplus" => softplus,
        "softsign" => softsign,
        "tanh" => |x: &Curve| x.apply(Function::Tanh),
        _ => return None,
    }))
}

pub(super) fn arcsine(x: &Curve) -> Curve {
    (x / ((1.0 - x.clone()) * (x + 1.0)).apply(Function::Sqrt)).apply(Function::Atan)
}

pub(super) fn arccosine(x: &Curve) -> Curve {
    ((1.0 - x.clone()) / (x + 1.0)).apply(Function::Sqrt).apply(Function::Atan) * 2.0
}

pub(super) fn area_sine(x: &Curve) -> Curve {
    let of_size = x.apply(Function::Abs).then(Curve::of(|x| {
        let near = (x + x * x / ((x * x + 1.0).apply(Function::Sqrt) + 1.0)).apply(Function::Log1p);
        x.if_less(1e9, near, x.apply(Function::Log) + LN_2)
    }));
    x.if_less(0.0, &of_size * -1.0, &of_size)
}

pub(super) fn area_cosine(x: &Curve) -> Curve {
    let root = (x - 1.0).apply(Function::Sqrt) * (x + 1.0).apply(Function::Sqrt);
    (x - 1.0 + root).apply(Function::Log1p)
}

pub(super) fn celu(b: &mut Builder, call: &Call) -> Checked<Id> {
    let alpha = call.float("alpha", 1.0);
    b.curve(call.input(0)?, |x| x.max(0.0) + ((x / alpha).apply(Function::Expm1) * alpha).min(0.0))
}

fn exponential_unit(x: &Curve, alpha: f64) -> Curve {
    x.if_less(0.0, x.apply(Function::Expm1) * alpha, x)
}

pub(super) fn elu(b: &mut Builder, call: &Call) -> Checked<Id> {
    b.curve(call.input(0)?, |x| exponential_unit(x, call.float("alpha", 1.0)))
}

pub(super) fn selu(b: &mut Builder, call: &Call) -> Checked<Id> {
    let (alpha, gamma) = (call.float("alpha", 1.673_263_2), call.float("gamma", 1.050_701));
    b.curve(call.input(0)?, |x| exponential_unit(x, alpha) * gamma)
}

pub(super) fn gelu(b: &mut Builder, call: &Call) -> Checked<Id> {
    gelu_of(b, call.input(0)?, call.text("approximate", "none"))
}

pub(super) fn gelu_of(b: &mut Builder, x: Id, approximation: &str) -> Checked<Id> {
    let step: fn(&Curve) -> Curve = match approximation {
        "none" => |x| (x * FRAC_1_SQRT_2).apply(Function::Erf),
        "tanh" => |x| ((x * x * x * 0.044715 + x) * FRAC_2_PI.sqrt()).apply(Function::Tanh),
        other => return Err(format!("its `approximate` is `{other}`, not `none` or `tanh`")),
    };
    b.curve(x, |x| x * 0.5 * (step(x) + 1.0))
}

pub(super) fn hard_sigmoid(b: &mut Builder, call: &Call) -> Checked<Id> {
    let (alpha, beta) = (call.float("alpha", 0.2), call.float("beta", 0.5));
    b.curve(call.input(0)?, |x| (x * alpha + beta).max(0.0).min(1.0))
}

pub(super) fn leaky_relu(b: &mut Builder, call: &Call) -> Checked<Id> {
    b.curve(call.input(0)?, |x| x.if_less(0.0, x * call.float("alpha", 0.01), x))
}

pub(super) fn swish(b: &mut Builder, call: &Call) -> Checked<Id> {
    b.curve(call.input(0)?, |x| x * sigmoid(&(x * call.float("alpha", 1.0))))
}

pub(super) fn thresholded_relu(b: &mut Builder, call: &Call) -> Checked<Id> {
    let (x, alpha) = (call.input(0)?, call.float("alpha", 1.0));
    let (alpha, zero) = (b.number(x, alpha), b.number(x, 0.0));
    let above = b.binary(Binary::Less, alpha, x)?;
    b.select(above, x, zero)
}

pub(super) fn prelu(b: &mut Builder, call: &Call) -> Checked<Id> {
    let x = call.input(0)?;
    let (above, below) = (b.with(Binary::Max, x, 0.0)?, b.with(Binary::Min, x, 0.0)?);
    let sloped = b.binary(Binary::Mul, below, call.input(1)?)?;
    b.binary(Binary::Add, above, sloped)
}
