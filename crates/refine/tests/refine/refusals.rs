//! Bad input ends in an error that says where.

use corefield_refine::{Method, Symmetric, Triangle, solve};

use crate::common::{Dense, random_values, with_method};

/// The message, which must be the same on every path.
fn refusal(a: Symmetric, b: &[f64]) -> String {
    let [mixed, fp64] = [Method::Mixed, Method::Fp64]
        .map(|method| solve(a, b, &with_method(method)).unwrap_err().to_string());
    assert_eq!(mixed, fp64);
    mixed
}

#[test]
fn an_entry_that_is_not_finite_is_named() {
    let n = 250;
    for value in [f64::NAN, f64::INFINITY, f64::NEG_INFINITY] {
        for (row, column) in [(0, 0), (249, 249), (200, 3), (3, 200), (101, 100)] {
            let mut a = Dense::random(n, 1);
            a.values[column * n + row] = value;
            let place = format!("is not finite: row {}, column {} is {value}", row + 1, column + 1);
            let triangle = if row > column { Triangle::Lower } else { Triangle::Upper };
            for view in [a.view(), a.view().triangle(triangle)] {
                assert_eq!(refusal(view, &vec![1.0; n]), format!("the matrix {place}"));
            }
        }
        let mut b = vec![1.0; 6];
        b[4] = value;
        let message = refusal(Dense::hilbert(3).view(), &b);
        assert_eq!(
            message,
            format!("the right-hand side is not finite: row 2, column 2 is {value}")
        );
    }
}

#[test]
fn rounding_across_the_diagonal_is_accepted_and_more_is_not() {
    let (lower, b) = (Dense::random(40, 1), random_values(40, 2));
    let mut a = lower.clone();
    a.values[5 * 40 + 2] *= 1.0 + 1e-14;
    let mut options = with_method(Method::Mixed);
    assert_eq!(solve(a.view(), &b, &options).unwrap(), lower.solve(&b, &options));
    options.symmetry_tolerance = 0.0;
    assert!(solve(a.view(), &b, &options).is_err() && solve(lower.view(), &b, &options).is_ok());

    let a = Symmetric::new(&[4.0, 1.0, 2.0, 4.0], 2).unwrap();
    assert_eq!(
        refusal(a, &[6.0; 2]),
        "the matrix is not symmetric: row 2, column 1 is 1.0, but row 1, column 2 is 2.0"
    );
    assert_eq!(solve(a.triangle(Triangle::Upper), &[6.0; 2], &options).unwrap().x, [1.0; 2]);
    assert_eq!(solve(a.triangle(Triangle::Lower), &[5.0; 2], &options).unwrap().x, [1.0; 2]);
}

#[test]
fn a_matrix_that_is_not_definite_names_its_pivot() {
    for (values, pivot) in [
        ([0.0, 0.0, 0.0, 0.0], 1),
        ([-1.0, 0.0, 0.0, 1.0], 1),
        ([1.0, 2.0, 2.0, 1.0], 2),
        ([1.0, 1.0, 1.0, 1.0], 2),
        ([1e-300, 1e300, 1e300, 1e-300], 2),
    ] {
        let message = refusal(Symmetric::new(&values, 2).unwrap(), &[1.0; 2]);
        assert!(
            message.contains("not positive definite")
                && message.ends_with(&format!("pivot {pivot}"))
        );
    }
}

#[test]
fn a_solution_outside_fp64_is_an_error_and_not_infinity_or_zero() {
    for (corner, b) in [(1e-300, [1.0, 1e300]), (1e300, [0.0, 1e-300]), (3e300, [0.0, 1e-20])] {
        let message = refusal(Symmetric::new(&[1.0, 0.0, 0.0, corner], 2).unwrap(), &b);
        assert!(message.contains("outside the range of fp64 at row 2, column 1"), "{message}");
    }
}

#[test]
fn wrong_shapes_are_refused() {
    assert!(Symmetric::new(&[1.0; 5], 2).is_err());
    assert!(Symmetric::new(&[], usize::MAX).is_err());
    assert!(Symmetric::with_stride(&[1.0; 9], 3, 2).is_err());
    assert!(Symmetric::with_stride(&[1.0; 10], 3, 4).is_err());
    assert!(Symmetric::with_stride(&[1.0; 10], 3, usize::MAX).is_err());
    assert!(refusal(Dense::hilbert(3).view(), &[1.0; 4]).contains("not whole columns of 3"));
    assert!(refusal(Dense::hilbert(0).view(), &[1.0]).contains("not whole columns of 0"));
}
