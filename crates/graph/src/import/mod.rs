//! From ONNX nodes to primitives, for inputs of known shapes.

mod attention;
mod bits;
mod builder;
mod call;
mod constants;
mod control;
mod convolution;
mod einsum;
mod elementwise;
mod fused;
mod grouped;
mod heads;
mod indexing;
mod known;
mod matrices;
mod memo;
mod movement;
mod multihead;
mod normalisation;
mod packed;
mod pooling;
mod quantised;
mod recurrent;
mod reductions;
mod resize;
mod sampling;
mod sequences;
mod sorting;
mod table;

use std::{
    collections::{HashMap, HashSet},
    ops::Range,
};

use builder::Builder;
use call::Call;
pub(crate) use memo::Memo;
pub(crate) use table::is_supported;
pub use table::operators;

use crate::{
    Error,
    error::{Checked, printable, require},
    graph::{Graph, Id},
    inputs::Tensors,
    onnx::Model,
    tensor::Tensor,
};

pub(crate) struct Imported {
    pub graph: Graph,
    /// The inputs whose values, and not only shapes, went into the graph.
    pub parameters: Vec<String>,
}

/// Values by ONNX name. `None` marks the output of a node that failed, or that follows one.
type Scope<'a> = HashMap<&'a str, Option<Id>>;

struct Importing<'a> {
    model: &'a Model,
    builder: Builder,
    /// The main graph's names, and then those of each graph inside it that is being built.
    scopes: Vec<Scope<'a>>,
    /// The constants that are the same whatever the inputs are.
    settled: HashSet<Id>,
}

/// Builds the graph of `model` for `inputs`. Every kind of node that cannot be built is reported.
///
/// The values of some inputs may be given as `constants`. `memo` has the work of earlier imports.
pub(crate) fn import_with(
    model: &Model,
    inputs: &Tensors,
    constants: &Tensors,
    memo: &mut Memo,
) -> Result<Imported, Error> {
    let names = Scope::with_capacity(model.initializers.len() + model.main_nodes);
    let mut importing = Importing {
        model,
        builder: Builder::default(),
        scopes: vec![names],
        settled: HashSet::new(),
    };
    importing.builder.memo = std::mem::take(memo);
    // Only a step of generation has such constants.
    importing.builder.is_decoding = !constants.is_empty();
    importing.define_constants(&model.initializers);
    importing.settled.extend(0..importing.builder.graph.values.len());
    for (name, tensor) in constants {
        let id = importing.builder.constant(tensor.clone());
        importing.define(name, Some(id));
    }
    for (name, tensor) in inputs {
        let id = importing.builder.input(name, tensor);
        importing.define(name, Some(id));
    }
    let failures = importing.nodes(0..model.main_nodes);
    *memo = std::mem::take(&mut importing.builder.memo);
    let mut problems = summarise(model, &failures);
    for name in &model.outputs {
        match importing.find(name) {
            Some(Some(id)) if importing.builder.sequences.contains_key(&id) => {
                problems.push(format!(
                    "the output `{}` is not a tensor, but a sequence",
                    printable(name)
                ));
            }
            Some(id) => importing.builder.graph.outputs.extend(id.map(|id| (name.clone(), id))),
            None => problems.push(format!("no node makes the output `{}`", printable(name))),
        }
    }
    if !problems.is_empty() {
        let heading = if failures.len() > 1 {
            format!("{} nodes cannot run:\n  ", failures.len())
        } else {
            String::new()
        };
        return Err(Error::at(model.path.display(), heading + &problems.join("\n  ")));
    }
    let Builder { mut graph, parameters, assumed, mut computed, .. } = importing.builder;
    for (node, id) in assumed {
        graph.outputs.push((model.place(node), id));
        graph.assumed.extend(computed.remove(&id));
    }
    graph.prune();
    Ok(Imported { graph, parameters: parameters.into_iter().collect() })
}

/// A line for each operator among the nodes that failed, about the first of them.
fn summarise(model: &Model, failures: &[(usize, String)]) -> Vec<String> {
    let mut kinds: Vec<(&(usize, String), usize)> = Vec::new();
    for failure in failures {
        let operator = &model.nodes[failure.0].operator;
        match kinds.iter_mut().find(|(first, _)| model.nodes[first.0].operator == *operator) {
            Some((_, others)) => *others += 1,
            None => kinds.push((failure, 0)),
        }
    }
    let line = |(&(node, ref problem), others): (&(usize, String), usize)| match others {
        0 => format!("{}: {problem}", model.place(node)),
        _ => format!("{}: {problem}; and {others} more of its kind", model.place(node)),
    };
    kinds.into_iter().map(line).collect()
}

impl<'a> Importing<'a> {
    fn define(&mut self, name: &'a str, id: Option<Id>) {
        if let Some(scope) = self.scopes.last_mut() {
            scope.insert(name, id);
        }
    }

    fn define_constants(&mut self, constants: &'a HashMap<String, Tensor>) {
        for (name, tensor) in constants {
            let id = self.builder.constant(tensor.clone());
            self.define(name, Some(id));
        }
    }

    fn find(&self, name: &str) -> Option<Option<Id>> {
        self.scopes.iter().rev().find_map(|scope| scope.get(name).copied())
    }

    /// Builds the model's nodes with these numbers, and gives those that failed.
    fn nodes(&mut self, indices: Range<usize>) -> Vec<(usize, String)> {
        let mut failures = Vec::new();
        for index in indices {
            self.builder.node = index;
            let results = self.remembered_node(index).unwrap_or_else(|problem| {
                failures.push((index, problem));
                Vec::new()
            });
            for (position, name) in self.model.nodes[index].outputs.iter().enumerate() {
                self.define(name, results.get(position).copied());
            }
        }
        failures
    }

    /// The node's outputs; none if it follows a node that failed.
    fn node(&mut self, index: usize) -> Checked<Vec<Id>> {
        let node = &self.model.nodes[index];
        let mut inputs = Vec::new();
        for name in &node.inputs {
            match self.find(name) {
                _ if name.is_empty() => inputs.push(None),
                Some(None) => return Ok(Vec::new()),
                Some(id) => inputs.push(id),
                None => {
                    return Err(format!("no earlier node makes its input `{}`", printable(name)));
                }
            }
        }
        let reads_sequence =
            inputs.iter().flatten().any(|id| self.builder.sequences.contains_key(id));
        require!(
            !reads_sequence || table::takes_sequences(&node.operator),
            "it needs tensors, not a sequence"
        );
        let call = Call { node, opset: self.model.opset, inputs };
        self.builder.count_work()?;
        let results = table::apply(self, &call)?;
        for position in results.len()..node.outputs.len() {
            require!(!call.wants_output(position), "its output {position} is not supported");
        }
        Ok(results)
    }
}

impl Model {
    /// How messages name a node.
    pub(crate) fn place(&self, index: usize) -> String {
        let node = &self.nodes[index];
        format!("node {index} `{}` ({})", node.name, node.operator)
    }
}
