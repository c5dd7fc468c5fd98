//! What a chip says of itself before it runs.

use serde::{Deserialize, Serialize};

/// The shape of a chip. Events name causes, cores and engines by their positions in these lists.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Plan {
    /// The family, such as `epiphany`, `epu` or `myriad`.
    pub chip: String,
    /// The clock, which turns cycles into time.
    pub clock_mhz: f64,
    /// What a core can spend a cycle on. The profiler adds `idle`, for cycles that nobody claims.
    pub causes: Vec<Cause>,
    /// Whatever runs code. An array in lockstep is one core, with [`Block::lanes`].
    pub cores: Vec<Block>,
    /// The other things in the picture: shared memories, DDR, ports.
    pub parts: Vec<Block>,
    /// Whatever moves data while the cores work.
    pub engines: Vec<Engine>,
}

impl Plan {
    /// A chip with nothing in it yet.
    pub fn new(chip: &str, clock_mhz: f64) -> Self {
        Self { chip: chip.to_owned(), clock_mhz, ..Self::default() }
    }
}

/// The four broad uses of a cycle.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// The core did work.
    Compute,
    /// The hardware held it up: a hazard, a conflict, a slow memory.
    Stall,
    /// The program chose to wait: for a flag, a barrier, a lock or a transfer.
    Wait,
    /// It had no program to run.
    Idle,
}

/// One thing that a core can spend a cycle on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cause {
    /// A few words in lower case, such as `bank conflict`.
    pub name: String,
    /// Its broad use.
    pub kind: Kind,
    /// A sentence on what to try when it is the bottleneck; may be empty.
    pub advice: String,
}

impl Cause {
    /// A cause.
    pub fn new(name: &str, kind: Kind, advice: &str) -> Self {
        Self { name: name.to_owned(), kind, advice: advice.to_owned() }
    }
}

/// A rectangle in the picture of the chip, which is a grid of square cells.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Block {
    /// Its name, unique on the chip. Links and memories refer to it by this.
    pub name: String,
    /// Its top row and left column, and how many rows and columns it covers.
    pub place: [u32; 4],
    /// For an array in lockstep, the rows and columns of cores that it is drawn with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lanes: Option<[u32; 2]>,
}

impl Block {
    /// A block of one cell.
    pub fn new(name: impl Into<String>, row: u32, col: u32) -> Self {
        Self { name: name.into(), place: [row, col, 1, 1], lanes: None }
    }

    /// The same, covering more cells.
    #[must_use]
    pub fn spanning(mut self, rows: u32, cols: u32) -> Self {
        (self.place[2], self.place[3]) = (rows, cols);
        self
    }

    /// The same, as an array in lockstep.
    #[must_use]
    pub fn with_lanes(self, rows: u32, cols: u32) -> Self {
        Self { lanes: Some([rows, cols]), ..self }
    }
}

/// A DMA channel, or anything else that does one transfer at a time.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Engine {
    /// Its name, such as `DMA 0`.
    pub name: String,
    /// The core that it belongs to, if any.
    pub core: Option<usize>,
}

impl Engine {
    /// An engine.
    pub fn new(name: impl Into<String>, core: Option<usize>) -> Self {
        Self { name: name.into(), core }
    }
}
