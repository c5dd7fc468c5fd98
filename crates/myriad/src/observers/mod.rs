//! The Myriad's checker and profiler.
//!
//! A task's loads, stores and branches each test one alarm, which serves the cycle limit too. When
//! it rings they call the task's [`Probe`]: every time under the checker, and now and then under the
//! profiler. Loads and stores go straight to the checker, since their values' taint passes both ways.
//! Signals, transfers, stalls and the host's accesses are the common events.

mod accesses;
mod check;
mod probe;
mod profile;
mod signals;
mod taint;

pub(crate) use accesses::Issued;
pub(crate) use check::Checker;
pub(crate) use corefield_observe::{Signal, SyncObject};
pub(crate) use probe::Probe;
pub(crate) use profile::{Cause, Profiler};
pub use taint::Taint;
pub(crate) use taint::WIDTH;
