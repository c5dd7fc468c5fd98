//! nos7, whose condition number is past what fp32 alone can refine, on every set of kernels.

use std::{env, fs, path::PathBuf};

use corefield_refine::{Method, Path};

use crate::common::{Dense, on_every_kernel, random_values};

#[test]
#[ignore = "needs the SuiteSparse matrices, in COREFIELD_MATRICES"]
fn nos7_stays_on_the_mixed_path() {
    let folder = PathBuf::from(env::var_os("COREFIELD_MATRICES").expect("set COREFIELD_MATRICES"));
    let text = fs::read_to_string(folder.join("nos7.mtx")).unwrap();
    let mut lower = vec![0.0; 729 * 729];
    for line in text.lines().filter(|line| !line.starts_with('%')).skip(1) {
        let entry: Vec<f64> = line.split_whitespace().map(|word| word.parse().unwrap()).collect();
        lower[(entry[1] as usize - 1) * 729 + entry[0] as usize - 1] = entry[2];
    }
    let a = Dense::from_fn(729, |row, column| lower[column * 729 + row]);
    let b =
        [a.times(&vec![1.0; a.n]), a.times(&random_values(a.n, 1)), random_values(a.n, 2)].concat();
    for options in on_every_kernel(Method::Mixed) {
        let solution = a.solve(&b, &options);
        assert!(
            solution.path == Path::Mixed && solution.iterations() < 12,
            "{:?}",
            solution.history
        );
    }
}
