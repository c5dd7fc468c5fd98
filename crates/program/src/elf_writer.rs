//! Writing a program as an ELF executable.

use object::{
    Endianness, elf,
    write::elf::{FileHeader, ProgramHeader, SectionHeader, Sym, Writer},
};

use crate::{ElfMachine, Image};

/// A name as ELF can hold it, which is up to its first NUL.
fn c_name(name: &str) -> &[u8] {
    name.split('\0').next().unwrap_or_default().as_bytes()
}

impl Image {
    /// The program as an ELF executable for `machine`, with its symbols.
    pub fn to_elf(&self, machine: &ElfMachine) -> Vec<u8> {
        let mut file = Vec::new();
        let written = self.write_elf(machine, Writer::new(Endianness::Little, false, &mut file));
        written.expect("a program is far smaller than the 4 GiB that ELF allows");
        file
    }

    fn write_elf<'a>(
        &'a self,
        machine: &ElfMachine,
        mut out: Writer<'a>,
    ) -> object::write::Result<()> {
        // Local symbols must come first.
        let mut symbols: Vec<_> = self.symbols.iter().collect();
        symbols.sort_by_key(|symbol| symbol.is_global);

        // The writer needs room reserved for everything, in the order in which it is then written.
        out.reserve_file_header();
        out.reserve_program_headers(self.segments.len() as u32);
        let offsets: Vec<_> =
            self.segments.iter().map(|it| out.reserve(it.data.len() as u64, 4)).collect();
        let indices: Vec<_> = self.sections.iter().map(|_| out.reserve_section_index()).collect();
        let titles: Vec<_> =
            self.sections.iter().map(|it| out.add_section_name(c_name(&it.name))).collect();
        let names: Vec<_> = symbols.iter().map(|it| out.add_string(c_name(&it.name))).collect();
        let section_of = |index: Option<usize>| indices.get(index?).copied();
        out.reserve_null_symbol_index();
        symbols.iter().for_each(|it| _ = out.reserve_symbol_index(section_of(it.section)));
        out.reserve_symtab_section_index();
        out.reserve_strtab_section_index();
        out.reserve_shstrtab_section_index();
        out.reserve_symtab();
        out.reserve_strtab()?;
        out.reserve_shstrtab()?;
        out.reserve_section_headers();

        let (e_type, e_machine, e_entry) =
            (elf::ET_EXEC, elf::Machine(machine.number), self.entry.into());
        out.write_file_header(&FileHeader { e_type, e_machine, e_entry, ..Default::default() })?;
        out.write_align_program_headers();
        for (segment, &p_offset) in self.segments.iter().zip(&offsets) {
            out.write_program_header(&ProgramHeader {
                p_type: elf::PT_LOAD,
                p_flags: elf::PF_R | elf::PF_W | elf::PF_X,
                p_offset,
                p_vaddr: segment.address.into(),
                p_paddr: segment.address.into(),
                p_filesz: segment.data.len() as u64,
                p_memsz: segment.size.into(),
                p_align: 1,
            });
        }
        for (segment, &offset) in self.segments.iter().zip(&offsets) {
            out.pad_until(offset);
            out.write(&segment.data);
        }
        out.write_null_symbol();
        for (symbol, name) in symbols.iter().zip(names) {
            let binding = if symbol.is_global { elf::STB_GLOBAL } else { elf::STB_LOCAL };
            out.write_symbol(&Sym {
                section: section_of(symbol.section).map(|index| index.0),
                st_name: out.string_offset(Some(name)),
                st_info: elf::SymbolInfo::new(binding, elf::STT_NOTYPE),
                st_other: Default::default(),
                st_shndx: elf::SHN_ABS,
                st_value: symbol.address.into(),
                st_size: symbol.size.into(),
            });
        }
        out.write_strtab();
        out.write_shstrtab();
        out.write_null_section_header();
        for (section, title) in self.sections.iter().zip(titles) {
            let offset = self.segments.iter().zip(&offsets).find_map(|(segment, start)| {
                let within = section.address.checked_sub(segment.address)?;
                ((within as usize) < segment.data.len()).then(|| start + u64::from(within))
            });
            let access = if section.is_code { elf::SHF_EXECINSTR } else { elf::SHF_WRITE };
            out.write_section_header(&SectionHeader {
                sh_name: out.section_name_offset(Some(title)),
                sh_type: if offset.is_some() { elf::SHT_PROGBITS } else { elf::SHT_NOBITS },
                sh_flags: elf::SHF_ALLOC | access,
                sh_addr: section.address.into(),
                sh_offset: offset.unwrap_or(0),
                sh_size: section.size.into(),
                sh_addralign: 1,
                ..Default::default()
            });
        }
        out.write_symtab_section_header(1 + symbols.partition_point(|it| !it.is_global) as u32);
        out.write_strtab_section_header();
        out.write_shstrtab_section_header();
        Ok(())
    }
}
