//! Sending writes and signals from one tile to others.

use super::{
    Board,
    network::{Delayed, Flight, Item, Message, Sender, Tag, monitors},
};
use crate::{
    cpu::registers::{MESHCONFIG, MULTICAST},
    engine::Posted,
    layout::{OFFSET_MASK, Place},
    observers::{AccessKind, Agent, Origin},
};

impl Board {
    /// Whether a write may take the quick ways: this is not the reference, and nothing looks at it.
    #[inline(always)]
    pub(super) fn takes_shortcuts(&self) -> bool {
        self.observers.is_none() && self.network.mesh.is_plain() && self.scheduler.runs_ahead()
    }

    /// Has `message` reach `node` in cycle `arrival`, or as soon after it as is still possible.
    #[inline(always)]
    pub(super) fn post(&mut self, node: usize, arrival: u64, message: Message) {
        self.end_bursts(node);
        let arrival = arrival.max(self.scheduler.earliest_arrival());
        self.network.in_flight.push(self.scheduler.now(), arrival, node, message);
    }

    /// Sends `message` over the write mesh. Returns when the sender is free again.
    #[inline(always)]
    pub(super) fn send(&mut self, flight: Flight, message: Message) -> u64 {
        self.clear_route(flight.from, flight.to);
        let passage = self.network.mesh.write::<false>(flight, self.scheduler.now());
        self.post(flight.to, passage.arrival, message);
        if self.network.mesh.crossings.is_some() {
            self.tell_monitors();
        }
        passage.sent
    }

    #[cold]
    fn tell_monitors(&mut self) {
        while let Some(crossing) = self.network.mesh.crossings.as_mut().and_then(Vec::pop) {
            let config = self.tiles[crossing.node].register(MESHCONFIG);
            monitors::counts(config, crossing).for_each(|count| self.post(crossing.node, 0, count));
        }
    }

    /// Sends a write to a global address. Returns when the sender is free again, or `None` if
    /// nothing lies there.
    #[inline(never)]
    pub(super) fn send_write(
        &mut self,
        (from, time): (usize, u64),
        address: u32,
        item: Item,
        tag: Tag,
        by: Origin,
    ) -> Option<u64> {
        let place = self.layout.place(address, item.size.into())?;
        let sender = match by.agent {
            Agent::Core(_) => Sender::Core,
            Agent::Dma(node, _) if usize::from(node) == from => Sender::Dma,
            _ => Sender::Reply,
        };
        let Item { size, value } = item;
        let flight = |to| Flight { sender, from, to, time, size };
        self.emit_access(AccessKind::Post, by, address, size.into());
        Some(match place {
            Place::Sram { node, offset } | Place::Register { node, offset } => {
                self.send(flight(node), Message::Write { offset, size, value, tag, by })
            }
            // The link keeps all accesses in the order of sending, so they can take effect now.
            Place::External => {
                self.write_external(address, &value.to_le_bytes()[..size.into()], by);
                self.network.mesh.write_external(flight(from), address)
            }
        })
    }

    /// Sends a store from the outbox of `node`, as its request would have been. Returns when the
    /// core is free again.
    #[inline(always)]
    pub(super) fn send_posted_store(&mut self, node: usize, store: Posted) -> u64 {
        let Posted { cycle, value, address, pc, size } = store;
        let (by, size) = (Origin { agent: Agent::Core(node as u16), pc, cycle }, size as u8);
        if self.takes_shortcuts()
            && let Some(to) = self.layout.node(address >> 20)
        {
            self.clear_route(node, to);
            let flight = Flight { sender: Sender::Core, from: node, to, time: cycle, size };
            return self.network.send_plain(cycle, flight, address & OFFSET_MASK, value, by);
        }
        self.hand_over_log(node, |entry| entry.cycle <= cycle);
        let sent = self.send_write((node, cycle), address, Item { size, value }, Tag::Plain, by);
        sent.expect("only stores to cores are posted")
    }

    /// Sends a store to every other node that listens for the id in `address`.
    pub(super) fn multicast(
        &mut self,
        from: usize,
        time: u64,
        address: u32,
        item: Item,
        by: Origin,
    ) {
        let (offset, Item { size, value }) = (address & OFFSET_MASK, item);
        for node in (0..self.tiles.len()).filter(|&node| node != from) {
            let target = self.address_of(node, offset);
            if self.tiles[node].register(MULTICAST) & 0xFFF == address >> 20
                && self.layout.place(target, size.into()).is_some()
            {
                let due = time + self.network.mesh.quiet_write(from, node);
                let arrival = self.network.mesh.perturbed(Delayed::Writes(from, node), due);
                self.emit_access(AccessKind::Post, by, target, size.into());
                self.post(
                    node,
                    arrival,
                    Message::Write { offset, size, value, tag: Tag::Plain, by },
                );
            }
        }
    }
}
