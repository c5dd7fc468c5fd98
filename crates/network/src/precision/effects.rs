//! Measuring how much rounding each tensor would move the outputs.
//!
//! The outputs' elements get random weights, scaled as the judge scales their errors, and the
//! gradient of their weighted sum is carried back through the float run. Independent errors of
//! variance `v` in a tensor then add `v` times its gradient's energy to the outputs' squared error.
//! So one backward pass measures every tensor, at about the cost of the float run.
//!
//! A comparison has no gradient. Its operands get weights of their own, which are large where it
//! is close.

use std::collections::HashMap;

use corefield_fabric::interrupt;
use corefield_graph::calibration::Calibration as Tables;

use super::{
    adjoints::{backwards, unspread},
    has_weights,
    products::{self, ProductEffect},
};
use crate::{
    accuracy::probe,
    error::Checked,
    graph::{Binary, Clamp, Graph, Id, Key, Operation, Primitive, Round},
    plan::Geometry,
    reference::{Values, spread},
    tensor::Tensor,
};

const SEED: u64 = 0;
/// A decision that must come out the same keeps this many standard deviations clear of changing.
const CLEARANCE: f32 = 3.0;
/// An error in the operands of any other decision counts this many times as much as in an output.
const DECISION_WEIGHT: f32 = 4.0;
/// What the model itself quantises should be right to this share of a step.
const STEP_SHARE: f32 = 0.05;

/// The squared effects of rounding, by tensor.
#[derive(Default)]
pub(crate) struct Effects {
    values: HashMap<Key, f64>,
    products: HashMap<Key, ProductEffect>,
}

/// The energy of a gradient over the values that are not zero, which every format holds exactly.
pub(super) fn weighted_energy(gradient: &[f32], values: &[f32]) -> f64 {
    let mut sums = [0.0; 8];
    for (gradient, values) in gradient.chunks(8).zip(values.chunks(8)) {
        for ((sum, &g), &value) in sums.iter_mut().zip(gradient).zip(values) {
            *sum += if value != 0.0 { f64::from(g) * f64::from(g) } else { 0.0 };
        }
    }
    sums.iter().sum()
}

struct Pass<'a> {
    graph: &'a Graph,
    values: &'a Values,
    gradients: Vec<Option<Vec<f32>>>,
    /// The values on which an integer output, a shape or an index depends.
    critical: Vec<bool>,
    /// The error that the outputs may have.
    budget: f32,
    random: fastrand::Rng,
}

impl Effects {
    pub const TABLE: &str = "effects";
    const PRODUCT_TABLE: &str = "product_effects";
    const PRODUCT_COLUMNS: [&str; 5] = ["left", "right", "bytes", "weights", "rows"];

    pub fn write(&self, to: &mut Tables) {
        to.put(Self::TABLE, ["effect"], self.values.iter().map(|(&key, &effect)| (key, [effect])));
        let row = |(&key, effect): (&Key, &ProductEffect)| {
            let ProductEffect { operands: [left, right], bytes, weights, rows } = *effect;
            (key, [left, right, bytes, weights, rows])
        };
        to.put(Self::PRODUCT_TABLE, Self::PRODUCT_COLUMNS, self.products.iter().map(row));
    }

    pub fn read(tables: &Tables) -> Checked<Self> {
        let values = tables.get(Self::TABLE, ["effect"])?.into_iter();
        let products = tables.get(Self::PRODUCT_TABLE, Self::PRODUCT_COLUMNS)?.into_iter();
        let product = |(key, [left, right, bytes, weights, rows]): (Key, [f64; 5])| {
            (key, ProductEffect { operands: [left, right], bytes, weights, rows })
        };
        Ok(Self {
            values: values.map(|(key, [effect])| (key, effect)).collect(),
            products: products.map(product).collect(),
        })
    }

    pub(super) fn of_value(&self, key: Key) -> f64 {
        self.values.get(&key).copied().unwrap_or_default()
    }

    pub(super) fn of_product(&self, key: Key) -> ProductEffect {
        self.products.get(&key).copied().unwrap_or_default()
    }

    /// Measures them on one float run of `graph`, whose outputs may have an error of `budget`.
    pub fn measure(graph: &Graph, values: &Values, budget: f64) -> Self {
        let count = graph.values.len();
        let mut pass = Pass {
            graph,
            values,
            gradients: vec![None; count],
            critical: vec![false; count],
            budget: budget as f32,
            random: fastrand::Rng::with_seed(SEED),
        };
        let mut effects = Self::default();
        pass.weigh_outputs();
        let quantisers = graph.operations.iter();
        let quantisers =
            quantisers.filter(|o| matches!(o.primitive, Primitive::Quantise { .. })).count();
        for operation in graph.operations.iter().rev().take_while(|_| !interrupt::requested()) {
            pass.weigh_operands(operation, quantisers);
            if let Some(gradient) = effects.take(&mut pass, operation.output) {
                effects.carry_back(&mut pass, operation, gradient);
            }
        }
        graph.inputs.iter().for_each(|&(_, id)| drop(effects.take(&mut pass, id)));
        effects
    }

    /// A value's finished gradient, whose energy is noted.
    fn take(&mut self, pass: &mut Pass, id: Id) -> Option<Vec<f32>> {
        let mut gradient = pass.gradients[id].take()?;
        // An infinity or a NaN among the values leaves nothing to go by.
        gradient.iter_mut().for_each(|g| *g = if g.is_nan() { 0.0 } else { g.clamp(-1e37, 1e37) });
        let energy = weighted_energy(&gradient, &pass.value(id).floats());
        self.values.insert(pass.graph.values[id].key, energy);
        Some(gradient)
    }

    fn carry_back(&mut self, pass: &mut Pass, operation: &Operation, mut gradient: Vec<f32>) {
        let Operation { primitive, inputs, output, clamp, .. } = operation;
        let (graph, y) = (pass.graph, pass.value(*output));
        let operands: Vec<&Tensor> = inputs.iter().map(|&id| pass.value(id)).collect();
        if *clamp != Clamp::NONE {
            let (low, high) = (clamp.low as f32, clamp.high as f32);
            let kept = |(g, &y): (&mut f32, &f32)| *g = if y > low && y < high { *g } else { 0.0 };
            gradient.iter_mut().zip(&*y.floats()).for_each(kept);
        }
        let Some(geometry) = Geometry::of(primitive) else {
            for (position, &id) in inputs.iter().enumerate() {
                let varies = graph.constant(id).is_none();
                pass.give(
                    id,
                    varies
                        .then(|| backwards(operation, &operands, y, &gradient, position))
                        .flatten(),
                );
            }
            return;
        };
        let (weighted, factors) =
            (has_weights(graph, primitive, inputs), [operands[0], operands[1]]);
        let (effect, gradients) =
            products::measure(geometry, weighted, factors, &gradient, &mut pass.random);
        self.products.insert(graph.values[*output].key, effect);
        inputs.iter().zip(gradients).for_each(|(&id, gradient)| pass.give(id, gradient));
    }
}

impl<'a> Pass<'a> {
    fn value(&self, id: Id) -> &'a Tensor {
        self.values[id].as_ref().expect("a float run keeps every value that it makes or reads")
    }

    fn give(&mut self, id: Id, gradient: Option<Vec<f32>>) {
        match (&mut self.gradients[id], gradient) {
            (Some(sums), Some(more)) => sums.iter_mut().zip(more).for_each(|(sum, g)| *sum += g),
            (none, gradient @ Some(_)) if self.graph.constant(id).is_none() => *none = gradient,
            _ => {}
        }
    }

    fn signed(&mut self, weights: impl Iterator<Item = f32>) -> Vec<f32> {
        weights.map(|weight| if self.random.bool() { weight } else { -weight }).collect()
    }

    fn weigh_outputs(&mut self) {
        let (own, quantised) = (self.graph.own_outputs().len(), self.graph.after_quantisation());
        for (index, &(_, id)) in self.graph.outputs.iter().enumerate() {
            if index >= own || !(self.graph.varies(id) || quantised[id]) {
                self.critical[id] = true;
            } else if self.graph.constant(id).is_none() {
                let weights = probe(self.value(id), &mut self.random);
                self.give(id, Some(weights));
            }
        }
    }

    /// Gives weights to the operands of a decision, or of one of the graph's `quantisers`.
    fn weigh_operands(&mut self, operation: &Operation, quantisers: usize) {
        let Operation { primitive, inputs, output, .. } = operation;
        let critical = self.critical[*output];
        inputs.iter().for_each(|&id| self.critical[id] |= critical);
        if matches!(primitive, Primitive::Gather(_) | Primitive::Scatter { .. }) {
            self.critical[inputs[1]] = true;
        }
        let shape = &self.graph.values[*output].shape;
        let count = self.graph.values[*output].len();
        if let Primitive::Quantise { scale, .. } = *primitive {
            let weight = self.budget / (STEP_SHARE * scale * ((count * quantisers) as f32).sqrt());
            let weights = self.signed(std::iter::repeat_n(weight, count));
            return self.give(inputs[0], Some(weights));
        }
        if !self.graph.decides(operation) {
            return;
        }
        let operands: Vec<&Tensor> = inputs.iter().map(|&id| self.value(id)).collect();
        let spread: Vec<_> = operands.iter().map(|x| spread(x.floats(), &x.shape, shape)).collect();
        let x = &spread[0];
        let margins = margins(primitive, x, &spread[spread.len() - 1]);
        let energy: f64 = x.iter().filter(|x| x.abs() < 1e30).map(|&x| f64::from(x).powi(2)).sum();
        let usual = if energy > 0.0 { DECISION_WEIGHT / energy.sqrt() as f32 } else { 0.0 };
        // A whole number that is rounded changes with the least error. Equal operands of a
        // comparison are usually one number, whose errors are the same.
        let (rounds, close) =
            (matches!(primitive, Primitive::Round(_) | Primitive::Cast), CLEARANCE * self.budget);
        let weight = |(&margin, &x): (&f32, &f32)| match margin {
            0.0 if x == 0.0 || !rounds => usual,
            _ if critical || margin == 0.0 => close / margin.max(f32::EPSILON * x.abs()),
            _ => usual,
        };
        let weights = self.signed(margins.iter().zip(&**x).map(weight));
        for ((&id, operand), sign) in inputs.iter().zip(operands).zip([1.0, -1.0]) {
            self.give(
                id,
                Some(unspread(weights.iter().map(|w| sign * w).collect(), operand, shape)),
            );
        }
    }
}

/// How far each element of `x` is from changing a decision. A comparison is with `other`.
fn margins(primitive: &Primitive, x: &[f32], other: &[f32]) -> Vec<f32> {
    let to_whole = |x: &f32| (x - x.round()).abs();
    match *primitive {
        Primitive::Binary(Binary::Equal | Binary::Less) => {
            x.iter().zip(other).map(|(a, b)| (a - b).abs()).collect()
        }
        Primitive::Round(Round::Nearest) => x.iter().map(|x| 0.5 - to_whole(x)).collect(),
        Primitive::OrderKey { length, count } => {
            let mut margins = vec![f32::INFINITY; x.len()];
            for (row, margins) in x.chunks(length).zip(margins.chunks_mut(length)) {
                let mut order: Vec<usize> = (0..length).collect();
                order.sort_unstable_by(|&a, &b| row[b].total_cmp(&row[a]));
                for pair in order.windows(2).take(count) {
                    let gap = row[pair[0]] - row[pair[1]];
                    pair.iter().for_each(|&at| margins[at] = margins[at].min(gap));
                }
            }
            margins
        }
        _ => x.iter().map(to_whole).collect(),
    }
}
