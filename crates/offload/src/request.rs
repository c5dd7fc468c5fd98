//! What every chip's back end is given, and what it gives back.

use corefield_fabric::{Machine, Record, RunOptions};
use corefield_refine::{Error, Options, Solution, Symmetric, Work};
use serde_json::Value;

use crate::Tuning;

/// One solve on one machine.
#[derive(Clone, Copy)]
pub(crate) struct Request<'a> {
    pub machine: &'a Machine,
    pub run: &'a RunOptions,
    pub tuning: &'a Tuning,
    pub a: Symmetric<'a>,
    pub b: &'a [f64],
    pub options: &'a Options,
}

/// A chip's back end. It adds the cycles, the findings and the chip's own sections to the record,
/// after a failure too.
pub(crate) type Solver = fn(Request<'_>, &mut Record) -> Result<(Solution, ChipReport), Error>;

/// Where a solve's simulated time went. Chip and host take turns, so the two add up to the whole.
pub(crate) struct ChipReport {
    /// On the cores that factor and solve in low precision, with their transfers.
    pub chip_seconds: f64,
    /// On the processor that does the fp64 work.
    pub host_seconds: f64,
    /// An object with the chip's own fields for the record's `offload` section.
    pub section: Value,
}

/// The simulated time of a host that the chip's model leaves out, from the operations that it did.
pub(crate) struct HostClock {
    operations_per_second: f64,
    operations: u64,
}

impl HostClock {
    /// What a division or a square root costs, in additions.
    const DIVIDE: u64 = 16;

    pub fn new(operations_per_second: f64) -> Self {
        Self { operations_per_second, operations: 0 }
    }

    /// Adds work that the driver did. Loads and stores overlap arithmetic.
    pub fn charge(&mut self, work: Work) {
        self.count((work.multiplies + work.adds + Self::DIVIDE * work.divides).max(work.words));
    }

    /// Adds work that the back end did, such as one conversion for each value sent to the chip.
    pub fn count(&mut self, operations: u64) {
        self.operations += operations;
    }

    pub fn seconds(&self) -> f64 {
        self.operations as f64 / self.operations_per_second
    }
}
