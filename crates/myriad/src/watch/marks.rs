//! Which bytes of a register, and of memory, hold values that nobody wrote.

use std::ops::BitOr;

use crate::memory::Memory;

/// The most bytes that the shadow handles at once: a register's.
pub(super) const WIDTH: usize = 16;
/// How many origins a register tells apart. Later ones share the last.
pub(super) const ORIGINS: usize = 48;

/// A bit for each unwritten byte of a register, and above those a bit for each origin. It is zero
/// unless the run is checked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Marks(u64);

impl BitOr for Marks {
    type Output = Self;

    #[inline(always)]
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl Marks {
    pub const NONE: Self = Self(0);

    pub(super) fn of_byte(byte: usize, origin: usize) -> Self {
        Self(1 << byte | 1 << (WIDTH + origin))
    }

    #[inline(always)]
    pub fn any(self) -> bool {
        self.0 != 0
    }

    /// The origin of the marks on `bytes`, if they have any.
    pub(super) fn origin(self, bytes: u32) -> Option<usize> {
        (self.0 as u16 & bytes as u16 != 0).then(|| (self.0 >> WIDTH).trailing_zeros() as usize)
    }

    /// The marks of `lanes` lanes of `size` bytes, each made from the bytes that `sources` gives:
    /// the low 16 bits for this register, and the high for `other`.
    #[inline(always)]
    pub fn remap(
        self,
        other: Self,
        lanes: usize,
        size: usize,
        sources: impl Fn(usize) -> u32,
    ) -> Self {
        if (self | other).any() {
            self.remap_marked(other, lanes, size, &{ sources })
        } else {
            self
        }
    }

    #[cold]
    #[inline(never)]
    fn remap_marked(
        self,
        other: Self,
        lanes: usize,
        size: usize,
        sources: &dyn Fn(usize) -> u32,
    ) -> Self {
        let marked = u32::from(self.0 as u16) | u32::from(other.0 as u16) << WIDTH;
        let lanes = (0..lanes).filter(|&lane| sources(lane) & marked != 0);
        match lanes.fold(0, |bytes, lane| bytes | Self::lane(lane, size)) {
            0 => Self::NONE,
            bytes => Self((self | other).0 >> WIDTH << WIDTH | u64::from(bytes)),
        }
    }

    /// The bytes of a lane of `size` bytes.
    #[inline(always)]
    pub fn lane(lane: usize, size: usize) -> u32 {
        ((1 << size) - 1) << (lane * size)
    }

    /// Whether this byte is marked.
    pub fn has(self, byte: usize) -> bool {
        self.0 >> byte & 1 != 0
    }
}

/// In a byte of the shadow: the running task has touched it since its last step.
pub(super) const TOUCHED: u8 = 1;
/// It has written it.
pub(super) const STORED: u8 = 2;
/// The other bits are 0 for a written byte, this for one of a new buffer, or else 1 + an origin.
pub(super) const FRESH: u8 = !(TOUCHED | STORED);

pub(super) fn code_of(origin: usize) -> u8 {
    (origin as u8 + 1) << 2
}

pub(super) fn origin_of(code: u8) -> usize {
    usize::from(code >> 2) - 1
}

/// A byte for each of memory's, and a register's width more.
#[derive(Default)]
pub(super) struct Shadow(pub Memory);

impl Shadow {
    /// `bits` in each of the first `len` bytes.
    #[inline(always)]
    pub fn repeat(bits: u8, len: usize) -> u128 {
        u128::from_le_bytes([bits; WIDTH]) >> (8 * (WIDTH - len))
    }

    #[inline(always)]
    pub fn get(&self, address: usize) -> u128 {
        let mut bytes = [0; WIDTH];
        self.0.read(address, &mut bytes);
        u128::from_le_bytes(bytes)
    }

    /// Stores the first `len` bytes. A wider store would hold up the next, overlapping, load.
    #[inline(always)]
    pub fn set(&self, address: usize, len: usize, bytes: u128) {
        let bytes = bytes.to_le_bytes();
        match len {
            4 => self.0.write(address, &bytes[..4]),
            8 => self.0.write(address, &bytes[..8]),
            WIDTH => self.0.write(address, &bytes),
            _ => self.0.write(address, &bytes[..len]),
        }
    }
}
