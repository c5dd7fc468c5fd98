//! From ONNX nodes to primitives, for inputs of known shapes.

mod builder;
mod call;
mod constants;
mod convolution;
mod elementwise;
mod matrices;
mod movement;
mod normalisation;
mod pooling;
mod quantised;
mod reductions;
mod resize;
mod table;

use std::collections::HashMap;

use builder::Builder;
use call::Call;
pub(crate) use table::is_supported;
pub use table::operators;

use crate::{
    Error,
    error::{Checked, printable, require},
    graph::{Graph, Id},
    inputs::Tensors,
    onnx::Model,
};

pub(crate) struct Imported {
    pub graph: Graph,
    /// The inputs whose values, and not only shapes, went into the graph.
    pub parameters: Vec<String>,
}

/// Values by ONNX name. `None` marks the output of a node that failed, or that follows one.
type Scope<'a> = HashMap<&'a str, Option<Id>>;

/// Builds the graph of `model` for `inputs`. Every node that cannot be built is reported.
pub(crate) fn import(model: &Model, inputs: &Tensors) -> Result<Imported, Error> {
    let mut builder = Builder::default();
    let mut scope = Scope::new();
    for (name, tensor) in &model.initializers {
        scope.insert(name, Some(builder.constant(tensor.clone())));
    }
    for (name, tensor) in inputs {
        scope.insert(name, Some(builder.input(name, tensor)));
    }
    let mut problems = Vec::new();
    for (index, node) in model.nodes.iter().enumerate() {
        builder.begin_node(index);
        let results = import_node(&mut builder, model, index, &scope).unwrap_or_else(|problem| {
            problems.push(format!("{}: {problem}", model.place(index)));
            Vec::new()
        });
        for (position, name) in node.outputs.iter().enumerate() {
            scope.insert(name, results.get(position).copied());
        }
    }
    for name in &model.outputs {
        match scope.get(name.as_str()) {
            Some(&id) => builder.graph.outputs.extend(id.map(|id| (name.clone(), id))),
            None => problems.push(format!("no node makes the output `{}`", printable(name))),
        }
    }
    match &problems[..] {
        [] => {}
        [only] => return Err(Error::at(model.path.display(), only)),
        many => {
            let list = format!("{} nodes cannot run:\n  {}", many.len(), many.join("\n  "));
            return Err(Error::at(model.path.display(), list));
        }
    }
    builder.graph.prune();
    Ok(Imported { graph: builder.graph, parameters: builder.parameters.into_iter().collect() })
}

/// The node's outputs; none if it follows a node that failed.
fn import_node(b: &mut Builder, model: &Model, index: usize, scope: &Scope) -> Checked<Vec<Id>> {
    let node = &model.nodes[index];
    let mut inputs = Vec::new();
    for name in &node.inputs {
        match scope.get(name.as_str()) {
            _ if name.is_empty() => inputs.push(None),
            Some(None) => return Ok(Vec::new()),
            Some(&id) => inputs.push(id),
            None => return Err(format!("no earlier node makes its input `{}`", printable(name))),
        }
    }
    let call = Call { node, opset: model.opset, inputs };
    let results = table::apply(b, &call)?;
    for position in results.len()..node.outputs.len() {
        require!(!call.wants_output(position), "its output {position} is not supported");
    }
    Ok(results)
}

impl Model {
    /// How messages name a node.
    pub(crate) fn place(&self, index: usize) -> String {
        let node = &self.nodes[index];
        format!("node {index} `{}` ({})", node.name, node.operator)
    }
}
