//! What a schedule tells the engines.

use std::ops::AddAssign;

/// What one run of a block, or one pass along an edge, asks of a core.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cost {
    /// The cycles, if every load hits the LEON's cache or the SHAVE's own slice.
    pub cycles: u32,
    /// Operations of the vector unit.
    pub vector: u32,
    /// Those of the scalar unit, or of the LEON's floating-point unit.
    pub scalar: u32,
    /// Those of the integer unit.
    pub integer: u32,
    /// Those of the compare/move unit.
    pub compare_move: u32,
    /// Loads and stores, with those of spills and saved registers.
    pub load_store: u32,
    /// Branches, calls and returns.
    pub branch: u32,
    /// Floating-point operations, counting each lane, and a multiply-add as two.
    pub flops: u32,
    /// Values reloaded from the stack because they had no register.
    pub spills: u32,
    /// The bytes that spills and saved registers move to and from the stack.
    pub stack_bytes: u32,
}

impl AddAssign for Cost {
    fn add_assign(&mut self, other: Self) {
        self.cycles = self.cycles.saturating_add(other.cycles);
        self.vector += other.vector;
        self.scalar += other.scalar;
        self.integer += other.integer;
        self.compare_move += other.compare_move;
        self.load_store += other.load_store;
        self.branch += other.branch;
        self.flops += other.flops;
        self.spills += other.spills;
        self.stack_bytes += other.stack_bytes;
    }
}

/// Where one instruction stands in its block's schedule.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Issue {
    /// The cycle in which it issues, from the block's start. A later instruction may issue sooner.
    pub cycle: u32,
    /// Its part of the block's cycles, for the profiler. The terminator has what is left.
    pub share: u32,
    /// For a SHAVE's load, the cycles that the core stalls if the data is not in its own slice.
    /// Loads that are waited for together share one stall.
    pub far_stall: u32,
}

/// The schedule of one block.
#[derive(Clone, Debug, Default)]
pub struct BlockSchedule {
    /// What each run of it costs.
    pub cost: Cost,
    /// What each of its terminator's edges adds, when it is taken.
    pub edges: Vec<Cost>,
    /// One for each of its instructions.
    pub issues: Vec<Issue>,
}

/// The schedule of a function on one kind of core.
#[derive(Clone, Debug, Default)]
pub struct Schedule {
    /// In the order of the function's blocks.
    pub blocks: Vec<BlockSchedule>,
    /// The room that its code takes.
    pub code_bytes: u32,
    /// The stack that it takes, as a multiple of 16 bytes. Its variables come first.
    pub frame_bytes: u32,
    /// Whether it takes one of the LEON's [register windows](crate::Windows).
    pub takes_window: bool,
}
