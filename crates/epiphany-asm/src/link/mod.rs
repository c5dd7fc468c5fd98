//! Gives sections their addresses and branches their sizes.

mod render;

use std::collections::HashSet;

use corefield_epiphany_isa::Field;
use corefield_program::{Error, Image, MAX_IMAGE_BYTES};

use super::{
    Assembler, Outcome,
    expression::{Expression, apply},
    sections::{MAX_BYTES, Section, Tail},
    symbols::{Definition, SymbolId, Symbols},
};

/// After this many rounds of relaxation, every branch that is left becomes long.
const MAX_ROUNDS: u32 = 50;
/// The most parts of an expression, counting those of the symbols in it.
const MAX_PARTS: u32 = 1000;
/// Where the SDK's scripts start code, above the vectors and the loader's blocks.
const FIRST_FREE: u32 = 0x100;
const VECTORS: [&str; 9] = [
    "software_exception",
    "page_miss",
    "timer0",
    "timer1",
    "message",
    "dma0",
    "dma1",
    "wand",
    "user",
];

/// A number, and the section that it is an address in.
#[derive(Clone, Copy)]
struct Value {
    number: i64,
    section: Option<usize>,
}

struct Linker {
    sections: Vec<Section>,
    symbols: Symbols,
    exported: HashSet<SymbolId>,
}

/// The address that the SDK's linker scripts give a section of this name, or after which it goes.
fn fixed_address(name: &str) -> Option<u32> {
    let vector = name
        .strip_prefix("ivt_entry_")
        .and_then(|source| VECTORS.iter().position(|&known| known == source));
    let bank = [".text_bank", ".data_bank"]
        .iter()
        .find_map(|stem| name.strip_prefix(stem)?.parse::<u32>().ok());
    match (name.trim_start_matches('.'), vector, bank) {
        ("IVT_RESET" | "IVT", ..) => Some(0),
        ("code_dram", ..) => Some(0x8E00_0000),
        ("shared_dram", ..) => Some(0x8F00_0000),
        (_, Some(index), _) => Some(4 * index as u32 + 4),
        (_, _, Some(bank @ 1..4)) => Some(0x2000 * bank),
        _ => None,
    }
}

pub(super) fn link(
    name: &str,
    Assembler { sections, symbols, .. }: Assembler,
) -> Result<Image, Error> {
    let exported =
        symbols.globals.iter().filter_map(|name| symbols.names.get(name).copied()).collect();
    let mut linker = Linker { sections, symbols, exported };
    // Offsets that depend on later ones settle over the rounds as well.
    let mut round = 0;
    loop {
        let moved = linker.lay_out(name)?;
        if !(linker.lengthen_branches(round >= MAX_ROUNDS) || moved) {
            return linker.image(name);
        }
        round += 1;
        if round > 2 * MAX_ROUNDS {
            let problem = "the addresses do not settle; an `.org` depends on what follows it";
            return Err(Error::new(name, problem));
        }
    }
}

impl Linker {
    fn evaluate(&self, expression: &Expression) -> Outcome<Value> {
        self.evaluate_part(expression, &mut 0)
    }

    fn evaluate_part(&self, expression: &Expression, parts: &mut u32) -> Outcome<Value> {
        *parts += 1;
        if *parts > MAX_PARTS {
            return Err(
                "a symbol is defined in terms of itself, or through too many others".to_owned()
            );
        }
        match expression {
            Expression::Number(number) => Ok(Value { number: *number, section: None }),
            Expression::Symbol(id) => match &self.symbols.definitions[*id] {
                Definition::Missing(name) if self.symbols.weak.contains(name) => {
                    Ok(Value { number: 0, section: None })
                }
                Definition::Missing(name) => Err(format!("`{name}` is not defined")),
                Definition::Value(value) => self.evaluate_part(value, parts),
                Definition::Label(position) => {
                    let section = &self.sections[position.section];
                    let offset = section.fragments[position.fragment].start + position.offset;
                    Ok(Value {
                        number: i64::from(section.address) + i64::from(offset),
                        section: Some(position.section),
                    })
                }
            },
            Expression::Binary(operator, operands) => {
                let a = self.evaluate_part(&operands[0], parts)?;
                let b = self.evaluate_part(&operands[1], parts)?;
                let section = match *operator {
                    "+" => a.section.xor(b.section),
                    "-" => a.section.filter(|_| b.section.is_none()),
                    _ => None,
                };
                Ok(Value { number: apply(operator, a.number, b.number)?, section })
            }
        }
    }

    fn is_exported(&self, expression: &Expression) -> bool {
        match expression {
            Expression::Number(_) => false,
            Expression::Symbol(id) => self.exported.contains(id),
            Expression::Binary(_, operands) => {
                operands.iter().any(|operand| self.is_exported(operand))
            }
        }
    }

    /// Places everything as the sizes now stand. Returns whether anything moved.
    fn lay_out(&mut self, name: &str) -> Result<bool, Error> {
        let mut moved = false;
        for index in 0..self.sections.len() {
            let mut start = 0;
            for number in 0..self.sections[index].fragments.len() {
                moved |=
                    std::mem::replace(&mut self.sections[index].fragments[number].start, start)
                        != start;
                let fragment = &self.sections[index].fragments[number];
                start += fragment.bytes.len() as u32;
                if let Some((tail, location)) = &fragment.tail {
                    let len = self
                        .tail_len(index, tail, start)
                        .map_err(|problem| Error::new(location, problem))?;
                    self.sections[index].fragments[number].tail_len = len;
                    start += len;
                }
            }
        }
        let total: u64 = self.sections.iter().map(|section| u64::from(section.len())).sum();
        if total > MAX_IMAGE_BYTES {
            return Err(Error::new(name, "the program takes over 256 MiB of memory"));
        }
        // Code, then data, then zeros; each kind in order of appearance.
        let mut order: Vec<&mut Section> = self.sections.iter_mut().collect();
        order.sort_by_key(|section| {
            (fixed_address(&section.name), !section.is_code, section.name.starts_with(".bss"))
        });
        let has_vectors = order.iter().any(|section| {
            fixed_address(&section.name).is_some_and(|address| address < FIRST_FREE)
        });
        let (mut next, mut group) = (if has_vectors { FIRST_FREE } else { 0 }, None);
        for section in order {
            if let Some(address) = fixed_address(&section.name)
                .filter(|&address| group.replace(address) != Some(address))
            {
                next = address;
            }
            // Data is aligned for any load, although GNU ld would leave that to the author.
            let is_data = !(section.is_code || next < FIRST_FREE && has_vectors);
            let address = next.next_multiple_of(section.alignment.max(if is_data { 8 } else { 2 }));
            moved |= std::mem::replace(&mut section.address, address) != address;
            next = address
                .checked_add(section.len())
                .filter(|&end| end < 0xF000_0000)
                .ok_or_else(|| Error::new(name, "the sections do not fit in memory"))?;
        }
        Ok(moved)
    }

    fn tail_len(&self, section: usize, tail: &Tail, start: u32) -> Outcome<u32> {
        let len = match tail {
            Tail::Branch { is_long, .. } => 2 << u32::from(*is_long),
            Tail::Align { boundary, most, .. } => Some(start.next_multiple_of(*boundary) - start)
                .filter(|len| len <= most)
                .unwrap_or(0)
                .into(),
            Tail::Origin { offset, .. } => {
                self.offset_in(section, offset)?.saturating_sub(start.into()).max(0)
            }
        };
        if len.saturating_add(start.into()) as u64 > MAX_BYTES {
            Err("a section is at most 32 MiB".to_owned())
        } else {
            Ok(len as u32)
        }
    }

    fn offset_in(&self, section: usize, offset: &Expression) -> Outcome<i64> {
        let value = self.evaluate(offset)?;
        Ok(value
            .number
            .wrapping_sub(value.section.map_or(0, |_| self.sections[section].address.into())))
    }

    /// As in GNU as, a branch is short only to a nearby label of its own section that is not global.
    fn lengthen_branches(&mut self, all: bool) -> bool {
        let mut changed = false;
        for index in 0..self.sections.len() {
            for number in 0..self.sections[index].fragments.len() {
                let (section, fragment) =
                    (&self.sections[index], &self.sections[index].fragments[number]);
                let Some((Tail::Branch { encodings, target, is_long: false }, _)) = &fragment.tail
                else {
                    continue;
                };
                let pc = i64::from(section.address + fragment.start) + fragment.bytes.len() as i64;
                let reaches = |value: Value| {
                    value.section == Some(index)
                        && Field::Displacement
                            .insert(encodings[0], value.number.wrapping_sub(pc))
                            .is_some()
                };
                if (all || self.is_exported(target) || !self.evaluate(target).is_ok_and(reaches))
                    && let Some((Tail::Branch { is_long, .. }, _)) =
                        &mut self.sections[index].fragments[number].tail
                {
                    (*is_long, changed) = (true, true);
                }
            }
        }
        changed
    }
}
