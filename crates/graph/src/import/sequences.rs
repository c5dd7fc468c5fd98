//! Sequences of tensors. They exist only while planning, as lists of the graph's values.

use super::{
    builder::Builder,
    call::{Call, axis, positive, sizes},
};
use crate::{
    error::{Checked, require},
    graph::Id,
    reference::positions,
    tensor::{DType, Tensor},
};

/// Copying this many entries of a list counts as one operation, which bounds their memory.
const ENTRIES_AS_WORK: usize = 32;

impl Builder {
    pub fn sequence(&mut self, tensors: Vec<Id>) -> Checked<Id> {
        require!(
            tensors.iter().all(|id| !self.sequences.contains_key(id)),
            "sequences cannot nest"
        );
        tensors.chunks(ENTRIES_AS_WORK).try_for_each(|_| self.count_work())?;
        let id = self.constant(Tensor::float(&[0], Vec::new()));
        self.sequences.insert(id, tensors);
        Ok(id)
    }

    /// One or more tensors of the same shape, side by side along a new axis.
    pub fn stack(&mut self, parts: &[Id], new_axis: i64) -> Checked<Id> {
        let mut shape = self.shape(parts[0]);
        let is_alike = |id: &Id| self.shape(*id) == shape && !self.sequences.contains_key(id);
        require!(parts.iter().all(is_alike), "it can stack only tensors of one shape");
        let axis = axis(new_axis, shape.len() + 1)?;
        shape.insert(axis, 1);
        let parts = parts.iter().map(|&part| self.reshape(part, &shape));
        let parts = parts.collect::<Checked<Vec<_>>>()?;
        self.concat(&parts, axis)
    }
}

fn tensors(b: &Builder, call: &Call) -> Checked<Vec<Id>> {
    Ok(b.sequences.get(&call.input(0)?).ok_or("its first input must be a sequence")?.clone())
}

fn position(b: &mut Builder, given: Option<Id>, default: i64) -> Checked<i64> {
    given.map_or(Ok(default), |id| Ok(b.assume_number(id, "position")? as i64))
}

pub(super) fn at(b: &mut Builder, call: &Call) -> Checked<Id> {
    let (list, at) = (tensors(b, call)?, position(b, Some(call.input(1)?), 0)?);
    Ok(list[positions(&[at], list.len())?[0]])
}

pub(super) fn insert(b: &mut Builder, call: &Call) -> Checked<Id> {
    let mut list = tensors(b, call)?;
    let end = list.len();
    let at = position(b, call.optional(2), end as i64)?;
    list.insert(if at == end as i64 { end } else { positions(&[at], end)?[0] }, call.input(1)?);
    b.sequence(list)
}

pub(super) fn erase(b: &mut Builder, call: &Call) -> Checked<Id> {
    let (mut list, at) = (tensors(b, call)?, position(b, call.optional(1), -1)?);
    list.remove(positions(&[at], list.len())?[0]);
    b.sequence(list)
}

pub(super) fn length(b: &mut Builder, call: &Call) -> Checked<Id> {
    let count = tensors(b, call)?.len();
    Ok(b.constant(Tensor::scalar(DType::I64, count as f64)))
}

pub(super) fn concat(b: &mut Builder, call: &Call) -> Checked<Id> {
    let list = tensors(b, call)?;
    let rank = b.rank(*list.first().ok_or("its sequence is empty")?);
    if call.flag("new_axis") {
        b.stack(&list, call.int("axis", 0))
    } else {
        b.concat(&list, call.axis(0, rank)?)
    }
}

pub(super) fn split(b: &mut Builder, call: &Call) -> Checked<Id> {
    let x = call.input(0)?;
    let mut shape = b.shape(x);
    let axis = call.axis(0, shape.len())?;
    let (total, given) = (shape.remove(axis), call.optional(1).map(|id| b.assume(id)).transpose()?);
    let lengths = match &given {
        Some(list) if !list.shape.is_empty() => sizes(&list.ints(), "split")?,
        each => {
            let each = positive(each.as_ref().map_or(1, |each| each.ints()[0]), "split")?;
            (0..total).step_by(each).map(|start| each.min(total - start)).collect()
        }
    };
    require!(lengths.iter().sum::<usize>() == total, "its parts {lengths:?} do not make {total}");
    let (mut list, mut start) = (Vec::new(), 0);
    for length in lengths {
        let part = b.slice(x, axis, start, length)?;
        let keeps_axis = given.is_some() || call.int("keepdims", 1) != 0;
        list.push(if keeps_axis { part } else { b.reshape(part, &shape)? });
        start += length;
    }
    b.sequence(list)
}
