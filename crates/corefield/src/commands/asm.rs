//! `corefield asm`: assembles and links one file.

use std::path::PathBuf;

use corefield_epiphany::Program;
use corefield_fabric::{FileKind, claim_output, write_file};

#[derive(clap::Args)]
pub struct Arguments {
    /// Epiphany assembly in GNU syntax
    #[arg(value_name = "FILE.s")]
    source: PathBuf,
    /// The executable: S-records if its name ends in .srec, and otherwise ELF
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
}

pub fn run(Arguments { source, output }: Arguments) -> anyhow::Result<()> {
    claim_output(&output, "-o", FileKind::Program)?;
    let program = Program::open(&source)?;
    let is_srec =
        output.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("srec"));
    let bytes = if is_srec { program.to_srec().into_bytes() } else { program.to_elf() };
    Ok(write_file(&output, |out| out.write_all(&bytes))?)
}
