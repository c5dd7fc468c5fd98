//! The interface between the debugger and a chip, so that neither depends on the other.
//!
//! A chip implements [`Target`], which the debugger reads and writes while the run is paused. The
//! debugger implements [`Monitor`], which the chip asks whether to pause. Cores are named by ids
//! above 0. A global address is a core's id followed by an offset, and id 0 means "this core".

mod monitor;

use std::{fmt::Display, sync::Arc};

use corefield_program::{Image, StackFrame, Unwinder};
pub use monitor::{Access, Accessor, CallEffect, Monitor, Turn};

/// A paused chip. Looking at it changes nothing, not even the schedule.
pub trait Target {
    /// The cores' instruction set.
    fn architecture(&self) -> &'static dyn Architecture;

    /// The ids of all cores, row by row, and the number of columns.
    fn grid(&self) -> (Vec<u32>, u32);

    /// A core's row and column.
    fn position(&self, core: u32) -> Option<(u32, u32)>;

    /// The cores that hold a program or have run, row by row.
    fn used_cores(&self) -> Vec<u32>;

    /// The chip's clock.
    fn cycle(&self) -> u64;

    /// The program that was last loaded on a core.
    fn image(&self, core: u32) -> Option<&Arc<Image>>;

    /// What a core is doing; `None` if there is no such core.
    fn state(&self, core: u32) -> Option<CoreState>;

    /// How far a core has got.
    fn progress(&self, core: u32) -> Progress;

    /// The innermost frame of a core.
    fn frame(&self, core: u32) -> Option<StackFrame>;

    /// Whether a global address is in memory, and not a register.
    fn is_memory(&self, address: u32) -> bool;

    /// Says in words what lies at `address`.
    fn describe_address(&self, address: u32) -> String;

    /// Reads memory or registers at a global address. False if they are not all one of those.
    fn read(&self, address: u32, bytes: &mut [u8]) -> bool;

    /// Writes memory or registers at a global address, or says why it cannot.
    fn write(&mut self, address: u32, bytes: &[u8]) -> Result<(), String>;

    /// Has the monitor see the instructions at these `addresses`, whatever else it asks to see.
    fn set_breakpoints(&mut self, addresses: Vec<u32>);

    /// Lets a core that [is at a BKPT](Turn::is_at_bkpt) go on, and says whether it was at one.
    fn pass_bkpt(&mut self, core: u32) -> bool;

    /// Forgets what an earlier run's system calls did after this point, since this run will differ.
    fn truncate_journal(&mut self);

    /// Ends the run with an error, soon after this pause.
    fn abandon(&mut self);
}

/// A run's exit status, or why it has failed.
pub type Outcome<T> = Result<i32, <T as Replayable>::Error>;

/// A target whose run can be repeated exactly, and so be debugged backwards.
pub trait Replayable: Target + Sized {
    /// Why a run has failed.
    type Error: Clone + Display;

    /// Runs to the end under `monitor`, and gives that back with the exit status. System calls
    /// that an `earlier` run of the same programs has made are answered from its journal.
    fn run_monitored(
        &mut self,
        monitor: Box<dyn Monitor>,
        earlier: Option<Self>,
        max_cycles: Option<u64>,
    ) -> (Option<Box<dyn Monitor>>, Outcome<Self>);

    /// A fixed word for the cause of an error, such as `deadlock`.
    fn error_kind(error: &Self::Error) -> &str;
}

/// What is the same for every core of a kind.
pub trait Architecture: Unwinder {
    /// How many of an address's low bits are the offset within a core.
    fn offset_bits(&self) -> u32;

    /// The names of the registers, as GDB numbers them: `all`, or only the everyday ones.
    fn register_names(&self, all: bool) -> Vec<String>;

    /// The register with this name. General register `N` also answers to `rN`.
    fn register(&self, name: &str) -> Option<Register>;

    /// The instruction that begins `code`, at `address`: its size, text and any branch target.
    fn disassemble(&self, code: &[u8], address: u32) -> Option<(usize, String, Option<u32>)>;
}

/// A 32-bit register.
#[derive(Clone, Copy, Debug)]
pub struct Register {
    /// Where it is read and written, as an offset within its core.
    pub address: u32,
    /// Its number, if it is a general register.
    pub number: Option<u8>,
    /// Whether its value is shown as an address.
    pub is_pointer: bool,
}

/// What a core is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CoreState {
    /// Executing instructions.
    Running,
    /// Not started, or asleep until an interrupt.
    Idle,
    /// Asleep until a hardware barrier releases it.
    AtBarrier,
    /// In a loop that only a write to this address can end.
    Polling(u32),
    /// In a loop that reads no memory.
    Looping,
    /// Stopped by the host, a breakpoint or a fault.
    Halted,
    /// Its program ended with this status.
    Exited(i32),
}

/// How far a core has got.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Progress {
    /// The next instruction.
    pub pc: u32,
    /// The stack pointer.
    pub sp: u32,
    /// How many interrupt handlers are in progress, apart from the one that starts a program.
    pub handlers: u32,
    /// The core's own clock, which is behind the board's while the core is idle or parked.
    pub cycle: u64,
    /// How many instructions it has executed.
    pub instructions: u64,
}
