//! Arithmetic with constants, as `x * gain + offset` with a clamp, and its folding into the
//! operation before: batch normalisation into weights, `Relu` and `Clip` into requantisation.

use super::join_nodes;
use crate::{
    accuracy::MASK_LIMIT,
    graph::{Binary, Clamp, Graph, Id, Operation, Primitive},
    reference,
    tensor::{DType, Tensor},
    view::{View, broadcast_shape},
};

fn number(value: f64) -> Tensor {
    Tensor::scalar(DType::F32, value)
}

fn mapped(tensor: &Tensor, function: fn(f32) -> f32) -> Tensor {
    Tensor::float(&tensor.shape, tensor.floats().iter().copied().map(function).collect())
}

/// `x * gain + offset` on constants.
fn apply(x: &Tensor, gain: &Tensor, offset: &Tensor) -> Option<Tensor> {
    let shape = broadcast_shape(&broadcast_shape(&x.shape, &gain.shape)?, &offset.shape)?;
    Some(Tensor::float(&shape, reference::affine(x, gain, offset, &shape)))
}

pub(super) fn recognise(graph: &mut Graph) {
    for index in 0..graph.operations.len() {
        if let Some((x, gain, offset, clamp)) = as_affine(graph, &graph.operations[index]) {
            let inputs = vec![x, graph.add_constant(gain), graph.add_constant(offset)];
            let operation = &mut graph.operations[index];
            (operation.primitive, operation.inputs, operation.clamp) =
                (Primitive::Affine, inputs, clamp);
        }
    }
}

fn as_affine(graph: &Graph, operation: &Operation) -> Option<(Id, Tensor, Tensor, Clamp)> {
    let (&Primitive::Binary(operator), &[a, b]) = (&operation.primitive, &operation.inputs[..])
    else {
        return None;
    };
    let constant_first = graph.constant(a).is_some();
    let (x, constant) =
        if constant_first { (b, graph.constant(a)?) } else { (a, graph.constant(b)?) };
    let output = &graph.values[operation.output];
    if !output.dtype.is_float() || output.exact || output.shape != graph.values[x].shape {
        return None;
    }
    let (one, zero, none) = (number(1.0), number(0.0), Clamp::NONE);
    Some(match operator {
        Binary::Add => (x, one, constant.clone(), none),
        Binary::Sub if constant_first => (x, number(-1.0), constant.clone(), none),
        Binary::Sub => (x, one, mapped(constant, |value| -value), none),
        Binary::Mul => (x, constant.clone(), zero, none),
        Binary::Div
            if !constant_first && constant.floats().iter().all(|c| c.recip().is_normal()) =>
        {
            (x, mapped(constant, f32::recip), zero, none)
        }
        Binary::Max => (x, one, zero, Clamp { low: constant.only()?, ..none }),
        Binary::Min => (x, one, zero, Clamp { high: constant.only()?, ..none }),
        _ => return None,
    })
}

/// A gain after a product goes into its weights only if that `scales_weights`.
pub(super) fn merge(graph: &mut Graph, scales_weights: bool) {
    let (uses, mut producers) = (graph.use_counts(), graph.producers());
    let mut merged = vec![false; graph.operations.len()];
    for (index, merged) in merged.iter_mut().enumerate() {
        let later = graph.operations[index].clone();
        if matches!(later.primitive, Primitive::Affine)
            && uses[later.inputs[0]] == 1
            && !graph.values[later.inputs[0]].exact
            && let Some(earlier) = producers[later.inputs[0]]
            && let Some(constants) =
                folded(graph, &graph.operations[earlier], &later, scales_weights)
        {
            for (position, constant) in constants {
                graph.operations[earlier].inputs[position] = graph.add_constant(constant);
            }
            let operation = &mut graph.operations[earlier];
            let Clamp { low, high } = operation.clamp;
            operation.clamp = Clamp { low: later.clamp.apply(low), high: later.clamp.apply(high) };
            operation.nodes = join_nodes(&operation.nodes, &later.nodes);
            operation.output = later.output;
            producers[later.output] = Some(earlier);
            *merged = true;
        }
    }
    let mut merged = merged.into_iter();
    graph.operations.retain(|_| merged.next() == Some(false));
}

/// The inputs of `earlier` to replace so that it also does the arithmetic of the affine `later`.
fn folded(
    graph: &Graph,
    earlier: &Operation,
    later: &Operation,
    scales_weights: bool,
) -> Option<Vec<(usize, Tensor)>> {
    let (gain, offset) = (graph.constant(later.inputs[1])?, graph.constant(later.inputs[2])?);
    let keeps_scale = gain.only() == Some(1.0);
    let takes_clamp = matches!(
        earlier.primitive,
        Primitive::Conv(_) | Primitive::MatMul(_) | Primitive::Affine | Primitive::Binary(_)
    );
    if keeps_scale && offset.only() == Some(0.0) {
        return takes_clamp.then(Vec::new);
    }
    if earlier.clamp != Clamp::NONE {
        return None;
    }
    let own = |position: usize| graph.constant(earlier.inputs[position]);
    let shape = &graph.values[later.output].shape;
    // The axis of the output's channels, and how many weights in a row belong to one channel.
    let (axis, run) = match earlier.primitive {
        // An offset may cancel most of its operand, and must do so before anything rounds that.
        Primitive::Affine if own(2)?.only() == Some(0.0) => {
            let combined = [apply(own(1)?, gain, &number(0.0))?, apply(own(2)?, gain, offset)?];
            return Some([1, 2].into_iter().zip(combined).collect());
        }
        Primitive::Conv(conv) => (1, conv.depth()),
        Primitive::MatMul(product) if shape.last() == Some(&product.columns) => {
            (shape.len() - 1, if product.transposed { product.depth } else { 1 })
        }
        _ => return None,
    };
    let (gain, offset) = (along(gain, shape, axis)?, along(offset, shape, axis)?);
    // A product's sums cannot hold an attention mask, and for one query a mask looks like a bias.
    if offset.floats().iter().any(|&own| own < MASK_LIMIT) {
        return None;
    }
    let mut replaced = vec![(2, apply(own(2)?, &gain, &offset)?)];
    if !keeps_scale {
        let weights = own(1).filter(|weights| scales_weights && !weights.is_quantised())?;
        let mut values = weights.floats().into_owned();
        for (run, gain) in values.chunks_mut(run).zip(gain.floats().iter().cycle()) {
            run.iter_mut().for_each(|weight| *weight *= gain);
        }
        replaced.push((1, Tensor::float(&weights.shape, values)));
    }
    Some(replaced)
}

/// `constant` as one value for each position of `axis`, if it varies along no other.
fn along(constant: &Tensor, shape: &[usize], axis: usize) -> Option<Tensor> {
    let stride = View::broadcast(&constant.shape, shape).strides[axis];
    let view = View { offset: 0, dims: vec![shape[axis]], strides: vec![stride] };
    (constant.len() == 1 || stride != 0 && constant.len() == shape[axis])
        .then(|| constant.viewed(&view))
}
