//! Many right-hand sides, transposed into strips so that the micro-kernel takes them as rows.

use super::{
    block::Rows,
    buffer::Workspace,
    simd::{MAX_HEIGHT, Real, STRIP_VECTORS, Vector},
};

pub struct Panel<T> {
    values: Workspace<T>,
    n: usize,
    /// The columns of a strip: the order, rounded up so that any group of columns is whole.
    length: usize,
    height: usize,
    /// The number of right-hand sides.
    count: usize,
}

impl<T: Real> Panel<T> {
    pub fn zeros(n: usize, count: usize, height: usize) -> Self {
        let length = n.next_multiple_of(MAX_HEIGHT / 2);
        let values = Workspace::new(count.next_multiple_of(height) * length);
        Self { values, n, length, height, count }
    }

    pub fn strips(&self) -> usize {
        self.count.div_ceil(self.height)
    }

    #[inline(always)]
    pub fn rows<V: Vector<Real = T>>(&self, strip: usize) -> Rows<V> {
        assert!(self.height == V::HEIGHT && strip < self.strips());
        let vectors = (self.count - strip * V::HEIGHT).div_ceil(V::LANES).min(STRIP_VECTORS);
        Rows { start: self.values.pointer(strip * V::HEIGHT * self.length), vectors }
    }

    /// Calls `visit` with the row, the offset among whole columns, and the place of every value.
    #[inline(always)]
    pub fn for_each(&mut self, mut visit: impl FnMut(usize, usize, &mut T)) {
        /// Rows at a time, so that both sides of the transposition stay in the first cache.
        const ROWS: usize = 64;
        let Self { n, height, count, length, .. } = *self;
        for (strip, values) in self.values.values().chunks_mut(height * length).enumerate() {
            for (chunk, values) in values[..n * height].chunks_mut(ROWS * height).enumerate() {
                for lane in 0..height.min(count - strip * height) {
                    let first = (strip * height + lane) * n;
                    for (row, values) in (chunk * ROWS..).zip(values.chunks_exact_mut(height)) {
                        visit(row, first + row, &mut values[lane]);
                    }
                }
            }
        }
    }
}
