//! Vectors of each instruction set, behind one trait, so that every kernel is written once.
//!
//! The vector types are private to this module. A kernel meets them only as the parameter of
//! [`SimdRoutine::run`], which [`dispatch`] calls after checking the processor. That is why their
//! operations are safe to call. All code between `run` and an operation must be `#[inline(always)]`,
//! and not in a closure, or it is compiled without the instruction set.

#[cfg(target_arch = "x86_64")]
mod avx2_kernel;
#[cfg(target_arch = "aarch64")]
mod neon;
mod portable;
#[cfg(target_arch = "x86_64")]
mod x86;

use std::{
    fmt::Debug,
    ops::{Add, Div, Mul, Range, Sub},
};

use super::{Kernel, block::Prefetcher};

/// The most lanes in a vector of `f64`, and the most columns in a group.
pub const MAX_GROUP: usize = 8;
/// The vectors in one column of a strip.
pub const STRIP_VECTORS: usize = 3;
/// The most rows in a strip. Every strip's height divides it.
pub const MAX_HEIGHT: usize = 48;
/// The most that [`Vector::STREAMS`] can be.
pub const MAX_STREAMS: usize = 4;

/// Repeats `$body` for `$index` in `0..$count`, a constant of at most 8. Arrays of vectors stay in
/// registers only if every index is a constant, which the optimiser alone does not ensure.
macro_rules! unroll {
    ($index:ident in $count:expr => $body:block) => {
        unroll!(@each $index, $count, $body, 0 1 2 3 4 5 6 7)
    };
    (@each $index:ident, $count:expr, $body:block, $($value:literal)*) => {{$(
        // The remainder keeps the lint for constant indices quiet in the copies that never run.
        let $index: usize = $value % $count;
        if $value < $count $body
    )*}};
}
pub(super) use unroll;

/// `f32` or `f64`.
pub trait Real:
    Copy
    + Debug
    + Default
    + PartialOrd
    + Send
    + Sync
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
{
    type Vector<I: Isa>: Vector<Real = Self>;
    const ZERO: Self;
    const ONE: Self;
    /// Smaller entries of the factor become zero. They are far below the roundoff, and no product
    /// of two larger ones is subnormal, which many processors handle slowly.
    const TINY_IN_FACTOR: Self;
    /// The same for entries of a solution, whose right-hand side is near 1.
    const TINY_IN_SOLUTION: Self;

    fn from_f64(value: f64) -> Self;
    fn to_f64(self) -> f64;
    fn sqrt(self) -> Self;
    /// Zero if the magnitude is below `tiny`. NaN is kept.
    fn flush(self, tiny: Self) -> Self;
}

macro_rules! real {
    ($real:ty, $vector:ident, $in_factor:expr, $in_solution:expr) => {
        impl Real for $real {
            type Vector<I: Isa> = I::$vector;
            const ZERO: Self = 0.0;
            const ONE: Self = 1.0;
            const TINY_IN_FACTOR: Self = $in_factor;
            const TINY_IN_SOLUTION: Self = $in_solution;

            #[inline(always)]
            fn from_f64(value: f64) -> Self {
                value as Self
            }

            #[inline(always)]
            fn to_f64(self) -> f64 {
                self.into()
            }

            #[inline(always)]
            fn sqrt(self) -> Self {
                self.sqrt()
            }

            #[inline(always)]
            fn flush(self, tiny: Self) -> Self {
                if self.abs() < tiny { 0.0 } else { self }
            }
        }
    };
}

real!(f32, F32, 1e-15, 1e-21);
// fp64 is the last resort for solutions of very uneven size, so it keeps all of theirs.
real!(f64, F64, 1e-150, 0.0);

/// Subtracts a product from the full block at `c` in a strip. The operands are `depth` columns of a
/// strip, and of one group of rows in a strip.
///
/// # Safety
/// The depth must be one or more whole groups, the operands readable over it, and the block writable.
pub type MicroKernel<T> =
    unsafe fn(c: *mut T, operands: [*const T; 2], depth: usize, prefetcher: Prefetcher);

/// One SIMD register.
pub trait Vector: Copy {
    type Real: Real;
    const LANES: usize;
    /// The columns of a register block. It divides [`Self::HEIGHT`].
    const GROUP: usize;
    /// The rows of a strip, and of a register block.
    const HEIGHT: usize = STRIP_VECTORS * Self::LANES;
    /// Takes the place of the generic loop, where the compiler cannot make that one fast. The
    /// factorisation then also blocks its products for the first-level cache.
    const MICRO_KERNEL: Option<MicroKernel<Self::Real>> = None;
    /// How many runs of the factor a triangular solve reads side by side, at most [`MAX_STREAMS`].
    /// With more than one, the forward solve leaves its long runs to the processor's own
    /// prefetcher, which is then faster than prefetch instructions.
    const STREAMS: usize = 1;

    fn splat(value: Self::Real) -> Self;
    /// # Safety
    /// `from` must be valid for reading `LANES` values.
    unsafe fn read(from: *const Self::Real) -> Self;
    /// # Safety
    /// `to` must be valid for writing `LANES` values.
    unsafe fn write(self, to: *mut Self::Real);
    fn add(self, other: Self) -> Self;
    fn sub(self, other: Self) -> Self;
    fn mul(self, other: Self) -> Self;
    /// `self + a * b`, fused where the instruction set allows.
    fn add_product(self, a: Self, b: Self) -> Self;
    /// `self - a * b`, fused where the instruction set allows.
    fn sub_product(self, a: Self, b: Self) -> Self;
    fn abs(self) -> Self;
    /// Zero in the lanes whose magnitude is below `tiny`. NaN is kept.
    fn flush(self, tiny: Self) -> Self;
    /// One lane, in every lane.
    fn splat_lane(self, lane: usize) -> Self;
    fn first(self) -> Self::Real;
    /// The sum of the lanes.
    fn total(self) -> Self::Real;

    #[inline(always)]
    fn zero() -> Self {
        Self::splat(Self::Real::ZERO)
    }

    #[inline(always)]
    fn load(values: &[Self::Real], at: usize) -> Self {
        // SAFETY: the slice has just been cut to `LANES` values.
        unsafe { Self::read(values[at..at + Self::LANES].as_ptr()) }
    }

    #[inline(always)]
    fn store(self, values: &mut [Self::Real], at: usize) {
        // SAFETY: the slice has just been cut to `LANES` values.
        unsafe { self.write(values[at..at + Self::LANES].as_mut_ptr()) }
    }
}

/// What only vectors of `f64` need.
pub trait WideVector: Vector<Real = f64> {
    /// Transposes the first `LANES` vectors.
    fn transpose(rows: &mut [Self; MAX_GROUP]);

    /// `self - a * b` with one rounding, always.
    #[inline(always)]
    fn fused_sub_product(self, a: Self, b: Self) -> Self {
        self.sub_product(a, b)
    }

    /// Like [`Vector::load`], with zero in the lanes whose index is outside `wanted`.
    #[inline(always)]
    fn load_part(values: &[f64], at: usize, wanted: &Range<usize>) -> Self {
        if wanted.start <= at && at + Self::LANES <= wanted.end {
            return Self::load(values, at);
        }
        let mut lanes = [0.0; MAX_GROUP];
        unroll!(lane in Self::LANES => {
            if wanted.contains(&(at + lane)) {
                lanes[lane] = values[at + lane];
            }
        });
        Self::load(&lanes, 0)
    }
}

/// An instruction set.
pub trait Isa {
    type F32: Vector<Real = f32>;
    type F64: WideVector;
}

/// Work that can be compiled for any instruction set.
pub trait SimdRoutine: Sync {
    fn run<I: Isa>(&self);
}

/// Runs `routine` on this thread with the given kernels.
///
/// # Panics
/// If the processor lacks their instructions.
pub fn dispatch(kernel: Kernel, routine: &impl SimdRoutine) {
    assert!(kernel.is_available());
    match kernel {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: the processor has the instructions, as asserted above.
        Kernel::Avx512 => unsafe { x86::run_avx512(routine) },
        #[cfg(target_arch = "x86_64")]
        // SAFETY: likewise.
        Kernel::Avx2 => unsafe { x86::run_avx2(routine) },
        #[cfg(target_arch = "aarch64")]
        Kernel::Neon => routine.run::<neon::Neon>(),
        _ => routine.run::<portable::Portable>(),
    }
}

/// Asks for the cache line at `address`, which need not be valid, to be brought to the second level.
#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch cannot fault, and every x86-64 processor has this one.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch cannot fault, and changes no register or memory.
    unsafe {
        std::arch::asm!(
            "prfm pldl2keep, [{}]",
            in(reg) address,
            options(nostack, readonly, preserves_flags),
        );
    }
    let _ = address;
}

/// Implements trait methods whose bodies are intrinsics.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! intrinsics {
    ($(fn $name:ident($($parameters:tt)*) $(-> $output:ty)? $body:block)*) => {$(
        #[inline(always)]
        fn $name($($parameters)*) $(-> $output)? {
            // SAFETY: the type is only used under `dispatch`, which checks the processor.
            unsafe { $body }
        }
    )*};
}

/// Implements the methods of [`Vector`] that are one intrinsic each on every instruction set.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! basic_intrinsics {
    ($splat:ident, $read:ident, $write:ident, $add:ident, $sub:ident, $mul:ident) => {
        #[inline(always)]
        unsafe fn read(from: *const Self::Real) -> Self {
            // SAFETY: the caller vouches for the address, and `dispatch` for the processor.
            Self(unsafe { $read(from) })
        }

        #[inline(always)]
        unsafe fn write(self, to: *mut Self::Real) {
            // SAFETY: the caller vouches for the address, and `dispatch` for the processor.
            unsafe { $write(to, self.0) }
        }

        intrinsics! {
            fn splat(value: Self::Real) -> Self { Self($splat(value)) }
            fn add(self, other: Self) -> Self { Self($add(self.0, other.0)) }
            fn sub(self, other: Self) -> Self { Self($sub(self.0, other.0)) }
            fn mul(self, other: Self) -> Self { Self($mul(self.0, other.0)) }
        }
    };
}
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
use {basic_intrinsics, intrinsics};
