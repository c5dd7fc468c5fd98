//! Benchmark: the host time of a simulated solve, as a multiple of the native fp64 solve's.
//!
//!     cargo run --release -p corefield-offload --example speed [ORDER]

use std::{env, num::NonZeroUsize, time::Instant};

use corefield_myriad::{BoxedError, Myriad, kernels::Tier};
use corefield_offload::myriad::{Plan, Residual, solve};
use corefield_refine::{Method, Options, Symmetric};

fn main() -> Result<(), BoxedError> {
    let n: usize = env::args().nth(1).map_or(Ok(1000), |order| order.parse())?;
    // Dense, with a diagonal a little above the edge of the rest's spectrum.
    let mut random = fastrand::Rng::with_seed(1);
    let mut values = vec![(n as f64).sqrt() * 1.25; n * n];
    for (row, column) in (0..n).flat_map(|row| (0..row).map(move |column| (row, column))) {
        values[row * n + column] = 2.0 * random.f64() - 1.0;
        values[column * n + row] = values[row * n + column];
    }
    let b: Vec<f64> = values.chunks(n).map(|row| row.iter().sum()).collect();
    let a = Symmetric::new(&values, n)?;

    let mut native = Vec::new();
    for threads in [1, 2] {
        let mut options = Options::default();
        (options.method, options.threads) = (Method::Fp64, NonZeroUsize::new(threads));
        let (seconds, solution) = best_of(30, || Ok(corefield_refine::solve(a, &b, &options)?))?;
        let (milliseconds, error) = (seconds * 1e3, solution.backward_error);
        println!("native fp64, {threads} thread(s): {milliseconds:.2} ms, error {error:.1e}");
        native.push(seconds);
    }
    println!("machine tier       residual     host ms  x 1 thread  x 2 threads  chip ms  error");
    for machine in ["myriad1", "myriad2"] {
        let plans = Tier::ALL.map(|tier| (tier, Residual::Leon));
        for (tier, residual) in plans.into_iter().chain([(Tier::Scheduled, Residual::FloatFloat)]) {
            let mut plan = Plan::default();
            (plan.tier, plan.residual) = (tier, residual);
            let (seconds, (solution, chip_seconds)) =
                best_of(if tier == Tier::Scheduled { 7 } else { 1 }, || {
                    let mut chip = Myriad::load(machine)?;
                    Ok((solve(&mut chip, &plan, a, &b, &Options::default())?.0, chip.seconds()))
                })?;
            println!(
                "{machine} {tier:10} {residual:11} {:8.1} {:11.1} {:12.1} {:8.1}  {:.1e}",
                seconds * 1e3,
                seconds / native[0],
                seconds / native[1],
                chip_seconds * 1e3,
                solution.backward_error
            );
        }
    }
    Ok(())
}

/// The least time of several runs, and the last result.
fn best_of<R>(
    runs: usize,
    mut work: impl FnMut() -> Result<R, BoxedError>,
) -> Result<(f64, R), BoxedError> {
    let mut timed = || {
        let started = Instant::now();
        work().map(|result| (started.elapsed().as_secs_f64(), result))
    };
    (1..runs).try_fold(timed()?, |(best, _), _| timed().map(|(time, it)| (time.min(best), it)))
}
