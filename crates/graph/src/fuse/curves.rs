//! Merges elementwise work on a single tensor into one curve, which a chip takes in one pass.
//!
//! GELU, SiLU and hard swish arrive as up to nine nodes and leave as one.

use super::join_nodes;
use crate::{
    curve::Curve,
    graph::{Clamp, Graph, Id, Operation, Primitive},
};

/// Curves call those that they are made of, so their depth needs a limit.
const MOST_OPERATIONS: usize = 32;

/// A value as a function of an earlier one.
struct Chain {
    root: Id,
    curve: Curve,
    /// Whether it is more than scaling, shifting and clamping, which need no table.
    bends: bool,
    operations: usize,
    nodes: Vec<usize>,
}

pub(super) fn merge(graph: &mut Graph) {
    let uses = graph.use_counts();
    let mut chains: Vec<Option<Chain>> = graph.values.iter().map(|_| None).collect();
    for index in 0..graph.operations.len() {
        let mut chain_of = |id: Id| {
            let absorbed =
                chains[id].take().filter(|c| uses[id] == 1 && c.operations < MOST_OPERATIONS);
            let (curve, nodes) = (Curve::of(Curve::clone), Vec::new());
            absorbed.unwrap_or(Chain { root: id, curve, bends: false, operations: 0, nodes })
        };
        let Some(mut chain) = extend(graph, &graph.operations[index], &mut chain_of) else {
            continue;
        };
        let operation = &mut graph.operations[index];
        chain.operations += 1;
        chain.nodes = join_nodes(&chain.nodes, &operation.nodes);
        if chain.bends {
            operation.primitive = Primitive::Curve(chain.curve.clone());
            (operation.inputs, operation.clamp) = (vec![chain.root], Clamp::NONE);
            operation.nodes = chain.nodes.clone();
        }
        chains[operation.output] = Some(chain);
    }
}

fn extend(
    graph: &Graph,
    operation: &Operation,
    chain_of: &mut dyn FnMut(Id) -> Chain,
) -> Option<Chain> {
    let Operation { primitive, inputs, clamp, .. } = operation;
    if !graph.varies(operation.output) || graph.values[operation.output].exact {
        return None;
    }
    let first = chain_of(inputs[0]);
    match primitive {
        Primitive::Curve(outer) => {
            Some(Chain { curve: first.curve.then(outer.clone()), bends: true, ..first })
        }
        Primitive::Affine => {
            let scalar = |index: usize| graph.constant(inputs[index])?.only();
            let (gain, offset) = (scalar(1)?, scalar(2)?);
            let scaled = if gain == 1.0 { first.curve } else { first.curve * gain };
            let shifted = if offset == 0.0 { scaled } else { scaled + offset };
            Some(Chain { curve: shifted.max(clamp.low).min(clamp.high), ..first })
        }
        &Primitive::Binary(operator) => {
            let Chain { root, curve: other, operations, nodes, .. } = chain_of(inputs[1]);
            (root == first.root).then(|| Chain {
                root,
                curve: first.curve.with(operator, other),
                bends: true,
                operations: first.operations + operations,
                nodes: join_nodes(&first.nodes, &nodes),
            })
        }
        _ => None,
    }
}
