//! The number types that tensors and registers hold.

use std::fmt::{self, Debug, Display};

use bytemuck::{Pod, Zeroable};

pub(crate) use sealed::Kind;

mod sealed {
    /// How an element is stored in memory. In a register it is always extended to 32 bits.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub enum Kind {
        I8,
        U8,
        I16,
        U16,
        I32,
    }

    pub trait Stored {
        const KIND: Kind;
    }
}

impl Kind {
    pub(crate) const fn bytes(self) -> usize {
        match self {
            Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 => 2,
            Self::I32 => 4,
        }
    }
}

/// A type that the EPU can hold: `i8`, `u8`, `i16`, `u16`, `i32` or a [`Fixed`].
pub trait Element: sealed::Stored + Pod + Debug + Display + PartialOrd {
    /// The smallest value.
    const MIN: Self;
    /// The largest value.
    const MAX: Self;
    /// Bits after the binary point; 0 for integers.
    const FRACTION_BITS: u32;

    /// The stored integer, extended to 32 bits.
    fn to_bits(self) -> i32;

    /// The value whose stored integer is the low bits of `bits`.
    fn from_bits(bits: i32) -> Self;
}

/// The elements that are whole numbers.
pub trait Integer: Element {}

/// The elements that the MAC units multiply: `i8`, `u8` and `i16`.
pub trait Multiplicand: Integer {}

macro_rules! integer {
    ($($type:ty: $kind:ident),*) => {$(
        impl sealed::Stored for $type {
            const KIND: Kind = Kind::$kind;
        }

        impl Element for $type {
            const MIN: Self = <$type>::MIN;
            const MAX: Self = <$type>::MAX;
            const FRACTION_BITS: u32 = 0;

            #[inline(always)]
            fn to_bits(self) -> i32 {
                self.into()
            }

            #[inline(always)]
            fn from_bits(bits: i32) -> Self {
                bits as Self
            }
        }

        impl Integer for $type {}
    )*};
}

integer!(i8: I8, u8: U8, i16: I16, u16: U16, i32: I32);

impl Multiplicand for i8 {}
impl Multiplicand for u8 {}
impl Multiplicand for i16 {}

/// Runs `$body` with `$T` standing for the Rust type of `$kind`.
macro_rules! with_kind {
    ($kind:expr, $T:ident => $body:expr) => {
        $crate::element::with_kind!(@ $kind, $T, $body, I8 i8, U8 u8, I16 i16, U16 u16, I32 i32)
    };
    (@ $kind:expr, $T:ident, $body:expr, $($name:ident $type:ty),*) => {
        match $kind {
            $($crate::element::Kind::$name => {
                type $T = $type;
                $body
            })*
        }
    };
}
pub(crate) use with_kind;

/// A fixed-point number: the integer `S`, divided by 2 to the power `F`. `F` is at most 31.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[repr(transparent)]
pub struct Fixed<S, const F: u32>(pub S);

/// 8 bits, `F` of them after the point.
pub type Fixed8<const F: u32> = Fixed<i8, F>;
/// 16 bits, `F` of them after the point.
pub type Fixed16<const F: u32> = Fixed<i16, F>;
/// 32 bits, `F` of them after the point.
pub type Fixed32<const F: u32> = Fixed<i32, F>;

// SAFETY: `Fixed` is a transparent wrapper of `S`, for which all zeroes is a value.
unsafe impl<S: Integer, const F: u32> Zeroable for Fixed<S, F> {}
// SAFETY: `Fixed` is a transparent wrapper of `S`, which is plain data.
unsafe impl<S: Integer, const F: u32> Pod for Fixed<S, F> {}

impl<S: Integer, const F: u32> Fixed<S, F> {
    /// The nearest value to `value`, saturated.
    pub fn from_f64(value: f64) -> Self {
        let bits = (value * f64::from(1_u32 << Self::FRACTION_BITS)).round() as i32;
        Self::from_bits(bits.clamp(S::MIN.to_bits(), S::MAX.to_bits()))
    }

    /// The exact value.
    pub fn to_f64(self) -> f64 {
        f64::from(self.to_bits()) / f64::from(1_u32 << Self::FRACTION_BITS)
    }
}

impl<S: Integer, const F: u32> sealed::Stored for Fixed<S, F> {
    const KIND: Kind = S::KIND;
}

impl<S: Integer, const F: u32> Element for Fixed<S, F> {
    const MIN: Self = Self(S::MIN);
    const MAX: Self = Self(S::MAX);
    const FRACTION_BITS: u32 = {
        assert!(F <= 31, "a fixed-point type has at most 31 fraction bits");
        F
    };

    fn to_bits(self) -> i32 {
        self.0.to_bits()
    }

    fn from_bits(bits: i32) -> Self {
        Self(S::from_bits(bits))
    }
}

impl<S: Integer, const F: u32> Display for Fixed<S, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(&self.to_f64(), f)
    }
}
