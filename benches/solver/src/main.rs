//! The solver's benchmark. Start it with `benches/solver/run`.
//!
//! `peers` times it beside OpenBLAS and faer, and `rate` its factorisation beside SGEMM. `claims`
//! measures its memory, its speed on decaying entries, each set of kernels, and the choice of path.

mod claims;
mod openblas;
mod peers;
mod problem;
mod rate;

use std::{env, error::Error, thread, time::Duration, time::Instant};

fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments = env::args().skip(1);
    let part = arguments.next();
    let mut orders = arguments.map(|order| order.parse()).collect::<Result<Vec<usize>, _>>()?;
    let mut orders_or = |default: &[usize]| {
        if orders.is_empty() { default.to_vec() } else { std::mem::take(&mut orders) }
    };
    match part.as_deref() {
        Some("peers") => peers::run(&orders_or(&[150, 500, 1000, 2000, 4000, 8000])),
        Some("rate") => rate::run(&orders_or(&[8000])),
        Some("claims") => claims::run(&orders_or(&[150, 500, 1000, 2000, 4000])),
        _ => Err("usage: benches/solver/run peers|rate|claims [ORDER...]".into()),
    }
}

/// The seconds that `work` takes, and its result.
fn timed<T>(work: impl FnOnce() -> T) -> (f64, T) {
    let start = Instant::now();
    let result = work();
    (start.elapsed().as_secs_f64(), result)
}

/// The quickest of as many runs as fit in a tenth of a second, and at least one.
fn quickest<T>(mut run: impl FnMut() -> (f64, T)) -> (f64, T) {
    // The last contender's threads spin for a while before they sleep.
    thread::sleep(Duration::from_millis(60));
    let start = Instant::now();
    let mut best = run();
    while start.elapsed() < Duration::from_millis(100) {
        best = quicker(best, run());
    }
    best
}

fn quicker<T>(a: (f64, T), b: (f64, T)) -> (f64, T) {
    if b.0 < a.0 { b } else { a }
}
