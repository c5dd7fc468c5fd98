//! A source-level debugger for simulated chips, in which every core is a thread.
//!
//! A [`Debugger`] holds one run, on a thread of its own. It knows the chip only as a
//! [`Target`](corefield_debug_target::Target). Three front ends drive it: the [`terminal`],
//! the Debug Adapter Protocol ([`dap`]) and GDB's remote protocol ([`gdb`]).
//!
//! ```
//! use corefield_debug::{Debugger, terminal};
//! use corefield_epiphany::{Board, BoardOptions, Program};
//! use corefield_fabric::Machine;
//!
//! let load = || {
//!     let program = Program::assemble("answer.s", "mov r0, #42 \n trap 3")?;
//!     let mut board = Board::new(&Machine::load("e16")?, &BoardOptions::default())?;
//!     let core = board.layout().group(0, 0, 1, 1)?;
//!     board.load(&program, core, core)?;
//!     board.start(core);
//!     Ok(board)
//! };
//! let mut transcript = Vec::new();
//! let debugger = Debugger::run(load, None, |_, _| {})?;
//! terminal::serve(debugger, &b"stepi\nprint $r0"[..], &mut transcript)?;
//! assert!(transcript.ends_with(b"$r0 = 42\n"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod breakpoints;
mod console;
pub mod dap;
mod debugger;
mod driver;
pub mod gdb;
mod inbox;
mod listing;
mod stack;
mod statements;
mod stop;
pub mod terminal;
mod values;
mod view;

use std::fmt::Display;

pub use debugger::Debugger;

/// Why the debugger cannot do what was asked. It displays as a message for the user.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String, Option<std::io::ErrorKind>);

impl Error {
    /// An error with this message.
    pub fn new(message: impl Display) -> Self {
        Self(message.to_string(), None)
    }

    /// Whether whoever read the debugger's output has gone.
    pub fn is_closed_pipe(&self) -> bool {
        self.1 == Some(std::io::ErrorKind::BrokenPipe)
    }
}

impl From<std::io::Error> for Error {
    fn from(cause: std::io::Error) -> Self {
        Self(cause.to_string(), Some(cause.kind()))
    }
}

type Result<T = (), E = Error> = std::result::Result<T, E>;

/// Returns an [`Error`] with a formatted message.
macro_rules! refuse {
    ($($message:tt)*) => {
        return Err($crate::Error(format!($($message)*), None))
    };
}
use refuse;
