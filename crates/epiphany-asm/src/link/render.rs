//! Produces the bytes and symbols of a program whose addresses have settled.

use std::ops::Range;

use corefield_epiphany_isa::{Field, length};
use corefield_program::{Error, Image, Line, Origin, Section, Segment, Symbol};

use super::{Linker, Value, fixed_address};
use crate::{
    Outcome,
    expression::Expression,
    instruction::out_of_range,
    sections::{Fragment, Patch, Tail, data_bytes},
};

const NOP: [u8; 2] = [0xA2, 0x01];
const ENTRY_NAMES: [&str; 4] = ["_start", "start", "main", "_main"];

impl Linker {
    pub(super) fn image(&self, name: &str) -> Result<Image, Error> {
        let (mut image, mut lines) = (Image::new(name), Vec::new());
        for (index, section) in self.sections.iter().enumerate() {
            let mut data = Vec::new();
            for fragment in &section.fragments {
                self.render(index, fragment, &mut data, &mut lines)?;
            }
            let (address, size) = (section.address, data.len() as u32);
            let overlaps = |other: &&Section| {
                other.address.max(address) < (other.address + other.size).min(address + size)
            };
            if let Some(other) = image.sections.iter().find(overlaps) {
                let (a, b, at) = (&other.name, &section.name, other.address.max(address));
                return Err(Error::new(name, format!("sections {a} and {b} overlap at {at:#x}")));
            }
            let is_code = section.is_code
                || lines
                    .last()
                    .is_some_and(|(range, _)| (address..address + size).contains(&range.start));
            image.sections.push(Section { name: section.name.clone(), address, size, is_code });
            image.segments.extend((size > 0).then_some(Segment { address, data, size }));
        }
        for (name, &id) in &self.symbols.names {
            if !name.starts_with(".L")
                && self.symbols.is_defined(name)
                && let Ok(Value { number, section }) = self.evaluate(&Expression::Symbol(id))
            {
                let is_global = self.exported.contains(&id);
                let (name, address) = (name.clone(), number as u32);
                image.symbols.push(Symbol { name, address, size: 0, section, is_global });
            }
        }
        let named = ENTRY_NAMES
            .iter()
            .find_map(|name| image.symbols.iter().find(|symbol| symbol.name == *name));
        let has_reset_vector =
            self.sections.iter().any(|section| fixed_address(&section.name) == Some(0));
        image.entry = if has_reset_vector {
            0
        } else {
            named.map_or(self.sections[0].address, |symbol| symbol.address)
        };
        image.origin = Origin::Assembly(lines);
        Ok(image)
    }

    /// Appends a fragment to its section's `data`.
    fn render(
        &self,
        index: usize,
        fragment: &Fragment,
        data: &mut Vec<u8>,
        lines: &mut Vec<(Range<u32>, Line)>,
    ) -> Result<(), Error> {
        let section = &self.sections[index];
        data.extend(&fragment.bytes);
        for fixup in &fragment.fixups {
            let offset = fragment.start + fixup.offset;
            let (address, bytes) = (section.address + offset, &mut data[offset as usize..]);
            let patched = match fixup.patch {
                Patch::Line(len) => {
                    lines.push((address..address + len, fixup.location.clone()));
                    continue;
                }
                Patch::Data(size) => {
                    self.evaluate(&fixup.value).and_then(|value| data_bytes(value.number, size))
                }
                Patch::Operand(field) => {
                    let word = bytes[..length(bytes[0].into()) as usize]
                        .iter()
                        .rev()
                        .fold(0, |word, &byte| word << 8 | u32::from(byte));
                    self.complete(word, field, &fixup.value, address)
                }
            };
            let patched = patched.map_err(|problem| Error::new(&fixup.location, problem))?;
            bytes[..patched.len()].copy_from_slice(&patched);
        }
        let Some((tail, location)) = &fragment.tail else { return Ok(()) };
        let (address, len) = (section.address + data.len() as u32, fragment.tail_len as usize);
        match tail {
            Tail::Branch { encodings, target, is_long } => {
                lines.push((address..address + fragment.tail_len, location.clone()));
                let word = encodings[usize::from(*is_long)];
                let bytes = self.complete(word, Field::Displacement, target, address);
                data.extend(bytes.map_err(|problem| Error::new(location, problem))?);
            }
            Tail::Align { fill: Some(pattern), .. } => {
                data.resize(data.len() + len % pattern.len(), 0);
                data.extend(pattern.repeat(len / pattern.len()));
            }
            // As in GNU as, code gets one NOP to reach a word boundary, and zeros from there on.
            Tail::Align { fill: None, .. } => {
                let start = data.len();
                data.resize(start + len, 0);
                if section.is_code && len & 2 != 0 {
                    data[start + len % 2..][..2].copy_from_slice(&NOP);
                }
            }
            Tail::Origin { offset, .. }
                if self.offset_in(index, offset).is_ok_and(|offset| offset < data.len() as i64) =>
            {
                let here = data.len();
                let problem =
                    format!("`.org` cannot go back: the section is {here:#x} bytes long here");
                return Err(Error::new(location, problem));
            }
            Tail::Origin { fill, .. } => data.resize(data.len() + len, *fill),
        }
        Ok(())
    }

    /// The bytes of the instruction `word` at `address`, with its last operand put in.
    fn complete(
        &self,
        word: u32,
        field: Field,
        operand: &Expression,
        address: u32,
    ) -> Outcome<Vec<u8>> {
        let base = if field == Field::Displacement { address.into() } else { 0 };
        let value = self.evaluate(operand)?.number.wrapping_sub(base);
        let whole = field.insert(word, value).ok_or_else(|| out_of_range(field, word, value))?;
        Ok(whole.to_le_bytes()[..length(word) as usize].to_vec())
    }
}
