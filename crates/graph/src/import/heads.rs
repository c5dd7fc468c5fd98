//! The steps that all forms of attention share. Tensors are `[batch, heads, positions, size]`.
//!
//! A step that some shapes make needless still takes its key, so that a prompt's values and a
//! single token's have the same keys.

use super::{builder::Builder, call::Call, matrices::product};
use crate::{
    curve::Function,
    error::{Checked, require},
    graph::{Binary, Id, Primitive},
    tensor::Tensor,
    view::View,
};

/// Cuts the last of three axes into heads. A tensor of four axes is cut already.
pub(super) fn split(b: &mut Builder, x: Id, heads: usize) -> Checked<Id> {
    match b.shape(b.real(x)?)[..] {
        [_, _, _, _] => Ok(x),
        [batch, positions, width] => {
            require!(
                heads > 0 && width.is_multiple_of(heads),
                "its rows of {width} do not make {heads} heads"
            );
            let cut = b.reshape(x, &[batch, positions, heads, width / heads])?;
            b.transpose(cut, &[0, 2, 1, 3])
        }
        ref shape => Err(format!("its input {shape:?} must have 3 or 4 axes")),
    }
}

/// The reverse of [`split`].
pub(super) fn join(b: &mut Builder, x: Id) -> Checked<Id> {
    let shape = b.shape(x);
    let view = View::dense(&shape).permute(&[0, 2, 1, 3]);
    b.view(x, view, &[shape[0], shape[2], shape[1] * shape[3]])
}

/// Each head's rows times its group's matrix. The heads of a group are stacked as rows, so that
/// their keys or values are not repeated.
pub(super) fn by_group(b: &mut Builder, rows: Id, shared: Id, transposed: bool) -> Checked<Id> {
    let (shape, groups) = (b.shape(rows), b.shape(shared)[1]);
    require!(
        groups > 0 && shape[1].is_multiple_of(groups),
        "{} heads do not make {groups} groups",
        shape[1]
    );
    let stacked = b.reshape(rows, &[shape[0], groups, shape[1] / groups * shape[2], shape[3]])?;
    let sums = product(b, stacked, shared, transposed, b.dtype(rows))?;
    b.reshape(sums, &[shape[0], shape[1], shape[2], b.shape(sums)[3]])
}

/// The products of queries and keys, times the node's `scale`. onnxruntime's own operators take a
/// scale of 0 to mean the usual one.
pub(super) fn scores(b: &mut Builder, call: &Call, queries: Id, keys: Id) -> Checked<Id> {
    let usual = (b.shape(queries)[3] as f64).sqrt().recip();
    let scale = match call.float("scale", usual) {
        0.0 if call.node.operator.starts_with("com.microsoft.") => usual,
        scale => scale,
    };
    let products = by_group(b, queries, keys, true)?;
    b.with(Binary::Mul, products, scale)
}

/// `scores` under the node's `softcap`, if it has one.
pub(super) fn capped(b: &mut Builder, call: &Call, scores: Id) -> Checked<Id> {
    match call.float("softcap", 0.0) {
        cap if cap > 0.0 => b.curve(scores, |x| (x / cap).apply(Function::Tanh) * cap),
        _ => Ok(scores),
    }
}

/// `x` where `condition` holds, and `otherwise` elsewhere.
pub(super) fn unless(b: &mut Builder, condition: Id, x: Id, otherwise: f64) -> Checked<Id> {
    if b.graph.constant(condition).is_some_and(|truths| !truths.ints().contains(&0)) {
        b.next_key();
        return Ok(x);
    }
    let otherwise = b.number(x, otherwise);
    b.select(condition, x, otherwise)
}

/// `scores` plus a `bias` that must not make them larger.
pub(super) fn biased(b: &mut Builder, scores: Id, bias: Id) -> Checked<Id> {
    let (sums, shape) = (b.binary(Binary::Add, scores, bias)?, b.shape(scores));
    require!(b.shape(sums) == shape, "its mask or bias does not suit its scores {shape:?}");
    Ok(sums)
}

/// The softmax over the keys.
pub(super) fn shares(b: &mut Builder, scores: Id) -> Checked<Id> {
    let shape = b.shape(scores);
    let dims = [shape[..3].iter().product(), shape[3], 1];
    b.emit(Primitive::Softmax(dims), &[scores], b.dtype(scores), &shape)
}

/// Turns the first elements of each row of `x` in pairs, by angles whose cosines and sines are
/// `[batch or 1, positions, pairs]`. A pair is two neighbours if they are `interleaved`, and
/// otherwise one element from each half.
pub(super) fn rotate(b: &mut Builder, x: Id, angles: [Id; 2], interleaved: bool) -> Checked<Id> {
    let shape = b.shape(x);
    let [batch, positions, pairs] = b.shape(angles[0])[..] else {
        return Err("its angles do not suit its input".to_owned());
    };
    require!(
        pairs > 0 && 2 * pairs <= shape[3],
        "it cannot turn {} of {} elements in pairs",
        2 * pairs,
        shape[3]
    );
    let in_pairs = |sides: usize| if interleaved { [pairs, sides] } else { [sides, pairs] };
    let (cut, side) = ([&shape[..3], &in_pairs(2)].concat(), 3 + usize::from(interleaved));
    let turned = b.slice(x, 3, 0, 2 * pairs)?;
    let own = b.reshape(turned, &cut)?;
    let partners = b.view(own, View::dense(&cut).slice(side, 1, 2, -1), &cut)?;
    let each = [&[batch, 1, positions], &in_pairs(1)[..]].concat();
    let (cosines, sines) = (b.reshape(angles[0], &each)?, b.reshape(angles[1], &each)?);
    let signs = Tensor::float(if interleaved { &[2] } else { &[2, 1] }, vec![-1.0, 1.0]);
    let signs = b.constant(signs);
    let sines = b.binary(Binary::Mul, sines, signs)?;
    let terms = [b.binary(Binary::Mul, own, cosines)?, b.binary(Binary::Mul, partners, sines)?];
    let sums = b.binary(Binary::Add, terms[0], terms[1])?;
    let parts =
        [b.reshape(sums, &b.shape(turned))?, b.slice(x, 3, 2 * pairs, shape[3] - 2 * pairs)?];
    b.concat(&parts, 3)
}

/// The rows of a node's two tables of cosines and sines at `positions`, which are `[batch, count]`.
pub(super) fn angles_at(b: &mut Builder, tables: [Id; 2], positions: Id) -> Checked<[Id; 2]> {
    let shape = b.shape(tables[0]);
    require!(
        shape.len() == 2 && b.shape(tables[1]) == shape,
        "its cosines and sines must be two matrices of one shape"
    );
    let mut rows = |table: Id| {
        let rows = b.gather(table, 0, positions);
        rows.map_err(|why| format!("its cosines and sines cover {} positions: {why}", shape[0]))
    };
    Ok([rows(tables[0])?, rows(tables[1])?])
}
