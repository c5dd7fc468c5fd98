//! `corefield disasm`: lists a program's code.

use std::{
    collections::BTreeMap,
    io::{self, BufWriter, Write},
    path::PathBuf,
};

use corefield_epiphany::{Program, disassemble};

#[derive(clap::Args)]
pub struct Arguments {
    /// An ELF, SREC or assembly file
    program: PathBuf,
}

pub fn run(arguments: Arguments) -> anyhow::Result<()> {
    let program = Program::open(&arguments.program)?;
    let labels: BTreeMap<u32, &str> =
        program.labels().map(|(name, address)| (address, name)).collect();
    let mut out = BufWriter::new(io::stdout().lock());
    for (address, code) in program.code() {
        for line in disassemble(code, address) {
            if let Some(label) = labels.get(&line.address()) {
                writeln!(out, "\n{label}:")?;
            }
            let encoding = format!("{:0digits$x}", line.word(), digits = 2 * line.size() as usize);
            let target = line
                .target()
                .and_then(|target| labels.get(&target))
                .map(|label| format!(" <{label}>"));
            writeln!(
                out,
                "{:10x}:  {encoding:8}  {line}{}",
                line.address(),
                target.unwrap_or_default()
            )?;
        }
    }
    Ok(out.flush()?)
}
