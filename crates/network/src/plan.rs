//! A network as integer steps for the array. A plan is the same for every machine; where its
//! buffers lie and how its steps are tiled is decided as it runs. It holds no input's values until
//! [`ArrayPlan::bind`], and a run takes those away again.

use std::collections::HashMap;

use crate::{
    error::{Checked, printable},
    format::{Format, Storage, Words},
    graph::{Conv, Fold, Graph, Id, MatMul, Primitive, Slide},
    packing::Packing,
    program::Program,
    tensor::Tensor,
    view::View,
};

/// The index of a buffer in its plan.
pub(crate) type BufferId = usize;

/// A flat array of integers.
#[derive(Clone)]
pub(crate) struct Buffer {
    pub storage: Storage,
    pub length: usize,
    /// What the host puts in DDR before the run: an input, weights or other constants.
    pub contents: Option<Words>,
}

/// A buffer that a session keeps from run to run, for whichever plan names it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Resident {
    pub name: String,
    pub role: Role,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Role {
    /// No step writes it. The first plan that names it gives its contents.
    Constant,
    /// Steps write it in place. It starts as zeros, unless the first plan gives its contents.
    State {
        /// The elements that the session holds.
        capacity: usize,
        /// Those of them that this buffer stands for, if not the first. Only a product can take a
        /// window that has gaps.
        window: Option<View>,
    },
}

/// Where a value is, and how it is encoded.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Stored {
    pub buffer: BufferId,
    pub format: Format,
}

/// Where an input or an output is.
#[derive(Clone, Copy)]
pub(crate) struct Port {
    pub stored: Stored,
    /// The high words of integers that need 64 bits.
    pub high: Option<BufferId>,
}

impl Port {
    pub fn buffers(&self) -> impl Iterator<Item = BufferId> + use<> {
        [self.stored.buffer].into_iter().chain(self.high)
    }
}

#[derive(Clone)]
pub(crate) struct Access {
    pub buffer: BufferId,
    pub view: View,
}

impl Access {
    pub fn dense(buffer: BufferId, shape: &[usize]) -> Self {
        Self { buffer, view: View::dense(shape) }
    }
}

/// Turns a map's first input into a fold over several elements.
#[derive(Clone)]
pub(crate) struct Taps {
    pub fold: Fold,
    /// Folds its second input into its first, where one integer instruction cannot.
    pub combine: Option<Program>,
    /// The elements' distances from the one that the input's view names.
    pub offsets: View,
    /// Applied to each element before it is folded in. It may read the map's other inputs.
    pub each: Program,
}

/// One output element to a core. Every view has the same `dims`.
pub(crate) struct Map {
    pub inputs: Vec<Access>,
    pub taps: Option<Taps>,
    pub program: Program,
    pub output: Access,
}

#[derive(Clone, Copy)]
pub(crate) enum Geometry {
    Conv(Conv),
    MatMul(MatMul),
}

impl Geometry {
    /// That of a primitive which is a product.
    pub fn of(primitive: &Primitive) -> Option<Self> {
        match *primitive {
            Primitive::Conv(conv) => Some(Self::Conv(conv)),
            Primitive::MatMul(product) => Some(Self::MatMul(product)),
            _ => None,
        }
    }

    /// The products in each sum.
    pub fn depth(self) -> usize {
        match self {
            Self::Conv(conv) => conv.depth(),
            Self::MatMul(product) => product.depth,
        }
    }

    /// The filters, or the columns of a matrix.
    pub fn channels(self) -> usize {
        match self {
            Self::Conv(conv) => conv.filters,
            Self::MatMul(product) => product.columns,
        }
    }

    /// The groups of channels, and the weights that a filter has for each of its channels.
    pub fn groups_and_taps(self) -> (usize, usize) {
        match self {
            Self::Conv(Conv { groups, slides, .. }) => {
                (groups, slides[0].kernel * slides[1].kernel)
            }
            Self::MatMul(_) => (1, 1),
        }
    }
}

/// How a product is carried out, from the cheapest way to the most accurate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Method {
    /// 8-bit data and weights.
    Bytes,
    /// 16-bit data and 8-bit weights.
    ByteWeights,
    /// 16-bit data and weights.
    Halves,
    /// 16 bits, with a scale for each input channel, and one for each row found during the run.
    Rows,
    /// The same with 32 bits, as three products of halves.
    Words,
    /// Each multiplication and addition in software floating point.
    Float,
}

/// What requantises the sums of one output channel. In memory it is a row of the fields that are
/// present, in this order.
#[derive(Clone, Copy)]
pub(crate) struct Requantiser<T> {
    pub bias: T,
    pub multiplier: T,
    pub shift: T,
    /// The bias's high word, if the sums have 64 bits.
    pub bias_high: Option<T>,
    /// The weights' zero, negated, unless all channels have 0.
    pub weight_zero: Option<T>,
    /// Added to the scaled sum.
    pub offset: Option<T>,
}

impl<T> Requantiser<T> {
    pub fn row(self) -> impl Iterator<Item = T> {
        let optional = [self.bias_high, self.weight_zero, self.offset].into_iter().flatten();
        [self.bias, self.multiplier, self.shift].into_iter().chain(optional)
    }

    /// One with the same fields present, each taken from `next` in the order of a row.
    pub fn refill<U>(self, mut next: impl FnMut() -> U) -> Requantiser<U> {
        let (bias, multiplier, shift) = (next(), next(), next());
        let [bias_high, weight_zero, offset] =
            [self.bias_high, self.weight_zero, self.offset].map(|own| own.map(|_| next()));
        Requantiser { bias, multiplier, shift, bias_high, weight_zero, offset }
    }
}

/// What turns a product's sums into numbers for its program.
#[derive(Clone, Copy)]
pub(crate) enum Scaling {
    /// `parameters` holds a row for each output channel, with the fields that `layout` has. It
    /// holds such rows for each matrix in turn if they go `by_matrix`.
    Requantise { parameters: BufferId, layout: Requantiser<()>, by_matrix: bool },
    /// Each sum becomes a float.
    Float,
}

/// Sums of products on the MAC units, scaled as they leave the accumulators.
#[derive(Clone)]
pub(crate) struct Product {
    pub geometry: Geometry,
    pub data: BufferId,
    pub weights: BufferId,
    pub packing: Option<Packing>,
    /// The code that stands for zero in `data`, and so pads it.
    pub padding: i32,
    pub scaling: Scaling,
    /// Its first input is the scaled sum, and its second the element of `residual`.
    pub program: Program,
    pub residual: Option<BufferId>,
    pub output: BufferId,
}

impl Product {
    /// The multipliers and the zero points of packed weights.
    pub fn grids(&self) -> [Option<BufferId>; 2] {
        self.packing.map_or([None; 2], |packing| [packing.multipliers, packing.zeros])
    }

    pub fn parameters(&self) -> Option<BufferId> {
        match self.scaling {
            Scaling::Requantise { parameters, .. } => Some(parameters),
            Scaling::Float => None,
        }
    }
}

/// Copies the rows of `data`, read as `[outer, axis, inner]`, that run-time indices name.
pub(crate) struct Gather {
    pub data: BufferId,
    pub dims: [usize; 3],
    pub indices: Stored,
    pub output: BufferId,
}

/// Puts each row of `updates` into the row of `output` that a run-time index names.
pub(crate) struct Scatter {
    pub indices: Stored,
    pub updates: BufferId,
    /// The elements in a row.
    pub inner: usize,
    /// Its inputs are the update and the element that is there. Without it the update replaces that.
    pub combine: Option<Program>,
    pub output: BufferId,
}

/// The largest element of each two-dimensional window, or its sum.
pub(crate) struct Pool {
    pub data: BufferId,
    pub slides: [Slide; 2],
    /// For a sum, the code that pads `data`, and a program without tables that is applied to it.
    pub sum: Option<(i32, Program)>,
    /// That program's second input: a word for each position in a plane.
    pub factors: Option<BufferId>,
    pub output: BufferId,
}

/// Stretches the axis of `data`, read as `[outer, axis, inner]`.
pub(crate) struct Resample {
    pub data: BufferId,
    pub dims: [usize; 3],
    /// For each position of the output, the one of `data` at or before it. They never fall.
    pub firsts: Vec<usize>,
    /// Unless outputs are copies: the next input's share in each, and a program without tables
    /// whose inputs are that share and the two elements.
    pub blend: Option<(Vec<i32>, Program)>,
    pub output: BufferId,
}

pub(crate) enum ArrayStep {
    Map(Map),
    Product(Product),
    Gather(Gather),
    Scatter(Scatter),
    Pool(Pool),
    Resample(Resample),
}

impl ArrayStep {
    pub fn reads(&self) -> Vec<BufferId> {
        let operands = match self {
            Self::Map(map) => map.inputs.iter().map(|input| input.buffer).collect(),
            Self::Product(product @ Product { data, weights, residual, .. }) => {
                let small = product.grids().into_iter().chain([product.parameters()]).flatten();
                small.chain([*data, *weights]).chain(*residual).collect()
            }
            Self::Scatter(scatter) => vec![scatter.indices.buffer, scatter.updates, scatter.output],
            Self::Gather(gather) => vec![gather.data, gather.indices.buffer],
            Self::Pool(pool) => pool.factors.into_iter().chain([pool.data]).collect(),
            Self::Resample(resample) => vec![resample.data],
        };
        self.tables().into_iter().chain(operands).collect()
    }

    /// The buffer that holds its program's tables, one after another.
    pub fn tables(&self) -> Option<BufferId> {
        match self {
            Self::Map(Map { program, .. }) | Self::Product(Product { program, .. }) => {
                program.table_buffer
            }
            Self::Gather(_) | Self::Scatter(_) | Self::Pool(_) | Self::Resample(_) => None,
        }
    }

    pub fn writes(&self) -> BufferId {
        match self {
            Self::Map(map) => map.output.buffer,
            Self::Product(product) => product.output,
            Self::Gather(gather) => gather.output,
            Self::Scatter(scatter) => scatter.output,
            Self::Pool(Pool { output, .. }) | Self::Resample(Resample { output, .. }) => *output,
        }
    }
}

/// A row of the report: the steps of one ONNX node and of those fused with it.
pub(crate) struct Layer {
    pub nodes: Vec<usize>,
    pub steps: Vec<ArrayStep>,
    /// The last value that it makes.
    pub value: Id,
    pub stored: Stored,
    /// Whether that value has high words too.
    pub is_long: bool,
    /// The dearest method among its products.
    pub method: Option<Method>,
    /// The values that it rounds to calibrated fixed-point formats, in which they may saturate.
    pub roundings: Vec<(Id, Format)>,
}

impl Layer {
    /// Takes on the work of the layer after it, all but the steps.
    pub fn join(&mut self, mut later: Self) {
        self.nodes = crate::fuse::join_nodes(&self.nodes, &later.nodes);
        self.roundings.append(&mut later.roundings);
        self.method = self.method.max(later.method);
        (self.value, self.stored, self.is_long) = (later.value, later.stored, later.is_long);
    }
}

#[derive(Default)]
pub(crate) struct ArrayPlan {
    pub buffers: Vec<Buffer>,
    pub layers: Vec<Layer>,
    /// For each of the graph's inputs.
    pub inputs: Vec<Port>,
    /// For each of the graph's outputs; none for one that is constant.
    pub outputs: Vec<Option<Port>>,
    pub residents: HashMap<BufferId, Resident>,
}

impl ArrayPlan {
    pub fn keep_constant(&mut self, buffer: BufferId, name: impl Into<String>) {
        self.residents.insert(buffer, Resident { name: name.into(), role: Role::Constant });
    }

    pub fn keep_state(
        &mut self,
        buffer: BufferId,
        name: impl Into<String>,
        capacity: usize,
        window: Option<View>,
    ) {
        let role = Role::State { capacity, window };
        self.residents.insert(buffer, Resident { name: name.into(), role });
    }

    /// Keeps every constant that has no name yet, under `prefix` and its number.
    pub fn keep_constants(&mut self, prefix: &str) {
        let inputs: Vec<BufferId> = self.inputs.iter().flat_map(Port::buffers).collect();
        for buffer in 0..self.buffers.len() {
            if self.buffers[buffer].contents.is_some()
                && !inputs.contains(&buffer)
                && !self.residents.contains_key(&buffer)
            {
                self.keep_constant(buffer, format!("{prefix}/{buffer}"));
            }
        }
    }

    /// Fills the inputs' buffers. `inputs` are in the graph's own order.
    pub fn bind(&mut self, graph: &Graph, inputs: &[Tensor]) -> Checked<()> {
        for ((port, tensor), (name, _)) in self.inputs.iter().zip(inputs).zip(&graph.inputs) {
            let in_input = |why| format!("input `{}`: {why}", printable(name));
            self.buffers[port.stored.buffer].contents = Some(match port.high {
                Some(high) => {
                    self.buffers[high].contents = Some(Words::halves(tensor, true));
                    Words::halves(tensor, false)
                }
                None => port.stored.format.encode(tensor).map_err(in_input)?,
            });
        }
        Ok(())
    }

    /// The buffers that the host reads after the run.
    pub fn host_reads(&self) -> impl Iterator<Item = BufferId> {
        self.outputs.iter().flatten().flat_map(Port::buffers)
    }

    /// The buffers whose contents outlast the run: the outputs, and state.
    pub fn results(&self) -> impl Iterator<Item = BufferId> {
        let state = self.residents.iter().filter(|(_, own)| own.role != Role::Constant);
        self.host_reads().chain(state.map(|(&buffer, _)| buffer))
    }

    /// Tidies each program, and gives its tables a buffer, so that they are fetched ahead as
    /// weights are.
    pub fn finish_programs(&mut self) {
        for step in self.layers.iter_mut().flat_map(|layer| &mut layer.steps) {
            if let ArrayStep::Map(Map { taps: Some(Taps { each, .. }), .. }) = step {
                *each = std::mem::take(each).tidied();
            }
            let (ArrayStep::Map(Map { program, .. }) | ArrayStep::Product(Product { program, .. })) =
                step
            else {
                continue;
            };
            *program = std::mem::take(program).tidied();
            if !program.tables.is_empty() {
                program.table_buffer = Some(self.buffers.len());
                let contents = Some(Words::I32(program.tables.concat()));
                self.buffers.push(Buffer {
                    storage: Storage::I32,
                    length: program.table_words(),
                    contents,
                });
            }
        }
    }

    pub fn steps(&self) -> impl DoubleEndedIterator<Item = &ArrayStep> {
        self.layers.iter().flat_map(|layer| &layer.steps)
    }
}
