//! What a running chip tells the debugger.

use std::any::Any;

use crate::{Progress, Target};

/// Follows a run, and can pause it before any turn or instruction. After a pause it is asked
/// again about the same one.
pub trait Monitor: Send + Any {
    /// The first cycle whose turns it wants to be asked about. Until then the run goes at full
    /// speed, but for the rest of each cycle from the turn of a core that is at a BKPT or a
    /// [breakpoint](Target::set_breakpoints).
    fn looks_from(&self) -> u64;

    /// Whether to pause before this turn.
    fn turn(&mut self, target: &dyn Target, turn: Turn) -> bool;

    /// Whether this turn's instructions are to be seen.
    fn sees_instructions(&self) -> bool;

    /// Whether to pause before the next instruction of `core`, which may make an `access` to its
    /// own memory. A core skips whole iterations of a polling loop.
    fn instruction(
        &mut self,
        core: u32,
        at: Progress,
        effect: CallEffect,
        access: Option<Access>,
    ) -> bool;

    /// An access that has come through the network or from the host is about to take effect.
    fn access(&mut self, access: Access);

    /// The host may have written anything, through a mapped pointer.
    fn unseen_writes(&mut self);

    /// A program has been loaded on `core`.
    fn loaded(&mut self, core: u32);

    /// Has the target for as long as the pause lasts.
    fn paused(&mut self, target: &mut dyn Target);

    /// Has the target once the run is over, with its exit status, or its error's kind and message.
    fn ended(&mut self, target: &mut dyn Target, outcome: Result<i32, (&str, String)>);

    /// Whether it has [abandoned](Target::abandon) the run, which is then no failure.
    fn has_left(&self) -> bool;
}

/// One move of the scheduler. Within a cycle, messages and DMA move first, and then cores by id.
#[derive(Clone, Copy, Debug, Default)]
pub struct Turn {
    /// The chip's cycle.
    pub cycle: u64,
    /// The id of the core that is to run, or 0 for a message or DMA.
    pub core: u32,
    /// How many instructions that core has executed.
    pub instructions: u64,
    /// Whether it has begun an instruction that has yet to reach beyond it.
    pub is_within_instruction: bool,
    /// Whether it has executed a breakpoint instruction, and is about to halt.
    pub is_at_bkpt: bool,
}

/// Who reads or writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Accessor {
    /// An instruction, which had issued by `cycle`.
    Core {
        /// The core's id.
        core: u32,
        /// The instruction's address.
        pc: u32,
        /// On the core's own clock.
        cycle: u64,
    },
    /// A DMA channel.
    Dma {
        /// The id of the core beside it.
        core: u32,
        /// 0 or 1.
        channel: u8,
        /// The global address that it copies from.
        source: u32,
    },
    /// A system call of the core with this id.
    System(u32),
    /// The host program.
    Host,
    /// The loader.
    Loader,
}

/// A read or a write of memory.
#[derive(Clone, Copy, Debug)]
pub struct Access {
    /// Who makes it.
    pub by: Accessor,
    /// A global address.
    pub address: u32,
    /// In bytes.
    pub len: u32,
    /// Whether it is a write.
    pub is_write: bool,
}

/// What an instruction does to the chain of calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallEffect {
    /// Nothing.
    Within,
    /// It calls a function that will return to this address.
    Call(u32),
    /// It jumps through the link register.
    Return,
    /// It jumps through another register.
    Jump,
}
