//! The Rust side of `benches/python/solve.py`: `timed FILE THREADS`.
//!
//! The file holds A and then b, as raw fp64. For each line of standard input this solves the system
//! once, and prints the seconds that it took.

use std::{env, error::Error, fs, io, time::Instant};

use corefield_refine::{Options, Symmetric, solve};

fn main() -> Result<(), Box<dyn Error>> {
    let [_, path, threads] = &env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: timed FILE THREADS".into());
    };
    let bytes = fs::read(path)?;
    let values: Vec<f64> = bytes.as_chunks().0.iter().copied().map(f64::from_ne_bytes).collect();
    let n = values.len().isqrt();
    let (a, b) = values.split_at(n * n);
    let mut options = Options::default();
    options.threads = Some(threads.parse()?);
    for _ in io::stdin().lines() {
        let started = Instant::now();
        solve(Symmetric::new(a, n)?, b, &options)?;
        println!("{}", started.elapsed().as_secs_f64());
    }
    Ok(())
}
