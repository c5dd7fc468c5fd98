//! Rewrites that merge primitives, so that fewer tensors are stored and rounded.

mod affine;
mod curves;
mod exact;
mod normalise;

use crate::graph::Graph;

/// With `keeps_exact`, the values that decisions need unchanged are marked and left alone.
pub(crate) fn fuse(graph: &mut Graph, keeps_exact: bool) {
    fuse_with(graph, keeps_exact, |graph| affine::merge(graph, true));
}

/// The same without folding any gain into weights, which would copy them for each graph.
pub(crate) fn fuse_around_weights(graph: &mut Graph, keeps_exact: bool) {
    fuse_with(graph, keeps_exact, |graph| affine::merge(graph, false));
}

fn fuse_with(graph: &mut Graph, keeps_exact: bool, merge_affine: fn(&mut Graph)) {
    if keeps_exact {
        exact::mark(graph);
    }
    for pass in [normalise::recognise, affine::recognise, curves::merge, merge_affine] {
        pass(graph);
        graph.prune();
    }
}

/// `first` followed by those of `second` that it lacks.
pub fn join_nodes(first: &[usize], second: &[usize]) -> Vec<usize> {
    first.iter().chain(second.iter().filter(|node| !first.contains(node))).copied().collect()
}
