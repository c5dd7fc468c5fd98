//! The micro-kernel: a block of up to three vectors by one group of columns, held in registers.

use std::ops::Range;

use super::{
    simd::{MAX_GROUP, Real, STRIP_VECTORS, Vector, prefetch, unroll},
    strips::Strips,
};

/// Steps of the product between prefetches.
const UNROLL: usize = 4;

/// Memory to prefetch while a product runs, a little at every few steps.
#[derive(Clone, Copy)]
pub struct Prefetcher {
    pub next: *const u8,
    /// The bytes from one prefetch to the next.
    pub stride: usize,
}

impl Prefetcher {
    /// Spreads `count` values from `start` over a product of the given depth.
    #[inline(always)]
    pub fn new<T>(start: *const T, count: usize, depth: usize) -> Self {
        Self { next: start.cast(), stride: count * size_of::<T>() * UNROLL / depth }
    }

    /// Prefetches nothing new.
    #[inline(always)]
    pub fn idle() -> Self {
        static CACHED: u8 = 0;
        Self { next: &raw const CACHED, stride: 0 }
    }

    #[inline(always)]
    fn advance(&mut self) {
        prefetch(self.next);
        self.next = self.next.wrapping_add(self.stride);
    }
}

/// The second operand of a product, read one value at a time.
#[derive(Clone, Copy)]
pub struct Scalars<T> {
    pub start: *const T,
    /// From one step of the product to the next.
    pub depth_stride: usize,
    /// From one column of the block to the next.
    pub column_stride: usize,
}

/// `M` vectors by `V::GROUP` columns.
#[derive(Clone, Copy)]
pub struct Block<V, const M: usize>([[V; M]; MAX_GROUP]);

impl<V: Vector, const M: usize> Block<V, M> {
    #[inline(always)]
    pub fn zero() -> Self {
        Self([[V::zero(); M]; MAX_GROUP])
    }

    /// Adds the product of `depth` columns of a strip, from `a` on, and `b`.
    ///
    /// # Safety
    /// Both operands must be readable over that depth.
    #[inline(always)]
    pub unsafe fn add_product(
        &mut self,
        mut a: *const V::Real,
        mut b: Scalars<V::Real>,
        depth: usize,
        mut prefetcher: Prefetcher,
    ) {
        // With 16 registers, unrolling tempts the compiler to overlap steps and spill the block.
        if V::GROUP <= 4 {
            for step in 0..depth {
                if step % UNROLL == 0 {
                    prefetcher.advance();
                }
                // SAFETY: the loop makes `depth` steps.
                unsafe { self.step(&mut a, &mut b) }
            }
            return;
        }
        for _ in 0..depth / UNROLL {
            prefetcher.advance();
            // SAFETY: the two loops make `depth` steps in all.
            unroll!(_step in UNROLL => { unsafe { self.step(&mut a, &mut b) } });
        }
        for _ in 0..depth % UNROLL {
            // SAFETY: likewise.
            unsafe { self.step(&mut a, &mut b) }
        }
    }

    /// One rank-one update, which moves both operands on.
    #[inline(always)]
    unsafe fn step(&mut self, a: &mut *const V::Real, b: &mut Scalars<V::Real>) {
        let mut column = [V::zero(); M];
        // SAFETY: the caller vouches for one column of `a` and one step of `b`.
        unsafe {
            unroll!(i in M => { column[i] = V::read(a.add(i * V::LANES)) });
            unroll!(j in V::GROUP => {
                let factor = V::splat(*b.start.add(j * b.column_stride));
                unroll!(i in M => { self.0[j][i] = self.0[j][i].add_product(column[i], factor) });
            });
        }
        *a = a.wrapping_add(V::HEIGHT);
        b.start = b.start.wrapping_add(b.depth_stride);
    }

    #[inline(always)]
    pub fn add(&mut self, other: &Self) {
        unroll!(j in V::GROUP => {
            unroll!(i in M => { self.0[j][i] = self.0[j][i].add(other.0[j][i]) });
        });
    }

    /// Replaces this block by the one at `c` in a strip, minus itself.
    ///
    /// # Safety
    /// A block must be readable at `c`.
    #[inline(always)]
    pub unsafe fn subtract_from(&mut self, c: *const V::Real) {
        unroll!(j in V::GROUP => {
            unroll!(i in M => {
                // SAFETY: this vector is inside the block.
                let old = unsafe { V::read(c.add(j * V::HEIGHT + i * V::LANES)) };
                self.0[j][i] = old.sub(self.0[j][i]);
            });
        });
    }

    /// # Safety
    /// A block must be writable at `c`.
    #[inline(always)]
    pub unsafe fn write(&self, c: *mut V::Real) {
        unroll!(j in V::GROUP => {
            // SAFETY: these vectors are inside the block.
            unroll!(i in M => { unsafe { self.0[j][i].write(c.add(j * V::HEIGHT + i * V::LANES)) } });
        });
    }

    /// Multiplies on the right by D⁻ᵀ, or by D⁻¹ if `BACKWARD`, where D is the diagonal block of L
    /// for the group at `column`.
    #[inline(always)]
    unsafe fn divide<const BACKWARD: bool>(
        &mut self,
        l: &Strips<V::Real>,
        column: usize,
        tiny: V::Real,
    ) {
        let (corner, tiny) = (l.entry(V::HEIGHT, column, column), V::splat(tiny));
        // SAFETY: the caller vouches that D and its reciprocals are final.
        unsafe {
            unroll!(turn in V::GROUP => {
                let j = if BACKWARD { V::GROUP - 1 - turn } else { turn };
                let reciprocal = V::splat(*l.reciprocal(column + j));
                unroll!(i in M => { self.0[j][i] = self.0[j][i].mul(reciprocal).flush(tiny) });
                unroll!(k in V::GROUP => {
                    if if BACKWARD { k < j } else { k > j } {
                        let factor = V::splat(*corner.add(j.min(k) * V::HEIGHT + j.max(k)));
                        unroll!(i in M => {
                            self.0[k][i] = self.0[k][i].sub_product(self.0[j][i], factor);
                        });
                    }
                });
            });
        }
    }
}

/// Some rows of a strip: of the factor itself, or of right-hand sides laid out as rows.
#[derive(Clone, Copy)]
pub struct Rows<V: Vector> {
    /// Their place in column 0.
    pub start: *mut V::Real,
    /// How many vectors they fill, from 1 to 3.
    pub vectors: usize,
}

impl<V: Vector> Rows<V> {
    /// The vectors of `strip` that hold rows from `first` to the order, rounded up to a group.
    #[inline(always)]
    pub fn of_factor(l: &Strips<V::Real>, strip: usize, first: usize) -> Self {
        let top = strip * V::HEIGHT;
        let skipped = first.saturating_sub(top) / V::LANES;
        let end = (l.n.next_multiple_of(V::GROUP) - top).div_ceil(V::LANES).min(STRIP_VECTORS);
        Self { start: l.column(strip, 0).wrapping_add(skipped * V::LANES), vectors: end - skipped }
    }
}

/// One step of solving X Lᵀ = C, or X L = C if `BACKWARD`, in place, for one group of columns.
#[derive(Clone)]
pub struct Elimination<'a, T, const BACKWARD: bool> {
    pub l: &'a Strips<T>,
    /// The first column of the group.
    pub column: usize,
    /// The finished columns of X whose contribution is subtracted: whole groups.
    pub depth: Range<usize>,
    /// If these are the last contributions: finish the group, flushing values below this.
    pub finish: Option<T>,
}

impl<T: Real, const BACKWARD: bool> Elimination<'_, T, BACKWARD> {
    /// # Safety
    /// The group's columns of `rows` must be written and belong to this thread. Their columns in
    /// `depth`, and the entries of L that are used, must be final and visible to it.
    #[inline(always)]
    pub unsafe fn apply<V: Vector<Real = T>>(&self, rows: Rows<V>, prefetcher: Prefetcher) {
        // SAFETY: the caller's promise is passed on.
        unsafe {
            match rows.vectors {
                1 => self.apply_to::<V, 1>(rows.start, prefetcher),
                2 => self.apply_to::<V, 2>(rows.start, prefetcher),
                _ => self.apply_to::<V, 3>(rows.start, prefetcher),
            }
        }
    }

    #[inline(always)]
    unsafe fn apply_to<V: Vector<Real = T>, const M: usize>(
        &self,
        rows: *mut T,
        prefetcher: Prefetcher,
    ) {
        let Self { l, column, ref depth, finish } = *self;
        // The product starts from zero, so that its many small terms do not each round against C.
        let mut block = Block::<V, M>::zero();
        // SAFETY: every address is in a column or an entry that the caller vouches for.
        unsafe {
            let c = rows.add(column * V::HEIGHT);
            if BACKWARD {
                // Here the depth runs down a column of L, which is contiguous only within a strip.
                let mut first = depth.start;
                while first < depth.end {
                    let end = depth.end.min((first + 1).next_multiple_of(V::HEIGHT));
                    let start = l.entry(V::HEIGHT, first, column);
                    let b = Scalars { start, depth_stride: 1, column_stride: V::HEIGHT };
                    let next_group = start.wrapping_add(V::GROUP * V::HEIGHT);
                    let prefetcher = Prefetcher::new(next_group, V::GROUP * V::HEIGHT, V::HEIGHT);
                    block.add_product(rows.add(first * V::HEIGHT), b, end - first, prefetcher);
                    first = end;
                }
            } else {
                let start = l.entry(V::HEIGHT, column, depth.start);
                let a = rows.add(depth.start * V::HEIGHT);
                match V::MICRO_KERNEL {
                    Some(kernel) if M == STRIP_VECTORS && !depth.is_empty() => {
                        kernel(c, [a, start], depth.len(), prefetcher);
                        if finish.is_none() {
                            return;
                        }
                    }
                    _ => {
                        let b = Scalars { start, depth_stride: V::HEIGHT, column_stride: 1 };
                        block.add_product(a, b, depth.len(), prefetcher);
                    }
                }
            }
            block.subtract_from(c);
            if let Some(tiny) = finish {
                block.divide::<BACKWARD>(l, column, tiny);
            }
            block.write(c);
        }
    }
}
