//! Source text and instructions.

use std::{env, fs::File, io::Read, path::Path};

use corefield_fabric::decode_text;
use corefield_program::Line;

use crate::{Result, refuse, stack::Frame, view::View};

const MAX_SOURCE_BYTES: u64 = 16 << 20;
/// Those who look backwards from an instruction assume that none is longer than this.
const LONGEST_INSTRUCTION: u32 = 4;

/// A file's path from the present folder, if it lies under that.
pub fn short(file: &str) -> &str {
    let within = env::current_dir().ok().and_then(|here| Path::new(file).strip_prefix(here).ok());
    within.and_then(Path::to_str).unwrap_or(file)
}

/// `main.c:12`.
pub fn show_line(line: &Line) -> String {
    format!("{}:{}", short(&line.file), line.number)
}

/// `main at main.c:12`, or as much of that as is known of `pc`.
pub fn place_of(view: View, core: u32, pc: u32) -> String {
    let Some(program) = view.target.image(core) else { return format!("{pc:#010x}") };
    match program.call_chain_at(pc).swap_remove(0) {
        (Some(function), Some(line)) => format!("{function} at {}", show_line(line)),
        (None, Some(line)) => show_line(line),
        _ => program.symbol_at(pc).unwrap_or_else(|| format!("{pc:#010x}")),
    }
}

/// The lines of a source file, without any characters that would command a terminal.
pub fn source(file: &str) -> Result<Vec<String>> {
    let mut bytes = Vec::new();
    // The program names the file, and might name a device or a pipe.
    if !Path::new(file).is_file()
        || File::open(file)
            .and_then(|it| it.take(MAX_SOURCE_BYTES).read_to_end(&mut bytes))
            .is_err()
    {
        refuse!("cannot read the source file {file}");
    }
    let clean = |line: &str| line.replace(|it: char| it.is_control() && it != '\t', "?");
    Ok(decode_text(&bytes).lines().map(clean).collect())
}

/// One instruction, ready to show.
pub struct Instruction {
    pub address: u32,
    pub bytes: Vec<u8>,
    /// As objdump prints it, with the name of a branch's target.
    pub text: String,
    pub symbol: Option<String>,
    pub line: Option<Line>,
}

impl View<'_> {
    /// The line that `frame` is at, or failing that the one at which the program begins.
    pub fn present_line(self, frame: &Frame) -> Option<Line> {
        let statements = self.statements(frame.core)?;
        let main = || statements.of_function("main").into_iter().find_map(|(_, it)| Some(it?.line));
        frame
            .line
            .clone()
            .filter(|line| statements.has_source(line))
            .or_else(main)
            .or(frame.line.clone())
    }

    /// At most `count` instructions from `address` on.
    pub fn instructions(self, core: u32, address: u32, count: usize) -> Vec<Instruction> {
        let (code, program) = (self.read_some(core, address, 4 * count), self.target.image(core));
        let symbol = |address| program.and_then(|program| program.symbol_at(address));
        let mut offset = 0;
        let next = || {
            let (rest, address) = (&code[offset..], address.wrapping_add(offset as u32));
            let (size, mut text, branch) = self.target.architecture().disassemble(rest, address)?;
            offset += size;
            text.extend(branch.and_then(symbol).map(|name| format!(" <{name}>")));
            let line = program.and_then(|program| program.debug_info().lines.at(address).cloned());
            Some(Instruction {
                address,
                bytes: rest[..size].to_vec(),
                text,
                symbol: symbol(address),
                line,
            })
        };
        std::iter::from_fn(next).take(count).collect()
    }

    /// At most `count` instructions that end at `address`.
    pub fn instructions_before(self, core: u32, address: u32, count: usize) -> Vec<Instruction> {
        // Instructions differ in length, but a listing that starts well before soon falls in step.
        let reach = LONGEST_INSTRUCTION * (count as u32 + 8);
        let floor = (address & !self.offset_mask()).max(address.saturating_sub(reach));
        let starts = (floor..address).step_by(2).take(4);
        let ends_there = |start: u32| {
            let mut all = self.instructions(core, start, (address - start) as usize / 2);
            all.retain(|it| it.address < address);
            let last = all.last()?;
            (last.address + last.bytes.len() as u32 == address).then_some(all)
        };
        let mut all = starts.into_iter().find_map(ends_there).unwrap_or_default();
        all.split_off(all.len().saturating_sub(count))
    }
}
