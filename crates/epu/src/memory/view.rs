//! Where a tensor's elements lie in its storage.

use std::ops::Range;

/// Sizes along the batch, channel, row and column axes.
pub type Shape = [usize; 4];

/// A range along each axis.
pub type Region = [Range<usize>; 4];

/// Offsets and strides are in elements. Every index within `shape` lies within the storage.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct View {
    pub offset: usize,
    pub shape: Shape,
    pub strides: [usize; 4],
}

/// Evenly spaced elements of the storage that are consecutive in some sequence.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Segment {
    /// The place of the first in the sequence.
    pub at: usize,
    pub len: usize,
    pub offset: usize,
    pub stride: usize,
}

impl View {
    pub fn dense(shape: Shape) -> Self {
        let [_, channels, rows, cols] = shape;
        Self { offset: 0, shape, strides: [channels * rows * cols, rows * cols, cols, 1] }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    #[inline]
    pub fn offset_of(&self, index: [usize; 4]) -> usize {
        self.offset + (0..4).map(|axis| index[axis] * self.strides[axis]).sum::<usize>()
    }

    /// The index of the element that is at `place` in row-major order.
    #[inline]
    pub fn index_of(&self, mut place: usize) -> [usize; 4] {
        let mut index = [0; 4];
        for axis in (0..4).rev() {
            if place < self.shape[axis] {
                index[axis] = place;
                break;
            }
            index[axis] = place % self.shape[axis];
            place /= self.shape[axis];
        }
        index
    }

    /// The storage from the first element to the last.
    pub fn extent(&self) -> Range<usize> {
        match self.len() {
            0 => self.offset..self.offset,
            _ => self.offset..self.offset_of(self.shape.map(|size| size - 1)) + 1,
        }
    }

    pub fn permuted(&self, axes: [usize; 4]) -> Self {
        Self {
            offset: self.offset,
            shape: axes.map(|axis| self.shape[axis]),
            strides: axes.map(|axis| self.strides[axis]),
        }
    }

    /// The axes from the widest stride to the narrowest, after those that go nowhere.
    pub fn memory_order(&self) -> [usize; 4] {
        let mut axes = [0, 1, 2, 3];
        axes.sort_by_key(|&axis| {
            let moves = self.shape[axis] > 1 && self.strides[axis] > 0;
            (moves, std::cmp::Reverse(self.strides[axis]))
        });
        axes
    }

    /// The same elements in the same order, with neighbouring axes merged where they can be.
    #[inline]
    pub fn merged(&self) -> Self {
        let mut merged = Self { offset: self.offset, shape: [1; 4], strides: [0, 0, 0, 1] };
        let mut inner = 3;
        for axis in (0..4).rev().filter(|&axis| self.shape[axis] != 1) {
            let (size, stride) = (self.shape[axis], self.strides[axis]);
            if merged.shape[inner] == 1 {
                (merged.shape[inner], merged.strides[inner]) = (size, stride);
            } else if stride == merged.strides[inner] * merged.shape[inner] {
                merged.shape[inner] *= size;
            } else {
                inner -= 1;
                (merged.shape[inner], merged.strides[inner]) = (size, stride);
            }
        }
        merged
    }

    /// The same elements in the same order in another shape, if strides can express that.
    pub fn reshaped(&self, shape: Shape) -> Option<Self> {
        if self.len() == 0 {
            return Some(Self { offset: self.offset, ..Self::dense(shape) });
        }
        let merged = self.merged();
        let mut strides = [0; 4];
        let (mut source, mut left, mut stride) = (3, merged.shape[3], merged.strides[3]);
        for axis in (0..4).rev() {
            if left == 1 && shape[axis] > 1 {
                source -= 1;
                (left, stride) = (merged.shape[source], merged.strides[source]);
            }
            if !left.is_multiple_of(shape[axis]) {
                return None;
            }
            strides[axis] = stride;
            (left, stride) = (left / shape[axis], stride * shape[axis]);
        }
        Some(Self { offset: self.offset, shape, strides })
    }

    /// Visits the elements at `places` in row-major order, a row at a time.
    #[inline]
    pub fn segments(&self, places: Range<usize>, mut visit: impl FnMut(Segment)) {
        if places.is_empty() {
            return;
        }
        let mut index = self.index_of(places.start);
        let mut at = 0;
        while at < places.len() {
            let len = (self.shape[3] - index[3]).min(places.len() - at);
            visit(Segment { at, len, offset: self.offset_of(index), stride: self.strides[3] });
            at += len;
            self.next_row(&mut index);
        }
    }

    /// Moves `index` to the start of the next row.
    #[inline]
    pub fn next_row(&self, index: &mut [usize; 4]) {
        index[3] = 0;
        for axis in (0..3).rev() {
            index[axis] += 1;
            if index[axis] < self.shape[axis] {
                return;
            }
            index[axis] = 0;
        }
    }
}
