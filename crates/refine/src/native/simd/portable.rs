//! Vectors as small arrays, which the compiler maps to whatever the target always has.
//!
//! Products are not fused, so every processor computes the same bits.

use std::array::from_fn;

use super::{Isa, MAX_GROUP, Real, Vector, WideVector};

pub struct Portable;

impl Isa for Portable {
    type F32 = Lanes<f32, 4>;
    type F64 = Lanes<f64, 2>;
}

#[derive(Clone, Copy)]
pub struct Lanes<T, const N: usize>([T; N]);

impl<T: Real, const N: usize> Vector for Lanes<T, N> {
    type Real = T;
    const LANES: usize = N;
    const GROUP: usize = 3;

    #[inline(always)]
    fn splat(value: T) -> Self {
        Self([value; N])
    }

    #[inline(always)]
    unsafe fn read(from: *const T) -> Self {
        // SAFETY: the caller vouches for `N` values, and an array is aligned like its elements.
        Self(unsafe { from.cast::<[T; N]>().read() })
    }

    #[inline(always)]
    unsafe fn write(self, to: *mut T) {
        // SAFETY: as for `read`.
        unsafe { to.cast::<[T; N]>().write(self.0) }
    }

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self(from_fn(|lane| self.0[lane] + other.0[lane]))
    }

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        Self(from_fn(|lane| self.0[lane] - other.0[lane]))
    }

    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        Self(from_fn(|lane| self.0[lane] * other.0[lane]))
    }

    #[inline(always)]
    fn add_product(self, a: Self, b: Self) -> Self {
        self.add(a.mul(b))
    }

    #[inline(always)]
    fn sub_product(self, a: Self, b: Self) -> Self {
        self.sub(a.mul(b))
    }

    #[inline(always)]
    fn abs(self) -> Self {
        Self(from_fn(|lane| T::from_f64(self.0[lane].to_f64().abs())))
    }

    #[inline(always)]
    fn flush(self, tiny: Self) -> Self {
        Self(from_fn(|lane| self.0[lane].flush(tiny.0[lane])))
    }

    #[inline(always)]
    fn splat_lane(self, lane: usize) -> Self {
        Self::splat(self.0[lane])
    }

    #[inline(always)]
    fn first(self) -> T {
        self.0[0]
    }

    #[inline(always)]
    fn total(self) -> T {
        self.0.into_iter().fold(T::ZERO, |total, lane| total + lane)
    }
}

impl WideVector for Lanes<f64, 2> {
    #[inline(always)]
    fn transpose(rows: &mut [Self; MAX_GROUP]) {
        (rows[0].0[1], rows[1].0[0]) = (rows[1].0[0], rows[0].0[1]);
    }

    #[inline(always)]
    fn fused_sub_product(self, a: Self, b: Self) -> Self {
        Self(from_fn(|lane| (-a.0[lane]).mul_add(b.0[lane], self.0[lane])))
    }
}
