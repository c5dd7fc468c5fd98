//! The bytes of CMX and DDR, and who has been given which.

use std::{cell::Cell, ops::Range, ptr};

use bytemuck::Pod;

use crate::{
    Buffer,
    config::Config,
    fault::{Fault, FaultKind, Line},
};

/// Every allocation starts on a 128-bit boundary.
const ALIGNMENT: usize = 16;

/// All of CMX, followed by as much of DDR as has been allocated.
#[derive(Default)]
pub(crate) struct Memory {
    bytes: Vec<Cell<u8>>,
}

impl Memory {
    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    /// Valid for reads and writes of [`Memory::len`] bytes until the next [`Memory::grow`].
    pub fn as_ptr(&self) -> *mut u8 {
        self.bytes.as_ptr().cast::<u8>().cast_mut()
    }

    pub fn grow(&mut self, len: usize) {
        if len > 2 * self.len() {
            // The host gives zeroed pages without touching them, which a large buffer may never do.
            // SAFETY: a zero byte is a valid cell.
            let mut larger = unsafe { Box::<[Cell<u8>]>::new_zeroed_slice(len).assume_init() };
            larger[..self.len()].clone_from_slice(&self.bytes);
            self.bytes = larger.into_vec();
        }
        self.bytes.resize(len.max(self.len()), Cell::new(0));
    }

    #[inline]
    pub fn read(&self, address: usize, out: &mut [u8]) {
        let cells = &self.bytes[address..][..out.len()];
        // SAFETY: both sides have `out.len()` bytes, and a `&mut [u8]` cannot overlap the cells.
        unsafe { ptr::copy_nonoverlapping(cells.as_ptr().cast(), out.as_mut_ptr(), out.len()) }
    }

    #[inline]
    pub fn write(&self, address: usize, data: &[u8]) {
        let cells = self.bytes[address..][..data.len()].as_ptr().cast_mut();
        // SAFETY: both sides have `data.len()` bytes, cells may be written through a shared
        // reference, and no `&[u8]` into them is ever handed out.
        unsafe { ptr::copy_nonoverlapping(data.as_ptr(), cells.cast(), data.len()) }
    }

    pub fn fill(&self, addresses: Range<usize>, value: u8) {
        self.bytes[addresses].iter().for_each(|byte| byte.set(value));
    }

    pub fn clear_bits(&self, addresses: Range<usize>, bits: u8) {
        self.bytes[addresses].iter().for_each(|byte| byte.set(byte.get() & !bits));
    }
}

/// The unallocated rest of one CMX slice, or of DDR.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Arena {
    /// `None` for DDR.
    slice: Option<usize>,
    size: usize,
    code: usize,
    next: usize,
    end: usize,
}

impl Arena {
    pub fn slice(config: &Config, slice: usize) -> Self {
        let size = config.cmx.slice_bytes;
        let code = if slice < config.shaves { config.cmx.code_bytes } else { 0 };
        Self { slice: Some(slice), size, code, next: slice * size + code, end: (slice + 1) * size }
    }

    pub fn ddr(config: &Config) -> Self {
        let (next, size) = (config.cmx.bytes(), config.ddr_bytes);
        Self { slice: None, size, code: 0, next, end: next + size }
    }

    /// Takes all that is free.
    pub fn exhaust(&mut self) {
        self.next = self.end;
    }

    pub fn free_bytes(&self) -> usize {
        self.end - self.next
    }

    /// Bytes in use, code and stack included.
    pub fn used_bytes(&self) -> usize {
        self.size - self.free_bytes()
    }

    /// Takes room for `len` elements; also gives the addresses taken.
    #[track_caller]
    pub fn take<T: Pod>(&mut self, len: usize) -> Result<(Buffer<T>, Range<usize>), Fault> {
        const { assert!(size_of::<T>() > 0, "a buffer's elements must have a size") };
        let bytes = len.saturating_mul(size_of::<T>());
        if bytes > self.free_bytes() {
            return Err(self.overflow(bytes));
        }
        let start = self.next;
        self.next += bytes.next_multiple_of(ALIGNMENT);
        Ok((Buffer::new(start, len, Line::caller()), start..self.next))
    }

    #[track_caller]
    fn overflow(&self, bytes: usize) -> Fault {
        let Self { size, code, .. } = *self;
        let (free, buffers) = (self.free_bytes(), self.used_bytes() - code);
        let (kind, message) = match self.slice {
            Some(slice) => (
                FaultKind::CmxOverflow,
                format!(
                    "CMX overflow: {bytes} bytes asked of slice {slice}, which has {free} free \
                     ({size} in all, {code} for code and stack, {buffers} in buffers)"
                ),
            ),
            None => (
                FaultKind::DdrOverflow,
                format!(
                    "DDR overflow: {bytes} bytes asked, with {free} of {size} free \
                     (`ddr.size_mib` sets the size)"
                ),
            ),
        };
        Fault::at(kind, Line::caller(), message)
    }
}
