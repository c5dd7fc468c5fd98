//! Reading and writing memory and registers at the present time, for the host and the mesh alike.

use super::{
    Board,
    monitors::MONITOR_BITS,
    node::{Halt, State},
    writers::Written,
};
use crate::{
    Error,
    cpu::registers::*,
    layout::Place,
    memory::mark,
    watch::{Event, Origin},
};

/// The bit of MEMSTATUS that records a write to a protected page.
const PROTECTION_FAULT: u32 = 1 << 2;

impl Board {
    /// Reads memory or registers at a global address, as the host does. It takes no time.
    pub fn read(&mut self, address: u32, bytes: &mut [u8]) -> Result<(), Error> {
        let by = self.origin(self.caller);
        match self.host_place("read", address, bytes.len())? {
            Place::External => self.read_external(address, bytes, by),
            place => self.read_place(place, bytes, by),
        }
        Ok(())
    }

    /// Writes memory or registers at a global address, as the host does. It takes no time.
    pub fn write(&mut self, address: u32, bytes: &[u8]) -> Result<(), Error> {
        let by = self.origin(self.caller);
        match self.host_place("write", address, bytes.len())? {
            Place::External => self.write_external(address, bytes, by),
            place => self.write_place(place, bytes, by),
        }
        Ok(())
    }

    /// Takes account of writes made through [`Board::memory_fd`]: wakes the cores that poll, and
    /// checks translated code against memory.
    pub fn notice_external_writes(&mut self) {
        for node in 0..self.nodes.len() {
            self.nodes[node].core.view.code_changed = true;
            self.catch_up(node);
            self.reschedule(node);
        }
        self.emit(Event::ExternalWrites);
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

    pub(super) fn read_external(&self, address: u32, bytes: &mut [u8], by: Origin) {
        self.emit(Event::Read { by, address, len: bytes.len() });
        self.external.read(address, bytes);
    }

    pub(super) fn write_external(&mut self, address: u32, bytes: &[u8], by: Origin) {
        self.wake_watchers(address, bytes.len());
        self.emit(Event::Write { by, address, bytes });
        self.external_writers.note(Written {
            address,
            len: bytes.len() as u32,
            by,
            landed: self.now,
        });
        self.nodes[0].core.view.code_changed |= self.layout.flat;
        self.external.write(address, bytes);
    }

    /// Reads from a node.
    pub(super) fn read_place(&mut self, place: Place, bytes: &mut [u8], by: Origin) {
        let (node, offset) = place.in_node();
        self.emit(Event::Read { by, address: self.address_of(node, offset), len: bytes.len() });
        if matches!(place, Place::Sram { .. }) {
            return self.nodes[node].core.view.local.read(offset, bytes);
        }
        self.catch_up(node);
        for (byte, offset) in bytes.iter_mut().zip(offset..) {
            *byte = (self.read_register(node, offset & !3) >> (offset % 4 * 8)) as u8;
        }
        self.reschedule(node);
    }

    /// Writes to a node.
    pub(super) fn write_place(&mut self, place: Place, bytes: &[u8], by: Origin) {
        let (node, offset) = place.in_node();
        if bytes.len() == 4 && DMA_AUTO0.contains(&offset) {
            // A word fills both halves of the mesh's data lines, and this register takes both.
            return self.write_place(place, &bytes.repeat(2), by);
        }
        let this = &self.nodes[node];
        let sleeps_on = matches!((&this.state, place), (State::Parked(spin), Place::Sram { .. })
            if !spin.footprint.touches(offset, bytes.len())
                && this.core.view.local.marks(offset, bytes.len()) & mark::PROTECTED == 0);
        if !sleeps_on {
            let was_parked = matches!(this.state, State::Parked(_));
            self.catch_up(node);
            // This is probably what it waited for, which would make a trial run a waste.
            if was_parked && matches!(self.nodes[node].state, State::Polling) {
                self.nodes[node].state = State::Ready;
            }
        }
        let address = self.address_of(node, offset);
        self.emit(Event::Write { by, address, bytes });
        if matches!(place, Place::Sram { .. }) {
            self.nodes[node].writers.note(Written {
                address,
                len: bytes.len() as u32,
                by,
                landed: self.now,
            });
            self.write_sram(node, offset, bytes);
        } else {
            // The upper word first, so that a doubleword is whole when AUTO0 sets off the DMA.
            for (index, part) in bytes.chunks(4).enumerate().rev() {
                let value = part.iter().rev().fold(0, |word, &byte| word << 8 | u32::from(byte));
                self.write_register(node, (offset & !3) + 4 * index as u32, value);
            }
        }
        self.reschedule(node);
    }

    fn write_sram(&mut self, node: usize, offset: u32, bytes: &[u8]) {
        let target = &mut self.nodes[node];
        let marks = target.core.view.local.marks(offset, bytes.len());
        if marks & mark::PROTECTED != 0 {
            *target.registers.entry(MEMSTATUS).or_default() |= PROTECTION_FAULT;
            target.core.cpu.ilat |= interrupt::MEMORY_FAULT;
            return;
        }
        target.core.view.code_changed |= marks & mark::CODE != 0;
        target.core.view.local.write(offset, bytes);
        if marks & mark::WATCHED != 0 {
            target.core.view.local.set_mark(offset, bytes.len(), mark::WATCHED, false);
            let address = target.core.cpu.id << 20 | offset;
            self.wake_watchers(address, bytes.len());
        }
    }

    fn read_register(&mut self, node: usize, offset: u32) -> u32 {
        let node = &mut self.nodes[node];
        node.core.cpu.read_register(offset).unwrap_or_else(|| match offset {
            DEBUGSTATUS => {
                let halted = matches!(node.halt, Some(Halt::Debug | Halt::Exited(_)));
                u32::from(halted) | u32::from(matches!(node.state, State::Waiting { .. })) << 1
            }
            RESETCORE => (node.halt == Some(Halt::Reset)).into(),
            DMA_BASE..DMA_END => node.dma[(offset - DMA_BASE) as usize / 32].read(offset % 32),
            _ => node.register(offset),
        })
    }

    fn write_register(&mut self, node: usize, offset: u32, value: u32) {
        let target = &mut self.nodes[node];
        match offset {
            ILATST => self.interrupt(node, value),
            DMA_BASE..DMA_END => {
                self.write_dma(node, (offset - DMA_BASE) as usize / 32, offset % 32, value)
            }
            DEBUGCMD if value & 3 == 1 => _ = target.halt.get_or_insert(Halt::Debug),
            DEBUGCMD => target.halt = target.halt.filter(|&halt| halt != Halt::Debug),
            RESETCORE if value & 1 == 1 || target.halt == Some(Halt::Reset) => {
                target.reset();
                target.halt = (value & 1 == 1).then_some(Halt::Reset);
                self.emit(Event::Reset { node });
            }
            RESETCORE | DEBUGSTATUS => {}
            MEMPROTECT => target.protect(value),
            MESHCONFIG if value & MONITOR_BITS != 0 => {
                target.registers.insert(offset, value);
                self.mesh.crossings.get_or_insert_default();
            }
            _ if target.core.cpu.write_register(offset, value) => {}
            _ => _ = target.registers.insert(offset, value),
        }
    }
}
