//! `Attention` and `RotaryEmbedding`.

use super::{
    builder::Builder,
    call::{Call, positive, sizes},
    elementwise::at_least,
    matrices::product,
    movement::surround,
};
use crate::{
    curve::Function,
    error::{Checked, require},
    graph::{Binary, Fold, Id, Primitive},
    tensor::{DType, Tensor},
    view::View,
};

/// `x` as `[batch, heads, positions, size]`. With three axes, the attribute `heads` cuts the last.
fn by_head(b: &mut Builder, call: &Call, x: Id, heads: &str) -> Checked<Id> {
    match b.shape(b.real(x)?)[..] {
        [_, _, _, _] => Ok(x),
        [batch, positions, width] => {
            let heads = positive(call.int(heads, 0), heads)?;
            let cut = b.reshape(x, &[batch, positions, heads, width / heads])?;
            b.transpose(cut, &[0, 2, 1, 3])
        }
        ref shape => Err(format!("its input {shape:?} must have 3 or 4 axes")),
    }
}

/// The reverse of [`by_head`], if the first input had three axes.
fn like_input(b: &mut Builder, call: &Call, y: Id) -> Checked<Id> {
    if b.rank(call.input(0)?) == 4 {
        return Ok(y);
    }
    let shape = b.shape(y);
    b.view(
        y,
        View::dense(&shape).permute(&[0, 2, 1, 3]),
        &[shape[0], shape[2], shape[1] * shape[3]],
    )
}

/// The conditions under which a query may see a key, from all but the mask.
fn sight(b: &mut Builder, call: &Call, [queries, keys, past]: [usize; 3]) -> Checked<Vec<Id>> {
    let (own, key) = (b.count_along(queries, 2, 4), b.count_along(keys, 3, 4));
    let (mut conditions, mut query) = (Vec::new(), b.with(Binary::Add, own, past as f64)?);
    if let Some(lengths) = call.optional(6) {
        let lengths = b.reshape(lengths, &[b.len(lengths), 1, 1, 1])?;
        conditions.push(b.binary(Binary::Less, key, lengths)?);
        if call.optional(4).is_none() {
            let first = b.with(Binary::Sub, lengths, queries as f64)?;
            query = b.binary(Binary::Add, own, first)?;
        }
    }
    let ahead = if call.flag("is_causal") { 0 } else { call.int("right_window_size", -1) };
    for (reach, from, to) in [(ahead, query, key), (call.int("left_window_size", -1), key, query)] {
        if reach >= 0 {
            let furthest = b.with(Binary::Add, from, reach.min(i32::MAX.into()) as f64)?;
            conditions.push(at_least(b, furthest, to)?);
        }
    }
    Ok(conditions)
}

pub(super) fn attention(b: &mut Builder, call: &Call) -> Checked<Vec<Id>> {
    let queries = by_head(b, call, call.input(0)?, "q_num_heads")?;
    let (mut present, mut past) = (Vec::new(), 0);
    for index in [1, 2] {
        let mut own = by_head(b, call, call.input(index)?, "kv_num_heads")?;
        if let Some(earlier) = call.optional(index + 3) {
            require!(b.rank(earlier) == 4, "its past keys and values must have 4 axes");
            (past, own) = (b.shape(earlier)[2], b.concat(&[earlier, own], 2)?);
        }
        present.push(own);
    }
    let (shape, dtype, groups, keys) =
        (b.shape(queries), b.dtype(queries), b.shape(present[0])[1], b.shape(present[0])[2]);
    require!(
        groups > 0 && shape[1].is_multiple_of(groups),
        "{} heads do not make {groups} groups",
        shape[1]
    );
    // The heads that share keys are stacked, so that those are not repeated.
    let (rows, all) = (shape[1] / groups * shape[2], [shape[0], shape[1], shape[2], keys]);
    let stacked = b.reshape(queries, &[shape[0], groups, rows, shape[3]])?;
    let scores = product(b, stacked, present[0], true, dtype)?;
    let scores = b.reshape(scores, &all)?;
    let scaled =
        b.with(Binary::Mul, scores, call.float("scale", (shape[3] as f64).sqrt().recip()))?;
    let capped = match call.float("softcap", 0.0) {
        cap if cap > 0.0 => b.curve(scaled, |x| (x / cap).apply(Function::Tanh) * cap)?,
        _ => scaled,
    };

    let (mut conditions, mut biased) = (sight(b, call, [shape[2], keys, past])?, capped);
    if let Some(mask) = call.optional(3).filter(|&mask| b.rank(mask) > 0) {
        let (mut margins, is_bias) = (vec![[0, 0]; b.rank(mask)], b.dtype(mask) != DType::Bool);
        margins[b.rank(mask) - 1][1] =
            (keys as i64 - b.shape(mask)[b.rank(mask) - 1] as i64).max(0);
        let mask = if is_bias { b.cast(mask, dtype)? } else { mask };
        let mut mask = surround(b, mask, &margins, if is_bias { f64::NEG_INFINITY } else { 0.0 })?;
        if is_bias {
            let never = b.number(mask, f64::NEG_INFINITY);
            (biased, mask) =
                (b.binary(Binary::Add, capped, mask)?, b.binary(Binary::Less, never, mask)?);
        }
        conditions.push(mask);
    }
    let always = b.constant(Tensor::integer(DType::Bool, &[1; 4], vec![1]));
    let sees = conditions.iter().try_fold(always, |all, &next| b.binary(Binary::Min, all, next))?;
    let masked = unless(b, sees, biased, f32::MIN.into())?;
    require!(b.shape(masked) == all, "its mask does not suit its scores {all:?}");
    let shares =
        b.emit(Primitive::Softmax([all[..3].iter().product(), keys, 1]), &[masked], dtype, &all)?;
    let sees_any = b.reduce(Fold::Max, sees, &[3], false)?;
    let shares = unless(b, sees_any, shares, 0.0)?;

    let stacked = b.reshape(shares, &[shape[0], groups, rows, keys])?;
    let mixed = product(b, stacked, present[1], false, dtype)?;
    let mixed = b.reshape(mixed, &[shape[0], shape[1], shape[2], b.shape(present[1])[3]])?;
    let shown = match call.int("qk_matmul_output_mode", 0) {
        1 => capped,
        2 => unless(b, sees, biased, f64::NEG_INFINITY)?,
        3 => shares,
        _ => scaled,
    };
    Ok(vec![like_input(b, call, mixed)?, present[0], present[1], shown])
}

/// `x` where `condition` holds, and `otherwise` elsewhere.
fn unless(b: &mut Builder, condition: Id, x: Id, otherwise: f64) -> Checked<Id> {
    if b.graph.constant(condition).is_some_and(|truths| !truths.ints().contains(&0)) {
        return Ok(x);
    }
    let otherwise = b.number(x, otherwise);
    b.select(condition, x, otherwise)
}

pub(super) fn rotary_embedding(b: &mut Builder, call: &Call) -> Checked<Id> {
    let x = by_head(b, call, call.input(0)?, "num_heads")?;
    let shape = b.shape(x);
    let turned = match sizes(&[call.int("rotary_embedding_dim", 0)], "`rotary_embedding_dim`")?[0] {
        0 => shape[3],
        turned => turned,
    };
    require!(
        turned <= shape[3] && turned.is_multiple_of(2),
        "it cannot turn {turned} of {} elements in pairs",
        shape[3]
    );
    let half = turned / 2;
    let mut angles = |index: usize| {
        let mut table = call.input(index)?;
        if let Some(positions) = call.optional(3).filter(|_| b.rank(table) > 0) {
            table = b.gather(table, 0, positions)?;
        }
        let [batch, positions, _] = b.shape(table)[..] else {
            return Err("its angles do not suit its input".to_owned());
        };
        let own = b.slice(table, 2, 0, half)?;
        b.reshape(own, &[batch, 1, positions, half])
    };
    let (cosines, sines, interleaved) = (angles(1)?, angles(2)?, call.flag("interleaved"));
    let own = [shape[0], shape[1], shape[2], half];
    let mut side = |side: usize| {
        let (start, step) = if interleaved { (side, 2) } else { (side * half, 1) };
        b.view(x, View::dense(&shape).slice(3, start, half, step), &own)
    };
    let (first, second, mut parts) = (side(0)?, side(1)?, Vec::new());
    for (operator, a, other) in [(Binary::Sub, first, second), (Binary::Add, second, first)] {
        let (a, other) = (b.binary(Binary::Mul, a, cosines)?, b.binary(Binary::Mul, other, sines)?);
        let part = b.binary(operator, a, other)?;
        parts.push(b.reshape(part, &[&own[..], &[1]].concat())?);
    }
    let joined = b.concat(&parts, if interleaved { 4 } else { 3 })?;
    let parts = [
        b.reshape(joined, &[shape[0], shape[1], shape[2], turned])?,
        b.slice(x, 3, turned, shape[3] - turned)?,
    ];
    let result = b.concat(&parts, 3)?;
    like_input(b, call, result)
}
