//! The two DMA channels of each node: their registers, descriptors and phases.

mod transfer;

use super::{
    Board, NEVER,
    mesh::TICKS,
    perturb::Delayed,
    transaction::{Data, Tag},
};
use crate::{
    Error,
    cpu::registers::{DMA_AUTO0, interrupt},
    layout::globalise,
    watch::{Agent, Event, Origin},
};

/// A channel's registers, in the order of their addresses.
const CONFIG: usize = 0;
const STRIDE: usize = 1;
const COUNT: usize = 2;
const SOURCE: usize = 3;
const DESTINATION: usize = 4;
const AUTO0: usize = 5;
const AUTO1: usize = 6;
const STATUS: usize = 7;

/// Bits of DMAxCONFIG.
const ENABLE: u32 = 1;
const MASTER: u32 = 1 << 1;
const CHAIN: u32 = 1 << 2;
const STARTUP: u32 = 1 << 3;
const INTERRUPT: u32 = 1 << 4;
const MESSAGE: u32 = 1 << 10;
/// The first of four bits that shift a stride left by 16.
const SHIFTS: u32 = 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    Idle,
    FetchingDescriptor,
    Moving,
    /// A slave, waiting for its next item.
    Listening,
    AwaitingReply,
    /// The last item is on its way out.
    Ending,
}

pub(super) struct Channel {
    registers: [u32; 7],
    outer_stride: u32,
    row_items: u32,
    /// The address of the present descriptor.
    descriptor: u32,
    phase: Phase,
    /// The part of a cycle, in ticks, by which its pace has outrun `time`.
    fraction: u64,
    /// Whether its last items had to wait for the mesh.
    held_back: bool,
    /// When the channel next acts by itself.
    pub time: u64,
}

impl Default for Channel {
    fn default() -> Self {
        Self {
            registers: [0; _],
            outer_stride: 0,
            row_items: 0,
            descriptor: 0,
            phase: Phase::Idle,
            fraction: 0,
            held_back: false,
            time: NEVER,
        }
    }
}

impl Channel {
    /// Reads the register `offset` bytes into the channel's block.
    pub fn read(&self, offset: u32) -> u32 {
        let state = match self.phase {
            Phase::Idle => 0,
            Phase::FetchingDescriptor | Phase::Moving | Phase::Ending => 5,
            Phase::Listening => 6,
            Phase::AwaitingReply => 10,
        };
        self.registers.get(offset as usize / 4).copied().unwrap_or(self.descriptor << 16 | state)
    }

    /// The soonest that it can finish its descriptor, if no item takes under `item` ticks.
    #[inline]
    pub fn earliest_end(&self, item: u64) -> u64 {
        if self.phase != Phase::Moving {
            return self.time;
        }
        let (inner, outer) = (self.registers[COUNT] & 0xFFFF, self.registers[COUNT] >> 16);
        let items = u64::from(inner + outer.saturating_sub(1) * self.row_items);
        self.time + items.saturating_sub(1) * item / TICKS
    }

    fn has(&self, bits: u32) -> bool {
        self.registers[CONFIG] & bits != 0
    }

    fn size(&self) -> u8 {
        1 << (self.registers[CONFIG] >> 5 & 3)
    }

    /// Whether it sends read requests, and not writes.
    fn reads_afar(&self) -> bool {
        self.registers[SOURCE] >> 20 != 0
    }

    /// Whether it uses up the way out of the node that `other` needs.
    fn blocks(&self, other: &Self) -> bool {
        self.phase == Phase::Moving && self.held_back && self.reads_afar() == other.reads_afar()
    }

    fn enter(&mut self, phase: Phase, time: u64) {
        (self.phase, self.time) = (phase, time);
    }

    /// Starts on the registers as they stand.
    fn begin(&mut self, time: u64) {
        (self.row_items, self.held_back) = (self.registers[COUNT] & 0xFFFF, false);
        match () {
            () if !self.has(ENABLE) => self.enter(Phase::Idle, NEVER),
            () if self.row_items == 0 => self.enter(Phase::Ending, time),
            () if self.has(MASTER) => self.enter(Phase::Moving, time),
            () => self.enter(Phase::Listening, NEVER),
        }
    }

    /// The inner or outer strides of the source and the destination.
    fn strides(&self, outer: bool) -> [u32; 2] {
        let both = if outer { self.outer_stride } else { self.registers[STRIDE] };
        [0, 1].map(|side| {
            let shifted = self.has(1 << (SHIFTS + 2 * u32::from(outer) + side));
            ((both >> (16 * side)) as i16 as u32) << if shifted { 16 } else { 0 }
        })
    }

    /// Steps the addresses and counts past one item. Returns whether it was the last.
    fn step(&mut self) -> bool {
        let (inner, outer) = (self.registers[COUNT] & 0xFFFF, self.registers[COUNT] >> 16);
        let (row_ends, last) = (inner <= 1, inner <= 1 && outer <= 1);
        for (register, stride) in [SOURCE, DESTINATION].into_iter().zip(self.strides(row_ends)) {
            self.registers[register] = self.registers[register].wrapping_add(stride);
        }
        self.registers[COUNT] = match () {
            () if last => 0,
            () if row_ends => (outer - 1) << 16 | self.row_items,
            () => self.registers[COUNT] - 1,
        };
        last
    }

    /// The present source or destination, without the low bits that the hardware ignores.
    fn address(&self, register: usize) -> u32 {
        self.registers[register] & !(u32::from(self.size()) - 1)
    }
}

impl Board {
    /// Writes the register `offset` bytes into a channel's block.
    pub(super) fn write_dma(&mut self, node: usize, channel: usize, offset: u32, value: u32) {
        let (now, id) = (self.now, self.nodes[node].core.cpu.id);
        let (register, dma) = (offset as usize / 4, &mut self.nodes[node].dma[channel]);
        if register == STATUS {
            dma.descriptor = value >> 16;
            return;
        }
        dma.registers[register] = value;
        if register == CONFIG {
            let restarted = dma.phase != Phase::Idle && dma.has(STARTUP | ENABLE);
            match dma.has(STARTUP) {
                true => dma.enter(Phase::FetchingDescriptor, now + self.parameters.dma_descriptor),
                false => dma.begin(self.mesh.perturbed(Delayed::Dma(node, channel), now + 1)),
            }
            if dma.phase != Phase::Idle {
                self.forget_bank_use(node);
                self.emit(Event::DmaStarted { node, channel });
            }
            if restarted {
                let name = self.layout.core_name(id);
                self.warn("dma-busy", channel as u32, |_| {
                    format!("{name}: DMA channel {channel} was started while it was busy")
                });
            }
        } else if register == AUTO0 && dma.phase == Phase::Listening {
            let data =
                Data::item(dma.size(), u64::from(dma.registers[AUTO1]) << 32 | u64::from(value));
            let to = globalise(dma.address(DESTINATION), id);
            let last = dma.step();
            let by = self.dma_origin(node, channel, self.address_of(node, DMA_AUTO0[channel]));
            let sent = self.send_write(node, now, to, data, Tag::Dma, by);
            if sent.is_none() {
                let error = self.dma_fault(node, channel, "writes to", to);
                self.warn("unmapped", to, |_| error.to_string());
            } else if last {
                let landed = now + self.mesh.quiet_write(node, node) + 1;
                self.nodes[node].dma[channel].enter(Phase::Ending, landed);
            }
        }
    }

    fn dma_origin(&self, node: usize, channel: usize, source: u32) -> Origin {
        Origin { agent: Agent::Dma(node as u16, channel as u8), pc: source, cycle: self.now }
    }

    /// Does what is due on a channel.
    pub(super) fn step_dma(&mut self, node: usize, channel: usize) -> Result<(), Error> {
        let both = &mut self.nodes[node].dma;
        match both[channel].phase {
            Phase::FetchingDescriptor => return self.fetch_descriptor(node, channel),
            Phase::Moving if channel == 1 && both[0].blocks(&both[1]) => {
                both[1].time = both[0].time
            }
            Phase::Moving => {
                if self.stream_items(node, channel).is_none() {
                    return self.move_items(node, channel);
                }
            }
            _ => self.end_descriptor(node, channel),
        }
        Ok(())
    }

    pub(super) fn last_reply_arrived(&mut self, node: usize, channel: usize) {
        if self.nodes[node].dma[channel].phase == Phase::AwaitingReply {
            self.end_descriptor(node, channel);
        }
    }

    fn fetch_descriptor(&mut self, node: usize, channel: usize) -> Result<(), Error> {
        let this = &mut self.nodes[node];
        let (dma, local) = (&mut this.dma[channel], &this.core.view.local);
        let address = dma.registers[CONFIG] >> 16;
        if !local.contains(address, 24) {
            return Err(self.dma_fault(node, channel, "reads its descriptor from", address));
        }
        let [config, stride, count, outer_stride, source, destination] =
            std::array::from_fn(|word| local.load(address + 4 * word as u32, 4) as u32);
        dma.registers[..AUTO0].copy_from_slice(&[
            config & !STARTUP,
            stride,
            count,
            source,
            destination,
        ]);
        (dma.outer_stride, dma.descriptor) = (outer_stride, address);
        dma.begin(self.mesh.perturbed(Delayed::Dma(node, channel), self.now));
        let address = self.address_of(node, address);
        self.emit(Event::Read { by: self.dma_origin(node, channel, address), address, len: 24 });
        Ok(())
    }

    fn end_descriptor(&mut self, node: usize, channel: usize) {
        let dma = &mut self.nodes[node].dma[channel];
        match dma.has(CHAIN) {
            true => dma.enter(Phase::FetchingDescriptor, self.now + self.parameters.dma_descriptor),
            false => dma.enter(Phase::Idle, NEVER),
        }
        let (idle, interrupts) = (!dma.has(CHAIN), dma.has(INTERRUPT));
        self.emit(Event::DmaEnded { node, channel, idle });
        if interrupts {
            self.interrupt(node, interrupt::DMA0 << channel);
        }
    }

    /// Stops a channel that has met an unmapped address.
    fn dma_fault(&mut self, node: usize, channel: usize, action: &str, address: u32) -> Error {
        self.nodes[node].dma[channel].enter(Phase::Idle, NEVER);
        let (core, what) =
            (self.layout.core_name(self.nodes[node].core.cpu.id), self.layout.describe(address));
        let message = format!(
            "{core}: DMA channel {channel} {action} unmapped address {address:#010x}, which is {what}"
        );
        Error::new("unmapped", message)
    }
}
