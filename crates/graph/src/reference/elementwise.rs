//! Elementwise primitives, with broadcasting.

use std::borrow::Cow;

use crate::{
    error::{Checked, require},
    graph::{Binary, Value},
    tensor::{DType, Data, Tensor},
    view::View,
};

/// The elements of a tensor of shape `from`, broadcast to `to`.
pub fn spread<'a, T: Copy>(values: Cow<'a, [T]>, from: &[usize], to: &[usize]) -> Cow<'a, [T]> {
    if from == to { values } else { View::broadcast(from, to).read(&values).into() }
}

fn pairs<T: Copy, U>(a: &[T], b: &[T], combine: impl Fn(T, T) -> U) -> Vec<U> {
    a.iter().zip(b).map(|(&a, &b)| combine(a, b)).collect()
}

pub(super) fn binary(operator: Binary, a: &Tensor, b: &Tensor, output: &Value) -> Checked<Tensor> {
    let shape = &output.shape;
    let integers = |values| Ok(Tensor::integer(output.dtype, shape, values));
    if a.dtype == DType::F64 {
        let (a, b) = (spread(a.doubles(), &a.shape, shape), spread(b.doubles(), &b.shape, shape));
        let values = pairs(&a, &b, |a, b| operator.on_reals(a, b));
        return Ok(Tensor::double(shape, values).cast(output.dtype));
    }
    if a.dtype.is_float() {
        let (a, b) = (spread(a.floats(), &a.shape, shape), spread(b.floats(), &b.shape, shape));
        let values = match operator {
            Binary::Add => pairs(&a, &b, |a, b| a + b),
            Binary::Sub => pairs(&a, &b, |a, b| a - b),
            Binary::Mul => pairs(&a, &b, |a, b| a * b),
            Binary::Div => pairs(&a, &b, |a, b| a / b),
            Binary::Min => pairs(&a, &b, |a, b| if a < b || a.is_nan() { a } else { b }),
            Binary::Max => pairs(&a, &b, |a, b| if a > b || a.is_nan() { a } else { b }),
            Binary::Equal => return integers(pairs(&a, &b, |a, b| (a == b).into())),
            Binary::Less => return integers(pairs(&a, &b, |a, b| (a < b).into())),
            _ => pairs(&a, &b, |a, b| operator.on_reals(a.into(), b.into()) as f32),
        };
        return Ok(Tensor::new(output.dtype, shape, Data::Float(values)));
    }
    let (a, b) = (spread(a.ints(), &a.shape, shape), spread(b.ints(), &b.shape, shape));
    require!(operator != Binary::Div || !b.contains(&0), "it divides an integer by zero");
    integers(pairs(&a, &b, on_integers(operator)?))
}

pub fn on_integers(operator: Binary) -> Checked<fn(i64, i64) -> i64> {
    Ok(match operator {
        Binary::Add => i64::wrapping_add,
        Binary::Sub => i64::wrapping_sub,
        Binary::Mul => i64::wrapping_mul,
        Binary::Div => i64::wrapping_div,
        Binary::Min => i64::min,
        Binary::Max => i64::max,
        Binary::Equal => |a, b| (a == b).into(),
        Binary::Less => |a, b| (a < b).into(),
        Binary::And => |a, b| a & b,
        Binary::Or => |a, b| a | b,
        Binary::Xor => |a, b| a ^ b,
        Binary::Rem | Binary::Pow => return Err("it needs real numbers".to_owned()),
    })
}

pub fn affine(x: &Tensor, gain: &Tensor, offset: &Tensor, shape: &[usize]) -> Vec<f32> {
    let [x, gain, offset] = [x, gain, offset].map(|t| spread(t.floats(), &t.shape, shape));
    (x.iter().zip(&*gain).zip(&*offset)).map(|((x, gain), offset)| x * gain + offset).collect()
}
