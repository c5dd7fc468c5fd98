//! The graph of primitives: what every ONNX operator is reduced to, with all shapes known.
//!
//! Its values are real numbers or integers. The reference run evaluates it in floating point, and
//! each chip lowers it to kernels of its own.

use crate::{
    curve::Curve,
    tensor::{DType, Tensor},
    view::View,
};

/// The index of a value in its graph.
pub type Id = usize;

/// Names a value alike in graphs built from one model for inputs of different shapes: the ONNX
/// node that made it (or the input's number, from the top) and its rank among that node's values.
pub type Key = (usize, usize);

pub struct Value {
    pub dtype: DType,
    pub shape: Vec<usize>,
    pub constant: Option<Tensor>,
    pub key: Key,
    /// A real value that must have the very bits that `float32` arithmetic gives it.
    pub exact: bool,
}

impl Value {
    pub fn new(dtype: DType, shape: &[usize], key: Key) -> Self {
        Self { dtype, shape: shape.to_vec(), constant: None, key, exact: false }
    }

    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Binary {
    Add,
    Sub,
    Mul,
    /// Rounds toward zero on integers.
    Div,
    Min,
    Max,
    Equal,
    Less,
    /// The remainder of real numbers, with the first one's sign.
    Rem,
    /// The power of real numbers.
    Pow,
    /// This and the next two work on the bits of integers.
    And,
    Or,
    Xor,
}

impl Binary {
    /// A comparison gives 0 or 1. A minimum or a maximum keeps NaN.
    #[inline]
    pub fn on_reals(self, a: f64, b: f64) -> f64 {
        match self {
            Self::Add => a + b,
            Self::Sub => a - b,
            Self::Mul => a * b,
            Self::Div => a / b,
            Self::Min if a < b || a.is_nan() => a,
            Self::Max if a > b || a.is_nan() => a,
            Self::Min | Self::Max => b,
            Self::Equal => (a == b).into(),
            Self::Less => (a < b).into(),
            Self::Rem => a % b,
            Self::Pow if b == 2.0 => a * a,
            Self::Pow => libm::pow(a, b),
            Self::And | Self::Or | Self::Xor => f64::NAN,
        }
    }

    pub fn compares(self) -> bool {
        matches!(self, Self::Equal | Self::Less)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fold {
    Sum,
    Max,
    Min,
}

impl Fold {
    pub fn operator(self) -> Binary {
        match self {
            Self::Sum => Binary::Add,
            Self::Max => Binary::Max,
            Self::Min => Binary::Min,
        }
    }
}

/// A way to reach a whole number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Round {
    Down,
    Up,
    TowardZero,
    /// Halves go to even.
    Nearest,
}

/// How a window slides along one axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slide {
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
pub struct Conv {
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
pub struct MatMul {
    pub batch: usize,
    pub rows: usize,
    pub depth: usize,
    pub columns: usize,
    /// The right operand is stored as `[batch, columns, depth]`.
    pub transposed: bool,
}

/// One primitive. A `[usize; 3]` reads the input as `[outer, axis, inner]`.
#[derive(Clone)]
pub enum Primitive {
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
    /// Inputs: data in rows of `inner` elements, the numbers of some rows, and a row for each that
    /// replaces it or is combined with it.
    Scatter {
        inner: usize,
        combine: Option<Binary>,
    },
    /// Indices along an axis of that length, which may count from its end, counted from its start.
    Position(usize),
    /// Integers that order as the real input does, for finding the first `count` in each row of
    /// `length`, from the greatest down.
    OrderKey {
        length: usize,
        count: usize,
    },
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
pub struct Clamp {
    pub low: f64,
    pub high: f64,
}

impl Clamp {
    pub const NONE: Self = Self { low: f64::NEG_INFINITY, high: f64::INFINITY };

    pub fn apply(self, value: f64) -> f64 {
        let raised = if value < self.low { self.low } else { value };
        if raised > self.high { self.high } else { raised }
    }
}

#[derive(Clone)]
pub struct Operation {
    pub primitive: Primitive,
    pub inputs: Vec<Id>,
    pub output: Id,
    pub clamp: Clamp,
    /// The ONNX nodes that it stands for. The first names its layer.
    pub nodes: Vec<usize>,
}

#[derive(Default)]
pub struct Graph {
    pub values: Vec<Value>,
    /// Each after the operations that make its inputs.
    pub operations: Vec<Operation>,
    pub inputs: Vec<(String, Id)>,
    /// The model's own, and then one for each of `assumed`, named after the node that needs it.
    pub outputs: Vec<(String, Id)>,
    /// The values that computed shapes and conditions had when the graph was built. The graph is
    /// the model only for a run that gives them again.
    pub assumed: Vec<Tensor>,
}

impl Graph {
    pub fn constant(&self, id: Id) -> Option<&Tensor> {
        self.values[id].constant.as_ref()
    }

    pub fn add_constant(&mut self, tensor: Tensor) -> Id {
        let value = Value::new(tensor.dtype, &tensor.shape, Key::default());
        self.values.push(Value { constant: Some(tensor), ..value });
        self.values.len() - 1
    }

    /// The outputs that the model declares.
    pub fn own_outputs(&self) -> &[(String, Id)] {
        &self.outputs[..self.outputs.len() - self.assumed.len()]
    }

    /// Whether a value is a real number that the run is given or computes.
    pub fn varies(&self, id: Id) -> bool {
        self.values[id].dtype.is_float() && self.constant(id).is_none()
    }

    /// Whether an operation turns real numbers into one of a few answers, so that the least error
    /// in them can change it. Comparing a number with itself only looks for NaN.
    pub fn decides(&self, Operation { primitive, inputs, .. }: &Operation) -> bool {
        self.values[inputs[0]].dtype.is_float()
            && match primitive {
                Primitive::Binary(operator) => operator.compares() && inputs[0] != inputs[1],
                Primitive::Round(_) | Primitive::Cast | Primitive::OrderKey { .. } => true,
                _ => false,
            }
    }

    /// For each value, whether it follows from quantisation or integer products that the model
    /// itself asks for.
    pub fn after_quantisation(&self) -> Vec<bool> {
        let mut after = vec![false; self.values.len()];
        for operation @ Operation { inputs, output, .. } in &self.operations {
            after[*output] = self.quantises(operation) || inputs.iter().any(|&input| after[input]);
        }
        after
    }

    /// For each value, whether the model's own quantisation or integer products make it, or follow
    /// from it.
    pub fn up_to_quantisation(&self) -> Vec<bool> {
        let mut before = vec![false; self.values.len()];
        for operation @ Operation { inputs, output, .. } in self.operations.iter().rev() {
            before[*output] |= self.quantises(operation);
            inputs.iter().for_each(|&input| before[input] |= before[*output]);
        }
        before
    }

    fn quantises(&self, operation: &Operation) -> bool {
        match operation.primitive {
            Primitive::Quantise { .. } => true,
            Primitive::Conv(_) | Primitive::MatMul(_) => !self.varies(operation.output),
            _ => false,
        }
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
