//! Convolutions and matrix products: those in calibrated formats of 8 or 16 bits, and their
//! requantisation.

use std::rc::Rc;

use super::{
    Lowered, Lowering,
    fixed::Real,
    packed::{Needs, Packed, nibbles},
    weights::Weights,
};
use crate::{
    format::{Format, Storage, Words, multiplier},
    graph::{Id, MatMul, Operation},
    packing::{Packing, Unpacking},
    plan::{Access, ArrayStep, BufferId, Geometry, Method, Product, Requantiser, Scaling, Stored},
    precision::has_weights,
    program::Program,
    tensor::{DType, Tensor},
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
    packing: Option<Packing>,
    scales: Rc<[f64]>,
    zeros: Vec<i32>,
    /// The sums of `code - zero`. Only needed, and only present, if the data's zero is not 0.
    sums: Option<Vec<i64>>,
    /// What the run adds to the bias of each column of each matrix, where `sums` cannot be known.
    corrections: Option<BufferId>,
    /// Whether the sums need 64 bits even with 8-bit data.
    is_wide: bool,
}

impl Factors {
    fn new(buffer: BufferId, scales: Rc<[f64]>) -> Self {
        let zeros = vec![0; scales.len()];
        Self { buffer, packing: None, scales, zeros, sums: None, corrections: None, is_wide: false }
    }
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
        let is_byte = |x: Stored| x.format.storage == Storage::I8;
        let largest = 128 + weights.format.zero.abs().min(128);
        if !(is_byte(data) && is_byte(weights) && is_shallow(product.depth, largest)) {
            if !is_byte(weights) || weights.format.zero != 0 {
                weights = self.centred_16_bits(right)?;
            }
            data = self.centred_16_bits(left)?;
        }
        let (Format { scale, zero, .. }, columns) = (weights.format, product.columns);
        let mut factors = Factors::new(weights.buffer, vec![scale; columns].into());
        factors.zeros.fill(zero);
        if data.format.zero != 0 {
            factors.sums = Some(vec![-i64::from(zero) * product.depth as i64; columns]);
            factors.corrections =
                Some(self.column_sums(product, weights.buffer, -data.format.zero));
        }
        self.requantised(operation, geometry, data, factors)
    }

    /// The sum of each column of a product's right operand, times `factor`: a row of ones times it.
    fn column_sums(&mut self, product: MatMul, right: BufferId, factor: i32) -> BufferId {
        let MatMul { batch, depth, columns, .. } = product;
        let (bias_high, weight_zero, offset) = (None, None, None);
        let each =
            Requantiser { bias: 0, multiplier: factor, shift: 0, bias_high, weight_zero, offset };
        let parameters = self.upload(Words::I32((0..columns).flat_map(|_| each.row()).collect()));
        let data = self.upload(Words::I8(vec![1; batch * depth]));
        let output = self.buffer(Storage::I32, batch * columns);
        self.steps.push(ArrayStep::Product(Product {
            geometry: Geometry::MatMul(MatMul { rows: 1, ..product }),
            data,
            weights: right,
            packing: None,
            padding: 0,
            scaling: Scaling::Requantise {
                parameters,
                layout: each.refill(|| ()),
                by_matrix: false,
            },
            program: Program::identity(),
            residual: None,
            output,
        }));
        output
    }

    /// Rows of `parameters` for each matrix, with that matrix's `corrections` added to the biases.
    fn corrected(
        &mut self,
        parameters: BufferId,
        corrections: BufferId,
        columns: usize,
    ) -> BufferId {
        let [fields, matrices] =
            [parameters, corrections].map(|own| self.buffers[own].length / columns);
        let is_bias =
            self.upload(Words::I32((0..fields).map(|field| (field == 0).into()).collect()));
        let dims = [matrices, columns, fields];
        let spread =
            |buffer, shape: &[usize]| Access { buffer, view: View::broadcast(shape, &dims) };
        let inputs = vec![
            spread(parameters, &[columns, fields]),
            spread(corrections, &[matrices, columns, 1]),
            spread(is_bias, &[fields]),
        ];
        let program =
            Program::on_words(|[given, correction, is_bias]| given + correction * is_bias);
        self.map(inputs, program, &dims, Storage::I32)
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
        if let Some(result) = self.with_packed_weights(operation, geometry, method)? {
            return Ok(result);
        }
        let (x, depth) = (operation.inputs[0], geometry.depth());
        let storage = if method == Method::Halves { Storage::I16 } else { Storage::I8 };
        let tag = format!("rounded to {storage:?}");
        let (buffers, details) = self.by_channel(operation, &mut geometry, &tag, |tensor, _| {
            let given = Weights::as_given(tensor, depth);
            let dtype = given.as_ref().and(tensor.scaled()).map(|scaled| scaled.codes.dtype);
            let weights = given
                .or_else(|| Weights::rounded(&tensor.floats(), depth, storage))
                .ok_or("its weights are not all finite".to_owned())?;
            let sums = weights.sums(depth);
            let (Weights { mut codes, scales, mut zeros }, mut packing) = (weights, None);
            if let (Words::I8(own), true) = (&codes, dtype.is_some_and(DType::has_4_bits)) {
                let middle = if dtype == Some(DType::U4) { 8 } else { 0 };
                let (words, own) = nibbles(own, middle);
                zeros.iter_mut().for_each(|zero| *zero -= i32::from(middle));
                (codes, packing) = (words, Some(own));
            }
            Ok((vec![codes], (Rc::<[f64]>::from(scales), zeros, sums, packing)))
        })?;
        let (buffer, (scales, zeros, sums, packing)) = (buffers[0], &*details);
        let largest = zeros.iter().map(|zero| 128 + zero.abs()).max().unwrap_or(0);
        let is_narrow = packing.is_some() || self.buffers[buffer].storage == Storage::I8;
        let data = self.data_for(x, method, is_narrow && is_shallow(depth, largest))?;
        let sums = (data.format.zero != 0).then(|| sums.clone());
        let plain = Factors::new(buffer, Rc::clone(scales));
        let factors = Factors { packing: *packing, zeros: zeros.clone(), sums, ..plain };
        self.requantised(operation, geometry, data, factors)
    }

    /// A product's data, in bytes only if the weights allow that.
    fn data_for(&mut self, x: Id, method: Method, takes_bytes: bool) -> Lowered<Stored> {
        let narrows = method == Method::Bytes && takes_bytes && !self.formats.is_given(x);
        let data = self.stored_within(x, if narrows { Storage::I8 } else { Storage::I16 })?;
        if data.format.storage == Storage::I8 && !takes_bytes {
            self.centred_16_bits(x)
        } else {
            Ok(data)
        }
    }

    /// The product, if its weights are in blocks that can stay packed.
    fn with_packed_weights(
        &mut self,
        operation: &Operation,
        mut geometry: Geometry,
        method: Method,
    ) -> Lowered<Option<Stored>> {
        let (x, depth, mut given) = (operation.inputs[0], geometry.depth(), geometry);
        let is_narrow = method < Method::Halves && !self.formats.is_given(operation.inputs[1]);
        let storage = if is_narrow { Storage::I8 } else { Storage::I16 };
        let needs = Needs { method, is_exact: self.formats.is_settled(operation), storage };
        let Some(Packed { buffer, packing, units, .. }) =
            self.packed(operation, &mut geometry, needs, false)?
        else {
            return Ok(None);
        };
        let is_in_cores = matches!(packing.unpacking, Unpacking::InCores);
        let data = self.data_for(x, method, is_in_cores || is_narrow && is_shallow(depth, 128))?;
        let mut factors = Factors { packing: Some(packing), ..Factors::new(buffer, units) };
        factors.is_wide =
            is_in_cores && (packing.multipliers.is_some() || !is_shallow(depth, 1 << packing.bits));
        if data.format.zero != 0 {
            factors.sums =
                self.packed(operation, &mut given, needs, true)?.and_then(|own| own.sums);
        }
        self.requantised(operation, geometry, data, factors).map(Some)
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
        let is_wide = factors.is_wide || data.format.storage == Storage::I16;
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
        let (mut rows, mut layout) = (Vec::with_capacity(4 * steps.len()), None);
        for (channel, (&bias, step)) in biases.iter().zip(steps).enumerate() {
            let offset = if has_offset { (f64::from(bias) / format.scale).round() } else { 0.0 };
            let rest = match f64::from(bias) - offset * format.scale {
                0.0 => 0.0,
                rest => (rest / step).round().clamp(-room, room),
            };
            let from_zero =
                factors.sums.as_ref().map_or(0, |sums| sums[channel] * i64::from(data.format.zero));
            let bias = (rest as i64).wrapping_sub(from_zero);
            let (multiplier, shift) = multiplier(step / format.scale);
            let own = Requantiser {
                bias: bias as i32,
                multiplier,
                shift: shift as i32,
                bias_high: is_wide.then_some((bias >> 32) as i32),
                weight_zero: has_weight_zero.then_some(-factors.zeros[channel]),
                offset: has_offset.then_some(offset as i32),
            };
            own.row().for_each(|word| rows.push(word));
            layout = Some(own.refill(|| ()));
        }
        let program = Program::of(|program, term| {
            let sum = Real { term, scale: format.scale, reach: i32::MAX.into() };
            program.encode(sum, format, operation.clamp)
        });
        let output = self.buffer(format.storage, self.graph.values[operation.output].len());
        let mut parameters = self.upload(Words::I32(rows));
        if let Some(corrections) = factors.corrections {
            parameters = self.corrected(parameters, corrections, biases.len());
        }
        let (layout, by_matrix) =
            (layout.expect("a product has a channel"), factors.corrections.is_some());
        self.steps.push(ArrayStep::Product(Product {
            geometry,
            data: data.buffer,
            weights: factors.buffer,
            packing: factors.packing,
            padding: data.format.zero,
            scaling: Scaling::Requantise { parameters, layout, by_matrix },
            program,
            residual: None,
            output,
        }));
        Ok(Stored { buffer: output, format })
    }
}

impl<'a> Lowering<'a> {
    pub(super) fn constant_input(
        &self,
        operation: &Operation,
        position: usize,
    ) -> Lowered<&'a Tensor> {
        let constant = self.graph.constant(operation.inputs[position]);
        Ok(constant.ok_or_else(|| format!("its input {position} must be constant"))?)
    }
}
