//! The units and latencies that kernels in Rust or Python share with compiled C.

use crate::config::{Config, LeonTiming};

/// The units of a SHAVE that take one operation a cycle. The two load/store units are kept apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    /// Arithmetic on vectors.
    Vector,
    /// Arithmetic on one float.
    Scalar,
    /// Arithmetic on one integer.
    Integer,
    /// Compares, moves, shuffles and conversions.
    CompareMove,
    /// Branches.
    Branch,
}

impl Unit {
    /// The unit that does arithmetic on so many lanes.
    #[inline(always)]
    pub const fn for_arithmetic(lanes: usize, is_float: bool) -> Self {
        match (lanes, is_float) {
            (1, true) => Self::Scalar,
            (1, false) => Self::Integer,
            _ => Self::Vector,
        }
    }
}

impl LeonTiming {
    /// The cycles of a load that hits. One of 32 bits or less takes half as long as one of 64.
    #[inline(always)]
    pub(crate) fn load_cycles(&self, bytes: usize) -> u64 {
        match bytes {
            ..=4 => self.memory.div_ceil(2),
            _ => self.memory.wrapping_mul(bytes.div_ceil(8) as u64),
        }
    }
}

/// The cycles that a machine's cores take, as far as they are known before a program runs.
#[derive(Clone, Copy, Debug)]
pub struct Timing {
    /// The latency of a SHAVE's add, multiply or multiply-add of floats.
    pub shave_float: u32,
    /// That of a divide or a root, which holds its unit.
    pub shave_divide: u32,
    /// That of integer arithmetic.
    pub shave_integer: u32,
    /// That of the compare/move unit.
    pub shave_move: u32,
    /// From a branch to the first cycle in which its target can issue.
    pub shave_branch: u32,
    /// The latency of a SHAVE's load from its own slice.
    pub own_slice: u32,
    /// That of a load from another slice.
    pub other_slice: u32,
    /// The latency of the LEON's add, multiply, compare or conversion of floats.
    pub leon_float: u32,
    /// That of an fp64 divide.
    pub leon_divide: u32,
    /// That of an fp64 square root.
    pub leon_root: u32,
    leon: LeonTiming,
}

impl Timing {
    /// Machine files keep each of these to a million at most.
    pub(crate) fn new(config: &Config) -> Self {
        Self {
            shave_float: config.shave.float as u32,
            shave_divide: config.shave.divide as u32,
            shave_integer: config.shave.integer as u32,
            shave_move: config.shave.moves as u32,
            shave_branch: config.shave.branch as u32,
            own_slice: config.cmx.own_latency as u32,
            other_slice: config.cmx.other_latency as u32,
            leon_float: config.leon.float as u32,
            leon_divide: config.leon.divide as u32,
            leon_root: config.leon.root as u32,
            leon: config.leon,
        }
    }

    /// The cycles for which a load that hits the cache holds the LEON's pipeline.
    pub fn leon_load(&self, bytes: u32) -> u32 {
        self.leon.load_cycles(bytes as usize) as u32
    }

    /// Those for which a store does.
    pub fn leon_store(&self, bytes: u32) -> u32 {
        self.leon_load(bytes) + self.leon.store_extra as u32
    }
}
