//! How a product's weights are packed, when they have under 8 bits or a scale for each block.

use crate::{format::Storage, plan::BufferId};

/// The meaning of a product's buffer of weights, if that holds packed codes.
#[derive(Clone, Copy)]
pub(crate) struct Packing {
    /// The bits in a code.
    pub bits: usize,
    /// The codes that share a multiplier and a zero point.
    pub block: usize,
    pub multipliers: Option<BufferId>,
    pub zeros: Option<BufferId>,
    pub unpacking: Unpacking,
}

/// Where the codes become weights.
#[derive(Clone, Copy)]
pub(crate) enum Unpacking {
    /// In the cores that multiply by them. The buffers are those of the EPU's `PackedWeights`.
    InCores,
    /// A few output channels at a time, into a working buffer from which the bus takes them.
    ///
    /// The codes are in words, and each line is a whole number of blocks. The multipliers and the zero
    /// points are the gains and the offsets of [`widened`]. Without multipliers each byte of a word
    /// holds two codes plus 8: one of the word's first four in its low half, and one of the rest.
    Ahead { order: Order, storage: Storage },
}

/// What the lines of codes are, for [`Unpacking::Ahead`].
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Order {
    /// One line holds all the weights, in the order of an unpacked buffer.
    Dense,
    /// Each output channel has this many lines: one, or one for each tap.
    ByChannel(usize),
    /// Each line holds one weight of every output channel.
    Across,
}

/// The right shift that leaves a product of a code and a gain as a weight of that type.
pub(crate) fn widening_shift(bits: usize, storage: Storage) -> i32 {
    bits as i32 - 1 + 16 - storage.bits() as i32
}

/// The weight that a signed `code` becomes. The offset counts in steps of a 16-bit weight.
pub(crate) fn widened(code: i32, [gain, offset]: [i16; 2], bits: usize, storage: Storage) -> i32 {
    let shift = widening_shift(bits, storage);
    (code * i32::from(gain) + (i32::from(offset) << (bits - 1)) + (1 << (shift - 1))) >> shift
}
