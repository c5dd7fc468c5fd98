//! `--trace-instructions`: a line on standard error for each instruction.

use std::io::{self, BufWriter, Stderr, Write};

use super::Probe;
use crate::{Board, Disassembly, Error, engine::Core, isa::Instruction};

pub(super) struct Printer(BufWriter<Stderr>);

impl Default for Printer {
    fn default() -> Self {
        Self(BufWriter::with_capacity(1 << 16, io::stderr()))
    }
}

impl Probe for Printer {
    /// The fields have fixed widths, so that a plain `sort` puts the lines in order of time.
    fn before(&mut self, Core { cpu, view, .. }: &Core, _: &Instruction) -> bool {
        let text = Disassembly::new(cpu.pc, view.fetch(cpu.pc).unwrap_or_default());
        let (cycle, id, count, pc) = (cpu.cycle, cpu.id, cpu.instructions, cpu.pc);
        writeln!(self.0, "{cycle:012} {id:#05x} {count:012} {pc:08x} {text}").is_err()
    }

    fn paused(&mut self, _: &mut Board) -> Result<(), Error> {
        Err(Error::new("output", "the trace of instructions cannot be written"))
    }

    fn flush(&mut self) {
        // A failure shows again at the next line.
        let _ = self.0.flush();
    }
}
