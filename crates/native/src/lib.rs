//! What corefield's JITs share: pages from the operating system, and Cranelift for the host.

mod backend;
mod mapping;

pub use backend::{Backend, HostCode};
pub use mapping::Mapping;
