//! The mixed-precision solver on any machine, and the study of refinement on the Myriad.
//!
//! Each chip is a Cargo feature: `epiphany`, `epu` and `myriad`. The host is always there.
//!
//! ```
//! use corefield_fabric::{Record, RunOptions};
//! use corefield_offload::{Target, Tuning};
//! use corefield_refine::{Options, Symmetric};
//!
//! let mut run = RunOptions::default();
//! # #[cfg(feature = "epu")] {
//! run.machine = Some("q8".to_owned());
//! # }
//! let target = Target::new(&run, Tuning::default())?;
//! let mut record = Record::new(target.name());
//! let a = Symmetric::new(&[4.0, 1.0, 1.0, 3.0], 2)?;
//! let solution = target.solve(a, &[6.0, 7.0], &Options::default(), &mut record)?;
//! assert!((solution.x[1] - 2.0).abs() < 1e-15);
//! assert!(!record.solve.unwrap().fell_back);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#[cfg(feature = "epiphany")]
mod epiphany;
#[cfg(feature = "epu")]
mod epu;
#[cfg(feature = "myriad")]
pub mod myriad;
#[cfg_attr(not(all(feature = "epiphany", feature = "epu", feature = "myriad")), allow(dead_code))]
mod request;
#[cfg(feature = "myriad")]
#[doc(hidden)]
pub mod study;
mod summary;
mod target;

pub use summary::record_solution;
pub use target::{NATIVE, Target, TargetError, Tuning, watching_option};
