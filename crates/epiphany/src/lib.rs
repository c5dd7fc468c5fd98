//! An instruction-level simulator of the Adapteva Epiphany, with cycle counts.
//!
//! ```
//! use corefield_epiphany::{Board, BoardOptions, Program};
//! use corefield_fabric::Machine;
//!
//! let program = Program::assemble("answer.s", "mov r0, #42 \n trap 3")?;
//! let mut board = Board::new(&Machine::load("e16")?, &BoardOptions::default())?;
//! let core = board.layout().group(0, 0, 1, 1)?;
//! board.load(&program, core, core)?;
//! board.start(core);
//! assert_eq!(board.run(None)?, 42);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod chip;
mod cpu;
mod engine;
mod error;
mod layout;
mod memory;
mod observers;
mod program;

pub use chip::{Activity, Board, BoardOptions, CoreState, EngineKind};
use corefield_epiphany_isa as isa;
use corefield_semihosting as system;
pub use error::Error;
pub use isa::{Disassembly, disassemble};
pub use layout::{Group, Layout};
pub use program::Program;
