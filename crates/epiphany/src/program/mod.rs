//! Programs for the Epiphany: ELF files, S-records and assembly source.

pub(crate) mod dwarf;
mod elf;
mod elf_writer;
mod flow;
mod locate;
mod srec;
mod twin;
mod unwind;

use std::{
    fs::File,
    io::Read,
    ops::Range,
    path::Path,
    sync::{Arc, OnceLock},
};

use corefield_fabric::decode_text;
use dwarf::{DebugInfo, Line, Storage};
pub(crate) use flow::Flow;
pub use unwind::{Memory, StackFrame};

use crate::{Error, asm};

const MAX_FILE_BYTES: u64 = 256 << 20;
/// Whether `size` bytes at `address` would wrap around to address 0.
fn wraps(address: u32, size: usize) -> bool {
    u64::from(address) + size as u64 > 1 << 32
}

/// The most memory that a program's segments may take together.
pub(crate) const MAX_IMAGE_BYTES: u64 = 256 << 20;
/// Where the compiler's default linker script puts code; on a Parallella, nothing is there.
const DEFAULT_SCRIPT_CODE: Range<u32> = 0x8000_0000..0x8080_0000;

/// Bytes to load at an address, followed by zeros up to `size`.
#[derive(Clone, Debug)]
pub(crate) struct Segment {
    pub address: u32,
    pub data: Vec<u8>,
    pub size: u32,
}

#[derive(Debug)]
pub(crate) struct Section {
    pub name: String,
    pub address: u32,
    pub size: u32,
    pub is_code: bool,
}

#[derive(Debug)]
pub(crate) struct Symbol {
    pub name: String,
    pub address: u32,
    /// Zero if unknown.
    pub size: u32,
    /// The section that it labels; `None` for a mere number.
    pub section: Option<usize>,
    pub is_global: bool,
}

/// What a program was read from, and so where its source lines are to be found.
#[derive(Debug, Default)]
pub(crate) enum Origin {
    #[default]
    Unknown,
    /// A whole ELF file, for its DWARF.
    Elf(Vec<u8>),
    /// The addresses of each instruction, and the place in the source that made it.
    Assembly(Vec<(Range<u32>, asm::Location)>),
}

#[derive(Debug, Default)]
pub(crate) struct Image {
    pub name: String,
    pub segments: Vec<Segment>,
    pub sections: Vec<Section>,
    pub symbols: Vec<Symbol>,
    pub entry: u32,
    pub origin: Origin,
    /// The segments come from S-records, and all else perhaps from the ELF file behind them.
    pub is_srec: bool,
    /// Built with a C library whose `time_t` has 32 bits.
    pub narrow_time: bool,
    pub debug_info: OnceLock<DebugInfo>,
    pub call_frames: OnceLock<unwind::CallFrames>,
}

/// A program that is ready to load. Cloning it is cheap.
#[derive(Clone, Debug)]
pub struct Program(Arc<Image>);

impl Program {
    /// Reads an ELF executable or S-records, told by their content, or a `.s` file of assembly.
    ///
    /// S-records get the symbols of an ELF file in the same folder that has the same bytes.
    pub fn open(path: &Path) -> Result<Self, Error> {
        let name = path.display().to_string();
        let bytes = corefield_fabric::open_input(path)
            .and_then(read_limited)
            .map_err(|cause| Error::input(&name, cause))?;
        let is_source =
            path.extension().is_some_and(|end| end.eq_ignore_ascii_case("s") || end == "asm");
        if is_source && !bytes.starts_with(elf::MAGIC) {
            return asm::assemble(&name, &decode_text(&bytes), path.parent()).map(Self::new);
        }
        Ok(Self::from_bytes(&name, bytes)?.with_symbols_from_beside(path))
    }

    /// Reads an ELF executable or S-records. `name` appears in messages.
    pub fn from_bytes(name: &str, bytes: Vec<u8>) -> Result<Self, Error> {
        let image = if bytes.starts_with(elf::MAGIC) {
            elf::parse(name, bytes)?
        } else if srec::is_srec(&decode_text(&bytes[..bytes.len().min(1024)])) {
            srec::parse(name, &decode_text(&bytes))?
        } else if bytes.is_empty() {
            return Err(Error::input(name, "the file is empty"));
        } else {
            return Err(Error::input(
                name,
                "this is not an ELF file, S-records or a .s file of assembly",
            ));
        };
        if image.segments.is_empty() {
            return Err(Error::input(name, "it holds nothing to load"));
        }
        Ok(Self::new(image))
    }

    /// Assembles and links source in GNU syntax. `name` appears in messages.
    pub fn assemble(name: &str, source: &str) -> Result<Self, Error> {
        asm::assemble(name, source, None).map(Self::new)
    }

    fn new(image: Image) -> Self {
        Self(Arc::new(image))
    }

    /// The name that messages use.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The value of a symbol.
    pub fn symbol(&self, name: &str) -> Option<u32> {
        let named = self.0.symbols.iter().filter(|symbol| symbol.name == name);
        named.max_by_key(|symbol| symbol.is_global).map(|symbol| symbol.address)
    }

    /// The symbols that label code or data, with their addresses.
    pub fn labels(&self) -> impl Iterator<Item = (&str, u32)> {
        let labels = self.0.symbols.iter().filter(|symbol| symbol.section.is_some());
        labels.map(|symbol| (symbol.name.as_str(), symbol.address))
    }

    /// The address and bytes of each piece of code; of everything, if the file has no sections.
    pub fn code(&self) -> Vec<(u32, &[u8])> {
        if self.0.sections.is_empty() {
            return self
                .segments()
                .iter()
                .map(|segment| (segment.address, &segment.data[..]))
                .collect();
        }
        let code = self.0.sections.iter().filter(|section| section.is_code);
        code.filter_map(|section| {
            Some((section.address, self.bytes(section.address, section.size)?))
        })
        .collect()
    }

    /// Whether the program was linked with the compiler's default script, and so needs `e1`.
    pub fn needs_flat_memory(&self) -> bool {
        self.segments().iter().any(|segment| DEFAULT_SCRIPT_CODE.contains(&segment.address))
    }

    /// The program as an ELF executable, with its symbols.
    pub fn to_elf(&self) -> Vec<u8> {
        elf_writer::write(self)
    }

    /// The program as S-records.
    pub fn to_srec(&self) -> String {
        srec::write(&self.0)
    }

    pub(crate) fn segments(&self) -> &[Segment] {
        &self.0.segments
    }

    pub(crate) fn entry(&self) -> u32 {
        self.0.entry
    }

    pub(crate) fn has_narrow_time(&self) -> bool {
        self.0.narrow_time
    }

    /// Hosts of the SREC era may write their data before they load.
    pub(crate) fn clears_memory(&self) -> bool {
        !self.0.is_srec
    }

    /// The file's contents for `len` bytes at `address`.
    fn bytes(&self, address: u32, len: u32) -> Option<&[u8]> {
        let within =
            |segment: &'_ Segment| address.checked_sub(segment.address).map(|start| start as usize);
        self.segments()
            .iter()
            .find_map(|segment| segment.data.get(within(segment)?..)?.get(..len as usize))
    }

    /// Whether any of `len` bytes at `address` is part of a segment.
    pub(crate) fn covers(&self, address: u32, len: u32) -> bool {
        let end = |start: u32, len: u32| u64::from(start) + u64::from(len);
        let overlaps = |segment: &Segment| {
            u64::from(segment.address) < end(address, len)
                && u64::from(address) < end(segment.address, segment.size)
        };
        self.segments().iter().any(overlaps)
    }

    fn section(&self, name: &str) -> Option<&Section> {
        self.0.sections.iter().find(|section| section.name == name)
    }

    /// Where the loader is to write one of its blocks of `len` bytes: in the section of that name,
    /// or else at the `usual` address, unless the program keeps something of its own there.
    pub(crate) fn block_address(&self, name: &str, usual: u32, len: u32) -> Option<u32> {
        // Symbols must not change how S-records are loaded.
        if let Some(section) = self.section(name).filter(|_| !self.0.is_srec) {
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
        address.filter(|_| !self.0.is_srec)
    }
}

/// Reads a whole file, unless it is too large.
pub(crate) fn read_limited(file: File) -> std::io::Result<Vec<u8>> {
    corefield_fabric::note_input(&file);
    let (mut bytes, len) = (Vec::new(), file.metadata()?.len());
    if len > MAX_FILE_BYTES
        || file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_FILE_BYTES
    {
        return Err(std::io::Error::other("a program file is at most 256 MiB"));
    }
    Ok(bytes)
}
