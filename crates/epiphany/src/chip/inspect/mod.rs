//! The board as a debugger's target.

mod architecture;
mod monitor;

use std::sync::Arc;

use corefield_debug_target::{Architecture, CoreState, Monitor, Progress, Replayable, Target};
use corefield_program::{Image, StackFrame};
pub(super) use corefield_semihosting::System;

use super::{Board, Tile, tile::Halt, tile::State};
use crate::{
    Error,
    cpu::{Cpu, registers::*},
    isa::SP,
    layout::Place,
    program::Epiphany,
};

#[inline]
fn progress(cpu: &Cpu) -> Progress {
    Progress {
        pc: cpu.pc,
        sp: cpu.r[usize::from(SP)],
        handlers: (cpu.ipend & !interrupt::SYNC).count_ones(),
        cycle: cpu.cycle,
        instructions: cpu.instructions,
    }
}

impl Board {
    fn tile_with_id(&self, core: u32) -> Option<&Tile> {
        Some(&self.tiles[self.layout.node(core)?])
    }

    /// Gives the guests these bytes as their standard input, and leaves their output as it is.
    pub fn set_input(&mut self, bytes: &[u8]) {
        self.system.set_input(bytes);
    }
}

impl Target for Board {
    fn architecture(&self) -> &'static dyn Architecture {
        &Epiphany
    }

    fn grid(&self) -> (Vec<u32>, u32) {
        (self.layout.chip().cores().collect(), self.layout.chip().cols())
    }

    fn position(&self, core: u32) -> Option<(u32, u32)> {
        self.layout.chip().position(core)
    }

    fn used_cores(&self) -> Vec<u32> {
        let used = self.tiles.iter().filter(|it| it.program.is_some() || it.last_active > 0);
        used.map(|tile| tile.core.cpu.id).collect()
    }

    fn cycle(&self) -> u64 {
        self.cycles()
    }

    fn image(&self, core: u32) -> Option<&Arc<Image>> {
        Some(&self.tile_with_id(core)?.program.as_ref()?.0)
    }

    fn state(&self, core: u32) -> Option<CoreState> {
        use crate::CoreState as Own;
        let tile = self.tile_with_id(core)?;
        Some(match (self.core_state(core)?, tile.state) {
            (Own::Exited(status), _) => CoreState::Exited(status),
            (Own::Halted, _) => CoreState::Halted,
            (_, State::Parked(it)) => it.spin.polled.map_or(CoreState::Looping, CoreState::Polling),
            (Own::Idle, _) if tile.core.cpu.status & status::WAND != 0 => CoreState::AtBarrier,
            (Own::Idle, _) => CoreState::Idle,
            _ => CoreState::Running,
        })
    }

    fn progress(&self, core: u32) -> Progress {
        self.tile_with_id(core).map(|tile| progress(&tile.core.cpu)).unwrap_or_default()
    }

    fn frame(&self, core: u32) -> Option<StackFrame> {
        let cpu = &self.tile_with_id(core)?.core.cpu;
        Some(StackFrame::new(&cpu.r, cpu.pc, cpu.iret))
    }

    fn is_memory(&self, address: u32) -> bool {
        Board::is_memory(self, address, 1)
    }

    fn describe_address(&self, address: u32) -> String {
        self.layout.describe(address)
    }

    fn read(&self, address: u32, bytes: &mut [u8]) -> bool {
        let Some(Place::Register { node, offset }) = self.layout.place(address, bytes.len()) else {
            return self.peek(address, bytes);
        };
        let node = &self.tiles[node];
        let mut cpu = node.core.cpu;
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

    fn write(&mut self, address: u32, bytes: &[u8]) -> Result<(), String> {
        Board::write(self, address, bytes).map_err(|error| error.to_string())
    }

    fn set_breakpoints(&mut self, mut addresses: Vec<u32>) {
        addresses.sort_unstable();
        let addresses = Arc::<[u32]>::from(addresses);
        for view in self.tiles.iter_mut().map(|tile| &mut tile.core.view) {
            view.code_changed |= view.breakpoints != addresses;
            view.breakpoints = Arc::clone(&addresses);
        }
    }

    fn pass_bkpt(&mut self, core: u32) -> bool {
        let node = self.layout.node(core).filter(|&node| self.tiles[node].is_at_bkpt());
        node.inspect(|&node| self.tiles[node].state = State::Ready).is_some()
    }

    fn truncate_journal(&mut self) {
        self.system.truncate_journal();
    }

    fn abandon(&mut self) {
        self.ending = Some(Error::new("interrupted", "the debugger has ended the run"));
    }
}

impl Replayable for Board {
    type Error = Error;

    fn run_monitored(
        &mut self,
        monitor: Box<dyn Monitor>,
        earlier: Option<Self>,
        max_cycles: Option<u64>,
    ) -> (Option<Box<dyn Monitor>>, Result<i32, Error>) {
        self.system.keep_journal(earlier.map(|board| board.system));
        self.attach_monitor(monitor);
        let outcome = self.run(max_cycles);
        (self.detach_monitor(), outcome)
    }

    fn error_kind(error: &Error) -> &str {
        error.kind()
    }
}
