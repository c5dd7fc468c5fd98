//! `Einsum`, as views, sums and matrix products.

use super::{builder::Builder, call::Call, matrices::product};
use crate::{
    error::{Checked, require},
    graph::{Fold, Id},
    view::View,
};

/// A letter, or below 32 an axis of the ellipsis, counted from its end.
type Label = u8;

/// A tensor with a label for each axis.
type Labelled = (Id, Vec<Label>);

/// The labels of `term`, whose ellipsis stands for `dots` axes.
fn labels(term: &str, dots: usize) -> Checked<Vec<Label>> {
    let (before, dots, after) = term.split_once("...").map_or((term, 0, ""), |(a, b)| (a, dots, b));
    require!(
        before.bytes().chain(after.bytes()).all(|own| own.is_ascii_alphabetic()),
        "its term `{term}` is not valid"
    );
    Ok(before.bytes().chain((0..dots as Label).rev()).chain(after.bytes()).collect())
}

/// `x` with the axes `order`. A label that it repeats gives a diagonal, and one that it lacks, an
/// axis of size 1.
fn arranged(b: &mut Builder, (x, own): &Labelled, order: &[Label]) -> Checked<Id> {
    let (dense, mut view) = (View::dense(&b.shape(*x)), View::dense(&vec![1; order.len()]));
    for (place, label) in order.iter().enumerate() {
        let axes: Vec<usize> = (0..own.len()).filter(|&axis| own[axis] == *label).collect();
        view.dims[place] = axes.iter().map(|&axis| dense.dims[axis]).min().unwrap_or(1);
        view.strides[place] = axes.iter().map(|&axis| dense.strides[axis]).sum();
    }
    b.view(*x, view.clone(), &view.dims)
}

fn distinct(labels: impl Iterator<Item = Label>) -> Vec<Label> {
    let mut labels: Vec<Label> = labels.collect();
    labels.sort_unstable();
    labels.dedup();
    labels
}

/// `x` summed over the labels that are not among `kept`, and with the axes `kept`.
fn summed(b: &mut Builder, x: &Labelled, kept: &[Label]) -> Checked<Id> {
    let order = [kept, &distinct(x.1.iter().copied().filter(|own| !kept.contains(own)))].concat();
    let all = arranged(b, x, &order)?;
    let sums = b.reduce(Fold::Sum, all, &(kept.len()..order.len()).collect::<Vec<_>>(), false)?;
    b.reshape(sums, &b.shape(sums)[..kept.len()])
}

/// The product of two operands, summed over the labels that are not `needed`.
fn contract(
    b: &mut Builder,
    left: &Labelled,
    right: &Labelled,
    needed: &[Label],
) -> Checked<Labelled> {
    let all = distinct(left.1.iter().chain(&right.1).copied());
    let those = |roles: [bool; 3]| -> Vec<Label> {
        let own = |label: &Label| [&left.1[..], &right.1, needed].map(|list| list.contains(label));
        all.iter().copied().filter(|label| own(label) == roles).collect()
    };
    let (stack, depth) = (those([true; 3]), those([true, true, false]));
    let (rows, columns) = (those([true, false, true]), those([false, true, true]));
    let mut matrix = |x: &Labelled, own: &[Label]| -> Checked<(Id, Vec<usize>)> {
        let x = summed(b, x, &[&stack, own, &depth].concat())?;
        let shape = b.shape(x);
        let (outer, rest) = shape.split_at(stack.len());
        let (own, inner) = rest.split_at(own.len());
        Ok((
            b.reshape(x, &[outer, &[own.iter().product(), inner.iter().product()]].concat())?,
            own.to_vec(),
        ))
    };
    let ((left, row_sizes), (right, column_sizes)) =
        (matrix(left, &rows)?, matrix(right, &columns)?);
    let result = product(b, left, right, true, b.dtype(left))?;
    let shape = [&b.shape(result)[..stack.len()], &row_sizes, &column_sizes].concat();
    Ok((b.reshape(result, &shape)?, [stack, rows, columns].concat()))
}

pub(super) fn einsum(b: &mut Builder, call: &Call) -> Checked<Id> {
    let (equation, inputs) = (call.required("equation")?.text.replace(' ', ""), call.all_inputs()?);
    let (terms, result) =
        equation.split_once("->").map_or((&equation[..], None), |(a, b)| (a, Some(b)));
    require!(
        terms.split(',').count() == inputs.len(),
        "its equation `{equation}` does not suit its inputs"
    );
    let (mut operands, mut most_dots) = (Vec::new(), 0);
    for (term, x) in terms.split(',').zip(inputs) {
        let dots = b.rank(x).saturating_sub(labels(term, 0)?.len());
        let own = labels(term, dots)?;
        require!(own.len() == b.rank(x), "its term `{term}` does not suit {:?}", b.shape(x));
        operands.push((x, own));
        most_dots = most_dots.max(dots);
    }
    let used: Vec<Label> = operands.iter().flat_map(|(_, own)| own.clone()).collect();
    let is_single = |label: &Label| {
        label.is_ascii_alphabetic() && used.iter().filter(|own| *own == label).count() == 1
    };
    let result = match result {
        Some(term) => labels(term, most_dots)?,
        None => {
            [labels("...", most_dots)?, distinct(used.iter().copied().filter(is_single))].concat()
        }
    };
    let is_sound = result.iter().all(|own| used.contains(own))
        && distinct(result.iter().copied()).len() == result.len();
    require!(is_sound, "the result of its equation `{equation}` is not valid");
    let mut so_far = operands[0].clone();
    for (index, next) in operands.iter().enumerate().skip(1) {
        let later = operands[index + 1..].iter().flat_map(|(_, own)| own);
        so_far = contract(b, &so_far, next, &later.chain(&result).copied().collect::<Vec<_>>())?;
    }
    summed(b, &so_far, &result)
}
