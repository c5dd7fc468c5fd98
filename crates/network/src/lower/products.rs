//! Convolutions and matrix products: those in calibrated formats of 8 or 16 bits, and their
//! requantisation.

use std::rc::Rc;

use super::{Lowered, Lowering, fixed::Real, weights::Weights};
use crate::{
    format::{Format, Storage, Words, multiplier},
    graph::{Id, MatMul, Operation},
    plan::{ArrayStep, BufferId, Geometry, Method, Product, Requantiser, Scaling, Stored},
    precision::has_weights,
    program::Program,
    tensor::Tensor,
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
    pub(super) fn product(&mut self, operation: &Operation, geometry: Geometry) -> Lowered<Stored> {
        // Asking first spares the work on the weights when calibration is still to come.
        self.format(operation.output)?;
        match (self.formats.method(self.choice, operation), geometry) {
            (Method::Float, _) => self.product_in_floats(operation, geometry),
            (Method::Words, _) => self.product_by_rows(operation, geometry, 2),
            (Method::Rows, _) => self.product_by_rows(operation, geometry, 1),
            (_, Geometry::MatMul(product))
                if !has_weights(self.graph, &operation.primitive, &operation.inputs) =>
            {
                self.of_two_tensors(operation, product)
            }
            (method, _) => self.with_weights(operation, geometry, method),
        }
    }

    /// The buffers and the details that `encode` makes of a product's weights, which it is given with
    /// each output channel's together. That is the order that the bus takes, and `geometry` is made
    /// to suit. See [`Self::encoded`] for `tag`.
    pub(super) fn by_channel<T: 'static>(
        &mut self,
        operation: &Operation,
        geometry: &mut Geometry,
        tag: &str,
        encode: impl FnOnce(&Tensor, Geometry) -> Lowered<(Vec<Words>, T)>,
    ) -> Lowered<(Vec<BufferId>, Rc<T>)> {
        let (weights, mut turned) = (self.constant_input(operation, 1)?, None);
        if let Geometry::MatMul(product @ MatMul { transposed: false, .. }) = geometry {
            (product.transposed, turned) = (true, Some((product.depth, product.columns)));
        }
        let tag = format!("{tag} {turned:?} {} {:?}", geometry.depth(), geometry.groups_and_taps());
        self.encoded(weights, tag, |_| match turned {
            Some((depth, columns)) => encode(&weights.transposed(depth, columns), *geometry),
            None => encode(weights, *geometry),
        })
    }

    fn of_two_tensors(&mut self, operation: &Operation, product: MatMul) -> Lowered<Stored> {
        let (left, right, geometry) =
            (operation.inputs[0], operation.inputs[1], Geometry::MatMul(product));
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
        self.requantised(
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

    fn with_weights(
        &mut self,
        operation: &Operation,
        mut geometry: Geometry,
        method: Method,
    ) -> Lowered<Stored> {
        let (x, depth) = (operation.inputs[0], geometry.depth());
        let storage = if method == Method::Halves { Storage::I16 } else { Storage::I8 };
        let tag = format!("rounded to {storage:?}");
        let (buffers, details) = self.by_channel(operation, &mut geometry, &tag, |tensor, _| {
            let weights = Weights::as_given(tensor, depth)
                .or_else(|| Weights::rounded(&tensor.floats(), depth, storage))
                .ok_or("its weights are not all finite".to_owned())?;
            let sums = weights.sums(depth);
            Ok((vec![weights.codes], (weights.scales, weights.zeros, sums)))
        })?;
        let (buffer, (scales, zeros, sums)) = (buffers[0], Rc::unwrap_or_clone(details));
        let largest = zeros.iter().map(|zero| 128 + zero.abs()).max().unwrap_or(0);
        let takes_bytes = self.buffers[buffer].storage == Storage::I8 && is_shallow(depth, largest);
        let narrows = method == Method::Bytes && takes_bytes && !self.formats.is_given(x);
        let mut data = self.stored_within(x, if narrows { Storage::I8 } else { Storage::I16 })?;
        if data.format.storage == Storage::I8 && !takes_bytes {
            data = self.centred_16_bits(x)?;
        }
        let sums = (data.format.zero != 0).then_some(sums);
        let factors = Factors { buffer, scales, zeros, sums };
        self.requantised(operation, geometry, data, factors)
    }

    /// With codes x and w, and their zeros p and q:
    /// `Σ (x - p)(w - q) = Σ xw - q Σ x - p Σ (w - q)`, and the last term joins the bias.
    fn requantised(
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
        let mut channels = Vec::new();
        for (channel, (&bias, step)) in biases.iter().zip(steps).enumerate() {
            let offset = if has_offset { (f64::from(bias) / format.scale).round() } else { 0.0 };
            let rest =
                ((f64::from(bias) - offset * format.scale) / step).round().clamp(-room, room);
            let from_zero =
                factors.sums.as_ref().map_or(0, |sums| sums[channel] * i64::from(data.format.zero));
            let bias = (rest as i64).wrapping_sub(from_zero);
            let (multiplier, shift) = multiplier(step / format.scale);
            channels.push(Requantiser {
                bias: bias as i32,
                multiplier,
                shift: shift as i32,
                bias_high: is_wide.then_some((bias >> 32) as i32),
                weight_zero: has_weight_zero.then_some(-factors.zeros[channel]),
                offset: has_offset.then_some(offset as i32),
            });
        }
        let program = Program::of(|program, term| {
            let sum = Real { term, scale: format.scale, reach: i32::MAX.into() };
            program.encode(sum, format, operation.clamp)
        });
        let output = self.buffer(format.storage, self.graph.values[operation.output].len());
        let parameters =
            self.upload(Words::I32(channels.iter().flat_map(|own| own.row()).collect()));
        self.steps.push(ArrayStep::Product(Product {
            geometry,
            data: data.buffer,
            weights: factors.buffer,
            padding: data.format.zero,
            scaling: Scaling::Requantise { parameters, layout: channels[0].refill(|| ()) },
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
