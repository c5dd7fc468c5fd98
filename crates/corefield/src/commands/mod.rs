//! The subcommands, one module each unless they only call their job.

#[cfg(feature = "epiphany")]
mod asm;
mod completions;
#[cfg(feature = "epiphany")]
mod debug;
mod demo;
#[cfg(feature = "epiphany")]
mod disasm;
#[cfg(feature = "network")]
mod generate;
#[cfg(feature = "epiphany")]
mod host;
#[cfg(feature = "network")]
mod infer;
mod machines;
#[cfg(feature = "myriad")]
mod opencl;
mod report;
#[cfg(feature = "epiphany")]
mod run;
#[cfg(feature = "myriad")]
mod run_myriad;
#[cfg(feature = "epiphany")]
mod sdk;
#[cfg(feature = "solver")]
mod solve;
#[cfg(feature = "sweep")]
mod sweep;

use std::process::ExitCode;

/// A fast, deterministic simulator and SDK for many-core chips with scratchpads and DMA
#[derive(clap::Parser)]
#[command(name = "corefield", version)]
pub enum Command {
    /// Run one workload on each chip; needs nothing installed
    Demo,
    /// Run Epiphany programs, or a C program on the Myriad
    #[cfg(feature = "epiphany")]
    Run(run::Arguments),
    /// Run a C program on the Myriad
    #[cfg(all(feature = "myriad", not(feature = "epiphany")))]
    Run(corefield_jobs::myriad::ProgramRequest),
    /// Run an e-hal host program against a simulated Parallella board
    #[cfg(feature = "epiphany")]
    Host(host::Arguments),
    /// Debug Epiphany programs, in the terminal or from an editor
    #[cfg(feature = "epiphany")]
    Debug(debug::Arguments),
    /// Install the Epiphany cross compiler, or put it on the path
    #[cfg(feature = "epiphany")]
    #[command(subcommand)]
    Sdk(sdk::Action),
    /// Run an OpenCL C kernel on the Myriad, on .npy files
    #[cfg(feature = "myriad")]
    Opencl(opencl::Arguments),
    /// Filter a picture on the EPU
    #[cfg(feature = "epu")]
    Filter(corefield_jobs::filter::FilterRequest),
    /// Run an ONNX network on the EPU or the Myriad
    #[cfg(feature = "network")]
    Infer(infer::Arguments),
    /// Generate text with a language model on the EPU
    #[cfg(feature = "network")]
    Generate(generate::Arguments),
    /// Solve a symmetric positive definite system, natively or on a simulated chip
    #[cfg(feature = "solver")]
    Solve(solve::Arguments),
    /// Run a set of experiments and plot the results
    #[cfg(feature = "myriad")]
    #[command(subcommand)]
    Study(Study),
    /// Run a workload over a grid of machines and parameters
    #[cfg(feature = "sweep")]
    Sweep(sweep::Arguments),
    /// Make a page from a run record, or compare two
    Report(report::Arguments),
    /// Assemble and link one file of Epiphany assembly
    #[cfg(feature = "epiphany")]
    Asm(asm::Arguments),
    /// Disassemble an Epiphany program
    #[cfg(feature = "epiphany")]
    Disasm(disasm::Arguments),
    /// List the built-in machines, or show the map and parameters of one
    Machines(machines::Arguments),
    /// Print a script that completes corefield's commands and options in a shell
    Completions(completions::Arguments),
}

#[cfg(feature = "myriad")]
#[derive(clap::Subcommand)]
pub enum Study {
    /// Repeat Szydzik's experiments on fp32-to-fp64 refinement, on the simulated Myriad
    Refinement(corefield_jobs::study::StudyRequest),
}

impl Command {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Demo => demo::run()?,
            #[cfg(feature = "epiphany")]
            Self::Run(arguments) => return run::run(arguments),
            #[cfg(all(feature = "myriad", not(feature = "epiphany")))]
            Self::Run(request) => return run_myriad::run(&request),
            #[cfg(feature = "epiphany")]
            Self::Asm(arguments) => asm::run(arguments)?,
            #[cfg(feature = "epiphany")]
            Self::Disasm(arguments) => disasm::run(arguments)?,
            #[cfg(feature = "epiphany")]
            Self::Debug(arguments) => return debug::run(arguments),
            #[cfg(feature = "sweep")]
            Self::Sweep(arguments) => return sweep::run(arguments),
            Self::Report(arguments) => report::run(arguments)?,
            Self::Machines(arguments) => machines::run(arguments)?,
            Self::Completions(arguments) => completions::run(arguments)?,
            #[cfg(feature = "epiphany")]
            Self::Host(arguments) => return host::run(arguments),
            #[cfg(feature = "epiphany")]
            Self::Sdk(arguments) => sdk::run(arguments)?,
            #[cfg(feature = "myriad")]
            Self::Opencl(arguments) => opencl::run(arguments)?,
            #[cfg(feature = "epu")]
            Self::Filter(request) => {
                let finished = corefield_jobs::filter::filter(&request)?;
                crate::console::remark(crate::console::conclude(&request.options, finished)?);
            }
            #[cfg(feature = "network")]
            Self::Infer(arguments) => infer::run(arguments)?,
            #[cfg(feature = "network")]
            Self::Generate(arguments) => generate::run(arguments)?,
            #[cfg(feature = "solver")]
            Self::Solve(arguments) => solve::run(arguments)?,
            #[cfg(feature = "myriad")]
            Self::Study(Study::Refinement(request)) => {
                let finished = corefield_jobs::study::study(&request, crate::console::listener())?;
                let summary = crate::console::conclude(&request.options, finished)?;
                let page = request.output.join("index.html");
                crate::console::print(format!("{summary}\nPlots and data: {}\n", page.display()))?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}
