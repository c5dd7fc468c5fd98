//! The mixed-precision solver on simulated chips, and the study of refinement on the Myriad.
//!
//! ```
//! use corefield_myriad::Myriad;
//! use corefield_offload::myriad::{Plan, solve};
//! use corefield_refine::{Options, Symmetric};
//!
//! let mut chip = Myriad::load("myriad1")?;
//! let a = Symmetric::new(&[4.0, 1.0, 1.0, 3.0], 2)?;
//! let (solution, account) = solve(&mut chip, &Plan::default(), a, &[6.0, 7.0], &Options::default())?;
//! assert!((solution.x[1] - 2.0).abs() < 1e-15);
//! assert_eq!(account.phases.total(), chip.cycles());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub mod myriad;
pub mod study;
