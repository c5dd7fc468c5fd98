//! `Attention` and `RotaryEmbedding`.

use super::{
    builder::Builder,
    call::{Call, positive, sizes},
    elementwise::at_least,
    heads::{self, unless},
    movement::surround,
};
use crate::{
    error::{Checked, require},
    graph::{Binary, Fold, Id},
    tensor::{DType, Tensor},
};

/// `x` as `[batch, heads, positions, size]`. With three axes, the attribute `name` cuts the last.
fn by_head(b: &mut Builder, call: &Call, x: Id, name: &str) -> Checked<Id> {
    let count = if b.rank(x) == 3 { positive(call.int(name, 0), name)? } else { 0 };
    heads::split(b, x, count)
}

/// The reverse of [`by_head`], if the first input had three axes.
fn like_input(b: &mut Builder, call: &Call, y: Id) -> Checked<Id> {
    if b.rank(call.input(0)?) == 4 { Ok(y) } else { heads::join(b, y) }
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
    let scaled = heads::scores(b, call, queries, present[0])?;
    let capped = heads::capped(b, call, scaled)?;
    let (all, dtype) = (b.shape(scaled), b.dtype(scaled));
    let keys = all[3];

    let (mut conditions, mut biased) = (sight(b, call, [all[2], keys, past])?, capped);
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
    let shares = heads::shares(b, masked)?;
    let sees_any = b.reduce(Fold::Max, sees, &[3], false)?;
    let shares = unless(b, sees_any, shares, 0.0)?;

    let mixed = heads::by_group(b, shares, present[1], false)?;
    let shown = match call.int("qk_matmul_output_mode", 0) {
        1 => capped,
        2 => unless(b, sees, biased, f64::NEG_INFINITY)?,
        3 => shares,
        _ => scaled,
    };
    Ok(vec![like_input(b, call, mixed)?, present[0], present[1], shown])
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
    let mut angles = |index: usize| {
        let mut table = call.input(index)?;
        if let Some(positions) = call.optional(3).filter(|_| b.rank(table) > 0) {
            table = b.gather(table, 0, positions)?;
        }
        require!(b.rank(table) == 3, "its angles do not suit its input");
        b.slice(table, 2, 0, turned / 2)
    };
    let angles = [angles(1)?, angles(2)?];
    let result = heads::rotate(b, x, angles, call.flag("interleaved"))?;
    like_input(b, call, result)
}
