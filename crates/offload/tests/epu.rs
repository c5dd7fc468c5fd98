//! The solver on the EPU, against the host's fp64 factorisation.
#![cfg(feature = "epu")]

use corefield_fabric::{Record, RunOptions};
use corefield_offload::{Target, Tuning};
use corefield_refine::{Error, Method, Options, Solution, Symmetric, backward_error_limit};

/// B Bᵀ plus a little of the identity, with rows of very different sizes.
fn definite(n: usize) -> Vec<f64> {
    let mut random = fastrand::Rng::with_seed(n as u64);
    let b: Vec<f64> = (0..n * n).map(|_| random.f64() - 0.5).collect();
    let size = |row: usize| 3.0_f64.powi(row as i32 % 7);
    let entry = |at: usize| {
        let (row, column) = (at / n, at % n);
        let dot: f64 = b[row * n..][..n].iter().zip(&b[column * n..]).map(|(x, y)| x * y).sum();
        (dot + if row == column { 0.05 } else { 0.0 }) * size(row) * size(column)
    };
    (0..n * n).map(entry).collect()
}

fn solve(
    machine: &str,
    settings: &[&str],
    a: &[f64],
    method: Method,
) -> (Result<Solution, Error>, Record) {
    let mut run = RunOptions::default();
    run.machine = Some(machine.to_owned());
    run.set = settings.iter().map(|&setting| setting.to_owned()).collect();
    run.check = machine != "native";
    let mut options = Options::default();
    options.method = method;
    let (n, mut record) = (a.len().isqrt(), Record::new(machine));
    let b: Vec<f64> = (0..2 * n).map(|at| (at as f64).cos()).collect();
    let target = Target::new(&run, Tuning::default()).unwrap();
    (target.solve(Symmetric::new(a, n).unwrap(), &b, &options, &mut record), record)
}

#[test]
fn every_shape_reaches_fp64_without_a_fallback_or_a_finding() {
    let cases: [(&str, &[&str], usize); 9] = [
        ("q8", &[], 1),
        ("q8", &[], 2),
        ("q8", &[], 65),
        ("q16", &[], 129),
        ("q32", &[], 200),
        ("q8", &["grid.size=3"], 50),
        ("q8", &["grid.size=12"], 150),
        ("q16", &["core.register_words=24"], 70),
        ("q8", &["ocm.bytes=40000"], 190),
    ];
    for (machine, settings, n) in cases {
        let a = definite(n);
        let (solution, record) = solve(machine, settings, &a, Method::Auto);
        let (solution, offload) = (solution.unwrap(), &record.sections["offload"]);
        assert!(!solution.fell_back() && solution.iterations() <= 4, "{n}: {solution:?}");
        assert!(solution.backward_error <= backward_error_limit(n));
        assert_eq!(record.findings, []);
        assert_eq!(offload["streamed"], n == 190);
        assert_eq!(offload["chip_seconds"], record.cycles.unwrap() as f64 / 1e9);
        let expected = solve("native", &[], &a, Method::Fp64).0.unwrap().x;
        let size = expected.iter().fold(0.0_f64, |size, x| size.max(x.abs()));
        assert!(solution.x.iter().zip(expected).all(|(x, y)| (x - y).abs() < 1e-11 * size));
    }
}

#[test]
fn a_failed_pivot_is_named_by_its_place_in_the_whole_matrix() {
    for pivot in [0, 1, 77, 128, 139] {
        let mut a = definite(140);
        a[pivot * 141] *= if pivot < 2 { -1.0 } else { 1e-3 };
        let (outcome, _) = solve("q8", &[], &a, Method::Plain);
        assert!(matches!(outcome, Err(Error::BrokeDown { pivot: found }) if found == pivot));
    }
}

#[test]
fn a_sum_of_squares_that_wraps_is_not_taken_for_a_good_pivot() {
    // The last row of the factor would be sixteen ones, and 16 is 0 in a 64-bit sum.
    let entry = |at: usize| f64::from(at / 17 == at % 17 || at / 17 == 16 || at % 17 == 16);
    let a: Vec<f64> = (0..17 * 17).map(entry).collect();
    let (outcome, _) = solve("q8", &[], &a, Method::Plain);
    assert!(matches!(outcome, Err(Error::BrokeDown { pivot: 16 })), "{outcome:?}");
}

#[test]
fn options_that_would_be_ignored_are_refused() {
    let refusal = |machine: &str, check: bool, tile: Option<usize>| {
        let (mut run, mut tuning) = (RunOptions::default(), Tuning::default());
        (run.machine, run.check, tuning.tile) = (Some(machine.to_owned()), check, tile);
        Target::new(&run, tuning).unwrap_err().to_string()
    };
    assert!(refusal("native", true, None).starts_with("--check needs a simulated chip"));
    assert_eq!(refusal("q8", false, Some(16)), "--tile does not apply to the epu family");
    assert!(refusal("q9", false, None).contains("(native, "));
}
