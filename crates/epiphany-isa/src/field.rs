//! The operand fields of an instruction word.

use std::ops::RangeInclusive;

use crate::{length, registers::SPECIAL_BASE};

/// One operand. A 32-bit form widens most fields with a second group of bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Field {
    Rd,
    Rn,
    Rm,
    /// 1 if `rm` is subtracted.
    IndexSign,
    /// 1 if the offset is subtracted.
    OffsetSign,
    /// A load's or store's offset, in items.
    Offset,
    Signed,
    Unsigned,
    Shift,
    /// A branch's distance in bytes.
    Displacement,
    /// A special register, by its address within a core.
    Special,
    TrapNumber,
}

impl Field {
    /// The field that `letter` stands for in the table's syntax column.
    pub fn from_letter(letter: char) -> Option<Self> {
        Some(match letter {
            'D' => Self::Rd,
            'N' => Self::Rn,
            'M' => Self::Rm,
            'S' => Self::IndexSign,
            'T' => Self::OffsetSign,
            'O' => Self::Offset,
            'I' => Self::Signed,
            'U' => Self::Unsigned,
            'H' => Self::Shift,
            'B' => Self::Displacement,
            'X' => Self::Special,
            'V' => Self::TrapNumber,
            _ => return None,
        })
    }

    /// The (position, width) of each group of bits, least significant first, in a word of the
    /// same length as `word`.
    fn groups(self, word: u32) -> &'static [(u32, u32)] {
        let all: &[(u32, u32)] = match self {
            Self::Rd => &[(13, 3), (29, 3)],
            Self::Rn => &[(10, 3), (26, 3)],
            Self::Rm => &[(7, 3), (23, 3)],
            Self::IndexSign => &[(20, 1)],
            Self::OffsetSign => &[(24, 1)],
            Self::Offset | Self::Signed => &[(7, 3), (16, 8)],
            Self::Unsigned => &[(5, 8), (20, 8)],
            Self::Shift => &[(5, 5)],
            Self::Displacement => &[(8, 8), (16, 16)],
            Self::Special => &[(10, 3), (26, 3), (20, 2)],
            Self::TrapNumber => &[(10, 6)],
        };
        if length(word) == 4 { all } else { &all[..1] }
    }

    /// The operand is `base + step * bits`.
    fn scale(self) -> (i64, i64) {
        match self {
            Self::Displacement => (0, 2),
            Self::Special => (SPECIAL_BASE.into(), 4),
            _ => (0, 1),
        }
    }

    /// The operands that fit in a word of the same length as `word`.
    pub fn range(self, word: u32) -> RangeInclusive<i64> {
        let count = 1 << self.groups(word).iter().map(|(_, width)| width).sum::<u32>();
        let lowest = if matches!(self, Self::Signed | Self::Displacement) { -count / 2 } else { 0 };
        let (base, step) = self.scale();
        base + step * lowest..=base + step * (lowest + count - 1)
    }

    pub fn extract(self, word: u32) -> i64 {
        let (mut bits, mut filled) = (0, 0);
        for &(position, width) in self.groups(word) {
            bits |= i64::from(word >> position & ((1 << width) - 1)) << filled;
            filled += width;
        }
        if matches!(self, Self::Signed | Self::Displacement) {
            bits = bits << (64 - filled) >> (64 - filled);
        }
        let (base, step) = self.scale();
        base + step * bits
    }

    /// `word` with `operand` in this field, if it fits.
    pub fn insert(self, mut word: u32, operand: i64) -> Option<u32> {
        let (base, step) = self.scale();
        if !self.range(word).contains(&operand) || (operand - base) % step != 0 {
            return None;
        }
        let mut bits = ((operand - base) / step) as u32;
        for &(position, width) in self.groups(word) {
            word |= (bits & ((1 << width) - 1)) << position;
            bits >>= width;
        }
        Some(word)
    }
}
