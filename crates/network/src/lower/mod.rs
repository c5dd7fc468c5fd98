//! From primitives on real numbers to integer steps.

mod cache;
mod elementwise;
mod fixed;
mod floats;
mod folds;
mod long;
mod merge;
mod movement;
mod packed;
mod products;
mod resample;
mod rows;
mod scaled;
mod store;
mod tables;
mod weights;

use std::collections::HashMap;

pub(crate) use cache::{CacheMemory, Caches};
use corefield_fabric::interrupt;
pub(crate) use scaled::Layout;
pub(crate) use store::Store;
pub(crate) use weights::Balance;

use crate::{
    calibrate::Range,
    format::{Format, Storage, Words},
    graph::{Graph, Id, Operation, Primitive},
    plan::{Access, ArrayPlan, ArrayStep, Buffer, BufferId, Geometry, Layer, Map, Port, Stored},
    precision::{Choice, Formats},
    program::Program,
    tensor::Tensor,
};

/// Constants of up to this many elements keep 24 bits. Larger ones keep 16.
const SMALL_CONSTANT: usize = 4096;
/// A decoder encodes a constant of more elements, such as its embeddings, only once.
const LARGE_CONSTANT: usize = 1 << 18;

pub(crate) enum Refusal {
    /// Some real tensor has no format yet.
    NeedsCalibration,
    /// An ONNX node cannot be lowered.
    Unfit { node: usize, problem: String },
}

impl From<String> for Refusal {
    /// [`lower`] fills in the node.
    fn from(problem: String) -> Self {
        Self::Unfit { node: 0, problem }
    }
}

type Lowered<T> = Result<T, Refusal>;

struct Lowering<'a> {
    graph: &'a Graph,
    formats: &'a Formats<'a>,
    choice: &'a Choice,
    /// For each value, whether it is an integer that needs two words.
    is_long: &'a [bool],
    /// For each value, the index of the operation that makes it.
    producers: Vec<Option<usize>>,
    buffers: Vec<Buffer>,
    /// The steps of the operation in hand.
    steps: Vec<ArrayStep>,
    /// The values rounded to calibrated formats since the last layer.
    roundings: Vec<(Id, Format)>,
    stored: Vec<Option<Stored>>,
    /// The high words of the integers that have them.
    highs: Vec<Option<BufferId>>,
    /// Copies of values in other formats, for readers that need those.
    converted: HashMap<Id, Vec<Stored>>,
    store: &'a mut Store,
    /// Those of a decoder's step, and what has been done with them.
    caches: Option<&'a Caches>,
    appended: Vec<cache::Appended>,
}

/// Plans the graph of `formats` on the rungs of `choice`. The integers that `is_long` names get
/// two words, and `store` has the work of earlier plans. A decoder's step has `caches`, and its plan
/// names those and its weights for a session to keep.
pub(crate) fn lower_with(
    formats: &Formats,
    choice: &Choice,
    is_long: &[bool],
    store: &mut Store,
    caches: Option<&Caches>,
) -> Lowered<ArrayPlan> {
    let graph = formats.graph;
    let mut lowering = Lowering {
        graph,
        formats,
        choice,
        is_long,
        producers: graph.producers(),
        buffers: Vec::new(),
        steps: Vec::new(),
        roundings: Vec::new(),
        stored: vec![None; graph.values.len()],
        highs: vec![None; graph.values.len()],
        converted: HashMap::new(),
        store,
        caches,
        appended: Vec::new(),
    };
    let mut unread: Vec<Id> = graph.inputs.iter().map(|&(_, id)| id).collect();
    for &id in &unread {
        let (format, length) = (lowering.format(id)?, graph.values[id].len());
        lowering.stored[id] =
            Some(Stored { buffer: lowering.buffer(format.storage, length), format });
        lowering.highs[id] = is_long[id].then(|| lowering.buffer(Storage::I32, length));
    }
    let mut layers: Vec<Layer> = Vec::new();
    for operation in &graph.operations {
        if interrupt::requested() {
            return Err(Refusal::Unfit {
                node: operation.nodes[0],
                problem: "interrupted in planning".to_owned(),
            });
        }
        let stored = lowering.operation(operation).map_err(|refusal| match refusal {
            Refusal::Unfit { problem, .. } => Refusal::Unfit { node: operation.nodes[0], problem },
            other => other,
        })?;
        lowering.stored[operation.output] = Some(stored);
        // An input's rounding counts for the first layer that reads it.
        for id in
            unread.extract_if(.., |id| operation.inputs.contains(id)).chain([operation.output])
        {
            if let Some(Stored { format, .. }) = lowering.stored[id].filter(|_| formats.is_open(id))
            {
                lowering.roundings.extend((format != Format::FLOAT).then_some((id, format)));
            }
        }
        lowering.add_layer(&mut layers, operation, stored);
    }
    let port = |&(_, id): &(String, Id)| {
        let stored = lowering.stored[id].filter(|_| graph.constant(id).is_none())?;
        Some(Port { stored, high: lowering.highs[id] })
    };
    let (inputs, outputs) =
        (graph.inputs.iter().flat_map(port).collect(), graph.outputs.iter().map(port).collect());
    let mut plan =
        ArrayPlan { buffers: lowering.buffers, layers, inputs, outputs, ..ArrayPlan::default() };
    if caches.is_some() {
        lowering.store.keep(&mut plan);
        cache::keep(&mut plan, lowering.appended);
    }
    merge::merge(&mut plan);
    plan.finish_programs();
    Ok(plan)
}

impl Lowering<'_> {
    /// Makes a layer of the steps in hand, or adds them to the last if that has their node.
    fn add_layer(&mut self, layers: &mut Vec<Layer>, operation: &Operation, stored: Stored) {
        let value = operation.output;
        if self.steps.is_empty() {
            // Quantising may clamp, so a layer's result is what the model makes of it after that.
            if let Primitive::Quantise { .. } | Primitive::Dequantise { .. } = operation.primitive
                && let Some(layer) = layers.iter_mut().rfind(|own| own.value == operation.inputs[0])
            {
                (layer.value, layer.stored) = (value, stored);
            }
            return;
        }
        let mut layer = Layer {
            nodes: operation.nodes.clone(),
            steps: std::mem::take(&mut self.steps),
            value,
            stored,
            is_long: self.is_long[value],
            method: Geometry::of(&operation.primitive)
                .map(|_| self.formats.method(self.choice, operation)),
            roundings: std::mem::take(&mut self.roundings),
        };
        match layers.last_mut() {
            Some(last) if last.nodes.contains(&operation.nodes[0]) => {
                last.steps.append(&mut layer.steps);
                last.join(layer);
            }
            _ => layers.push(layer),
        }
    }

    fn operation(&mut self, operation: &Operation) -> Lowered<Stored> {
        if let Some(memory) = self.caches.and_then(|caches| caches.get(&operation.output)) {
            self.append(operation, memory)
        } else if self.needs_two_words(operation) {
            self.in_two_words(operation)
        } else if self.needs_floats(operation) {
            self.in_floats(operation)
        } else {
            self.in_fixed_point(operation)
        }
    }

    /// Movements and products take floats here too.
    fn in_fixed_point(&mut self, operation: &Operation) -> Lowered<Stored> {
        let x = operation.inputs[0];
        match &operation.primitive {
            Primitive::Reshape => self.stored(x),
            &Primitive::Dequantise { scale, zero } => {
                let codes = self.stored(x)?;
                let real = Stored { format: codes.format.dequantised(scale, zero), ..codes };
                let value = &self.graph.values[operation.output];
                Ok(if value.exact { self.convert(real, &value.shape, Format::FLOAT) } else { real })
            }
            &Primitive::Quantise { scale, zero } => self.quantise(operation, scale, zero),
            Primitive::View(view) => self.view(x, view),
            Primitive::Place { view, fill } => self.place(operation, view, *fill),
            &Primitive::Concat { axis } => self.concat(operation, axis),
            &Primitive::Gather(dims) => self.gather(operation, dims),
            &Primitive::Scatter { inner, combine } => self.scatter(operation, inner, combine),
            &Primitive::Position(length) => self.position(operation, length),
            Primitive::OrderKey { .. } => self.in_floats(operation),
            Primitive::Cast => self.cast(operation),
            &Primitive::Binary(operator) => self.binary(operation, operator),
            &Primitive::Round(direction) => self.round(operation, direction),
            Primitive::Where => self.select(operation),
            Primitive::Curve(curve) => self.curve(operation, curve),
            Primitive::Affine => self.affine(operation),
            &Primitive::Reduce { fold, dims, factor } => self.reduce(operation, fold, dims, factor),
            Primitive::Pool { fold, slides } => self.pool(operation, *fold, slides),
            &Primitive::Conv(conv) => self.product(operation, Geometry::Conv(conv)),
            &Primitive::MatMul(product) => self.product(operation, Geometry::MatMul(product)),
            &Primitive::Softmax(dims) => self.softmax(operation, dims),
            &Primitive::Normalise { length, centred, epsilon } => {
                self.normalise(operation, length, centred, epsilon)
            }
        }
    }

    fn format(&self, id: Id) -> Lowered<Format> {
        self.formats.format(self.choice, id).ok_or(Refusal::NeedsCalibration)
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
        if self.caches.is_some() && tensor.len() > LARGE_CONSTANT {
            return self.upload_weights(tensor, format);
        }
        Ok(Stored { buffer: self.upload(format.encode(tensor)?), format })
    }

    /// The same for a constant that later plans share, and that counts among the weights.
    fn upload_weights(&mut self, tensor: &Tensor, format: Format) -> Lowered<Stored> {
        let encode = |_: &Self| Ok((vec![format.encode(tensor)?], ()));
        let (buffers, _) = self.encoded(tensor, format!("{format:?}"), encode)?;
        Ok(Stored { buffer: buffers[0], format })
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
            _ => self.upload_as(tensor, exact_24_bits(tensor))?,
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
            let source = self.stored(id)?;
            self.convert(source, &self.graph.values[id].shape, format)
        };
        self.converted.entry(id).or_default().push(copy);
        Ok(copy)
    }

    fn convert(&mut self, source: Stored, shape: &[usize], format: Format) -> Stored {
        let program = Program::of(|program, code| program.convert(code, source.format, format));
        let inputs = vec![Access::dense(source.buffer, shape)];
        Stored { buffer: self.map(inputs, program, shape, format.storage), format }
    }

    /// A real value in no more bits than `width`, which is 8 or 16.
    fn stored_within(&mut self, id: Id, width: Storage) -> Lowered<Stored> {
        if let Some(constant) = self.graph.constant(id).filter(|own| own.scaled().is_none()) {
            return self.stored_as(id, exact_16_bits(constant));
        }
        let stored = self.stored(id)?;
        if stored.format.storage <= width {
            return Ok(stored);
        }
        if let Some(constant) = self.graph.constant(id) {
            return self.stored_as(id, exact_16_bits(constant));
        }
        let format =
            Format::fitting(width, self.formats.range(id).ok_or(Refusal::NeedsCalibration)?);
        self.roundings.push((id, format));
        self.stored_as(id, format)
    }

    /// A real value in 16 bits or fewer.
    fn stored_narrow(&mut self, id: Id) -> Lowered<Stored> {
        self.stored_within(id, Storage::I16)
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
        self.steps.push(ArrayStep::Map(Map { inputs, taps: None, program, output }));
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

fn exact_24_bits(constant: &Tensor) -> Format {
    Format::fixed_point(Storage::I32, 24, magnitude(constant))
}
