//! `corefield machines`: lists the built-in machines, or describes one.

use std::{
    io::{self, Write},
    num::ParseIntError,
    process::ExitCode,
};

use corefield_fabric::Machine;

#[derive(clap::Args)]
pub struct Arguments {
    /// A built-in machine or a machine file
    #[arg(value_name = "NAME|FILE")]
    machine: Option<String>,
    /// Say which core, bank and offset an Epiphany address is
    #[arg(long, requires = "machine", value_parser = parse_address)]
    address: Option<u32>,
    /// Change one parameter of the machine
    #[arg(long, requires = "machine", value_name = "KEY=VALUE")]
    set: Vec<String>,
}

fn parse_address(text: &str) -> Result<u32, ParseIntError> {
    let text = text.to_ascii_lowercase().replace('_', "");
    text.strip_prefix("0x").map_or_else(|| text.parse(), |digits| u32::from_str_radix(digits, 16))
}

pub fn run(arguments: Arguments) -> anyhow::Result<ExitCode> {
    let mut out = io::stdout().lock();
    let Some(name) = arguments.machine else {
        for name in Machine::built_in_names() {
            writeln!(out, "{name:8} {}", Machine::load(name)?.description())?;
        }
        return Ok(ExitCode::SUCCESS);
    };
    let mut machine = Machine::load(&name)?;
    arguments.set.iter().try_for_each(|setting| machine.set(setting))?;
    corefield_jobs::check_machine(&machine).map_err(anyhow::Error::from_boxed)?;
    let map = address_map(&machine, arguments.address)?;
    if arguments.address.is_some() {
        machine.expect_family("epiphany")?;
        write!(out, "{map}")?;
    } else {
        let title = format!("{}: {}", machine.name(), machine.description());
        write!(out, "{}\n\n{map}Parameters:\n{machine}", title.trim_end_matches([':', ' ']))?;
    }
    Ok(ExitCode::SUCCESS)
}

/// The map of an Epiphany machine, or what lies at one address of it.
#[cfg(feature = "epiphany")]
fn address_map(machine: &Machine, address: Option<u32>) -> anyhow::Result<String> {
    if machine.family() != "epiphany" {
        return Ok(String::new());
    }
    let layout = corefield_epiphany::Layout::new(machine)?;
    Ok(address.map_or_else(
        || format!("{layout}\n"),
        |address| format!("{address:#010x} is {}\n", layout.describe(address)),
    ))
}

#[cfg(not(feature = "epiphany"))]
fn address_map(_: &Machine, address: Option<u32>) -> anyhow::Result<String> {
    anyhow::ensure!(address.is_none(), "--address needs a build with the `epiphany` feature");
    Ok(String::new())
}
