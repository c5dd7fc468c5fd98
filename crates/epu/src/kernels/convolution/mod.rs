//! Convolution and matrix multiply, with a fused epilogue.
//!
//! Each core takes one output position and holds its patch in registers, while the weights pass on
//! the broadcast bus. Where there are few positions, the array is split into partitions that hold
//! the same patches and take different output channels. A depthwise convolution goes by
//! strips instead, where that is quicker.

mod depthwise;
mod engine;
mod schedule;

use engine::Convolver;

use super::expect_shape;
use crate::{
    Accumulator, Element, Epu, Error, Mosaic, Multiplicand, Ocm, Region, Result, Rounding, Run,
    Tensor, Var, Window,
};

/// What is summed, and what the epilogue is given besides.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Products {
    /// A row of numbers for each output channel, or each column of a matrix product, with the shape
    /// `[1, 1, channels, count]`. They reach the epilogue as [`Sums::parameters`].
    pub parameters: Option<Tensor<i32>>,
    /// Whether the epilogue gets [`Sums::patch_sum`].
    pub patch_sums: bool,
    /// Whether sums have 64 bits instead of 32. Sums of 16-bit products usually need them.
    pub wide: bool,
}

impl Products {
    /// 32-bit sums and nothing else.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets [`parameters`](Self::parameters).
    pub fn parameters(self, parameters: &Tensor<i32>) -> Self {
        Self { parameters: Some(parameters.clone()), ..self }
    }

    /// Sets [`patch_sums`](Self::patch_sums).
    pub fn patch_sums(self, patch_sums: bool) -> Self {
        Self { patch_sums, ..self }
    }

    /// Sets [`wide`](Self::wide).
    pub fn wide(self, wide: bool) -> Self {
        Self { wide, ..self }
    }
}

/// A convolution of inputs of type `A`. As in neural networks, the weights are not flipped.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Convolution<A> {
    /// Size, stride, dilation and padding.
    pub window: Window,
    /// The groups that the channels are split into; as many as channels, for a depthwise one.
    pub groups: usize,
    /// What the padding holds.
    pub padding_value: A,
    /// What is summed.
    pub products: Products,
}

impl<A: Multiplicand> Convolution<A> {
    /// One group, zeros in the padding and 32-bit sums.
    pub fn new(window: Window) -> Self {
        Self { window, groups: 1, padding_value: A::from_bits(0), products: Products::new() }
    }

    /// Sets [`groups`](Self::groups).
    pub fn groups(self, groups: usize) -> Self {
        Self { groups, ..self }
    }

    /// Sets [`padding_value`](Self::padding_value).
    pub fn padding_value(self, padding_value: A) -> Self {
        Self { padding_value, ..self }
    }

    /// Sets [`products`](Self::products).
    pub fn products(self, products: Products) -> Self {
        Self { products, ..self }
    }
}

/// One finished output in each core, for the epilogue to turn into what is stored.
#[non_exhaustive]
pub struct Sums<'a> {
    /// The sum of products.
    pub total: Accumulator,
    /// The row of [`Products::parameters`] for each core's output channel.
    pub parameters: &'a [Var],
    /// The plain sum of the inputs that went into `total`, if [`Products::patch_sums`] is set.
    pub patch_sum: Option<&'a Var>,
    /// Which outputs these are.
    pub place: Place<'a>,
}

/// The outputs that the cores hold.
pub struct Place<'a> {
    epu: &'a Epu,
    /// The block of the caller's output.
    region: &'a Region,
    cores: Cores,
}

/// Which elements of a block the cores hold.
enum Cores {
    /// A run of the block with its axes in this order.
    Run {
        axes: [usize; 4],
        run: Run,
    },
    Mosaic(Mosaic),
}

impl Place<'_> {
    /// Fetches the same places of a tensor with the output's shape, such as a residual.
    #[track_caller]
    pub fn fetch<T: Element>(&self, tensor: &Ocm<T>) -> Result<Var<T>> {
        let (block, zero) = (tensor.region(self.region.clone())?, T::from_bits(0));
        match self.cores {
            Cores::Run { axes, run } => self.epu.fetch_run(&block.permute(axes)?, run, zero),
            Cores::Mosaic(mosaic) => self.epu.fetch_mosaic(&block, mosaic, zero).map(Var::cast),
        }
    }
}

impl<'a> Place<'a> {
    /// A run of a block of the output, with its axes in their own order.
    pub(super) fn in_order(epu: &'a Epu, region: &'a Region, run: Run) -> Self {
        Self { epu, region, cores: Cores::Run { axes: [0, 1, 2, 3], run } }
    }
}

/// How a convolution or a matrix product was laid on the chip.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, derive_more::Display)]
#[display("{positions} px x {partitions} ch")]
#[non_exhaustive]
pub struct Mapping {
    /// Output channels worked on at once, each by one partition of the array.
    pub partitions: usize,
    /// Cores in a partition, each with one output position, or in a depthwise convolution a strip.
    pub positions: usize,
    /// Blocks that the work was cut into to pass through OCM.
    pub blocks: usize,
}

/// The usual epilogue, for parameters `[bias, multiplier, shift]`:
/// `(total + bias) * multiplier / 2^shift + zero_point`, rounded, and clamped to `low..=high`.
pub fn requantise<O: Element>(
    rounding: Rounding,
    zero_point: i32,
    [low, high]: [O; 2],
) -> impl FnMut(Sums) -> Result<Var<O>> + Copy {
    move |Sums { mut total, parameters, .. }| {
        let [bias, multiplier, shift, ..] = parameters else {
            return Err(Error::argument("requantisation takes a bias, a multiplier and a shift"));
        };
        total.add(bias);
        let mut value = total.mul_shift(multiplier, shift, rounding);
        if zero_point != 0 {
            value = value.saturating_add(zero_point);
        }
        let value = value.saturate::<O>();
        Ok(if low > O::MIN || high < O::MAX { value.clamp(low, high) } else { value })
    }
}

/// Convolves `input`, `[batch, channels, rows, cols]`, with `weights`,
/// `[output channels, channels / groups, window rows, window cols]`, and stores what `epilogue`
/// makes of each sum. 8-bit inputs take 8-bit weights; 16-bit inputs take either.
///
/// ```
/// use corefield_epu::{Ddr, Epu, Rounding, Window, kernels::*};
///
/// let input = Ddr::from_vec([1, 1, 2, 3], vec![1_u8, 2, 3, 4, 5, 6])?;
/// let weights = Ddr::from_vec([1, 1, 2, 2], vec![1_i8, -1, 2, 2])?;
/// // Add 1, multiply by 3 and divide by 2.
/// let parameters = Ddr::from_vec([1, 1, 1, 3], vec![1, 3, 1])?;
/// let output = Ddr::zeros([1, 1, 1, 2])?;
///
/// let products = Products::new().parameters(&parameters);
/// let convolution = Convolution::new(Window::new([2, 2])).products(products);
/// let epilogue = requantise(Rounding::HalfEven, 0, [0_u8, 255]);
/// let epu = Epu::open("q16")?;
/// convolve(&epu, &input, &weights, &output, &convolution, epilogue)?;
/// epu.finish()?;
/// assert_eq!(output.to_vec()?, [27, 33]);
/// # Ok::<(), corefield_epu::Error>(())
/// ```
#[track_caller]
pub fn convolve<A: Multiplicand, W: Multiplicand, O: Element>(
    epu: &Epu,
    input: &Tensor<A>,
    weights: &Tensor<W>,
    output: &Tensor<O>,
    convolution: &Convolution<A>,
    mut epilogue: impl FnMut(Sums) -> Result<Var<O>>,
) -> Result<Mapping> {
    let _scope = epu.scope("convolve");
    let ([batches, channels, height, width], filters) = (input.shape(), weights.shape()[0]);
    let Convolution { window, groups, .. } = *convolution;
    if groups == 0 || channels == 0 || channels % groups != 0 || filters % groups != 0 {
        let problem =
            format!("{channels} inputs and {filters} outputs do not make {groups} groups");
        return Err(Error::argument(problem));
    }
    let [rows, cols] = window.positions([height, width])?;
    let expected = [filters, channels / groups, window.size[0], window.size[1]];
    expect_shape("the weights", weights.shape(), expected)?;
    expect_shape("the output", output.shape(), [batches, filters, rows, cols])?;
    check_products::<A, W>(&convolution.products, filters)?;
    let convolver = Convolver { epu, input, weights, output, convolution, matrix: None };
    match convolver.strips() {
        Some((problem, strips)) => convolver.run_strips(&problem, &strips, &mut epilogue),
        None => convolver.run(&mut epilogue),
    }
}

/// Multiplies the matrices in `a`, `[.., .., M, K]`, by those in `b`, `[.., .., K, N]`, and stores
/// what `epilogue` makes of each sum. Leading axes of size 1 are repeated. `b` passes on the
/// broadcast bus, and is quickest to simulate as a permuted view of `[.., .., N, K]`.
#[track_caller]
pub fn matmul<A: Multiplicand, W: Multiplicand, O: Element>(
    epu: &Epu,
    a: &Tensor<A>,
    b: &Tensor<W>,
    output: &Tensor<O>,
    products: &Products,
    mut epilogue: impl FnMut(Sums) -> Result<Var<O>>,
) -> Result<Mapping> {
    /// Rows become positions, and columns channels.
    const AS_IMAGE: [usize; 4] = [0, 3, 1, 2];
    let _scope = epu.scope("matmul");
    let ([.., rows, depth], [.., b_rows, cols]) = (a.shape(), b.shape());
    if depth != b_rows || depth == 0 {
        return Err(Error::argument(format!("cannot multiply {:?} by {:?}", a.shape(), b.shape())));
    }
    let [outer, inner, ..] = output.shape();
    expect_shape("the output", output.shape(), [outer, inner, rows, cols])?;
    check_products::<A, W>(products, cols)?;
    let (a, b) = (a.expand([outer, inner, rows, depth])?, b.expand([outer, inner, depth, cols])?);
    let convolution = &Convolution::new(Window::new([1, 1])).products(products.clone());
    let mut mapping = Mapping::default();
    for [i, j] in (0..outer * inner).map(|matrix| [matrix / inner, matrix % inner]) {
        let matrix = |rows, cols| [i..i + 1, j..j + 1, 0..rows, 0..cols];
        let input = &a.region(matrix(rows, depth))?.permute(AS_IMAGE)?;
        let weights = &b.region(matrix(depth, cols))?.permute([3, 2, 0, 1])?;
        let output = &output.region(matrix(rows, cols))?.permute(AS_IMAGE)?;
        let convolver =
            Convolver { epu, input, weights, output, convolution, matrix: Some([i, j]) };
        let this = convolver.run(&mut epilogue)?;
        mapping = Mapping { blocks: mapping.blocks + this.blocks, ..this };
    }
    Ok(mapping)
}

#[track_caller]
fn check_products<A, W>(products: &Products, channels: usize) -> Result<()> {
    if size_of::<W>() > size_of::<A>() {
        return Err(Error::argument("16-bit weights need 16-bit inputs"));
    }
    check_parameters(products, channels)
}

/// Refuses parameters that do not have a row for each of the output's channels.
#[track_caller]
pub(super) fn check_parameters(products: &Products, channels: usize) -> Result<()> {
    match products.parameters.as_ref().map(Tensor::shape) {
        Some(shape) => expect_shape("the parameters", shape, [1, 1, channels, shape[3]]),
        None => Ok(()),
    }
}
