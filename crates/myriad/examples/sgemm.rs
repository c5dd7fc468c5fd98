//! Multiplies two matrices with the double-buffered SGEMM of `src/kernels/sgemm.rs`, on each tier.
//!
//!     cargo run --release -p corefield-myriad --example sgemm -- --machine myriad2

use std::process::ExitCode;

use corefield_myriad::{
    Myriad,
    kernels::{Sgemm, Tier, sgemm},
    launch,
};

/// C has 48 blocks, which share out evenly over 8 SHAVEs and over 12.
const M: usize = 512;
const N: usize = 384;
const K: usize = 512;

fn main() -> ExitCode {
    launch(|chip: &mut Myriad| {
        // Small whole numbers make every sum exact, so the check needs no tolerance.
        let left: Vec<f32> = (0..M * K).map(|at| (at % 7) as f32 - 3.0).collect();
        let right: Vec<f32> = (0..K * N).map(|at| (at % 5) as f32 - 2.0).collect();
        let element = |at| (0..K).map(|k| left[k * M + at % M] * right[at / M * K + k]).sum();
        let expected: Vec<f32> = (0..M * N).map(element).collect();
        let (a, b) = (chip.ddr_from(&left)?, chip.ddr_from(&right)?);
        for tier in Tier::ALL {
            let problem = Sgemm { a, b, c: chip.ddr(M * N)?, m: M, n: N, k: K };
            let before = chip.seconds();
            chip.run(async |leon| sgemm(leon, tier, problem).await)?;
            if chip.read(problem.c) != expected {
                return Err(format!("the {tier} tier's product is wrong").into());
            }
            let gflops = (2 * M * N * K) as f64 / (chip.seconds() - before) / 1e9;
            println!("{tier:10} {gflops:6.2} GFLOPS");
        }
        Ok(())
    })
}
