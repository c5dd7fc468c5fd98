//! Systems on which LAPACK's `dsposv` is wrong, slow or silent.

use corefield_refine::{
    Accuracy, Error, Fallback, Method, Options, Path, Step, StepKind, Warning, solve,
};

use crate::common::{Dense, forward_error, on_every_kernel, random_values, with_method};

fn every_way() -> impl Iterator<Item = Options> {
    on_every_kernel(Method::Mixed).chain([with_method(Method::Auto)])
}

fn diagonal(entries: &[f64]) -> Dense {
    Dense::from_fn(entries.len(), |i, j| if i == j { entries[i] } else { 0.0 })
}

#[test]
fn a_solution_beyond_fp32_is_found_on_the_mixed_path() {
    for n in [1, 5, 100] {
        let solution = diagonal(&vec![1e-30; n]).solve(&vec![1e10; n], &with_method(Method::Mixed));
        assert!(forward_error(&solution.x, &vec![1e40; n]) < 2e-15);
        assert_eq!(solution.path, Path::Mixed);
    }
}

#[test]
fn units_change_neither_the_solution_nor_the_steps() {
    let (a, b) = (Dense::random(100, 1), random_values(100, 2));
    for options in every_way() {
        let expected = a.solve(&b, &options);
        for (matrix_power, side_power) in
            [(-83, -83), (65, 65), (507, 507), (-490, -490), (0, -55), (-200, 200)]
        {
            let scale = |values: &[f64], power| -> Vec<f64> {
                values.iter().map(|value| value * 4_f64.powi(power)).collect()
            };
            let scaled = Dense { n: a.n, values: scale(&a.values, matrix_power) };
            let solution = solve(scaled.view(), &scale(&b, side_power), &options).unwrap();
            assert_eq!(scale(&solution.x, matrix_power - side_power), expected.x);
            assert_eq!(
                (&solution.history, solution.condition),
                (&expected.history, expected.condition)
            );
        }
    }
}

#[test]
fn the_ends_of_the_range_of_fp64_are_usable() {
    for options in every_way() {
        let huge = Dense::from_fn(3, |i, j| if i == j { 1.7e308 } else { 0.8e308 });
        let x = solve(huge.view(), &[1.65e308; 3], &options).unwrap().x;
        assert!(forward_error(&x, &[0.5; 3]) < 1e-15);
        let both = [5e-324, 1e-200, 1.0, 1e300];
        let x = solve(diagonal(&both).view(), &both, &options).unwrap().x;
        assert!(forward_error(&x, &[1.0; 4]) < 1e-15, "{x:?}");
    }
}

#[test]
fn a_matrix_definite_only_in_fp64_falls_back_and_says_why() {
    for options in every_way() {
        for n in 2..=12 {
            let a = Dense::hilbert(n);
            let solution = a.solve(&a.times(&vec![1.0; n]), &options);
            assert!(solution.iterations() <= if n < 11 { 30 } else { 90 });
            if options.method == Method::Mixed {
                assert!(n > 6 || solution.path == Path::Mixed, "{solution:?}");
                assert!(n < 11 || solution.path.to_string().contains("because"), "{solution:?}");
            }
            // At order 12 the condition number is 4e16, and doubled precision confirms the answer.
            let is_confirmed = |step: &Step| step.kind == StepKind::DoubledCorrection;
            assert!(n == 11 || solution.history.iter().any(is_confirmed) == (n == 12));
            assert!(solution.warnings.is_empty(), "{solution:?}");
        }
    }
}

#[test]
fn a_matrix_definite_only_in_fp32_is_refused() {
    let ulp = f64::from(f32::EPSILON);
    let (off, corner) = (1.0 + 0.49 * ulp, 1.0 + 0.51 * ulp);
    let a = Dense { n: 2, values: vec![1.0, off, off, corner] };
    for options in every_way() {
        let outcome = solve(a.view(), &[1.0, off], &options);
        assert!(matches!(outcome, Err(Error::NotPositiveDefinite { pivot: 1 })), "{outcome:?}");
    }
}

#[test]
fn a_singular_matrix_never_passes_in_silence() {
    let mut random = fastrand::Rng::with_seed(6);
    let (mut warned, mut caught_after_fp32_passed) = (0, 0);
    for n in (2..60).chain([100, 150, 300, 500]) {
        let mut a =
            Dense::from_fn(n, |i, j| if i == j { 0.0 } else { -f64::from(random.u8(1..9)) });
        for (i, sum) in a.times(&vec![1.0; n]).into_iter().enumerate() {
            a.values[i * n + i] = -sum;
        }
        let b = a.times(&(0..n).map(|i| i as f64).collect::<Vec<_>>());
        for mut options in every_way() {
            assert!(solve(a.view(), &b, &options).is_err(), "n = {n}");
            options.allow_singular = true;
            match solve(a.view(), &b, &options) {
                Err(Error::NotPositiveDefinite { pivot }) => assert_eq!(pivot, n - 1),
                Ok(solution) => {
                    assert!(
                        matches!(solution.warnings[..], [Warning::NoTrustworthyDigit { .. }]),
                        "{solution:?}"
                    );
                    warned += 1;
                    caught_after_fp32_passed +=
                        usize::from(solution.path == Path::FellBack(Fallback::NearlySingular));
                }
                Err(other) => panic!("n = {n}: {other}"),
            }
        }
    }
    assert!(warned > 0 && caught_after_fp32_passed > 0);
}

#[test]
fn a_matrix_that_only_rounding_keeps_from_being_singular_is_refused() {
    let mut random = fastrand::Rng::with_seed(7);
    let mut refused_as_singular = 0;
    for _ in 0..3000 {
        // G Gᵀ for a G with a column too few, in the hundredths that a person would type.
        let n = random.usize(2..7);
        let g: Vec<i32> = (0..n * (n - 1)).map(|_| random.i32(-9..=9)).collect();
        let product =
            |i: usize, j: usize| (0..n - 1).map(|k| g[k * n + i] * g[k * n + j]).sum::<i32>();
        let a = Dense::from_fn(n, |i, j| f64::from(product(i, j)) / 100.0);
        match solve(a.view(), &random_values(n, 1), &Options::default()) {
            Err(Error::Singular { .. }) => refused_as_singular += 1,
            Err(Error::NotPositiveDefinite { .. }) => {}
            other => panic!("{:?}: {other:?}", a.values),
        }
    }
    assert!(refused_as_singular > 500);
}

#[test]
fn doubled_precision_gives_every_digit_where_the_condition_number_allows_none() {
    // Integers throughout, so that b is exact and x is known. The condition number is 2e16.
    let big = 2_f64.powi(52);
    let a = Dense { n: 2, values: vec![big, big, big, big + 1.0] };
    for options in every_way() {
        let solution = a.solve(&[0.0, -3.0], &options);
        assert!(solution.x == [3.0, -3.0] && solution.warnings.is_empty(), "{solution:?}");
    }
}

#[test]
fn triangles_whose_difference_decides_the_solution_are_refused() {
    let mut options = Options::default();
    options.symmetry_tolerance = 1e-5;
    let with_corner = |corner| Dense { n: 2, values: vec![1.0, 1.0 - 1e-7, 1.0, corner] };
    let outcome = solve(with_corner(1.0).view(), &[1.0, 0.0], &options);
    assert!(matches!(outcome, Err(Error::Singular { .. })), "{outcome:?}");
    assert!(solve(with_corner(1.0001).view(), &[1.0, 0.0], &options).is_ok());
}

#[test]
fn small_rows_get_their_digits() {
    for options in every_way() {
        for small in [3.3e-21, 3.3e-41, 3.3e-100] {
            let solution = diagonal(&[1.0, small]).solve(&[1.0, small], &options);
            assert!(forward_error(&solution.x, &[1.0; 2]) < 3e-16, "{solution:?}");
            assert!(solution.warnings.is_empty());
        }
    }
}

#[test]
fn rounding_in_the_residual_neither_stalls_nor_deceives() {
    for (n, off_diagonal) in [(1000, 0.3), (90, 0.3), (150, 0.1), (333, 0.7)] {
        let a = Dense::from_fn(n, |i, j| if i == j { 1.0 } else { off_diagonal });
        for columns in [1, 13] {
            let b = a.times(&vec![1.0; n]).repeat(columns);
            for options in every_way() {
                let solution = a.solve(&b, &options);
                assert!(
                    !solution.fell_back() && solution.iterations() <= 4,
                    "{:?}",
                    solution.history
                );
            }
        }
    }
}

#[test]
fn forward_accuracy_gives_every_digit() {
    // Integers throughout, so that b is exact and x is known. The condition numbers are 4e4, 4e7
    // and 2e13.
    let squared = |n| {
        let t = Dense::second_difference(n);
        Dense { n, values: t.values.chunks(n).flat_map(|column| t.times(column)).collect() }
    };
    let pascal =
        Dense::from_fn(13, |i, j| (0..j).fold(1.0, |c, k| c * (i + k + 1) as f64 / (k + 1) as f64));
    for a in [Dense::second_difference(300), squared(120), pascal] {
        let x: Vec<f64> = random_values(2 * a.n, 3).iter().map(|v| (1000.0 * v).round()).collect();
        let b: Vec<f64> = x.chunks(a.n).flat_map(|x| a.times(x)).collect();
        for mut options in every_way() {
            assert!(a.n < 100 || forward_error(&a.solve(&b, &options).x, &x) > 1e-15);
            options.accuracy = Accuracy::Forward;
            let solution = a.solve(&b, &options);
            assert!(forward_error(&solution.x, &x) <= f64::EPSILON, "{:?}", solution.history);
            assert!(solution.warnings.is_empty());
        }
    }
}

#[test]
fn forward_accuracy_that_is_out_of_reach_is_admitted() {
    let mut options = with_method(Method::Mixed);
    (options.accuracy, options.allow_singular) = (Accuracy::Forward, true);
    let admitted = (0..60).filter(|&seed| {
        let (a, b) = (Dense::with_condition(12, 1e19, seed), random_values(12, seed));
        match solve(a.view(), &b, &options) {
            Err(Error::NotPositiveDefinite { .. }) => false,
            outcome => {
                let solution = outcome.unwrap();
                a.assert_solved(&solution.x, &b);
                matches!(solution.warnings[..], [_, Warning::ForwardErrorStalled { .. }])
            }
        }
    });
    assert!(admitted.count() > 0);
}

#[test]
fn entries_that_decay_through_the_subnormals_stay_on_the_mixed_path() {
    let n = 300;
    let gaussian =
        Dense::from_fn(n, |i, j| (-((i - j) as f64).powi(2) / 100.0).exp() + f64::from(i == j));
    let exponential = Dense::from_fn(n, |i, j| 0.6_f64.powi((i - j) as i32));
    let mut impulse = vec![0.0; n];
    impulse[0] = 1.0;
    for options in on_every_kernel(Method::Mixed) {
        for a in [&gaussian, &exponential] {
            let solution = a.solve(&[impulse.clone(), random_values(n, 1)].concat(), &options);
            assert!(solution.path == Path::Mixed && solution.iterations() <= 3);
        }
    }
}

#[test]
fn empty_systems_and_zero_or_uneven_columns() {
    for options in every_way() {
        let empty = solve(diagonal(&[]).view(), &[], &options).unwrap();
        assert!(empty.x.is_empty() && empty.converged);

        let a = Dense::random(90, 2);
        let none = a.solve(&[], &options);
        assert!(none.x.is_empty() && none.condition.is_some());

        let column = random_values(90, 3);
        let b: Vec<f64> = [1e30, 0.0, 1e-30, 1.0]
            .iter()
            .flat_map(|s| column.iter().map(move |v| v * s))
            .collect();
        let solution = a.solve(&b, &options);
        assert!(solution.x[90..180].iter().all(|&x| x == 0.0) && !solution.fell_back());
        assert_eq!(a.solve(&[0.0; 90], &options).iterations(), 0);
    }
}

#[test]
fn random_systems_of_any_condition_and_scaling_meet_the_limit() {
    let mut random = fastrand::Rng::with_seed(11);
    for seed in 0..1500 {
        let n = if seed % 10 == 0 { random.usize(80..140) } else { random.usize(2..12) };
        let plain = Dense::with_condition(n, 10_f64.powf(15.0 * random.f64()), seed);
        let decades = [0.0, 3.0, 30.0][random.usize(..3)];
        let units: Vec<f64> =
            random_values(n, seed).iter().map(|v| 10_f64.powf(decades * v)).collect();
        let a = Dense::from_fn(n, |i, j| plain.values[j * n + i] * units[i] * units[j]);
        let b = [random_values(n, seed + 1), a.times(&vec![1.0; n])].concat();
        for mut options in every_way() {
            // In such units, the largest entry of x may have no digit that can be confirmed.
            options.allow_singular = decades == 30.0;
            a.solve(&b, &options);
        }
    }
}
