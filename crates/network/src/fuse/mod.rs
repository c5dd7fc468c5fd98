//! Rewrites that merge primitives, so that fewer tensors are stored and rounded.

mod affine;
mod curves;
mod normalise;

use crate::graph::Graph;

pub(crate) fn fuse(graph: &mut Graph) {
    for pass in [normalise::recognise, affine::recognise, curves::merge, affine::merge] {
        pass(graph);
        graph.prune();
    }
}

/// `first` followed by those of `second` that it lacks.
pub(crate) fn join_nodes(first: &[usize], second: &[usize]) -> Vec<usize> {
    first.iter().chain(second.iter().filter(|node| !first.contains(node))).copied().collect()
}
