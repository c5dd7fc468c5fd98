//! What a chip counts for itself, and hands over when the run ends.

use serde::{Deserialize, Serialize};

/// The figures that need no events.
#[derive(Clone, Debug, Default)]
pub struct Totals {
    /// The length of the run.
    pub cycles: u64,
    /// The part of it that a host spent on loading programs.
    pub loading: u64,
    /// Traffic. Links that carried nothing may be left out.
    pub links: Vec<Link>,
    /// What lay where, and the traffic by bank.
    pub memories: Vec<Memory>,
    /// The work done, against the chip's limits.
    pub roofline: Option<Roofline>,
    /// Whether the cycles were counted for a network's layers, and not for functions.
    pub by_layer: bool,
}

/// Traffic one way between two blocks.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Link {
    /// The network or route that it belongs to, such as `write mesh`.
    pub network: String,
    /// The name of the block that sends.
    pub from: String,
    /// The name of the block that receives; the same as `from` for traffic inside an array.
    pub to: String,
    /// The data that it carried.
    pub bytes: u64,
    /// The cycles for which it was in use.
    pub busy: u64,
}

impl Link {
    /// A link that carried `bytes` in `busy` cycles.
    pub fn new(network: &str, from: &str, to: &str, bytes: u64, busy: u64) -> Self {
        Self { network: network.to_owned(), from: from.to_owned(), to: to.to_owned(), bytes, busy }
    }
}

/// One memory's map and traffic. Addresses count from its first byte.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Memory {
    /// The name of the block that holds it.
    pub block: String,
    /// Its size.
    pub bytes: u64,
    /// The bytes read and written in each of its banks, which are equal and consecutive. Empty if
    /// the chip does not count them.
    pub banks: Vec<u64>,
    /// Whether `banks` counts accesses, and not bytes.
    pub counts_accesses: bool,
    /// What lay in it. For a memory that is reused, what lay in it when it was fullest.
    pub regions: Vec<Region>,
}

impl Memory {
    /// An empty memory.
    pub fn new(block: &str, bytes: u64) -> Self {
        Self { block: block.to_owned(), bytes, ..Self::default() }
    }
}

/// A section, a buffer or a stack.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Region {
    /// A section's name, or the line that allocated a buffer.
    pub name: String,
    /// `code`, `data`, `stack` (down to its high-water mark) or `reserved`.
    pub kind: String,
    /// Its first byte.
    pub start: u64,
    /// Its size.
    pub bytes: u64,
}

impl Region {
    /// A region.
    pub fn new(name: impl Into<String>, kind: &str, start: u64, bytes: u64) -> Self {
        Self { name: name.into(), kind: kind.to_owned(), start, bytes }
    }
}

/// The work of a run, and the limits that it ran under.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Roofline {
    /// What an operation is, such as `FLOP` or `MAC`.
    pub unit: String,
    /// How many were done.
    pub operations: u64,
    /// The most that the chip can do in a cycle.
    pub peak: f64,
    /// The memories that fed them.
    pub levels: Vec<Level>,
}

impl Roofline {
    /// A roofline.
    pub fn new(unit: &str, operations: u64, peak: f64, levels: Vec<Level>) -> Self {
        Self { unit: unit.to_owned(), operations, peak, levels }
    }
}

/// One sloping roof.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Level {
    /// The memory's name, such as `DDR`.
    pub name: String,
    /// The bytes that moved to and from it.
    pub bytes: u64,
    /// The most that can move in a cycle.
    pub peak: f64,
}

impl Level {
    /// A level.
    pub fn new(name: &str, bytes: u64, peak: f64) -> Self {
        Self { name: name.to_owned(), bytes, peak }
    }
}
