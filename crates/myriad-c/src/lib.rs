//! Runs compiled C and OpenCL C on the simulated Myriad.
//!
//! An [`Image`] is a program that has been loaded onto a chip. Its functions run as tasks on the
//! LEONs and the SHAVEs, and reach the rest of the chip through [`Services`].

mod address_space;
mod caller;
mod engine;
mod image;
mod loaded;
mod loader;
mod zeroed;

pub use caller::{Core, Cpu, ServiceFuture, Services, Stop};
pub use engine::Engine;
pub use image::{Ending, Image};
pub use loader::Place;
