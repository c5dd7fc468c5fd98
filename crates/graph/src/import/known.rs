//! Operands whose values shape the graph: weights, scales, shapes and conditions.

use std::collections::BTreeSet;

use corefield_fabric::interrupt;

use super::builder::Builder;
use crate::{
    error::{Checked, require},
    graph::{Id, Operation, Primitive},
    reference::evaluate,
    tensor::{DType, Tensor},
};

/// The most primitives between a graph input and a parameter that is worked out from it.
const PARAMETER_DEPTH: usize = 8;

impl Builder {
    /// The value of an operand that shapes the plan: a constant, or a graph input that has only
    /// been rearranged or converted. Such an input is then noted as a parameter.
    pub fn try_known(&mut self, id: Id) -> Option<Tensor> {
        let mut read = Vec::new();
        let tensor = self.work_out(id, PARAMETER_DEPTH, &mut read)?;
        self.parameters.extend(read);
        Some(tensor)
    }

    /// As [`Self::try_known`], with an error that calls the operand `what`.
    pub fn known(&mut self, id: Id, what: &str) -> Checked<Tensor> {
        self.try_known(id).ok_or_else(|| {
            format!("its {what} must be known before the run, but the network computes it")
        })
    }

    fn work_out(&self, id: Id, depth: usize, read: &mut Vec<String>) -> Option<Tensor> {
        if let Some(constant) = self.graph.constant(id) {
            return Some(constant.clone());
        }
        if let Some((name, tensor)) = self.given.get(&id) {
            read.push(name.clone());
            return Some(tensor.clone());
        }
        let Operation { primitive, inputs, .. } = &self.graph.operations[self.producers[&id]];
        let is_shape_arithmetic = self.dtype(id) == DType::I64 && self.len(id) <= 16;
        let only_converts = matches!(
            primitive,
            Primitive::Reshape
                | Primitive::View(_)
                | Primitive::Cast
                | Primitive::Dequantise { .. }
        );
        let is_small = |&input: &Id| self.len(input) <= 16;
        if depth == 0 || !(only_converts || is_shape_arithmetic && inputs.iter().all(is_small)) {
            return None;
        }
        let operands = inputs.iter().map(|&input| self.work_out(input, depth - 1, read));
        let operands: Vec<Tensor> = operands.collect::<Option<_>>()?;
        evaluate(primitive, &operands.iter().collect::<Vec<_>>(), &self.graph.values[id]).ok()
    }

    /// The value of a shape, a count or a condition. If the network computes it, the host works it
    /// out for the inputs in hand, and it becomes a further output that the run must reproduce.
    pub fn assume(&mut self, id: Id) -> Checked<Tensor> {
        if let Some(tensor) = self.try_known(id) {
            return Ok(tensor);
        }
        // Only the operations that lead to it are worked out.
        let (mut wanted, mut needed) = (vec![id], BTreeSet::new());
        while let Some(id) = wanted.pop() {
            if let Some(&index) =
                self.producers.get(&id).filter(|_| !self.computed.contains_key(&id))
                && needed.insert(index)
            {
                wanted.extend(&self.graph.operations[index].inputs);
            }
        }
        for index in needed {
            let Operation { primitive, inputs, output, .. } = &self.graph.operations[index];
            require!(!interrupt::requested(), "interrupted in the float run");
            let operand = |id: &Id| {
                let given = self.given.get(id).map(|(_, tensor)| tensor);
                self.graph.constant(*id).or(given).unwrap_or_else(|| &self.computed[id])
            };
            let operands: Vec<&Tensor> = inputs.iter().map(operand).collect();
            let result = evaluate(primitive, &operands, &self.graph.values[*output]);
            let result =
                result.map_err(|problem| format!("in working out its operands, {problem}"))?;
            self.computed.insert(*output, result);
        }
        if self.assumed.iter().all(|&(_, earlier)| earlier != id) {
            self.assumed.push((self.node, id));
        }
        Ok(self.computed[&id].clone())
    }

    /// As [`Self::assume`], for a single number.
    pub fn assume_number(&mut self, id: Id, what: &str) -> Checked<f64> {
        self.assume(id)?.only().ok_or_else(|| format!("its {what} must be a single number"))
    }
}
