//! Operators that rearrange elements.

use super::{
    builder::Builder,
    call::{Call, axes, positive, sizes},
};
use crate::{
    error::{Checked, require},
    graph::{Id, Primitive},
    tensor::{DType, Tensor, element_count},
    view::{View, broadcast_shape},
};

pub(super) fn reshape(b: &mut Builder, call: &Call) -> Checked<Id> {
    let x = call.input(0)?;
    let (old, asked) = (b.shape(x), call.required_list(b, "shape", 1)?);
    let refusal = || format!("cannot reshape {old:?} to {asked:?}");
    let size_at = |(axis, &size): (usize, &i64)| match size {
        -1 => Some(1),
        0 if !call.flag("allowzero") => old.get(axis).copied(),
        _ => usize::try_from(size).ok(),
    };
    let shape = asked.iter().enumerate().map(size_at).collect::<Option<Vec<_>>>();
    let mut shape = shape.ok_or_else(refusal)?;
    if let Some(free) = asked.iter().position(|&size| size == -1) {
        shape[free] = b.len(x).checked_div(element_count(&shape)?).ok_or_else(refusal)?;
    }
    b.reshape(x, &shape).map_err(|_| refusal())
}

pub(super) fn flatten(b: &mut Builder, call: &Call) -> Checked<Id> {
    let x = call.input(0)?;
    let shape = b.shape(x);
    let at_end = call.int("axis", 1) == shape.len() as i64;
    let (front, back) =
        shape.split_at(if at_end { shape.len() } else { call.axis(1, shape.len())? });
    b.reshape(x, &[front.iter().product(), back.iter().product()])
}

pub(super) fn squeeze(b: &mut Builder, call: &Call) -> Checked<Id> {
    let x = call.input(0)?;
    let shape = b.shape(x);
    let chosen = call.list(b, "axes", 1)?.map(|list| axes(&list, shape.len())).transpose()?;
    let goes = |axis: &usize| chosen.as_ref().map_or(shape[*axis] == 1, |all| all.contains(axis));
    let kept: Vec<usize> = (0..shape.len()).filter(|a| !goes(a)).map(|axis| shape[axis]).collect();
    b.reshape(x, &kept)
}

pub(super) fn unsqueeze(b: &mut Builder, call: &Call) -> Checked<Id> {
    let x = call.input(0)?;
    let (mut shape, list) = (b.shape(x), call.required_list(b, "axes", 1)?);
    element_count(&vec![1; list.len()])?;
    let mut added = axes(&list, shape.len() + list.len())?;
    added.sort_unstable();
    added.into_iter().for_each(|axis| shape.insert(axis, 1));
    b.reshape(x, &shape)
}

pub(super) fn dropout(b: &mut Builder, call: &Call) -> Checked<Vec<Id>> {
    let x = call.input(0)?;
    let mut is_nonzero = |index: usize, default: bool| match call.optional(index) {
        Some(id) => b.known(id, "mode").map(|tensor| tensor.only() != Some(0.0)),
        None => Ok(default),
    };
    let drops = is_nonzero(2, false)? && is_nonzero(1, true)?;
    require!(!drops, "it is in training mode, and only inference is supported");
    let mask = call.wants_output(1).then(|| b.filled(DType::Bool, &b.shape(x), 1.0)).transpose()?;
    Ok([x].into_iter().chain(mask).collect())
}

pub(super) fn transpose(b: &mut Builder, call: &Call) -> Checked<Id> {
    let x = call.input(0)?;
    let rank = b.rank(x);
    let order = match call.attribute("perm") {
        Some(order) => axes(&order.ints, rank)?,
        None => (0..rank).rev().collect(),
    };
    require!(order.len() == rank, "its `perm` has {} axes, and its input {rank}", order.len());
    b.transpose(x, &order)
}

pub(super) fn concat(b: &mut Builder, call: &Call) -> Checked<Id> {
    let parts = call.all_inputs()?;
    b.concat(&parts, call.axis(1, b.rank(parts[0]))?)
}

pub(super) fn gather(b: &mut Builder, call: &Call) -> Checked<Id> {
    let x = call.input(0)?;
    super::packed::gather(b, x, call.axis(0, b.rank(x))?, call.input(1)?)
}

pub(super) fn expand(b: &mut Builder, call: &Call) -> Checked<Id> {
    let x = call.input(0)?;
    let asked = sizes(&call.required_list(b, "shape", 1)?, "shape")?;
    let shape = broadcast_shape(&b.shape(x), &asked).unwrap_or(asked);
    b.expand(x, &shape)
}

pub(super) fn tile(b: &mut Builder, call: &Call) -> Checked<Id> {
    let x = call.input(0)?;
    let (old, repeats) = (b.shape(x), sizes(&call.required_list(b, "repeats", 1)?, "repeats")?);
    require!(repeats.len() == old.len(), "its repeats {repeats:?} do not suit the shape {old:?}");
    let once: Vec<usize> = old.iter().flat_map(|&size| [1, size]).collect();
    let all: Vec<usize> = old.iter().zip(&repeats).flat_map(|(&size, &n)| [n, size]).collect();
    let shape: Vec<usize> = old.iter().zip(&repeats).map(|(size, n)| size * n).collect();
    b.view(x, View::broadcast(&once, &all), &shape)
}

fn take(b: &mut Builder, x: Id, view: View) -> Checked<Id> {
    let shape = view.dims.clone();
    b.view(x, view, &shape)
}

/// The axes that a list applies to: those given, or else the first `count`.
fn chosen_axes(given: Option<Vec<i64>>, count: usize, rank: usize) -> Checked<Vec<usize>> {
    let chosen = axes(&given.unwrap_or_else(|| (0..count as i64).collect()), rank)?;
    require!(chosen.len() == count, "it has {} axes for {count} entries", chosen.len());
    Ok(chosen)
}

pub(super) fn slice(b: &mut Builder, call: &Call) -> Checked<Id> {
    let x = call.input(0)?;
    let (starts, ends) = (call.required_list(b, "starts", 1)?, call.required_list(b, "ends", 2)?);
    let chosen = chosen_axes(call.list(b, "axes", 3)?, starts.len(), b.rank(x))?;
    let steps = call.list(b, "steps", 4)?.unwrap_or_else(|| vec![1; starts.len()]);
    require!(
        ends.len() == starts.len() && steps.len() == starts.len() && !steps.contains(&0),
        "its starts {starts:?}, ends {ends:?} and steps {steps:?} do not go together"
    );
    let mut view = View::dense(&b.shape(x));
    for (entry, axis) in chosen.into_iter().enumerate() {
        let (size, step) = (view.dims[axis] as i64, steps[entry]);
        let within = |index: i64, low: i64, high: i64| {
            (if index < 0 { index + size } else { index }).max(low).min(high)
        };
        let last = if step > 0 { size } else { size - 1 };
        let start = within(starts[entry], 0, last);
        let end = within(ends[entry], if step > 0 { 0 } else { -1 }, last);
        let count = (((end - start) * step.signum()).max(0) as u64).div_ceil(step.unsigned_abs());
        view = view.slice(axis, start as usize, count as usize, step as isize);
    }
    take(b, x, view)
}

pub(super) fn split(b: &mut Builder, call: &Call) -> Checked<Vec<Id>> {
    let x = call.input(0)?;
    let (shape, parts) = (b.shape(x), call.node.outputs.len().max(1));
    let axis = call.axis(0, shape.len())?;
    let (total, each) = (shape[axis], shape[axis].div_ceil(parts));
    let lengths = match call.list(b, "split", 1)? {
        Some(list) => sizes(&list, "split")?,
        None => (0..parts).map(|part| total.saturating_sub(part * each).min(each)).collect(),
    };
    require!(lengths.iter().sum::<usize>() == total, "its parts {lengths:?} do not make {total}");
    let mut start = 0;
    let cut = |length: usize| {
        start += length;
        take(b, x, View::dense(&shape).slice(axis, start - length, length, 1))
    };
    lengths.into_iter().map(cut).collect()
}

fn picture_shape(b: &Builder, x: Id) -> Checked<[usize; 4]> {
    b.shape(x).try_into().map_err(|shape| format!("its input {shape:?} must have 4 axes"))
}

pub(super) fn depth_to_space(b: &mut Builder, call: &Call) -> Checked<Id> {
    let x = call.input(0)?;
    let [batch, channels, rows, columns] = picture_shape(b, x)?;
    let block = positive(call.int("blocksize", 0), "blocksize")?;
    let depth = channels / (block * block);
    require!(depth > 0 && depth * block * block == channels, "{block}x{block} blocks do not fit");
    let view = match call.text("mode", "DCR") {
        "CRD" => {
            View::dense(&[batch, depth, block, block, rows, columns]).permute(&[0, 1, 4, 2, 5, 3])
        }
        _ => View::dense(&[batch, block, block, depth, rows, columns]).permute(&[0, 3, 4, 1, 5, 2]),
    };
    b.view(x, view, &[batch, depth, rows * block, columns * block])
}

pub(super) fn space_to_depth(b: &mut Builder, call: &Call) -> Checked<Id> {
    let x = call.input(0)?;
    let [batch, channels, rows, columns] = picture_shape(b, x)?;
    let block = positive(call.int("blocksize", 0), "blocksize")?;
    let fits = |size: usize| size > 0 && size.is_multiple_of(block);
    require!(fits(rows) && fits(columns), "{block}x{block} blocks do not fit");
    let (rows, columns) = (rows / block, columns / block);
    let blocks = View::dense(&[batch, channels, rows, block, columns, block]);
    let by_channel = call.text("mode", "DCR") == "CRD";
    b.view(
        x,
        blocks.permute(if by_channel { &[0, 1, 3, 5, 2, 4] } else { &[0, 3, 5, 1, 2, 4] }),
        &[batch, channels * block * block, rows, columns],
    )
}

pub(super) fn pad(b: &mut Builder, call: &Call) -> Checked<Id> {
    let x = call.input(0)?;
    let list = call.required_list(b, "pads", 1)?;
    require!(list.len().is_multiple_of(2), "its pads {list:?} are not in pairs");
    sizes(&list.iter().map(|pad| pad.saturating_abs()).collect::<Vec<_>>(), "padding")?;
    let mut margins = vec![[0, 0]; b.rank(x)];
    let count = list.len() / 2;
    for (entry, axis) in (0..).zip(chosen_axes(call.list(b, "axes", 3)?, count, b.rank(x))?) {
        margins[axis] = [list[entry], list[entry + count]];
    }
    let source: fn(i64, i64) -> i64 = match call.text("mode", "constant") {
        "edge" => |index, size| index.clamp(0, size - 1),
        "wrap" => i64::rem_euclid,
        "reflect" => |index, size| {
            let period = (2 * size - 2).max(1);
            index.rem_euclid(period).min((-index).rem_euclid(period))
        },
        "constant" => {
            let given = call.optional(2).map(|id| b.assume(id)).transpose()?;
            let given = given.filter(|fill| fill.len() == 1);
            let fill = given.as_ref().and_then(Tensor::only).unwrap_or(call.float("value", 0.0));
            let padded = surround(b, x, &margins, fill)?;
            // A float would round an integer of over 53 bits.
            let is_rounded = |own: &Tensor| !own.dtype.is_float() && own.ints()[0] != fill as i64;
            let Some(given) = given.filter(is_rounded) else { return Ok(padded) };
            let (whole, inside) =
                (b.constant(given.reshaped(&[])), b.filled(DType::Bool, &b.shape(x), 1.0)?);
            let inside = surround(b, inside, &margins, 0.0)?;
            return b.select(inside, padded, whole);
        }
        other => return Err(format!("its mode `{other}` is unknown")),
    };
    let mut result = x;
    for (axis, (size, [before, after])) in b.shape(x).into_iter().zip(margins).enumerate() {
        if [before, after] != [0, 0] {
            // Negative margins crop first, and the padding comes from what is left.
            let (first, kept) = ((-before).max(0), size as i64 + before.min(0) + after.min(0));
            let places = -before.max(0)..kept + after.max(0);
            require!(
                kept > 0 || kept == 0 && places.is_empty(),
                "an empty axis cannot be padded from its own elements"
            );
            let sources = places.map(|index| first + source(index, kept)).collect();
            result = b.pick(result, axis, sources)?;
        }
    }
    Ok(result)
}

/// Adds margins of `fill` before and after each axis. A negative margin crops.
pub(super) fn surround(b: &mut Builder, x: Id, margins: &[[i64; 2]], fill: f64) -> Checked<Id> {
    let mut kept = View::dense(&b.shape(x));
    let mut shape = Vec::new();
    for (axis, margin) in margins.iter().enumerate() {
        let [cut_before, cut_after] = margin.map(|margin| (-margin).max(0) as usize);
        let size = usize::try_from(kept.dims[axis] as i64 + margin[0] + margin[1]);
        shape.push(size.map_err(|_| format!("its padding crops more than all of axis {axis}"))?);
        let left = kept.dims[axis].saturating_sub(cut_before + cut_after);
        kept = kept.slice(axis, cut_before, left, 1);
    }
    element_count(&shape)?;
    if kept.len() == 0 {
        return b.filled(b.dtype(x), &shape, fill);
    }
    let mut view = View::dense(&shape);
    for (axis, margin) in margins.iter().enumerate() {
        view = view.slice(axis, margin[0].max(0) as usize, kept.dims[axis], 1);
    }
    let x = take(b, x, kept)?;
    if view.dims == shape {
        return Ok(x);
    }
    b.emit(Primitive::Place { view, fill }, &[x], b.dtype(x), &shape)
}
