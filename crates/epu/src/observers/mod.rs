//! The EPU's checker and profiler.
//!
//! The engines interlock, so transfers cannot race in OCM. What can go wrong is a value that nobody
//! wrote, cores that scatter to one element, a change to data that the broadcast bus has yet to
//! read, and a host that reads DDR too early.

mod check;
mod hazards;
mod layers;
mod profile;
mod taint;
mod tensors;

pub(crate) use check::Checker;
pub(crate) use hazards::Outgoing;
pub(crate) use profile::{Profiler, ROUTES};
pub(crate) use taint::Rule;
