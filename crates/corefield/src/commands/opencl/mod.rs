//! `corefield opencl`.

mod arrays;

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use arrays::Given;
use corefield_fabric::{FileKind, RunOptions, claim_output};
use corefield_jobs::myriad::{
    Engine, Ran,
    opencl::{self as job, KernelRequest, Launch, Parameter, Passing},
};

use crate::console;

#[derive(clap::Args)]
pub struct Arguments {
    /// A file of OpenCL C 1.2
    #[arg(id = "programs", value_name = "FILE.cl", value_hint = clap::ValueHint::AnyPath)]
    path: PathBuf,
    /// The kernel to run, if the file has several
    #[arg(long, value_name = "NAME")]
    kernel: Option<String>,
    /// One argument: FILE.npy, zeros:SHAPE, a number, a vector's numbers, or local memory's bytes
    #[arg(long = "arg", value_name = "NAME=VALUE")]
    arguments: Vec<String>,
    /// The work items in all, along up to three axes
    #[arg(long, value_name = "X[,Y[,Z]]", value_delimiter = ',', action = clap::ArgAction::Set)]
    #[arg(required_unless_present = "listing")]
    global: Vec<u64>,
    /// The items of a work group [default: what the kernel requires, or up to 64 along X]
    #[arg(long, value_name = "X[,Y[,Z]]", value_delimiter = ',', action = clap::ArgAction::Set)]
    local: Option<Vec<u64>>,
    /// The most SHAVEs to share the groups among [default: all]
    #[arg(long, value_name = "N")]
    shaves: Option<usize>,
    /// Write each array that is not const, or that the kernel changed, to DIR/<its name>.npy
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
    /// Further options for the compiler, after "-O2 -g"
    #[arg(long, value_name = "FLAGS", allow_hyphen_values = true, default_value = "")]
    #[arg(hide_default_value = true)]
    cflags: String,
    /// Print the kernel's schedule, cycle by cycle, and run nothing
    #[arg(long, conflicts_with_all = ["output", "record", "report", "trace", "check", "profile"])]
    listing: bool,
    /// How to execute the kernel; results and cycle counts are the same
    #[arg(long, value_enum, default_value_t)]
    engine: Engine,
    #[command(flatten)]
    options: RunOptions,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let Arguments {
        path,
        kernel,
        arguments,
        global,
        local,
        shaves,
        output,
        cflags,
        listing,
        engine,
        options,
    } = arguments;
    let (listener, memory_bytes) = (console::listener(), job::memory_bytes(&options)?);
    let cflags: Vec<String> = cflags.split_whitespace().map(str::to_owned).collect();
    let kernel = job::compile(&path, kernel.as_deref(), &cflags, &listener)?;
    if listing {
        return console::print(job::listing(&kernel, &options)?);
    }
    let given = arrays::read(&kernel, &arguments, memory_bytes)?;
    let is_output = |it: &Parameter| it.passing == Passing::Array && !it.is_const;
    if let Some(folder) = &output {
        ensure!(
            folder.is_dir() || !folder.exists(),
            "--output {} is not a folder",
            folder.display()
        );
        for parameter in kernel.parameters.iter().filter(|it| is_output(it)) {
            claim(folder, parameter)?;
        }
    }

    let launch = Launch { global_size: global, local_size: local, shaves };
    let request = KernelRequest { launch, options, engine, captures_output: false };
    let mut after: Vec<_> = given.iter().map(|it| it.argument.clone()).collect();
    let Ran { mut finished, summary, .. } = job::run(&kernel, &mut after, &request, listener)?;
    let results = (kernel.parameters.iter().zip(given).zip(after))
        .filter(|((parameter, given), after)| is_output(parameter) || given.argument != *after)
        .map(|((parameter, given), argument)| (parameter, Given { argument, ..given }));
    // What the checker has found fault with must not pass for an answer.
    let mut saved = Ok(String::new());
    if finished.record.failure().is_none() {
        saved = save(results.collect(), output.as_deref());
        finished.record.note_result(&saved);
    }
    console::conclude(&request.options, finished)?;
    console::print(saved?)?;
    console::remark(summary.trim_end());
    Ok(())
}

fn file_of(folder: &Path, parameter: &Parameter) -> PathBuf {
    folder.join(format!("{}.npy", parameter.name))
}

fn claim(folder: &Path, parameter: &Parameter) -> Result<()> {
    Ok(claim_output(&file_of(folder, parameter), "--output", FileKind::Numbers)?)
}

/// Writes the arrays in any `folder`, and gives a line on each.
fn save(results: Vec<(&Parameter, Given)>, folder: Option<&Path>) -> Result<String> {
    if let Some(folder) = folder {
        results.iter().filter(|(it, _)| it.is_const).try_for_each(|(it, _)| claim(folder, it))?;
        fs::create_dir_all(folder)
            .with_context(|| format!("cannot create {}", folder.display()))?;
    }
    let mut text = String::new();
    for (parameter, result) in results {
        let array = result.into_array()?;
        text += &format!("output `{}`: {}", parameter.name, arrays::describe(&array));
        if let Some(path) = folder.map(|folder| file_of(folder, parameter)) {
            corefield_formats::npy::write(&path, &array)?;
            text += &format!(", written to {}", path.display());
        }
        text.push('\n');
    }
    Ok(text)
}
