//! `corefield solve`.

mod arguments;
#[cfg(feature = "myriad")]
mod chip;
mod files;
mod progress;
mod summary;

use std::{process::ExitCode, time::Instant};

use anyhow::{anyhow, bail};
pub use arguments::Arguments;
use corefield_fabric::Record;
use corefield_refine::{Error, Operand, Options, Solution};
use files::System;
use progress::Bar;

const NATIVE: &str = "native";

pub fn run(arguments: Arguments) -> anyhow::Result<ExitCode> {
    let started = Instant::now();
    arguments.check_machine_options()?;
    files::check_outputs(&arguments)?;
    let bar = Bar::new();
    let system = System::read(&arguments, &bar)?;
    let mut options = arguments.solver_options();
    options.progress = bar.solver_callback();

    let mut record = Record::new(NATIVE);
    let solving = Instant::now();
    let outcome = solve(&arguments, &system, &options, &mut record);
    record.wall.solve_seconds = Some(solving.elapsed().as_secs_f64());
    drop(bar);

    let outcome = outcome.map_err(|error| name_the_file(error, &arguments));
    let outcome = outcome.and_then(|solution| {
        summary::fill_record(&mut record, &system, &solution);
        let text = summary::describe(&record, &system, &solution, arguments.history);
        let (warnings, converged) = (solution.warnings.clone(), solution.converged);
        if converged {
            files::write_solution(&arguments, &system.shape_solution(solution.x))?;
        }
        summary::print(&text, &warnings, arguments.output.is_some())?;
        if !converged {
            bail!("no solution was written; allow more with --max-iterations, or --method mixed");
        }
        Ok(())
    });
    if outcome.is_ok() || !record.findings.is_empty() {
        record.wall.seconds = started.elapsed().as_secs_f64();
        corefield_report::finish(&arguments.run, &record)?;
    }
    outcome.map(|()| ExitCode::SUCCESS)
}

#[cfg_attr(not(feature = "myriad"), expect(unused_variables))]
fn solve(
    arguments: &Arguments,
    system: &System,
    options: &Options,
    record: &mut Record,
) -> anyhow::Result<Solution> {
    let (a, b) = (system.matrix()?, system.right_hand_sides());
    #[cfg(feature = "myriad")]
    if !arguments.is_native() {
        return chip::solve(&arguments.chip, a, b, options, &arguments.run, record);
    }
    Ok(corefield_refine::solve(a, b, options)?)
}

/// Says which file a refusal is about, and which option would lift it.
fn name_the_file(error: anyhow::Error, arguments: &Arguments) -> anyhow::Error {
    let matrix = &arguments.matrix;
    let (file, advice) = match error.downcast_ref() {
        Some(Error::NotFinite { operand: Operand::RightHandSide, .. }) => {
            (arguments.right_hand_side.as_ref().unwrap_or(matrix), "")
        }
        Some(Error::NotSymmetric { .. }) => {
            (matrix, "\nTo use one triangle only, pass --triangle lower or --triangle upper.")
        }
        Some(Error::Backend(_) | Error::UnavailableKernel(_)) | None => return error,
        Some(_) => (matrix, ""),
    };
    anyhow!("{}: {error}{advice}", file.display())
}
