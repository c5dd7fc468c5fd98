//! Functions of one real number, as formulas.
//!
//! The host evaluates a formula for the float run and to fill a table. A chip evaluates it in
//! floating point where it has no table that is accurate enough.

use std::{ops, rc::Rc};

use crate::graph::Binary;

/// The elements that the host takes through a formula at once.
const CHUNK: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Function {
    Abs,
    Atan,
    Cos,
    Erf,
    Exp,
    Expm1,
    Log,
    Log1p,
    Sin,
    Sqrt,
    Tanh,
}

impl Function {
    fn on_host(self) -> fn(f64) -> f64 {
        match self {
            Self::Abs => f64::abs,
            Self::Atan => libm::atan,
            Self::Cos => libm::cos,
            Self::Erf => libm::erf,
            Self::Exp => libm::exp,
            Self::Expm1 => libm::expm1,
            Self::Log => libm::log,
            Self::Log1p => libm::log1p,
            Self::Sin => libm::sin,
            Self::Sqrt => f64::sqrt,
            Self::Tanh => libm::tanh,
        }
    }
}

#[derive(Debug)]
pub enum Formula {
    Argument,
    Number(f32),
    Apply(Function, Curve),
    Binary(Binary, Curve, Curve),
    /// The third if the first is less than the second, and otherwise the fourth.
    IfLess([Curve; 4]),
    /// The second, with the first's result as its argument.
    Then(Curve, Curve),
}

/// A function of one real number. Operators on curves build larger ones.
#[derive(Clone, Debug)]
pub struct Curve(pub Rc<Formula>);

impl From<f64> for Curve {
    fn from(number: f64) -> Self {
        Self(Rc::new(Formula::Number(number as f32)))
    }
}

impl From<&Curve> for Curve {
    fn from(curve: &Curve) -> Self {
        curve.clone()
    }
}

macro_rules! operators {
    ($($name:ident $method:ident),*) => {$(
        impl<T: Into<Curve>> ops::$name<T> for &Curve {
            type Output = Curve;
            fn $method(self, other: T) -> Curve {
                self.with(Binary::$name, other)
            }
        }
        impl<T: Into<Curve>> ops::$name<T> for Curve {
            type Output = Curve;
            fn $method(self, other: T) -> Curve {
                self.with(Binary::$name, other)
            }
        }
        impl ops::$name<Curve> for f64 {
            type Output = Curve;
            fn $method(self, other: Curve) -> Curve {
                Curve::from(self).with(Binary::$name, other)
            }
        }
    )*};
}
operators!(Add add, Sub sub, Mul mul, Div div);

impl Curve {
    /// The curve that `write` makes of its argument.
    pub fn of(write: impl FnOnce(&Self) -> Self) -> Self {
        write(&Self(Rc::new(Formula::Argument)))
    }

    pub fn apply(&self, function: Function) -> Self {
        Self(Rc::new(Formula::Apply(function, self.clone())))
    }

    pub fn with(&self, operator: Binary, other: impl Into<Self>) -> Self {
        Self(Rc::new(Formula::Binary(operator, self.clone(), other.into())))
    }

    pub fn min(&self, limit: f64) -> Self {
        if limit == f64::INFINITY { self.clone() } else { self.with(Binary::Min, limit) }
    }

    pub fn max(&self, limit: f64) -> Self {
        if limit == f64::NEG_INFINITY { self.clone() } else { self.with(Binary::Max, limit) }
    }

    pub fn if_less(
        &self,
        other: impl Into<Self>,
        yes: impl Into<Self>,
        no: impl Into<Self>,
    ) -> Self {
        Self(Rc::new(Formula::IfLess([self.clone(), other.into(), yes.into(), no.into()])))
    }

    /// `next` of this curve's result, which is worked out only once.
    pub fn then(&self, next: Self) -> Self {
        Self(Rc::new(Formula::Then(self.clone(), next)))
    }

    /// The polynomial in this curve with those coefficients, the constant first.
    pub fn polynomial(&self, coefficients: &[f64]) -> Self {
        self.then(Self::of(|x| {
            let terms = coefficients.iter().rev().map(|&coefficient| Self::from(coefficient));
            terms.reduce(|sum, coefficient| sum * x + coefficient).unwrap_or(0.0.into())
        }))
    }

    /// Roughly how many additions would cost as much in software floating point.
    pub fn size(&self) -> usize {
        match &*self.0 {
            Formula::Argument | Formula::Number(_) => 0,
            Formula::Apply(Function::Abs, x) => x.size(),
            Formula::Apply(Function::Sqrt | Function::Exp | Function::Erf, x) => 2 + x.size(),
            Formula::Apply(_, x) => 12 + x.size(),
            Formula::Binary(_, a, b) => 1 + a.size() + b.size(),
            Formula::IfLess(parts) => parts.iter().map(Self::size).sum(),
            Formula::Then(first, second) => first.size() + second.size(),
        }
    }

    /// The values at `arguments`, with each step rounded to `f32` as in a runtime.
    pub fn values(&self, arguments: &[f32]) -> Vec<f32> {
        let mut values = Vec::with_capacity(arguments.len());
        for chunk in arguments.chunks(CHUNK) {
            let wide: Vec<f64> = chunk.iter().map(|&x| x.into()).collect();
            values.extend(self.evaluate(&wide, true).into_iter().map(|value| value as f32));
        }
        values
    }

    /// The slopes at `arguments`, each taken over a short stretch on the side away from zero.
    pub fn slopes(&self, arguments: &[f32]) -> Vec<f32> {
        let step =
            |x: f64| (x.abs() * 1e-8).max(1e-9_f64.min(x.abs() * 1e-3)).max(1e-14).copysign(x);
        let mut slopes = Vec::with_capacity(arguments.len());
        for chunk in arguments.chunks(CHUNK) {
            let here: Vec<f64> = chunk.iter().map(|&x| x.into()).collect();
            let beyond: Vec<f64> = here.iter().map(|&x| x + step(x)).collect();
            let ends = self.evaluate(&here, false).into_iter().zip(self.evaluate(&beyond, false));
            slopes.extend(ends.zip(here).map(|((start, end), x)| ((end - start) / step(x)) as f32));
        }
        slopes
    }

    /// The values at `arguments`. If `rounds`, each step is rounded to `f32`.
    pub fn evaluate(&self, arguments: &[f64], rounds: bool) -> Vec<f64> {
        let part = |curve: &Self| curve.evaluate(arguments, rounds);
        let mut values: Vec<f64> = match &*self.0 {
            Formula::Argument => return arguments.to_vec(),
            &Formula::Number(number) => return vec![number.into(); arguments.len()],
            Formula::Then(first, second) => return second.evaluate(&part(first), rounds),
            Formula::Apply(Function::Erf, x) if rounds => {
                let mut values = part(x);
                crate::erf::rounded(&mut values);
                return values;
            }
            Formula::Apply(function, x) => part(x).into_iter().map(function.on_host()).collect(),
            Formula::Binary(operator, a, b) => {
                let pairs = part(a).into_iter().zip(part(b));
                // A loop for each common operator is vectorised.
                match operator {
                    Binary::Add => pairs.map(|(a, b)| a + b).collect(),
                    Binary::Mul => pairs.map(|(a, b)| a * b).collect(),
                    Binary::Div => pairs.map(|(a, b)| a / b).collect(),
                    _ => pairs.map(|(a, b)| operator.on_reals(a, b)).collect(),
                }
            }
            Formula::IfLess(parts) => {
                let [a, b, yes, no] = parts.each_ref().map(part);
                (0..a.len()).map(|at| if a[at] < b[at] { yes[at] } else { no[at] }).collect()
            }
        };
        if rounds {
            values.iter_mut().for_each(|value| *value = (*value as f32).into());
        }
        values
    }
}

/// Functions as formulas in the exponential, the logarithm and the root, for chips that have only those.
pub mod spelled {
    use super::{Curve, Function};

    /// `small` where `x` is within `reach` of zero, at which `large` would cancel.
    fn near_zero(x: &Curve, reach: f64, small: Curve, large: Curve) -> Curve {
        x.apply(Function::Abs).if_less(reach, small, large)
    }

    pub fn expm1(x: &Curve) -> Curve {
        let series = x.polynomial(&[1.0, 1.0 / 2.0, 1.0 / 6.0, 1.0 / 24.0, 1.0 / 120.0]);
        near_zero(x, 0.125, series * x, x.apply(Function::Exp) - 1.0)
    }

    pub fn log1p(x: &Curve) -> Curve {
        let series = x.polynomial(&[1.0, -1.0 / 2.0, 1.0 / 3.0, -1.0 / 4.0, 1.0 / 5.0]);
        near_zero(x, 0.05, series * x, (x + 1.0).apply(Function::Log))
    }

    pub fn tanh(x: &Curve) -> Curve {
        let series = (x * x).polynomial(&[1.0, -1.0 / 3.0, 2.0 / 15.0]);
        near_zero(x, 0.125, series * x, 1.0 - 2.0 / ((x + x).apply(Function::Exp) + 1.0))
    }

    /// Halves the angle three times, after which a short series does.
    pub fn atan(x: &Curve) -> Curve {
        let halve = Curve::of(|x| x / ((x * x + 1.0).apply(Function::Sqrt) + 1.0));
        let series =
            Curve::of(|x| (x * x).polynomial(&[8.0, -8.0 / 3.0, 8.0 / 5.0, -8.0 / 7.0]) * x);
        x.max(-1e18).min(1e18).then(halve.clone()).then(halve.clone()).then(halve).then(series)
    }
}
