//! Keys that name a value alike in the graphs of all steps, so that they can share ranges and
//! number formats.
//!
//! The importer's own keys count a node's values in order, and that order shifts between steps: a
//! single token needs no mask, and its transposes are only changes of shape. So these keys count each
//! kind of primitive by itself, and a value that only rearranges another takes that one's key.

use std::collections::HashMap;

use super::Cache;
use crate::graph::{Graph, Operation, Primitive};

/// In place of a node, for the caches. The importer gives the inputs `usize::MAX`.
const CACHES: usize = usize::MAX - 1;

pub(super) fn assign(graph: &mut Graph, caches: &[Cache]) {
    let Graph { values, operations, .. } = graph;
    let mut counts = HashMap::new();
    let mut rank = |node: usize, kind: usize| {
        let count: &mut usize = counts.entry((node, kind)).or_default();
        *count += 1;
        (node, kind << 24 | *count)
    };
    for operation in operations.iter() {
        values[operation.output].key = rank(operation.nodes[0], kind(&operation.primitive));
    }
    // A softmax's scores have a range of their own kind, whichever operation last touched them.
    let (uses, producers) = (graph.use_counts(), graph.producers());
    for Operation { primitive, inputs, nodes, .. } in &graph.operations {
        let mut scores = inputs[0];
        while let Some(maker) = producers[scores].map(|index| &graph.operations[index])
            && matches!(maker.primitive, Primitive::Reshape)
            && uses[scores] == 1
        {
            scores = maker.inputs[0];
        }
        if matches!(primitive, Primitive::Softmax(_)) && uses[scores] == 1 {
            graph.values[scores].key = rank(nodes[0], 0);
        }
    }
    for (index, cache) in caches.iter().enumerate() {
        graph.values[cache.value].key = (CACHES, index);
    }
    for Operation { primitive, inputs, output, .. } in &graph.operations {
        let rearranges = match primitive {
            Primitive::Reshape => true,
            Primitive::View(view) => view.len() >= graph.values[inputs[0]].len(),
            _ => false,
        };
        if rearranges {
            graph.values[*output].key = graph.values[inputs[0]].key;
        }
    }
}

/// A number above zero for the kinds of primitive that a fused operator has several of.
fn kind(primitive: &Primitive) -> usize {
    match primitive {
        Primitive::Reshape => 1,
        Primitive::View(_) => 2,
        Primitive::Concat { .. } => 3,
        Primitive::Where => 4,
        Primitive::Curve(_) => 5,
        Primitive::Affine => 6,
        Primitive::Binary(_) => 7,
        Primitive::MatMul(_) => 8,
        Primitive::Softmax(_) => 9,
        _ => 10,
    }
}
