//! Solves on the chip, checked on the host.

use corefield_fabric::{Record, RunOptions};
use corefield_myriad::{CoreUsage, Fault, FaultKind, Myriad, kernels::Tier};
use corefield_offload::myriad::{Plan, Residual, Split, Statistics, solve};
use corefield_offload::{Target, Tuning};
use corefield_refine::{Accuracy, Error, Method, Options, Path, Solution, Symmetric};

use crate::{chip_with, error_over_limit, plan, row_sums};

const RESIDUALS: [Residual; 2] = [Residual::Leon, Residual::FloatFloat];
/// Leaves 6 KiB of each slice for data, so that even small factors must stream from DDR.
const TINY_CMX: &str = "cmx.code_kib=122";

/// G Gᵀ + I / 10, with rows and columns scaled over twelve decades.
fn random_matrix(n: usize) -> Vec<f64> {
    let mut random = fastrand::Rng::with_seed(n as u64);
    let g: Vec<f64> = (0..n * n).map(|_| random.f64() - 0.5).collect();
    let scales: Vec<f64> = (0..n).map(|_| 10_f64.powi(random.i32(-3..=3))).collect();
    let entry = |at: usize| {
        let (i, j) = (at % n, at / n);
        let product: f64 = (0..n).map(|k| g[i * n + k] * g[j * n + k]).sum();
        (product + if i == j { 0.1 } else { 0.0 }) * (scales[i] * scales[j])
    };
    (0..n * n).map(entry).collect()
}

fn try_solve(
    chip: &mut Myriad,
    plan: &Plan,
    a: &[f64],
    options: &Options,
) -> Result<(Solution, Statistics), Error> {
    let n = a.len().isqrt();
    solve(chip, plan, Symmetric::new(a, n)?, &row_sums(a, n), options)
}

#[track_caller]
fn solve_and_check(chip: &mut Myriad, plan: &Plan, a: &[f64]) -> (Solution, Statistics) {
    let (solution, statistics) = try_solve(chip, plan, a, &Options::default()).unwrap();
    let n = solution.x.len();
    let ratio = error_over_limit(a, &solution.x, &row_sums(a, n));
    assert!(ratio <= 1.0, "n = {n}, {plan:?}: {ratio} times the limit");
    assert_eq!(statistics.phases.total(), chip.cycles());
    assert!(statistics.phases.leon_residual > 0);
    (solution, statistics)
}

fn with_method(method: Method) -> Options {
    let mut options = Options::default();
    options.method = method;
    options
}

#[test]
fn every_size_takes_the_mixed_path_on_every_tier() {
    let mut chips = [chip_with("myriad1", &[]), chip_with("myriad2", &[])];
    for n in (1..=50).chain([63, 64, 65, 97, 195, 259]) {
        let a = random_matrix(n);
        for (tier, residual) in
            Tier::ALL.into_iter().flat_map(|tier| RESIDUALS.map(|it| (tier, it)))
        {
            let (solution, _) = solve_and_check(&mut chips[n % 2], &plan(tier, residual), &a);
            assert_eq!(solution.path, Path::Mixed);
            // A wrong tile kernel would be corrected too, but only slowly.
            assert!(solution.iterations() <= 4, "n = {n}, {tier}: {:?}", solution.history);
        }
    }
}

#[test]
fn the_answer_depends_on_neither_the_split_nor_streaming_nor_the_chip() {
    let a = random_matrix(158);
    for tier in Tier::ALL {
        let mut plan = plan(tier, Residual::Leon);
        plan.tile = Some(16);
        let mut chip = chip_with("myriad1", &[]);
        let (expected, resident) = solve_and_check(&mut chip, &plan, &a);
        assert!(!resident.streamed && chip.usage().dma_bytes == 0);

        let mut small = chip_with("myriad1", &[TINY_CMX]);
        let (solution, streamed) = solve_and_check(&mut small, &plan, &a);
        assert!(streamed.streamed && small.usage().dma_bytes > 0);
        assert_eq!(solution, expected);
        assert_eq!(solve_and_check(&mut chip_with("myriad2", &[]), &plan, &a).0, expected);
        for first in 1..8 {
            plan.starts_each_task = first % 2 == 0;
            plan.split = Split::new(first, 8 - first);
            assert_eq!(solve_and_check(&mut chip, &plan, &a).0, expected);
        }
    }
}

#[test]
fn a_split_keeps_each_group_to_its_tasks() {
    let mut plan = Plan::default();
    plan.split = Some("2+3".parse().unwrap());
    let mut chip = chip_with("myriad1", &[]);
    solve_and_check(&mut chip, &plan, &random_matrix(150));
    let shaves = chip.usage().shaves;
    let busy: Vec<bool> = shaves.iter().map(|core| core.flops > 0).collect();
    assert_eq!(busy, [true, true, true, true, true, false, false, false]);
    // With 10 tiles a side, the triangular tasks have a seventh of the arithmetic.
    let flops = |group: &[CoreUsage]| group.iter().map(|core| core.flops).sum::<u64>() as f64;
    let share = flops(&shaves[..2]) / flops(&shaves);
    assert!((0.12..0.18).contains(&share), "{share}");
}

#[test]
fn the_shaves_do_the_arithmetic_and_better_tiers_take_fewer_cycles() {
    let (n, mut chip) = (256, chip_with("myriad1", &[]));
    let a = random_matrix(n);
    let [naive, intrinsics, scheduled] = Tier::ALL.map(|tier| {
        let plan = plan(tier, Residual::Leon);
        let (_, statistics) = try_solve(&mut chip, &plan, &a, &with_method(Method::Plain)).unwrap();
        let flops: u64 = chip.usage().shaves.iter().map(|core| core.flops).sum();
        let ratio = flops as f64 / (n.pow(3) as f64 / 3.0);
        assert!((1.0..1.2).contains(&ratio), "{tier}: {ratio}");
        statistics.phases
    });
    assert!(naive.factor > 4 * intrinsics.factor && 2 * intrinsics.factor > 3 * scheduled.factor);
    assert!(naive.first_solve > intrinsics.first_solve);
    assert!(intrinsics.first_solve > scheduled.first_solve);
}

#[test]
fn every_kernel_fits_the_vector_registers() {
    let a = random_matrix(70);
    for tier in Tier::ALL {
        let [trusted, counted] = [false, true].map(|counts| {
            let (mut chip, mut plan) =
                (chip_with("myriad1", &[]), plan(tier, Residual::FloatFloat));
            plan.tile = Some(44);
            if counts {
                chip.count_all_registers();
            }
            try_solve(&mut chip, &plan, &a, &with_method(Method::Plain)).unwrap();
            chip.usage()
        });
        assert!(counted.shaves.iter().all(|core| core.spills == 0), "{tier}");
        assert_eq!(trusted, counted);
    }
}

/// The errors that the driver reports come from the LEON's norms, and the test's from its own.
#[test]
fn the_leon_runs_the_scaling_and_the_norms() {
    let (n, mut chip) = (100, chip_with("myriad1", &[]));
    let a = random_matrix(n);
    let mut options = with_method(Method::Plain);
    options.max_iterations = Some(0);
    let (solution, statistics) = try_solve(&mut chip, &Plan::default(), &a, &options).unwrap();
    let reported = solution.backward_error / corefield_refine::backward_error_limit(n);
    let actual = error_over_limit(&a, &solution.x, &row_sums(&a, n));
    assert!((reported / actual - 1.0).abs() < 1e-3, "{reported} {actual}");
    // Scaling and one residual each loop over every entry, and rounding over half of them.
    let (entries, leon) = ((n * n) as u64, chip.usage().leons[0]);
    assert!((5 * entries / 2..3 * entries).contains(&leon.operations.branch));
    assert_eq!((statistics.priced_cycles, statistics.phases.total()), (0, chip.cycles()));
}

/// With plain refinement the reported error comes from the SHAVEs' residual alone.
#[test]
fn float_float_residuals_agree_with_the_hosts_doubled_ones() {
    let constant =
        |n: usize| (0..n * n).map(|at| if at % (n + 1) == 0 { 1.0 } else { 0.3 }).collect();
    for a in [random_matrix(7), random_matrix(101), constant(300)] {
        for settings in [&[][..], &["shave.fused_multiply_add=true"]] {
            for tier in Tier::ALL {
                let (mut chip, plan) =
                    (chip_with("myriad1", settings), plan(tier, Residual::FloatFloat));
                let (solution, statistics) =
                    try_solve(&mut chip, &plan, &a, &with_method(Method::Plain)).unwrap();
                let n = solution.x.len();
                let reported = solution.backward_error / corefield_refine::backward_error_limit(n);
                let actual = error_over_limit(&a, &solution.x, &row_sums(&a, n));
                assert!(solution.converged && statistics.phases.shave_residual > 0);
                assert!((reported - actual).abs() < 0.01, "n = {n}, {tier}: {reported} {actual}");
            }
        }
    }
}

fn hilbert(n: usize) -> Vec<f64> {
    (0..n * n).map(|at| 1.0 / (1 + at % n + at / n) as f64).collect()
}

#[test]
fn the_leon_takes_over_when_fp32_cannot_factor() {
    for residual in RESIDUALS {
        let mut chip = chip_with("myriad1", &[]);
        let (solution, statistics) =
            solve_and_check(&mut chip, &plan(Tier::Scheduled, residual), &hilbert(11));
        assert!(solution.fell_back() && statistics.phases.fallback > 0);
    }
}

/// Times 27720 the matrix has whole entries, so b is exact and x is exactly ones.
#[test]
fn doubled_residuals_give_the_exact_solution_of_a_hilbert_system() {
    let a: Vec<f64> = hilbert(6).iter().map(|entry| (entry * 27720.0).round()).collect();
    let mut options = Options::default();
    options.accuracy = Accuracy::Forward;
    let (solution, _) =
        try_solve(&mut chip_with("myriad1", &[]), &Plan::default(), &a, &options).unwrap();
    assert!(solution.x.iter().all(|x| (x - 1.0).abs() <= f64::EPSILON), "{:?}", solution.x);
}

#[test]
fn a_failed_pivot_is_named_by_its_place_in_the_whole_matrix() {
    let n = 70;
    for (pivot, settings) in [(0, &[][..]), (37, &[]), (69, &[]), (50, &["cmx.code_kib=126"])] {
        let mut a = random_matrix(n);
        a[pivot * (n + 1)] *= -1.0;
        for tier in Tier::ALL {
            let (mut chip, plan) = (chip_with("myriad1", settings), plan(tier, Residual::Leon));
            let plain = try_solve(&mut chip, &plan, &a, &with_method(Method::Plain));
            assert!(matches!(plain, Err(Error::BrokeDown { pivot: at }) if at == pivot));
            let full = try_solve(&mut chip, &plan, &a, &Options::default());
            assert!(matches!(full, Err(Error::NotPositiveDefinite { pivot: at }) if at == pivot));
        }
    }
}

#[test]
fn several_right_hand_sides_or_none() {
    let (n, mut chip) = (90, chip_with("myriad2", &[]));
    let values = random_matrix(n);
    let (a, options) = (Symmetric::new(&values, n).unwrap(), Options::default());
    let b = [row_sums(&values, n), vec![0.0; n], vec![1e200; n]].concat();
    for plan in RESIDUALS.map(|residual| plan(Tier::Scheduled, residual)) {
        let x = solve(&mut chip, &plan, a, &b, &options).unwrap().0.x;
        assert!(error_over_limit(&values, &x[..n], &b[..n]) <= 1.0);
        assert_eq!(x[n..2 * n], vec![0.0; n]);
        assert!(error_over_limit(&values, &x[2 * n..], &b[2 * n..]) <= 1.0);
        assert!(solve(&mut chip, &plan, a, &[], &options).unwrap().0.x.is_empty());
        let empty = Symmetric::new(&[], 0).unwrap();
        assert!(solve(&mut chip, &plan, empty, &[], &options).unwrap().0.x.is_empty());
    }
}

#[test]
fn what_does_not_fit_is_refused() {
    let a = random_matrix(400);
    let error =
        |chip: &mut Myriad, plan: &Plan| match try_solve(chip, plan, &a, &Options::default()) {
            Err(Error::Backend(error)) => error,
            other => panic!("{other:?}"),
        };
    let kind =
        |chip: &mut Myriad, plan: &Plan| error(chip, plan).downcast::<Fault>().unwrap().kind();
    let (mut chip, mut plan) = (chip_with("myriad1", &[]), Plan::default());
    assert_eq!(kind(&mut chip_with("myriad1", &["ddr.size_mib=1"]), &plan), FaultKind::DdrOverflow);
    plan.tile = Some(200);
    assert_eq!(kind(&mut chip, &plan), FaultKind::CmxOverflow);
    plan.tile = Some(10);
    assert!(error(&mut chip, &plan).to_string().contains("multiple of 4"));
    (plan.tile, plan.split) = (None, Split::new(4, 5));
    assert!(error(&mut chip, &plan).to_string().contains("needs 9 SHAVEs"));
    for limit in [1000, 5_000_000] {
        chip.set_max_cycles(Some(limit));
        assert_eq!(kind(&mut chip, &Plan::default()), FaultKind::Limit);
    }
}

#[test]
fn no_plan_gets_an_error_from_the_checker_and_the_profile_adds_up() {
    let n: usize = 50;
    let a: Vec<f64> = (0..n * n).map(|at| 0.5_f64.powi((at / n).abs_diff(at % n) as i32)).collect();
    let small =
        ["cmx.slice_kib=4", "cmx.tile_kib=4", "cmx.code_kib=2", "shave.count=2", "cmx.slices=2"];
    for (machine, settings) in [("myriad1", &[][..]), ("myriad2", &[]), ("myriad1", &small)] {
        for (tier, residual) in
            Tier::ALL.into_iter().zip([Residual::Leon, Residual::FloatFloat].into_iter().cycle())
        {
            let (mut run, mut tuning) = (RunOptions::default(), Tuning::default());
            run.machine = Some(machine.to_owned());
            run.set = settings.iter().map(|&setting| setting.to_owned()).collect();
            (run.check, run.profile, run.perturb) = (true, true, Some(7));
            (tuning.tier, tuning.tile) = (Some(tier), Some(8));
            tuning.residual = settings.is_empty().then_some(residual);
            let (target, mut record) = (Target::new(&run, tuning).unwrap(), Record::new(machine));
            let system = Symmetric::new(&a, n).unwrap();
            target.solve(system, &row_sums(&a, n), &Options::default(), &mut record).unwrap();
            assert_eq!(record.errors().count(), 0, "{:#?}", record.findings);
            assert_eq!(record.sections["offload"]["streamed"], !settings.is_empty());
            for core in record.sections["profile"]["cores"].as_array().unwrap() {
                let cycles = core["cycles"].as_array().unwrap().iter().map(|count| count.as_u64());
                assert_eq!(cycles.sum::<Option<u64>>(), record.cycles);
            }
        }
    }
}
