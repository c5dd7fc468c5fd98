//! The cheapest rungs whose measured effects add up to no more than a budget.
//!
//! Costs are rough cycles on a `q16`, whatever the machine, so that results do not depend on it.

use std::collections::{BTreeSet, HashMap};

use super::{Choice, Effects, Formats, has_weights};
use crate::{
    calibrate::Range,
    format::{Format, Storage},
    graph::{Id, Operation, Primitive},
    plan::{Geometry, Method},
};

/// No tensor is rounded by more than this many budgets, however little it seems to matter: a
/// gradient speaks only for small errors.
const LOCAL_LIMIT: f64 = 8.0;
const CYCLES_PER_BYTE_MAC: f64 = 1.0 / 2048.0;
/// Half of a weight's time on the link to DDR, since part of that is hidden.
const CYCLES_PER_WEIGHT_BYTE: f64 = 0.04;
/// One operation in software floating point, on one element.
const CYCLES_PER_FLOAT: f64 = 0.25;

/// One way to treat a tensor or a product.
#[derive(Clone, Copy)]
struct Rung<T> {
    what: T,
    cycles: f64,
    /// What it adds to the outputs' squared error.
    noise: f64,
}

/// The rungs open to each of some values. The last of each adds no noise.
type Ladders<T> = Vec<(Id, Vec<Rung<T>>)>;

/// The best rung of each ladder, if a unit of noise is worth `price` cycles.
fn best<T: Copy>(ladders: &Ladders<T>, price: f64) -> impl Iterator<Item = (Id, Rung<T>)> {
    let cost = move |rung: &Rung<T>| rung.cycles + price * rung.noise;
    ladders.iter().filter_map(move |(id, rungs)| {
        let usable = rungs.iter().filter(|rung| rung.noise.is_finite());
        Some((*id, *usable.min_by(|a, b| cost(a).total_cmp(&cost(b)))?))
    })
}

/// How a workload's costs depart from those of one run of its graph.
#[derive(Default)]
pub(crate) struct Costs {
    /// For some values, how many times the cycles of their rungs and of their products count.
    pub weights: HashMap<Id, f64>,
    /// See [`Choice::normalises_words`].
    pub normalises_words: bool,
}

fn weigh<T>(ladders: &mut Ladders<T>, weights: &HashMap<Id, f64>) {
    for (id, rungs) in ladders {
        let weight = weights.get(id).unwrap_or(&1.0);
        rungs.iter_mut().for_each(|rung| rung.cycles *= weight);
    }
}

pub(crate) struct Chosen {
    pub choice: Choice,
    /// The RMS error that it should give the outputs.
    pub error: f64,
    /// A rough count of its products' cycles, and of those that its wider tensors add.
    pub cycles: f64,
}

/// Rungs for an RMS error of `budget` in the outputs. The operations of the ONNX nodes in `lifted`
/// get floats.
pub(crate) fn choose(
    formats: &Formats,
    effects: &Effects,
    budget: f64,
    lifted: &BTreeSet<usize>,
) -> Chosen {
    choose_with(formats, effects, budget, lifted, &Costs::default())
}

/// The same with other `costs`.
pub(crate) fn choose_with(
    formats: &Formats,
    effects: &Effects,
    budget: f64,
    lifted: &BTreeSet<usize>,
    costs: &Costs,
) -> Chosen {
    let graph = formats.graph;
    let chooser = Chooser { formats, effects, local_limit: LOCAL_LIMIT * budget };
    // The work, in operations on floats, that each value's maker and readers would do.
    let mut work = vec![0.0; graph.values.len()];
    for Operation { primitive, inputs, output, .. } in &graph.operations {
        let elements = graph.values[*output].len().max(graph.values[inputs[0]].len()) as f64;
        let (operations, needs_floats) = match primitive {
            Primitive::Curve(curve) => (curve.size() as f64, true),
            Primitive::Softmax(_) => (6.0, true),
            Primitive::Normalise { .. } => (6.0, !costs.normalises_words),
            _ => (2.0, false),
        };
        for &id in inputs.iter().chain([output]).filter(|_| needs_floats) {
            work[id] += elements * operations;
        }
    }
    let open = (0..graph.values.len()).filter(|&id| formats.is_open(id) && !graph.values[id].exact);
    let mut widths: Ladders<Storage> = open.map(|id| (id, chooser.widths(id, work[id]))).collect();
    let products = graph.operations.iter().filter(|operation| !formats.is_settled(operation));
    let mut methods: Ladders<Method> =
        products.filter_map(|product| Some((product.output, chooser.methods(product)?))).collect();
    weigh(&mut widths, &costs.weights);
    weigh(&mut methods, &costs.weights);

    let noise = |price: f64| -> f64 {
        let of_widths = best(&widths, price).map(|(_, rung)| rung.noise);
        of_widths.chain(best(&methods, price).map(|(_, rung)| rung.noise)).sum()
    };
    let (mut low, mut high) = (-10.0, 40.0);
    for _ in 0..24 {
        let middle = (low + high) / 2.0;
        *if noise(libm::exp10(middle)) > budget * budget { &mut low } else { &mut high } = middle;
    }
    let price = libm::exp10(high);
    let mut choice = Choice::uniform(graph, Storage::I16, Method::Halves);
    choice.normalises_words = costs.normalises_words;
    best(&widths, price).for_each(|(id, rung)| choice.widths[id] = rung.what);
    best(&methods, price).for_each(|(id, rung)| choice.methods[id] = rung.what);
    for operation in &graph.operations {
        if operation.nodes.iter().any(|node| lifted.contains(node)) {
            let method = &mut choice.methods[operation.output];
            (choice.widths[operation.output], *method) = (Storage::F32, Method::Rows.max(*method));
        }
    }
    let of_widths = best(&widths, price).map(|(_, rung)| rung.cycles);
    let cycles = of_widths.chain(best(&methods, price).map(|(_, rung)| rung.cycles)).sum();
    Chosen { choice: choice.with_bytes(graph), error: noise(price).sqrt(), cycles }
}

struct Chooser<'a> {
    formats: &'a Formats<'a>,
    effects: &'a Effects,
    /// The most RMS error that rounding may add to a tensor, relative to that tensor.
    local_limit: f64,
}

impl Chooser<'_> {
    /// What rounding a tensor to `format` adds to the outputs' squared error, given its `effect`.
    fn noise(&self, range: &Range, format: Format, effect: f64) -> f64 {
        let (signal, noise) = range.signal_and_noise(format.scale);
        let is_too_coarse = noise > self.local_limit * self.local_limit * signal;
        if range.is_unbounded() || is_too_coarse {
            return f64::INFINITY;
        }
        effect * format.scale * format.scale / 12.0
    }

    /// `work` is what its maker and its readers do that takes floats for more than 16 bits.
    fn widths(&self, id: Id, work: f64) -> Vec<Rung<Storage>> {
        let value = &self.formats.graph.values[id];
        let (elements, effect) = (value.len() as f64, self.effects.of_value(value.key));
        let noise = |width| match (self.formats.range(id), self.formats.at_width(id, width)) {
            (Some(range), Some(format)) => self.noise(range, format, effect),
            _ => f64::INFINITY,
        };
        let rung =
            |what, floats: f64, noise| Rung { what, cycles: floats * CYCLES_PER_FLOAT, noise };
        vec![
            rung(Storage::I16, 0.0, noise(Storage::I16)),
            rung(Storage::I32, 0.2 * elements + work, noise(Storage::I32)),
            rung(Storage::F32, 4.0 * elements + work, 0.0),
        ]
    }

    fn methods(&self, operation: &Operation) -> Option<Vec<Rung<Method>>> {
        let Operation { primitive, inputs, output, .. } = operation;
        let (geometry, formats, graph) =
            (Geometry::of(primitive)?, self.formats, self.formats.graph);
        let effect = self.effects.of_product(graph.values[*output].key);
        let weighted = has_weights(graph, primitive, inputs);
        let ranges = [0, 1].map(|side| match graph.constant(inputs[side]) {
            Some(_) if weighted => None,
            Some(constant) => Some(Range::of(&constant.floats())),
            None => formats.range(inputs[side]).copied(),
        });
        let operand = |side: usize, width: Storage| match &ranges[side] {
            _ if formats.is_given(inputs[side]) => 0.0,
            Some(range) if width == Storage::I8 => {
                self.noise(range, Format::fitting(width, range), effect.bytes)
            }
            Some(range) => self.noise(range, Format::fitting(width, range), effect.operands[side]),
            None if weighted && side == 1 => {
                let step = f64::from(width.limits().1).recip();
                if step > self.local_limit {
                    f64::INFINITY
                } else {
                    effect.weights * step * step / 12.0
                }
            }
            None => f64::INFINITY,
        };
        let length = |id: Id| graph.values[id].len() as f64;
        let products = length(*output) * geometry.depth() as f64;
        let macs = products * CYCLES_PER_BYTE_MAC;
        let weights = if weighted { length(inputs[1]) * CYCLES_PER_WEIGHT_BYTE } else { 0.0 };
        let converted = length(inputs[0]) + if weighted { 0.0 } else { length(inputs[1]) };
        let floats = (2.0 * converted + 4.0 * length(*output)) * CYCLES_PER_FLOAT;
        let halves = 4.0 * macs + 2.0 * weights;
        let rung = |what, cycles, noise| Rung { what, cycles, noise };

        let mut rungs = vec![rung(
            Method::Float,
            2.0 * products * CYCLES_PER_FLOAT + 4.0 * (halves + floats),
            0.0,
        )];
        if ranges.iter().flatten().any(|range| range.is_unbounded() || range.has_mask()) {
            return Some(rungs);
        }
        let (narrow, wide) = (Storage::I8, Storage::I16);
        if weighted {
            rungs.push(rung(
                Method::Bytes,
                macs + weights,
                operand(0, narrow) + operand(1, narrow),
            ));
            let noise = operand(0, wide) + operand(1, narrow);
            rungs.push(rung(Method::ByteWeights, 4.0 * macs + weights, noise));
        }
        rungs.push(rung(Method::Halves, halves, operand(0, wide) + operand(1, wide)));
        // A row's peak lies between 2^14 and 2^15 steps.
        let step = libm::exp2(-14.5);
        if step < self.local_limit {
            rungs.push(rung(Method::Rows, halves + floats, effect.rows * step * step / 12.0));
        }
        rungs.push(rung(Method::Words, 3.0 * halves + 2.0 * floats, 0.0));
        Some(rungs)
    }
}
