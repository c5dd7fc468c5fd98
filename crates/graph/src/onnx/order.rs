//! Putting a graph's nodes in an order in which they can run.
//!
//! ONNX asks for such an order, but onnxruntime does not, and its `float16` converter appends the
//! casts of a model's inputs after their readers.

use std::collections::{HashMap, HashSet};

use super::proto::{Graph, Node};

/// The names that `graph` has before any of its nodes runs.
fn given(graph: &Graph) -> impl Iterator<Item = &str> {
    let inputs = graph.input.iter().map(|own| own.name.as_str());
    inputs.chain(graph.initializer.iter().map(|own| own.name.as_str()))
}

/// The node's inputs, and the names that the graphs inside it take from outside.
fn reads(node: &Node) -> Vec<&str> {
    let mut names: Vec<&str> = node.input.iter().map(String::as_str).collect();
    for body in node.attribute.iter().flat_map(|own| &own.g) {
        let made = body.node.iter().flat_map(|own| &own.output).map(String::as_str);
        let own: HashSet<&str> = given(body).chain(made).collect();
        let read = body.node.iter().flat_map(reads);
        let results = body.output.iter().map(|output| output.name.as_str());
        names.extend(read.chain(results).filter(|name| !own.contains(name)));
    }
    names
}

/// Moves each node that comes too late to just before its first reader. A graph that is in order
/// stays as it is, and a cycle is left for the importer to refuse.
pub(super) fn sort(graph: &mut Graph) {
    let mut makers = HashMap::new();
    for (index, node) in graph.node.iter().enumerate().rev() {
        makers.extend(node.output.iter().map(|name| (name.as_str(), index)));
    }
    for name in given(graph).chain([""]) {
        makers.remove(name);
    }
    let (mut is_seen, mut order) = (vec![false; graph.node.len()], Vec::new());
    // Each entry is a node, and whether the nodes that it reads have been placed.
    let mut stack: Vec<_> = (0..graph.node.len()).rev().map(|index| (index, false)).collect();
    while let Some((index, is_ready)) = stack.pop() {
        if is_ready {
            order.push(index);
        } else if !std::mem::replace(&mut is_seen[index], true) {
            stack.push((index, true));
            let needed = reads(&graph.node[index]).into_iter().flat_map(|name| makers.get(name));
            stack.extend(needed.map(|&maker| (maker, false)));
        }
    }
    let mut nodes: Vec<Option<Node>> = graph.node.drain(..).map(Some).collect();
    graph.node.extend(order.into_iter().flat_map(|index| nodes[index].take()));
}
