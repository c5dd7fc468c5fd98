//! The floating-point meaning of each primitive, on the host.
//!
//! It folds constants, calibrates number formats and measures errors. No result of a run comes
//! from here.

mod blocks;
mod elementwise;
mod products;
mod reductions;
mod vector;

pub use blocks::multiply_packed_backwards;
pub use elementwise::{affine, on_integers, spread};
pub use products::{convolve, convolve_backwards, multiply, multiply_backwards};

use std::sync::Arc;

use corefield_fabric::interrupt;

use crate::{
    Error, Model,
    error::Checked,
    graph::{Clamp, Graph, Id, Operation, Primitive, Round, Value},
    tensor::{DType, Data, Scaled, Tensor},
    view::{View, around},
};

/// Evaluates a generic expression on the tensors' elements: as `f64`, `f32` or `i64`, whichever
/// suits the output.
macro_rules! on_elements {
    ($output:expr, |$elements:ident| $body:expr) => {
        if $output.dtype == DType::F64 {
            let $elements = Tensor::doubles;
            Tensor::double(&$output.shape, $body)
        } else if $output.dtype.is_float() {
            let $elements = Tensor::floats;
            Tensor::new($output.dtype, &$output.shape, Data::Float($body))
        } else {
            let $elements = Tensor::ints;
            Tensor::integer($output.dtype, &$output.shape, $body)
        }
    };
}

/// The result of `primitive`, with the type and shape of `output`.
pub fn evaluate(primitive: &Primitive, inputs: &[&Tensor], output: &Value) -> Checked<Tensor> {
    let x = inputs[0];
    let shape = &output.shape;
    let real = |values| Tensor::float(shape, values).cast(output.dtype);
    let wide = |values| Tensor::double(shape, values).cast(output.dtype);
    let result = match primitive {
        Primitive::Reshape => match x.dtype == output.dtype {
            true => x.reshaped(shape),
            false => x.reshaped(shape).cast(output.dtype),
        },
        Primitive::View(view) => x.viewed(view).reshaped(shape),
        Primitive::Place { view, fill } => on_elements!(output, |elements| {
            let mut placed = vec![elements(&Tensor::scalar(output.dtype, *fill))[0]; output.len()];
            view.write(&elements(x), &mut placed);
            placed
        }),
        &Primitive::Concat { axis } => on_elements!(output, |elements| {
            let parts: Vec<_> = inputs.iter().map(|part| elements(part)).collect();
            let [outer, ..] = around(shape, axis);
            let mut joined = Vec::with_capacity(output.len());
            for row in 0..outer {
                for part in &parts {
                    let length = part.len() / outer;
                    joined.extend_from_slice(&part[row * length..][..length]);
                }
            }
            joined
        }),
        &Primitive::Gather([_, length, inner]) => {
            let (rows, sizes) = (positions(&inputs[1].ints(), length)?, [length, inner]);
            match &*x.data {
                // A table of packed weights is not widened for the sake of a few rows.
                Data::Unsigned(bytes) => {
                    Tensor::new(x.dtype, shape, Data::Unsigned(gather(bytes, &rows, sizes)))
                }
                _ => on_elements!(output, |elements| gather(&elements(x), &rows, sizes)),
            }
        }
        &Primitive::Scatter { inner, combine } => {
            let rows = positions(&inputs[1].ints(), x.len() / inner)?;
            if x.dtype.is_float() {
                let merge = |old: f64, new: f64| match combine {
                    Some(by) if x.dtype == DType::F64 => by.on_reals(old, new),
                    Some(by) => (by.on_reals(old, new) as f32).into(),
                    None => new,
                };
                wide(scatter(&x.doubles(), &rows, &inputs[2].doubles(), merge))
            } else {
                let merge =
                    combine.map(elementwise::on_integers).transpose()?.unwrap_or(|_, new| new);
                Tensor::integer(
                    output.dtype,
                    shape,
                    scatter(&x.ints(), &rows, &inputs[2].ints(), merge),
                )
            }
        }
        &Primitive::Position(length) => {
            let positions = positions(&x.ints(), length)?.into_iter().map(|at| at as i64);
            Tensor::integer(output.dtype, shape, positions.collect())
        }
        Primitive::OrderKey { .. } => {
            let key = |x: &f32| match i64::from(x.abs().to_bits()) {
                _ if x.is_nan() => f32::NAN.abs().to_bits().into(),
                size if *x < 0.0 => -size,
                size => size,
            };
            Tensor::integer(output.dtype, shape, x.floats().iter().map(key).collect())
        }
        Primitive::Cast => x.cast(output.dtype),
        Primitive::Round(direction) => {
            let round = match direction {
                Round::Down => f64::floor,
                Round::Up => f64::ceil,
                Round::TowardZero => f64::trunc,
                Round::Nearest => f64::round_ties_even,
            };
            wide(x.doubles().iter().copied().map(round).collect())
        }
        &Primitive::Binary(operator) => elementwise::binary(operator, x, inputs[1], output)?,
        Primitive::Where => on_elements!(output, |elements| {
            let spread = |tensor: &Tensor| tensor.viewed(&View::broadcast(&tensor.shape, shape));
            let [condition, yes, no] = [x, inputs[1], inputs[2]].map(spread);
            let (yes, no) = (elements(&yes), elements(&no));
            let pick =
                |(index, &truth): (usize, &i64)| if truth != 0 { yes[index] } else { no[index] };
            condition.ints().iter().enumerate().map(pick).collect()
        }),
        Primitive::Curve(curve) if x.dtype == DType::F64 => {
            wide(curve.evaluate(&x.doubles(), false))
        }
        Primitive::Curve(curve) => real(curve.values(&x.floats())),
        Primitive::Affine => real(elementwise::affine(x, inputs[1], inputs[2], shape)),
        &Primitive::Reduce { fold, dims, factor } => {
            reductions::reduce(fold, x, dims, factor, output)
        }
        Primitive::Pool { fold, slides } => {
            real(reductions::pool(*fold, x, slides, inputs.get(1).copied(), output.len()))
        }
        Primitive::Conv(conv) => real(products::convolve(conv, x, inputs[1], inputs[2])),
        Primitive::MatMul(product) if output.dtype == DType::F64 => {
            wide(products::multiply_doubles(product, x, inputs[1], inputs[2]))
        }
        Primitive::MatMul(product) => real(match product.packed_columns(inputs[1]) {
            Some(weights) => blocks::multiply_packed(product, x, weights, inputs[2]),
            None if product.batch * product.rows == 1 => {
                vector::multiply(product, x, inputs[1], inputs[2])
            }
            None => products::multiply(product, x, inputs[1], inputs[2]),
        }),
        &Primitive::Softmax(dims) => real(reductions::softmax(x, dims)),
        &Primitive::Normalise { length, centred, epsilon } => {
            real(reductions::normalise(x, length, centred, epsilon))
        }
        &Primitive::Quantise { scale, zero } => {
            let (low, high) = output.dtype.range().into_inner();
            let code = |&x: &f32| ((x / scale).round_ties_even() as i64).saturating_add(zero);
            let codes = x.floats().iter().map(|x| code(x).clamp(low, high)).collect();
            Tensor::integer(output.dtype, shape, codes)
        }
        &Primitive::Dequantise { scale, zero } => {
            let scaled =
                Scaled { codes: x.clone(), scales: vec![scale], zeros: vec![zero], inner: x.len() };
            Tensor::new(output.dtype, shape, Data::Scaled(scaled))
        }
    };
    result.check_size()?;
    Ok(result)
}

/// Some `rows` of each block of `data`, which has `length` rows of `inner` elements.
fn gather<T: Copy>(data: &[T], rows: &[usize], [length, inner]: [usize; 2]) -> Vec<T> {
    let picked = data.chunks(length * inner).flat_map(|own| rows.iter().map(move |row| (own, row)));
    picked.flat_map(|(block, row)| &block[row * inner..][..inner]).copied().collect()
}

/// `data`, with each row of `updates` merged into the row that `rows` names for it.
fn scatter<T: Copy>(
    data: &[T],
    rows: &[usize],
    updates: &[T],
    merge: impl Fn(T, T) -> T,
) -> Vec<T> {
    let (mut data, inner) = (data.to_vec(), updates.len() / rows.len());
    for (row, update) in rows.iter().zip(updates.chunks(inner)) {
        data[row * inner..].iter_mut().zip(update).for_each(|(old, &new)| *old = merge(*old, new));
    }
    data
}

/// ONNX indices, which may count from the end, as positions along an axis of that length.
pub fn positions(indices: &[i64], length: usize) -> Checked<Vec<usize>> {
    let position = |&index: &i64| {
        let from_start = if index < 0 { index + length as i64 } else { index };
        usize::try_from(from_start)
            .ok()
            .filter(|&position| position < length)
            .ok_or_else(|| format!("the index {index} is outside an axis of {length} elements"))
    };
    indices.iter().map(position).collect()
}

/// The values of one float run, by their number in the graph.
pub type Values = Vec<Option<Tensor>>;

/// Moves a quantiser's input by up to half a step at random. The outputs of a run then differ by as
/// much as any two runtimes' may.
pub(crate) fn dither(operation: &Operation, operands: &mut [Tensor], random: &mut fastrand::Rng) {
    if let Primitive::Quantise { scale, .. } = operation.primitive {
        let moved = operands[0].floats().iter().map(|x| x + scale * (random.f32() - 0.5)).collect();
        operands[0] = Tensor::float(&operands[0].shape, moved);
    }
}

/// Runs `graph` on `inputs`, given in its own order. The values in `given` are taken as they are,
/// and `adjust` may change each operation's operands.
pub(crate) fn run(
    model: &Model,
    graph: &Graph,
    inputs: &[Tensor],
    given: &[(Id, Tensor)],
    mut adjust: impl FnMut(&Operation, &mut [Tensor]),
) -> Result<Values, Error> {
    let mut known: Values = graph.values.iter().map(|value| value.constant.clone()).collect();
    for (&(_, id), tensor) in graph.inputs.iter().zip(inputs) {
        known[id] = Some(tensor.clone());
    }
    given.iter().for_each(|(id, tensor)| known[*id] = Some(tensor.clone()));
    for operation in &graph.operations {
        if known[operation.output].is_some() {
            continue;
        }
        if interrupt::requested() {
            return Err(model.error_at(operation.nodes[0], "interrupted in the float run"));
        }
        let mut operands: Vec<Tensor> =
            operation.inputs.iter().flat_map(|&id| known[id].clone()).collect();
        adjust(operation, &mut operands);
        known[operation.output] = Some(apply(model, graph, operation, &operands)?);
    }
    Ok(known)
}

/// The result of one of the graph's operations, with its clamp.
pub(crate) fn apply(
    model: &Model,
    graph: &Graph,
    operation: &Operation,
    operands: &[Tensor],
) -> Result<Tensor, Error> {
    let output = &graph.values[operation.output];
    let mut result = evaluate(&operation.primitive, &operands.iter().collect::<Vec<_>>(), output)
        .map_err(|problem| model.error_at(operation.nodes[0], problem))?;
    if operation.clamp == Clamp::NONE {
        return Ok(result);
    }
    // Rounding keeps the order of numbers, so the limits may be rounded first.
    let (low, high) = (operation.clamp.low as f32, operation.clamp.high as f32);
    let mut values = match Arc::get_mut(&mut result.data) {
        Some(Data::Float(values)) => std::mem::take(values),
        _ => result.floats().into_owned(),
    };
    for value in &mut values {
        let raised = if *value < low { low } else { *value };
        *value = if raised > high { high } else { raised };
    }
    Ok(Tensor::float(&output.shape, values))
}
