//! Matrix products in three tiers, written against the same interface as any user's kernel.

mod product;
mod sgemm;

use std::{
    fmt::{self, Display},
    str::FromStr,
};

pub use product::{add_product, sub_outer_product};
pub use sgemm::{Sgemm, sgemm};

use crate::{Buffer, Reg, Shave};

/// How much care went into a kernel. The tiers issue different operations; no factor separates them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Tier {
    /// Scalar code in compiled loops, as from plain C.
    Naive,
    /// Vector operations in compiled loops, as from C with intrinsics.
    Intrinsics,
    /// Register-blocked and software-pipelined, in hardware loops. It stands for assembly.
    #[default]
    Scheduled,
}

impl Tier {
    /// The tiers, slowest first.
    pub const ALL: [Self; 3] = [Self::Naive, Self::Intrinsics, Self::Scheduled];

    /// The tier's name on the command line.
    pub fn name(self) -> &'static str {
        match self {
            Self::Naive => "naive",
            Self::Intrinsics => "intrinsics",
            Self::Scheduled => "scheduled",
        }
    }
}

impl Display for Tier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Tier {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        match name {
            "naive" => Ok(Self::Naive),
            "intrinsics" => Ok(Self::Intrinsics),
            "scheduled" => Ok(Self::Scheduled),
            _ => Err("the tiers are naive, intrinsics and scheduled"),
        }
    }
}

/// A column-major fp32 matrix in CMX.
///
/// The vector tiers work in blocks of 4 by 4, so the buffer must have room for the rows and columns
/// rounded up to multiples of 4. What they leave in that padding has no meaning.
#[derive(Clone, Copy, Debug)]
pub struct Matrix {
    data: Buffer<f32>,
    start: usize,
    stride: usize,
    rows: usize,
    columns: usize,
}

impl Matrix {
    /// A matrix at the start of `data`, whose columns begin `stride` elements apart.
    pub fn new(data: Buffer<f32>, rows: usize, columns: usize, stride: usize) -> Self {
        Self { data, start: 0, stride, rows, columns }
    }

    /// The number of rows.
    #[inline(always)]
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The number of columns.
    #[inline(always)]
    pub fn columns(&self) -> usize {
        self.columns
    }

    /// The block of `rows` by `columns` whose first element is at (`row`, `column`).
    #[inline(always)]
    pub fn block(&self, row: usize, column: usize, rows: usize, columns: usize) -> Self {
        Self { start: self.index(row, column), rows, columns, ..*self }
    }

    /// Loads `N` elements of a column, from `row` down.
    #[inline(always)]
    #[track_caller]
    pub fn load<const N: usize>(
        &self,
        shave: &mut Shave,
        row: usize,
        column: usize,
    ) -> Reg<f32, N> {
        shave.load(self.data, self.index(row, column))
    }

    /// Stores `N` elements of a column, from `row` down.
    #[inline(always)]
    #[track_caller]
    pub fn store<const N: usize>(
        &self,
        shave: &mut Shave,
        row: usize,
        column: usize,
        value: Reg<f32, N>,
    ) {
        shave.store(self.data, self.index(row, column), value);
    }

    /// The load or store checks the result.
    #[inline(always)]
    fn index(&self, row: usize, column: usize) -> usize {
        self.start.wrapping_add(column.wrapping_mul(self.stride)).wrapping_add(row)
    }
}
