//! The weight files that a model names, found without reading any weights.

use std::{
    collections::BTreeSet,
    path::{Component, Path, PathBuf},
};

use prost::Message;

use super::{Model, read_whole};

// Only the fields of ONNX's messages that lead to a tensor's `external_data`.
#[derive(Message)]
struct File {
    #[prost(message, optional, tag = "7")]
    graph: Option<Graph>,
    #[prost(message, repeated, tag = "25")]
    functions: Vec<Function>,
}

#[derive(Message)]
struct Function {
    #[prost(message, repeated, tag = "7")]
    node: Vec<Node>,
}

#[derive(Message)]
struct Graph {
    #[prost(message, repeated, tag = "1")]
    node: Vec<Node>,
    #[prost(message, repeated, tag = "5")]
    initializer: Vec<Tensor>,
    #[prost(message, repeated, tag = "15")]
    sparse_initializer: Vec<SparseTensor>,
}

#[derive(Message)]
struct SparseTensor {
    #[prost(message, optional, tag = "1")]
    values: Option<Tensor>,
    #[prost(message, optional, tag = "2")]
    indices: Option<Tensor>,
}

#[derive(Message)]
struct Node {
    #[prost(message, repeated, tag = "5")]
    attribute: Vec<Attribute>,
}

#[derive(Message)]
struct Attribute {
    #[prost(message, optional, tag = "5")]
    t: Option<Tensor>,
    #[prost(message, optional, tag = "6")]
    g: Option<Graph>,
    #[prost(message, optional, tag = "22")]
    sparse_tensor: Option<SparseTensor>,
}

#[derive(Message)]
struct Tensor {
    #[prost(message, repeated, tag = "13")]
    external_data: Vec<super::proto::Entry>,
}

impl Model {
    /// The external weight files that the model at `path` names, as paths from its folder.
    ///
    /// What [`Model::load`] would refuse gives none: a damaged model, or a file outside the folder.
    pub fn weight_files(path: &Path) -> Vec<PathBuf> {
        let file = read_whole(path).ok().and_then(|bytes| File::decode(&*bytes).ok());
        let File { graph, functions } = file.unwrap_or_default();
        let mut graphs = Vec::from_iter(graph);
        graphs.extend(functions.into_iter().map(|it| Graph { node: it.node, ..Graph::default() }));
        let mut names = BTreeSet::new();
        while let Some(Graph { node, initializer: mut tensors, sparse_initializer: mut sparse }) =
            graphs.pop()
        {
            for attribute in node.into_iter().flat_map(|node| node.attribute) {
                tensors.extend(attribute.t);
                graphs.extend(attribute.g);
                sparse.extend(attribute.sparse_tensor);
            }
            tensors.extend(sparse.into_iter().flat_map(|it| [it.values, it.indices]).flatten());
            let entries = tensors.into_iter().flat_map(|tensor| tensor.external_data);
            names.extend(entries.filter(|it| it.key == "location").map(|it| it.value));
        }
        let stays = |part: Component| matches!(part, Component::Normal(_) | Component::CurDir);
        names.into_iter().map(PathBuf::from).filter(|name| name.components().all(stays)).collect()
    }
}
