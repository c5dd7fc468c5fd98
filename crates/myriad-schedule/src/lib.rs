//! Schedules compiled C onto the units and registers of a SHAVE or a LEON.

mod cost;
mod windows;

use corefield_myriad::Timing;
use corefield_myriad_ir::Function;
pub use cost::{BlockSchedule, Cost, Issue, Schedule};
pub use windows::Windows;

/// A kind of core.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Core {
    /// The scalar control core.
    Leon,
    /// The VLIW vector core.
    Shave,
}

/// Gives each instruction of `function` a cycle of its own, in the order of the program.
pub fn schedule(function: &Function, _core: Core, _timing: &Timing) -> Schedule {
    let blocks = function.blocks.iter().map(|block| {
        let count = block.instructions.len() as u32;
        BlockSchedule {
            cost: Cost { cycles: count + 1, integer: count, branch: 1, ..Cost::default() },
            edges: vec![Cost::default(); block.terminator.edges().len()],
            issues: (0..count).map(|cycle| Issue { cycle, share: 1, far_stall: 0 }).collect(),
        }
    });
    let blocks: Vec<_> = blocks.collect();
    let code_bytes = blocks.iter().map(|block| 4 * block.cost.cycles).sum();
    Schedule { blocks, code_bytes, frame_bytes: function.frame_bytes + 16, takes_window: false }
}
