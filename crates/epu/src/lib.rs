//! A simulator and kernel library for the quadric EPU: a square array of cores in lockstep.
//!
//! A kernel takes five steps, and the types allow no other route:
//!
//! ```
//! use corefield_epu::{Ddr, Edge, Epu, Flow, Order};
//!
//! let epu = Epu::open("q8")?;
//! let input = Ddr::from_vec([1, 1, 2, 3], vec![1_i32, 2, 4, 8, 16, 32])?;
//! let output = Ddr::<i32>::zeros(input.shape())?;
//!
//! let source = epu.load(&input)?; // 1. DDR to OCM
//! let result = epu.allocate(input.shape())?;
//! let flow = Flow::new().border(true).edge(Edge::Replicate);
//! for tile in epu.tiles(input.shape(), Order::ChannelRowCol) {
//!     let x = epu.fetch(&source, tile, flow)?; // 2. OCM to cores
//!     let slope = x.east() - x.west(); // 3. compute
//!     epu.write(&result, tile, &slope)?; // 4. cores to OCM
//! }
//! epu.copy_out(&result, &output)?; // 5. OCM to DDR
//!
//! println!("{}", epu.finish()?);
//! assert_eq!(output.to_vec()?, [1, 3, 2, 8, 24, 16]);
//! # Ok::<(), corefield_epu::Error>(())
//! ```
//!
//! Transfers run beside compute. The array waits only when it needs data that has not arrived, so
//! a kernel gains overlap by asking for data early.
//!
//! Operators cannot return errors. The first fault stops the chip, and every later call that
//! returns a [`Result`] gives that fault, with the source line that caused it.

mod chip;
mod element;
mod error;
mod flow;
mod host;
pub mod kernels;
mod memory;
mod model;
mod observers;
mod value;

pub use chip::{Epu, Scope};
pub use corefield_fabric::{Chip, Machine, RunOptions};
pub use corefield_report::launch;
pub use element::{Element, Fixed, Fixed8, Fixed16, Fixed32, Integer, Multiplicand};
pub use error::{Error, ErrorKind, Result};
pub use flow::{Codes, Edge, Flow, Mosaic, Order, Patches, Run, Tap, Tile, Window};
pub use host::{HostVectors, Rounding};
pub use memory::{Anywhere, Ddr, InDdr, InOcm, Ocm, Region, Shape, Tensor};
pub use model::{Area, Class, Config, Energy, Profile, Route};
#[doc(hidden)]
pub use value::Source;
pub use value::{Accumulator, Block, LocalArray, Mask, Neighbours, Operand, Side, Table, Var};
