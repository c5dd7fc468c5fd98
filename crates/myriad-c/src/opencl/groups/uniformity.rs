//! Finds which values, and which paths, may differ between the items of a group.
//!
//! A load from one address counts as the same for all items. If an item could change it between two
//! stops while another reads it, the kernel has a race, and OpenCL leaves its results open.

use std::collections::BTreeSet;

use corefield_myriad_ir::{BlockId, Callee, Function, FunctionId, Operation, Program, Value};

use super::{flow, inline::callers_of, stop_name};

pub(super) struct Uniformity {
    /// The values that may differ.
    pub varying: BTreeSet<Value>,
    /// The blocks that some items may run while others do not.
    pub divergent: BTreeSet<BlockId>,
    /// The functions that do more than give a result.
    effectful: BTreeSet<FunctionId>,
}

impl Uniformity {
    pub fn of(function: &Function, program: &Program, local_id: [Value; 3]) -> Self {
        let effectful = callers_of(program, |operation| {
            !matches!(operation, Operation::Call(Callee::Function(_), _))
                && flow::has_effect(operation)
        });
        let mut this = Self { varying: local_id.into(), divergent: BTreeSet::new(), effectful };
        let (order, joins) = (flow::block_order(function), flow::post_dominators(function));
        let mut forks = BTreeSet::new();
        loop {
            let before = (this.varying.len(), forks.len());
            for &id in &order {
                let block = &function.blocks[id.0 as usize];
                for instruction in &block.instructions {
                    let operation = &instruction.operation;
                    // Each item has a frame of its own.
                    let varies = matches!(operation, Operation::Frame(_))
                        || this.has_effect(operation)
                        || this.has_varying_operand(operation);
                    if varies && stop_name(program, operation).is_none() {
                        this.varying.extend(&instruction.results);
                    }
                }
                let is_fork = flow::condition(&block.terminator).is_some_and(|it| this.varies(it));
                if is_fork && forks.insert(id) {
                    let is_join = |block| Some(block) == joins[id.0 as usize];
                    for first in flow::successors(function, id) {
                        let between = flow::reached_from(function, first, is_join);
                        this.divergent.extend(between.into_iter().filter(|&it| !is_join(it)));
                    }
                }
                let is_uncertain = is_fork || this.divergent.contains(&id);
                for edge in block.terminator.edges() {
                    let parameters = &function.blocks[edge.block.0 as usize].parameters;
                    for (&parameter, &argument) in parameters.iter().zip(&edge.arguments) {
                        if is_uncertain || this.varies(argument) {
                            this.varying.insert(parameter);
                        }
                    }
                }
            }
            if before == (this.varying.len(), forks.len()) {
                return this;
            }
        }
    }

    pub fn varies(&self, value: Value) -> bool {
        self.varying.contains(&value)
    }

    pub fn has_varying_operand(&self, operation: &Operation) -> bool {
        flow::operands(operation).into_iter().any(|operand| self.varies(operand))
    }

    /// Whether each item must run `operation`, even with the same operands.
    pub fn has_effect(&self, operation: &Operation) -> bool {
        match operation {
            Operation::Call(Callee::Function(callee), _) => self.effectful.contains(callee),
            _ => flow::has_effect(operation),
        }
    }
}
