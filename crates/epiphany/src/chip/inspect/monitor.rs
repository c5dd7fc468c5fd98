//! The debugger's place among those who watch a run.

use std::any::Any;

use super::{Board, Controls, Progress, globalise};
use crate::{
    Error,
    engine::{Core, interpreter},
    isa::{Instruction, LR, Op},
    watch::{Agent, Event, Origin, Probe},
};

/// Follows a run, and can pause it before any turn or instruction. After a pause it is asked
/// again about the same one.
pub trait Monitor: Send + Any {
    /// The first cycle whose turns it wants to be asked about. Until then the run goes at full
    /// speed, but for the rest of each cycle from the turn of a core that is at a BKPT or a
    /// [breakpoint](Controls::set_breakpoints).
    fn looks_from(&self) -> u64;

    /// Whether to pause before the next turn, which is that of `core` or else of a message or DMA.
    fn turn(&mut self, board: &Board, core: Option<u32>) -> bool;

    /// Whether this turn's instructions are to be seen.
    fn sees_instructions(&self) -> bool;

    /// Whether to pause before this instruction. A core skips whole rounds of a polling loop.
    fn instruction(&mut self, next: Upcoming) -> bool;

    /// An access that has come through the mesh or from the host is about to take effect.
    fn access(&mut self, access: Access);

    /// The host may have written anything, through a mapped pointer.
    fn unseen_writes(&mut self);

    /// A program has been loaded on `core`.
    fn loaded(&mut self, core: u32);

    /// Has the board for as long as the pause lasts.
    fn paused(&mut self, board: &mut Board);

    /// Has the board once the run is over, with its exit status or its error.
    fn ended(&mut self, board: &mut Board, outcome: Result<i32, (&str, String)>);

    /// Whether it has [abandoned](Controls::abandon) the run, which is then no failure.
    fn has_left(&self) -> bool;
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
pub enum Flow {
    /// Nothing.
    Within,
    /// It calls a function that will return to this address.
    Call(u32),
    /// It jumps through the link register.
    Return,
    /// It jumps through another register.
    Jump,
}

/// The instruction that a core is about to execute.
#[derive(Clone, Copy)]
pub struct Upcoming<'a> {
    core: &'a Core,
    insn: &'a Instruction,
}

impl Upcoming<'_> {
    /// The core's id.
    #[inline]
    pub fn core(self) -> u32 {
        self.core.cpu.id
    }

    /// How far the core has got.
    #[inline]
    pub fn progress(self) -> Progress {
        Progress::of(&self.core.cpu)
    }

    /// What it does to the chain of calls.
    #[inline]
    pub fn flow(self) -> Flow {
        match self.insn.op {
            Op::BranchAndLink | Op::JumpAndLink => {
                Flow::Call(self.core.cpu.pc.wrapping_add(self.insn.len.into()))
            }
            Op::Jump if self.insn.rn == LR => Flow::Return,
            Op::Jump => Flow::Jump,
            _ => Flow::Within,
        }
    }

    /// Its access, if it makes one to memory that the core reaches without the mesh.
    #[inline]
    pub fn near_access(self) -> Option<Access> {
        let cpu = &self.core.cpu;
        let (address, size) = interpreter::accessed(cpu, self.insn)?;
        self.core.view.near(address, size.into())?;
        Some(Access {
            by: Accessor::Core { core: cpu.id, pc: cpu.pc, cycle: cpu.cycle },
            address: globalise(address, cpu.id),
            len: size.into(),
            is_write: matches!(self.insn.op, Op::Store(_)),
        })
    }
}

struct Adapter(Box<dyn Monitor>);

impl Probe for Adapter {
    fn looks_from(&self) -> u64 {
        self.0.looks_from()
    }

    fn turn(&mut self, board: &Board, node: Option<usize>) -> bool {
        self.0.turn(board, node.map(|node| board.core(node).cpu.id))
    }

    fn sees_instructions(&self) -> bool {
        self.0.sees_instructions()
    }

    fn before(&mut self, core: &Core, insn: &Instruction) -> bool {
        self.0.instruction(Upcoming { core, insn })
    }

    fn event(&mut self, board: &Board, event: &Event) {
        let id = |node: u16| board.core(node.into()).cpu.id;
        let access = |Origin { agent, pc, cycle, .. }, address, len: usize, is_write| {
            let by = match agent {
                Agent::Core(node) => Accessor::Core { core: id(node), pc, cycle },
                Agent::Dma(node, channel) => Accessor::Dma { core: id(node), channel, source: pc },
                Agent::System(node) => Accessor::System(id(node)),
                Agent::Host => Accessor::Host,
                Agent::Loader | Agent::Eraser => Accessor::Loader,
            };
            Access { by, address, len: len as u32, is_write }
        };
        match *event {
            Event::Read { by, address, len } => self.0.access(access(by, address, len, false)),
            Event::Write { by, address, bytes } => {
                self.0.access(access(by, address, bytes.len(), true))
            }
            Event::Loaded { node } => self.0.loaded(id(node as u16)),
            Event::ExternalWrites => self.0.unseen_writes(),
            _ => {}
        }
    }

    fn paused(&mut self, board: &mut Board) -> Result<(), Error> {
        self.0.paused(board);
        Ok(())
    }
}

impl Controls<'_> {
    /// Has `monitor` follow the run from now on.
    pub fn attach(self, monitor: Box<dyn Monitor>) {
        self.0.set_probe(Box::new(Adapter(monitor)));
    }

    /// Takes back the monitor.
    pub fn detach(self) -> Option<Box<dyn Monitor>> {
        Controls(self.0).set_breakpoints(Vec::new());
        let probe: Box<dyn Any> = self.0.watchers.as_mut()?.get_mut().probe.take()?;
        Some(probe.downcast::<Adapter>().ok()?.0)
    }

    /// Lets the monitor pause a board on which nothing is happening. False if it abandons the run.
    pub fn offer_pause(self) -> bool {
        let board = self.0;
        let wants = |board: &Board| {
            let mut watchers = board.watchers.as_ref()?.borrow_mut();
            Some(watchers.probe.as_mut()?.turn(board, None))
        };
        while board.ending.is_none() && wants(board) == Some(true) {
            board.pause();
        }
        board.ending.take().is_none()
    }
}

impl Board {
    /// Whether a debugger follows the run, and so deals with Ctrl-C.
    pub(in crate::chip) fn is_debugged(&self) -> bool {
        self.watchers.as_ref().is_some_and(|watchers| {
            watchers.borrow().probe.as_deref().is_some_and(|it| (it as &dyn Any).is::<Adapter>())
        })
    }
}
