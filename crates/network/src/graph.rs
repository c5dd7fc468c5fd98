//! The graph of primitives: what every ONNX operator is reduced to, with all shapes known.
//!
//! Its values are real numbers or integers. The reference run evaluates it in floating point, and
//! lowering turns it into integer steps for the array.

use std::rc::Rc;

use crate::{
    tensor::{DType, Tensor},
    view::View,
};

/// The index of a value in its graph.
pub(crate) type Id = usize;

/// Names a value alike in graphs built from one model for inputs of different shapes: the ONNX
/// node that made it (or the input's number, from the top) and its rank among that node's values.
pub(crate) type Key = (usize, usize);

pub(crate) struct Value {
    pub dtype: DType,
    pub shape: Vec<usize>,
    pub constant: Option<Tensor>,
    pub key: Key,
}

impl Value {
    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Binary {
    Add,
    Sub,
    Mul,
    /// Rounds toward zero on integers.
    Div,
    Min,
    Max,
    Equal,
    Less,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fold {
    Sum,
    Max,
    Min,
}

/// A way to reach a whole number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Round {
    Down,
    Up,
    TowardZero,
    /// Halves go to even.
    Nearest,
}

/// A function of one real number.
pub(crate) type Curve = Rc<dyn Fn(f64) -> f64>;

/// How a window slides along one axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Slide {
    pub input: usize,
    pub output: usize,
    pub kernel: usize,
    pub stride: usize,
    pub dilation: usize,
    pub pad_before: usize,
}

impl Slide {
    /// The length of the padded input that the windows cover.
    fn reach(&self) -> usize {
        (self.output - 1) * self.stride + (self.kernel - 1) * self.dilation + 1
    }

    /// The padding after the input that the last window reaches into.
    pub fn pad_after(&self) -> usize {
        self.reach().saturating_sub(self.pad_before + self.input)
    }

    /// The input's length, less any whole strides that lie beyond the last window.
    pub fn reached(&self) -> usize {
        self.input.min((self.reach() + self.stride - 1).saturating_sub(self.pad_before))
    }

    pub fn padded(&self) -> usize {
        self.pad_before + self.input + self.pad_after()
    }
}

/// A convolution of `[batch, channels, rows, columns]` with `[filters, channels / groups, ...]`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Conv {
    pub batch: usize,
    pub channels: usize,
    pub filters: usize,
    pub groups: usize,
    pub slides: [Slide; 2],
}

impl Conv {
    /// The weights in one filter.
    pub fn depth(&self) -> usize {
        self.channels / self.groups * self.slides[0].kernel * self.slides[1].kernel
    }

    pub fn pixels(&self) -> usize {
        self.slides[0].output * self.slides[1].output
    }
}

/// `[batch, rows, depth]` times `[batch, depth, columns]`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct MatMul {
    pub batch: usize,
    pub rows: usize,
    pub depth: usize,
    pub columns: usize,
    /// The right operand is stored as `[batch, columns, depth]`.
    pub transposed: bool,
}

/// One primitive. A `[usize; 3]` reads the input as `[outer, axis, inner]`.
#[derive(Clone)]
pub(crate) enum Primitive {
    /// The same elements under another shape, or as another floating-point type.
    Reshape,
    /// The elements that a view selects.
    View(View),
    /// The input written at a view's positions in an output that is otherwise `fill`.
    Place {
        view: View,
        fill: f64,
    },
    Concat {
        axis: usize,
    },
    /// Inputs: data, indices.
    Gather([usize; 3]),
    Cast,
    Round(Round),
    Binary(Binary),
    /// Inputs: condition, value if true, value if false.
    Where,
    Curve(Curve),
    /// Inputs: `x` and the constants `a` and `b` of `x * a + b`.
    Affine,
    /// A fold along the axis, times `factor`.
    Reduce {
        fold: Fold,
        dims: [usize; 3],
        factor: f64,
    },
    /// A fold over windows of the last axes. A sum's second input holds each position's factor.
    Pool {
        fold: Fold,
        slides: Vec<Slide>,
    },
    /// Inputs: data, constant weights, constant bias.
    Conv(Conv),
    /// Inputs: left, right, and a constant bias for each column.
    MatMul(MatMul),
    Softmax([usize; 3]),
    /// Rows of `length` elements, less their mean if `centred`, over their root mean square.
    Normalise {
        length: usize,
        centred: bool,
        epsilon: f64,
    },
    Quantise {
        scale: f32,
        zero: i64,
    },
    Dequantise {
        scale: f32,
        zero: i64,
    },
}

impl Primitive {
    /// Whether each output element is one of the first input's elements, so that the output can
    /// keep its number format.
    pub fn selects(&self) -> bool {
        matches!(
            self,
            Self::Reshape
                | Self::View(_)
                | Self::Gather(_)
                | Self::Reduce { fold: Fold::Max | Fold::Min, .. }
                | Self::Pool { fold: Fold::Max, .. }
        )
    }
}

/// Limits on an operation's result: a fused `Relu` or `Clip`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Clamp {
    pub low: f64,
    pub high: f64,
}

impl Clamp {
    pub const NONE: Self = Self { low: f64::NEG_INFINITY, high: f64::INFINITY };

    pub fn apply(self, value: f64) -> f64 {
        value.max(self.low).min(self.high)
    }
}

#[derive(Clone)]
pub(crate) struct Operation {
    pub primitive: Primitive,
    pub inputs: Vec<Id>,
    pub output: Id,
    pub clamp: Clamp,
    /// The ONNX nodes that it stands for. The first names its layer.
    pub nodes: Vec<usize>,
}

#[derive(Default)]
pub(crate) struct Graph {
    pub values: Vec<Value>,
    /// Each after the operations that make its inputs.
    pub operations: Vec<Operation>,
    pub inputs: Vec<(String, Id)>,
    pub outputs: Vec<(String, Id)>,
}

impl Graph {
    pub fn constant(&self, id: Id) -> Option<&Tensor> {
        self.values[id].constant.as_ref()
    }

    pub fn add_constant(&mut self, tensor: Tensor) -> Id {
        let (dtype, shape) = (tensor.dtype, tensor.shape.clone());
        self.values.push(Value { dtype, shape, constant: Some(tensor), key: Key::default() });
        self.values.len() - 1
    }

    /// How often each value is an operation's input or the graph's output.
    pub fn use_counts(&self) -> Vec<usize> {
        let mut counts = vec![0; self.values.len()];
        let read = self.operations.iter().flat_map(|operation| &operation.inputs);
        read.chain(self.outputs.iter().map(|(_, id)| id)).for_each(|&id| counts[id] += 1);
        counts
    }

    /// For each value, the index of the operation that makes it.
    pub fn producers(&self) -> Vec<Option<usize>> {
        let mut producers = vec![None; self.values.len()];
        for (index, operation) in self.operations.iter().enumerate() {
            producers[operation.output] = Some(index);
        }
        producers
    }

    /// Drops the operations, inputs and constants that no output depends on.
    pub fn prune(&mut self) {
        let mut live = vec![false; self.values.len()];
        self.outputs.iter().for_each(|&(_, id)| live[id] = true);
        for operation in self.operations.iter().rev() {
            if live[operation.output] {
                operation.inputs.iter().for_each(|&id| live[id] = true);
            }
        }
        self.operations.retain(|operation| live[operation.output]);
        self.inputs.retain(|&(_, id)| live[id]);
        for (value, _) in self.values.iter_mut().zip(live).filter(|&(_, live)| !live) {
            value.constant = None;
        }
    }
}
