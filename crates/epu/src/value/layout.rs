//! Which cores hold a value, and how the host stores it.

use super::Side;
use crate::model::{Config, State};

/// A set of bits, so that the cores common to two values are found with one `&`: a bit for each
/// valid layer of the border on each side, one for being stored with the border, and one for being
/// the same everywhere.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Layout(u32);

/// How the host stores a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    /// Only the array: N x N lanes, row by row.
    Array,
    /// The array and its border, row by row.
    Bordered,
    /// One lane: every core holds the same, the border too.
    Uniform,
}

const LAYERS: u32 = 4;
const WITH_BORDER: u32 = 1 << (4 * LAYERS);

impl Layout {
    pub const ARRAY: Self = Self(0);
    pub const UNIFORM: Self = Self(u32::MAX);

    /// With `depth` valid layers on every side.
    #[inline]
    pub fn bordered(depth: usize) -> Self {
        Self(WITH_BORDER | (0x1111 * ((1 << depth) - 1)))
    }

    /// The cores for which both hold a value.
    #[inline]
    pub fn meet(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }

    #[inline]
    pub fn form(self) -> Form {
        match self.0 / WITH_BORDER {
            0 => Form::Array,
            1 => Form::Bordered,
            _ => Form::Uniform,
        }
    }

    /// The valid layers of the border on `side`.
    #[inline]
    pub fn depth(self, side: Side) -> usize {
        ((self.0 >> (LAYERS * side as u32)).trailing_ones().min(LAYERS)) as usize
    }

    #[inline]
    pub fn with_depth(self, side: Side, depth: usize) -> Self {
        let shift = LAYERS * side as u32;
        Self(self.0 & !(((1 << LAYERS) - 1) << shift) | ((1 << depth) - 1) << shift)
    }

    /// The lanes that the host stores.
    #[inline]
    pub fn len(self, state: &State) -> usize {
        state.lane_counts[(self.0 / WITH_BORDER) as usize % 4]
    }

    /// Whether the host stores both alike.
    #[inline]
    pub fn has_form_of(self, other: Self) -> bool {
        self.0 ^ other.0 < WITH_BORDER
    }

    /// The table for [`len`](Self::len): the lanes of each [`Form`], indexed by its two bits.
    pub fn lane_counts(config: &Config) -> [usize; 4] {
        [config.cores(), config.span() * config.span(), 1, 1]
    }
}
