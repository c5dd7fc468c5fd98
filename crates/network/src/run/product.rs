//! Convolutions and matrix products, on the EPU's library kernels.

use corefield_epu::{
    Element, Epu, Error, Multiplicand, Result, Rounding, Shape, Tensor, Var,
    kernels::{Convolution, Mapping, Products, Sums, convolve, matmul},
};

use super::{
    lanes::Loaded,
    memory::{Held, OnChip, typed},
    pool::windows,
};
use crate::{
    graph::{Conv, MatMul},
    plan::{Geometry, Product},
    program::Program,
    view::View,
};

/// A product's operands, as flat buffers.
pub(super) struct Operands {
    pub data: Held,
    pub weights: Held,
    pub parameters: Held,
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
    let mut epilogue = |Sums { mut total, parameters, patch_sum, place, .. }: Sums| {
        let fetch =
            |residual: &OnChip| typed!(residual, OnChip, |ocm| place.fetch(ocm).map(Var::widen));
        let addend = residual.as_ref().map(fetch).transpose()?;
        if wide {
            total.add_words(&parameters[0], &parameters[3]);
        } else {
            total.add(&parameters[0]);
        }
        if let Some(patch_sum) = patch_sum {
            total.mac(patch_sum, &parameters[3 + usize::from(wide)]);
        }
        let mut scaled = total.mul_shift(&parameters[1], &parameters[2], Rounding::HalfEven);
        drop(total);
        if step.has_offset {
            scaled = scaled.saturating_add(&parameters[parameters.len() - 1]);
        }
        Ok(program.run(Some(scaled), addend.as_slice()))
    };

    let Held::I32(parameters) = &operands.parameters else { return Err(unexpected_types()) };
    let count =
        3 + usize::from(wide) + usize::from(step.has_weight_zero) + usize::from(step.has_offset);
    let parameters = parameters.reshape([1, 1, parameters.len() / count, count])?;
    let products =
        Products::new().parameters(&parameters).patch_sums(step.has_weight_zero).wide(wide);
    let epilogue: &mut Epilogue = &mut epilogue;
    typed!(&operands.output, Held, |output| {
        let job = Job { epu, step, products, output: output.reshape(shape)? };
        match (&operands.data, &operands.weights) {
            (Held::I8(data), Held::I8(weights)) => job.run(data, weights, epilogue),
            (Held::I16(data), Held::I8(weights)) => job.run(data, weights, epilogue),
            (Held::I16(data), Held::I16(weights)) => job.run(data, weights, epilogue),
            _ => Err(unexpected_types()),
        }
    })
}

fn unexpected_types() -> Error {
    Error::argument("the plan gives a product operands of types that the MAC units lack")
}

struct Job<'a, O> {
    epu: &'a Epu,
    step: &'a Product,
    products: Products,
    output: Tensor<O>,
}

impl<O: Element> Job<'_, O> {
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
