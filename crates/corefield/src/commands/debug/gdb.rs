//! `--gdb PORT`, on `run` and `host`.

use std::{
    net::{Ipv4Addr, TcpListener},
    process::ExitCode,
};

use anyhow::Context;

use super::Session;

#[derive(clap::Args)]
pub struct GdbOption {
    /// Wait for GDB on this port of 127.0.0.1, as e-server does on 51000; 0 takes any free one
    #[arg(long = "gdb", value_name = "PORT")]
    pub port: Option<u16>,
}

/// Serves the first GDB that connects. A run that it kills has failed.
pub fn serve(
    port: u16,
    start: impl FnOnce() -> anyhow::Result<Session>,
) -> anyhow::Result<ExitCode> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
        .with_context(|| format!("--gdb: cannot listen on port {port}"))?;
    let Session { mut debugger, statuses } = start()?;
    if debugger.await_program()? {
        eprintln!("waiting for GDB: target remote {}", listener.local_addr()?);
        let (connection, _) = listener.accept()?;
        drop(listener);
        connection.set_nodelay(true)?;
        corefield_debug::gdb::serve(debugger, connection.try_clone()?, connection)?;
    } else {
        drop(debugger);
    }
    Ok(statuses.try_iter().last().unwrap_or(ExitCode::FAILURE))
}
