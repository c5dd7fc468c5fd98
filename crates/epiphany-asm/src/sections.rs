//! Sections, as the assembler fills them.

use super::{
    Assembler, Line, Outcome,
    expression::Expression,
    symbols::{Definition, SymbolId},
};
use corefield_epiphany_isa::Field;

/// The most bytes of one section, and of all that is spelled out in the source.
pub(super) const MAX_BYTES: u64 = 32 << 20;
const MAX_SECTIONS: usize = 4096;
/// The most things that are kept until addresses are known.
const MAX_DEFERRED: u32 = 1 << 21;

#[derive(Clone, Copy, Debug)]
pub(super) struct Position {
    pub section: usize,
    pub fragment: usize,
    pub offset: u32,
}

/// How a value that is known only after linking gets into the bytes.
#[derive(Clone, Copy, Debug)]
pub(super) enum Patch {
    /// A data item of this many bytes.
    Data(usize),
    /// An operand of the instruction, whose other bits are in place.
    Operand(Field),
    /// Only the source line of an instruction of this length.
    Line(u32),
}

pub(super) struct Fixup {
    pub offset: u32,
    pub patch: Patch,
    pub value: Expression,
    pub location: Line,
}

/// The end of a fragment, whose size depends on addresses.
pub(super) enum Tail {
    /// A branch in its 16-bit or 32-bit encoding, whichever reaches.
    Branch { encodings: [u32; 2], target: Expression, is_long: bool },
    /// Padding up to a multiple of `boundary`, unless that takes more than `most` bytes.
    Align { boundary: u32, fill: Option<Vec<u8>>, most: u32 },
    /// Padding up to an offset in the section.
    Origin { offset: Expression, fill: u8 },
}

#[derive(Default)]
pub(super) struct Fragment {
    pub bytes: Vec<u8>,
    pub fixups: Vec<Fixup>,
    pub tail: Option<(Tail, Line)>,
    /// Where it starts in its section, and the size of its tail.
    pub start: u32,
    pub tail_len: u32,
}

pub(super) struct Section {
    pub name: String,
    pub is_code: bool,
    pub alignment: u32,
    /// Never empty; only the last has no tail.
    pub fragments: Vec<Fragment>,
    pub address: u32,
}

impl Section {
    /// A section with `flags` such as `"ax"`, or else with those that its name implies.
    pub fn new(name: &str, flags: Option<&[u8]>) -> Self {
        let is_code = flags.is_some_and(|flags| flags.contains(&b'x'))
            || name == ".text"
            || name.starts_with(".text.");
        let alignment = if is_code { 2 } else { 1 };
        Self {
            name: name.to_owned(),
            is_code,
            alignment,
            fragments: vec![Fragment::default()],
            address: 0,
        }
    }

    pub fn len(&self) -> u32 {
        self.fragments.last().map_or(0, |last| last.start + last.bytes.len() as u32)
    }
}

impl Assembler {
    pub(super) fn switch_section(&mut self, name: &str, flags: Option<&[u8]>) -> Outcome {
        let known = self.sections.iter().position(|section| section.name == name);
        if known.is_none() {
            if self.sections.len() == MAX_SECTIONS {
                return Err(format!("a program has at most {MAX_SECTIONS} sections"));
            }
            self.sections.push(Section::new(name, flags));
        }
        self.previous =
            std::mem::replace(&mut self.current, known.unwrap_or(self.sections.len() - 1));
        Ok(())
    }

    fn fragment(&mut self) -> &mut Fragment {
        self.sections[self.current].fragments.last_mut().expect("a section always has a fragment")
    }

    pub(super) fn here(&mut self) -> Definition {
        let (offset, section) = (self.fragment().bytes.len() as u32, self.current);
        Definition::Label(Position {
            section,
            fragment: self.sections[section].fragments.len() - 1,
            offset,
        })
    }

    pub(super) fn label_here(&mut self) -> SymbolId {
        self.deferred += 1;
        let here = self.here();
        self.symbols.add(here)
    }

    /// Appends `times` copies of `bytes`.
    pub(super) fn emit(&mut self, bytes: &[u8], times: u64) -> Outcome {
        self.check_deferred()?;
        let len = (bytes.len() as u64).saturating_mul(times);
        self.emitted = self.emitted.saturating_add(len);
        if self.emitted > MAX_BYTES {
            return Err("an assembled program is at most 32 MiB".to_owned());
        }
        self.fragment().bytes.extend(bytes.iter().cycle().take(len as usize));
        Ok(())
    }

    /// Refuses a program that keeps too much for the linker.
    pub(super) fn check_deferred(&self) -> Outcome {
        if self.deferred > MAX_DEFERRED {
            return Err(format!(
                "a program has at most {MAX_DEFERRED} instructions and uses of symbols"
            ));
        }
        Ok(())
    }

    /// Notes a patch to the bytes that are emitted next.
    pub(super) fn fix_up(&mut self, patch: Patch, value: Expression) {
        self.deferred += 1;
        let location = self.location.clone();
        let fragment = self.fragment();
        fragment.fixups.push(Fixup { offset: fragment.bytes.len() as u32, patch, value, location });
    }

    /// Ends each section on its own alignment, as GNU as does.
    pub(super) fn pad_sections(&mut self) {
        for index in 0..self.sections.len() {
            self.current = index;
            self.end_fragment(Tail::Align {
                boundary: self.sections[index].alignment,
                fill: None,
                most: u32::MAX,
            });
        }
    }

    pub(super) fn end_fragment(&mut self, tail: Tail) {
        self.deferred += 1;
        self.fragment().tail = Some((tail, self.location.clone()));
        self.sections[self.current].fragments.push(Fragment::default());
    }
}

/// The bytes of a data item, if `value` fits in it with or without a sign.
pub(super) fn data_bytes(value: i64, size: usize) -> Outcome<Vec<u8>> {
    if size < 8 && !matches!(value >> (8 * size), 0 | -1) {
        return Err(format!("{value} does not fit in {} bits", 8 * size));
    }
    Ok(value.to_le_bytes()[..size].to_vec())
}
