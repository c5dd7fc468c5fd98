//! `corefield machines`: lists the built-in machines, or describes one.

use std::{
    io::{self, Write},
    num::ParseIntError,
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

pub fn run(arguments: Arguments) -> anyhow::Result<()> {
    let mut out = io::stdout().lock();
    let Some(name) = arguments.machine else {
        for name in Machine::built_in_names() {
            writeln!(out, "{name:8} {}", Machine::load(name)?.description())?;
        }
        return Ok(());
    };
    let mut machine = Machine::load(&name)?;
    arguments.set.iter().try_for_each(|setting| machine.set(setting))?;
    corefield_jobs::check_machine(&machine).map_err(anyhow::Error::from_boxed)?;
    if arguments.address.is_some() {
        machine.expect_family("epiphany")?;
        anyhow::ensure!(cfg!(feature = "epiphany"), "--address needs the `epiphany` feature");
    } else {
        let title = format!("{}: {}", machine.name(), machine.description());
        writeln!(out, "{}\n", title.trim_end_matches([':', ' ']))?;
    }
    #[cfg(feature = "epiphany")]
    if machine.family() == "epiphany" {
        let layout = corefield_epiphany::Layout::new(&machine)?;
        if let Some(address) = arguments.address {
            writeln!(out, "{address:#010x} is {}", layout.describe(address))?;
            return Ok(());
        }
        writeln!(out, "{layout}")?;
    }
    Ok(write!(out, "Parameters:\n{machine}")?)
}
