//! The element types of SHAVE registers. fp64 is not among them.

use bytemuck::Pod;
use half::f16;

/// A type that a SHAVE computes with: `f32`, `f16`, or an integer of 8, 16 or 32 bits.
///
/// A SHAVE task cannot do fp64, so this does not compile:
///
/// ```compile_fail,E0277
/// # use corefield_myriad::{Buffer, Shave};
/// fn kernel(shave: &mut Shave, data: Buffer<f64>) {
///     let _ = shave.load::<f64, 2>(data, 0);
/// }
/// ```
#[diagnostic::on_unimplemented(
    message = "a SHAVE cannot compute with `{Self}`",
    note = "its types are f32, f16 and integers of 8, 16 and 32 bits; fp64 belongs on the LEON"
)]
pub trait Lane: Arithmetic {}

/// A [`Lane`] with division and square roots.
pub trait FloatLane: Lane {}

/// A [`Lane`] with bitwise operations. Its arithmetic wraps.
pub trait IntegerLane: Lane + Bits {}

/// What one lane does. It is not exported, which seals [`Lane`].
pub trait Arithmetic: Pod + PartialOrd {
    const IS_FLOAT: bool;
    const IS_F32: bool = Self::IS_FLOAT && size_of::<Self>() == 4;

    fn plus(self, other: Self) -> Self;
    fn minus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
    /// Exact. fp64 only carries values between types here; no kernel can see it.
    fn widen(self) -> f64;
    /// Rounds to nearest, ties to even. Integers saturate, and take NaN as 0.
    fn narrow(value: f64) -> Self;
}

/// What an integer lane adds.
pub trait Bits {
    fn shifted_left(self, bits: u32) -> Self;
    fn shifted_right(self, bits: u32) -> Self;
}

macro_rules! float_lane {
    ($type:ty, $narrow:expr) => {
        impl Lane for $type {}
        impl FloatLane for $type {}
        impl Arithmetic for $type {
            const IS_FLOAT: bool = true;

            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                self + other
            }
            #[inline(always)]
            fn minus(self, other: Self) -> Self {
                self - other
            }
            #[inline(always)]
            fn times(self, other: Self) -> Self {
                self * other
            }
            #[inline(always)]
            fn widen(self) -> f64 {
                f32::from(self).into()
            }
            #[inline(always)]
            fn narrow(value: f64) -> Self {
                $narrow(value as f32)
            }
        }
    };
}

float_lane!(f32, std::convert::identity);
// Rounding twice is harmless: fp32 has more than twice fp16's digits, and holds exactly every
// integer that is finite in fp16.
float_lane!(f16, f16::from_f32);

macro_rules! integer_lanes {
    ($($type:ty),*) => {$(
        impl Lane for $type {}
        impl IntegerLane for $type {}
        impl Arithmetic for $type {
            const IS_FLOAT: bool = false;

            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                self.wrapping_add(other)
            }
            #[inline(always)]
            fn minus(self, other: Self) -> Self {
                self.wrapping_sub(other)
            }
            #[inline(always)]
            fn times(self, other: Self) -> Self {
                self.wrapping_mul(other)
            }
            #[inline(always)]
            fn widen(self) -> f64 {
                self.into()
            }
            #[inline(always)]
            fn narrow(value: f64) -> Self {
                // Adding 1.5 * 2^52 pushes the fraction out, without a call into the C library.
                const ROUNDER: f64 = 6_755_399_441_055_744.0;
                ((value + ROUNDER) - ROUNDER) as Self
            }
        }
        impl Bits for $type {
            #[inline(always)]
            fn shifted_left(self, bits: u32) -> Self {
                self.unbounded_shl(bits)
            }
            #[inline(always)]
            fn shifted_right(self, bits: u32) -> Self {
                self.unbounded_shr(bits)
            }
        }
    )*};
}

integer_lanes!(i8, u8, i16, u16, i32, u32);
