//! Programs for the Epiphany, and the conventions of its SDK that they follow.

mod flow;
mod unwind;

use std::{
    ops::{Deref, Range},
    path::{Path, PathBuf},
    sync::Arc,
};

use corefield_epiphany_asm::assemble;
use corefield_fabric::decode_text;
use corefield_observe::Frame;
use corefield_program::{ElfMachine, Image, Line, Memory, Section};
pub(crate) use corefield_program::{Segment, StackFrame, Symbol};
pub(crate) use flow::Flow;
use unwind::ABI;
pub(crate) use unwind::Epiphany;

use crate::Error;

const EPIPHANY: ElfMachine = ElfMachine {
    number: 0x1223,
    name: "Epiphany",
    advice: "compile it with e-gcc, or run a host program with `corefield host`",
};
/// Where the compiler's default linker script puts code; on a Parallella, nothing is there.
const DEFAULT_SCRIPT_CODE: Range<u32> = 0x8000_0000..0x8080_0000;
/// The most calls that a report shows.
const MAX_REPORTED_FRAMES: usize = 64;

/// A program that is ready to load. Its [`Image`] has its symbols and lines. Cloning it is cheap.
#[derive(Clone, Debug)]
pub struct Program(pub(crate) Arc<Image>);

impl Deref for Program {
    type Target = Image;

    fn deref(&self) -> &Image {
        &self.0
    }
}

impl Program {
    /// Reads an ELF executable or S-records, told by their content, or a `.s` file of assembly.
    ///
    /// S-records get the symbols of an ELF file in the same folder that has the same bytes.
    pub fn open(path: &Path) -> Result<Self, Error> {
        let (name, bytes) = (path.display().to_string(), corefield_program::read_file(path)?);
        let is_source =
            path.extension().is_some_and(|end| end.eq_ignore_ascii_case("s") || end == "asm");
        if is_source && !corefield_program::is_elf(&bytes) {
            return Ok(Self(assemble(&name, &decode_text(&bytes), path.parent())?.into()));
        }
        Ok(Self(parse(&name, bytes)?.with_symbols_beside(path, &EPIPHANY).into()))
    }

    /// Reads an ELF executable or S-records. `name` appears in messages.
    pub fn from_bytes(name: &str, bytes: Vec<u8>) -> Result<Self, Error> {
        Ok(Self(parse(name, bytes)?.into()))
    }

    /// Assembles and links source in GNU syntax. `name` appears in messages.
    pub fn assemble(name: &str, source: &str) -> Result<Self, Error> {
        Ok(Self(assemble(name, source, None)?.into()))
    }

    /// For S-records, the same program with the symbols of whichever of `files` it was made from.
    /// Any other program, and one that comes from none of them, stays as it is.
    pub fn with_symbols(self, files: &[PathBuf]) -> Result<Self, Error> {
        for file in files {
            if let Some(image) = self.with_symbols_of(file, &EPIPHANY)? {
                return Ok(Self(image.into()));
            }
        }
        Ok(self)
    }

    /// Whether these are S-records that were made from the ELF file `file`.
    pub fn was_made_from(&self, file: &Path) -> Result<bool, Error> {
        Ok(self.with_symbols_of(file, &EPIPHANY)?.is_some())
    }

    /// The name that messages use.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether the program was linked with the compiler's default script, and so needs `e1`.
    pub fn needs_flat_memory(&self) -> bool {
        self.segments.iter().any(|segment| DEFAULT_SCRIPT_CODE.contains(&segment.address))
    }

    /// The program as an ELF executable, with its symbols.
    pub fn to_elf(&self) -> Vec<u8> {
        self.0.to_elf(&EPIPHANY)
    }

    /// Whether both are the same load of the same file.
    pub(crate) fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// The place of the instruction at `pc`, and then of each call that was inlined around it.
    /// For a caller, pass the address of its call, or the return address less 2.
    #[doc(hidden)]
    pub fn frames(&self, pc: u32) -> Vec<Frame> {
        let frame = |(function, line): (_, Option<&Line>)| Frame {
            function,
            file: line.map(|line| line.file.to_string()),
            line: line.map(|line| line.number),
            pc: Some(pc),
        };
        self.call_chain_at(pc).into_iter().map(frame).collect()
    }

    /// The calls in progress, from `innermost` out to `main`; at most `limit` of them.
    pub(crate) fn unwind(
        &self,
        innermost: StackFrame,
        memory: Memory,
        limit: usize,
    ) -> Vec<StackFrame> {
        self.0.unwind(&Epiphany, innermost, memory, limit)
    }

    /// The places of the calls in progress, from `innermost` out to `main`, inlined ones included.
    pub(crate) fn backtrace(&self, innermost: StackFrame, memory: Memory) -> Vec<Frame> {
        let stack = self.unwind(innermost, memory, MAX_REPORTED_FRAMES);
        stack.iter().flat_map(|frame| self.frames(frame.lookup_pc())).collect()
    }

    /// The part of a local variable that `size` bytes at `address` are, in a call that has come
    /// to `pc`, and that was entered with `entry_sp` in the stack pointer.
    #[doc(hidden)]
    pub fn local_at(&self, address: u32, size: u32, pc: u32, entry_sp: u32) -> Option<String> {
        self.local_in(&StackFrame::bare(pc, entry_sp, &ABI), address, size)
    }

    pub(crate) fn segments(&self) -> &[Segment] {
        &self.segments
    }

    pub(crate) fn sections(&self) -> &[Section] {
        &self.sections
    }

    pub(crate) fn entry(&self) -> u32 {
        self.entry
    }

    /// Whether it was built with GCC 4 or 5, whose C library's `time_t` has 32 bits.
    pub(crate) fn has_narrow_time(&self) -> bool {
        let comment = self.section_data(".comment").filter(|_| !self.is_srec);
        String::from_utf8_lossy(comment.unwrap_or_default()).split('\0').any(|line| {
            line.starts_with("GCC") && [") 4.", ") 5."].iter().any(|old| line.contains(old))
        })
    }

    /// Hosts of the SREC era may write their data before they load.
    pub(crate) fn clears_memory(&self) -> bool {
        !self.is_srec
    }

    /// Where the loader is to write one of its blocks of `len` bytes: in the section of that name,
    /// or else at the `usual` address, unless the program keeps something of its own there.
    pub(crate) fn block_address(&self, name: &str, usual: u32, len: u32) -> Option<u32> {
        // Symbols must not change how S-records are loaded.
        if let Some(section) = self.section(name).filter(|_| !self.is_srec) {
            return Some(section.address);
        }
        let blank = self.bytes(usual, len).is_some_and(|bytes| bytes.iter().all(|&byte| byte == 0));
        let from_sdk = !self.clears_memory() || self.section("ivt_reset").is_some();
        (!self.covers(usual, len) || blank && from_sdk).then_some(usual)
    }

    /// The word in which the start-up code looks for what the loader has done.
    pub(crate) fn loader_flags(&self) -> Option<u32> {
        let section = self.section("loader_cfg").filter(|section| section.size >= 4);
        let address = self.symbol("__loader_flags").or(section.map(|section| section.address));
        address.filter(|_| !self.is_srec)
    }
}

fn parse(name: &str, bytes: Vec<u8>) -> Result<Image, Error> {
    let mut image = Image::parse(name, bytes, &EPIPHANY)?;
    // The SDK's loader ignores the entry point, and users' linker scripts do not always set it.
    if image.sections.iter().any(|it| it.name == "ivt_reset" && it.address == 0 && it.size > 0) {
        image.entry = 0;
    }
    Ok(image)
}
