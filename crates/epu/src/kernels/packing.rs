//! Several narrow elements in a word. A flow takes as long for a full word as for one byte, so a
//! kernel that does little with each element gains by packing and unpacking them on the ALUs.

use std::ops::Range;

use crate::{Accumulator, Element, Epu, Mosaic, Ocm, Result, Shape, Var};

/// The flows of one block with their types erased, so that the loops around them are compiled once.
/// Each pair is that of the source and the target.
pub(super) trait Flows {
    fn shapes(&self) -> [Shape; 2];
    fn packings(&self) -> [Packing; 2];
    fn padding(&self) -> i32;
    fn fetch(&self, channels: Range<usize>, mosaic: Mosaic) -> Result<Var>;
    fn write(&self, channels: Range<usize>, mosaic: Mosaic, words: &Var) -> Result<()>;
}

/// A block's input and output in OCM, each of one batch.
pub(super) struct Operands<'a, T, O> {
    pub epu: &'a Epu,
    pub source: &'a Ocm<T>,
    pub target: &'a Ocm<O>,
    pub padding: T,
}

impl<T: Element, O: Element> Flows for Operands<'_, T, O> {
    fn shapes(&self) -> [Shape; 2] {
        [self.source.shape(), self.target.shape()]
    }

    fn packings(&self) -> [Packing; 2] {
        [Packing::of::<T>(), Packing::of::<O>()]
    }

    fn padding(&self) -> i32 {
        self.padding.to_bits()
    }

    fn fetch(&self, channels: Range<usize>, mosaic: Mosaic) -> Result<Var> {
        self.epu.fetch_mosaic(&self.source.slice(1, channels)?, mosaic, self.padding)
    }

    fn write(&self, channels: Range<usize>, mosaic: Mosaic, words: &Var) -> Result<()> {
        self.epu.write_mosaic(&self.target.slice(1, channels)?, mosaic, words)
    }
}

/// How elements of one type lie in a word.
#[derive(Clone, Copy)]
pub(super) struct Packing {
    pub bytes: usize,
    is_signed: bool,
}

impl Packing {
    pub fn of<T: Element>() -> Self {
        Self { bytes: size_of::<T>(), is_signed: T::MIN.to_bits() < 0 }
    }

    /// The elements in a full word.
    pub fn slots(self) -> usize {
        4 / self.bytes
    }

    fn bits(self) -> i32 {
        8 * self.bytes as i32
    }

    /// The word with `element` in every slot.
    pub fn repeated(self, element: i32) -> i32 {
        let low = element & (u32::MAX >> (32 - self.bits())) as i32;
        (0..self.slots() as i32).fold(0, |word, slot| word | low << (self.bits() * slot))
    }

    pub fn unpack(self, word: &Var, slot: usize) -> Var {
        let (below, rest) = (self.bits() * slot as i32, 32 - self.bits());
        match (self.is_signed, below) {
            (true, _) if below == rest => word >> rest,
            (true, _) => (word << (rest - below)) >> rest,
            (false, 0) => word & ((1 << self.bits()) - 1),
            (false, _) => (word >> below) & ((1 << self.bits()) - 1),
        }
    }
}

/// A word that is being filled, from its lowest slot up.
pub(super) struct Packer {
    packing: Packing,
    count: usize,
    filled: usize,
    word: Option<Accumulator>,
}

impl Packer {
    /// One for `count` elements, which is at least two.
    pub fn new(packing: Packing, count: usize) -> Self {
        Self { packing, count, filled: 0, word: None }
    }

    /// Adds an element, which must lie within its type. Gives the word once that is complete.
    pub fn push(&mut self, element: &Var) -> Option<Var> {
        let bits = self.packing.bits();
        // Negative elements would borrow from the slots above. One is simply masked, and several
        // are raised by half their range, which flips their top bits.
        let is_raised = self.packing.is_signed && self.count > 2;
        let tops = (1..self.count as i32).fold(0, |tops, slot| tops | 1 << (bits * slot - 1));
        match &mut self.word {
            Some(word) => word.mac(element, 1 << (bits * self.filled as i32)),
            None if is_raised => self.word = Some((element + tops).into()),
            None => self.word = Some((element & ((1 << bits) - 1)).into()),
        }
        self.filled = (self.filled + 1) % self.count;
        let word = self.word.take_if(|_| self.filled == 0)?.into_low();
        Some(if is_raised { word ^ tops } else { word })
    }
}
