//! What travels over the meshes, and sending it.

use super::{
    Board,
    mesh::{Flight, Sender},
    perturb::Delayed,
};
use crate::{
    cpu::registers::MULTICAST,
    layout::{OFFSET_MASK, Place},
    watch::{Agent, Event, Origin},
};

/// The most items that a DMA channel sends as one transaction.
pub(super) const MAX_BURST: u32 = 8;

/// Consecutive items of one size.
#[derive(Clone, Copy, Debug)]
pub(super) struct Data {
    pub size: u8,
    pub items: u8,
    buffer: [u8; 8 * MAX_BURST as usize],
}

impl Data {
    pub fn zeros(size: u8, items: u8) -> Self {
        Self { size, items, buffer: [0; _] }
    }

    pub fn item(size: u8, value: u64) -> Self {
        let mut data = Self::zeros(size, 1);
        data.bytes_mut().copy_from_slice(&value.to_le_bytes()[..size.into()]);
        data
    }

    pub fn bytes(&self) -> &[u8] {
        &self.buffer[..usize::from(self.size * self.items)]
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        &mut self.buffer[..usize::from(self.size * self.items)]
    }

    /// The value of a single item.
    pub fn value(&self) -> u64 {
        u64::from_le_bytes(self.buffer.as_chunks().0[0])
    }
}

/// Who sent a write, and what its arrival sets off.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Tag {
    Store,
    Dma,
    /// Raises the message interrupt.
    Message,
    /// Completes the receiver's transfer on this channel.
    LastOfChannel(u8),
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Transaction {
    Write {
        place: Place,
        data: Data,
        tag: Tag,
        by: Origin,
    },
    /// A load by the core of node `from`; with a value to store if the word is zero, a TESTSET.
    Load {
        place: Place,
        size: u8,
        from: usize,
        test_set: Option<u32>,
    },
    /// A read by a DMA channel, whose reply is a write to the global address `to`.
    Copy {
        place: Place,
        size: u8,
        items: u8,
        to: u32,
        tag: Tag,
        by: Origin,
    },
    Reply(u64),
    Interrupt(u32),
    Halt,
}

impl Board {
    pub(super) fn post(&mut self, node: usize, arrival: u64, transaction: Transaction) {
        let inbox = &mut self.nodes[node].inbox;
        let later = inbox.iter().rev().take_while(|&&(time, _)| time > arrival).count();
        inbox.insert(inbox.len() - later, (arrival, transaction));
        self.reschedule(node);
    }

    /// Sends a write to a global address. Returns when the sender is free again, or `None` if
    /// nothing lies there.
    pub(super) fn send_write(
        &mut self,
        from: usize,
        time: u64,
        address: u32,
        data: Data,
        tag: Tag,
        by: Origin,
    ) -> Option<u64> {
        let (items, len) = (data.items.into(), data.bytes().len());
        let place = self.layout.place(address, len)?;
        self.emit(Event::Sent { by, address, len });
        let sender = match by.agent {
            Agent::Core(_) => Sender::Core,
            Agent::Dma(node, _) if usize::from(node) == from => Sender::Dma,
            _ => Sender::Reply,
        };
        let flight = |to| Flight { sender, from, to, time, items, size: data.size };
        Some(match place {
            place @ (Place::Sram { node, .. } | Place::Register { node, .. }) => {
                let passage = if sender == Sender::Dma {
                    let from_now = Flight { time: time.min(self.now), ..flight(node) };
                    self.mesh.write_spread(from_now, time + items - 1)
                } else {
                    self.mesh.write(flight(node))
                };
                self.post(node, passage.arrival, Transaction::Write { place, data, tag, by });
                passage.sent
            }
            // The link keeps all accesses in the order of sending, so they can take effect now.
            Place::External => {
                self.write_external(address, data.bytes(), by);
                self.mesh.write_external(flight(from), address)
            }
        })
    }

    /// Sends a store to every other node that listens for the id in `address`.
    pub(super) fn multicast(
        &mut self,
        from: usize,
        time: u64,
        address: u32,
        data: Data,
        by: Origin,
    ) {
        for node in (0..self.nodes.len()).filter(|&node| node != from) {
            let target = self.nodes[node].core.cpu.id << 20 | address & OFFSET_MASK;
            if self.nodes[node].register(MULTICAST) & 0xFFF == address >> 20
                && let Some(place) = self.layout.place(target, data.size.into())
            {
                let due = time + self.mesh.quiet_write(from, node);
                let arrival = self.mesh.perturbed(Delayed::Writes(from, node), due);
                self.emit(Event::Sent { by, address: target, len: data.size.into() });
                self.post(node, arrival, Transaction::Write { place, data, tag: Tag::Store, by });
            }
        }
    }
}
