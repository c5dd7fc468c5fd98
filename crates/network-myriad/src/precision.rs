//! Which operations work in fp32.
//!
//! The first choice goes by the ranges of the float run, and later ones by the errors of a run that
//! failed. None of this is needed for a result to be right, since every run is judged: it decides
//! how soon one passes, and at what cost.

use std::collections::HashSet;

use corefield_graph::{
    Settings,
    calibration::{Calibration, Calibrator},
    error::Checked,
    graph::{Graph, Id, Key, Operation, Primitive},
    promise::{Failures, Trial},
    reference::Values,
    workload::Workload,
};

/// The greatest size that a tensor in fp16 may have. It leaves a factor of 4 for partial sums and
/// for other inputs.
const GREATEST: f32 = 16384.0;
/// fp16 has all its digits down to 2^-14. A tensor whose greatest size is under this has few
/// elements that do.
const LEAST_PEAK: f32 = 1.0 / 1024.0;
/// An output that is this many times over its tolerance is not mended a few layers at a time.
const HOPELESS: f64 = 16.0;
/// A layer whose error is this many times that of its operands magnifies their rounding.
const MAGNIFYING: f64 = 4.0;

/// The table of a calibration that lists the values which are out of range.
const TABLE: &str = "beyond_fp16";

/// For each value, whether the operation that makes it works in fp32.
pub(crate) type Widths = Vec<bool>;

/// The values whose ranges fp16 does not hold, by a name that holds across inputs of any shape.
#[derive(Default)]
#[doc(hidden)]
pub struct OutOfRange(HashSet<Key>);

/// Infinities and NaN are left out, since fp16 has them too.
fn is_in_range(values: &[f32]) -> bool {
    let size = |value: &f32| (value.to_bits() & !(1 << 31)) as i32;
    let finite = |size: i32| if size < f32::INFINITY.to_bits() as i32 { size } else { 0 };
    let peak = f32::from_bits(values.iter().map(size).map(finite).fold(0, i32::max) as u32);
    peak == 0.0 || (LEAST_PEAK..=GREATEST).contains(&peak)
}

/// For each value, whether it is one of `ends` or one of them depends on it.
fn leading_to(graph: &Graph, ends: impl Iterator<Item = Id>) -> Vec<bool> {
    let mut leads = vec![false; graph.values.len()];
    ends.for_each(|id| leads[id] = true);
    for Operation { inputs, output, .. } in graph.operations.iter().rev() {
        inputs.iter().for_each(|&id| leads[id] |= leads[*output]);
    }
    leads
}

impl Calibrator for OutOfRange {
    fn table(&self) -> &'static str {
        TABLE
    }

    fn add(&mut self, graph: &Graph, values: &Values) {
        for (id, tensor) in values.iter().enumerate().filter(|&(id, _)| graph.varies(id)) {
            if tensor.as_ref().is_some_and(|tensor| !is_in_range(&tensor.floats())) {
                self.0.insert(graph.values[id].key);
            }
        }
    }

    fn finish(&mut self, _: (&Graph, &Values), _: &Settings, to: &mut Calibration) {
        to.put(TABLE, [], self.0.iter().map(|&key| (key, [])));
    }
}

impl OutOfRange {
    pub(crate) fn read(calibration: &Calibration) -> Checked<Self> {
        Ok(Self(calibration.get(TABLE, [])?.into_iter().map(|(key, _)| key).collect()))
    }

    /// fp16 wherever an operation's operands and result are in range.
    pub(crate) fn widths(&self, graph: &Graph) -> Widths {
        let (mut widths, mut is_unfit) = (uniform(graph, false), vec![None; graph.values.len()]);
        let mut is_unfit = |id: usize| {
            *is_unfit[id].get_or_insert_with(|| match graph.constant(id) {
                // A program holds a single number in fp32.
                Some(own) => own.dtype.is_float() && own.len() > 1 && !is_in_range(&own.floats()),
                None => self.0.contains(&graph.values[id].key),
            })
        };
        // An error of fp16's size moves many results of a rounding, or of a quantiser of more than
        // 8 bits, by whole steps.
        let is_fine = |own: &&Operation| match own.primitive {
            Primitive::Quantise { .. } => *graph.values[own.output].dtype.range().end() > 255,
            _ => matches!(own.primitive, Primitive::Round(_)),
        };
        let leads =
            leading_to(graph, graph.operations.iter().filter(is_fine).map(|own| own.output));
        widths.iter_mut().zip(leads).for_each(|(width, leads)| *width |= leads);
        for Operation { primitive, inputs, output, .. } in &graph.operations {
            // A tiny bias hardly counts, and one that is too large shows in the result.
            let is_product = matches!(primitive, Primitive::Conv(_) | Primitive::MatMul(_));
            let operands = if is_product { &inputs[..2] } else { inputs };
            widths[*output] |= operands.iter().chain([output]).any(|&id| is_unfit(id));
        }
        widths
    }
}

/// One width everywhere, but for values that decisions need exactly, and for a softmax that the
/// host reads: most shares of a thousand classes are too small for fp16.
pub(crate) fn uniform(graph: &Graph, is_wide: bool) -> Widths {
    let mut widths: Widths = graph.values.iter().map(|value| is_wide || value.exact).collect();
    let mut is_read = vec![false; widths.len()];
    graph.outputs.iter().for_each(|&(_, id)| is_read[id] = true);
    for Operation { primitive, inputs, output, .. } in graph.operations.iter().rev() {
        match primitive {
            Primitive::Reshape => is_read[inputs[0]] |= is_read[*output],
            Primitive::Softmax(_) => widths[*output] |= is_read[*output],
            _ => {}
        }
    }
    widths
}

/// Gives fp32 to the layers that added most to the failing outputs' errors, until what the others
/// added would leave half the tolerance. With `widens_all`, or where that cannot do, it goes to all
/// that those outputs depend on.
pub(crate) fn widen<T>(
    widths: &mut Widths,
    workload: &Workload,
    trial: &Trial<T>,
    failures: &Failures,
    widens_all: bool,
) {
    let graph = &workload.graph;
    let leads = leading_to(graph, failures.iter().map(|&(output, _)| graph.outputs[output].1));
    let excess = failures.iter().map(|&(_, excess)| excess).fold(0.0, f64::max);
    if widens_all || excess > HOPELESS {
        return widths.iter_mut().zip(leads).for_each(|(width, leads)| *width |= leads);
    }

    // Independent errors add in their squares.
    let added = |error: f64, inherited: f64| (error * error - inherited * inherited).max(0.0);
    let mut layers = workload.errors(trial);
    layers.retain(|(row, ..)| leads[row.value]);
    layers.sort_by(|a, b| added(b.1, b.2).total_cmp(&added(a.1, a.2)));
    let mut left: f64 = layers.iter().map(|&(_, error, inherited)| added(error, inherited)).sum();
    let allowed = left / (2.0 * excess).powi(2);
    let (mut nodes, mut magnifies) = (HashSet::<usize>::new(), vec![false; widths.len()]);
    for (row, error, inherited) in layers {
        if left <= allowed {
            break;
        }
        left -= added(error, inherited);
        nodes.extend(&row.nodes);
        // Its own arithmetic cannot be to blame if that is in fp32 already.
        magnifies[row.value] =
            widths[row.value] || error > MAGNIFYING * inherited && inherited > 0.0;
    }
    for Operation { inputs, output, nodes: own, .. } in graph.operations.iter().rev() {
        widths[*output] |= magnifies[*output] || nodes.contains(&own[0]);
        inputs.iter().for_each(|&id| magnifies[id] |= magnifies[*output]);
    }
}
