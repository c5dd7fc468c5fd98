//! Writing a model's own functions out at each of their calls.

use std::collections::HashMap;

use super::proto::{Function, Graph, Node};
use crate::error::{Checked, printable, require};

const MOST_DEPTH: usize = 32;
const MOST_NODES: usize = 1 << 20;

/// Replaces each call in `graph` with its function's nodes.
pub(super) fn inline(graph: &mut Graph, functions: &[Function]) -> Checked<()> {
    let by_name = functions
        .iter()
        .map(|own| ([&own.domain, &own.name, &own.overload].map(String::clone), own));
    Inliner { functions: by_name.collect(), nodes: 0 }.graph(graph, 0)
}

struct Inliner<'a> {
    functions: HashMap<[String; 3], &'a Function>,
    /// The nodes written out so far.
    nodes: usize,
}

impl Inliner<'_> {
    fn graph(&mut self, graph: &mut Graph, depth: usize) -> Checked<()> {
        let nodes = std::mem::take(&mut graph.node);
        self.append(nodes, &mut graph.node, depth)
    }

    fn append(&mut self, nodes: Vec<Node>, written: &mut Vec<Node>, depth: usize) -> Checked<()> {
        for mut node in nodes {
            let name = [&node.domain, &node.op_type, &node.overload].map(String::clone);
            let Some(function) = self.functions.get(&name) else {
                let mut graphs = node.attribute.iter_mut().flat_map(|own| &mut own.g);
                graphs.try_for_each(|graph| self.graph(graph, depth + 1))?;
                written.push(node);
                continue;
            };
            self.nodes += function.node.len() + 1;
            require!(
                depth < MOST_DEPTH && self.nodes <= MOST_NODES,
                "its function `{}` passes the limit of {MOST_DEPTH} nested calls or {MOST_NODES} nodes",
                printable(&function.name)
            );
            let body = Call { node: &node, function, number: self.nodes }.body();
            self.append(body, written, depth + 1)?;
        }
        Ok(())
    }
}

struct Call<'a> {
    node: &'a Node,
    function: &'a Function,
    /// Makes the names of its values unlike any other call's.
    number: usize,
}

impl Call<'_> {
    fn body(&self) -> Vec<Node> {
        let mut nodes = self.function.node.clone();
        nodes.iter_mut().for_each(|node| self.adapt(node));
        let results = self.function.output.iter().zip(&self.node.output);
        for (own, given) in results.filter(|(_, given)| !given.is_empty()) {
            let mut own = own.clone();
            self.rename(&mut own);
            let (input, output) = (vec![own], vec![given.clone()]);
            nodes.push(Node { op_type: "Identity".to_owned(), input, output, ..Node::default() });
        }
        nodes
    }

    fn rename(&self, name: &mut String) {
        match self.function.input.iter().position(|formal| formal == name) {
            _ if name.is_empty() => {}
            Some(position) => *name = self.node.input.get(position).cloned().unwrap_or_default(),
            None => *name = format!("{name}\0{}", self.number),
        }
    }

    /// Gives a node of the function this call's names and attributes.
    fn adapt(&self, node: &mut Node) {
        node.name = format!("{}/{}", super::name_of(self.node), super::name_of(node));
        node.input.iter_mut().chain(&mut node.output).for_each(|name| self.rename(name));
        for graph in node.attribute.iter_mut().flat_map(|own| &mut own.g) {
            graph.node.iter_mut().for_each(|node| self.adapt(node));
            let ends = graph.input.iter_mut().chain(&mut graph.output).map(|end| &mut end.name);
            let sparse = graph.sparse_initializer.iter_mut().flat_map(|own| &mut own.values);
            let tensors = graph.initializer.iter_mut().chain(sparse).map(|own| &mut own.name);
            ends.chain(tensors).for_each(|name| self.rename(name));
        }
        node.attribute.retain_mut(|attribute| {
            if attribute.ref_attr_name.is_empty() {
                return true;
            }
            let mut known = self.node.attribute.iter().chain(&self.function.attribute_proto);
            let Some(given) = known.find(|own| own.name == attribute.ref_attr_name) else {
                return false;
            };
            let name = std::mem::take(&mut attribute.name);
            (*attribute, attribute.name) = (given.clone(), name);
            true
        });
    }
}
