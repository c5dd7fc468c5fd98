//! Matrix products.

use super::{builder::Builder, call::Call};
use crate::{
    error::{Checked, require},
    graph::{Binary, Fold, Id, MatMul, Primitive},
    onnx::READS_TRANSPOSED,
    tensor::{DType, Tensor, element_count},
    view::{View, broadcast_shape},
};

pub(super) fn matmul(b: &mut Builder, call: &Call) -> Checked<Id> {
    let (left, right) = (call.input(0)?, call.input(1)?);
    b.same_kind(left, right)?;
    product(b, left, right, call.flag(READS_TRANSPOSED), b.dtype(left))
}

/// NumPy's `matmul`, with a result of type `dtype`. If `transposed`, the last two axes of `right`
/// are read the other way round.
pub(super) fn product(
    b: &mut Builder,
    mut left: Id,
    mut right: Id,
    transposed: bool,
    dtype: DType,
) -> Checked<Id> {
    let (left_shape, right_shape) = (b.shape(left), b.shape(right));
    let refusal = || format!("cannot multiply {left_shape:?} by {right_shape:?}");
    let (left_stack, rows, depth) = match left_shape[..] {
        [] => return Err(refusal()),
        [depth] => (&[][..], None, depth),
        [ref stack @ .., rows, depth] => (stack, Some(rows), depth),
    };
    let (right_stack, right_depth, columns) = match right_shape[..] {
        [] => return Err(refusal()),
        [depth] => (&[][..], depth, None),
        [ref stack @ .., columns, depth] if transposed => (stack, depth, Some(columns)),
        [ref stack @ .., depth, columns] => (stack, depth, Some(columns)),
    };
    let stack = broadcast_shape(left_stack, right_stack).filter(|_| depth == right_depth);
    let stack = stack.ok_or_else(refusal)?;
    let shape: Vec<usize> = stack.iter().copied().chain(rows).chain(columns).collect();
    element_count(&shape)?;
    let (mut batch, mut rows, columns) =
        (stack.iter().product(), rows.unwrap_or(1), columns.unwrap_or(1));
    // Only a right operand stays packed, so packed weights on the left change sides.
    let is_packed = b.graph.constant(left).is_some_and(Tensor::is_packed);
    if is_packed && left_shape.len() == 2 && b.graph.constant(right).is_none() {
        let turned = if transposed { right } else { swap_last_axes(b, right)? };
        let result = product(b, turned, left, true, dtype)?;
        return swap_last_axes(b, result);
    }
    if right_stack.iter().all(|&size| size == 1) {
        (batch, rows) = (1, batch * rows);
    } else {
        left = b.expand(left, &[&stack[..], &[rows, depth]].concat())?;
        right = b.expand(right, &[&stack[..], &right_shape[right_stack.len()..]].concat())?;
    }
    if depth == 0 {
        return b.filled(dtype, &shape, 0.0);
    }
    // The MAC units would round integers of over 16 bits, so the ALUs multiply them.
    if !b.dtype(left).is_float() {
        let left = b.reshape(left, &[batch, rows, depth, 1])?;
        let own = if transposed {
            View::dense(&[batch, columns, depth]).permute(&[0, 2, 1])
        } else {
            View::dense(&[batch, depth, columns])
        };
        let right = b.view(right, own, &[batch, 1, depth, columns])?;
        let terms = b.binary(Binary::Mul, left, right)?;
        let sums = b.reduce(Fold::Sum, terms, &[2], false)?;
        return b.reshape(sums, &shape);
    }
    let bias = b.constant(Tensor::float(&[columns], vec![0.0; columns]));
    let sizes = MatMul { batch, rows, depth, columns, transposed };
    if batch == 1 {
        right = b.packed_in_lines(right, sizes.column_lines())?;
    }
    b.emit(Primitive::MatMul(sizes), &[left, right, bias], dtype, &shape)
}

/// A vector stays as it is.
fn swap_last_axes(b: &mut Builder, x: Id) -> Checked<Id> {
    match b.rank(x) {
        rank @ 2.. => b.transpose(x, &Vec::from_iter((0..rank - 2).chain([rank - 1, rank - 2]))),
        _ => Ok(x),
    }
}

pub(super) fn gemm(b: &mut Builder, call: &Call) -> Checked<Id> {
    let (mut left, right) = (call.input(0)?, call.input(1)?);
    b.same_kind(left, right)?;
    let rank = b.rank(left);
    let is_fit = b.rank(right) == 2 && (rank == 2 || call.opset >= 29);
    require!(is_fit, "its first two inputs must be matrices");
    if call.flag("transA") {
        left = swap_last_axes(b, left)?;
    }
    let product = product(b, left, right, call.flag("transB"), b.dtype(left))?;
    let times = |b: &mut Builder, x: Id, name: &str| match call.float(name, 1.0) {
        1.0 => Ok(x),
        factor => b.with(Binary::Mul, x, factor),
    };
    let product = times(b, product, "alpha")?;
    let Some(addend) = call.optional(2).filter(|_| call.float("beta", 1.0) != 0.0) else {
        return Ok(product);
    };
    let addend = times(b, addend, "beta")?;
    b.binary(Binary::Add, product, addend)
}
