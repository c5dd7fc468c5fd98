//! Handles to typed stretches of CMX or DDR.

use std::{
    marker::PhantomData,
    ops::{Bound, RangeBounds},
};

use bytemuck::Pod;

use crate::fault::{FaultKind, Line, raise};

/// A run of `T`s in CMX or in DDR. It is a handle: copying it copies no data.
#[derive(Clone, Copy, Debug)]
pub struct Buffer<T> {
    /// In one space that holds CMX and then DDR.
    pub(crate) address: usize,
    pub(crate) len: usize,
    /// Where it was allocated.
    pub(crate) origin: Line,
    element: PhantomData<T>,
}

impl<T: Pod> Buffer<T> {
    pub(crate) fn new(address: usize, len: usize, origin: Line) -> Self {
        Self { address, len, origin, element: PhantomData }
    }

    /// The number of elements.
    pub fn len(self) -> usize {
        self.len
    }

    /// Whether there are no elements.
    pub fn is_empty(self) -> bool {
        self.len == 0
    }

    /// The part of the buffer in `range`. A range past the end is a fault, or outside a run a panic.
    #[inline]
    #[track_caller]
    pub fn slice(self, range: impl RangeBounds<usize>) -> Self {
        let start = match range.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(&start) => start.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&end) => end.saturating_add(1),
            Bound::Excluded(&end) => end,
            Bound::Unbounded => self.len,
        };
        if start > end || end > self.len {
            out_of_bounds("slice", start, end, self.len, self.origin);
        }
        Self::new(self.address + start * size_of::<T>(), end - start, self.origin)
    }

    /// The same bytes as elements of another type, in the host's byte order.
    pub fn cast<U: Pod>(self) -> Buffer<U> {
        Buffer::new(self.address, self.len * size_of::<T>() / size_of::<U>(), self.origin)
    }

    /// The address of `count` elements from `index`, which must lie inside the buffer.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn address_of(self, action: &'static str, index: usize, count: usize) -> usize {
        if index >= self.len.saturating_sub(count - 1) {
            out_of_bounds(action, index, index.saturating_add(count), self.len, self.origin);
        }
        self.address.wrapping_add(index.wrapping_mul(size_of::<T>()))
    }
}

#[cold]
#[inline(never)]
#[track_caller]
fn out_of_bounds(action: &str, start: usize, end: usize, len: usize, origin: Line) -> ! {
    raise(
        FaultKind::OutOfBounds,
        format_args!(
            "{action} of elements {start}..{end} is outside a buffer of {len} (allocated at {origin})"
        ),
    )
}
