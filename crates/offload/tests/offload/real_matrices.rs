//! Real matrices from the SuiteSparse collection, which are kept outside the project.

use std::{env, path::PathBuf};

use corefield_formats::{ReadOptions, read_matrix};
use corefield_myriad::kernels::Tier;
use corefield_offload::myriad::{Residual, solve};
use corefield_refine::{Options, Symmetric};

use crate::{chip_with, error_over_limit, plan, row_sums};

/// Solves each matrix on `machine` and every tier, and once more with float-float residuals.
fn check(machine: &str, names: &[&str]) {
    let folder = PathBuf::from(env::var_os("COREFIELD_MATRICES").expect("set COREFIELD_MATRICES"));
    let mut chip = chip_with(machine, &[]);
    let on_leon = Tier::ALL.map(|tier| plan(tier, Residual::Leon));
    for name in names {
        let file = folder.join(format!("{name}.mtx"));
        let matrix = read_matrix(&file, &ReadOptions::default()).unwrap().matrix;
        let (n, values) = (matrix.rows(), matrix.values());
        let (a, b) = (Symmetric::new(values, n).unwrap(), row_sums(values, n));
        for plan in on_leon.into_iter().chain([plan(Tier::Scheduled, Residual::FloatFloat)]) {
            let (solution, _) = solve(&mut chip, &plan, a, &b, &Options::default()).unwrap();
            let ratio = error_over_limit(values, &solution.x, &b);
            assert!(ratio <= 1.0, "{name}, {plan:?}: {ratio} times the limit");
            assert!(
                !solution.fell_back() || ["nos7", "plat362"].contains(name),
                "{name}, {plan:?}"
            );
        }
    }
}

const SMALLER: [&str; 5] = ["bcsstk03", "mesh3e1", "plat362", "nos7", "1138_bus"];

#[test]
#[ignore = "needs the SuiteSparse matrices, in COREFIELD_MATRICES"]
fn myriad1_meets_the_limit_on_the_smaller_matrices() {
    check("myriad1", &SMALLER);
}

#[test]
#[ignore = "needs the SuiteSparse matrices, in COREFIELD_MATRICES"]
fn myriad2_meets_the_limit_on_the_smaller_matrices() {
    check("myriad2", &SMALLER);
}

#[test]
#[ignore = "needs the SuiteSparse matrices, in COREFIELD_MATRICES"]
fn myriad1_meets_the_limit_on_bcsstk14() {
    check("myriad1", &["bcsstk14"]);
}

#[test]
#[ignore = "needs the SuiteSparse matrices, in COREFIELD_MATRICES"]
fn myriad2_meets_the_limit_on_bcsstk14() {
    check("myriad2", &["bcsstk14"]);
}
