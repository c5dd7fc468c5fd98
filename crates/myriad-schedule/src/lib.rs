//! Schedules compiled C onto the units and registers of a SHAVE or a LEON.
//!
//! The engines run a function's instructions in the order of the program, and add the constants of
//! its [`Schedule`] for each block and each edge. Those come from four steps:
//!
//! 1. `lower` gives each instruction the operations that the core needs for it.
//! 2. `registers` adds spills, reloads, constants and moves, until the values fit the registers.
//! 3. `list` packs each block into the units, and `modulo` overlaps the turns of a loop.
//! 4. `plan` adds the waits between blocks, and `charge` sums it all up.
//!
//! The schedule is ours, and not that of the vendor's compiler. docs/myriad/schedule.md describes it.

mod charge;
mod code;
mod cost;
mod dependences;
mod linear;
mod list;
mod listing;
mod loops;
mod lower;
mod modulo;
mod plan;
mod registers;
mod target;
mod windows;

use corefield_myriad::Timing;
use corefield_myriad_ir::Function;
pub use cost::{BlockSchedule, Cost, Issue, Schedule};
pub use listing::listing;
use loops::Loops;
pub use target::Core;
use target::Target;
pub use windows::Windows;

/// Schedules a function for one kind of core.
pub fn schedule(function: &Function, core: Core, timing: &Timing) -> Schedule {
    charge::charge(function, &detail::plan(function, core, timing), Target { core, timing })
}

/// The operations behind a schedule, for the tests that check it.
#[doc(hidden)]
pub mod detail {
    use super::*;
    pub use crate::{code::*, modulo::Bound, plan::*};

    /// Each operation of a function, with its cycle.
    pub fn plan(function: &Function, core: Core, timing: &Timing) -> Plan {
        Plan::new(function, &Loops::find(function), Target { core, timing })
    }
}
