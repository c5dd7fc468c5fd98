//! One right-hand side, beside OpenBLAS and faer.

use std::error::Error;

use corefield_refine::{Kernel, Method, Triangle};
use faer::{
    Mat, Par,
    dyn_stack::{MemBuffer, MemStack},
    linalg::cholesky::llt::{factor, solve},
};

use crate::{openblas::OpenBlas, problem::Problem, quicker, quickest, timed};

/// Contenders take turns this many times, and each keeps its quickest run.
const ROUNDS: usize = 3;

type Contender<'a> = &'a dyn Fn() -> (f64, Vec<f64>);

pub fn run(orders: &[usize]) -> Result<(), Box<dyn Error>> {
    let blas = OpenBlas::load()?;
    println!("{}; faer 0.24; corefield on {}", blas.describe(), Kernel::fastest());
    println!("Milliseconds, with the backward error in brackets.\n");
    println!(
        "| threads | n | corefield | path | checking symmetry | dsposv | dposv | faer \
         | against dsposv | against fp64 |\n|{}",
        "---|".repeat(10)
    );
    for threads in [1, 2] {
        blas.set_threads(threads);
        for &n in orders {
            compare(&blas, &Problem::random(n, 1), threads);
        }
    }
    Ok(())
}

fn compare(blas: &OpenBlas, problem: &Problem, threads: usize) {
    let lower = Some(Triangle::Lower);
    let (n, path) = (problem.n, problem.solve(Method::Auto, threads, lower).path.name());
    let ours = |triangle| timed(|| problem.solve(Method::Auto, threads, triangle).x);
    // LAPACK gets whichever triangle suits it better.
    let contenders: [&[Contender]; 5] = [
        &[&|| ours(lower)],
        &[&|| ours(None)],
        &[&|| blas.dsposv(problem, b'L'), &|| blas.dsposv(problem, b'U')],
        &[&|| blas.dposv(problem, b'L'), &|| blas.dposv(problem, b'U')],
        &[&|| faer(problem, threads)],
    ];
    let mut best = contenders.map(|_| (f64::INFINITY, Vec::new()));
    for _ in 0..ROUNDS {
        for (best, variants) in best.iter_mut().zip(contenders) {
            for variant in variants {
                *best = quicker(std::mem::take(best), quickest(variant));
            }
        }
    }
    let [ours, checking, dsposv, dposv, faer] = best;
    let cell = |(seconds, x): &(f64, Vec<f64>)| {
        let digits = (2.0 - (seconds * 1e3).log10().floor()).max(0.0) as usize;
        format!("{:.digits$} ({:.0e})", seconds * 1e3, problem.backward_error(x))
    };
    println!(
        "| {threads} | {n} | {} | {path} | {} | {:.2} | {:.2} |",
        cell(&ours),
        [&checking, &dsposv, &dposv, &faer].map(cell).join(" | "),
        dsposv.0 / ours.0,
        dposv.0.min(faer.0) / ours.0,
    );
}

/// faer's fp64 factorisation and solve, in place, with the copies made outside the timing.
fn faer(problem: &Problem, threads: usize) -> (f64, Vec<f64>) {
    let n = problem.n;
    let parallelism = if threads == 1 { Par::Seq } else { Par::rayon(threads) };
    let mut a = Mat::from_fn(n, n, |row, column| problem.a[column * n + row]);
    let mut x = Mat::from_fn(n, 1, |row, _| problem.b[row]);
    let scratch = factor::cholesky_in_place_scratch::<f64>(n, parallelism, Default::default());
    let mut memory = MemBuffer::new(scratch);
    let stack = MemStack::new(&mut memory);
    let (seconds, ()) = timed(|| {
        factor::cholesky_in_place(
            a.as_mut(),
            Default::default(),
            parallelism,
            stack,
            Default::default(),
        )
        .expect("it is definite");
        solve::solve_in_place(a.as_ref(), x.as_mut(), parallelism, stack);
    });
    (seconds, x.col_as_slice(0).to_vec())
}

/// The seconds for faer's fp32 factorisation on one thread, without the conversion.
pub fn faer_fp32_factor(problem: &Problem) -> f64 {
    let n = problem.n;
    let mut a = Mat::from_fn(n, n, |row, column| problem.a[column * n + row] as f32);
    let scratch = factor::cholesky_in_place_scratch::<f32>(n, Par::Seq, Default::default());
    let mut memory = MemBuffer::new(scratch);
    let stack = MemStack::new(&mut memory);
    let (seconds, outcome) = timed(|| {
        factor::cholesky_in_place(
            a.as_mut(),
            Default::default(),
            Par::Seq,
            stack,
            Default::default(),
        )
    });
    outcome.expect("it is definite");
    seconds
}
