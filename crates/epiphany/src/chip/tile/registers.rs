//! The registers around a core.

use super::{Halt, State, Tile};
use crate::{cpu::registers::*, memory::mark};

/// The size of the pages that MEMPROTECT guards.
const PAGE_BYTES: u32 = 0x1000;

impl Tile {
    /// One of the registers that hold whatever was written to them.
    pub fn register(&self, offset: u32) -> u32 {
        self.registers.get(&offset).copied().unwrap_or(0)
    }

    /// Reads any register. Except for those of DMA, the core must have caught up.
    pub fn read_register(&mut self, offset: u32) -> u32 {
        match offset {
            DMA_BASE..DMA_END => self.dma[(offset - DMA_BASE) as usize / 32].read(offset % 32),
            DEBUGSTATUS => {
                let halted = matches!(self.halt, Some(Halt::Debug | Halt::Exited(_)));
                u32::from(halted) | u32::from(matches!(self.state, State::Waiting { .. })) << 1
            }
            RESETCORE => (self.halt == Some(Halt::Reset)).into(),
            _ => self.core.cpu.read_register(offset).unwrap_or_else(|| self.register(offset)),
        }
    }

    /// Writes a register whose effects stay within the tile. The core must have caught up.
    pub fn write_register(&mut self, offset: u32, value: u32) {
        match offset {
            DEBUGCMD if value & 3 == 1 => _ = self.halt.get_or_insert(Halt::Debug),
            DEBUGCMD => self.halt = self.halt.filter(|&halt| halt != Halt::Debug),
            RESETCORE | DEBUGSTATUS => {}
            MEMPROTECT => self.protect(value),
            _ if self.core.cpu.write_register(offset, value) => {}
            _ => _ = self.registers.insert(offset, value),
        }
    }

    /// Sets MEMPROTECT, and marks the pages that it guards.
    pub(super) fn protect(&mut self, pages: u32) {
        let changed = pages ^ self.registers.insert(MEMPROTECT, pages).unwrap_or(0);
        let local = self.memory();
        for page in (0..8).filter(|page| changed >> page & 1 != 0 && page * PAGE_BYTES < local.size)
        {
            let is_guarded = pages >> page & 1 != 0;
            local.set_mark(page * PAGE_BYTES, PAGE_BYTES as usize, mark::PROTECTED, is_guarded);
        }
    }
}
