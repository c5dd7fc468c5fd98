//! From primitives on real numbers to integer steps.

mod elementwise;
mod fixed;
mod folds;
mod merge;
mod movement;
mod precision;
mod products;
mod rows;
mod tables;
mod weights;

use std::collections::HashMap;

use precision::Precision;

use crate::{
    calibrate::{Calibration, Range},
    error::printable,
    format::{Format, Storage, Words},
    fuse::join_nodes,
    graph::{Graph, Id, Operation, Primitive},
    plan::{Access, Buffer, BufferId, Layer, Map, Plan, Step, Stored},
    program::Program,
    tensor::Tensor,
};

/// Constants of up to this many elements keep 24 bits. Larger ones keep 16.
const SMALL_CONSTANT: usize = 4096;

pub(crate) enum Refusal {
    /// Some real tensor has no format yet.
    NeedsCalibration,
    /// An ONNX node, or else an input, cannot be lowered.
    Unfit { node: Option<usize>, problem: String },
}

impl From<String> for Refusal {
    fn from(problem: String) -> Self {
        Self::Unfit { node: None, problem }
    }
}

type Lowered<T> = Result<T, Refusal>;

struct Lowering<'a> {
    graph: &'a Graph,
    precision: Precision<'a>,
    buffers: Vec<Buffer>,
    /// The steps of the operation in hand.
    steps: Vec<Step>,
    stored: Vec<Option<Stored>>,
    /// Copies of values in other formats, for readers that need those.
    converted: HashMap<Id, Vec<Stored>>,
}

/// Plans `graph` for `inputs`, which are in its own order. A tensor gets 8 bits if that adds a
/// relative error of under `tolerance`.
pub(crate) fn lower(
    graph: &Graph,
    inputs: &[Tensor],
    calibration: Option<&Calibration>,
    tolerance: f64,
) -> Lowered<Plan> {
    let mut lowering = Lowering {
        graph,
        precision: Precision::new(graph, calibration, tolerance),
        buffers: Vec::new(),
        steps: Vec::new(),
        stored: vec![None; graph.values.len()],
        converted: HashMap::new(),
    };
    for ((name, id), tensor) in graph.inputs.iter().zip(inputs) {
        let format = lowering.format(*id)?;
        let words =
            format.encode(tensor).map_err(|why| format!("input `{}`: {why}", printable(name)))?;
        lowering.stored[*id] = Some(Stored { buffer: lowering.upload(words), format });
    }
    let mut layers: Vec<Layer> = Vec::new();
    for operation in &graph.operations {
        let stored = lowering.operation(operation).map_err(|refusal| match refusal {
            Refusal::Unfit { problem, .. } => {
                Refusal::Unfit { node: Some(operation.nodes[0]), problem }
            }
            other => other,
        })?;
        lowering.stored[operation.output] = Some(stored);
        let (mut steps, value) = (std::mem::take(&mut lowering.steps), operation.output);
        match layers.last_mut() {
            _ if steps.is_empty() => {
                // Quantising may clamp, so a layer's result is what the model makes of it after that.
                let converts = matches!(
                    operation.primitive,
                    Primitive::Quantise { .. } | Primitive::Dequantise { .. }
                );
                let maker = layers
                    .iter_mut()
                    .rev()
                    .find(|layer| converts && layer.value == operation.inputs[0]);
                if let Some(layer) = maker {
                    (layer.value, layer.stored) = (value, stored);
                }
            }
            Some(layer) if layer.nodes.contains(&operation.nodes[0]) => {
                layer.nodes = join_nodes(&layer.nodes, &operation.nodes);
                layer.steps.append(&mut steps);
                (layer.value, layer.stored) = (value, stored);
            }
            _ => layers.push(Layer { nodes: operation.nodes.clone(), steps, value, stored }),
        }
    }
    let computed =
        |&(_, id): &(String, Id)| lowering.stored[id].filter(|_| graph.constant(id).is_none());
    let outputs = graph.outputs.iter().map(computed).collect();
    let mut plan = Plan { buffers: lowering.buffers, layers, outputs };
    merge::merge(&mut plan);
    plan.store_tables();
    Ok(plan)
}

impl Lowering<'_> {
    fn operation(&mut self, operation: &Operation) -> Lowered<Stored> {
        let x = operation.inputs[0];
        match &operation.primitive {
            Primitive::Reshape => self.stored(x),
            &Primitive::Dequantise { scale, zero } => {
                let codes = self.stored(x)?;
                Ok(Stored { format: codes.format.dequantised(scale, zero), ..codes })
            }
            &Primitive::Quantise { scale, zero } => self.quantise(operation, scale, zero),
            Primitive::View(view) => self.view(x, view),
            Primitive::Place { view, fill } => self.place(operation, view, *fill),
            &Primitive::Concat { axis } => self.concat(operation, axis),
            &Primitive::Gather(dims) => self.gather(operation, dims),
            Primitive::Cast => self.cast(operation),
            &Primitive::Binary(operator) => self.binary(operation, operator),
            &Primitive::Round(direction) => self.round(operation, direction),
            Primitive::Where => self.select(operation),
            Primitive::Curve(curve) => self.curve(operation, curve),
            Primitive::Affine => self.affine(operation),
            &Primitive::Reduce { fold, dims, factor } => self.reduce(operation, fold, dims, factor),
            Primitive::Pool { fold, slides } => self.pool(operation, *fold, slides),
            &Primitive::Conv(conv) => self.conv(operation, conv),
            &Primitive::MatMul(product) => self.matmul(operation, product),
            &Primitive::Softmax(dims) => self.softmax(operation, dims),
            &Primitive::Normalise { length, centred, epsilon } => {
                self.normalise(operation, length, centred, epsilon)
            }
        }
    }

    fn format(&self, id: Id) -> Lowered<Format> {
        self.precision.format(id).ok_or(Refusal::NeedsCalibration)
    }

    fn buffer(&mut self, storage: Storage, length: usize) -> BufferId {
        self.buffers.push(Buffer { storage, length, contents: None });
        self.buffers.len() - 1
    }

    fn upload(&mut self, words: Words) -> BufferId {
        let buffer = self.buffer(words.storage(), words.len());
        self.buffers[buffer].contents = Some(words);
        buffer
    }

    fn upload_as(&mut self, tensor: &Tensor, format: Format) -> Lowered<Stored> {
        Ok(Stored { buffer: self.upload(format.encode(tensor)?), format })
    }

    /// Where a value is. A constant is uploaded on first use.
    fn stored(&mut self, id: Id) -> Lowered<Stored> {
        if let Some(stored) = self.stored[id] {
            return Ok(stored);
        }
        let tensor =
            self.graph.constant(id).ok_or("it reads a value that nothing makes".to_owned())?;
        let stored = match tensor.scaled() {
            Some(scaled) if scaled.scales.len() == 1 => {
                let codes = self.upload_as(&scaled.codes, Format::integer(scaled.codes.dtype))?;
                Stored {
                    format: codes.format.dequantised(scaled.scales[0], scaled.zeros[0]),
                    ..codes
                }
            }
            _ if !tensor.dtype.is_float() => {
                self.upload_as(tensor, Format::integer(tensor.dtype))?
            }
            _ if tensor.len() > SMALL_CONSTANT => self.upload_as(tensor, exact_16_bits(tensor))?,
            _ => {
                self.upload_as(tensor, Format::fixed_point(Storage::I32, 24, magnitude(tensor)))?
            }
        };
        self.stored[id] = Some(stored);
        Ok(stored)
    }

    /// A value in `format`, converted on the array if it is stored in another.
    fn stored_as(&mut self, id: Id, format: Format) -> Lowered<Stored> {
        let copies = self.converted.get(&id).into_iter().flatten().chain(&self.stored[id]);
        if let Some(&copy) = copies.into_iter().find(|copy| copy.format == format) {
            return Ok(copy);
        }
        let copy = if let Some(constant) = self.graph.constant(id) {
            self.upload_as(constant, format)?
        } else {
            let (source, shape) = (self.stored(id)?, &self.graph.values[id].shape);
            let program = Program::of(|program, code| program.convert(code, source.format, format));
            let buffer =
                self.map(vec![Access::dense(source.buffer, shape)], program, shape, format.storage);
            Stored { buffer, format }
        };
        self.converted.entry(id).or_default().push(copy);
        Ok(copy)
    }

    /// A real value in 16 bits or fewer.
    fn stored_narrow(&mut self, id: Id) -> Lowered<Stored> {
        let stored = self.stored(id)?;
        if stored.format.storage <= Storage::I16 {
            return Ok(stored);
        }
        let format = match self.graph.constant(id) {
            Some(constant) => exact_16_bits(constant),
            None => {
                Format::sixteen_bits(self.precision.range(id).ok_or(Refusal::NeedsCalibration)?)
            }
        };
        self.stored_as(id, format)
    }

    /// Adds a map that fills a new buffer.
    fn map(
        &mut self,
        inputs: Vec<Access>,
        program: Program,
        shape: &[usize],
        storage: Storage,
    ) -> BufferId {
        let buffer = self.buffer(storage, shape.iter().product());
        self.map_into(inputs, program, Access::dense(buffer, shape));
        buffer
    }

    fn map_into(&mut self, inputs: Vec<Access>, program: Program, output: Access) {
        self.steps.push(Step::Map(Map { inputs, taps: None, program, output }));
    }
}

fn magnitude(constant: &Tensor) -> f64 {
    let values = constant.floats();
    if values.contains(&f32::INFINITY) { f32::MAX.into() } else { Range::of(&values).magnitude() }
}

/// The 16-bit format for a constant, which needs no headroom.
fn exact_16_bits(constant: &Tensor) -> Format {
    Format::fixed_point(Storage::I16, 15, magnitude(constant))
}
