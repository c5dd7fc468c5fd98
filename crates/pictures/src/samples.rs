//! Samples of 8 or 16 bits.

use std::borrow::Cow;

/// A picture's samples, in the depth that its file had.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Samples {
    /// From 0 to 255.
    Bytes(Vec<u8>),
    /// From 0 to 65535.
    Words(Vec<u16>),
}

impl Samples {
    /// The number of samples.
    pub fn len(&self) -> usize {
        match self {
            Self::Bytes(bytes) => bytes.len(),
            Self::Words(words) => words.len(),
        }
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// One sample, from 0 to 65535.
    pub(crate) fn wide(&self, at: usize) -> u16 {
        match self {
            Self::Bytes(bytes) => u16::from(bytes[at]) * 257,
            Self::Words(words) => words[at],
        }
    }

    /// Stores the nearest that the depth allows to a sample from 0 to 65535.
    pub(crate) fn set_wide(&mut self, at: usize, sample: u16) {
        match self {
            Self::Bytes(bytes) => bytes[at] = narrow(sample),
            Self::Words(words) => words[at] = sample,
        }
    }

    /// The samples rounded to 8 bits.
    pub(crate) fn narrowed(&self) -> Cow<'_, [u8]> {
        match self {
            Self::Bytes(bytes) => bytes.into(),
            Self::Words(words) => words.iter().copied().map(narrow).collect(),
        }
    }

    /// The samples as PNG and PNM store them, with the high byte first.
    pub(crate) fn big_endian(&self) -> Cow<'_, [u8]> {
        match self {
            Self::Bytes(bytes) => bytes.into(),
            Self::Words(words) => words.iter().flat_map(|word| word.to_be_bytes()).collect(),
        }
    }
}

fn narrow(sample: u16) -> u8 {
    rescale(sample.into(), 0xFFFF, 255) as u8
}

/// A sample from 0 to `most`, as the nearest from 0 to `new_most`. Both are at most 65535.
pub(crate) fn rescale(sample: u32, most: u32, new_most: u32) -> u16 {
    ((sample * new_most + most / 2) / most) as u16
}
