//! Runs compiled C and OpenCL C on the simulated Myriad.
//!
//! An [`Executable`] is a C program, and an [`opencl::Kernel`] a kernel. Each compiles its sources
//! with corefield's headers, and runs with the services behind those.
//!
//! An [`Image`] is a program that has been loaded onto a chip. Its functions run as tasks on the
//! LEONs and the SHAVEs, and reach the rest of the chip through [`Services`].

mod address_space;
mod caller;
mod engine;
mod executable;
mod headers;
mod image;
mod inputs;
mod listing;
mod loaded;
mod loader;
pub mod opencl;
mod services;
mod zeroed;

pub use caller::{Core, Cpu, ServiceFuture, Services, Stop};
pub use corefield_myriad_compiler::clang_version;
pub use engine::Engine;
pub use executable::{Ended, Executable, Surroundings};
pub use image::{Ending, Image};
pub use inputs::inputs;
pub use loader::Place;
