//! Reading ELF executables.

use object::{
    LittleEndian as LE,
    elf::{self, FileHeader32},
    read::elf::{FileHeader, ProgramHeader, SectionHeader, SectionTable, Sym},
};

use super::{Image, MAX_IMAGE_BYTES, Origin, Section, Segment, Symbol};
use crate::Error;

pub(super) const MAGIC: &[u8] = b"\x7fELF";
pub(super) const EPIPHANY: u16 = 0x1223;
const MAX_NAME_BYTES: usize = 256;

type Sections<'a> = SectionTable<'a, FileHeader32<LE>>;

pub(super) fn parse(name: &str, bytes: Vec<u8>) -> Result<Image, Error> {
    let mut image = read(&bytes).map_err(|problem| Error::input(name, problem))?;
    (image.name, image.origin) = (name.to_owned(), Origin::Elf(bytes));
    Ok(image)
}

/// The contents of the section called `name`.
pub(super) fn section_data<'a>(bytes: &'a [u8], name: &str) -> Option<&'a [u8]> {
    let sections = FileHeader32::<LE>::parse(bytes).ok()?.sections(LE, bytes).ok()?;
    sections.section_by_name(LE, name.as_bytes())?.1.data(LE, bytes).ok()
}

fn read(bytes: &[u8]) -> Result<Image, String> {
    let damaged = |part: &str| {
        format!(
            "the ELF file is truncated or damaged: {part} cannot be read from its {} bytes",
            bytes.len()
        )
    };
    check_processor(bytes.first_chunk().ok_or_else(|| damaged("the header"))?)?;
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
    // The SDK's loader ignores the entry point, and users' linker scripts do not always set it.
    if image
        .sections
        .iter()
        .any(|section| section.name == "ivt_reset" && section.address == 0 && section.size > 0)
    {
        image.entry = 0;
    }
    let comment = String::from_utf8_lossy(section_data(bytes, ".comment").unwrap_or_default());
    image.narrow_time = comment.split('\0').any(|line| {
        line.starts_with("GCC") && [") 4.", ") 5."].iter().any(|old| line.contains(old))
    });
    Ok(image)
}

fn check_processor(header: &[u8; 20]) -> Result<(), String> {
    let field = [header[18], header[19]];
    let machine =
        if header[5] == 2 { u16::from_be_bytes(field) } else { u16::from_le_bytes(field) };
    let other = match machine {
        EPIPHANY => return Ok(()),
        3 => "i386".to_owned(),
        40 => "ARM".to_owned(),
        62 => "x86-64".to_owned(),
        183 => "AArch64".to_owned(),
        243 => "RISC-V".to_owned(),
        number => format!("processor number {number}"),
    };
    Err(format!(
        "this ELF file is for {other}, not for Epiphany; compile it with e-gcc, or run a host program with `corefield host`"
    ))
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
