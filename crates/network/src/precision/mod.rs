//! Choosing number formats.
//!
//! The formats form a ladder: 8, 16 and 32 bits of fixed point, and floating point in software.
//! `effects` measures how much rounding each tensor moves the outputs, `choose` takes the cheapest
//! rungs that keep the sum of those effects within a budget, and `search` holds a finished run
//! against the float run. Only the last is needed for a result to be right: the first two decide
//! how soon a plan passes it, and at what cost.

mod adjoints;
mod choose;
mod effects;
mod products;
mod rungs;

pub(crate) use choose::{Chosen, Costs, choose, choose_with};
pub(crate) use effects::Effects;
pub(crate) use rungs::Rungs;

use crate::{
    calibrate::{Calibration, Range},
    format::{Format, Storage},
    graph::{Fold, Graph, Id, Operation, Primitive},
    plan::Method,
    reference::Values,
    tensor::{DType, Tensor},
};

/// A rung of the ladder for every tensor and every product of a graph.
#[derive(Clone, PartialEq)]
pub(crate) struct Choice {
    /// For each real value.
    widths: Vec<Storage>,
    /// For each product, by the value that it makes.
    methods: Vec<Method>,
    /// Whether rows of 32 bits are normalised in fixed point, to 16 fraction bits, and not in floats.
    pub normalises_words: bool,
}

impl Choice {
    /// The same rungs everywhere.
    pub fn uniform(graph: &Graph, width: Storage, method: Method) -> Self {
        let count = graph.values.len();
        let (widths, methods) = (vec![width; count], vec![method; count]);
        Self { widths, methods, normalises_words: false }.with_bytes(graph)
    }

    /// Stores in 8 bits each value that only 8-bit products read, which saves converting it.
    fn with_bytes(mut self, graph: &Graph) -> Self {
        let mut needs_more = vec![false; graph.values.len()];
        graph.outputs.iter().for_each(|&(_, id)| needs_more[id] = true);
        for Operation { primitive, inputs, output, .. } in graph.operations.iter().rev() {
            let keeps_range = match primitive {
                Primitive::View(view) => view.len() >= graph.values[inputs[0]].len(),
                Primitive::Place { fill, .. } => *fill == 0.0,
                Primitive::Reshape | Primitive::Pool { fold: Fold::Max, .. } => true,
                _ => false,
            };
            let takes_bytes = match primitive {
                Primitive::Conv(_) | Primitive::MatMul(_) => {
                    self.methods[*output] == Method::Bytes && has_weights(graph, primitive, inputs)
                }
                _ => keeps_range && !needs_more[*output],
            };
            inputs.iter().for_each(|&input| needs_more[input] |= !takes_bytes);
        }
        for (width, _) in self.widths.iter_mut().zip(needs_more).filter(|&(_, more)| !more) {
            *width = Storage::I8;
        }
        self
    }
}

/// Whether a product's second operand is a constant with a row for each output channel.
pub(crate) fn has_weights(graph: &Graph, primitive: &Primitive, inputs: &[Id]) -> bool {
    let is_batched = matches!(primitive, Primitive::MatMul(product) if product.batch > 1);
    graph.constant(inputs[1]).is_some() && !is_batched
}

/// For each value, whether it is an integer that needs two words: a constant, or one of `values`.
pub(crate) fn long_integers(graph: &Graph, values: &Values) -> Vec<bool> {
    let is_long = |tensor: &Tensor| {
        matches!(tensor.dtype, DType::I64 | DType::U64 | DType::U32)
            && tensor.ints().iter().any(|&value| i32::try_from(value).is_err())
    };
    let known = |id: Id| graph.constant(id).or(values.get(id).and_then(Option::as_ref));
    (0..graph.values.len()).map(|id| known(id).is_some_and(is_long)).collect()
}

/// What the model and its calibration say about each value's format.
pub(crate) struct Formats<'a> {
    pub graph: &'a Graph,
    calibration: Option<&'a Calibration>,
    /// Formats that the model itself fixes, by quantising the tensor for every reader.
    pinned: Vec<Option<Format>>,
    /// The real values that are the model's own integers, in their own format.
    given: Vec<bool>,
    /// The values that take their input's format, and so are not rounded.
    inherits: Vec<bool>,
}

impl<'a> Formats<'a> {
    pub fn new(graph: &'a Graph, calibration: Option<&'a Calibration>) -> Self {
        let is_quantised = |id: Id| graph.constant(id).is_some_and(|own| own.scaled().is_some());
        let mut given: Vec<bool> = (0..graph.values.len()).map(is_quantised).collect();
        let mut inherits = vec![false; graph.values.len()];
        for Operation { primitive, inputs, output, .. } in &graph.operations {
            // The cores multiply by these weights as they are.
            if let Primitive::MatMul(product) = primitive
                && graph.constant(inputs[1]).and_then(|own| product.packed_columns(own)).is_some()
            {
                given[inputs[1]] = true;
            }
            (given[*output], inherits[*output]) = match *primitive {
                Primitive::Dequantise { .. } | Primitive::Cast => (true, true),
                Primitive::Place { fill: 0.0, .. } => (given[inputs[0]], true),
                _ if primitive.selects() => {
                    (given[inputs[0]], given[inputs[0]] || graph.varies(inputs[0]))
                }
                _ => (false, false),
            };
        }
        Self { graph, calibration, pinned: pinned_formats(graph), given, inherits }
    }

    pub fn range(&self, id: Id) -> Option<&'a Range> {
        self.calibration?.range(self.graph.values[id].key)
    }

    pub fn is_given(&self, id: Id) -> bool {
        self.given[id]
    }

    /// Whether a value is rounded to a format that is ours to choose.
    pub fn is_open(&self, id: Id) -> bool {
        self.graph.varies(id) && self.pinned[id].is_none() && !self.inherits[id]
    }

    /// Whether a product works on the model's own integers and gives such, so that it is exact.
    pub fn is_settled(&self, Operation { inputs, output, .. }: &Operation) -> bool {
        !self.graph.varies(*output)
            || self.pinned[*output].is_some() && inputs.iter().take(2).all(|&id| self.given[id])
    }

    /// The type that `choice` gives a value, if it is open.
    pub fn width(&self, choice: &Choice, id: Id) -> Option<Storage> {
        if self.graph.values[id].exact {
            return Some(Storage::F32);
        }
        self.is_open(id).then(|| choice.widths[id])
    }

    pub fn method(&self, choice: &Choice, product: &Operation) -> Method {
        match choice.methods[product.output] {
            _ if self.is_settled(product) => Method::Halves,
            // Only a product that scales its rows can give floats.
            method if self.width(choice, product.output) == Some(Storage::F32) => {
                method.max(Method::Rows)
            }
            method => method,
        }
    }

    /// The format in which to store a new value; none if that takes a calibration.
    pub fn format(&self, choice: &Choice, id: Id) -> Option<Format> {
        let dtype = self.graph.values[id].dtype;
        if !dtype.is_float() {
            return Some(Format::integer(dtype));
        }
        self.pinned[id]
            .or_else(|| self.at_width(id, self.width(choice, id).unwrap_or(Storage::I16)))
    }

    /// How many of a float run's values no 16-bit format for these ranges would hold.
    pub fn count_beyond(&self, values: &Values) -> usize {
        let beyond = |id: Id| {
            let (format, floor) = (self.at_width(id, Storage::I16)?, self.range(id)?.floor());
            Some(format.count_beyond(&values[id].as_ref()?.floats(), floor))
        };
        let rounded = |&id: &Id| self.is_open(id) && !self.graph.values[id].exact;
        (0..values.len()).filter(rounded).filter_map(beyond).sum()
    }

    fn at_width(&self, id: Id, width: Storage) -> Option<Format> {
        if width == Storage::F32 {
            return Some(Format::FLOAT);
        }
        let range = self.range(id)?;
        if self.graph.values[id].len() == 1 && width < Storage::I32 {
            // One word costs nothing, and a lone statistic varies more between inputs than a range.
            return Some(Format::fixed_point(Storage::I32, 23, 64.0 * range.magnitude()));
        }
        Some(Format::fitting(width, range))
    }
}

fn pinned_formats(graph: &Graph) -> Vec<Option<Format>> {
    // The outer `None` means that no reader has been seen yet.
    let mut wishes: Vec<Option<Option<Format>>> = vec![None; graph.values.len()];
    graph.outputs.iter().for_each(|&(_, id)| wishes[id] = Some(None));
    for Operation { primitive, inputs, output, .. } in graph.operations.iter().rev() {
        let wish = match *primitive {
            Primitive::Quantise { scale, zero } => {
                Some(Format::integer(graph.values[*output].dtype).dequantised(scale, zero))
            }
            Primitive::Concat { .. } | Primitive::Place { .. } => wishes[*output].flatten(),
            _ => wishes[*output].flatten().filter(|_| primitive.selects()),
        };
        for &input in inputs {
            wishes[input] = Some(wish.filter(|_| wishes[input].is_none_or(|other| other == wish)));
        }
    }
    wishes.into_iter().map(Option::flatten).collect()
}
