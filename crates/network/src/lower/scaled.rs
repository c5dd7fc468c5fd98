//! Products that need no calibration.
//!
//! On the MAC units, each input channel is scaled by its share in the sums, and then each row by
//! its own peak, which the array finds during the run. All scales are powers of two, so small whole
//! numbers stay exact. The last resort multiplies and adds in software floating point.

use super::{
    Lowered, Lowering,
    folds::Reduction,
    packed::{Needs, Packed},
    weights::Balance,
};
use crate::{
    format::{Format, Storage, Words},
    graph::{Conv, Fold, Id, MatMul, Operation},
    packing::Packing,
    plan::{Access, ArrayStep, BufferId, Geometry, Method, Product, Scaling, Stored},
    precision::has_weights,
    program::{BIAS, Float, Program, Word},
    view::View,
    windows::Windows,
};

/// The bits in each half of a scaled number.
const HALF_BITS: i32 = 15;
/// A row whose peak has the exponent `e` counts its upper halves in units of `2^(e - UNIT)`.
const UNIT: i32 = BIAS - 24 + HALF_BITS;
/// The most products that software floating point holds at once, where it has a choice.
const MOST_PRODUCTS: usize = 1 << 20;

/// How a product's operands and results are cut into rows that share a scale.
pub(crate) struct Layout {
    /// Each operand as `[outer, row, inner]`. A convolution's windows overlap, so its row is all of
    /// one picture's channels in one group.
    pub left: [usize; 3],
    pub right: [usize; 3],
    /// For each element of the data, its input channel.
    pub shares: View,
    /// For each result: its row of the left operand, its row of the right one, and its bias.
    results: [View; 3],
}

impl Layout {
    pub fn of(geometry: Geometry) -> Self {
        match geometry {
            Geometry::Conv(conv @ Conv { batch, channels, filters, groups, slides }) => {
                let (plane, each) = (slides[0].input * slides[1].input, filters / groups);
                let dims = [batch, groups, each, conv.pixels()];
                let by_filter = View::broadcast(&[groups, each, 1], &dims);
                Self {
                    left: [batch * groups, channels / groups * plane, 1],
                    right: [filters, conv.depth(), 1],
                    shares: View::broadcast(&[channels, 1], &[batch, channels, plane]),
                    results: [
                        View::broadcast(&[batch, groups, 1, 1], &dims),
                        by_filter.clone(),
                        by_filter,
                    ],
                }
            }
            Geometry::MatMul(MatMul { batch, rows, depth, columns, transposed }) => Self {
                left: [batch * rows, depth, 1],
                right: if transposed {
                    [batch * columns, depth, 1]
                } else {
                    [batch, depth, columns]
                },
                shares: View::broadcast(&[depth], &[batch * rows, depth]),
                results: [[batch, rows, 1], [batch, 1, columns], [1, 1, columns]]
                    .map(|shape| View::broadcast(&shape, &[batch, rows, columns])),
            },
        }
    }
}

/// An operand as 16-bit integers: its upper halves, and perhaps its lower ones.
struct Halves {
    buffers: Vec<BufferId>,
    /// The exponent of each row's peak.
    exponents: BufferId,
}

/// The upper or the lower half of a 31-bit integer. The upper one is rounded.
fn half(number: Word, lower: bool) -> Word {
    let upper = number.scaled(1, HALF_BITS).min(i32::from(i16::MAX));
    if lower { number - (upper << HALF_BITS) } else { upper }
}

impl Lowering<'_> {
    /// A product of `count` halves of each operand. The product of the lower two is left out.
    pub(super) fn product_by_rows(
        &mut self,
        operation: &Operation,
        geometry: Geometry,
        count: usize,
    ) -> Lowered<Stored> {
        let (inputs, mut geometry) = (&operation.inputs, geometry);
        let mut data = self.stored_as(inputs[0], Format::FLOAT)?.buffer;
        let right = if has_weights(self.graph, &operation.primitive, inputs) {
            let method = if count > 1 { Method::Words } else { Method::Rows };
            let needs = Needs { method, is_exact: false, storage: Storage::I16 };
            if let Some(weights) = self.packed(operation, &mut geometry, needs, false)? {
                return self.packed_by_rows(operation, geometry, data, &weights, count);
            }
            let tag = format!("{count} balanced halves");
            let (buffers, _) =
                self.by_channel(operation, &mut geometry, &tag, |weights, own| {
                    Ok((Self::balanced_weights(&weights.floats(), own, count)?, ()))
                })?;
            let (exponents, powers) = (buffers[count], buffers[count + 1]);
            let weights = Halves { buffers: buffers[..count].to_vec(), exponents };
            let view = Layout::of(geometry).shares;
            let dims = view.dims.clone();
            let operands = vec![Access::dense(data, &dims), Access { buffer: powers, view }];
            let program = Program::on_words(|[x, power]| Float(x).times_two_to(power).0);
            data = self.map(operands, program, &dims, Storage::F32);
            weights
        } else {
            let buffer = self.stored_as(inputs[1], Format::FLOAT)?.buffer;
            self.halves(buffer, Layout::of(geometry).right, count)
        };
        let Layout { left, results, .. } = Layout::of(geometry);
        let (left, dims) = (self.halves(data, left, count), &results[0].dims);
        let sums = [(0, 0), (0, 1), (1, 0)][..2 * count - 1].iter().map(|&(first, second)| {
            let operands = [left.buffers[first], right.buffers[second]];
            Access::dense(self.float_sums(geometry, operands, None), dims)
        });
        let sums = sums.collect();
        self.rescaled(operation, geometry, [left.exponents, right.exponents], sums)
    }

    /// The same with packed weights, which are exact and so have no halves. The data's halves go
    /// through one product as further rows, so that the weights are fetched once.
    fn packed_by_rows(
        &mut self,
        operation: &Operation,
        geometry: Geometry,
        data: BufferId,
        weights: &Packed,
        count: usize,
    ) -> Lowered<Stored> {
        let Layout { left, results, .. } = Layout::of(geometry);
        let (halves, length) = (self.halves(data, left, count), left.iter().product::<usize>());
        let (mut stacked, mut data) = (geometry, halves.buffers[0]);
        if let (Geometry::MatMul(product), 2..) = (&mut stacked, count) {
            (product.rows, data) =
                (count * product.rows, self.buffer(Storage::I16, count * length));
            for (index, &half) in halves.buffers.iter().enumerate() {
                let view = View { offset: index * length, ..View::dense(&[length]) };
                let source = vec![Access::dense(half, &[length])];
                self.map_into(source, Program::identity(), Access { buffer: data, view });
            }
        }
        let buffer = self.float_sums(stacked, [data, weights.buffer], Some(weights.packing));
        let each = View::dense(&results[0].dims);
        let part = |index: usize| View { offset: index * each.len(), ..each.clone() };
        let sums = (0..count).map(|index| Access { buffer, view: part(index) }).collect();
        let exponents = weights.units.iter().map(|&unit| libm::ilogb(unit) + UNIT);
        let exponents = self.upload(Words::I32(exponents.collect()));
        self.rescaled(operation, geometry, [halves.exponents, exponents], sums)
    }

    /// Adds a product of 16-bit data whose sums become floats.
    fn float_sums(
        &mut self,
        geometry: Geometry,
        [data, weights]: [BufferId; 2],
        packing: Option<Packing>,
    ) -> BufferId {
        let output = self.buffer(Storage::F32, Layout::of(geometry).results[0].len());
        self.steps.push(ArrayStep::Product(Product {
            geometry,
            data,
            weights,
            packing,
            padding: 0,
            scaling: Scaling::Float,
            program: Program::identity(),
            residual: None,
            output,
        }));
        output
    }

    /// A product's result, from the exponents of both operands' rows and from `sums`: first those of
    /// the upper halves, and then those that have one lower half.
    fn rescaled(
        &mut self,
        operation: &Operation,
        geometry: Geometry,
        exponents: [BufferId; 2],
        sums: Vec<Access>,
    ) -> Lowered<Stored> {
        let (inputs, format) = (&operation.inputs, self.format(operation.output)?);
        let (dims, count) = (sums[0].view.dims.clone(), sums.len());
        let bias = self.stored_as(inputs[2], Format::FLOAT)?.buffer;
        let rows = exponents.into_iter().chain([bias]).zip(Layout::of(geometry).results);
        let operands = rows.map(|(buffer, view)| Access { buffer, view }).chain(sums).collect();
        let has_bias = self.has_bias(inputs[2]);
        let program = Program::on_words(|[first, second, bias, sum]| {
            let mut sum = Float(sum);
            if let Some(crossed) =
                (1..count).map(|at| Float(bias.input(3 + at))).reduce(|a, b| a + b)
            {
                sum = sum + crossed.times_two_to(bias.other(-HALF_BITS));
            }
            let sum = sum.times_two_to(first + second - 2 * UNIT);
            if has_bias { sum + Float(bias) } else { sum }.clamp(operation.clamp).encode(format)
        });
        Ok(Stored { buffer: self.map(operands, program, &dims, format.storage), format })
    }

    fn has_bias(&self, bias: Id) -> bool {
        self.graph.constant(bias).is_none_or(|bias| bias.floats().iter().any(|&own| own != 0.0))
    }

    /// Finds each row's peak, and splits the floats in `source` into `count` halves below it.
    fn halves(&mut self, source: BufferId, dims: [usize; 3], count: usize) -> Halves {
        let each = Program::on_words(|[x]| Float(x).size());
        let finish = Program::on_words(|[peak]| (peak >> 23).max(1));
        let exponents = self.run_reduction(Reduction {
            each,
            finish,
            ..Reduction::new(Fold::Max, source, dims)
        });
        let split = |index: usize| {
            let program = Program::on_words(|[x, exponent]| {
                half(Float(x).to_integer(x.other(UNIT + HALF_BITS) - exponent), index == 1)
            });
            self.map_rows(source, &[exponents], dims, program, Storage::I16)
        };
        Halves { buffers: (0..count).map(split).collect(), exponents }
    }

    /// The weights' halves, the exponents of their rows, and the power of two that multiplies each
    /// input channel and by which its weights have been divided.
    fn balanced_weights(weights: &[f32], geometry: Geometry, count: usize) -> Lowered<Vec<Words>> {
        if !weights.iter().all(|weight| weight.is_finite()) {
            return Err("its weights are not all finite".to_owned().into());
        }
        // A channel that no weight reads is scaled to nothing, so that it cannot be a row's peak.
        let power = |&share: &f32| if share > 0.0 { libm::ilogbf(share) } else { -2 * BIAS };
        let powers: Vec<i32> = Balance::of(weights, geometry).shares.iter().map(power).collect();
        let ([filters, depth, _], (groups, taps)) =
            (Layout::of(geometry).right, geometry.groups_and_taps());
        let gains =
            powers.iter().flat_map(|&power| std::iter::repeat_n(libm::ldexp(1.0, -power), taps));
        let gains: Vec<f64> = gains.collect();
        let (mut halves, mut exponents) =
            (vec![Vec::with_capacity(weights.len()); count], Vec::new());
        for (filter, row) in weights.chunks(depth).enumerate() {
            let own = row.iter().zip(&gains[filter / (filters / groups) * depth..]);
            let row: Vec<f64> = own.map(|(&weight, gain)| f64::from(weight) * gain).collect();
            let peak = row.iter().fold(f64::from(f32::MIN_POSITIVE), |peak, x| x.abs().max(peak));
            let exponent = libm::ilogb(peak) + (BIAS - 23);
            let (per_unit, half) = (libm::ldexp(1.0, UNIT - exponent), libm::ldexp(1.0, HALF_BITS));
            for weight in row {
                let nearest = |x: f64| (x + 0.5_f64.copysign(x)) as i16;
                let upper = nearest(weight * per_unit);
                halves[0].push(upper);
                if let Some(lower) = halves.get_mut(1) {
                    lower.push(nearest((weight * per_unit - f64::from(upper)) * half));
                }
            }
            exponents.push(exponent);
        }
        Ok(halves.into_iter().map(Words::I16).chain([exponents, powers].map(Words::I32)).collect())
    }

    /// Every multiplication and addition on the ALUs, a few rows or filters at a time.
    pub(super) fn product_in_floats(
        &mut self,
        operation: &Operation,
        geometry: Geometry,
    ) -> Lowered<Stored> {
        let (inputs, format) = (&operation.inputs, self.format(operation.output)?);
        let mut data = self.stored_as(inputs[0], Format::FLOAT)?;
        let weights = match self.graph.constant(inputs[1]).filter(|_| self.caches.is_some()) {
            Some(weights) => self.upload_weights(weights, Format::FLOAT)?,
            None => self.stored_as(inputs[1], Format::FLOAT)?,
        };
        let bias = self.stored_as(inputs[2], Format::FLOAT)?;
        // Both factors as `[pictures, groups, rows or filters, the axes summed..., the rest...]`.
        let factors = match geometry {
            Geometry::MatMul(MatMul { batch, rows, depth, columns, transposed }) => {
                let dims = [batch, 1, rows, depth, columns];
                let mut right = View::broadcast(&[batch, 1, 1, depth, columns], &dims);
                if transposed {
                    (right.strides[3], right.strides[4]) = (1, depth as isize);
                }
                [View::broadcast(&[batch, 1, rows, depth, 1], &dims), right]
            }
            Geometry::Conv(Conv { batch, channels, filters, groups, slides }) => {
                let windows = Windows::new(self.graph.values[inputs[0]].len(), &slides);
                data.buffer = self.padded(data, &windows, 0);
                let (Windows { corners, taps, .. }, each) = (&windows, channels / groups);
                let own = [1, groups, filters / groups, each, taps.dims[1], taps.dims[2], 1, 1];
                let dims = [&[batch], &own[1..6], &corners.dims[1..]].concat();
                let plane = (windows.padded_length / (batch * channels)) as isize;
                let outer = [plane * channels as isize, plane * each as isize, 0, plane];
                let strides = [&outer, &taps.strides[1..], &corners.strides[1..]].concat();
                [View { offset: 0, dims: dims.clone(), strides }, View::broadcast(&own, &dims)]
            }
        };
        let (dims, depth) = (factors[0].dims.clone(), geometry.depth());
        let inner = dims[3..].iter().product::<usize>() / depth;
        let results = [dims[0], dims[1], dims[2], inner];
        let biases = match geometry {
            Geometry::Conv(_) => View::broadcast(&[dims[1], dims[2], 1], &results),
            Geometry::MatMul(_) => View::broadcast(&[inner], &results),
        };
        let output = self.buffer(format.storage, results.iter().product());
        let band = (MOST_PRODUCTS / (depth * inner)).max(1);
        let multiply = Program::on_words(|[a, b]| (Float(a) * Float(b)).0).tidied();
        let finish = Program::on_words(|[sum, bias]| {
            (Float(sum) + Float(bias)).clamp(operation.clamp).encode(format)
        });
        for (matrix, first) in (0..dims[0] * dims[1])
            .flat_map(|at| (0..dims[2]).step_by(band).map(move |first| (at, first)))
        {
            let count = band.min(dims[2] - first);
            let part = |buffer, view: &View| {
                let view =
                    view.clone().slice(0, matrix / dims[1], 1, 1).slice(1, matrix % dims[1], 1, 1);
                Access { buffer, view: view.slice(2, first, count, 1) }
            };
            let operands = vec![part(data.buffer, &factors[0]), part(weights.buffer, &factors[1])];
            let shape = operands[0].view.dims.clone();
            let terms = self.map(operands, multiply.clone(), &shape, Storage::F32);
            let sum = Reduction::of_floats(
                Fold::Sum,
                terms,
                [count, depth, inner],
                |term| Float::decode(term, Format::FLOAT),
                |sum| sum.0,
            );
            let sums = Access::dense(self.run_reduction(sum), &[1, 1, count, inner]);
            self.map_into(
                vec![sums, part(bias.buffer, &biases)],
                finish.clone(),
                part(output, &View::dense(&results)),
            );
        }
        Ok(Stored { buffer: output, format })
    }
}
