//! The rate of the fp32 factorisation, with its scaling and conversion, beside OpenBLAS's SGEMM.

use std::error::Error;

use corefield_refine::{Cholesky, Method, Triangle};

use crate::{
    openblas::OpenBlas,
    problem::{Problem, options},
    quickest, timed,
};

const ROUNDS: usize = 5;
/// Large enough for SGEMM to reach its full rate.
const SGEMM_ORDER: usize = 3072;

pub fn run(orders: &[usize]) -> Result<(), Box<dyn Error>> {
    let blas = OpenBlas::load()?;
    println!("{}\n", blas.describe());
    println!(
        "| threads | n | factorisation, GFLOPS | SGEMM, GFLOPS | ratio |\n|---|---|---|---|---|"
    );
    for &n in orders {
        let problem = Problem::random(n, 1);
        for threads in [1, 2] {
            blas.set_threads(threads);
            let (view, options) =
                (problem.view(Some(Triangle::Lower)), options(Method::Mixed, threads));
            let (mut ours, mut theirs) = (0.0_f64, 0.0_f64);
            for _ in 0..ROUNDS {
                let (seconds, factor) = quickest(|| timed(|| Cholesky::new(view, &options)));
                drop(factor?);
                ours = ours.max((n as f64).powi(3) / 3e9 / seconds);
                let (seconds, ()) = quickest(|| (blas.sgemm(SGEMM_ORDER), ()));
                theirs = theirs.max((SGEMM_ORDER as f64).powi(3) * 2e-9 / seconds);
            }
            println!(
                "| {threads} | {n} | {ours:.0} | {theirs:.0} | {:.0} % |",
                100.0 * ours / theirs
            );
        }
    }
    Ok(())
}
