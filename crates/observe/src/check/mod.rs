//! Finds races, ordering hazards and uses of memory that nobody wrote.
//!
//! A [`Detector`] follows accesses and synchronisation, and yields the pairs of accesses that
//! nothing orders. Its [`Shadow`] knows which bytes are unwritten. The chip puts names and lines to
//! these in a [`Report`], and [`Findings`] turns reports into text, once each.

mod clock;
mod detector;
mod findings;
mod happens_before;
mod origins;
mod render;
mod report;
mod shadow;
mod suppress;
#[cfg(test)]
mod tests;

pub use detector::{Conflict, Detector, Hazard, Posted};
pub use findings::Findings;
pub use happens_before::{Route, VectorClock};
pub use origins::Origins;
pub use report::{Kind, Report, Side, Use, name_by_line};
pub use shadow::{FRESH, Shadow, WRITTEN};
pub use suppress::{SuppressError, Suppressions};

/// The kinds of finding that only `--check` gives.
pub const KINDS: [&str; 6] =
    ["race", "ordering", "uninitialised", "stack-overflow", "code-overwrite", "bank-conflict"];

/// Something that accesses memory in an order of its own: a core, a DMA channel or the host.
/// The default is nobody.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Actor(u16);

impl Actor {
    /// Its number. Actors are numbered from 0 in the order of their making.
    pub fn index(self) -> usize {
        usize::from(self.0) - 1
    }
}

/// A place in a program. Only the chip that made it knows what the number means.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Location(pub u64);

/// Who does something, when, and where in the program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct At {
    /// Who.
    pub actor: Actor,
    /// The simulated cycle.
    pub cycle: u64,
    /// Where.
    pub location: Location,
}
