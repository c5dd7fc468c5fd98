//! Telling a matrix that is nearly singular from one that cannot be told from singular.
//!
//! Residuals in doubled precision can solve a system whose condition number is near 2⁵³, but they
//! solve it as it is stored. The matrix with rows (0.1, 0.3) and (0.3, 0.9) is singular, yet its
//! rounded entries have an inverse, and the digits of that are rounding errors. So the smallest
//! eigenvalue must also stand well above what the uncertainty of the entries contributes to it.

use super::{condition::pseudo_random, machine::Machine};
use crate::{
    Error, ScaledMatrix,
    scaled::{exponent, times_power_of_two},
    vector_unit::normalise,
};

/// Steps of inverse iteration towards the smallest eigenvalue's vector.
const SOLVES: usize = 4;
/// The eigenvalue must be this many standard deviations of one rounding of each entry, at least and
/// at most. The least leaves about a digit. Between the two the margin grows with the order, since
/// the entries of a large matrix tend to be long sums, which were rounded many times.
const ROUNDING_MARGINS: (f64, f64) = (16.0, 128.0);
/// The same for the differences between the triangles, which show all the roundings there were.
const ASYMMETRY_MARGIN: f64 = 4.0;

/// Whether the smallest eigenvalue is clearly positive, for entries of a type with this machine
/// `epsilon`. With `judge_factor`, the factor must also
/// have it to within a half, since corrections along its vector would not converge otherwise.
pub fn is_clearly_definite(
    machine: &mut Machine,
    epsilon: f64,
    judge_factor: bool,
) -> Result<bool, Error> {
    let n = machine.order();
    let mut vector: Vec<f64> = (2 * n..3 * n).map(pseudo_random).collect();
    let mut of_factor = f64::NAN;
    for _ in 0..SOLVES {
        normalise(machine.vectors(), &mut vector)?;
        let before = vector.clone();
        machine.solve(&mut vector)?;
        let unit = machine.vectors();
        of_factor = unit.dot(&before, &vector)? / unit.dot(&vector, &vector)?;
    }
    normalise(machine.vectors(), &mut vector)?;
    let mut negated_image = vec![0.0; n];
    machine.doubled_residual(&vector, &vec![0.0; n], &mut negated_image)?;
    let length_squared = machine.vectors().dot(&vector, &vector)?;
    let eigenvalue = -machine.vectors().dot(&vector, &negated_image)? / length_squared;

    let a = machine.matrix();
    let (mut rounding, mut asymmetry) = (0.0, 0.0);
    for (row, column) in lower_triangle(n) {
        let weight = vector[row] * vector[column] / length_squared;
        let weight = if row == column { weight } else { 2.0 * weight };
        rounding += (weight * last_place(a, row, column, epsilon)).powi(2) / 12.0;
        asymmetry += (weight * gap(a, row, column)).powi(2);
    }
    machine.charge_vector_work(n * n, 4)?;
    let margin = (1.5 * n as f64).clamp(ROUNDING_MARGINS.0, ROUNDING_MARGINS.1);
    let noise = (margin * rounding.sqrt()).max(ASYMMETRY_MARGIN * asymmetry.sqrt());
    // Written so that NaN fails.
    Ok(eigenvalue > noise && (!judge_factor || (eigenvalue / of_factor - 1.0).abs() <= 0.5))
}

/// Whether the triangles differ by enough that the choice between them could decide the solution.
pub fn asymmetry_may_matter(a: &ScaledMatrix, condition: f64) -> bool {
    let matters = |gap: f64| gap * condition >= 0.01;
    matters(a.symmetry_tolerance)
        && lower_triangle(a.order()).any(|(row, column)| matters(gap(a, row, column)))
}

fn lower_triangle(n: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..n).flat_map(move |column| (column..n).map(move |row| (row, column)))
}

/// A unit in the last place of a scaled entry, or 0 if the entry is exact: an integer that its type
/// can hold, or a number that leaves a third of the type's bits unused.
fn last_place(a: &ScaledMatrix, row: usize, column: usize, epsilon: f64) -> f64 {
    let (given, scaled) = (a.unscaled.get(row, column), a.get(row, column));
    let is_integer = given.fract() == 0.0 && given.abs() * epsilon < 2.0;
    let bits_used = 52 - scaled.to_bits().trailing_zeros().min(52) as i32;
    if is_integer || 3 * bits_used <= -2 * exponent(epsilon) {
        return 0.0;
    }
    times_power_of_two(epsilon, exponent(scaled))
}

/// The difference between a scaled entry and its mirror image, or 0 if only one triangle is in use.
fn gap(a: &ScaledMatrix, row: usize, column: usize) -> f64 {
    if !a.unscaled.needs_symmetry_check() {
        return 0.0;
    }
    let difference = a.unscaled.column(column)[row] - a.unscaled.column(row)[column];
    difference.abs() * a.scales[row] * a.scales[column]
}
