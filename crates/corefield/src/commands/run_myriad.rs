//! `corefield run`, on a Myriad.

use std::process::ExitCode;

use corefield_jobs::myriad::{ProgramRequest, Ran, list_program, run_program};

use crate::console;

pub fn run(request: &ProgramRequest) -> anyhow::Result<ExitCode> {
    if let Some(function) = &request.myriad.listing {
        console::print(list_program(request, function, console::listener())?)?;
        return Ok(ExitCode::SUCCESS);
    }
    let Ran { finished, summary, .. } = run_program(request, console::listener())?;
    let failure = finished.record.failure();
    let status = console::conclude(&request.options, finished)?;
    console::remark(summary.trim_end());
    failure.iter().for_each(console::remark);
    Ok(console::exit_code(status))
}
