//! Operators on weights that stay packed: `MatMulNBits`, and gathers from quantised tables.

use super::{
    builder::Builder,
    call::{self, Call, positive},
    matrices::product,
};
use crate::{
    blocked::{Blocked, pack_lines, unpack},
    error::{Checked, require},
    graph::{Binary, Id, Primitive},
    reference::positions,
    tensor::{DType, Data, Tensor, element_count},
    view::{View, around},
};

fn bits_of(call: &Call) -> Checked<usize> {
    let bits = call.int("bits", 4);
    require!(matches!(bits, 2 | 4 | 8), "its `bits` is {bits}, but must be 2, 4 or 8");
    Ok(bits as usize)
}

fn require_finite(tensor: &Tensor, what: &str) -> Checked<()> {
    let is_finite = tensor.dtype.is_float() && tensor.floats().iter().all(|own| own.is_finite());
    require!(is_finite, "its {what} must be finite real numbers");
    Ok(())
}

/// Codes in `uint8`s as onnxruntime's operators store them, with a line for each row of a matrix.
struct Stored {
    bytes: Tensor,
    scales: Tensor,
    zeros: Option<Tensor>,
    bits: usize,
    block: usize,
}

impl Stored {
    /// Checks the sizes against `[lines, length]`. Zero points in `uint8`s are packed as the codes are.
    fn into_blocked(self, [lines, length]: [usize; 2]) -> Checked<Blocked> {
        let Self { bytes, scales, zeros, bits, block } = self;
        let blocks = length.div_ceil(block);
        require!(
            scales.len() == lines * blocks,
            "it has {} scales, but {lines} rows of {blocks} blocks need {}",
            scales.len(),
            lines * blocks
        );
        require_finite(&scales, "scales")?;
        let zeros = match zeros {
            None => Tensor::scalar(DType::F32, f64::from(1 << (bits - 1))),
            Some(zeros) if zeros.dtype.is_float() && zeros.len() == scales.len() => zeros,
            Some(zeros) => {
                let pitch = (blocks * bits).div_ceil(8);
                let (Data::Unsigned(packed), true) = (&*zeros.data, zeros.len() == lines * pitch)
                else {
                    return Err(format!(
                        "its zero points, {} {:?}, do not suit {lines} rows of {blocks} blocks",
                        zeros.dtype, zeros.shape
                    ));
                };
                let mut codes = vec![0; lines * blocks];
                let pairs = packed.chunks(pitch).zip(codes.chunks_mut(blocks));
                pairs.for_each(|(packed, codes)| unpack(packed, bits, codes));
                Tensor::float(&[codes.len()], codes.into_iter().map(f32::from).collect())
            }
        };
        require_finite(&zeros, "zero points")?;
        Ok(Blocked { bytes, bits, dims: [lines, length, 1], block, scales, zeros })
    }
}

/// The inputs with these numbers that the node has, which must be known before the run.
fn known_inputs<const N: usize>(
    b: &mut Builder,
    call: &Call,
    indices: [usize; N],
) -> Checked<(Vec<Id>, [Option<Tensor>; N])> {
    let mut tensors = [const { None }; N];
    for (tensor, index) in tensors.iter_mut().zip(indices) {
        *tensor = call.optional(index).map(|id| b.known(id, "quantised weights")).transpose()?;
    }
    Ok((indices.into_iter().flat_map(|index| call.optional(index)).collect(), tensors))
}

pub(super) fn matmul_n_bits(b: &mut Builder, call: &Call) -> Checked<Id> {
    let (mut x, bits) = (b.real(call.input(0)?)?, bits_of(call)?);
    let size = |name: &str| positive(call.required(name)?.int, name);
    let (depth, columns, block) = (size("K")?, size("N")?, size("block_size")?);
    element_count(&[columns, depth])?;
    require!(!call.flag("weight_prepacked"), "its weights are in a layout for one kind of GPU");
    let mut shape = b.shape(x);
    require!(shape.pop() == Some(depth), "its input {:?} must end in K = {depth}", b.shape(x));
    let (sources, [Some(bytes), Some(scales), zeros, groups]) =
        known_inputs(b, call, [1, 2, 3, 4])?
    else {
        return Err("its weights or their scales are missing".to_owned());
    };
    let result = if bytes.len() == 0 {
        b.filled(b.dtype(x), &[&shape[..], &[columns]].concat(), 0.0)?
    } else {
        let needed = columns * depth.div_ceil(block) * (block * bits / 8);
        require!(
            bytes.dtype == DType::U8 && bytes.len() == needed && (block * bits).is_multiple_of(8),
            "its weights are {} {:?}, but {columns} x {depth} of {bits} bits in blocks of {block} \
             need {needed} of uint8",
            bytes.dtype,
            bytes.shape
        );
        let groups = groups.map(|groups| Groups::of(&groups, depth, block)).transpose()?;
        if let Some(Groups { order: Some(order), .. }) = &groups {
            x = b.pick(x, shape.len(), order.iter().map(|&at| at as i64).collect())?;
        }
        let weights = b.remember(&sources, || {
            let stored = Stored { bytes, scales, zeros, bits, block };
            let weights = stored.into_blocked([columns, depth])?;
            let weights = groups.map_or(weights.clone(), |groups| groups.apply(weights));
            Ok(weights.into_tensor(DType::F32, &[columns, depth]))
        })?;
        let weights = b.constant(weights);
        product(b, x, weights, true, b.dtype(x))?
    };
    call.optional(5).map_or(Ok(result), |bias| b.binary(Binary::Add, result, bias))
}

/// `MatMulNBits`'s `g_idx`, which names the block of each input channel.
struct Groups {
    blocks: Vec<usize>,
    /// The channels in the order of their blocks, if that leaves every block but the last full.
    order: Option<Vec<usize>>,
}

impl Groups {
    fn of(indices: &Tensor, depth: usize, block: usize) -> Checked<Self> {
        require!(indices.len() >= depth, "its `g_idx` must have K = {depth} elements");
        let blocks = positions(&indices.ints()[..depth], depth.div_ceil(block))?;
        let mut order: Vec<usize> = (0..depth).collect();
        order.sort_by_key(|&channel| blocks[channel]);
        let is_even = order.iter().enumerate().all(|(at, &channel)| blocks[channel] == at / block);
        Ok(Self { blocks, order: is_even.then_some(order) })
    }

    /// The weights with their channels in `order`, or failing that with a block for each weight.
    fn apply(&self, weights: Blocked) -> Blocked {
        let ([columns, depth, _], lines) = (weights.dims, weights.lines());
        let Some(order) = &self.order else {
            let each = (0..columns).flat_map(|line| {
                let grids: Vec<(f32, f32)> = lines.grids(line).collect();
                self.blocks.iter().map(move |&block| grids[block])
            });
            let (scales, zeros) = each.unzip();
            let [scales, zeros] = [scales, zeros].map(|own| Tensor::float(&[columns, depth], own));
            return Blocked { block: 1, scales, zeros, ..weights.clone() };
        };
        let (mut codes, mut sorted) = (vec![0; depth], Vec::with_capacity(columns * depth));
        for line in 0..columns {
            lines.unpack(line, &mut codes);
            sorted.extend(order.iter().map(|&channel| codes[channel]));
        }
        Blocked { bytes: pack_lines(&sorted, depth, weights.bits), ..weights.clone() }
    }
}

/// `codes` of 4 or 8 bits with a scale, and perhaps a zero point, for each block along `axis`.
pub(super) fn in_blocks(
    codes: &Tensor,
    [scales, zeros]: [Option<&Tensor>; 2],
    axis: usize,
    block: usize,
) -> Checked<Tensor> {
    let mut expected = codes.shape.clone();
    expected[axis] = expected[axis].div_ceil(block);
    let by_line = |parameter: Option<&Tensor>| match parameter {
        None => Ok(vec![0.0]),
        Some(own) if own.shape == expected => {
            Ok(View::dense(&around(&expected, axis)).permute(&[0, 2, 1]).read(&own.floats()))
        }
        Some(own) => Err(format!(
            "its scales or zero points are {:?}, but {:?} in blocks of {block} along axis {axis} \
             needs {expected:?}",
            own.shape, codes.shape
        )),
    };
    require_finite(scales.ok_or("its scales are missing")?, "scales")?;
    let (dims, scales, zeros) = (around(&codes.shape, axis), by_line(scales)?, by_line(zeros)?);
    Ok(Blocked::pack(codes, dims, block, scales, zeros).into_tensor(DType::F32, &codes.shape))
}

impl Builder {
    /// `x` packed in lines of those `dims`, if it is a constant of 4 bits with a scale for each
    /// channel that allows it, or one that was quantised as a list of blocks and then reshaped.
    /// Otherwise `x` itself.
    pub fn packed_in_lines(&mut self, x: Id, dims: [usize; 3]) -> Checked<Id> {
        let Some(tensor) = self.graph.constant(x).cloned() else { return Ok(x) };
        let [_, length, inner] = dims;
        let in_rows = |blocks: &Blocked| blocks.joined(length).filter(|_| inner == 1);
        let make = |own: Blocked| Ok(own.into_tensor(tensor.dtype, &tensor.shape));
        let packed = match &*tensor.data {
            Data::Scaled(scaled) if scaled.packs_in(dims) => {
                self.remember(&[x], || make(Blocked::of_channels(scaled, dims)))?
            }
            Data::Scaled(scaled)
                if tensor.is_packed()
                    && tensor.len() > 0
                    && inner == 1
                    && scaled.inner.is_multiple_of(8)
                    && length.is_multiple_of(scaled.inner) =>
            {
                self.remember(&[x], || {
                    let list = [tensor.len() / scaled.inner, scaled.inner, 1];
                    let rows = in_rows(&Blocked::of_channels(scaled, list));
                    make(rows.expect("the blocks fill whole bytes and whole rows"))
                })?
            }
            Data::Blocked(own) if own.dims != dims => match in_rows(own) {
                Some(rows) => self.remember(&[x], || make(rows))?,
                None => return Ok(x),
            },
            _ => return Ok(x),
        };
        Ok(self.constant(packed))
    }
}

pub(super) fn gather_block_quantized(b: &mut Builder, call: &Call) -> Checked<Id> {
    let (sources, [Some(codes), Some(scales), zeros]) = known_inputs(b, call, [0, 2, 3])? else {
        return Err("its data or its scales are missing".to_owned());
    };
    let (rank, dtype) = (codes.shape.len(), scales.dtype);
    let quantised = call::axis(call.int("quantize_axis", 1), rank)?;
    let (block, bits) = (positive(call.int("block_size", 128), "block_size")?, bits_of(call)?);
    require!(codes.len() > 0, "its data has no elements");
    let table = b.remember(&sources, || {
        if codes.dtype.has_4_bits() {
            return in_blocks(&codes, [Some(&scales), zeros.as_ref()], quantised, block);
        }
        require!(
            codes.dtype == DType::U8 && quantised == rank - 1,
            "its data must be int4, uint4, or uint8 in blocks along its last axis"
        );
        let mut shape = codes.shape.clone();
        shape[quantised] *= 8 / bits;
        let matrix = [element_count(&shape)? / shape[quantised], shape[quantised]];
        let stored = Stored { bytes: codes, scales, zeros, bits, block };
        Ok(stored.into_blocked(matrix)?.into_tensor(DType::F32, &shape))
    })?;
    let table = b.constant(table);
    let rows = gather(b, table, call::axis(call.int("gather_axis", 0), rank)?, call.input(1)?)?;
    b.cast(rows, dtype)
}

/// `Gather`. A packed table stays so: its bytes and scales are gathered, and only those unpacked.
pub(super) fn gather(b: &mut Builder, mut x: Id, axis: usize, indices: Id) -> Checked<Id> {
    let shape = b.shape(x);
    if b.len(indices) > 0 {
        for along in [shape.len() - 1, axis] {
            x = b.packed_in_lines(x, around(&shape, along))?;
        }
    }
    let table = b.graph.constant(x).and_then(Tensor::blocked).cloned();
    let along = table.as_ref().and_then(|table| {
        (0..shape.len()).rfind(|&along| around(&shape, along) == table.dims && b.len(indices) > 0)
    });
    let Some((table, along)) = table.zip(along) else { return b.gather(x, axis, indices) };
    let (count, [_, length, _], per_byte) = (b.len(indices), table.dims, 8 / table.bits);
    let (flat, lines) =
        (b.reshape(indices, &[count])?, [&shape[..along], &shape[along + 1..]].concat());
    let flat = b.position(flat, shape[axis])?;

    // Every part is a stack of lines, with the axis of the blocks last.
    let picked = if axis == along { lines.len() } else { axis - usize::from(axis > along) };
    let part = |b: &mut Builder, tensor: &Tensor, codes_in_each: usize| {
        let whole = tensor.reshaped(&[&lines[..], &[tensor.len() / table.line_count()]].concat());
        let step = if axis == along { codes_in_each } else { 1 };
        let (whole, places) = (b.constant(whole), b.with(Binary::Div, flat, step as f64)?);
        b.gather(whole, picked, places)
    };
    // Each of a line's numbers repeated `times`, up to the line's length.
    let repeated = |b: &mut Builder, x: Id, times: usize| {
        let (mut own, times) = (b.shape(x), times.min(length));
        if axis == along || own[lines.len()] == 1 {
            return Ok(x);
        }
        let view = View::broadcast(&[b.len(x), 1], &[b.len(x), times]);
        own[lines.len()] *= times;
        let spread = b.view(x, view, &own)?;
        b.slice(spread, lines.len(), 0, length)
    };
    let bytes = part(b, &table.bytes, per_byte)?;
    let bytes = repeated(b, bytes, per_byte)?;
    let within = if axis == along { flat } else { b.count_along(length, 0, 1) };
    let within = b.with(Binary::And, within, (per_byte - 1) as f64)?;
    let powers = (0..per_byte).map(|at| 1 << (at * table.bits)).collect();
    let powers = b.constant(Tensor::integer(DType::I16, &[per_byte], powers));
    let (bytes, powers) = (b.cast(bytes, DType::I16)?, b.gather(powers, 0, within)?);
    let lowered = b.binary(Binary::Div, bytes, powers)?;
    let codes = b.with(Binary::And, lowered, f64::from((1 << table.bits) - 1))?;

    let codes = b.emit(
        Primitive::Dequantise { scale: 1.0, zero: 0 },
        &[codes],
        DType::F32,
        &b.shape(codes),
    )?;
    let mut real = codes;
    for (operator, parameter) in [(Binary::Sub, &table.zeros), (Binary::Mul, &table.scales)] {
        let each = if parameter.len() == 1 {
            b.constant(parameter.reshaped(&[]))
        } else {
            let each = part(b, parameter, table.block)?;
            repeated(b, each, table.block)?
        };
        real = b.binary(operator, real, each)?;
    }
    let order: Vec<usize> = (0..along).chain([lines.len()]).chain(along..lines.len()).collect();
    let (real, dtype) = (b.transpose(real, &order)?, b.dtype(x));
    let real =
        b.reshape(real, &[&shape[..axis], &b.shape(indices), &shape[axis + 1..]].concat())?;
    b.cast(real, dtype)
}
