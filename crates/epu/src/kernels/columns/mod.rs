//! Matrix products in which each core takes one output column.
//!
//! A core holds its column's weights, and the rows of data pass on the broadcast bus. That fills the
//! array even with a single row, and lets each core unpack and scale weights of its own. Where there
//! are few columns, partitions hold the same weights and take different rows.

mod engine;
mod schedule;

use engine::ColumnProduct;
pub use schedule::prefers_columns;

use super::{Mapping, Products, Sums, convolution::check_parameters, expect_shape};
use crate::{Element, Epu, Error, Multiplicand, Result, Tensor, Var};

/// A matrix of weights with 2, 4 or 8 bits, in blocks along each column. A weight is its code, less
/// its block's zero point, times its block's multiplier.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PackedWeights {
    /// `[1, 1, columns, bytes]`: each column's codes, the first in the low bits.
    pub codes: Tensor<u8>,
    /// The bits in a code.
    pub bits: usize,
    /// The codes in a block. Unless one block covers a column, they must fill whole 32-bit words.
    pub block: usize,
    /// `[1, 1, columns, blocks]`, or twice as wide with the low and the high half of each. Without
    /// them every multiplier is 1.
    pub multipliers: Option<Tensor<i16>>,
    /// `[1, 1, columns, blocks]`, if the codes are unsigned. Without them the codes are signed.
    pub zeros: Option<Tensor<u8>>,
}

impl PackedWeights {
    /// Signed codes that stand for themselves.
    pub fn new(codes: &Tensor<u8>, bits: usize, block: usize) -> Self {
        Self { codes: codes.clone(), bits, block, multipliers: None, zeros: None }
    }
}

/// As [`matmul`](super::matmul) and with the same results, but with a column in each core. It is the
/// quicker of the two where [`prefers_columns`] says so. [`Products::patch_sums`] must not be set.
#[track_caller]
pub fn matmul_by_columns<A: Multiplicand, W: Multiplicand, O: Element>(
    epu: &Epu,
    a: &Tensor<A>,
    b: &Tensor<W>,
    output: &Tensor<O>,
    products: &Products,
    mut epilogue: impl FnMut(Sums) -> Result<Var<O>>,
) -> Result<Mapping> {
    let _scope = epu.scope("matmul_by_columns");
    let ([.., depth], [outer, inner, _, cols]) = (a.shape(), output.shape());
    let weights = b.expand([outer, inner, depth, cols])?.permute([0, 1, 3, 2])?;
    let a = &checked(a, output, products)?;
    if size_of::<W>() == size_of::<A>() {
        let weights = &weights;
        return ColumnProduct { epu, a, weights, packed: None, output, products }
            .run(&mut epilogue);
    }
    if W::MIN.to_bits() != i32::from(i8::MIN) {
        return Err(Error::argument("weights of another width than the data must be i8"));
    }
    let packed = &PackedWeights::new(&weights.reinterpret()?, 8, depth);
    ColumnProduct { epu, a, weights: &packed.codes, packed: Some(packed), output, products }
        .run(&mut epilogue)
}

/// Multiplies the matrices in `a`, `[.., .., M, K]`, by packed weights, and stores what `epilogue`
/// makes of each sum. The weights stay packed until they reach the cores.
///
/// ```
/// use corefield_epu::{Ddr, Epu, kernels::*};
///
/// let a = Ddr::from_vec([1, 1, 1, 4], vec![10_i16, 20, 30, 40])?;
/// // One column of 4-bit weights: 1, 2, -1 and 0, all times 3.
/// let codes = Ddr::from_vec([1, 1, 1, 2], vec![0x21_u8, 0x0F])?;
/// let mut weights = PackedWeights::new(&codes, 4, 4);
/// weights.multipliers = Some(Ddr::from_vec([1; 4], vec![3])?.anywhere());
/// let (epu, output) = (Epu::open("q16")?, Ddr::zeros([1; 4])?);
/// matmul_packed(&epu, &a, &weights, &output, &Products::new(), |sums| Ok(sums.total.into_low()))?;
/// epu.finish()?;
/// assert_eq!(output.to_vec()?, [60]);
/// # Ok::<(), corefield_epu::Error>(())
/// ```
#[track_caller]
pub fn matmul_packed<A: Multiplicand, O: Element>(
    epu: &Epu,
    a: &Tensor<A>,
    packed: &PackedWeights,
    output: &Tensor<O>,
    products: &Products,
    mut epilogue: impl FnMut(Sums) -> Result<Var<O>>,
) -> Result<Mapping> {
    let _scope = epu.scope("matmul_packed");
    let ([.., depth], [outer, inner, _, cols]) = (a.shape(), output.shape());
    let PackedWeights { bits, block, .. } = *packed;
    if !matches!(bits, 2 | 4 | 8) || block == 0 || block < depth && !block.is_multiple_of(32 / bits)
    {
        let problem = format!("codes of {bits} bits in blocks of {block} do not fill whole words");
        return Err(Error::argument(problem));
    }
    let (bytes, blocks) = ((depth * bits).div_ceil(8), depth.div_ceil(block));
    expect_shape("the codes", packed.codes.shape(), [1, 1, cols, bytes])?;
    if let Some(shape) = packed.multipliers.as_ref().map(Tensor::shape) {
        let halves = if shape[3] > blocks { 2 } else { 1 };
        expect_shape("the multipliers", shape, [1, 1, cols, halves * blocks])?;
    }
    if let Some(zeros) = &packed.zeros {
        expect_shape("the zero points", zeros.shape(), [1, 1, cols, blocks])?;
    }
    let (a, weights) =
        (&checked(a, output, products)?, &packed.codes.expand([outer, inner, cols, bytes])?);
    ColumnProduct { epu, a, weights, packed: Some(packed), output, products }.run(&mut epilogue)
}

/// `a` with a matrix for each of the output's.
#[track_caller]
fn checked<A: Element, O: Element>(
    a: &Tensor<A>,
    output: &Tensor<O>,
    products: &Products,
) -> Result<Tensor<A>> {
    let ([.., rows, depth], [outer, inner, _, cols]) = (a.shape(), output.shape());
    if depth == 0 || products.patch_sums {
        return Err(Error::argument(
            "a product by columns needs some depth, and has no patch sums",
        ));
    }
    expect_shape("the output", output.shape(), [outer, inner, rows, cols])?;
    check_parameters(products, cols)?;
    a.expand([outer, inner, rows, depth])
}
