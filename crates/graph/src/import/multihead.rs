//! onnxruntime's `Attention`, `MultiHeadAttention` and `RotaryEmbedding`.

use super::{
    builder::Builder,
    call::{Call, positive, sizes},
    elementwise::at_least,
    heads,
    matrices::product,
};
use crate::{
    error::{Checked, require},
    graph::{Binary, Id},
    tensor::DType,
};

/// Which keys a mask hides, to broadcast against scores of that `shape`.
fn hidden(b: &mut Builder, mask: Id, shape: &[usize]) -> Checked<Id> {
    let (mask, [batch, queries, keys]) =
        (b.cast(mask, DType::I64)?, [shape[0], shape[2], shape[3]]);
    let flags = match b.shape(mask)[..] {
        // Each sequence's end, and perhaps then each one's start.
        [count] if count == batch || count == 2 * batch => {
            let (limits, key) = (b.reshape(mask, &[count, 1, 1, 1])?, b.count_along(keys, 3, 4));
            let ends = b.slice(limits, 0, 0, batch)?;
            let after = at_least(b, key, ends)?;
            if count == batch {
                return Ok(after);
            }
            let starts = b.slice(limits, 0, batch, batch)?;
            let before = b.binary(Binary::Less, key, starts)?;
            return b.binary(Binary::Max, before, after);
        }
        [own, length] if length == keys || length == 1 => b.reshape(mask, &[own, 1, 1, length])?,
        [own, rows, length] if [rows, length] == [queries, keys] => {
            b.reshape(mask, &[own, 1, queries, keys])?
        }
        ref own => return Err(format!("its mask {own:?} does not suit its scores {shape:?}")),
    };
    b.with(Binary::Less, flags, 1.0)
}

/// The result with its heads joined, and the scores before any mask.
fn attend(
    b: &mut Builder,
    call: &Call,
    [queries, keys, values]: [Id; 3],
    mask: Option<Id>,
    past: usize,
) -> Checked<[Id; 2]> {
    let mut scores = heads::scores(b, call, queries, keys)?;
    let shape = b.shape(scores);
    if let Some(bias) = call.optional(5) {
        scores = heads::biased(b, scores, bias)?;
    }
    if let Some(mask) = mask {
        let is_hidden = hidden(b, mask, &shape)?;
        let [filter, zero] =
            [call.float("mask_filter_value", -1e4), 0.0].map(|x| b.number(scores, x));
        let bias = b.select(is_hidden, filter, zero)?;
        scores = heads::biased(b, scores, bias)?;
    }
    let mut masked = scores;
    if call.flag("unidirectional") {
        let (query, key) = (b.count_along(shape[2], 2, 4), b.count_along(shape[3], 3, 4));
        // A single query sees every key.
        let reach = if shape[2] == 1 { shape[3] } else { past };
        let last = b.with(Binary::Add, query, reach as f64)?;
        let sees = at_least(b, last, key)?;
        masked = heads::unless(b, sees, scores, f32::MIN.into())?;
    }
    let shares = heads::shares(b, masked)?;
    let mixed = heads::by_group(b, shares, values, false)?;
    Ok([heads::join(b, mixed)?, masked])
}

fn refuse_shared_buffer(call: &Call, length_input: usize) -> Checked<()> {
    require!(
        !call.flag("past_present_share_buffer") && call.optional(length_input).is_none(),
        "a past that shares its buffer with the present is not supported"
    );
    Ok(())
}

pub(super) fn multi_head_attention(b: &mut Builder, call: &Call) -> Checked<Vec<Id>> {
    refuse_shared_buffer(call, 8)?;
    let count = positive(call.required("num_heads")?.int, "num_heads")?;
    let mut operands = [call.input(0)?, call.input(1)?, call.input(2)?];
    let (mut past, mut start) = (0, 0);
    for (index, x) in operands.iter_mut().enumerate() {
        // Keys and values that come by head have had their bias.
        if let (Some(bias), &[_, _, width]) = (call.optional(3), &b.shape(*x)[..]) {
            let own = b.slice(bias, 0, start, width)?;
            (*x, start) = (b.binary(Binary::Add, *x, own)?, start + width);
        }
        *x = heads::split(b, *x, count)?;
        if let Some(earlier) = call.optional(5 + index).filter(|_| index > 0) {
            require!(b.rank(earlier) == 4, "its past keys and values must have 4 axes");
            (past, *x) = (b.shape(earlier)[2], b.concat(&[earlier, *x], 2)?);
        }
    }
    let [result, scores] = attend(b, call, operands, call.optional(4), past)?;
    Ok(vec![result, operands[1], operands[2], scores])
}

pub(super) fn attention(b: &mut Builder, call: &Call) -> Checked<Vec<Id>> {
    refuse_shared_buffer(call, 6)?;
    require!(!call.flag("do_rotary"), "its `do_rotary` is not supported");
    let count = positive(call.required("num_heads")?.int, "num_heads")?;
    let (x, weights) = (b.real(call.input(0)?)?, b.real(call.input(1)?)?);
    require!(b.rank(x) == 3 && b.rank(weights) == 2, "it needs an input of 3 axes, and a matrix");
    let all = b.shape(weights)[1];
    let widths = match call.attribute("qkv_hidden_sizes").filter(|own| !own.ints.is_empty()) {
        Some(own) => sizes(&own.ints, "`qkv_hidden_sizes`")?,
        None => vec![all / 3; 3],
    };
    require!(
        widths.len() == 3 && widths.iter().sum::<usize>() == all,
        "its weights have {all} columns, which do not make queries, keys and values of {widths:?}"
    );
    let mut projected = product(b, x, weights, false, b.dtype(x))?;
    if let Some(bias) = call.optional(2) {
        projected = heads::biased(b, projected, bias)?;
    }
    let mut operands = [projected; 3];
    for (index, x) in operands.iter_mut().enumerate() {
        let part = b.slice(projected, 2, widths[..index].iter().sum(), widths[index])?;
        *x = heads::split(b, part, count)?;
    }
    if call.optional(4).is_none() && !call.wants_output(1) {
        return Ok(vec![attend(b, call, operands, call.optional(3), 0)?[0]]);
    }
    // The cache is one tensor, with the keys before the values.
    let (stacked, mut past) = ([&[1], &b.shape(operands[1])[..]].concat(), 0);
    let parts = [b.reshape(operands[1], &stacked)?, b.reshape(operands[2], &stacked)?];
    let mut present = b.concat(&parts, 0)?;
    if let Some(earlier) = call.optional(4) {
        require!(b.rank(earlier) == 5, "its past must have 5 axes");
        (past, present) = (b.shape(earlier)[3], b.concat(&[earlier, present], 3)?);
    }
    for (index, x) in operands[1..].iter_mut().enumerate() {
        let part = b.slice(present, 0, index, 1)?;
        *x = b.reshape(part, &b.shape(part)[1..])?;
    }
    Ok(vec![attend(b, call, operands, call.optional(3), past)?[0], present])
}

pub(super) fn rotary_embedding(b: &mut Builder, call: &Call) -> Checked<Id> {
    let (x, tables) = (call.input(0)?, [call.input(2)?, call.input(3)?]);
    let stored = 2 * b.shape(tables[0]).last().copied().unwrap_or(0);
    let [count, turned] = ["num_heads", "rotary_embedding_dim"].map(|name| call.int(name, 0));
    let turned = if turned == 0 { stored } else { positive(turned, "rotary_embedding_dim")? };
    let count = match count {
        0 => b.shape(x).last().and_then(|width| width.checked_div(stored)).unwrap_or(0),
        count => positive(count, "num_heads")?,
    };
    let by_head = heads::split(b, x, count)?;
    let (shape, mut positions) = (b.shape(by_head), call.input(1)?);
    if b.rank(positions) < 2 {
        // One number is the first token's position.
        require!(b.len(positions) == 1, "its positions must be a matrix or a single number");
        let steps = b.count_along(shape[2], 1, 2);
        positions = b.binary(Binary::Add, steps, positions)?;
    }
    let [cosines, sines] = heads::angles_at(b, tables, positions)?;
    let angles = [b.slice(cosines, 2, 0, turned / 2)?, b.slice(sines, 2, 0, turned / 2)?];
    let result = heads::rotate(b, by_head, angles, call.flag("interleaved"))?;
    if b.rank(x) == 4 { Ok(result) } else { heads::join(b, result) }
}
