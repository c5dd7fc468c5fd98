//! From the graph's operations to layers of kernels. The result is the same for every Myriad: tiles
//! are shaped, and buffers placed, as it runs.

mod elementwise;
mod folds;
mod movement;

use std::collections::HashMap;

use corefield_graph::{
    fuse::join_nodes,
    graph::{Graph, Id, Operation, Primitive},
    tensor::{DType, Tensor},
    view::around,
};

use crate::{
    kernels::Kernel,
    storage::{Storage, Stored},
};

/// A stretch of DDR.
pub(crate) struct Allocation {
    pub storage: Storage,
    pub length: usize,
    /// What the host puts there before the run: an input, weights or other constants.
    pub contents: Option<Tensor>,
}

/// A row of the report: the kernels of one ONNX node and of those fused with it.
pub(crate) struct Layer {
    pub nodes: Vec<usize>,
    pub kernels: Vec<Kernel>,
    /// The last value that it makes.
    pub value: Id,
    pub stored: Stored,
}

/// Where the host finds a value.
#[derive(Clone)]
pub(crate) enum Location {
    /// It has the value itself: a constant or an input, perhaps under another shape.
    Host(Tensor),
    Ddr(Stored),
}

pub(crate) struct Lowered {
    pub buffers: Vec<Allocation>,
    pub layers: Vec<Layer>,
    /// For each of the graph's outputs.
    pub outputs: Vec<Location>,
}

struct Lowering<'a> {
    graph: &'a Graph,
    /// For each value, whether the operation that makes it works in fp32.
    is_wide: &'a [bool],
    locations: Vec<Option<Location>>,
    /// Values that have been uploaded in, or converted to, a type.
    copies: HashMap<(Id, Storage), Stored>,
    /// Constant matrices that have been uploaded with their columns as rows.
    transposes: HashMap<(Id, Storage), Stored>,
    /// Values that are made in their place in a concatenation: that value, and the offset in it.
    homes: HashMap<Id, (Id, usize)>,
    /// The buffers of the values that have one of their own.
    places: HashMap<Id, Stored>,
    buffers: Vec<Allocation>,
    /// Those of the operation in hand.
    kernels: Vec<Kernel>,
}

/// `inputs` are in the graph's own order.
pub(crate) fn lower(graph: &Graph, inputs: &[Tensor], is_wide: &[bool]) -> Lowered {
    let mut locations: Vec<_> =
        graph.values.iter().map(|value| value.constant.clone().map(Location::Host)).collect();
    for (&(_, id), tensor) in graph.inputs.iter().zip(inputs) {
        locations[id] = Some(Location::Host(tensor.clone()));
    }
    let mut lowering = Lowering {
        graph,
        is_wide,
        locations,
        copies: HashMap::new(),
        transposes: HashMap::new(),
        homes: HashMap::new(),
        places: HashMap::new(),
        buffers: Vec::new(),
        kernels: Vec::new(),
    };
    lowering.find_homes();

    let (uses, mut layers) = (graph.use_counts(), Vec::<Layer>::new());
    let mut rest = &graph.operations[..];
    while !rest.is_empty() {
        let (location, count) = match lowering.local_response(rest, &uses) {
            Some((stored, count)) => (Location::Ddr(stored), count),
            None => (lowering.operation(&rest[0]), 1),
        };
        let done = rest.split_off(..count).unwrap_or_default();
        let value = done[count - 1].output;
        lowering.locations[value] = Some(location.clone());
        let mut kernels = std::mem::take(&mut lowering.kernels);
        let (Location::Ddr(stored), false) = (location, kernels.is_empty()) else { continue };
        let mut nodes = done.iter().fold(Vec::new(), |all, own| join_nodes(&all, &own.nodes));
        if let Some(earlier) = layers.pop_if(|layer| layer.nodes.contains(&nodes[0])) {
            nodes = join_nodes(&earlier.nodes, &nodes);
            let later = std::mem::replace(&mut kernels, earlier.kernels);
            kernels.extend(later);
        }
        layers.push(Layer { nodes, kernels, value, stored });
    }
    let outputs = graph.outputs.iter().map(|&(_, id)| lowering.location(id).clone()).collect();
    Lowered { buffers: lowering.buffers, layers, outputs }
}

impl Lowering<'_> {
    fn operation(&mut self, operation: &Operation) -> Location {
        let (x, output) = (operation.inputs[0], &self.graph.values[operation.output]);
        if output.len() == 0 {
            let empty = Tensor::float(&output.shape, Vec::new());
            return Location::Host(empty.cast(output.dtype));
        }
        let (from, to) = (self.graph.values[x].dtype, output.dtype);
        Location::Ddr(match &operation.primitive {
            Primitive::Reshape | Primitive::Cast
                if from == to || from.is_float() && to.is_float() =>
            {
                return match self.location(x) {
                    Location::Host(tensor) => {
                        Location::Host(tensor.reshaped(&output.shape).cast(to))
                    }
                    stored => stored.clone(),
                };
            }
            Primitive::View(view) => self.view(operation, view),
            Primitive::Place { view, fill } => self.place(operation, view, *fill),
            &Primitive::Concat { axis } => self.concatenate(operation, axis),
            &Primitive::Gather(dims) => self.gather(operation, dims),
            &Primitive::Scatter { inner, combine } => self.scatter(operation, inner, combine),
            &Primitive::Reduce { fold, dims, factor } => {
                self.reduction(operation, fold, dims, factor)
            }
            Primitive::Pool { fold, slides } => self.pool(operation, *fold, slides),
            Primitive::Conv(conv) => self.convolution(operation, conv),
            Primitive::MatMul(product) => self.matrix_product(operation, product),
            &Primitive::Softmax(dims) => self.softmax(operation, dims),
            &Primitive::Normalise { length, centred, epsilon } => {
                self.normalise(operation, length, centred, epsilon)
            }
            _ => self.elementwise(operation),
        })
    }

    fn location(&self, id: Id) -> &Location {
        self.locations[id].as_ref().expect("a value is made before it is used")
    }

    /// The type in which an operation is to leave this value.
    fn storage(&self, id: Id) -> Storage {
        Storage::of(self.graph.values[id].dtype, self.is_wide[id])
    }

    fn buffer(&mut self, storage: Storage, length: usize) -> Stored {
        self.buffers.push(Allocation { storage, length, contents: None });
        Stored { buffer: self.buffers.len() - 1, offset: 0, storage }
    }

    fn upload(&mut self, tensor: Tensor, storage: Storage) -> Stored {
        let stored = self.buffer(storage, tensor.len());
        self.buffers[stored.buffer].contents = Some(tensor);
        stored
    }

    /// A concatenation costs nothing if its parts are runs of it, and are made there.
    fn find_homes(&mut self) {
        for Operation { primitive, inputs, output, .. } in &self.graph.operations {
            let &Primitive::Concat { axis } = primitive else { continue };
            let (is_in_runs, mut offset) =
                (around(&self.graph.values[*output].shape, axis)[0] == 1, 0);
            for &part in inputs {
                if is_in_runs && self.storage(part) == self.storage(*output) {
                    self.homes.entry(part).or_insert((*output, offset));
                }
                offset += self.graph.values[part].len();
            }
        }
    }

    /// The place in which a value is to be made.
    fn output(&mut self, id: Id) -> Stored {
        let (mut whole, mut offset) = (id, 0);
        while let Some(&(joined, own)) = self.homes.get(&whole) {
            (whole, offset) = (joined, offset + own);
        }
        let known = self.places.get(&whole).copied();
        let stored = known
            .unwrap_or_else(|| self.buffer(self.storage(whole), self.graph.values[whole].len()));
        self.places.insert(whole, stored);
        Stored { offset, ..stored }
    }

    /// An operand in the type that it has. The host's own get the type that suits `operation`.
    fn operand(&mut self, operation: &Operation, index: usize) -> Stored {
        let id = operation.inputs[index];
        match *self.location(id) {
            Location::Ddr(stored) => stored,
            Location::Host(_) => {
                let is_wide = self.storage(operation.output) != Storage::F16;
                self.operand_as(id, Storage::of(self.graph.values[id].dtype, is_wide))
            }
        }
    }

    /// A value in that type, into which it is converted if need be.
    fn operand_as(&mut self, id: Id, storage: Storage) -> Stored {
        let stored = match (self.copies.get(&(id, storage)), self.location(id)) {
            (Some(&stored), _) => stored,
            (None, Location::Host(tensor)) => self.upload(tensor.clone(), storage),
            (None, &Location::Ddr(stored)) => {
                self.converted(stored, self.graph.values[id].len(), storage)
            }
        };
        self.copies.insert((id, storage), stored);
        stored
    }

    fn converted(&mut self, from: Stored, length: usize, storage: Storage) -> Stored {
        if from.storage == storage {
            return from;
        }
        let to = self.buffer(storage, length);
        self.copy(from.dense(&[length]), to.dense(&[length]));
        to
    }
}

/// The widest of the types that are kept in `storage`.
fn widest(storage: Storage) -> DType {
    match storage {
        Storage::F16 | Storage::F32 => DType::F32,
        Storage::I32 => DType::I32,
        Storage::I64 => DType::I64,
    }
}
