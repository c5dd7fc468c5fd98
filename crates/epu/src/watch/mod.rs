//! What the checker and the profiler see of the chip.
//!
//! The engines interlock, so transfers cannot race in OCM. What can go wrong is a value that nobody
//! wrote, cores that scatter to one element, a change to data that the broadcast bus has yet to
//! read, and a host that reads DDR too early.

mod check;
mod hazards;
mod layers;
mod marks;
mod profile;
mod shadow;

pub(crate) use check::Checker;
pub(crate) use hazards::Departure;
pub(crate) use marks::Rule;
pub(crate) use profile::Recorder;
