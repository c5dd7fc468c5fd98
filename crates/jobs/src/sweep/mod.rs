//! Runs one workload over a grid of machines and parameters.

#[cfg(feature = "myriad")]
mod clang;
#[cfg(feature = "epiphany")]
mod compiler;

use std::path::Path;

use corefield_sweep::Progress;
pub use corefield_sweep::{Results, Simulator, Sweep, SweepError, SweepOptions};

use crate::{Event, Listener, check_machine};

/// A sweep, and where to run it.
pub struct SweepRequest<'a> {
    /// The workload and its grids.
    pub sweep: Sweep,
    /// The folder from which the sweep's paths start.
    pub folder: &'a Path,
    /// The folder for the results.
    pub output: &'a Path,
    /// The workers or the cluster.
    pub options: SweepOptions,
    /// The command line that runs each point, from [`simulator`].
    pub simulator: Simulator,
}

/// Describes the executable `program`, whose command line is `grammar`, to a sweep.
pub fn simulator(program: &Path, grammar: clap::Command) -> Simulator {
    Simulator {
        program: program.to_owned(),
        grammar,
        environment: Vec::new(),
        check_machine,
        #[cfg(feature = "network")]
        weight_files: corefield_network::Model::weight_files,
        #[cfg(not(feature = "network"))]
        weight_files: |_| Vec::new(),
        #[cfg(feature = "epiphany")]
        compiler_inputs: compiler::reads,
        #[cfg(not(feature = "epiphany"))]
        compiler_inputs: |_, _, _| Ok(Default::default()),
        #[cfg(feature = "myriad")]
        clang_inputs: clang::reads,
        #[cfg(not(feature = "myriad"))]
        clang_inputs: |_, _, _| Ok(Default::default()),
    }
}

/// Runs the points that are not yet stored, and writes the tables and the page.
///
/// Each point's record is stored with the results. After Ctrl-C, some points are still pending.
pub fn sweep(request: SweepRequest, listener: Listener) -> Result<Results, SweepError> {
    let SweepRequest { sweep, folder, output, options, simulator } = request;
    let plan = sweep.plan(folder, output, simulator)?;
    // Without its compiler, every point would store the same failure.
    #[cfg(feature = "epiphany")]
    if plan.needs_sdk() && options.scheduler.is_none() && options.client.is_none() {
        corefield_sdk::Sdk::locate().map_err(SweepError::new)?;
    }
    #[cfg(feature = "myriad")]
    if plan.needs_clang() && options.scheduler.is_none() && options.client.is_none() {
        corefield_myriad_c::clang_version().map_err(SweepError::new)?;
    }
    let show = |Progress { total, stored, ran, failed, .. }| {
        let failures = if failed > 0 { format!(", {failed} failed") } else { String::new() };
        let done = stored + ran;
        let text = format!("{done}/{total} points{failures}");
        listener(Event::Progress(&text, done as f64 / total as f64));
        if ran > 0 && 10 * done / total > 10 * (done - 1) / total {
            listener(Event::Milestone(&text));
        }
    };
    plan.run(&options, show, &|note| listener(Event::Message(&format!("note: {note}"))))
}
