//! An OpenCL C kernel on a Myriad.

use std::path::Path;

use anyhow::anyhow;
use corefield_fabric::RunOptions;
pub use corefield_myriad_c::opencl::{Argument, Kernel, Launch, Number, Parameter, Passing};
use corefield_myriad_c::opencl::{Usage, WorkSizes};
use corefield_semihosting::System;
use serde_json::json;

use super::{Engine, Ran, Target, program_error, surroundings, tell_warnings};
use crate::{Error, Listener, Result};

/// The nearest to the Myriad X, for which the published kernels were written.
const DEFAULT_MACHINE: &str = "myriad2";

/// How to run a kernel.
#[derive(Clone, Debug, Default)]
pub struct KernelRequest {
    /// Its work items, and the most SHAVEs to use.
    pub launch: Launch,
    /// The machine, and the other common options.
    pub options: RunOptions,
    /// What executes it.
    pub engine: Engine,
    /// Whether to keep what it prints.
    pub captures_output: bool,
}

/// Compiles the kernel `name` of a file, or else its only one.
pub fn compile(
    path: &Path,
    name: Option<&str>,
    cflags: &[String],
    listener: &Listener,
) -> Result<Kernel> {
    if path.extension().is_none_or(|extension| extension != "cl") {
        let problem = "the name of an OpenCL C file must end in .cl";
        return Err(Error::Program(anyhow!("{}: {problem}", path.display())));
    }
    let kernel = Kernel::compile(path, name, cflags).map_err(program_error)?;
    tell_warnings(&kernel.warnings, listener);
    Ok(kernel)
}

/// The kernel's schedule on the machine of `options`.
pub fn listing(kernel: &Kernel, options: &RunOptions) -> Result<String> {
    Ok(kernel.listing(&Target::new(options, DEFAULT_MACHINE)?.chip))
}

/// The most bytes that the arrays of a launch could have on the machine of `options`.
pub fn memory_bytes(options: &RunOptions) -> Result<u64> {
    let machine = options.load_machine(DEFAULT_MACHINE)?;
    machine.expect_family("myriad")?;
    Ok(machine.integer("ddr.size_mib", 0..=u64::from(u32::MAX))? << 20)
}

/// Runs a kernel. If it ends well, each array of `arguments` holds what the kernel left in it.
pub fn run(
    kernel: &Kernel,
    arguments: &mut [Argument],
    request: &KernelRequest,
    listener: Listener,
) -> Result<Ran<()>> {
    let mut target = Target::new(&request.options, DEFAULT_MACHINE)?;
    let input = request.captures_output.then_some(&[][..]);
    let surroundings = surroundings(System::default(), request.engine, input);
    let ended =
        kernel.run(&mut target.chip, &target.machine, &request.launch, arguments, surroundings);
    let ended = ended.map_err(|error| anyhow!(error))?;
    let mut heading = String::new();
    let Ran { finished, summary, output } = target.finish(ended, &listener, |usage, record| {
        let Usage { sizes, shaves, local_bytes, private_bytes } = *usage;
        let WorkSizes { local, groups, .. } = sizes;
        let section = json!({
            "kernel": kernel.name, "groups": groups, "local_size": local, "shaves": shaves,
            "local_bytes": local_bytes, "private_bytes": private_bytes,
        });
        record.sections.insert("opencl".to_owned(), section);
        heading = format!(
            "{}: {} on {}, each with {}, {local_bytes} local bytes and {private_bytes} private\n",
            kernel.name,
            counted(sizes.group_count() as usize, "group"),
            counted(shaves, "SHAVE"),
            counted(sizes.group_items() as usize, "item"),
        );
    });
    let finished = crate::Finished { record: finished.record, result: finished.result.map(drop) };
    Ok(Ran { finished, summary: heading + &summary, output })
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
