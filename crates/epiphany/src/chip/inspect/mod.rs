//! What a debugger may see of a board and do to it. Looking changes nothing, not even the schedule.

mod monitor;

use std::sync::Arc;

pub use corefield_program::{
    DebugInfo, Line, Member, Memory, Number, Scope, StackFrame, Storage, Type, Variable,
};
pub(super) use corefield_semihosting::System;
pub use monitor::{Access, Accessor, Flow, Monitor, Upcoming};

use super::{Board, tile::Halt, tile::State};
use crate::{
    Error, Program,
    cpu::registers::*,
    isa::names,
    layout::{self, OFFSET_MASK, Place},
};

/// The address, within a core, of the register with this name: `r5`, `sp` or `status`.
pub fn register_address(name: &str) -> Option<u32> {
    let general = names::parse_register(name).map(|number| GENERAL_BASE + 4 * u32::from(number));
    let routes = ["cmeshroute", "xmeshroute", "rmeshroute", "resetcore"].into_iter();
    let route = routes.zip([0xF0710, 0xF0714, 0xF0718, RESETCORE]).find(|&(it, _)| it == name);
    general.or_else(|| names::parse_special(name)).or(route.map(|(_, address)| address))
}

/// `address` as core `id` would pass it to another.
pub fn globalise(address: u32, id: u32) -> u32 {
    layout::globalise(address, id)
}

/// The part of an address that lies within one core.
pub fn offset_of(address: u32) -> u32 {
    address & OFFSET_MASK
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

impl Progress {
    #[inline]
    fn of(cpu: &crate::cpu::Cpu) -> Self {
        Self {
            pc: cpu.pc,
            sp: cpu.r[usize::from(crate::isa::SP)],
            handlers: (cpu.ipend & !interrupt::SYNC).count_ones(),
            cycle: cpu.cycle,
            instructions: cpu.instructions,
        }
    }
}

/// A view of a board. Cores are named by their ids; one that the board lacks has nothing to show.
#[derive(Clone, Copy)]
pub struct Inspector<'a>(pub &'a Board);

impl<'a> Inspector<'a> {
    fn node(self, core: u32) -> Option<&'a super::Tile> {
        Some(&self.0.tiles[self.0.layout.node(core)?])
    }

    /// The cores that hold a program or have run, row by row.
    pub fn cores(self) -> Vec<u32> {
        let used = self.0.tiles.iter().filter(|it| it.program.is_some() || it.last_active > 0);
        used.map(|node| node.core.cpu.id).collect()
    }

    /// How messages name a core: `core 0x809 (0,1)`.
    pub fn name(self, core: u32) -> String {
        self.0.layout.core_name(core)
    }

    /// The program that was last loaded on a core.
    pub fn program(self, core: u32) -> Option<&'a Program> {
        self.node(core)?.program.as_ref()
    }

    /// How far a core has got.
    pub fn progress(self, core: u32) -> Progress {
        self.node(core).map(|node| Progress::of(&node.core.cpu)).unwrap_or_default()
    }

    /// The innermost frame of a core.
    pub fn frame(self, core: u32) -> Option<StackFrame> {
        let cpu = &self.node(core)?.core.cpu;
        Some(StackFrame::new(&cpu.r, cpu.pc, cpu.iret))
    }

    /// The address that a polling core waits on.
    pub fn polled(self, core: u32) -> Option<u32> {
        if let State::Parked(it) = self.node(core)?.state { it.spin.polled } else { None }
    }

    /// Whether a core has executed WAND, and the barrier is yet to release it.
    pub fn is_at_barrier(self, core: u32) -> bool {
        self.node(core).is_some_and(|node| node.core.cpu.status & status::WAND != 0)
    }

    /// Whether a core has executed BKPT or MBKPT, and is about to halt.
    #[inline]
    pub fn is_at_bkpt(self, core: u32) -> bool {
        self.node(core).is_some_and(super::Tile::is_at_bkpt)
    }

    /// Whether a core has begun an instruction that has yet to reach beyond it.
    #[inline]
    pub fn is_within_instruction(self, core: u32) -> bool {
        self.node(core).is_some_and(|node| matches!(node.state, State::Requesting(_)))
    }

    /// Reads memory or registers at a global address. False if they are not all one of those.
    pub fn read(self, address: u32, bytes: &mut [u8]) -> bool {
        let Some(Place::Register { node, offset }) = self.0.layout.place(address, bytes.len())
        else {
            return self.0.peek(address, bytes);
        };
        let node = &self.0.tiles[node];
        let mut cpu = node.core.cpu.clone();
        for (byte, offset) in bytes.iter_mut().zip(offset..) {
            let word = cpu.read_register(offset & !3).unwrap_or_else(|| match offset & !3 {
                DEBUGSTATUS => matches!(node.halt, Some(Halt::Debug | Halt::Exited(_))).into(),
                at @ DMA_BASE..DMA_END => node.dma[(at - DMA_BASE) as usize / 32].read(at % 32),
                at => node.register(at),
            });
            *byte = word.to_le_bytes()[offset as usize % 4];
        }
        true
    }

    /// The word at `address`, as `core` sees it.
    pub fn word(self, core: u32, address: u32) -> Option<u32> {
        let mut bytes = [0; 4];
        self.read(globalise(address, core), &mut bytes).then(|| u32::from_le_bytes(bytes))
    }
}

/// The changes that only a debugger makes to a board.
pub struct Controls<'a>(pub &'a mut Board);

impl Controls<'_> {
    /// Gives the guests these bytes as their standard input.
    pub fn set_input(self, bytes: &[u8]) -> Result<(), Error> {
        self.0.system.set_input(bytes);
        Ok(())
    }

    /// Keeps a journal of system calls.
    pub fn keep_journal(self) {
        self.0.system.keep_journal();
    }

    /// Answers system calls from the journal of an `earlier` run of the same programs.
    pub fn replay(self, earlier: &mut Board) {
        self.0.system.replay(&mut earlier.system);
    }

    /// Drops the rest of the journal, because the run is to take another course.
    pub fn forget_future(self) {
        self.0.system.truncate_journal();
    }

    /// Lets a core that [is at a BKPT](Inspector::is_at_bkpt) go on in place of halting.
    pub fn pass_bkpt(self, core: u32) {
        if let Some(node) = self.0.layout.node(core).filter(|_| Inspector(self.0).is_at_bkpt(core))
        {
            self.0.tiles[node].state = State::Ready;
        }
    }

    /// Has the monitor look at the instructions at these `addresses`, whatever else it looks at.
    pub fn set_breakpoints(self, mut addresses: Vec<u32>) {
        addresses.sort_unstable();
        let addresses = Arc::<[u32]>::from(addresses);
        for view in self.0.tiles.iter_mut().map(|tile| &mut tile.core.view) {
            view.code_changed |= view.breakpoints != addresses;
            view.breakpoints = Arc::clone(&addresses);
        }
    }

    /// Makes the call that is running the board return an error, soon after this pause.
    pub fn abandon(self) {
        self.0.ending = Some(Error::new("interrupted", "the debugger has ended the run"));
    }
}
