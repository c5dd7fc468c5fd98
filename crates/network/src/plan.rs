//! A network as integer steps for the array. A plan is the same for every machine; where its
//! buffers lie and how its steps are tiled is decided as it runs.

use crate::{
    format::{Format, Storage, Words},
    graph::{Conv, Fold, Id, MatMul, Slide},
    program::Program,
    view::View,
};

/// The index of a buffer in its plan.
pub(crate) type BufferId = usize;

/// A flat array of integers.
pub(crate) struct Buffer {
    pub storage: Storage,
    pub length: usize,
    /// What the host puts in DDR before the run: an input, weights or other constants.
    pub contents: Option<Words>,
}

/// Where a value is, and how it is encoded.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Stored {
    pub buffer: BufferId,
    pub format: Format,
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
pub(crate) struct Taps {
    pub fold: Fold,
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

/// Sums of products on the MAC units, requantised as they leave the accumulators.
pub(crate) struct Product {
    pub geometry: Geometry,
    pub data: BufferId,
    pub weights: BufferId,
    /// The code that stands for zero in `data`, and so pads it.
    pub padding: i32,
    /// For each output channel: the bias's low word, a multiplier and a shift; then the bias's
    /// high word if `data` has 16 bits; then the weights' zero, negated, if `has_weight_zero`;
    /// then a number to add to the scaled sum, if `has_offset`.
    pub parameters: BufferId,
    pub has_weight_zero: bool,
    pub has_offset: bool,
    /// Its first input is the scaled sum, and its second the element of `residual`.
    pub program: Program,
    pub residual: Option<BufferId>,
    pub output: BufferId,
}

/// Copies the rows of `data`, read as `[outer, axis, inner]`, that run-time indices name.
pub(crate) struct Gather {
    pub data: BufferId,
    pub dims: [usize; 3],
    pub indices: Stored,
    pub output: BufferId,
}

/// The largest element of each two-dimensional window.
pub(crate) struct MaxPool {
    pub data: BufferId,
    pub slides: [Slide; 2],
    pub output: BufferId,
}

pub(crate) enum Step {
    Map(Map),
    Product(Product),
    Gather(Gather),
    MaxPool(MaxPool),
}

impl Step {
    pub fn reads(&self) -> Vec<BufferId> {
        let operands = match self {
            Self::Map(map) => map.inputs.iter().map(|input| input.buffer).collect(),
            Self::Product(Product { data, weights, parameters, residual, .. }) => {
                [*parameters, *data, *weights].into_iter().chain(*residual).collect()
            }
            Self::Gather(gather) => vec![gather.data, gather.indices.buffer],
            Self::MaxPool(pool) => vec![pool.data],
        };
        self.tables().into_iter().chain(operands).collect()
    }

    /// The buffer that holds its program's tables, one after another.
    pub fn tables(&self) -> Option<BufferId> {
        match self {
            Self::Map(Map { program, .. }) | Self::Product(Product { program, .. }) => {
                program.table_buffer
            }
            Self::Gather(_) | Self::MaxPool(_) => None,
        }
    }

    pub fn writes(&self) -> BufferId {
        match self {
            Self::Map(map) => map.output.buffer,
            Self::Product(product) => product.output,
            Self::Gather(gather) => gather.output,
            Self::MaxPool(pool) => pool.output,
        }
    }
}

/// A row of the report: the steps of one ONNX node and of those fused with it.
pub(crate) struct Layer {
    pub nodes: Vec<usize>,
    pub steps: Vec<Step>,
    /// The last value that it makes.
    pub value: Id,
    pub stored: Stored,
}

#[derive(Default)]
pub(crate) struct Plan {
    pub buffers: Vec<Buffer>,
    pub layers: Vec<Layer>,
    /// For each of the graph's outputs; none for one that is constant.
    pub outputs: Vec<Option<Stored>>,
}

impl Plan {
    /// Gives each program's tables a buffer, so that they are fetched ahead as weights are.
    pub fn store_tables(&mut self) {
        for step in self.layers.iter_mut().flat_map(|layer| &mut layer.steps) {
            if let Step::Map(Map { program, .. }) | Step::Product(Product { program, .. }) = step
                && !program.tables.is_empty()
            {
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

    pub fn steps(&self) -> impl DoubleEndedIterator<Item = &Step> {
        self.layers.iter().flat_map(|layer| &layer.steps)
    }
}
