//! Weights that one node reads as they are and another transposed, as a language model's embeddings
//! and its last layer do.

use std::collections::HashMap;

use super::{Attribute, Model, Node};

/// Set on a `MatMul` whose second input is stored with its two axes the other way round.
pub(crate) const READS_TRANSPOSED: &str = "corefield: reads transposed";

impl Model {
    /// Leaves out each `Transpose` of a stored matrix that only products read, and has those read the
    /// matrix the other way round. The transposed copy would be among the model's largest tensors.
    pub(super) fn skip_transposes_of_weights(&mut self) {
        if self.nodes.len() > self.main_nodes {
            // A graph inside a node may give any name another meaning, or pass it on.
            return;
        }
        let mut readers: HashMap<&str, Vec<(usize, usize)>> = HashMap::new();
        for (index, node) in self.nodes.iter().enumerate() {
            for (position, name) in node.inputs.iter().enumerate() {
                readers.entry(name).or_default().push((index, position));
            }
        }
        let mut skipped = Vec::new();
        for (index, node) in self.nodes.iter().enumerate() {
            let ([source], [result]) = (&node.inputs[..], &node.outputs[..]) else { continue };
            let is_product = |&(reader, position): &(usize, usize)| {
                self.nodes[reader].operator == "MatMul" && position == 1
            };
            if swaps_two_axes(node)
                && self.initializers.get(source).is_some_and(|matrix| matrix.shape.len() == 2)
                && self.inputs.iter().all(|input| input.name != *source)
                && !self.outputs.contains(result)
                && let Some(products) = readers.get(&result[..])
                && products.iter().all(is_product)
            {
                skipped.push((index, products.clone()));
            }
        }
        for (index, products) in skipped {
            self.nodes[index].operator = "Identity".to_owned();
            for (product, _) in products {
                let set = Attribute { int: 1, ..Attribute::default() };
                self.nodes[product].attributes.insert(READS_TRANSPOSED.to_owned(), set);
            }
        }
    }
}

fn swaps_two_axes(node: &Node) -> bool {
    node.operator == "Transpose" && node.attributes.get("perm").is_none_or(|own| own.ints == [1, 0])
}
