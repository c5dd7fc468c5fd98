//! Large tables that cost nothing until they are used.

use std::{cell::Cell, io, ops::Deref, slice};

use corefield_myriad::compiled::Taint;
use corefield_native::Mapping;

/// A type of plain bits.
///
/// # Safety
/// Bytes that are all zero must be a valid value.
pub(crate) unsafe trait Zeroable: Copy {}

// SAFETY: it is an integer.
unsafe impl Zeroable for u16 {}
// SAFETY: it is an integer.
unsafe impl Zeroable for u32 {}
// SAFETY: it is an integer.
unsafe impl Zeroable for u64 {}
// SAFETY: it is an integer.
unsafe impl Zeroable for u128 {}
// SAFETY: it wraps an integer, which is zero for no taint.
unsafe impl Zeroable for Taint {}

/// Cells that start as zeros. Translated code finds their address in the first word.
#[repr(C)]
pub(crate) struct Zeroed<T> {
    start: *const Cell<T>,
    len: usize,
    _pages: Mapping,
}

impl<T: Zeroable> Zeroed<T> {
    pub fn new(len: usize) -> io::Result<Self> {
        let pages = Mapping::private(len.max(1) * size_of::<T>())?;
        Ok(Self { start: pages.start().cast(), len, _pages: pages })
    }
}

impl<T> Deref for Zeroed<T> {
    type Target = [Cell<T>];

    #[inline(always)]
    fn deref(&self) -> &[Cell<T>] {
        // SAFETY: the pages are aligned, hold `len` valid cells, and live as long as `self`.
        unsafe { slice::from_raw_parts(self.start, self.len) }
    }
}
