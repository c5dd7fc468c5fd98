//! Carrying a gradient backwards through each primitive other than the products.

use crate::{
    graph::{Binary, Fold, Operation, Primitive, Slide},
    reference::{positions, spread},
    tensor::Tensor,
    view::{View, around},
    windows::Windows,
};

/// Adds each of `parts` to the place in a buffer of `length` that `view` names for it.
fn collected(view: &View, parts: &[f32], length: usize) -> Vec<f32> {
    let (mut sums, mut next) = (vec![0.0; length], 0);
    view.for_each(|place| {
        sums[place] += parts[next];
        next += 1;
    });
    sums
}

/// Each element's row sum, for rows along the axis of `[outer, axis, inner]`.
fn row_sums(terms: &[f32], dims: [usize; 3]) -> Vec<f32> {
    let rows = View::broadcast(&[dims[0], 1, dims[2]], &dims);
    rows.read(&collected(&rows, terms, dims[0] * dims[2]))
}

fn products(a: &[f32], b: &[f32]) -> Vec<f32> {
    a.iter().zip(b).map(|(a, b)| a * b).collect()
}

/// The gradient for an operand, given one with the shape that it was broadcast to.
pub(super) fn unspread(gradient: Vec<f32>, operand: &Tensor, shape: &[usize]) -> Vec<f32> {
    if operand.len() == gradient.len() {
        return gradient;
    }
    collected(&View::broadcast(&operand.shape, shape), &gradient, operand.len())
}

/// How a result moves with its first operand, or with its second.
fn slope(operator: Binary, a: f32, b: f32, second: bool) -> f32 {
    match (operator, second) {
        (Binary::Add, _) | (Binary::Sub | Binary::Rem, false) => 1.0,
        (Binary::Sub, true) => -1.0,
        (Binary::Mul, false) => b,
        (Binary::Mul, true) => a,
        (Binary::Div, false) => b.recip(),
        (Binary::Div, true) => -a / b / b,
        (Binary::Rem, true) => -(a / b).trunc(),
        (Binary::Pow, false) => b * libm::powf(a, b - 1.0),
        (Binary::Pow, true) => libm::powf(a, b) * libm::logf(a.abs()),
        (Binary::Min, _) => f32::from((a < b) != second),
        (Binary::Max, _) => f32::from((a > b) != second),
        (Binary::Equal | Binary::Less | Binary::And | Binary::Or | Binary::Xor, _) => 0.0,
    }
}

/// The gradient for the input at `position`, given `gradient` for the result `y`. Rounding counts
/// as changing nothing. None if the result does not move with that input.
pub(super) fn backwards(
    operation: &Operation,
    inputs: &[&Tensor],
    y: &Tensor,
    gradient: &[f32],
    position: usize,
) -> Option<Vec<f32>> {
    let (x, shape) = (inputs[position], &y.shape);
    let operand = |at: usize| spread(inputs[at].floats(), &inputs[at].shape, shape);
    let scaled = |factor: f32| gradient.iter().map(|g| g * factor).collect();
    Some(match (&operation.primitive, position) {
        (Primitive::Reshape | Primitive::Cast | Primitive::Round(_), _) => gradient.to_vec(),
        (&Primitive::Quantise { scale, .. }, _) => scaled(scale.recip()),
        (&Primitive::Dequantise { scale, .. }, _) => scaled(scale),
        (Primitive::View(view), _) => collected(view, gradient, x.len()),
        (Primitive::Place { view, .. }, _) => view.read(gradient),
        (&Primitive::Concat { axis }, _) => {
            let start = inputs[..position].iter().map(|part| part.shape[axis]).sum();
            View::dense(&around(shape, axis)).slice(1, start, x.shape[axis], 1).read(gradient)
        }
        (&Primitive::Gather([outer, length, inner]), 0) => {
            let (rows, mut sums) = (positions(&inputs[1].ints(), length).ok()?, vec![0.0; x.len()]);
            let sources =
                (0..outer).flat_map(|block| rows.iter().map(move |row| block * length + row));
            for (source, parts) in sources.zip(gradient.chunks(inner)) {
                sums[source * inner..].iter_mut().zip(parts).for_each(|(sum, part)| *sum += part);
            }
            sums
        }
        (Primitive::Scatter { .. }, 0) => gradient.to_vec(),
        (&Primitive::Scatter { inner, .. }, 2) => {
            let rows = positions(&inputs[1].ints(), y.len() / inner).ok()?;
            rows.iter().flat_map(|row| &gradient[row * inner..][..inner]).copied().collect()
        }
        (&Primitive::Binary(operator), _) => {
            let (a, b) = (operand(0), operand(1));
            let part =
                |((g, &a), &b): ((&f32, &f32), &f32)| g * slope(operator, a, b, position == 1);
            unspread(gradient.iter().zip(&*a).zip(&*b).map(part).collect(), x, shape)
        }
        (Primitive::Where, 1 | 2) => {
            let part = |(&g, &truth): (&f32, &f32)| {
                if (truth != 0.0) == (position == 1) { g } else { 0.0 }
            };
            unspread(gradient.iter().zip(&*operand(0)).map(part).collect(), x, shape)
        }
        (Primitive::Curve(curve), _) => products(gradient, &curve.slopes(&x.floats())),
        (Primitive::Affine, 0) => products(gradient, &operand(1)),
        (&Primitive::Reduce { fold, dims, factor }, _) => {
            let rows = View::broadcast(&[dims[0], 1, dims[2]], &dims);
            let mut parts = rows.read(gradient);
            for ((part, result), &x) in
                parts.iter_mut().zip(rows.read(&y.floats())).zip(&*x.floats())
            {
                *part *= if fold == Fold::Sum { factor as f32 } else { f32::from(x == result) };
            }
            parts
        }
        (Primitive::Pool { slides, .. }, 0) => pool(slides, inputs, y, gradient),
        (&Primitive::Softmax(dims), _) => {
            let y = y.floats();
            let means = row_sums(&products(gradient, &y), dims);
            (0..y.len()).map(|at| y[at] * (gradient[at] - means[at])).collect()
        }
        (&Primitive::Normalise { length, centred, epsilon }, _) => {
            let (x, y) = (x.floats(), y.floats());
            let rows = x.chunks(length).zip(y.chunks(length)).zip(gradient.chunks(length));
            rows.flat_map(|((x, y), g)| normalise(x, y, g, centred, epsilon)).collect()
        }
        _ => return None,
    })
}

/// A sum has its factors as a second input, and a maximum has none.
fn pool(slides: &[Slide], inputs: &[&Tensor], y: &Tensor, gradient: &[f32]) -> Vec<f32> {
    let (windows, y) = (Windows::new(inputs[0].len(), slides), y.floats());
    let (mut padded, mut sums) =
        (vec![f32::NAN; windows.padded_length], vec![0.0; windows.padded_length]);
    windows.interior.write(&inputs[0].floats(), &mut padded);
    let factors = inputs.get(1).map(|factors| factors.floats());
    windows.taps.for_each(|offset| {
        let mut next = 0;
        View { offset, ..windows.corners.clone() }.for_each(|place| {
            let share = match &factors {
                Some(factors) => factors[next % factors.len()],
                None => f32::from(padded[place] == y[next]),
            };
            sums[place] += share * gradient[next];
            next += 1;
        });
    });
    windows.interior.read(&sums)
}

fn normalise(x: &[f32], y: &[f32], gradient: &[f32], centred: bool, epsilon: f64) -> Vec<f32> {
    let mean = |term: &dyn Fn(usize) -> f64| (0..x.len()).map(term).sum::<f64>() / x.len() as f64;
    let centre = |row: &[f32]| if centred { mean(&|at| row[at].into()) } else { 0.0 };
    let (middle, shift) = (centre(x), centre(gradient) as f32);
    let spread = (mean(&|at| (f64::from(x[at]) - middle).powi(2)) + epsilon).sqrt() as f32;
    let along = mean(&|at| (gradient[at] * y[at]).into()) as f32;
    gradient.iter().zip(y).map(|(g, y)| (g - shift - y * along) / spread).collect()
}
