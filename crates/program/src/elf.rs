//! Reading ELF executables.

use object::{
    LittleEndian as LE,
    elf::{self, FileHeader32},
    read::elf::{FileHeader, ProgramHeader, SectionHeader, SectionTable, Sym},
};

use crate::{Error, Image, MAX_IMAGE_BYTES, Origin, Section, Segment, Symbol};

const MAX_NAME_BYTES: usize = 256;

type Sections<'a> = SectionTable<'a, FileHeader32<LE>>;

/// The processor that an ELF file must be for.
pub struct ElfMachine {
    /// Its `e_machine`.
    pub number: u16,
    /// Its name in messages.
    pub name: &'static str,
    /// What to tell a user whose file is for another processor.
    pub advice: &'static str,
}

/// Whether `bytes` begin as an ELF file does.
pub fn is_elf(bytes: &[u8]) -> bool {
    bytes.starts_with(&elf::ELFMAG)
}

pub(super) fn parse(name: &str, bytes: Vec<u8>, machine: &ElfMachine) -> Result<Image, Error> {
    let mut image = read(&bytes, machine).map_err(|problem| Error::new(name, problem))?;
    (image.name, image.origin) = (name.to_owned(), Origin::Elf(bytes));
    Ok(image)
}

impl Image {
    /// The contents of the ELF section called `name`, whether or not it is loaded.
    pub fn section_data(&self, name: &str) -> Option<&[u8]> {
        let Origin::Elf(bytes) = &self.origin else { return None };
        let sections = FileHeader32::<LE>::parse(&**bytes).ok()?.sections(LE, &**bytes).ok()?;
        sections.section_by_name(LE, name.as_bytes())?.1.data(LE, &**bytes).ok()
    }
}

fn read(bytes: &[u8], machine: &ElfMachine) -> Result<Image, String> {
    let damaged = |part: &str| {
        format!(
            "the ELF file is truncated or damaged: {part} cannot be read from its {} bytes",
            bytes.len()
        )
    };
    check_processor(bytes.first_chunk().ok_or_else(|| damaged("the header"))?, machine)?;
    let header = FileHeader32::<LE>::parse(bytes).map_err(|_| damaged("the header"))?;
    if header.e_type(LE) != elf::ET_EXEC {
        return Err("this ELF file is not an executable; link it first".to_owned());
    }

    let mut image = Image { entry: header.e_entry(LE), ..Image::default() };
    let mut total = 0;
    let headers =
        header.program_headers(LE, bytes).map_err(|_| damaged("the table of segments"))?;
    for (index, segment) in headers.iter().enumerate() {
        let (address, size) = (segment.p_vaddr(LE), segment.p_memsz(LE));
        if segment.p_type(LE) != elf::PT_LOAD || size == 0 {
            continue;
        }
        let data = segment.data(LE, bytes).ok().filter(|data| data.len() <= size as usize);
        let data = data.ok_or_else(|| damaged(&format!("segment {index}")))?;
        total += u64::from(size);
        if total > MAX_IMAGE_BYTES {
            return Err(format!(
                "segment {index}, of {size} bytes at {address:#010x}, takes the program over 256 MiB of memory"
            ));
        }
        if super::wraps(address, size as usize) {
            return Err(format!(
                "segment {index}, of {size} bytes at {address:#010x}, runs past the last address"
            ));
        }
        image.segments.push(Segment { address, data: data.to_vec(), size });
    }

    let sections = header.sections(LE, bytes).map_err(|_| damaged("the table of sections"))?;
    image.sections = read_sections(&sections).map_err(|_| damaged("a section's name"))?;
    image.symbols = read_symbols(&sections, bytes).map_err(|_| damaged("the table of symbols"))?;
    Ok(image)
}

fn check_processor(header: &[u8; 20], wanted: &ElfMachine) -> Result<(), String> {
    let field = [header[18], header[19]];
    let machine =
        if header[5] == 2 { u16::from_be_bytes(field) } else { u16::from_le_bytes(field) };
    let other = match machine {
        _ if machine == wanted.number => return Ok(()),
        3 => "i386".to_owned(),
        40 => "ARM".to_owned(),
        62 => "x86-64".to_owned(),
        183 => "AArch64".to_owned(),
        243 => "RISC-V".to_owned(),
        number => format!("processor number {number}"),
    };
    Err(format!("this ELF file is for {other}, not for {}; {}", wanted.name, wanted.advice))
}

fn text(name: &[u8]) -> String {
    String::from_utf8_lossy(&name[..name.len().min(MAX_NAME_BYTES)]).replace(char::is_control, "?")
}

fn read_sections(sections: &Sections) -> object::Result<Vec<Section>> {
    let read = |header: &elf::SectionHeader32<LE>| {
        let flags = header.sh_flags(LE);
        Ok(Section {
            name: text(sections.section_name(LE, header)?),
            address: header.sh_addr(LE),
            size: if flags.contains(elf::SHF_ALLOC) { header.sh_size(LE) } else { 0 },
            is_code: flags.contains(elf::SHF_EXECINSTR),
        })
    };
    sections.iter().map(read).collect()
}

fn read_symbols(sections: &Sections, bytes: &[u8]) -> object::Result<Vec<Symbol>> {
    let table = sections.symbols(LE, bytes, elf::SHT_SYMTAB)?;
    let mut symbols = Vec::new();
    for (index, symbol) in table.enumerate() {
        if !symbol.is_undefined(LE)
            && ![elf::STT_FILE, elf::STT_SECTION].contains(&symbol.st_type())
        {
            symbols.push(Symbol {
                name: text(table.symbol_name(LE, symbol)?),
                address: symbol.st_value(LE),
                size: symbol.st_size(LE),
                section: table.symbol_section(LE, symbol, index)?.map(|section| section.0),
                is_global: !symbol.is_local(),
            });
        }
    }
    Ok(symbols)
}
