//! Every set of SIMD kernels, at the sizes where a lane, a group, a strip or a tile ends.
//!
//! Refinement would hide a slightly wrong kernel, so these tests also hold the first solve to the
//! accuracy of its precision.

use corefield_refine::{
    Accuracy, Error, Kernel, Method, Options, Path, Symmetric, Triangle, solve,
};

use crate::common::{Dense, on_every_kernel, random_values, with_method};

fn both_precisions() -> impl Iterator<Item = Options> {
    on_every_kernel(Method::Mixed).chain(on_every_kernel(Method::Fp64))
}

/// Solves from each triangle, with the other and the gaps between columns full of NaN.
fn check(n: usize, columns: usize) {
    let (a, b) = (Dense::random(n, n as u64), random_values(n * columns, 7));
    let stride = n + 3;
    for triangle in [Triangle::Lower, Triangle::Upper] {
        let mut stored = vec![f64::NAN; (n - 1) * stride + n];
        for column in 0..n {
            for row in if triangle == Triangle::Lower { column..n } else { 0..column + 1 } {
                stored[column * stride + row] = a.values[column * n + row];
            }
        }
        let view = Symmetric::with_stride(&stored, n, stride).unwrap().triangle(triangle);
        for options in both_precisions() {
            let case = format!("n = {n}, {columns} columns, {triangle:?}, {options:?}");
            let solution = solve(view, &b, &options).expect(&case);
            a.assert_solved(&solution.x, &b);
            let (path, first_error) = match options.method {
                Method::Mixed => (Path::Mixed, 5e-7),
                _ => (Path::Fp64Requested, 1e-15),
            };
            assert_eq!(solution.path, path, "{case}");
            assert!(solution.history[0].backward_error < first_error, "{case}: {solution:?}");
            assert!(solution.iterations() <= 3, "{case}: {:?}", solution.history);
        }
    }
}

#[test]
fn the_kernels_that_this_machine_should_have_are_tested() {
    let available: Vec<_> = on_every_kernel(Method::Auto).filter_map(|o| o.kernel).collect();
    eprintln!("kernels under test: {available:?}");
    assert_eq!(
        (available[0], available[available.len() - 1]),
        (Kernel::fastest(), Kernel::Portable)
    );
    assert_eq!(available.contains(&Kernel::Neon), cfg!(target_arch = "aarch64"));

    let mut options = Options::default();
    options.kernel = Kernel::ALL.iter().copied().find(|kernel| !kernel.is_available());
    let outcome = solve(Dense::hilbert(2).view(), &[1.0; 2], &options);
    assert!(matches!(outcome, Err(Error::UnavailableKernel(_))));
}

#[test]
fn every_small_order() {
    (1..=50).for_each(|n| check(n, 1));
}

#[test]
fn orders_around_the_ends_of_strips_and_tiles() {
    for n in [81, 95, 96, 97, 143, 145, 191, 192, 193, 287, 288, 289, 385] {
        check(n, 1);
    }
}

#[test]
fn few_and_many_right_hand_sides() {
    for columns in [2, 3, 5, 12, 13, 17, 33, 47, 49, 100] {
        for n in [1, 7, 101] {
            check(n, columns);
        }
    }
    check(203, 25);
    check(389, 14);
}

#[test]
fn a_factor_large_enough_to_be_read_in_streams() {
    check(1272, 2);
}

#[test]
fn large_tiles() {
    check(1201, 1);
}

#[test]
fn more_right_hand_sides_than_one_batch() {
    let (a, b) = (Dense::random(90, 1), random_values(90 * 1000, 2));
    for method in [Method::Mixed, Method::Auto] {
        a.solve(&b, &with_method(method));
    }
}

#[test]
fn asymmetry_is_found_wherever_it_is() {
    let mut random = fastrand::Rng::with_seed(5);
    for options in on_every_kernel(Method::Auto) {
        for n in [2, 9, 13, 203] {
            let mut a = Dense::random(n, 3);
            let anywhere = (0..30).map(|_| (random.usize(..n), random.usize(..n)));
            for (i, j) in anywhere.chain([(n - 1, 0), (n - 2, n - 1)]).filter(|(i, j)| i != j) {
                let entry = a.values[j * n + i];
                a.values[j * n + i] += 1e-6;
                let outcome = solve(a.view(), &vec![1.0; n], &options);
                let Err(Error::NotSymmetric { row, column, .. }) = outcome else {
                    panic!("{outcome:?}")
                };
                assert_eq!((row, column), (i.max(j), i.min(j)));
                a.values[j * n + i] = entry;
            }
            a.solve(&vec![1.0; n], &options);
        }
    }
}

#[test]
fn a_failed_pivot_has_its_global_index_on_any_number_of_threads() {
    let n = 400;
    for pivot in [0, 1, 7, 8, 47, 48, 95, 96, 200, 399] {
        let mut a = Dense::random(n, 4);
        a.values[pivot * n + pivot] *= if pivot < 8 { -1.0 } else { 1e-4 };
        a.values[n * n - 1] = -1.0;
        for (mut options, threads) in both_precisions().zip([1, 2, 5].into_iter().cycle()) {
            options.threads = threads.try_into().ok();
            let outcome = solve(a.view(), &vec![1.0; n], &options);
            assert!(matches!(outcome, Err(Error::NotPositiveDefinite { pivot: p }) if p == pivot));
        }
    }
}

#[test]
fn the_result_does_not_depend_on_the_number_of_threads() {
    // Large enough that the factorisation, the solves and the residuals all go parallel.
    let a = Dense::random(1300, 8);
    let pool = rayon::ThreadPoolBuilder::new().num_threads(5).build().unwrap();
    for (columns, method, accuracy) in [
        (1, Method::Mixed, Accuracy::Backward),
        (3, Method::Fp64, Accuracy::Forward),
        (100, Method::Mixed, Accuracy::Backward),
    ] {
        let b = random_values(a.n * columns, 9);
        let [alone, two, five] = [1, 2, 5].map(|threads| {
            let mut options = with_method(method);
            (options.threads, options.accuracy) = (threads.try_into().ok(), accuracy);
            pool.install(|| solve(a.view(), &b, &options).unwrap())
        });
        assert!(alone == two && alone == five, "{columns} columns");
    }
}
