//! Convolutions and matrix products, on the EPU's library kernels.

use corefield_epu::{
    Accumulator, Element, Epu, Error, Multiplicand, Result, Rounding, Shape, Tensor, Var,
    kernels::{Convolution, Mapping, Products, Sums, convolve, matmul},
};

use super::{
    lanes::Loaded,
    memory::{Held, OnChip, typed},
    pool::windows,
};
use crate::{
    graph::{Conv, MatMul},
    plan::{Geometry, Product, Requantiser, Scaling},
    program::{Float, Program},
    view::View,
};

/// A product's operands, as flat buffers.
pub(super) struct Operands {
    pub data: Held,
    pub weights: Held,
    pub parameters: Option<Held>,
    /// In OCM, if there is one.
    pub residual: Option<Held>,
    pub tables: Option<Held>,
    pub output: Held,
}

type Epilogue<'a> = dyn FnMut(Sums) -> Result<Var> + 'a;

fn output_shape(geometry: Geometry) -> Shape {
    match geometry {
        Geometry::Conv(Conv { batch, filters, slides, .. }) => {
            [batch, filters, slides[0].output, slides[1].output]
        }
        Geometry::MatMul(MatMul { batch, rows, columns, .. }) => [1, batch, rows, columns],
    }
}

/// Runs `step` with `program` in place of its own.
pub(super) fn product(
    epu: &Epu,
    step: &Product,
    program: &Program,
    operands: &Operands,
) -> Result<Mapping> {
    let shape = output_shape(step.geometry);
    let residual =
        operands.residual.as_ref().map(|held| held.view(&View::dense(&shape))).transpose()?;
    let residual = residual.and_then(|held| held.on_chip());
    let wide = matches!(operands.data, Held::I16(_));
    let mut program = Loaded::new(epu, program, operands.tables.as_ref())?;
    let conversion = Program::on_words(|[word, power]| Float::from_integer(word, power).0).tidied();
    let mut conversion = Loaded::new(epu, &conversion, None)?;
    let mut epilogue = |Sums { total, parameters, patch_sum, place, .. }: Sums| {
        let fetch =
            |residual: &OnChip| typed!(residual, OnChip, |ocm| place.fetch(ocm).map(Var::widen));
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

    let mut products = Products::new().wide(wide);
    if let (Scaling::Requantise { layout, .. }, Some(Held::I32(rows))) =
        (step.scaling, &operands.parameters)
    {
        let count = layout.row().count();
        let rows = rows.reshape([1, 1, rows.len() / count, count])?;
        products = products.parameters(&rows).patch_sums(layout.weight_zero.is_some());
    }
    let epilogue: &mut Epilogue = &mut epilogue;
    typed!(&operands.output, Held, |output| {
        let job = ProductCall { epu, step, products, output: output.reshape(shape)? };
        match (&operands.data, &operands.weights) {
            (Held::I8(data), Held::I8(weights)) => job.run(data, weights, epilogue),
            (Held::I16(data), Held::I8(weights)) => job.run(data, weights, epilogue),
            (Held::I16(data), Held::I16(weights)) => job.run(data, weights, epilogue),
            _ => Err(unexpected_types()),
        }
    })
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
    products: Products,
    output: Tensor<O>,
}

impl<O: Element> ProductCall<'_, O> {
    fn run<A: Multiplicand, W: Multiplicand>(
        self,
        data: &Tensor<A>,
        weights: &Tensor<W>,
        epilogue: &mut Epilogue,
    ) -> Result<Mapping> {
        let Self { epu, step, products, output } = self;
        let store = |sums: Sums| epilogue(sums).map(Var::cast);
        match step.geometry {
            Geometry::Conv(Conv { batch, channels, filters, groups, slides }) => {
                let (window, data) = windows(data, [batch, channels], slides)?;
                let convolution = Convolution::new(window)
                    .groups(groups)
                    .padding_value(A::from_bits(step.padding))
                    .products(products);
                let weights = weights.reshape([
                    filters,
                    channels / groups,
                    slides[0].kernel,
                    slides[1].kernel,
                ])?;
                convolve(epu, &data, &weights, &output, &convolution, store)
            }
            Geometry::MatMul(MatMul { batch, rows, depth, columns, transposed }) => {
                let weights = if transposed {
                    weights.reshape([1, batch, columns, depth])?.permute([0, 1, 3, 2])?
                } else {
                    weights.reshape([1, batch, depth, columns])?
                };
                matmul(
                    epu,
                    &data.reshape([1, batch, rows, depth])?,
                    &weights,
                    &output,
                    &products,
                    store,
                )
            }
        }
    }
}
