//! Writing a program as an ELF executable.

use crate::{ElfMachine, Image};

const HEADER_BYTES: usize = 52;
const SEGMENT_HEADER_BYTES: usize = 32;
const SECTION_HEADER_BYTES: usize = 40;
const SYMBOL_BYTES: u32 = 16;

const PROGBITS: u32 = 1;
const SYMTAB: u32 = 2;
const STRTAB: u32 = 3;
const NOBITS: u32 = 8;
const WRITABLE_DATA: u32 = 3;
const CODE: u32 = 6;
const ABSOLUTE: u32 = 0xFFF1;

fn words(out: &mut Vec<u8>, words: &[u32]) {
    out.extend(words.iter().flat_map(|word| word.to_le_bytes()));
}

/// Appends `bytes` to the file on a word boundary, and returns where.
fn append(file: &mut Vec<u8>, bytes: &[u8]) -> u32 {
    let position = file.len().next_multiple_of(4);
    file.resize(position, 0);
    file.extend(bytes);
    position as u32
}

impl Image {
    /// The program as an ELF executable for `machine`, with its symbols.
    pub fn to_elf(&self, machine: &ElfMachine) -> Vec<u8> {
        let image = self;
        let mut file = vec![0; HEADER_BYTES + SEGMENT_HEADER_BYTES * image.segments.len()];
        let (mut segment_headers, mut positions) = (Vec::new(), Vec::new());
        for segment in &image.segments {
            let position = append(&mut file, &segment.data);
            positions.push(position);
            // A loadable segment that may be read, written and executed.
            words(
                &mut segment_headers,
                &[
                    1,
                    position,
                    segment.address,
                    segment.address,
                    segment.data.len() as u32,
                    segment.size,
                    7,
                    1,
                ],
            );
        }

        let mut strings = vec![0];
        let mut name = |text: &str| {
            let position = strings.len() as u32;
            strings.extend(text.bytes().chain([0]));
            position
        };
        let mut section_headers = vec![0; SECTION_HEADER_BYTES];
        for section in &image.sections {
            let position = image.segments.iter().zip(&positions).find_map(|(segment, position)| {
                let offset = section.address.checked_sub(segment.address)?;
                ((offset as usize) < segment.data.len()).then(|| position + offset)
            });
            let (kind, flags) = (
                if position.is_some() { PROGBITS } else { NOBITS },
                if section.is_code { CODE } else { WRITABLE_DATA },
            );
            words(
                &mut section_headers,
                &[
                    name(&section.name),
                    kind,
                    flags,
                    section.address,
                    position.unwrap_or(0),
                    section.size,
                    0,
                    0,
                    1,
                    0,
                ],
            );
        }

        // Local symbols must come first.
        let mut symbols: Vec<_> = image.symbols.iter().collect();
        symbols.sort_by_key(|symbol| symbol.is_global);
        let first_global = 1 + symbols.partition_point(|symbol| !symbol.is_global) as u32;
        let mut table = vec![0; SYMBOL_BYTES as usize];
        for symbol in symbols {
            let section = symbol.section.map_or(ABSOLUTE, |index| index as u32 + 1);
            words(
                &mut table,
                &[
                    name(&symbol.name),
                    symbol.address,
                    symbol.size,
                    section << 16 | u32::from(symbol.is_global) << 4,
                ],
            );
        }
        let (table_name, strings_name, strings_index) =
            (name(".symtab"), name(".strtab"), image.sections.len() as u32 + 2);
        let (table_at, strings_at) = (append(&mut file, &table), append(&mut file, &strings));
        words(
            &mut section_headers,
            &[
                table_name,
                SYMTAB,
                0,
                0,
                table_at,
                table.len() as u32,
                strings_index,
                first_global,
                4,
                SYMBOL_BYTES,
            ],
        );
        words(
            &mut section_headers,
            &[strings_name, STRTAB, 0, 0, strings_at, strings.len() as u32, 0, 0, 1, 0],
        );
        let sections_at = append(&mut file, &section_headers);

        // 32 bits, little-endian, version 1; an executable.
        let mut header = [&object::elf::ELFMAG[..], &[1, 1, 1], &[0; 9]].concat();
        words(
            &mut header,
            &[
                u32::from(machine.number) << 16 | 2,
                1,
                image.entry,
                HEADER_BYTES as u32,
                sections_at,
                0,
            ],
        );
        let counts = [
            HEADER_BYTES,
            SEGMENT_HEADER_BYTES,
            image.segments.len(),
            SECTION_HEADER_BYTES,
            strings_index as usize + 1,
            strings_index as usize,
        ];
        header.extend(counts.iter().flat_map(|&count| (count as u16).to_le_bytes()));
        header.extend(segment_headers);
        file[..header.len()].copy_from_slice(&header);
        file
    }
}
