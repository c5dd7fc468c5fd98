//! The profiler: where the cycles go, on any chip.
//!
//! A chip describes itself in a [`Plan`], tells a [`Profiler`] how each core spends its cycles, and
//! at the end adds the [`Totals`] that it counts anyway. The result is a [`Profile`], which is the
//! record's `profile` section. Memory grows with the chip and the program, never with time.
//!
//! ```
//! use corefield_fabric::{Record, RunOptions};
//! use corefield_observe::profile::{Block, Cause, Kind, Plan, Profile, Profiler, Totals};
//!
//! let mut plan = Plan::new("toy", 100.0);
//! plan.causes = vec![Cause::new("add", Kind::Compute, ""), Cause::new("lock", Kind::Wait, "")];
//! plan.cores = vec![Block::new("core 0", 0, 0)];
//! let mut profiler = Profiler::new(plan, &RunOptions::default())?;
//! let line = profiler.line_id("sum", corefield_fabric::SourceLine::caller());
//! profiler.spend(0, line, 0, 0..70);
//! profiler.spend(0, line, 1, 70..90);
//!
//! let mut record = Record::new("toy");
//! profiler.fill_record(Totals { cycles: 100, ..Totals::default() }, &mut record);
//! let profile = Profile::of(&record).unwrap()?;
//! assert_eq!(profile.cores[0].cycles, [70, 20, 10]); // The last cause is always `idle`.
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod bottleneck;
mod frames;
mod plan;
mod profiler;
mod section;
mod summary;
mod timeline;
mod totals;
mod trace;

pub use frames::FrameId;
pub use plan::{Block, Cause, Engine, Kind, Plan};
pub use profiler::{Profiler, TRACE_FAILED, TRACE_FULL};
pub use section::{
    CoreProfile, EngineProfile, Function, Line, Phase, Profile, SourceFile, Timeline,
};
pub use totals::{Level, Link, Memory, Region, Roofline, Totals};
