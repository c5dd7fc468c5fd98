//! Quantised operators. Each becomes dequantise, the real operator, quantise; the conversions then
//! cost nothing, because they only fix the number formats of the operator between them.

use super::{
    builder::Builder,
    call::{self, Call},
    convolution, elementwise, matrices, movement, normalisation, packed,
};
use crate::{
    error::{Checked, require},
    graph::{Binary, Fold, Id, Primitive, Round},
    onnx::element_type,
    tensor::{DType, Data, Scaled, Tensor},
    view::around,
};

/// A scale and a zero point: for the whole tensor, for each position of `axis`, or for each block
/// of positions.
#[derive(Clone, Copy)]
struct Grid {
    scale: Id,
    zero: Option<Id>,
    axis: i64,
    block: i64,
}

impl Grid {
    /// The scale at input `index`, with the zero point after it.
    fn at(call: &Call, index: usize, axis: i64) -> Checked<Self> {
        Ok(Self { scale: call.input(index)?, zero: call.optional(index + 1), axis, block: 0 })
    }

    fn of_node(call: &Call) -> Checked<Self> {
        Ok(Self { block: call.int("block_size", 0), ..Self::at(call, 1, call.int("axis", 1))? })
    }

    /// The scales and as many zero points, if they are known before the run and not in blocks.
    fn known(&self, b: &mut Builder) -> Option<(Vec<f32>, Vec<i64>)> {
        let scales = b.try_known(self.scale).filter(|_| self.block == 0)?.floats().into_owned();
        let zeros =
            self.zero.map_or(Some(vec![0]), |zero| Some(b.try_known(zero)?.ints().into()))?;
        match (scales.len(), zeros.len()) {
            (1, count) => Some((scales.repeat(count), zeros)),
            (count, 1) => Some((scales, zeros.repeat(count))),
            (first, second) => (first == second).then_some((scales, zeros)),
        }
    }

    /// `parameter` as real numbers, shaped to broadcast against `x`.
    fn spread(&self, b: &mut Builder, parameter: Id, x: Id) -> Checked<Id> {
        let (shape, parameter) = (b.shape(x), b.cast(parameter, DType::F32)?);
        if b.len(parameter) == 1 {
            return b.reshape(parameter, &[]);
        }
        let axis = call::axis(self.axis, shape.len())?;
        if self.block > 0 {
            require!(
                b.rank(parameter) == shape.len(),
                "its blocked scale must have its input's rank"
            );
            return b.pick(
                parameter,
                axis,
                (0..shape[axis] as i64).map(|i| i / self.block).collect(),
            );
        }
        if b.rank(parameter) > 1 {
            return Ok(parameter);
        }
        let mut along = vec![1; shape.len()];
        along[axis] = shape[axis];
        b.reshape(parameter, &along).map_err(|_| mismatch(b.len(parameter), &shape, axis))
    }
}

fn mismatch(count: usize, shape: &[usize], axis: usize) -> String {
    format!("it has {count} scales or zero points for axis {axis} of {shape:?}")
}

fn dequantise(b: &mut Builder, x: Id, grid: Grid) -> Checked<Id> {
    require!(!b.dtype(x).is_float(), "it needs quantised integers, not {}", b.dtype(x));
    let shape = b.shape(x);
    if let Some((scales, zeros)) = grid.known(b) {
        require!(scales.iter().all(|scale| scale.is_finite()), "its scale is not finite");
        require!(
            zeros.iter().all(|z| b.dtype(x).range().contains(z)),
            "its zero point is out of range"
        );
        if let ([scale], [zero]) = (&scales[..], &zeros[..])
            && *scale > 0.0
        {
            let primitive = Primitive::Dequantise { scale: *scale, zero: *zero };
            return b.emit(primitive, &[x], DType::F32, &shape);
        }
        if let Some(codes) = b.graph.constant(x).cloned().filter(|_| scales.len() > 1) {
            let axis = call::axis(grid.axis, shape.len())?;
            let [_, length, inner] = around(&shape, axis);
            require!(length == scales.len(), "{}", mismatch(scales.len(), &shape, axis));
            let scaled = Data::Scaled(Scaled { codes, scales, zeros, inner });
            return Ok(b.constant(Tensor::new(DType::F32, &shape, scaled)));
        }
    }
    if let Some(packed) = in_blocks(b, x, grid)? {
        return Ok(packed);
    }
    let mut real = b.cast(x, DType::F32)?;
    if let Some(zero) = grid.zero {
        let zero = grid.spread(b, zero, x)?;
        real = b.binary(Binary::Sub, real, zero)?;
    }
    let scale = grid.spread(b, grid.scale, x)?;
    b.binary(Binary::Mul, real, scale)
}

/// The real numbers of `x`, still packed, if they are constants of 4 or 8 bits in blocks.
fn in_blocks(b: &mut Builder, x: Id, grid: Grid) -> Checked<Option<Id>> {
    let sources: Vec<Id> = [x, grid.scale].into_iter().chain(grid.zero).collect();
    let constants: Option<Vec<Tensor>> =
        sources.iter().map(|&id| b.graph.constant(id).cloned()).collect();
    let is_narrow = b.dtype(x).has_4_bits() || matches!(b.dtype(x), DType::I8 | DType::U8);
    let is_blocked = grid.block > 0 && b.len(x) > 0 && b.rank(grid.scale) == b.rank(x);
    let Some(own) = constants.filter(|_| is_narrow && is_blocked) else { return Ok(None) };
    let (axis, block) =
        (call::axis(grid.axis, b.rank(x))?, call::positive(grid.block, "block_size")?);
    let pack = || packed::in_blocks(&own[0], [own.get(1), own.get(2)], axis, block);
    let packed = b.remember(&sources, pack)?;
    Ok(Some(b.constant(packed)))
}

/// Quantises to the zero point's type, or without one to `dtype`.
fn quantise(b: &mut Builder, x: Id, grid: Grid, dtype: DType) -> Checked<Id> {
    let (shape, dtype) = (b.shape(x), grid.zero.map_or(dtype, |zero| b.dtype(zero)));
    require!(*dtype.range().end() <= 65535, "it quantises to {dtype}, not to 16 bits or fewer");
    let x = if b.dtype(x).is_float() { x } else { b.cast(x, DType::F32)? };
    if let Some((scales, zeros)) = grid.known(b)
        && let (&[scale], &[zero]) = (&scales[..], &zeros[..])
    {
        require!(scale > 0.0 && scale.is_finite(), "its scale is {scale}, but must be positive");
        return b.emit(Primitive::Quantise { scale, zero }, &[x], dtype, &shape);
    }
    let scale = grid.spread(b, grid.scale, x)?;
    let steps = b.binary(Binary::Div, x, scale)?;
    let mut steps = b.round(steps, Round::Nearest)?;
    if let Some(zero) = grid.zero {
        let zero = grid.spread(b, zero, x)?;
        steps = b.binary(Binary::Add, steps, zero)?;
    }
    round_to(b, steps, dtype)
}

fn round_to(b: &mut Builder, x: Id, dtype: DType) -> Checked<Id> {
    b.emit(Primitive::Quantise { scale: 1.0, zero: 0 }, &[x], dtype, &b.shape(x))
}

pub(super) fn dequantize_linear(b: &mut Builder, call: &Call) -> Checked<Id> {
    let real = dequantise(b, call.input(0)?, Grid::of_node(call)?)?;
    match call.int("output_dtype", 0) {
        0 => b.cast(real, b.dtype(b.real(call.input(1)?)?)),
        code => b.cast(real, element_type(code)?),
    }
}

pub(super) fn quantize_linear(b: &mut Builder, call: &Call) -> Checked<Id> {
    let dtype = match call.int("output_dtype", 0) {
        0 => DType::U8,
        code => element_type(code)?,
    };
    quantise(b, call.input(0)?, Grid::of_node(call)?, dtype)
}

pub(super) fn dynamic_quantize_linear(b: &mut Builder, call: &Call) -> Checked<Vec<Id>> {
    let x = b.real(call.input(0)?)?;
    let every_axis: Vec<usize> = (0..b.rank(x)).collect();
    let mut extreme = |fold: Fold, with_zero: Binary| {
        let found = b.reduce(fold, x, &every_axis, false)?;
        let found = b.reshape(found, &[])?;
        b.with(with_zero, found, 0.0)
    };
    let (low, high) = (extreme(Fold::Min, Binary::Min)?, extreme(Fold::Max, Binary::Max)?);
    let span = b.binary(Binary::Sub, high, low)?;
    let (scale, is_flat, one) = (b.with(Binary::Div, span, 255.0)?, b.not(span)?, b.number(x, 1.0));
    let scale = b.select(is_flat, one, scale)?;
    let (depth, grid) =
        (b.with(Binary::Mul, low, -1.0)?, Grid { scale, zero: None, axis: 0, block: 0 });
    let zero = quantise(b, depth, grid, DType::U8)?;
    Ok(vec![quantise(b, x, Grid { zero: Some(zero), ..grid }, DType::U8)?, scale, zero])
}

/// The grid that only takes `zero` off an integer operand. Several lie along `axis`.
fn centring(b: &mut Builder, zero: Option<Id>, axis: i64) -> Grid {
    Grid { scale: b.constant(Tensor::scalar(DType::F32, 1.0)), zero, axis, block: 0 }
}

/// Whether `zero` can be part of the number format of `x`, so that taking it off costs nothing.
fn is_free(b: &mut Builder, x: Id, zero: Option<Id>) -> bool {
    let known = centring(b, zero, 0).known(b);
    known.is_some_and(|(scales, _)| scales.len() == 1 || b.graph.constant(x).is_some())
}

/// An integer operand less its zero point, which lies along `axis` if there are several.
fn centred(b: &mut Builder, x: Id, zero: Option<Id>, axis: i64) -> Checked<Id> {
    require!(
        matches!(b.dtype(x), DType::I8 | DType::U8),
        "it needs 8-bit integers, not {}",
        b.dtype(x)
    );
    let grid = centring(b, zero, axis);
    let Some(zero) = zero.filter(|_| !is_free(b, x, zero)) else { return dequantise(b, x, grid) };
    let zero = grid.spread(b, zero, x)?;
    let (x, zero) = (b.cast(x, DType::I16)?, b.cast(zero, DType::I16)?);
    let difference = b.binary(Binary::Sub, x, zero)?;
    b.cast(difference, DType::F32)
}

/// Input `index` as a constant: the weights of a convolution.
fn weights(b: &mut Builder, call: &Call, index: usize) -> Checked<Id> {
    let weights = b.known(call.input(index)?, "weight tensor")?;
    Ok(b.constant(weights))
}

pub(super) fn conv_integer(b: &mut Builder, call: &Call) -> Checked<Id> {
    let (x, weights) = (centred(b, call.input(0)?, call.optional(2), 1)?, weights(b, call, 1)?);
    let weights = centred(b, weights, call.optional(3), 0)?;
    convolution::conv_giving(b, &call.on(&[Some(x), Some(weights)]), DType::I32)
}

/// Zero points `p` and `q` that are found during the run, or that differ from row to row, are taken
/// off afterwards so that the products stay 8-bit: `Σ (x - p)(w - q) = Σ xw - p Σ w - q Σ (x - p)`.
pub(super) fn matmul_integer(b: &mut Builder, call: &Call) -> Checked<Id> {
    let (mut operands, mut late) = ([call.input(0)?, call.input(1)?], [None; 2]);
    let are_matrices = operands.iter().all(|&x| b.rank(x) >= 2 && b.len(x) > 0);
    for (side, x) in operands.iter_mut().enumerate() {
        let mut zero = call.optional(2 + side);
        if let Some(own) = zero.take_if(|&mut own| are_matrices && !is_free(b, *x, Some(own))) {
            let shape = match (b.len(own), b.rank(own), side) {
                (1, ..) => vec![],
                (count, 1, 0) => vec![count, 1],
                _ => b.shape(own),
            };
            let own = b.reshape(own, &shape)?;
            late[side] = Some(b.cast(own, DType::I32)?);
        }
        *x = centred(b, *x, zero, side as i64 - 2)?;
    }
    let [left, right] = operands;
    let mut sums = matrices::product(b, left, right, false, DType::I32)?;
    let (shape, depth) = (b.shape(sums), b.shape(left).last().copied().unwrap_or(0));
    let ones = |b: &mut Builder, shape: [usize; 2]| {
        let codes = b.filled(DType::I8, &shape, 1.0)?;
        centred(b, codes, None, 0)
    };
    if let Some(zero) = late[0] {
        let ones = ones(b, [1, depth])?;
        let column_sums = matrices::product(b, ones, right, false, DType::I32)?;
        let excess = b.binary(Binary::Mul, zero, column_sums)?;
        sums = b.binary(Binary::Sub, sums, excess)?;
    }
    if let Some(zero) = late[1] {
        let ones = ones(b, [depth, 1])?;
        let mut row_sums = matrices::product(b, left, ones, false, DType::I32)?;
        if let Some(other) = late[0] {
            let all = b.with(Binary::Mul, other, depth as f64)?;
            row_sums = b.binary(Binary::Sub, row_sums, all)?;
        }
        let excess = b.binary(Binary::Mul, zero, row_sums)?;
        sums = b.binary(Binary::Sub, sums, excess)?;
    }
    require!(b.shape(sums) == shape, "its zero points do not suit its result {shape:?}");
    Ok(sums)
}

/// The real value of the input at `index`, whose scale and zero point follow it.
fn operand(b: &mut Builder, call: &Call, index: usize, axis: i64) -> Checked<Id> {
    dequantise(b, call.input(index)?, Grid::at(call, index + 1, axis)?)
}

/// `real` on the output grid at `index`, by default in the type of input `like`.
fn result(b: &mut Builder, call: &Call, real: Id, index: usize, like: usize) -> Checked<Id> {
    quantise(b, real, Grid::at(call, index, 1)?, b.dtype(call.input(like)?))
}

/// A 32-bit bias, whose scale is the product of those at inputs 1 and 4.
fn bias(b: &mut Builder, call: &Call, index: usize) -> Checked<Option<Id>> {
    let Some(codes) = call.optional(index) else { return Ok(None) };
    let mut real =
        |id: Id| b.known(id, "bias or scale").map(|tensor| b.constant(tensor.cast(DType::F32)));
    let [codes, first, second] = [real(codes)?, real(call.input(1)?)?, real(call.input(4)?)?];
    let scale = b.binary(Binary::Mul, first, second)?;
    b.binary(Binary::Mul, codes, scale).map(Some)
}

pub(super) fn conv(b: &mut Builder, call: &Call) -> Checked<Id> {
    let (x, weights) = (operand(b, call, 0, 1)?, weights(b, call, 3)?);
    let weights = dequantise(b, weights, Grid::at(call, 4, 0)?)?;
    let operands = [Some(x), Some(weights), bias(b, call, 8)?];
    let real = convolution::conv(b, &call.on(&operands))?;
    result(b, call, real, 6, 0)
}

pub(super) fn matmul(b: &mut Builder, call: &Call) -> Checked<Id> {
    let (left, right) = (operand(b, call, 0, -2)?, operand(b, call, 3, -1)?);
    let real = matrices::product(b, left, right, false, DType::F32)?;
    result(b, call, real, 6, 0)
}

pub(super) fn gemm(b: &mut Builder, call: &Call) -> Checked<Id> {
    let (left, right) =
        (operand(b, call, 0, 0)?, operand(b, call, 3, 1 - call.int("transB", 0).min(1))?);
    let alpha = call.float("alpha", 1.0);
    let addend = bias(b, call, 6)?.map(|bias| b.with(Binary::Mul, bias, alpha)).transpose()?;
    let real = matrices::gemm(b, &call.on(&[Some(left), Some(right), addend]))?;
    if call.optional(7).is_some() { result(b, call, real, 7, 0) } else { Ok(real) }
}

pub(super) fn binary(b: &mut Builder, call: &Call, operator: Binary) -> Checked<Id> {
    let (first, second) = (operand(b, call, 0, 1)?, operand(b, call, 3, 1)?);
    let real = b.binary(operator, first, second)?;
    result(b, call, real, 6, 0)
}

pub(super) fn unary(
    b: &mut Builder,
    call: &Call,
    import: fn(&mut Builder, &Call) -> Checked<Id>,
) -> Checked<Id> {
    let mut x = operand(b, call, 0, 1)?;
    let rank = b.rank(x);
    let channels_last = call.flag("channels_last") && rank > 2;
    if channels_last {
        x = b.transpose(x, &[0, rank - 1].into_iter().chain(1..rank - 1).collect::<Vec<_>>())?;
    }
    let mut real = import(b, &call.on(&[Some(x)]))?;
    if channels_last {
        real = b.transpose(real, &[0].into_iter().chain(2..rank).chain([1]).collect::<Vec<_>>())?;
    }
    result(b, call, real, 3, 0)
}

pub(super) fn sigmoid(b: &mut Builder, call: &Call) -> Checked<Id> {
    unary(b, call, |b, call| b.curve(call.input(0)?, elementwise::sigmoid))
}

pub(super) fn softmax(b: &mut Builder, call: &Call) -> Checked<Id> {
    unary(b, &Call { opset: call.int("opset", 13), ..call.clone() }, normalisation::softmax)
}

pub(super) fn concat(b: &mut Builder, call: &Call) -> Checked<Id> {
    let parts = (2..call.inputs.len()).step_by(3).map(|index| operand(b, call, index, 1).map(Some));
    let parts = parts.collect::<Checked<Vec<_>>>()?;
    let real = movement::concat(b, &call.on(&parts))?;
    result(b, call, real, 0, 2)
}

pub(super) fn select(b: &mut Builder, call: &Call) -> Checked<Id> {
    let (yes, no) = (operand(b, call, 1, 1)?, operand(b, call, 4, 1)?);
    let real = b.select(call.input(0)?, yes, no)?;
    result(b, call, real, 7, 1)
}
