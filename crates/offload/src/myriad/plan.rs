//! What a user can choose about a solve on the Myriad.

use std::{
    fmt::{self, Display},
    str::FromStr,
};

use corefield_myriad::{Myriad, kernels::Tier};

/// Larger tiles would not fit any slice that a machine file may describe.
const MAX_TILE: usize = 512;

/// How to use the chip. Start from [`Plan::default`] and change fields.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Plan {
    /// Which kernels the SHAVEs run.
    pub tier: Tier,
    /// A fixed division of the SHAVEs. By default any SHAVE takes any task.
    pub split: Option<Split>,
    /// The side of a tile, a multiple of 4. By default it grows with the matrix.
    pub tile: Option<usize>,
    /// Where residuals are formed.
    pub residual: Residual,
    /// Whether a SHAVE is started afresh for each tile task, as the study takes the poster to do.
    /// By default it keeps running, and takes its tasks from a mailbox.
    pub starts_each_task: bool,
}

/// A plan that the chip cannot follow.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct PlanError(String);

impl Plan {
    /// Refuses a plan that does not suit `chip`.
    pub fn check(&self, chip: &Myriad) -> Result<(), PlanError> {
        let shaves = chip.shave_count();
        if let Some(split) = self.split.filter(|split| split.shaves() > shaves) {
            let needed = split.shaves();
            let problem = format!("the split {split} needs {needed} SHAVEs; the chip has {shaves}");
            return Err(PlanError(problem));
        }
        match self.tile {
            Some(tile) if !(4..=MAX_TILE).contains(&tile) || !tile.is_multiple_of(4) => {
                Err(PlanError(format!(
                    "the tile is {tile}, but it must be a multiple of 4 from 4 to {MAX_TILE}"
                )))
            }
            _ => Ok(()),
        }
    }
}

/// SHAVEs set aside for each of two groups of tasks, written as in `3+5`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Split {
    triangular: u8,
    update: u8,
}

impl Split {
    /// `triangular` SHAVEs for the triangular tasks (POTRF, TRSM, SYRVf and SYRVb) and `update` for
    /// the updates (GEMM, SYRK and GEMV). `None` if either group would be empty.
    pub fn new(triangular: u8, update: u8) -> Option<Self> {
        (triangular > 0 && update > 0).then_some(Self { triangular, update })
    }

    pub(crate) fn triangular(self) -> usize {
        self.triangular.into()
    }

    pub(crate) fn shaves(self) -> usize {
        self.triangular() + usize::from(self.update)
    }
}

impl Display for Split {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}+{}", self.triangular, self.update)
    }
}

impl FromStr for Split {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let count = |part: &str| part.trim().parse().ok();
        text.split_once('+')
            .and_then(|(triangular, update)| Self::new(count(triangular)?, count(update)?))
            .ok_or("expected the SHAVEs for triangular tasks and for updates, 1 or more each: 3+5")
    }
}

/// Where residuals are formed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Residual {
    /// In fp64 on the LEON, as in Szydzik's poster. Two LEONs share the rows.
    #[default]
    Leon,
    /// On the SHAVEs, in float-float arithmetic of three terms.
    FloatFloat,
}

impl Display for Residual {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Leon => "leon",
            Self::FloatFloat => "float-float",
        })
    }
}

impl FromStr for Residual {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        match name {
            "leon" => Ok(Self::Leon),
            "float-float" => Ok(Self::FloatFloat),
            _ => Err("expected leon or float-float"),
        }
    }
}
