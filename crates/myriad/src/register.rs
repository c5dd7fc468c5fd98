//! Values in a SHAVE's registers.

use std::marker::PhantomData;

use half::f16;
use wide::f32x4;

use crate::{Lane, observers::Taint, shave::ValueId};

/// What the simulator knows of a value besides its bits.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tag {
    /// The cycle in which it is ready.
    pub ready: u64,
    pub taint: Taint,
    /// Its name to the register allocator.
    pub id: ValueId,
}

impl Tag {
    pub const CONSTANT: Self = Self { ready: 0, taint: Taint::NONE, id: ValueId::NONE };

    /// Of two operands together, lane by lane.
    #[inline(always)]
    pub fn join(self, other: Self) -> Self {
        let (ready, taint) = (self.ready.max(other.ready), self.taint | other.taint);
        Self { ready, taint, id: ValueId::NONE }
    }

    #[inline(always)]
    pub fn at(self, ready: u64) -> Self {
        Self { ready, ..self }
    }
}

/// `N` lanes of `T` in a register, 128 bits at most. One lane is a scalar.
///
/// The value remembers the cycle in which it is ready, so an operation that uses it too soon
/// waits. Only [`Shave::read`](crate::Shave::read) shows the lanes to Rust code.
#[derive(Clone, Copy, Debug)]
pub struct Reg<T, const N: usize> {
    /// The lanes, packed from the low end whatever their type. The bits above them mean nothing.
    pub(crate) bits: f32x4,
    pub(crate) tag: Tag,
    lane: PhantomData<T>,
}

/// A register's bits, seen as lanes. Checked casts would dominate builds with debug assertions.
#[repr(C)]
union Overlay<T: Copy, const N: usize> {
    bits: f32x4,
    lanes: [T; N],
}

/// A scalar `f32`.
pub type F32 = Reg<f32, 1>;
/// A vector of `f32`.
pub type F32x4 = Reg<f32, 4>;
/// A vector of `f16`.
pub type F16x8 = Reg<f16, 8>;
/// A vector of `i32`.
pub type I32x4 = Reg<i32, 4>;
/// A vector of `i16`.
pub type I16x8 = Reg<i16, 8>;
/// A vector of `u8`.
pub type U8x16 = Reg<u8, 16>;

/// The outcome of a comparison, for each lane.
#[derive(Clone, Copy, Debug)]
pub struct Mask<const N: usize> {
    pub(crate) lanes: [bool; N],
    pub(crate) tag: Tag,
}

impl<T: Lane, const N: usize> Reg<T, N> {
    pub(crate) const BYTES: usize = {
        assert!(N > 0 && N * size_of::<T>() <= 16, "a SHAVE register holds 1 to 16 bytes");
        N * size_of::<T>()
    };

    /// A constant in every lane. Constants cost nothing.
    #[inline(always)]
    pub fn splat(value: T) -> Self {
        Self::from_lanes([value; N], Tag::CONSTANT)
    }

    /// One lane, repeated `M` times. This is an operand swizzle, and costs nothing.
    ///
    /// # Panics
    ///
    /// If `lane` is not below `N`.
    #[inline(always)]
    #[track_caller]
    pub fn broadcast<const M: usize>(self, lane: usize) -> Reg<T, M> {
        assert!(lane < N, "the register has no such lane");
        let (mut tag, size) = (self.tag, size_of::<T>());
        tag.taint = tag.taint.remap(Taint::NONE, M, size, move |_| Taint::lane(lane, size));
        if T::IS_F32 {
            return Reg::from_bits(f32x4::splat(self.bits.to_array()[lane]), tag);
        }
        Reg::from_lanes([self.lanes()[lane]; M], tag)
    }

    /// The same bits as lanes of another type, at no cost.
    #[inline(always)]
    pub fn reinterpret<U: Lane, const M: usize>(self) -> Reg<U, M> {
        const { assert!(Self::BYTES == Reg::<U, M>::BYTES, "the sizes must match") };
        Reg::from_bits(self.bits, self.tag)
    }

    /// For bindings that track types at run time: the same bits, whatever the sizes. Lanes beyond
    /// this value's mean nothing.
    #[doc(hidden)]
    #[inline(always)]
    pub fn retyped<U: Lane, const M: usize>(self) -> Reg<U, M> {
        Reg::from_bits(self.bits, self.tag)
    }

    #[inline(always)]
    pub(crate) fn from_bits(bits: f32x4, tag: Tag) -> Self {
        let _ = Self::BYTES;
        Self { bits, tag, lane: PhantomData }
    }

    #[inline(always)]
    pub(crate) fn from_lanes(lanes: [T; N], tag: Tag) -> Self {
        let mut both = Overlay { bits: f32x4::ZERO };
        both.lanes = lanes;
        // SAFETY: every byte was written, and any bytes make a valid vector.
        Self::from_bits(unsafe { both.bits }, tag)
    }

    #[inline(always)]
    pub(crate) fn lanes(self) -> [T; N] {
        // SAFETY: `BYTES` shows that the lanes lie within the vector, and any bytes make valid lanes.
        unsafe { Overlay { bits: self.bits }.lanes }
    }

    /// Applies `operation` to each pair of lanes.
    #[inline(always)]
    pub(crate) fn zip(self, other: Self, tag: Tag, operation: impl Fn(T, T) -> T) -> Self {
        let (mut lanes, others) = (self.lanes(), other.lanes());
        for (lane, other) in lanes.iter_mut().zip(others) {
            *lane = operation(*lane, other);
        }
        Self::from_lanes(lanes, tag)
    }
}

/// A constant with the given lanes.
impl<T: Lane, const N: usize> From<[T; N]> for Reg<T, N> {
    #[inline(always)]
    fn from(lanes: [T; N]) -> Self {
        Self::from_lanes(lanes, Tag::CONSTANT)
    }
}
