//! The demo's Myriad section: an fp64 solve from fp32 SHAVEs, with the residuals in either place.

use std::fmt::Write;

use corefield_myriad::Myriad;
use corefield_offload::myriad::{Plan, Residual, solve};
use corefield_refine::{Options, Symmetric, backward_error_limit};

const ORDER: usize = 150;

pub fn demo() -> anyhow::Result<String> {
    // Lehmer's matrix, min(i, j) / max(i, j), is dense and positive definite.
    let entry = |at: usize| {
        let (row, column) = (1 + at % ORDER, 1 + at / ORDER);
        row.min(column) as f64 / row.max(column) as f64
    };
    let values: Vec<f64> = (0..ORDER * ORDER).map(entry).collect();
    let b: Vec<f64> = values.chunks(ORDER).map(|row| row.iter().sum()).collect();
    let (a, mut chip) = (Symmetric::new(&values, ORDER)?, Myriad::load("myriad1")?);
    let mut text = format!(
        "Myriad 1: a {ORDER} x {ORDER} system, factored in fp32 on {} SHAVEs and refined to fp64 \
         (limit {:.1e})\n",
        chip.shave_count(),
        backward_error_limit(ORDER)
    );
    for (place, residual) in [("the LEON", Residual::Leon), ("the SHAVEs", Residual::FloatFloat)] {
        let mut plan = Plan::default();
        plan.residual = residual;
        let (solution, _) = solve(&mut chip, &plan, a, &b, &Options::default())?;
        writeln!(
            text,
            "  residuals on {place:10}  backward error {:.1e} after {} corrections, {} cycles, {:.1} ms",
            solution.backward_error,
            solution.iterations(),
            chip.cycles(),
            chip.seconds() * 1e3
        )?;
    }
    Ok(text)
}
