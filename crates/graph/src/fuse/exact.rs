//! Finds the real values that must have the bits that `float32` gives them.
//!
//! `floor(x / 3)` is wrong for every multiple of 3 if the quotient is a little low. So where a
//! decision follows from inputs and whole numbers by elementary steps, which round alike in every
//! runtime, those steps are neither fused nor given a fixed-point format. Nor are elementary steps
//! in `float64`, whose constants the float run needs with all their bits.

use crate::{
    graph::{Fold, Graph, Operation, Primitive},
    tensor::DType,
};

pub(super) fn mark(graph: &mut Graph) {
    let mut elementary = vec![true; graph.values.len()];
    for Operation { primitive, inputs, output, .. } in &graph.operations {
        elementary[*output] = match primitive {
            _ if !graph.varies(*output) => true,
            Primitive::Round(_) => true,
            Primitive::Conv(_)
            | Primitive::MatMul(_)
            | Primitive::Softmax(_)
            | Primitive::Normalise { .. }
            | Primitive::Pool { fold: Fold::Sum, .. } => false,
            _ => inputs.iter().all(|&input| elementary[input]),
        };
    }
    let mut exact = vec![false; graph.values.len()];
    let mut to_round = exact.clone();
    graph.outputs[graph.own_outputs().len()..].iter().for_each(|&(_, id)| exact[id] = true);
    for operation @ Operation { primitive, inputs, output, .. } in graph.operations.iter().rev() {
        // Whatever came before, a constant divisor or factor just ahead of a rounding stays as it is.
        let has_constant = inputs.iter().any(|&input| graph.constant(input).is_some());
        let is_last_step =
            to_round[*output] && has_constant && matches!(primitive, Primitive::Binary(_));
        if is_last_step || matches!(primitive, Primitive::Round(_) | Primitive::Cast) {
            inputs.iter().for_each(|&input| to_round[input] = graph.varies(input));
        }
        exact[*output] |= is_last_step;
        let is_elementary = inputs.iter().all(|&input| elementary[input]);
        exact[*output] |= matches!(primitive, Primitive::Round(_)) && is_elementary;
        if is_elementary && (graph.decides(operation) || exact[*output] && graph.varies(*output)) {
            inputs.iter().for_each(|&input| exact[input] = true);
        }
    }
    for Operation { primitive, output, .. } in &graph.operations {
        exact[*output] |= graph.values[*output].dtype == DType::F64
            && matches!(primitive, Primitive::Binary(_) | Primitive::Curve(_));
    }
    for (id, exact) in exact.into_iter().enumerate() {
        graph.values[id].exact = exact && graph.varies(id);
    }
}
