//! Reading and writing memory and registers at the present time, for the host and the mesh alike.

use super::{
    Board,
    network::{Item, monitors::MONITOR_BITS},
    tile::{Halt, Written},
};
use crate::{
    Error,
    cpu::registers::*,
    layout::{OFFSET_MASK, Place},
    memory::mark,
    observers::{AccessKind, Origin},
};

/// Whether these bytes are all registers of DMA, which the core has no part in.
fn is_dma(offset: u32, len: usize) -> bool {
    offset >= DMA_BASE && offset as usize + len <= DMA_END as usize
}

impl Board {
    /// Reads memory or registers at a global address, as the host does. It takes no time.
    pub fn read(&mut self, address: u32, bytes: &mut [u8]) -> Result<(), Error> {
        let by = self.origin(self.caller);
        match self.host_place("read", address, bytes.len())? {
            Place::External => {
                self.emit_access(AccessKind::Read, by, address, bytes.len());
                self.external.read(address, bytes);
            }
            place => self.read_tile(place.in_node().0, address & OFFSET_MASK, bytes, by),
        }
        Ok(())
    }

    /// Writes memory or registers at a global address, as the host does. It takes no time.
    pub fn write(&mut self, address: u32, bytes: &[u8]) -> Result<(), Error> {
        let by = self.origin(self.caller);
        match self.host_place("write", address, bytes.len())? {
            Place::External => self.write_external(address, bytes, by),
            place => self.write_tile(place.in_node().0, address & OFFSET_MASK, bytes, by),
        }
        Ok(())
    }

    /// Takes account of writes made through [`Board::memory_fd`]: wakes the cores that poll, and
    /// checks translated code against memory.
    pub fn notice_external_writes(&mut self) {
        for node in 0..self.tiles.len() {
            self.tiles[node].core.view.code_changed = true;
            self.catch_up(node);
        }
        self.emit(|observer| observer.unseen_writes());
    }

    fn host_place(&self, verb: &str, address: u32, len: usize) -> Result<Place, Error> {
        self.layout.place(address, len).ok_or_else(|| {
            let why = match self.layout.place(address, 1) {
                Some(_) => "that runs past the end of the memory".to_owned(),
                None if address >> 20 == 0 => "the address names no core".to_owned(),
                None => format!("that is {}", self.layout.describe(address)),
            };
            Error::new("unmapped", format!("cannot {verb} {len} bytes at {address:#010x}: {why}"))
        })
    }

    pub(super) fn write_external(&mut self, address: u32, bytes: &[u8], by: Origin) {
        if self.layout.flat {
            self.catch_up(0);
            self.tiles[0].core.view.code_changed = true;
        }
        self.emit_access(AccessKind::Write(bytes), by, address, bytes.len());
        let (len, landed) = (bytes.len() as u32, self.cycles());
        self.external_writers.note(Written { address, len, by, landed });
        self.external.write(address, bytes);
        self.wake_pollers(address, bytes.len());
    }

    /// Makes these bytes of a tile's memory what they are at the present time.
    pub(super) fn prepare_read(&mut self, node: usize, offset: u32, len: usize) {
        self.end_bursts(node);
        if self.tiles[node].may_have_changed(offset, len, self.scheduler.horizon(node)) {
            self.settle(node);
            if self.tiles[node].keeps_changing(offset, len) {
                self.catch_up(node);
            }
        }
    }

    /// Reads the memory or the registers of a tile.
    #[inline(never)]
    pub(super) fn read_tile(&mut self, node: usize, offset: u32, bytes: &mut [u8], by: Origin) {
        self.end_bursts(node);
        let is_memory = offset < GENERAL_BASE;
        if is_memory {
            self.prepare_read(node, offset, bytes.len());
        } else if !is_dma(offset, bytes.len()) {
            self.catch_up(node);
        }
        self.emit_access(AccessKind::Read, by, self.address_of(node, offset), bytes.len());
        let tile = &mut self.tiles[node];
        if is_memory {
            return tile.memory().read(offset, bytes);
        }
        for (byte, offset) in bytes.iter_mut().zip(offset..) {
            *byte = (tile.read_register(offset & !3) >> (offset % 4 * 8)) as u8;
        }
    }

    /// [`Board::read_tile`] for an aligned item, which mostly has only to be loaded.
    #[inline(always)]
    pub(super) fn read_item(&mut self, node: usize, offset: u32, size: u8, by: Origin) -> u64 {
        let (tile, horizon) = (&self.tiles[node], self.scheduler.horizon(node));
        if offset < tile.memory().size
            && self.observers.is_none()
            && (tile.ignores(offset, horizon)
                || !tile.may_have_changed(offset, size.into(), horizon))
        {
            return tile.memory().load_aligned(offset, size);
        }
        let mut bytes = [0; 8];
        self.read_tile(node, offset, &mut bytes[..size.into()], by);
        u64::from_le_bytes(bytes)
    }

    /// Writes the memory or the registers of a tile.
    #[inline(never)]
    pub(super) fn write_tile(&mut self, node: usize, offset: u32, bytes: &[u8], by: Origin) {
        self.end_bursts(node);
        if offset >= GENERAL_BASE {
            return self.write_registers(node, offset, bytes, by);
        }
        let (tile, len) = (&self.tiles[node], bytes.len());
        let marks = tile.memory().marks(offset, len);
        let is_refused = marks & mark::PROTECTED != 0;
        if is_refused
            || marks & mark::CODE != 0
            || tile.feels_write(offset, len, self.scheduler.horizon(node))
        {
            self.settle(node);
            if is_refused || self.tiles[node].waits_on(offset, len) {
                self.catch_up(node);
            }
        }
        let (address, landed) = (self.address_of(node, offset), self.cycles());
        self.emit_access(AccessKind::Write(bytes), by, address, bytes.len());
        let tile = &mut self.tiles[node];
        tile.writers.note(Written { address, len: len as u32, by, landed });
        // Catching up may have translated more code.
        if tile.write_memory(offset, bytes, tile.memory().marks(offset, len)) {
            self.wake_pollers(address, len);
        }
        if is_refused {
            self.reschedule_core(node);
        }
    }

    /// [`Board::write_tile`] for an aligned item, which mostly has only to be stored.
    #[inline(always)]
    pub(super) fn write_item(&mut self, node: usize, offset: u32, item: Item, by: Origin) {
        let (tile, Item { size, value }) = (&mut self.tiles[node], item);
        let horizon = self.scheduler.horizon(node);
        if offset < tile.memory().size
            && self.observers.is_none()
            && !tile.memory().is_marked(offset, size)
            && !tile.feels_item(offset, size, horizon)
        {
            let (address, landed) = (tile.core.cpu.id << 20 | offset, self.scheduler.now());
            tile.writers.note(Written { address, len: size.into(), by, landed });
            return tile.memory().store(offset, size, value);
        }
        self.write_tile(node, offset, &value.to_le_bytes()[..size.into()], by);
    }

    fn write_registers(&mut self, node: usize, offset: u32, bytes: &[u8], by: Origin) {
        if bytes.len() == 4 && DMA_AUTO0.contains(&offset) {
            // A word fills both halves of the mesh's data lines, and this register takes both.
            return self.write_registers(node, offset, &bytes.repeat(2), by);
        }
        if !is_dma(offset, bytes.len()) {
            self.catch_up(node);
        }
        self.emit_access(AccessKind::Write(bytes), by, self.address_of(node, offset), bytes.len());
        // The upper word first, so that a doubleword is whole when AUTO0 sets off the DMA.
        for (index, part) in bytes.chunks(4).enumerate().rev() {
            let value = part.iter().rev().fold(0, |word, &byte| word << 8 | u32::from(byte));
            self.write_register(node, (offset & !3) + 4 * index as u32, value);
        }
        self.reschedule_core(node);
    }

    fn write_register(&mut self, node: usize, offset: u32, value: u32) {
        match offset {
            ILATST => self.interrupt(node, value),
            DMA_BASE..DMA_END => {
                self.write_dma(node, (offset - DMA_BASE) as usize / 32, offset % 32, value)
            }
            RESETCORE if value & 1 == 1 || self.tiles[node].halt == Some(Halt::Reset) => {
                self.reset_tile(node);
                self.tiles[node].halt = (value & 1 == 1).then_some(Halt::Reset);
                self.emit_at(node, |observer| observer.reset(node));
            }
            _ => {
                if offset == MESHCONFIG && value & MONITOR_BITS != 0 {
                    (0..self.tiles.len()).for_each(|node| self.end_burst(node));
                    self.network.mesh.crossings.get_or_insert_default();
                }
                self.tiles[node].write_register(offset, value);
            }
        }
    }

    /// Resets a tile that has caught up.
    pub(super) fn reset_tile(&mut self, node: usize) {
        if matches!(self.tiles[node].state, super::tile::State::Waiting { .. }) {
            self.network.in_flight.drop_replies(self.scheduler.now(), node);
        }
        self.tiles[node].reset();
        self.reschedule_core(node);
        self.reschedule_dma(node);
    }
}
