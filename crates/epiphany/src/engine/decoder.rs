//! A cache of decoded instructions.

use crate::isa::{self, Instruction};

const INDEX_BITS: u32 = 12;

/// Decoded instructions, keyed by their encoding and not their address, so that no write to
/// memory can make an entry stale and all cores share it.
#[derive(Clone)]
pub(crate) struct Decoder {
    entries: Box<[(u32, Instruction)]>,
}

impl Decoder {
    pub fn new() -> Self {
        Self { entries: vec![(0, Instruction::decode(0)); 1 << INDEX_BITS].into() }
    }

    #[inline]
    pub fn decode(&mut self, word: u32) -> &Instruction {
        let word = isa::crop(word);
        let entry =
            &mut self.entries[(word.wrapping_mul(0x9E37_79B1) >> (32 - INDEX_BITS)) as usize];
        if entry.0 != word {
            *entry = (word, Instruction::decode(word));
        }
        &entry.1
    }
}
