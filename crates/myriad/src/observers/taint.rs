//! Taint tracking: which bytes of a register hold values that nobody wrote.

use std::ops::BitOr;

/// The bytes of a register.
pub(crate) const WIDTH: usize = 16;
/// How many origins a register tells apart. Later ones share the last.
pub(super) const ORIGINS: u8 = 48;

/// A bit for each unwritten byte of a register, and above those a bit for each origin. It is zero
/// unless the run is checked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Taint(u64);

impl BitOr for Taint {
    type Output = Self;

    #[inline(always)]
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl Taint {
    /// Every byte is written.
    pub const NONE: Self = Self(0);

    pub(super) fn of_byte(byte: u32, tag: u8) -> Self {
        Self(1 << byte | 1 << (WIDTH + usize::from(tag) - 1))
    }

    /// A bit for each unwritten byte.
    pub fn bytes(self) -> u16 {
        self.0 as u16
    }

    /// The same origins, on these bytes.
    pub fn on_bytes(self, bytes: u16) -> Self {
        if bytes == 0 { Self::NONE } else { Self(self.0 >> WIDTH << WIDTH | u64::from(bytes)) }
    }

    /// Whether any byte is unwritten.
    #[inline(always)]
    pub fn any(self) -> bool {
        self.0 != 0
    }

    /// The tag of the origin of the taint on `bytes`, if they have any.
    pub(super) fn origin(self, bytes: u32) -> Option<u8> {
        (self.0 as u16 & bytes as u16 != 0).then(|| (self.0 >> WIDTH).trailing_zeros() as u8 + 1)
    }

    /// The taint of `lanes` lanes of `size` bytes, each made from the bytes that `sources` gives:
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
            self.remap_tainted(other, lanes, size, &{ sources })
        } else {
            self
        }
    }

    #[cold]
    #[inline(never)]
    fn remap_tainted(
        self,
        other: Self,
        lanes: usize,
        size: usize,
        sources: &dyn Fn(usize) -> u32,
    ) -> Self {
        let tainted = u32::from(self.0 as u16) | u32::from(other.0 as u16) << WIDTH;
        let lanes = (0..lanes).filter(|&lane| sources(lane) & tainted != 0);
        (self | other).on_bytes(lanes.fold(0, |bytes, lane| bytes | Self::lane(lane, size)) as u16)
    }

    /// The bytes of a lane of `size` bytes.
    #[inline(always)]
    pub fn lane(lane: usize, size: usize) -> u32 {
        ((1 << size) - 1) << (lane * size)
    }

    /// Whether this byte is tainted.
    pub fn has(self, byte: usize) -> bool {
        self.0 >> byte & 1 != 0
    }
}
