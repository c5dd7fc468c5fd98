//! The engines that run a program's functions: a plain interpreter, and a JIT that agrees with it.
//!
//! A [`Task`] runs its code on a coroutine, where interpreted and translated functions call each
//! other through the core's [`Context`]. The code suspends whenever it needs the rest of the chip: for
//! a service, a volatile access or a fault, and when it has used up a quantum of scheduled cycles. The
//! task then reports the cycles and the traffic to the chip, and waits for the other cores to catch
//! up. Both engines suspend at the same places with the same counts, so nothing that a user can see
//! depends on what has been translated.

mod arithmetic;
mod code;
mod context;
mod frames;
mod interpreter;
mod jit;
mod site;
mod spin;
mod taint;
mod task;
mod traffic;

pub(crate) use code::Code;
pub(crate) use context::{Context, Entry, SLOTS};
pub(crate) use interpreter::interpret;
pub(crate) use jit::Jit;
pub(crate) use site::Site;
pub(crate) use spin::Effects;
pub(crate) use task::Task;

/// How code is run. A run with the checker or the profiler is always interpreted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Engine {
    /// Interprets each function until it has run for long enough to repay translating it.
    #[default]
    Tiered,
    /// Translates nothing.
    Interpreter,
    /// Translates each function when it is first called.
    Jit,
    /// Interprets each call until it first jumps backward, and translates from there. It is for tests.
    #[doc(hidden)]
    Loops,
}
