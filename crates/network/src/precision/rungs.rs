//! A choice of rungs that carries over to the same model's graphs for other shapes.

use std::collections::HashMap;

use super::Choice;
use crate::{
    format::Storage,
    graph::{Graph, Id, Key},
    plan::{Geometry, Method},
};

#[derive(Clone, PartialEq)]
pub(crate) struct Rungs {
    widths: HashMap<Key, Storage>,
    /// By a product's node, and its rank among that node's products.
    methods: HashMap<Key, Method>,
    /// For whatever those do not name.
    usual: (Storage, Method),
    normalises_words: bool,
}

/// Each product's key, and the value that it makes.
fn products(graph: &Graph) -> impl Iterator<Item = (Key, Id)> {
    let mut counts: HashMap<usize, usize> = HashMap::new();
    let products = graph.operations.iter().filter(|own| Geometry::of(&own.primitive).is_some());
    products.map(move |product| {
        let count = counts.entry(product.nodes[0]).or_default();
        *count += 1;
        ((product.nodes[0], *count), product.output)
    })
}

impl Rungs {
    /// The same rungs everywhere.
    pub fn uniform(width: Storage, method: Method) -> Self {
        Self {
            widths: HashMap::new(),
            methods: HashMap::new(),
            usual: (width, method),
            normalises_words: false,
        }
    }

    /// Those of `choice`, which was made for `graph`.
    pub fn of(graph: &Graph, choice: &Choice) -> Self {
        let mut rungs = Self::uniform(Storage::I16, Method::Halves);
        for (value, &width) in graph.values.iter().zip(&choice.widths) {
            if width > Storage::I16 {
                let widest = rungs.widths.entry(value.key).or_insert(width);
                *widest = width.max(*widest);
            }
        }
        rungs.methods = products(graph).map(|(key, id)| (key, choice.methods[id])).collect();
        rungs.normalises_words = choice.normalises_words;
        rungs
    }

    /// Gives the values with that key 16 bits.
    pub fn narrow(&mut self, key: Key) {
        self.widths.insert(key, Storage::I16);
    }

    pub fn choice(&self, graph: &Graph) -> Choice {
        let (width, method) = self.usual;
        let widths =
            graph.values.iter().map(|value| *self.widths.get(&value.key).unwrap_or(&width));
        let mut methods = vec![method; graph.values.len()];
        for (key, id) in products(graph) {
            methods[id] = *self.methods.get(&key).unwrap_or(&method);
        }
        Choice { widths: widths.collect(), methods, normalises_words: self.normalises_words }
            .with_bytes(graph)
    }
}
