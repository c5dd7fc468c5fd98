//! The floating-point meaning of each primitive, on the host.
//!
//! It folds constants, calibrates number formats and measures errors. No result of a run comes
//! from here.

mod elementwise;
mod products;
mod reductions;

pub(crate) use elementwise::affine;

use corefield_fabric::interrupt;

use crate::{
    error::Checked,
    graph::{Clamp, Graph, Id, Primitive, Round, Value},
    tensor::{Data, Scaled, Tensor},
    view::{View, around},
};

/// Evaluates a generic expression on the tensors' elements: as `f32` or as `i64`, whichever suits
/// the output.
macro_rules! on_elements {
    ($output:expr, |$elements:ident| $body:expr) => {
        if $output.dtype.is_float() {
            let $elements = Tensor::floats;
            Tensor::new($output.dtype, &$output.shape, Data::Float($body))
        } else {
            let $elements = Tensor::ints;
            Tensor::integer($output.dtype, &$output.shape, $body)
        }
    };
}

/// The result of `primitive`, with the type and shape of `output`.
pub(crate) fn evaluate(
    primitive: &Primitive,
    inputs: &[&Tensor],
    output: &Value,
) -> Checked<Tensor> {
    let x = inputs[0];
    let shape = &output.shape;
    let real = |values| Tensor::float(shape, values).cast(output.dtype);
    Ok(match primitive {
        Primitive::Reshape => Tensor { dtype: output.dtype, ..x.reshaped(shape) },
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
            let rows = positions(&inputs[1].ints(), length)?;
            on_elements!(output, |elements| {
                let data = elements(x);
                let blocks = data.chunks(length * inner);
                let picked = blocks.flat_map(|block| rows.iter().map(move |row| (block, row)));
                picked.flat_map(|(block, row)| &block[row * inner..][..inner]).copied().collect()
            })
        }
        Primitive::Cast => x.cast(output.dtype),
        Primitive::Round(direction) => {
            let round = match direction {
                Round::Down => f32::floor,
                Round::Up => f32::ceil,
                Round::TowardZero => f32::trunc,
                Round::Nearest => f32::round_ties_even,
            };
            real(x.floats().iter().copied().map(round).collect())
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
        Primitive::Curve(curve) => {
            real(x.floats().iter().map(|&x| curve(x.into()) as f32).collect())
        }
        Primitive::Affine => real(elementwise::affine(x, inputs[1], inputs[2], shape)),
        &Primitive::Reduce { fold, dims, factor } => {
            reductions::reduce(fold, x, dims, factor, output)
        }
        Primitive::Pool { fold, slides } => {
            real(reductions::pool(*fold, x, slides, inputs.get(1).copied(), output.len()))
        }
        Primitive::Conv(conv) => real(products::convolve(conv, x, inputs[1], inputs[2])),
        Primitive::MatMul(product) => real(products::multiply(product, x, inputs[1], inputs[2])),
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
    })
}

/// ONNX indices, which may count from the end, as positions along an axis of that length.
pub(crate) fn positions(indices: &[i64], length: usize) -> Checked<Vec<usize>> {
    let position = |&index: &i64| {
        let from_start = if index < 0 { index + length as i64 } else { index };
        usize::try_from(from_start)
            .ok()
            .filter(|&position| position < length)
            .ok_or_else(|| format!("the index {index} is outside an axis of {length} elements"))
    };
    indices.iter().map(position).collect()
}

/// Runs `graph` on `inputs`, given in its own order, and shows `observe` each operation's result.
/// A failure comes with the ONNX node's number.
pub(crate) fn run(
    graph: &Graph,
    inputs: &[Tensor],
    mut observe: impl FnMut(Id, &Tensor),
) -> Result<(), (usize, String)> {
    let mut uses = graph.use_counts();
    let mut known: Vec<Option<Tensor>> = graph.values.iter().map(|v| v.constant.clone()).collect();
    for (&(_, id), tensor) in graph.inputs.iter().zip(inputs) {
        known[id] = Some(tensor.clone());
    }
    for operation in &graph.operations {
        if interrupt::requested() {
            return Err((operation.nodes[0], "interrupted in the float run".to_owned()));
        }
        let operands: Vec<&Tensor> = operation.inputs.iter().flat_map(|&id| &known[id]).collect();
        let output = &graph.values[operation.output];
        let mut result = evaluate(&operation.primitive, &operands, output)
            .map_err(|problem| (operation.nodes[0], problem))?;
        if operation.clamp != Clamp::NONE {
            let limit = |&value: &f32| operation.clamp.apply(value.into()) as f32;
            result = Tensor::float(&output.shape, result.floats().iter().map(limit).collect());
        }
        observe(operation.output, &result);
        known[operation.output] = Some(result);
        for &id in &operation.inputs {
            uses[id] -= 1;
            if uses[id] == 0 {
                known[id] = None;
            }
        }
    }
    Ok(())
}
