//! Convolutions and matrix products, on the EPU's library kernels.

use std::ops::Range;

use corefield_epu::{
    Accumulator, Element, Epu, Error, Multiplicand, Result, Rounding, Shape, Tensor, Var,
    kernels::{
        Convolution, Mapping, PackedWeights, Products, Sums, convolve, matmul, matmul_by_columns,
        matmul_packed, prefers_columns,
    },
};

use super::{
    lanes::Loaded,
    memory::{Held, OnChip, typed},
    pool::windows,
    unpack::Unpacker,
};
use crate::{
    graph::{Conv, MatMul},
    packing::{Packing, Unpacking},
    plan::{BufferId, Geometry, Product, Requantiser, Scaling},
    program::{Float, Program},
    view::View,
};

/// A product's operands, as flat buffers.
pub(super) struct Operands {
    pub data: Held,
    pub weights: Held,
    /// See [`Product::grids`].
    pub grids: [Option<Held>; 2],
    pub parameters: Option<Held>,
    /// In OCM, if there is one.
    pub residual: Option<Held>,
    pub tables: Option<Held>,
    pub output: Held,
}

impl Operands {
    pub fn of(step: &Product, get: impl Fn(BufferId) -> Held) -> Self {
        Self {
            data: get(step.data),
            weights: get(step.weights),
            grids: step.grids().map(|own| own.map(&get)),
            parameters: step.parameters().map(&get),
            residual: step.residual.map(&get),
            tables: step.program.table_buffer.map(&get),
            output: get(step.output),
        }
    }
}

type Epilogue<'a> = dyn FnMut(Sums) -> Result<Var> + 'a;

/// Some output channels of some of a product's matrices or pictures.
struct Part {
    items: Range<usize>,
    channels: Range<usize>,
    /// The weights of just these channels, if they have been unpacked.
    unpacked: Option<Held>,
}

fn output_shape(geometry: Geometry) -> Shape {
    match geometry {
        Geometry::Conv(Conv { batch, filters, slides, .. }) => {
            [batch, filters, slides[0].output, slides[1].output]
        }
        Geometry::MatMul(MatMul { batch, rows, columns, .. }) => [1, batch, rows, columns],
    }
}

impl Part {
    /// Its elements of a tensor with the shape of the whole output.
    fn of<T: Element, Place>(
        &self,
        geometry: Geometry,
        whole: &Tensor<T, Place>,
    ) -> Result<Tensor<T, Place>> {
        let [items, channels] = if matches!(geometry, Geometry::Conv(_)) { [0, 1] } else { [1, 3] };
        whole.slice(items, self.items.clone())?.slice(channels, self.channels.clone())
    }
}

/// Runs `step` with `program` in place of its own.
pub(super) fn product(
    epu: &Epu,
    step: &Product,
    program: &Program,
    operands: &Operands,
) -> Result<Mapping> {
    let (geometry, shape) = (step.geometry, output_shape(step.geometry));
    let residual =
        operands.residual.as_ref().map(|held| held.view(&View::dense(&shape))).transpose()?;
    let residual = residual.and_then(|held| held.on_chip());
    let mut program = Loaded::new(epu, program, operands.tables.as_ref())?;
    let conversion = match step.scaling {
        Scaling::Float => {
            Program::on_words(|[word, power]| Float::from_integer(word, power).0).tidied()
        }
        Scaling::Requantise { .. } => Program::identity(),
    };
    let mut conversion = Loaded::new(epu, &conversion, None)?;
    let mut mapping = Mapping::default();
    let mut run = |part: Part| {
        let epilogue: &mut Epilogue = &mut |Sums {
                                                total, parameters, patch_sum, place, ..
                                            }| {
            let fetch = |residual: &OnChip| {
                typed!(residual, OnChip, |ocm| place
                    .fetch(&part.of(geometry, ocm)?)
                    .map(Var::widen))
            };
            let addend = residual.as_ref().map(fetch).transpose()?;
            let scaled = match step.scaling {
                Scaling::Requantise { layout, .. } => {
                    let mut row = parameters.iter();
                    requantise(total, layout.refill(|| row.next().expect("a whole row")), patch_sum)
                }
                Scaling::Float => {
                    let (word, power) = leading_word(epu, total);
                    conversion.run(Some(word), &[power])
                }
            };
            Ok(program.run(Some(scaled), addend.as_slice()))
        };
        let products = products(step, operands, &part)?;
        mapping = typed!(&operands.output, Held, |output| {
            let output = part.of(geometry, &output.reshape(shape)?)?;
            ProductCall { epu, step, part: &part, products, output }.run(operands, epilogue)?
        });
        Ok(())
    };

    let items = shape[usize::from(matches!(geometry, Geometry::MatMul(_)))];
    let whole = |items| Part { items, channels: 0..geometry.channels(), unpacked: None };
    match (step.packing, step.scaling) {
        (Some(packing @ Packing { unpacking: Unpacking::Ahead { order, storage }, .. }), _) => {
            Unpacker::new(epu, geometry, (packing, order, storage), operands)?.for_each(
                |channels, weights| {
                    run(Part { items: 0..items, channels, unpacked: Some(weights) })
                },
            )?;
        }
        (_, Scaling::Requantise { by_matrix: true, .. }) => {
            (0..items).try_for_each(|item| run(whole(item..item + 1)))?;
        }
        _ => run(whole(0..items))?,
    }
    Ok(mapping)
}

/// What the kernel is to sum for `part`, with that part's parameters.
fn products(step: &Product, operands: &Operands, part: &Part) -> Result<Products> {
    let (Scaling::Requantise { layout, by_matrix, .. }, Some(Held::I32(rows))) =
        (step.scaling, &operands.parameters)
    else {
        return Ok(Products::new().wide(true));
    };
    let (count, channels) = (layout.row().count(), step.geometry.channels());
    let first = if by_matrix { part.items.start * channels } else { 0 };
    let rows = rows.reshape([1, 1, rows.len() / count, count])?;
    let own = rows.slice(2, first + part.channels.start..first + part.channels.end)?;
    let products = Products::new().wide(layout.bias_high.is_some());
    Ok(products.parameters(&own).patch_sums(layout.weight_zero.is_some()))
}

/// A sum in its output's steps.
fn requantise(mut total: Accumulator, by: Requantiser<&Var>, patch_sum: Option<&Var>) -> Var {
    match by.bias_high {
        Some(high_word) => total.add_words(by.bias, high_word),
        None => total.add(by.bias),
    }
    if let Some((patch_sum, weight_zero)) = patch_sum.zip(by.weight_zero) {
        total.mac(patch_sum, weight_zero);
    }
    let scaled = total.mul_shift(by.multiplier, by.shift, Rounding::HalfEven);
    drop(total);
    match by.offset {
        Some(offset) => scaled.saturating_add(offset),
        None => scaled,
    }
}

/// A 64-bit sum as a word, and the power of two that it is to be multiplied by.
fn leading_word(epu: &Epu, total: Accumulator) -> (Var, Var) {
    let excess = total.mul_shift(1, 30, Rounding::HalfEven);
    let power = epu.splat(32) - excess.abs().leading_zeros();
    (total.mul_shift(1, &power, Rounding::HalfEven), power)
}

fn unexpected_types() -> Error {
    Error::argument("the plan gives a product operands of types that the MAC units lack")
}

struct ProductCall<'a, O> {
    epu: &'a Epu,
    step: &'a Product,
    part: &'a Part,
    products: Products,
    /// The part's own.
    output: Tensor<O>,
}

impl<O: Element> ProductCall<'_, O> {
    fn run(self, operands: &Operands, epilogue: &mut Epilogue) -> Result<Mapping> {
        let weights = self.part.unpacked.as_ref().unwrap_or(&operands.weights);
        let packing = self.step.packing.filter(|_| self.part.unpacked.is_none());
        match (&operands.data, weights, packing) {
            (Held::I8(data), Held::I8(codes), Some(packing)) => {
                self.packed(data, (codes, packing, &operands.grids), epilogue)
            }
            (Held::I16(data), Held::I8(codes), Some(packing)) => {
                self.packed(data, (codes, packing, &operands.grids), epilogue)
            }
            (Held::I8(data), Held::I8(weights), None) => self.plain(data, weights, epilogue),
            (Held::I16(data), Held::I8(weights), None) => self.plain(data, weights, epilogue),
            (Held::I16(data), Held::I16(weights), None) => self.plain(data, weights, epilogue),
            _ => Err(unexpected_types()),
        }
    }

    fn packed<A: Multiplicand>(
        self,
        data: &Tensor<A>,
        (codes, packing, [multipliers, zeros]): (&Tensor<i8>, Packing, &[Option<Held>; 2]),
        epilogue: &mut Epilogue,
    ) -> Result<Mapping> {
        let [_, batch, rows, columns] = self.output.shape();
        let by_column = |length: usize| [1, 1, columns, length / columns];
        let codes = codes.reshape(by_column(codes.len()))?.reinterpret()?;
        let mut weights = PackedWeights::new(&codes, packing.bits, packing.block);
        if let Some(Held::I16(own)) = multipliers {
            weights.multipliers = Some(own.reshape(by_column(own.len()))?);
        }
        if let Some(Held::I8(own)) = zeros {
            weights.zeros = Some(own.reshape(by_column(own.len()))?.reinterpret()?);
        }
        let data = data.reshape([1, batch, rows, self.step.geometry.depth()])?;
        let store = |sums: Sums| epilogue(sums).map(Var::cast);
        matmul_packed(self.epu, &data, &weights, &self.output, &self.products, store)
    }

    fn plain<A: Multiplicand, W: Multiplicand>(
        self,
        data: &Tensor<A>,
        weights: &Tensor<W>,
        epilogue: &mut Epilogue,
    ) -> Result<Mapping> {
        let Self { epu, step, part, products, output } = self;
        let (store, count) = (|sums: Sums| epilogue(sums).map(Var::cast), part.channels.len());
        match step.geometry {
            Geometry::Conv(Conv { batch, channels, filters, groups, slides }) => {
                let (window, data) = windows(data, [batch, channels], slides)?;
                let (inputs, each) = (channels / groups, filters / groups);
                let groups = part.channels.start / each..part.channels.end.div_ceil(each);
                let data = data.slice(1, groups.start * inputs..groups.end * inputs)?;
                let convolution = Convolution::new(window)
                    .groups(groups.len())
                    .padding_value(A::from_bits(step.padding))
                    .products(products);
                let weights =
                    weights.reshape([count, inputs, slides[0].kernel, slides[1].kernel])?;
                convolve(epu, &data, &weights, &output, &convolution, store)
            }
            Geometry::MatMul(MatMul { batch, rows, depth, transposed, .. }) => {
                let weights = if transposed {
                    weights.reshape([1, batch, count, depth])?.permute([0, 1, 3, 2])?
                } else {
                    weights.reshape([1, batch, depth, count])?
                };
                let data = data.reshape([1, batch, rows, depth])?.slice(1, part.items.clone())?;
                let weights = weights.slice(1, part.items.clone())?;
                let bytes = [size_of::<A>(), size_of::<W>()];
                if !products.patch_sums
                    && prefers_columns(epu.config(), [rows, depth, count], bytes)
                {
                    matmul_by_columns(epu, &data, &weights, &output, &products, store)
                } else {
                    matmul(epu, &data, &weights, &output, &products, store)
                }
            }
        }
    }
}
