//! A simulator of the Movidius Myriad 1 and 2, programmed in Rust.
//!
//! The SHAVE instruction set is proprietary, so the vendor's SHAVE code does not run here. A
//! program is an `async` closure on the [`Leon`] that starts tasks on [`Shave`]s. Its data really
//! passes through the modelled CMX and DDR, and its cycles come from the operations it issues.
//!
//! ```
//! use corefield_myriad::{F32x4, Myriad};
//!
//! let mut chip = Myriad::load("myriad1")?;
//! let data = chip.ddr_from(&[1.5_f32; 64])?;
//! chip.run(async |leon| {
//!     let task = leon.spawn(0, async move |shave| {
//!         let local = shave.alloc::<f32>(64);
//!         shave.copy(data, local).await;
//!         for at in (0..64).step_by(4) {
//!             let x: F32x4 = shave.load(local, at);
//!             let square = shave.mul(x, x);
//!             shave.store(local, at, square);
//!         }
//!         shave.copy(local, data).await;
//!     });
//!     leon.join(task).await;
//! })?;
//! assert_eq!(chip.read(data), [2.25; 64]);
//! # Ok::<(), corefield_myriad::BoxedError>(())
//! ```

mod buffer;
mod chip;
#[doc(hidden)]
pub mod compiled;
mod config;
mod dma;
mod engine;
mod fault;
pub mod kernels;
mod lane;
mod leon;
mod memory;
mod observers;
mod processor;
mod register;
mod shave;
mod sync;
mod timing;
mod usage;

pub use buffer::Buffer;
pub use chip::Myriad;
pub use corefield_fabric::BoxedError;
pub use corefield_report::launch;
pub use dma::{Region, Sink, Source, Ticket, Transfer};
pub use fault::{Fault, FaultKind};
pub use half::f16;
pub use lane::{FloatLane, IntegerLane, Lane};
pub use leon::{Leon, Task};
pub use processor::Processor;
pub use register::{F16x8, F32, F32x4, I16x8, I32x4, Mask, Reg, U8x16};
pub use shave::Shave;
#[doc(hidden)]
pub use shave::{OwnSlice, Routines};
pub use sync::{Mailbox, Mutex};
#[doc(hidden)]
pub use timing::{Timing, Unit};
pub use usage::{CoreUsage, Operations, Usage};

#[cfg(doctest)]
#[doc = include_str!("../../../docs/myriad/tutorial.md")]
struct Tutorial;
