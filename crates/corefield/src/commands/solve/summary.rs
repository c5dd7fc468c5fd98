//! What a solve tells its user: a few lines of text, and the `solve` part of the record.

use std::io::{self, Write};

use anyhow::Context;
use corefield_fabric::Record;
use corefield_refine::{Solution, StepKind, Warning, backward_error_limit};

use super::files::System;

pub fn describe(record: &Record, system: &System, solution: &Solution, history: bool) -> String {
    let mut text = String::new();
    let mut line = |name: &str, value: String| text += &format!("{name:<16}{value}\n");
    let n = system.order();
    let right_hand_sides = match system.columns() {
        _ if system.solution_is_ones => "b = A * ones".to_owned(),
        1 => "1 right-hand side".to_owned(),
        count => format!("{count} right-hand sides"),
    };
    line("system", format!("{n} x {n}, {right_hand_sides}"));
    line("path", solution.path.to_string());
    let steps = solution.history.iter();
    let iterations = solution.iterations();
    match steps.clone().filter(|step| step.kind == StepKind::ConjugateGradient).count() {
        0 => line("iterations", iterations.to_string()),
        count => line("iterations", format!("{iterations} ({count} of conjugate gradients)")),
    }
    for step in steps.filter(|_| history) {
        line("", format!("{:.1e} after {}", step.backward_error, step.kind.name()));
    }
    let (error, limit) = (solution.backward_error, backward_error_limit(n));
    line("backward error", format!("{error:.1e} (limit {limit:.1e})"));
    if let Some(condition) = solution.condition {
        let (unscaled, scaled) = (condition.unscaled, condition.scaled);
        line("condition", format!("about {unscaled:.1e} ({scaled:.1e} after scaling)"));
    }
    if system.solution_is_ones {
        let error = solution.x.iter().map(|x| (x - 1.0).abs()).max_by(f64::total_cmp);
        line("max |x - 1|", format!("{:.1e}", error.unwrap_or(0.0)));
    }
    if let Some(cycles) = record.cycles {
        line("cycles", format!("{cycles} on {}", record.machine));
    }
    if let Some(offload) = record.sections.get("offload") {
        let [chip, host] = ["chip_seconds", "host_seconds"].map(|field| offload[field].as_f64());
        let [all, chip, host] = [record.seconds, chip, host].map(|it| it.unwrap_or(f64::NAN) * 1e3);
        line(
            "simulated time",
            format!("{all:.3} ms: {chip:.3} on the chip, {host:.3} on its host"),
        );
    }
    if let Some(seconds) = record.wall.solve_seconds {
        line("host time", format!("{:.2} ms", seconds * 1e3));
    }
    text
}

/// Prints the description, on standard output unless the solution has taken that.
pub fn print(text: &str, warnings: &[Warning], output_is_free: bool) -> anyhow::Result<()> {
    let mut diagnostics = if output_is_free { String::new() } else { text.to_owned() };
    diagnostics.extend(warnings.iter().map(|warning| format!("warning: {warning}\n")));
    if output_is_free {
        ignore_closed_pipe(io::stdout().write_all(text.as_bytes()))?;
    }
    // There is nowhere left to report a failure of standard error.
    drop(io::stderr().write_all(diagnostics.as_bytes()));
    Ok(())
}

pub fn ignore_closed_pipe(outcome: io::Result<()>) -> anyhow::Result<()> {
    match outcome {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        other => other.context("cannot write to standard output"),
    }
}
