//! The dependencies among tile tasks.
//!
//! Each result (a tile of the factor, or a segment of the vector) is a *chain*: a fixed sequence of
//! updates, and then one triangular task that finishes it. Since the order within a chain is fixed,
//! the answer does not depend on the schedule. Chains with lower numbers are the more urgent.

use super::tiles::Tiles;

/// One pass over the tiles.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Pass {
    /// SPOTRF. A chain is a tile; update `k` is a GEMM or SYRK with column `k`; POTRF or TRSM ends it.
    Factor,
    /// L y = b. Chain `i` is segment `i`; update `k` is a GEMV with segment `k`; SYRVf ends it.
    Forward,
    /// Lᵀ x = y, the same with segments counted from the last, a transposed GEMV, and SYRVb.
    Backward,
}

impl Pass {
    pub const ALL: [Self; 3] = [Self::Factor, Self::Forward, Self::Backward];

    pub fn chains(self, tiles: &Tiles) -> usize {
        if self == Self::Factor { tiles.len() } else { tiles.count }
    }

    /// The number of updates in `chain`.
    pub fn updates(self, tiles: &Tiles, chain: usize) -> usize {
        if self == Self::Factor { tiles.place(chain).1 } else { chain }
    }

    /// The chains that must be finished before update `k` of `chain`.
    pub fn update_needs(self, tiles: &Tiles, chain: usize, k: usize) -> [usize; 2] {
        if self != Self::Factor {
            return [k, k];
        }
        let (row, column) = tiles.place(chain);
        [tiles.number(row, k), tiles.number(column, k)]
    }

    /// The chain, if any, that must be finished before the triangular task of `chain`.
    pub fn finish_needs(self, tiles: &Tiles, chain: usize) -> Option<usize> {
        let (row, column) = (self == Self::Factor).then(|| tiles.place(chain))?;
        (row != column).then(|| tiles.number(column, column))
    }

    /// Replaces the contents of `out` by the chains that need `chain`, most urgent first.
    pub fn dependents(self, tiles: &Tiles, chain: usize, out: &mut Vec<usize>) {
        out.clear();
        if self != Self::Factor {
            return out.extend(chain + 1..tiles.count);
        }
        let (row, column) = tiles.place(chain);
        out.extend((column + 1..=row).map(|later| tiles.number(row, later)));
        out.extend((row + 1..tiles.count).map(|below| tiles.number(below, row)));
    }
}
