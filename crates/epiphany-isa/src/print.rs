//! The disassembler.

use std::fmt;

use crate::{Field, crop, length, names, table};

/// One instruction, which displays as GNU objdump prints it.
#[derive(Clone, Copy, Debug)]
pub struct Disassembly {
    address: u32,
    word: u32,
}

/// Disassembles `code`, which lies at `address`. A truncated last instruction is left out.
pub fn disassemble(mut code: &[u8], mut address: u32) -> impl Iterator<Item = Disassembly> {
    std::iter::from_fn(move || {
        let (bytes, rest) = code.split_at_checked(length((*code.first()?).into()) as usize)?;
        let word = bytes.iter().rev().fold(0, |word, &byte| word << 8 | u32::from(byte));
        let line = Disassembly::new(address, word);
        (code, address) = (rest, address.wrapping_add(line.size()));
        Some(line)
    })
}

impl Disassembly {
    /// The instruction whose encoding begins `word`, at `address`.
    pub fn new(address: u32, word: u32) -> Self {
        Self { address, word: crop(word) }
    }

    /// Where the instruction lies.
    pub fn address(&self) -> u32 {
        self.address
    }

    /// The encoding. A 16-bit instruction has a zero upper half.
    pub fn word(&self) -> u32 {
        self.word
    }

    /// The length in bytes: 2 or 4.
    pub fn size(&self) -> u32 {
        length(self.word)
    }

    /// Where the instruction leads, if it is a branch.
    pub fn target(&self) -> Option<u32> {
        let field = table::find(self.word)?.fields().find(|&field| field == Field::Displacement)?;
        Some(self.address.wrapping_add(field.extract(self.word) as u32))
    }
}

impl fmt::Display for Disassembly {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(form) = table::find(self.word) else {
            return f.write_str("*unknown*");
        };
        write!(f, "{}{}", form.mnemonic, if form.syntax.is_empty() { "" } else { " " })?;
        for letter in form.syntax.chars() {
            let Some(field) = Field::from_letter(letter) else {
                write!(f, "{letter}")?;
                continue;
            };
            let value = field.extract(self.word);
            match field {
                Field::Rd | Field::Rn | Field::Rm => {
                    f.write_str(&names::register_name(value as u8))
                }
                Field::IndexSign | Field::OffsetSign => f.write_str(["+", "-"][value as usize]),
                Field::Signed => write!(f, "{value}"),
                Field::Displacement => write!(f, "{:#x}", self.address.wrapping_add(value as u32)),
                Field::Special => f.write_str(names::special_name(value as u32).unwrap_or("???")),
                _ => write!(f, "{value:#x}"),
            }?;
        }
        Ok(())
    }
}
