//! From an address to a symbol and a source line.

use addr2line::gimli::{self, Dwarf, EndianSlice, LittleEndian};

use super::{Origin, Program, Symbol, elf};

impl Program {
    /// The symbol that `address` lies in, with the offset if there is one: `main+0x1c`.
    pub(crate) fn symbol_at(&self, address: u32) -> Option<String> {
        let holds = |symbol: &&Symbol| {
            let section = symbol.section.and_then(|index| self.0.sections.get(index));
            let in_section =
                section.is_some_and(|section| address.wrapping_sub(section.address) < section.size);
            in_section
                && symbol.address <= address
                && (symbol.size == 0 || address - symbol.address < symbol.size)
        };
        let symbol = self
            .0
            .symbols
            .iter()
            .filter(holds)
            .max_by_key(|symbol| (symbol.size != 0, symbol.address, symbol.is_global))?;
        Some(match address - symbol.address {
            0 => symbol.name.clone(),
            offset => format!("{}+{offset:#x}", symbol.name),
        })
    }

    /// What is known of `pc`, ready to follow it in a message: ` in main+0x1c (a.c:7)`.
    pub(crate) fn locate(&self, pc: u32) -> String {
        let line = match &self.0.origin {
            Origin::Srec => None,
            Origin::Elf(bytes) => dwarf_line(bytes, pc),
            Origin::Assembly(lines) => lines
                .iter()
                .find(|(range, _)| range.contains(&pc))
                .map(|(_, place)| place.to_string()),
        };
        let symbol = self.symbol_at(pc).map(|symbol| format!(" in {symbol}"));
        symbol.into_iter().chain(line.map(|line| format!(" ({line})"))).collect()
    }
}

fn dwarf_line(bytes: &[u8], pc: u32) -> Option<String> {
    let section = |id: gimli::SectionId| {
        Ok::<_, gimli::Error>(EndianSlice::new(
            elf::section_data(bytes, id.name()).unwrap_or_default(),
            LittleEndian,
        ))
    };
    let context = addr2line::Context::from_dwarf(Dwarf::load(section).ok()?).ok()?;
    let place = context.find_location(pc.into()).ok()??;
    Some(format!("{}:{}", place.file?.replace(char::is_control, "?"), place.line?))
}
