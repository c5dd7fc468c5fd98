//! `corefield._native`, the private half of the Python package in `python/corefield`.
//!
//! Python has the public classes, with their types and documentation. This side trusts none of what
//! it is given: a wrong argument is an exception, and never a panic.

#![expect(clippy::unit_arg, reason = "`Ok(chip.operation())` is the whole body of many bindings")]

mod arguments;
mod bytes;
mod epiphany;
mod epu;
mod failure;
mod generate;
mod jobs;
mod myriad;
mod network;
mod options;
mod records;
mod solve;
mod work;

use std::{ffi::OsString, path::PathBuf, process::ExitCode};

use pyo3::prelude::*;

/// Runs the command line `words`, and gives its exit status. `program` runs it again.
#[pyfunction]
fn main(py: Python<'_>, words: Vec<OsString>, program: PathBuf) -> u8 {
    corefield::cli::set_program(program);
    let status = py.detach(|| corefield::cli::main(words));
    (0..=u8::MAX).find(|&code| ExitCode::from(code) == status).unwrap_or(1)
}

#[pymodule(gil_used = true)]
mod _native {
    #[pymodule_export]
    use super::{
        arguments::ElementType,
        bytes::Bytes,
        epiphany::{Board, Program, run},
        epu::{
            Accumulator, Comparison, Epu, FixedPoint, LocalArray, Mask, Operator, Patches, Table,
            Tensor, Unary, Var,
        },
        generate::generate,
        jobs::sweep,
        main,
        myriad::{
            Buffer, DmaEnd, Fp64, Kernel, LaneMask, LaneOperator, Leon, Mailbox, Mutex, Myriad,
            Processor, Register, Shave, Task, Ticket, list_c, run_c,
        },
        network::Network,
        records::{page, read_record, summary, write_text},
        solve::{Cholesky, solve},
        work::note_fork,
    };

    #[pymodule_export]
    const CHECK_KINDS: &[&str] = &corefield_observe::check::KINDS;
    #[pymodule_export]
    const TRACE_FAILED: &str = corefield_observe::profile::TRACE_FAILED;
    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
