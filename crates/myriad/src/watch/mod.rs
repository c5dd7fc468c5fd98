//! What the checker and the profiler see of the chip.
//!
//! A task's loads, stores and branches each test one alarm, which serves the cycle limit too. When
//! it rings they call the task's [`Probe`]: every time under the checker, and now and then under the
//! profiler. The engine tells both of waits, transfers and messages.

mod accesses;
mod check;
mod marks;
mod order;
mod probe;
mod profile;

pub(crate) use check::Checker;
pub(crate) use marks::Marks;
pub(crate) use probe::Probe;
pub(crate) use profile::{Cause, Recorder};
