//! Convolutions and matrix products: choosing 8 or 16 bits, and the requantisation.

use super::{
    Lowered, Lowering,
    fixed::Real,
    weights::{Survey, Weights},
};
use crate::{
    format::{Format, Storage, Words, multiplier},
    graph::{Conv, Id, MatMul, Operation},
    plan::{BufferId, Geometry, Product, Step, Stored},
    program::Program,
    tensor::Tensor,
    view::View,
};

/// The room that a 32-bit accumulator gives to a bias, and likewise to the sum of products.
const NARROW_ROOM: f64 = (1 << 30) as f64;
/// The room that a 64-bit accumulator gives to a bias.
const WIDE_ROOM: f64 = (1_u64 << 46) as f64;

/// Whether `depth` products of a byte, less its zero, and a weight of up to `weight` fit that room.
fn is_shallow(depth: usize, weight: i32) -> bool {
    depth as f64 * 255.0 * f64::from(weight) <= NARROW_ROOM
}

/// The weight side of a product, with an entry for each output channel.
struct Factors {
    buffer: BufferId,
    scales: Vec<f64>,
    zeros: Vec<i32>,
    /// The sums of `code - zero`. Only needed, and only present, if the data's zero is not 0.
    sums: Option<Vec<i64>>,
}

impl Lowering<'_> {
    pub(super) fn conv(&mut self, operation: &Operation, conv: Conv) -> Lowered<Stored> {
        let weights = self.constant_input(operation, 1)?;
        self.with_constant_weights(operation, Geometry::Conv(conv), weights, conv.depth())
    }

    pub(super) fn matmul(&mut self, operation: &Operation, product: MatMul) -> Lowered<Stored> {
        let (left, right, geometry) =
            (operation.inputs[0], operation.inputs[1], Geometry::MatMul(product));
        if let Some(weights) = self.graph.constant(right).filter(|_| product.batch == 1) {
            self.format(operation.output)?;
            // Each column's weights are stored together, which is the order that the bus takes.
            let by_column = View::dense(&[product.depth, product.columns]).permute(&[1, 0]);
            let weights =
                if product.transposed { weights.clone() } else { weights.viewed(&by_column) };
            let geometry = Geometry::MatMul(MatMul { transposed: true, ..product });
            return self.with_constant_weights(operation, geometry, &weights, product.depth);
        }
        let (mut data, mut weights) = (self.stored_narrow(left)?, self.stored_narrow(right)?);
        let is_plain_byte = |x: Stored| x.format.storage == Storage::I8 && x.format.zero == 0;
        if !is_plain_byte(weights) {
            weights = self.centred_16_bits(right)?;
        }
        if !(is_plain_byte(data) && is_plain_byte(weights) && is_shallow(product.depth, 128)) {
            data = self.centred_16_bits(left)?;
        }
        let (scales, zeros) =
            (vec![weights.format.scale; product.columns], vec![0; product.columns]);
        self.product(
            operation,
            geometry,
            data,
            Factors { buffer: weights.buffer, scales, zeros, sums: None },
        )
    }

    /// A value in 16 bits with a zero of 0.
    fn centred_16_bits(&mut self, id: Id) -> Lowered<Stored> {
        let Format { storage, scale, zero } = self.stored_narrow(id)?.format;
        let scale = if storage == Storage::I16 && zero != 0 { 2.0 * scale } else { scale };
        self.stored_as(id, Format { storage: Storage::I16, scale, zero: 0 })
    }

    fn with_constant_weights(
        &mut self,
        operation: &Operation,
        geometry: Geometry,
        tensor: &Tensor,
        depth: usize,
    ) -> Lowered<Stored> {
        // Asking first spares the work on the weights when calibration is still to come.
        self.format(operation.output)?;
        let x = operation.inputs[0];
        let mut data = self.stored_narrow(x)?;
        let weights = if let Some(weights) = Weights::as_given(tensor, depth) {
            let largest = weights.zeros.iter().map(|zero| 128 + zero.abs()).max().unwrap_or(0);
            if data.format.storage == Storage::I8 && !is_shallow(depth, largest) {
                data = self.centred_16_bits(x)?;
            }
            weights
        } else {
            let values = tensor.floats();
            let survey =
                Survey::of(&values, depth).ok_or("its weights are not all finite".to_owned())?;
            let is_shallow = is_shallow(depth, 127);
            let bytes_do =
                tensor.scaled().is_none() && self.precision.tolerates(survey.signal_and_noise());
            let narrower =
                self.precision.range(x).and_then(|range| self.precision.eight_bits(range));
            data = match (data.format.storage, narrower) {
                (Storage::I8, _) if !(bytes_do && is_shallow) => self.centred_16_bits(x)?,
                (Storage::I16, Some(format)) if bytes_do && is_shallow => {
                    self.stored_as(x, format)?
                }
                _ => data,
            };
            survey.quantise(if bytes_do { Storage::I8 } else { Storage::I16 })
        };
        let sums = (data.format.zero != 0).then(|| weights.sums(depth));
        let Weights { codes, scales, zeros } = weights;
        let factors = Factors { buffer: self.upload(codes), scales, zeros, sums };
        self.product(operation, geometry, data, factors)
    }

    /// With codes x and w, and their zeros p and q:
    /// `Σ (x - p)(w - q) = Σ xw - q Σ x - p Σ (w - q)`, and the last term joins the bias.
    fn product(
        &mut self,
        operation: &Operation,
        geometry: Geometry,
        data: Stored,
        factors: Factors,
    ) -> Lowered<Stored> {
        let format = self.format(operation.output)?;
        let has_weight_zero = factors.zeros.iter().any(|&zero| zero != 0);
        let is_wide = data.format.storage == Storage::I16;
        let (biases, room) = (
            self.constant_input(operation, 2)?.floats(),
            if is_wide { WIDE_ROOM } else { NARROW_ROOM },
        );
        if !biases.iter().all(|bias| bias.is_finite()) {
            return Err("its biases are not all finite".to_owned().into());
        }
        let steps: Vec<f64> =
            factors.scales.iter().map(|scale| scale * data.format.scale).collect();
        // A channel whose weights have all but died has a bias of very many steps. Whole output
        // steps of it are then added after scaling, so that the sums need not be wider.
        let has_offset = biases
            .iter()
            .zip(&steps)
            .any(|(&bias, step)| f64::from(bias).abs() > room * step.abs());
        let mut parameters = Vec::new();
        for (channel, (&bias, step)) in biases.iter().zip(steps).enumerate() {
            let offset = if has_offset { (f64::from(bias) / format.scale).round() } else { 0.0 };
            let rest =
                ((f64::from(bias) - offset * format.scale) / step).round().clamp(-room, room);
            let from_zero =
                factors.sums.as_ref().map_or(0, |sums| sums[channel] * i64::from(data.format.zero));
            let bias = (rest as i64).wrapping_sub(from_zero);
            let (factor, shift) = multiplier(step / format.scale);
            parameters.extend([bias as i32, factor, shift as i32]);
            parameters.extend(is_wide.then_some((bias >> 32) as i32));
            parameters.extend(has_weight_zero.then_some(-factors.zeros[channel]));
            parameters.extend(has_offset.then_some(offset as i32));
        }
        let program = Program::of(|program, term| {
            let sum = Real { term, scale: format.scale, reach: i32::MAX.into() };
            program.encode(sum, format, operation.clamp)
        });
        let output = self.buffer(format.storage, self.graph.values[operation.output].len());
        let parameters = self.upload(Words::I32(parameters));
        self.steps.push(Step::Product(Product {
            geometry,
            data: data.buffer,
            weights: factors.buffer,
            padding: data.format.zero,
            parameters,
            has_weight_zero,
            has_offset,
            program,
            residual: None,
            output,
        }));
        Ok(Stored { buffer: output, format })
    }
}

impl<'a> Lowering<'a> {
    fn constant_input(&self, operation: &Operation, position: usize) -> Lowered<&'a Tensor> {
        let constant = self.graph.constant(operation.inputs[position]);
        Ok(constant.ok_or_else(|| format!("its input {position} must be constant"))?)
    }
}
