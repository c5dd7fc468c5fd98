//! Language models that keep a cache of keys and values: the graph of one step of generation.
//!
//! A step's graph is imported for its own number of tokens and length of context. Masks and
//! positions follow from those two numbers, so they enter as constants, and only the tokens vary.

mod keys;
mod ports;
mod rewrite;

use std::cell::RefCell;

use corefield_fabric::interrupt;
use ports::Ports;

use crate::{
    Error, Model, Precision,
    error::printable,
    fuse::fuse_around_weights,
    graph::{Graph, Id, Primitive},
    import::{Memo, import_with},
    inputs::Tensors,
    reference::{self, Values},
    tensor::Tensor,
};

/// A float run shows its values, and lets go of them, whenever they have this many elements.
const MOST_ELEMENTS_HELD: usize = 1 << 21;

/// The sizes of a cache that a model may leave open.
#[derive(Clone, Copy, Debug, Default)]
pub struct HeadShape {
    pub key_value_heads: Option<usize>,
    pub head_size: Option<usize>,
}

/// A model whose inputs and outputs have been recognised as a decoder's.
pub struct LanguageModel<'a> {
    pub model: &'a Model,
    ports: Ports<'a>,
    keeps_exact: bool,
    memo: RefCell<Memo>,
}

/// The keys or the values of one layer, after a step.
#[derive(Clone, Copy, Debug)]
pub struct Cache {
    /// Its maker is a `Concat` whose only input holds the step's own positions, which come last.
    pub value: Id,
    /// Heads, positions, and the elements of a head.
    pub dims: [usize; 3],
}

/// The work of one step.
pub struct Step {
    /// Its only input is the tokens. Its own output, if it has one, is the last rows of logits.
    pub graph: Graph,
    /// In the same order for every step.
    pub caches: Vec<Cache>,
    /// For each of the graph's inputs.
    pub inputs: Vec<Tensor>,
}

impl<'a> LanguageModel<'a> {
    pub fn new(model: &'a Model, heads: HeadShape, precision: Precision) -> Result<Self, Error> {
        let ports =
            Ports::find(model, heads).map_err(|why| Error::at(model.path.display(), why))?;
        let keeps_exact = matches!(precision, Precision::Auto | Precision::Float);
        Ok(Self { model, ports, keeps_exact, memo: RefCell::default() })
    }

    /// The caches before the first token.
    pub fn empty_past(&self) -> Vec<Tensor> {
        self.ports.caches.iter().map(ports::CachePort::empty).collect()
    }

    /// The step that takes `tokens` after the caches `past`, and gives the logits of the last
    /// `logit_rows` of them.
    pub fn step(&self, past: &[Tensor], tokens: &[u32], logit_rows: usize) -> Result<Step, Error> {
        let in_model = |problem| Error::at(self.model.path.display(), problem);
        let (inputs, constants): (Tensors, Tensors) = self.ports.feed(past, tokens);
        let mut graph =
            import_with(self.model, &inputs, &constants, &mut self.memo.borrow_mut())?.graph;
        let named = |graph: &Graph, name: &str| {
            let output = graph.own_outputs().iter().find(|(own, _)| own == name);
            output.expect("the ports are among the model's outputs").clone()
        };
        let presents = self.ports.caches.iter().map(|port| named(&graph, port.present));
        let logits = (logit_rows > 0).then(|| named(&graph, self.ports.logits));
        let (kept, declared): (Vec<_>, _) =
            (presents.chain(logits).collect(), graph.own_outputs().len());
        graph.outputs.splice(..declared, kept);
        graph.prune();
        fuse_around_weights(&mut graph, self.keeps_exact);

        let caches = rewrite::append_in_place(self.model, &mut graph, &self.ports.caches)
            .map_err(in_model)?;
        rewrite::read_caches_directly(&mut graph, &caches);
        if logit_rows > 0 {
            rewrite::keep_last_rows(&mut graph, caches.len(), logit_rows).map_err(in_model)?;
        }
        graph.prune();
        graph.outputs.drain(..caches.len());
        if let Some((name, _)) =
            graph.inputs.iter().find(|(name, _)| *name != self.ports.tokens.name)
        {
            return Err(in_model(format!(
                "it reads its cache `{}` other than through the output that extends it",
                printable(name)
            )));
        }
        keys::assign(&mut graph, &caches);
        let inputs = graph.inputs.iter().map(|(name, _)| inputs[name].clone()).collect();
        Ok(Step { graph, caches, inputs })
    }
}

impl Step {
    /// Runs the step in floating point after the caches `past`, and gives the graph's outputs and
    /// the longer caches.
    ///
    /// `observe` sees each computed value once, in batches, so that a long prompt need not hold them
    /// all. Of a cache it sees the new positions.
    pub fn run_in_floats(
        &self,
        model: &Model,
        past: &[Tensor],
        mut observe: impl FnMut(&Values),
    ) -> Result<(Vec<Tensor>, Vec<Tensor>), Error> {
        let graph = &self.graph;
        let (mut readers, mut present) = (graph.use_counts(), past.to_vec());
        let mut known: Values = vec![None; graph.values.len()];
        let (mut unseen, mut unseen_elements) = (known.clone(), 0);
        for (&(_, id), tensor) in graph.inputs.iter().zip(&self.inputs) {
            known[id] = Some(tensor.clone());
        }
        let find = |known: &Values, id: Id| {
            let tensor = graph.constant(id).or(known[id].as_ref());
            tensor.expect("a value is kept until its last reader has run").clone()
        };
        for operation in &graph.operations {
            if interrupt::requested() {
                return Err(model.error_at(operation.nodes[0], "interrupted in the float run"));
            }
            let mut operands: Vec<Tensor> =
                operation.inputs.iter().map(|&id| find(&known, id)).collect();
            let cache = self.caches.iter().position(|cache| cache.value == operation.output);
            let new_positions = cache.map(|_| operands[0].clone());
            if let Some(cache) = cache {
                operands.insert(0, past[cache].clone());
            }
            let result = reference::apply(model, graph, operation, &operands)?;
            if let Some(cache) = cache {
                present[cache] = result.clone();
            }
            // A reshaped value has the key, and so the range, of its source.
            if !matches!(operation.primitive, Primitive::Reshape) {
                let shown =
                    unseen[operation.output].insert(new_positions.unwrap_or(result.clone()));
                unseen_elements += shown.len();
            }
            if unseen_elements > MOST_ELEMENTS_HELD {
                observe(&unseen);
                unseen.fill(None);
                unseen_elements = 0;
            }
            known[operation.output] = Some(result);
            for &id in &operation.inputs {
                readers[id] -= 1;
                known[id].take_if(|_| readers[id] == 0);
            }
        }
        observe(&unseen);
        Ok((graph.outputs.iter().map(|&(_, id)| find(&known, id)).collect(), present))
    }

    /// Every value of the float run of a step that has no past.
    pub fn all_values(&self, model: &Model) -> Result<Values, Error> {
        reference::run(model, &self.graph, &self.inputs, &[], |_, _| {})
    }

    /// The same with noise at the model's own quantisers, which moves the outputs by as much as any
    /// two runtimes' may differ.
    pub fn dithered_values(&self, model: &Model) -> Result<Values, Error> {
        let mut random = fastrand::Rng::with_seed(0);
        let dither = |own: &_, operands: &mut _| reference::dither(own, operands, &mut random);
        reference::run(model, &self.graph, &self.inputs, &[], dither)
    }
}
