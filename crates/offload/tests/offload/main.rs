//! The solver on the simulated Myriad, and the study.

mod real_matrices;
mod solver;
mod study;

use corefield_fabric::Machine;
use corefield_myriad::{Myriad, kernels::Tier};
use corefield_offload::myriad::{Plan, Residual};

fn chip_with(name: &str, settings: &[&str]) -> Myriad {
    let mut machine = Machine::load(name).unwrap();
    settings.iter().for_each(|setting| machine.set(setting).unwrap());
    Myriad::new(&machine).unwrap()
}

fn plan(tier: Tier, residual: Residual) -> Plan {
    let mut plan = Plan::default();
    (plan.tier, plan.residual) = (tier, residual);
    plan
}

/// A times ones.
fn row_sums(a: &[f64], n: usize) -> Vec<f64> {
    a.chunks(n).map(|row| row.iter().sum()).collect()
}

/// The backward error as a fraction of dsposv's limit. The residual is taken in double-double
/// arithmetic with the host's fused multiply-add, and shares no code with the solver.
fn error_over_limit(a: &[f64], x: &[f64], b: &[f64]) -> f64 {
    let n = x.len();
    assert!(x.iter().all(|x| x.is_finite()));
    let largest = |values: &mut dyn Iterator<Item = f64>| values.map(f64::abs).fold(0.0, f64::max);
    let mut residuals = a.chunks(n).zip(b).map(|(row, &b)| {
        let (mut high, mut low) = (b, 0.0);
        for (&a, &x) in row.iter().zip(x).filter(|&(&a, _)| a != 0.0) {
            let product = -a * x;
            let sum = high + product;
            let added = sum - high;
            low += (high - (sum - added)) + (product - added) + (-a).mul_add(x, -product);
            high = sum;
        }
        high + low
    });
    let norm = largest(&mut a.chunks(n).map(|row| row.iter().map(|a| a.abs()).sum()));
    let error = largest(&mut residuals) / (norm * largest(&mut x.iter().copied()));
    error / ((n as f64).sqrt() * f64::EPSILON / 2.0)
}
