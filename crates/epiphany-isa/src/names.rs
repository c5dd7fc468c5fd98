//! The names of registers and conditions.

use crate::registers::{self, SPECIAL_BASE};

/// The mnemonic suffix of each condition code.
pub const CONDITIONS: [&str; 15] = [
    "eq", "ne", "gtu", "gteu", "lteu", "ltu", "gt", "gte", "lt", "lte", "beq", "bne", "blt",
    "blte", "",
];

/// The names that are printed in place of a number.
const PRINTED: [(&str, u8); 3] = [("fp", 11), ("sp", 13), ("lr", 14)];
const ALIASES: [(&str, u8); 3] = [("sb", 9), ("sl", 10), ("ip", 12)];

/// Binutils' names for the special registers, by group and index.
#[rustfmt::skip]
const SPECIAL: [&[&str]; 4] = [
    &["config", "status", "pc", "debug", "iab", "lc", "ls", "le", "iret", "imask", "ilat",
      "ilatst", "ilatcl", "ipend", "ctimer0", "ctimer1", "hstatus"],
    &["dma0config", "dma0stride", "dma0count", "dma0srcaddr", "dma0dstaddr", "dma0auto0",
      "dma0auto1", "dma0status", "dma1config", "dma1stride", "dma1count", "dma1srcaddr",
      "dma1dstaddr", "dma1auto0", "dma1auto1", "dma1status"],
    &["memconfig", "memstatus", "memprotect", "memreserve"],
    &["meshconfig", "coreid", "meshmulticast", "swreset"],
];

/// The manual's names, where they differ.
const SPECIAL_ALIASES: [(&str, u32); 5] = [
    ("debugstatus", registers::DEBUGSTATUS),
    ("fstatus", registers::FSTATUS),
    ("debugcmd", registers::DEBUGCMD),
    ("multicast", registers::MULTICAST),
    ("resetcore", registers::RESETCORE),
];

pub fn register_name(number: u8) -> String {
    let name = PRINTED.iter().find(|&&(_, known)| known == number);
    name.map_or_else(|| format!("r{number}"), |(name, _)| (*name).to_owned())
}

pub fn parse_register(name: &str) -> Option<u8> {
    let name = name.to_ascii_lowercase();
    if let Some(&(_, number)) = PRINTED.iter().chain(&ALIASES).find(|(known, _)| *known == name) {
        return Some(number);
    }
    let (prefix, digits) = name.split_at_checked(1)?;
    let number = digits.parse::<u8>().ok().filter(|number| number.to_string() == digits)?;
    match (prefix, number) {
        ("r", 0..64) => Some(number),
        ("a", 1..=4) => Some(number - 1),
        ("v", 1..=8) => Some(number + 3),
        _ => None,
    }
}

/// The name of the special register at `offset` within a core.
pub fn special_name(offset: u32) -> Option<&'static str> {
    let index = offset.checked_sub(SPECIAL_BASE)? as usize / 4;
    SPECIAL.get(index / 64)?.get(index % 64).copied()
}

pub fn parse_special(name: &str) -> Option<u32> {
    let named = SPECIAL
        .iter()
        .zip((SPECIAL_BASE..).step_by(0x100))
        .flat_map(|(names, base)| names.iter().copied().zip((base..).step_by(4)));
    let mut all = named.chain(SPECIAL_ALIASES);
    all.find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, offset)| offset)
}
