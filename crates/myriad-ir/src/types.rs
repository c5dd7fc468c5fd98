//! The types of values.

/// The type of a scalar, or of one element of a vector.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Lane {
    I8,
    I16,
    I32,
    I64,
    F16,
    F32,
    F64,
}

impl Lane {
    /// Its size.
    #[inline]
    pub const fn bytes(self) -> u32 {
        match self {
            Self::I8 => 1,
            Self::I16 | Self::F16 => 2,
            Self::I32 | Self::F32 => 4,
            Self::I64 | Self::F64 => 8,
        }
    }

    /// Whether it is floating point.
    #[inline]
    pub const fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::F32 | Self::F64)
    }
}

/// A scalar, or a vector of at most 128 bits. A vector's lanes have at most 32 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Type {
    /// The type of each lane.
    pub lane: Lane,
    /// A power of two, which is 1 for a scalar.
    pub lanes: u8,
}

impl Type {
    /// The type of pointers and of conditions.
    pub const I32: Self = Self::scalar(Lane::I32);

    /// One lane.
    pub const fn scalar(lane: Lane) -> Self {
        Self { lane, lanes: 1 }
    }

    /// Its size.
    #[inline]
    pub const fn bytes(self) -> u32 {
        self.lane.bytes() * self.lanes as u32
    }

    /// Whether it has several lanes.
    #[inline]
    pub const fn is_vector(self) -> bool {
        self.lanes > 1
    }
}
