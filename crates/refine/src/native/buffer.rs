//! Aligned workspace that several threads write at once, each in its own part.

use std::{
    alloc::{self, Layout},
    ptr::NonNull,
    slice,
};

use super::simd::Real;
use crate::Error;

const CACHE_LINE: usize = 64;
const HUGE_PAGE: usize = 2 << 20;

#[derive(Debug)]
pub struct Buffer<T> {
    start: NonNull<T>,
    length: usize,
    layout: Layout,
}

// SAFETY: the buffer owns plain numbers.
unsafe impl<T: Real> Send for Buffer<T> {}
// SAFETY: shared access goes through `pointer` and `part`, whose users keep their writes apart.
unsafe impl<T: Real> Sync for Buffer<T> {}

impl<T: Real> Buffer<T> {
    /// Room for `length` values, which must be written before they are read.
    pub fn uninitialised(length: usize) -> Result<Self, Error> {
        let bytes = length.max(1).saturating_mul(size_of::<T>());
        let alignment = if bytes >= HUGE_PAGE { HUGE_PAGE } else { CACHE_LINE };
        let refusal = || Error::OutOfMemory { bytes };
        let layout = Layout::from_size_align(bytes, alignment).map_err(|_| refusal())?;
        // SAFETY: the size is not zero.
        let start = NonNull::new(unsafe { alloc::alloc(layout) }).ok_or_else(refusal)?;
        #[cfg(target_os = "linux")]
        if bytes >= HUGE_PAGE {
            // Faulting in small pages would take longer than converting the matrix.
            // SAFETY: the range is ours, and the advice changes no contents; it may be refused.
            unsafe {
                libc::madvise(
                    start.as_ptr().cast(),
                    bytes - bytes % HUGE_PAGE,
                    libc::MADV_HUGEPAGE,
                );
            }
        }
        Ok(Self { start: start.cast(), length, layout })
    }

    /// The address of the value at `offset`.
    #[inline(always)]
    pub fn pointer(&self, offset: usize) -> *mut T {
        debug_assert!(offset <= self.length);
        self.start.as_ptr().wrapping_add(offset)
    }

    /// `length` values from `offset` on.
    ///
    /// # Safety
    /// They must have been written, and nothing else may use them while the slice lives.
    #[inline(always)]
    #[expect(
        clippy::mut_from_ref,
        reason = "threads share the buffer, and each takes its own part"
    )]
    pub unsafe fn part(&self, offset: usize, length: usize) -> &mut [T] {
        assert!(offset + length <= self.length);
        // SAFETY: the range is inside the buffer; the caller vouches for the rest.
        unsafe { slice::from_raw_parts_mut(self.pointer(offset), length) }
    }
}

impl<T> Drop for Buffer<T> {
    fn drop(&mut self) {
        // SAFETY: this is the allocation, with its own layout.
        unsafe { alloc::dealloc(self.start.as_ptr().cast(), self.layout) }
    }
}

/// A [`Buffer`] that starts as zeros, so that whoever holds it alone can use it as a slice.
pub struct Workspace<T>(Buffer<T>);

impl<T: Real> Workspace<T> {
    /// For workspace that is small beside the matrix. Like a `Vec`, this ends the process if there
    /// is no memory.
    pub fn new(length: usize) -> Self {
        let buffer = Buffer::<T>::uninitialised(length).unwrap_or_else(|_| {
            alloc::handle_alloc_error(Layout::array::<T>(length).unwrap_or(Layout::new::<T>()))
        });
        // SAFETY: the buffer has room for `length` values, and zero bits are the number zero.
        unsafe { buffer.start.write_bytes(0, length) };
        Self(buffer)
    }

    pub fn values(&mut self) -> &mut [T] {
        // SAFETY: every value has been written, and `&mut self` keeps all other users out.
        unsafe { self.0.part(0, self.0.length) }
    }
}

impl<T> std::ops::Deref for Workspace<T> {
    type Target = Buffer<T>;

    fn deref(&self) -> &Buffer<T> {
        &self.0
    }
}

/// `length` zeros, or a refusal where `vec!` would end the process.
pub fn zeroed_vector(length: usize) -> Result<Vec<f64>, Error> {
    let mut values = Vec::new();
    values.try_reserve_exact(length).map_err(|_| Error::OutOfMemory { bytes: 8 * length })?;
    values.resize(length, 0.0);
    Ok(values)
}
