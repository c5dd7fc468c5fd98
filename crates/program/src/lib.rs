//! Programs for any 32-bit, little-endian processor: ELF files, S-records, DWARF and backtraces.
//!
//! An [`Image`] holds a program's bytes, symbols and debugging information. What is particular to
//! a processor comes from the caller, as an [`ElfMachine`] and an [`Unwinder`].

mod dwarf;
mod elf;
mod elf_writer;
mod locate;
mod srec;
mod srec_symbols;
mod unwind;

use std::{fmt::Display, fs::File, io::Read, ops::Range, path::Path, sync::OnceLock};

use corefield_fabric::decode_text;
pub use dwarf::{DebugInfo, Line, Lines, Member, Number, Scope, Storage, Type, Variable};
pub use elf::{ElfMachine, is_elf};
pub use unwind::{Abi, Memory, StackFrame, Unwinder};

const MAX_FILE_BYTES: u64 = 256 << 20;
/// The most memory that a program's segments may take together.
pub const MAX_IMAGE_BYTES: u64 = 256 << 20;

/// A fault of a file. It displays as a message for the user.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

impl Error {
    /// A `problem` at `place`, which is a file or a line of one.
    pub fn new(place: impl Display, problem: impl Display) -> Self {
        Self(format!("{place}: {problem}"))
    }
}

/// Bytes to load at an address.
#[derive(Clone, Debug)]
pub struct Segment {
    /// Where the first byte goes.
    pub address: u32,
    /// The bytes that the file holds.
    pub data: Vec<u8>,
    /// The size in memory. Zeros fill what `data` does not.
    pub size: u32,
}

/// A named part of a program.
#[derive(Debug)]
pub struct Section {
    /// Such as `.text`.
    pub name: String,
    /// Where it starts.
    pub address: u32,
    /// Zero if it takes no memory.
    pub size: u32,
    /// Whether it holds instructions.
    pub is_code: bool,
}

/// An entry of the symbol table.
#[derive(Debug)]
pub struct Symbol {
    /// As the linker knows it.
    pub name: String,
    /// Its value.
    pub address: u32,
    /// Zero if unknown.
    pub size: u32,
    /// The section that it labels; `None` for a mere number.
    pub section: Option<usize>,
    /// Whether other files can refer to it.
    pub is_global: bool,
}

/// Where a program's source lines are to be found.
#[derive(Debug, Default)]
pub enum Origin {
    /// Nowhere.
    #[default]
    Unknown,
    /// In the DWARF of this ELF file.
    Elf(Vec<u8>),
    /// In this list of each instruction's addresses, with the line that made it.
    Assembly(Vec<(Range<u32>, Line)>),
}

/// A linked program.
#[derive(Debug, Default)]
pub struct Image {
    /// The name that messages use.
    pub name: String,
    /// What is to be loaded.
    pub segments: Vec<Segment>,
    /// Empty for bare S-records.
    pub sections: Vec<Section>,
    /// Empty for bare S-records.
    pub symbols: Vec<Symbol>,
    /// The address of the first instruction.
    pub entry: u32,
    /// Where its source lines are.
    pub origin: Origin,
    /// The segments come from S-records, and all else perhaps from the ELF file behind them.
    pub is_srec: bool,
    debug_info: OnceLock<DebugInfo>,
    call_frames: OnceLock<unwind::CallFrames>,
}

impl Image {
    /// A program that holds nothing yet.
    pub fn new(name: &str) -> Self {
        Self { name: name.to_owned(), ..Self::default() }
    }

    /// Reads an ELF executable for `machine`, or S-records. `name` appears in messages.
    pub fn parse(name: &str, bytes: Vec<u8>, machine: &ElfMachine) -> Result<Self, Error> {
        let image = if is_elf(&bytes) {
            elf::parse(name, bytes, machine)?
        } else if srec::is_srec(&decode_text(&bytes[..bytes.len().min(1024)])) {
            srec::parse(name, &decode_text(&bytes))?
        } else if bytes.is_empty() {
            return Err(Error::new(name, "the file is empty"));
        } else {
            return Err(Error::new(
                name,
                "this is not an ELF file, S-records or a .s file of assembly",
            ));
        };
        if image.segments.is_empty() {
            return Err(Error::new(name, "it holds nothing to load"));
        }
        Ok(image)
    }

    /// The value of a symbol.
    pub fn symbol(&self, name: &str) -> Option<u32> {
        let named = self.symbols.iter().filter(|symbol| symbol.name == name);
        named.max_by_key(|symbol| symbol.is_global).map(|symbol| symbol.address)
    }

    /// The symbols that label code or data, with their addresses.
    pub fn labels(&self) -> impl Iterator<Item = (&str, u32)> {
        let labels = self.symbols.iter().filter(|symbol| symbol.section.is_some());
        labels.map(|symbol| (symbol.name.as_str(), symbol.address))
    }

    /// The address and bytes of each piece of code; of everything, if the file has no sections.
    pub fn code(&self) -> Vec<(u32, &[u8])> {
        if self.sections.is_empty() {
            return self
                .segments
                .iter()
                .map(|segment| (segment.address, &segment.data[..]))
                .collect();
        }
        let code = self.sections.iter().filter(|section| section.is_code);
        code.filter_map(|section| {
            Some((section.address, self.bytes(section.address, section.size)?))
        })
        .collect()
    }

    /// The file's contents for `len` bytes at `address`.
    pub fn bytes(&self, address: u32, len: u32) -> Option<&[u8]> {
        let within =
            |segment: &'_ Segment| address.checked_sub(segment.address).map(|start| start as usize);
        self.segments
            .iter()
            .find_map(|segment| segment.data.get(within(segment)?..)?.get(..len as usize))
    }

    /// Whether any of `len` bytes at `address` is part of a segment.
    pub fn covers(&self, address: u32, len: u32) -> bool {
        let end = |start: u32, len: u32| u64::from(start) + u64::from(len);
        let overlaps = |segment: &Segment| {
            u64::from(segment.address) < end(address, len)
                && u64::from(address) < end(segment.address, segment.size)
        };
        self.segments.iter().any(overlaps)
    }

    /// The section called `name`.
    pub fn section(&self, name: &str) -> Option<&Section> {
        self.sections.iter().find(|section| section.name == name)
    }
}

/// Whether `size` bytes at `address` would wrap around to address 0.
fn wraps(address: u32, size: usize) -> bool {
    u64::from(address) + size as u64 > 1 << 32
}

/// Reads the program file at `path`.
pub fn read_file(path: &Path) -> Result<Vec<u8>, Error> {
    let bytes = corefield_fabric::open_input(path).and_then(read_limited);
    bytes.map_err(|cause| Error::new(path.display(), cause))
}

/// Reads a whole file, unless it is too large.
pub fn read_limited(file: File) -> std::io::Result<Vec<u8>> {
    corefield_fabric::note_input(&file);
    let (mut bytes, len) = (Vec::new(), file.metadata()?.len());
    if len > MAX_FILE_BYTES
        || file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_FILE_BYTES
    {
        return Err(std::io::Error::other("a program file is at most 256 MiB"));
    }
    Ok(bytes)
}
