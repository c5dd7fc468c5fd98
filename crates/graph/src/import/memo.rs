//! Constants that one import leaves to the next, when a model is imported for many shapes.

use std::{collections::HashMap, sync::Arc};

use super::builder::Builder;
use crate::{error::Checked, graph::Id, tensor::Tensor};

/// Each later graph gets the very same tensors, so a chip can tell that it has them already.
#[derive(Default)]
pub(crate) struct Memo {
    /// By node: what [`Builder::remember`] made, with the operands that it was made from.
    made: HashMap<usize, Vec<(Vec<Tensor>, Tensor)>>,
}

impl Builder {
    /// The tensor that `make` builds from the constants `operands`. It is built only the first time
    /// that the node in hand asks for it with those, so it may depend on nothing else but the node's
    /// attributes.
    #[allow(dead_code)]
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
