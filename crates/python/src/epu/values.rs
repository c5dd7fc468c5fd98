//! Values and masks in the cores, and their operations.

use std::rc::Rc;

use corefield_epu::{
    self as epu, Element, Rounding, Side,
    kernels::{Reduction, reduce_cores},
};
use pyo3::prelude::*;

use super::{
    session::{Held, Locked},
    with_element,
};
use crate::{
    arguments::{ElementType, Size, choose, python_enum, wrong_kind},
    failure::Outcome,
};

const SIDES: [(&str, Side); 4] =
    [("north", Side::North), ("south", Side::South), ("west", Side::West), ("east", Side::East)];
pub const ROUNDINGS: [(&str, Rounding); 3] =
    [("floor", Rounding::Floor), ("half-up", Rounding::HalfUp), ("half-even", Rounding::HalfEven)];
const REDUCTIONS: [(&str, Reduction); 3] =
    [("sum", Reduction::Sum), ("max", Reduction::Max), ("min", Reduction::Min)];

python_enum! {
    /// An operation on two values. Those up to `Shr` have an assigning form, as `+` has `+=`.
    Operator: Add, Sub, Mul, Div, Rem, And, Or, Xor, Shl, Shr, Min, Max, Saturating, Hypot
}

python_enum! { Unary: Negate, Invert, Abs, Sqrt, Copy }
python_enum! { FixedPoint: Mul, Div, Sqrt, Exp, Ln }
python_enum! { Comparison: Lt, Le, Eq, Ne, Ge, Gt }

/// A value, or the stored integer of a number for all cores.
pub enum Operand<V = Py<Var>> {
    Value(V),
    Number(i32),
}

/// An [`Operand`] under the chip's lock, as the chip's operations take it.
pub type Input = Operand<Rc<epu::Var>>;

impl FromPyObject<'_, '_> for Operand {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        match object.cast::<Var>() {
            Ok(value) => Ok(Self::Value(value.to_owned().unbind())),
            Err(_) => object.extract().map(Self::Number),
        }
    }
}

impl Operand {
    pub fn input(&self, epu: &Locked) -> Outcome<Input> {
        Ok(match self {
            Self::Value(value) => Input::Value(value.get().word(epu)?),
            Self::Number(bits) => Input::Number(*bits),
        })
    }
}

impl<T: Element> epu::Operand<T> for Input {
    fn source(&self) -> epu::Source<'_> {
        match self {
            Self::Value(value) => epu::Var::source(value),
            Self::Number(bits) => bits.source(),
        }
    }
}

/// Every value is kept as 32 bits, as the chip keeps it. Widening shares the register word, until
/// one of the two values is changed.
#[pyclass(frozen, module = "corefield._native")]
pub struct Var(Held<Rc<epu::Var>>, pub ElementType);

#[pymethods]
impl Var {
    fn apply(&self, operator: Operator, other: Operand) -> PyResult<Self> {
        self.map(self.1, |epu, word| {
            let b = other.input(epu)?;
            with_element!(self.1, T => {
                let a = word.retyped::<T>();
                let result = match operator {
                    Operator::Add => a + b,
                    Operator::Sub => a - b,
                    Operator::Mul => a * b,
                    Operator::Div => a / b,
                    Operator::Rem => a % b,
                    Operator::And => a & b,
                    Operator::Or => a | b,
                    Operator::Xor => a ^ b,
                    Operator::Shl => a << b,
                    Operator::Shr => a >> b,
                    Operator::Min => a.min(b),
                    Operator::Max => a.max(b),
                    Operator::Saturating => a.saturating_add(b),
                    Operator::Hypot => a.hypot(b),
                };
                Ok(result.widen())
            })
        })
    }

    fn unary(&self, operation: Unary) -> PyResult<Self> {
        self.map(self.1, |_, word| {
            with_element!(self.1, T => {
                let a = word.retyped::<T>();
                let result = match operation {
                    Unary::Negate => -a,
                    Unary::Invert => !a,
                    Unary::Abs => a.abs(),
                    Unary::Sqrt => a.sqrt(),
                    Unary::Copy => a.clone(),
                };
                Ok(result.widen())
            })
        })
    }

    /// The assigning form of `operator`, or without one a plain assignment.
    fn update(&self, operator: Option<Operator>, other: Operand) -> PyResult<()> {
        self.0.session.execute(|epu| {
            let (b, mut word) = (other.input(epu)?, epu.get_mut(&self.0)?);
            with_element!(self.1, T => {
                let a = Rc::make_mut(&mut word).retyped_mut::<T>();
                match operator {
                    None => a.assign(b),
                    Some(Operator::Add) => *a += b,
                    Some(Operator::Sub) => *a -= b,
                    Some(Operator::Mul) => *a *= b,
                    Some(Operator::Div) => *a /= b,
                    Some(Operator::Rem) => *a %= b,
                    Some(Operator::And) => *a &= b,
                    Some(Operator::Or) => *a |= b,
                    Some(Operator::Xor) => *a ^= b,
                    Some(Operator::Shl) => *a <<= b,
                    Some(Operator::Shr) => *a >>= b,
                    Some(_) => return Err(wrong_kind()),
                }
            });
            Ok(())
        })
    }

    fn compare(&self, comparison: Comparison, other: Operand) -> PyResult<Mask> {
        self.0.session.execute(|epu| {
            let (a, b) = (&*self.word(epu)?, other.input(epu)?);
            Ok(Mask(epu.hold(match comparison {
                Comparison::Lt => a.lt(b),
                Comparison::Le => a.le(b),
                Comparison::Eq => a.eq(b),
                Comparison::Ne => a.ne(b),
                Comparison::Ge => a.ge(b),
                Comparison::Gt => a.gt(b),
            })))
        })
    }

    /// A number in every core, of this value's type.
    fn splat(&self, bits: i32) -> PyResult<Self> {
        self.map(self.1, |epu, _| Ok(epu.splat(bits)))
    }

    /// The result is an `element`, within whose range the limits must lie.
    fn clamp(&self, low: i32, high: i32, element: ElementType) -> PyResult<Self> {
        self.map(element, |_, a| Ok(a.clamp(low, high)))
    }

    /// The same register word, as a value of another type.
    fn share(&self, element: ElementType) -> PyResult<Self> {
        self.0.session.execute(|epu| Ok(Self(epu.hold(self.word(epu)?), element)))
    }

    fn neighbour(&self, side: &str) -> PyResult<Self> {
        self.map(self.1, |_, a| Ok(a.neighbour(choose(side, &SIDES)?)))
    }

    fn shifted(&self, side: &str, hops: Size, fill: i32) -> PyResult<Self> {
        self.map(self.1, |_, a| Ok(a.shifted(choose(side, &SIDES)?, hops.0, fill)))
    }

    fn neighbours(&self) -> PyResult<[Self; 4]> {
        self.0.session.execute(|epu| {
            let all = self.word(epu)?.neighbours();
            Ok([all.north, all.south, all.west, all.east].map(|a| Self::new(epu, a, self.1)))
        })
    }

    fn leading_zeros(&self) -> PyResult<Self> {
        self.map_word(|_, a| Ok(a.leading_zeros()))
    }

    fn reduce(&self, how: &str) -> PyResult<Self> {
        let reduction = choose(how, &REDUCTIONS)?;
        self.map_word(|epu, a| Ok(reduce_cores(epu, a.clone(), reduction)))
    }

    fn mul_shift(&self, multiplier: Operand, shift: Operand, rounding: &str) -> PyResult<Self> {
        self.map_word(|epu, a| {
            let (multiplier, shift) = (multiplier.input(epu)?, shift.input(epu)?);
            Ok(a.mul_shift(multiplier, shift, choose(rounding, &ROUNDINGS)?))
        })
    }

    /// An operation on one value ignores `other`.
    fn fixed(&self, operation: FixedPoint, point: u32, other: Operand) -> PyResult<Self> {
        self.map_word(|epu, a| {
            Ok(match operation {
                FixedPoint::Mul => a.fixed_mul(other.input(epu)?, point),
                FixedPoint::Div => a.fixed_div(other.input(epu)?, point),
                FixedPoint::Sqrt => a.fixed_sqrt(point),
                FixedPoint::Exp => a.fixed_exp(point),
                FixedPoint::Ln => a.fixed_ln(point),
            })
        })
    }

    fn fixed_atan2(&self, x: &Self, point: u32) -> PyResult<Self> {
        self.map_word(|epu, y| Ok(y.fixed_atan2(&*x.word(epu)?, point)))
    }

    fn fixed_sin_cos(&self, point: u32) -> PyResult<[Self; 2]> {
        self.0.session.execute(|epu| {
            let (sine, cosine) = self.word(epu)?.fixed_sin_cos(point);
            Ok([sine, cosine].map(|a| Self::new(epu, a, self.1)))
        })
    }

    fn __str__(&self) -> PyResult<String> {
        self.0.session.inspect(|epu| Ok(self.word(epu)?.to_string()))
    }
}

impl Var {
    pub fn new<T: Element>(epu: &Locked, value: epu::Var<T>, element: ElementType) -> Self {
        Self(epu.hold(Rc::new(value.widen())), element)
    }

    pub fn word(&self, epu: &Locked) -> Outcome<Rc<epu::Var>> {
        Ok(Rc::clone(&*epu.get(&self.0)?))
    }

    /// Runs an operation on this value's word, whose result is an `element`.
    fn map(
        &self,
        element: ElementType,
        operation: impl FnOnce(&Locked, &epu::Var) -> Outcome<epu::Var>,
    ) -> PyResult<Self> {
        self.0
            .session
            .execute(|epu| Ok(Self::new(epu, operation(epu, &*self.word(epu)?)?, element)))
    }

    /// As [`map`](Self::map), for a result of all 32 bits.
    fn map_word(&self, f: impl FnOnce(&Locked, &epu::Var) -> Outcome<epu::Var>) -> PyResult<Self> {
        self.map(ElementType::i32, f)
    }
}

#[pyclass(frozen, module = "corefield._native")]
pub struct Mask(pub Held<epu::Mask>);

#[pymethods]
impl Mask {
    fn both(&self, other: &Self) -> PyResult<Self> {
        self.map(|epu, a| Ok(a & &*epu.get(&other.0)?))
    }

    fn either(&self, other: &Self) -> PyResult<Self> {
        self.map(|epu, a| Ok(a | &*epu.get(&other.0)?))
    }

    fn differs(&self, other: &Self) -> PyResult<Self> {
        self.map(|epu, a| Ok(a ^ &*epu.get(&other.0)?))
    }

    fn invert(&self) -> PyResult<Self> {
        self.map(|_, a| Ok(!a))
    }

    fn any(&self) -> PyResult<bool> {
        self.0.session.execute(|epu| Ok(epu.get(&self.0)?.any()?))
    }

    fn select(&self, yes: Operand, no: Operand, element: ElementType) -> PyResult<Var> {
        self.0.session.execute(|epu| {
            let chosen = epu.get(&self.0)?.select::<i32>(yes.input(epu)?, no.input(epu)?);
            Ok(Var::new(epu, chosen, element))
        })
    }

    fn __str__(&self) -> PyResult<String> {
        self.0.session.inspect(|epu| Ok(epu.get(&self.0)?.to_string()))
    }
}

impl Mask {
    fn map(&self, f: impl FnOnce(&Locked, &epu::Mask) -> Outcome<epu::Mask>) -> PyResult<Self> {
        self.0.session.execute(|epu| Ok(Self(epu.hold(f(epu, &*epu.get(&self.0)?)?))))
    }
}
