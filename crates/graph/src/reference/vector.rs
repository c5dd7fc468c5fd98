//! A single row times a matrix, which is most of the float run of a generated token.
//!
//! Each weight is used once, so memory sets the pace. Four rows of the matrix are read side by side,
//! which keeps more of its lines on their way.

use crate::{graph::MatMul, tensor::Tensor};

const STREAMS: usize = 4;
const LANES: usize = 8;

pub(super) fn multiply(shape: &MatMul, left: &Tensor, right: &Tensor, bias: &Tensor) -> Vec<f32> {
    let (left, right, mut sums) = (left.floats(), right.floats(), bias.floats().into_owned());
    if shape.transposed {
        by_dot_products(&left, &right, &mut sums);
    } else {
        by_scaled_rows(&left, &right, &mut sums);
    }
    sums
}

/// `matrix` has a row for each of `sums`.
fn by_dot_products(vector: &[f32], matrix: &[f32], sums: &mut [f32]) {
    let (depth, (whole, rest)) = (vector.len(), vector.as_chunks::<LANES>());
    // Each stream takes its own quarter of the matrix.
    let (columns, each) = (sums.len(), sums.len().div_ceil(STREAMS));
    for first in 0..each {
        let places: [usize; STREAMS] = std::array::from_fn(|stream| first + stream * each);
        let rows = places.map(|place| &matrix[place.min(columns - 1) * depth..][..depth]);
        let parts = rows.map(|row| &row.as_chunks::<LANES>().0[..whole.len()]);
        let mut partial = [[0.0_f32; LANES]; STREAMS];
        for (at, x) in whole.iter().enumerate() {
            for (partial, part) in partial.iter_mut().zip(parts) {
                *partial = std::array::from_fn(|lane| partial[lane] + x[lane] * part[at][lane]);
            }
        }
        for ((place, row), partial) in places.into_iter().zip(rows).zip(partial) {
            let last = rest.iter().zip(&row[depth - rest.len()..]).map(|(x, weight)| x * weight);
            if let Some(sum) = sums.get_mut(place) {
                *sum += partial.into_iter().chain(last).sum::<f32>();
            }
        }
    }
}

/// `matrix` has a row for each element of `vector`.
fn by_scaled_rows(vector: &[f32], matrix: &[f32], sums: &mut [f32]) {
    let (columns, each) = (sums.len(), vector.len() / STREAMS);
    let row = |index: usize| (vector[index], &matrix[index * columns..][..columns]);
    for first in 0..each {
        let [(a, first), (b, second), (c, third), (d, fourth)] =
            std::array::from_fn(|stream| row(first + stream * each));
        for (at, sum) in sums.iter_mut().enumerate() {
            *sum += (a * first[at] + b * second[at]) + (c * third[at] + d * fourth[at]);
        }
    }
    for (x, weights) in (each * STREAMS..vector.len()).map(row) {
        sums.iter_mut().zip(weights).for_each(|(sum, weight)| *sum += x * weight);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::reference::products::multiply_doubles;

    #[test]
    fn a_row_times_a_matrix_is_the_plain_sum_of_products() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let (depth, columns) = (random.usize(1..40), random.usize(1..20));
            let shape = MatMul { batch: 1, rows: 1, depth, columns, transposed: random.bool() };
            // Small whole numbers have exact sums in any order.
            let [left, right, bias] = [depth, depth * columns, columns].map(|count| {
                Tensor::float(&[count], (0..count).map(|_| random.i8(..).into()).collect())
            });
            let found = multiply(&shape, &left, &right, &bias).into_iter().map(f64::from);
            assert!(found.eq(multiply_doubles(&shape, &left, &right, &bias)), "{shape:?}");
        }
    }
}
