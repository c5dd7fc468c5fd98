//! `corefield solve`.

mod arguments;
mod chip;
mod files;
mod progress;
mod summary;

use std::{process::ExitCode, time::Instant};

use anyhow::{anyhow, bail};
pub use arguments::Arguments;
use corefield_fabric::Record;
use corefield_refine::{Error, Operand};
use files::System;
use progress::Bar;

pub fn run(arguments: Arguments) -> anyhow::Result<ExitCode> {
    let started = Instant::now();
    // A mistyped name should not wait for a large file to be read.
    let target = arguments.target()?;
    files::check_outputs(&arguments)?;
    let bar = Bar::new();
    let system = System::read(&arguments, &bar)?;
    let mut options = arguments.solver_options(system.precision);
    options.progress = bar.solver_callback();

    let mut record = Record::new(target.name());
    let outcome = (system.matrix())
        .and_then(|a| target.solve(a, system.right_hand_sides(), &options, &mut record));
    drop(bar);

    let outcome = outcome.map_err(|error| name_the_file(error, &arguments));
    let outcome = outcome.and_then(|solution| {
        let text = summary::describe(&record, &system, &solution, arguments.history);
        let (warnings, converged) = (solution.warnings.clone(), solution.converged);
        if converged {
            files::write_solution(&arguments, &system.shape_solution(solution.x), &system.labels)?;
        }
        summary::print(&text, &warnings, arguments.output.is_some())?;
        if !converged {
            bail!("no solution was written; allow more with --max-iterations, or --method mixed");
        }
        Ok(())
    });
    record.note_result(&outcome);
    if outcome.is_ok() || !record.findings.is_empty() {
        record.wall.seconds = started.elapsed().as_secs_f64();
        corefield_report::finish(&arguments.run, &record)?;
    }
    outcome.map(|()| ExitCode::SUCCESS)
}

/// Says which file a refusal is about, and which option would lift it.
fn name_the_file(error: Error, arguments: &Arguments) -> anyhow::Error {
    let matrix = &arguments.matrix;
    let (file, advice) = match error {
        Error::NotFinite { operand: Operand::RightHandSide, .. } => {
            (arguments.right_hand_side().unwrap_or(matrix), "")
        }
        Error::NotSymmetric { .. } => {
            (matrix, "\nTo use one triangle only, pass --triangle lower or --triangle upper.")
        }
        Error::Singular { .. } => (matrix, "\nTo have it all the same, pass --allow-singular."),
        Error::Backend(_) | Error::UnavailableKernel(_) | Error::Interrupted => {
            return error.into();
        }
        _ => (matrix, ""),
    };
    anyhow!("{}: {error}{advice}", file.display())
}
