//! Operators that read or write elements by index.

use super::{builder::Builder, call::Call, reductions::running};
use crate::{
    error::{Checked, require},
    graph::{Binary, Fold, Id, Primitive},
    reference::positions,
    tensor::{DType, Tensor, element_count},
    view::View,
};

impl Builder {
    /// The integers from 0 along `axis` of a tensor of that rank.
    pub fn count_along(&mut self, length: usize, axis: usize, rank: usize) -> Id {
        let mut shape = vec![1; rank];
        shape[axis] = length;
        self.constant(Tensor::integer(DType::I64, &shape, (0..length as i64).collect()))
    }

    /// `indices` along an axis of that length, checked and counted from its start.
    pub fn position(&mut self, indices: Id, length: usize) -> Checked<Id> {
        require!(!self.dtype(indices).is_float(), "its indices must be integers");
        self.emit(Primitive::Position(length), &[indices], DType::I64, &self.shape(indices))
    }

    /// The elements of `x` at `indices` along `axis`, and at their own place along the others.
    pub fn gather_elements(&mut self, x: Id, axis: usize, indices: Id) -> Checked<Id> {
        let (places, flat) =
            (element_places(self, x, axis, indices)?, self.reshape(x, &[self.len(x)])?);
        self.gather(flat, 0, places)
    }

    /// `rows` of the matrix `x` replaced by those of `updates`, or combined with them.
    fn scatter(&mut self, x: Id, rows: Id, updates: Id, combine: Option<Binary>) -> Checked<Id> {
        self.same_kind(x, updates)?;
        let (shape, count) = (self.shape(x), self.len(rows));
        let updates = self.reshape(updates, &[count, shape[1]])?;
        if count == 0 {
            return Ok(x);
        }
        // Fixed places need no control program: the result picks its rows from both tensors.
        if let Some(fixed) = self.graph.constant(rows).filter(|_| combine.is_none()) {
            let mut sources: Vec<i64> = (0..shape[0] as i64).collect();
            for (update, row) in positions(&fixed.ints(), shape[0])?.into_iter().enumerate() {
                sources[row] = (shape[0] + update) as i64;
            }
            let both = self.concat(&[x, updates], 0)?;
            return self.pick(both, 0, sources);
        }
        self.emit(
            Primitive::Scatter { inner: shape[1], combine },
            &[x, rows, updates],
            self.dtype(x),
            &shape,
        )
    }

    /// The positions of the true elements of `truths`, in order. Their number is assumed.
    pub fn true_positions(&mut self, truths: Id) -> Checked<Id> {
        let length = self.len(truths);
        let truths = self.reshape(truths, &[length])?;
        let ones = self.cast(truths, DType::I64)?;
        let total = self.reduce(Fold::Sum, ones, &[0], false)?;
        let count = self.assume_number(total, "count")? as usize;
        // Each goes to its rank among the true ones, and the false ones to a place after those.
        let ranks = running(self, ones, 0, 1)?;
        let (ranks, spare) = (self.with(Binary::Sub, ranks, 1.0)?, self.number(ones, count as f64));
        let places = self.select(truths, ranks, spare)?;
        let (empty, own) =
            (self.filled(DType::I64, &[count + 1, 1], 0.0)?, self.count_along(length, 0, 1));
        let filled = self.scatter(empty, places, own, None)?;
        self.view(filled, View::dense(&[count]), &[count])
    }
}

/// For each of `indices`, the place in `x` of the element that it names along `axis`.
fn element_places(b: &mut Builder, x: Id, axis: usize, indices: Id) -> Checked<Id> {
    let (shape, own) = (b.shape(x), b.shape(indices));
    let fits =
        own.len() == shape.len() && (0..own.len()).all(|at| at == axis || own[at] <= shape[at]);
    require!(fits, "its indices {own:?} do not suit its data {shape:?}");
    let mut others = View { dims: own.clone(), ..View::dense(&shape) };
    let stride = std::mem::take(&mut others.strides[axis]);
    let mut starts = Vec::new();
    others.for_each(|start| starts.push(start as i64));
    let (starts, along) =
        (b.constant(Tensor::integer(DType::I64, &own, starts)), b.position(indices, shape[axis])?);
    let offsets = b.with(Binary::Mul, along, stride as f64)?;
    b.binary(Binary::Add, starts, offsets)
}

/// `x` as a matrix, the rows that tuples of `indices` name, and the shape of those rows together.
fn tuple_rows(b: &mut Builder, x: Id, indices: Id, batch: usize) -> Checked<(Id, Id, Vec<usize>)> {
    let (shape, own) = (b.shape(x), b.shape(indices));
    let misfit = || format!("its indices {own:?} do not suit its data {shape:?}");
    let (&depth, outer) = own.split_last().ok_or_else(misfit)?;
    let is_fit =
        batch <= outer.len() && batch + depth <= shape.len() && shape[..batch] == own[..batch];
    require!(is_fit, "{}", misfit());
    let (batches, tuples) = (element_count(&shape[..batch])?, element_count(&outer[batch..])?);
    let indices = b.reshape(indices, &[batches, tuples, depth])?;
    let mut rows = b.count_along(batches, 0, 3);
    for (entry, &length) in shape[batch..batch + depth].iter().enumerate() {
        let index = b.slice(indices, 2, entry, 1)?;
        let (index, earlier) =
            (b.position(index, length)?, b.with(Binary::Mul, rows, length as f64)?);
        rows = b.binary(Binary::Add, earlier, index)?;
    }
    let (named, rest) = shape.split_at(batch + depth);
    let matrix = b.reshape(x, &[named.iter().product(), rest.iter().product()])?;
    Ok((matrix, b.expand(rows, &[batches, tuples, 1])?, [outer, rest].concat()))
}

pub(super) fn gather_elements(b: &mut Builder, call: &Call) -> Checked<Id> {
    let x = call.input(0)?;
    b.gather_elements(x, call.axis(0, b.rank(x))?, call.input(1)?)
}

pub(super) fn gather_nd(b: &mut Builder, call: &Call) -> Checked<Id> {
    let batch = super::call::sizes(&[call.int("batch_dims", 0)], "`batch_dims`")?[0];
    let (matrix, rows, shape) = tuple_rows(b, call.input(0)?, call.input(1)?, batch)?;
    let picked = b.gather(matrix, 0, rows)?;
    b.reshape(picked, &shape)
}

/// The node's updates, put into `rows` of the matrix `x` by the node's reduction.
fn update_rows(b: &mut Builder, call: &Call, x: Id, rows: Id) -> Checked<Id> {
    let combine = match call.text("reduction", "none") {
        "none" => None,
        "add" => Some(Binary::Add),
        "mul" => Some(Binary::Mul),
        "max" => Some(Binary::Max),
        "min" => Some(Binary::Min),
        "mean" => return average_rows(b, x, rows, call.input(2)?),
        other => return Err(format!("its reduction `{other}` is unknown")),
    };
    b.scatter(x, rows, call.input(2)?, combine)
}

/// The mean of each row and its updates. Integers are rounded down.
fn average_rows(b: &mut Builder, x: Id, rows: Id, updates: Id) -> Checked<Id> {
    let dtype = b.dtype(x);
    let wide = if dtype.is_float() { dtype } else { DType::I64 };
    let (x, updates) = (b.cast(x, wide)?, b.cast(updates, wide)?);
    let mut sums = b.scatter(x, rows, updates, Some(Binary::Add))?;
    let (own, more) = (
        b.filled(DType::I64, &[b.shape(x)[0], 1], 1.0)?,
        b.filled(DType::I64, &[b.len(rows)], 1.0)?,
    );
    let counts = b.scatter(own, rows, more, Some(Binary::Add))?;
    let counts = b.cast(counts, wide)?;
    if !dtype.is_float() {
        let (is_negative, spare) =
            (b.with(Binary::Less, sums, 0.0)?, b.with(Binary::Sub, counts, 1.0)?);
        let lowered = b.binary(Binary::Sub, sums, spare)?;
        sums = b.select(is_negative, lowered, sums)?;
    }
    let means = b.binary(Binary::Div, sums, counts)?;
    b.cast(means, dtype)
}

pub(super) fn scatter_elements(b: &mut Builder, call: &Call) -> Checked<Id> {
    let x = call.input(0)?;
    let places = element_places(b, x, call.axis(0, b.rank(x))?, call.input(1)?)?;
    let column = b.reshape(x, &[b.len(x), 1])?;
    let scattered = update_rows(b, call, column, places)?;
    b.reshape(scattered, &b.shape(x))
}

pub(super) fn scatter_nd(b: &mut Builder, call: &Call) -> Checked<Id> {
    let x = call.input(0)?;
    let (matrix, rows, _) = tuple_rows(b, x, call.input(1)?, 0)?;
    let scattered = update_rows(b, call, matrix, rows)?;
    b.reshape(scattered, &b.shape(x))
}

pub(super) fn non_zero(b: &mut Builder, call: &Call) -> Checked<Id> {
    let shape = b.shape(call.input(0)?);
    let truths = b.cast(call.input(0)?, DType::Bool)?;
    let places = b.true_positions(truths)?;
    let mut rest = b.reshape(places, &[1, b.len(places)])?;
    let mut coordinates = Vec::new();
    for &length in shape.iter().skip(1).rev() {
        let outer = b.with(Binary::Div, rest, length as f64)?;
        let start = b.with(Binary::Mul, outer, length as f64)?;
        coordinates.insert(0, b.binary(Binary::Sub, rest, start)?);
        rest = outer;
    }
    coordinates.insert(0, rest);
    b.concat(&coordinates, 0)
}

pub(super) fn compress(b: &mut Builder, call: &Call) -> Checked<Id> {
    let mut x = call.input(0)?;
    if call.attribute("axis").is_none() {
        x = b.reshape(x, &[b.len(x)])?;
    }
    let kept = b.true_positions(call.input(1)?)?;
    b.gather(x, call.axis(0, b.rank(x))?, kept)
}

pub(super) fn one_hot(b: &mut Builder, call: &Call) -> Checked<Id> {
    let (indices, values) = (b.cast(call.input(0)?, DType::I64)?, call.input(2)?);
    let depth = super::call::positive(b.assume_number(call.input(1)?, "depth")? as i64, "depth")?;
    require!(b.shape(values) == [2], "its values must be a pair");
    let mut shape = b.shape(indices);
    let axis = call.axis(-1, shape.len() + 1)?;
    shape.insert(axis, 1);
    let (indices, classes) = (b.reshape(indices, &shape)?, b.count_along(depth, axis, shape.len()));
    let from_end = b.with(Binary::Sub, classes, depth as f64)?;
    let matches =
        [b.binary(Binary::Equal, indices, classes)?, b.binary(Binary::Equal, indices, from_end)?];
    let is_hot = b.binary(Binary::Max, matches[0], matches[1])?;
    let (off, on) = (b.slice(values, 0, 0, 1)?, b.slice(values, 0, 1, 1)?);
    b.select(is_hot, on, off)
}

/// For each element of a matrix with the last two sizes of `x`, its column less its row.
fn diagonals(b: &mut Builder, x: Id) -> Checked<Id> {
    let [.., rows, columns] = b.shape(x)[..] else {
        return Err("its input must be a matrix".to_owned());
    };
    let (rows, columns) = (b.count_along(rows, 0, 2), b.count_along(columns, 1, 2));
    b.binary(Binary::Sub, columns, rows)
}

pub(super) fn trilu(b: &mut Builder, call: &Call) -> Checked<Id> {
    let x = call.input(0)?;
    let (diagonals, zero) = (diagonals(b, x)?, b.number(x, 0.0));
    let last = call.optional(1).unwrap_or_else(|| b.number(diagonals, 0.0));
    let goes = match call.int("upper", 1) {
        0 => b.binary(Binary::Less, last, diagonals)?,
        _ => b.binary(Binary::Less, diagonals, last)?,
    };
    b.select(goes, zero, x)
}

pub(super) fn eye_like(b: &mut Builder, call: &Call) -> Checked<Id> {
    let diagonals = diagonals(b, call.input(0)?)?;
    let ones = b.with(Binary::Equal, diagonals, call.int("k", 0) as f64)?;
    b.cast(ones, call.dtype(b.dtype(call.input(0)?))?)
}
