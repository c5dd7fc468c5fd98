//! Constants that one import leaves to the next, when a model is imported for many shapes.

use std::{collections::HashMap, sync::Arc};

use super::{Importing, builder::Builder};
use crate::{error::Checked, graph::Id, tensor::Tensor};

/// Each later graph gets the very same tensors, so a chip can tell that it has them already.
#[derive(Default)]
pub(crate) struct Memo {
    /// By node: what [`Builder::remember`] made, with the operands that it was made from.
    made: HashMap<usize, Vec<(Vec<Tensor>, Tensor)>>,
    /// By node: the results of those that depend on no input, nor on an input's shape.
    settled: HashMap<usize, Vec<Tensor>>,
}

impl Importing<'_> {
    /// As [`Self::node`], but a node of the main graph that depends on no input is built only once.
    pub(super) fn remembered_node(&mut self, index: usize) -> Checked<Vec<Id>> {
        // An input that has a default is settled in one import, and may be given in the next.
        let known = self.builder.memo.settled.get(&index);
        let results = match known.filter(|_| self.reads_only_settled(index)) {
            Some(tensors) => {
                tensors.iter().map(|own| self.builder.graph.add_constant(own.clone())).collect()
            }
            None => {
                let results = self.node(index)?;
                let Some(tensors) = self.settled_results(index, &results) else {
                    return Ok(results);
                };
                self.builder.memo.settled.insert(index, tensors);
                results
            }
        };
        self.settled.extend(&results);
        Ok(results)
    }

    fn reads_only_settled(&self, index: usize) -> bool {
        let is_settled = |name: &String| {
            name.is_empty()
                || self.find(name).flatten().is_some_and(|id| self.settled.contains(&id))
        };
        self.model.nodes[index].inputs.iter().all(is_settled)
    }

    /// The tensors of a node's `results`, if no import of the model could give others.
    fn settled_results(&self, index: usize, results: &[Id]) -> Option<Vec<Tensor>> {
        let (node, builder) = (&self.model.nodes[index], &self.builder);
        let tensor =
            |id: &Id| builder.graph.constant(*id).filter(|_| !builder.sequences.contains_key(id));
        let tensors = results.iter().map(tensor).collect::<Option<Vec<&Tensor>>>()?;
        let is_fixed = index < self.model.main_nodes
            && !results.is_empty()
            && self.reads_only_settled(index)
            && node.attributes.values().all(|attribute| attribute.body.is_none());
        is_fixed.then(|| tensors.into_iter().cloned().collect())
    }
}

impl Builder {
    /// The tensor that `make` builds from the constants `operands`. It is built only the first time
    /// that the node in hand asks for it with those, so it may depend on nothing else but the node's
    /// attributes.
    pub fn remember(
        &mut self,
        operands: &[Id],
        make: impl FnOnce() -> Checked<Tensor>,
    ) -> Checked<Tensor> {
        let constants = operands.iter().map(|&id| self.graph.constant(id).cloned());
        let Some(operands) = constants.collect::<Option<Vec<Tensor>>>() else { return make() };
        let is_same = |(a, b): (&Tensor, &Tensor)| {
            Arc::ptr_eq(&a.data, &b.data) && (a.dtype, &a.shape) == (b.dtype, &b.shape)
        };
        let made = self.memo.made.entry(self.node).or_default();
        let known = made
            .iter()
            .find(|(own, _)| own.len() == operands.len() && own.iter().zip(&operands).all(is_same));
        if let Some((_, tensor)) = known {
            return Ok(tensor.clone());
        }
        let tensor = make()?;
        made.push((operands, tensor.clone()));
        Ok(tensor)
    }
}
