//! Which path a solve takes, and what it reports of it.

use std::sync::{Arc, Mutex};

use corefield_refine::{
    Cholesky, Error, Fallback, Method, Options, Path, Progress, ProgressCallback, StepKind,
};

use crate::common::{Dense, on_every_kernel, random_values, with_method};

#[test]
fn the_default_takes_fp64_for_small_orders_and_for_many_columns() {
    for (n, columns, path) in
        [(20, 1, Path::Fp64Quicker), (600, 1, Path::Mixed), (600, 100, Path::Fp64Quicker)]
    {
        let solution =
            Dense::random(n, 1).solve(&random_values(n * columns, 2), &Options::default());
        assert_eq!((solution.path, solution.fell_back()), (path, false));
    }
}

#[test]
fn conjugate_gradients_take_over_where_plain_refinement_stalls() {
    let (a, b) = (Dense::with_condition(200, 1e8, 1), random_values(400, 2));
    for options in on_every_kernel(Method::Mixed) {
        let solution = a.solve(&b, &options);
        assert_eq!(solution.path, Path::Mixed);
        let last = solution.history.last().unwrap();
        assert_eq!(
            (last.kind, last.backward_error),
            (StepKind::ConjugateGradient, solution.backward_error)
        );
    }
}

#[test]
fn a_spent_budget_falls_back_and_the_fp64_factor_is_kept() {
    let (a, b) = (Dense::with_condition(100, 1e6, 1), random_values(100, 2));
    let mut options = with_method(Method::Mixed);
    options.max_iterations = Some(1);
    let mut factor = Cholesky::new(a.view(), &options).unwrap();
    assert_eq!(factor.path(), Path::Mixed);
    for expected in
        [&[StepKind::Solve, StepKind::Correction, StepKind::Fp64Solve][..], &[StepKind::Fp64Solve]]
    {
        let solution = factor.solve(&b).unwrap();
        a.assert_solved(&solution.x, &b);
        assert_eq!(solution.path, Path::FellBack(Fallback::TooSlow));
        assert_eq!(solution.history.iter().map(|step| step.kind).collect::<Vec<_>>(), expected);
    }
}

#[test]
fn a_kept_factor_is_not_computed_again_and_gives_the_same_bits() {
    let (a, mut options) = (Dense::random(300, 1), with_method(Method::Mixed));
    let reports = Arc::new(Mutex::new(Vec::new()));
    let log = Arc::clone(&reports);
    options.progress =
        Some(ProgressCallback::new(move |progress| log.lock().unwrap().push(progress)));
    let mut factor = Cholesky::new(a.view(), &options).unwrap();
    let factoring = std::mem::take(&mut *reports.lock().unwrap());
    assert!(factoring.len() > 1 && factoring.contains(&Progress::Factoring(1.0)));
    for seed in 0..3 {
        let b = random_values(300, seed);
        assert_eq!(factor.solve(&b).unwrap(), a.solve(&b, &with_method(Method::Mixed)));
    }
    assert_eq!(*reports.lock().unwrap(), [Progress::Solving(1.0); 3]);
}

#[test]
fn a_kept_factor_goes_on_refusing_an_indefinite_matrix() {
    let (off, corner) = (1.0 + 0.49 / 8_388_608.0, 1.0 + 0.51 / 8_388_608.0);
    let a = Dense { n: 2, values: vec![1.0, off, off, corner] };
    let mut factor = Cholesky::new(a.view(), &with_method(Method::Mixed)).unwrap();
    for _ in 0..2 {
        assert!(matches!(factor.solve(&[1.0, off]), Err(Error::NotPositiveDefinite { pivot: 1 })));
    }
}

#[test]
fn the_condition_estimate_is_near_the_known_value() {
    let diagonal = Dense::from_fn(50, |i, j| if i == j { 4_f64.powi(i as i32) } else { 0.0 });
    // The inverse Hilbert matrices are integers; second differences give (n + 1)² / 2 for odd n.
    for (a, known) in [
        (Dense::hilbert(4), 28_375.0),
        (Dense::hilbert(7), 985_194_886.5),
        (Dense::hilbert(10), 3.535_743_925e13),
        (Dense::second_difference(499), 125_000.0),
        (diagonal.clone(), 4_f64.powi(49)),
    ] {
        for method in [Method::Mixed, Method::Fp64] {
            let estimate =
                a.solve(&vec![1.0; a.n], &with_method(method)).condition.unwrap().unscaled;
            assert!((known / 2.0..known * 1.5).contains(&estimate), "{estimate:e} for {known:e}");
        }
    }
    let mut options = Options::default();
    assert_eq!(diagonal.solve(&[1.0; 50], &options).condition.unwrap().scaled, 1.0);
    options.estimate_condition = false;
    assert_eq!(diagonal.solve(&[1.0; 50], &options).condition, None);
}

#[test]
fn diffusion_with_a_conductive_island_stays_on_the_mixed_path() {
    // Rounding in the residual, magnified by the island's one tiny eigenvalue, is the danger here.
    let side = 16;
    let inside = |cell: usize| [cell % side, cell / side].iter().all(|at| (4..12).contains(at));
    let mut finished_by_gradients = 0;
    for contrast in [3.3e5, 1.1e6, 3.3e6, 5.7e6] {
        let link = |i: usize, j: usize| match i.abs_diff(j) {
            gap if gap != side && (gap != 1 || i / side != j / side) => 0.0,
            _ if inside(i) && inside(j) => contrast,
            _ => 0.3,
        };
        let total = |i| (0..side * side).map(|j| link(i, j)).sum::<f64>().max(1.2);
        let a = Dense::from_fn(side * side, |i, j| if i == j { total(i) } else { -link(i, j) });
        let b = [a.times(&vec![1.0; a.n]), random_values(a.n, 1)].concat();
        for options in on_every_kernel(Method::Mixed) {
            let solution = a.solve(&b, &options);
            // This near to 1 / roundoff, whether fp32 can factor at all is luck.
            if !matches!(solution.path, Path::FellBack(Fallback::BrokeDown { .. })) {
                assert!(solution.path == Path::Mixed && solution.iterations() < 16, "{solution:?}");
                let last = solution.history.last().unwrap();
                finished_by_gradients += usize::from(last.kind == StepKind::ConjugateGradient);
            }
        }
    }
    assert!(finished_by_gradients >= 2);
}
