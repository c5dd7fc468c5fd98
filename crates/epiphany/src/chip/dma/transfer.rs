//! Moving a channel's items, at its pace.

use super::{COUNT, DESTINATION, MESSAGE, Phase, SOURCE};
use crate::{
    Error,
    chip::{
        Board, MIN_SOFT_WINDOW, NEVER,
        mesh::{Flight, Sender, TICKS},
        transaction::{Data, MAX_BURST, Tag, Transaction},
    },
    layout::{Place, globalise},
    watch::Event,
};

/// The items that move in one step in the middle of a long transfer between cores.
const LONG_BURST: u32 = 32;

impl Board {
    /// Moves a long burst straight into another core, if it is far from the end of a row, where a
    /// flag may be, and nobody waits for it.
    pub(super) fn stream_items(&mut self, node: usize, channel: usize) -> Option<()> {
        let (now, this) = (self.now, &self.nodes[node]);
        let (dma, items) = (&this.dma[channel], u64::from(LONG_BURST));
        let (size, address) = (dma.size(), dma.address(DESTINATION));
        let far_from_end = dma.registers[COUNT] & 0xFFFF >= LONG_BURST + MAX_BURST;
        let consecutive = !dma.reads_afar() && dma.strides(false) == [u32::from(size); 2];
        if !far_from_end || !consecutive || self.parameters.window < MIN_SOFT_WINDOW {
            return None;
        }
        let (from, len) =
            (globalise(dma.address(SOURCE), this.core.cpu.id), items as usize * usize::from(size));
        let (place @ Place::Sram { .. }, target @ Place::Sram { node: other, offset }) =
            (self.layout.place(from, len)?, self.layout.place(address, len)?)
        else {
            return None;
        };
        self.takes_burst(other, node, offset, len).then_some(())?;
        let paced = self.pace_items(node, channel, items, target).max(self.book_bank(place, items));
        let (by, mut buffer) = (self.dma_origin(node, channel, from), [0; 8 * LONG_BURST as usize]);
        self.read_place(place, &mut buffer[..len], by);
        self.emit(Event::Sent { by, address, len });
        let flight =
            Flight { sender: Sender::Stream, from: node, to: other, time: now, items, size };
        let next = self.mesh.write_spread(flight, paced - 1).sent.max(paced);
        self.count_incoming(target, items, paced);
        self.write_place(target, &buffer[..len], by);
        let dma = &mut self.nodes[node].dma[channel];
        for register in [SOURCE, DESTINATION] {
            dma.registers[register] += len as u32;
        }
        dma.registers[COUNT] -= LONG_BURST;
        (dma.time, dma.held_back) = (next, next > paced);
        Some(())
    }

    /// Moves one item, or a burst of them where both sides are consecutive.
    pub(super) fn move_items(&mut self, node: usize, channel: usize) -> Result<(), Error> {
        let (now, id) = (self.now, self.nodes[node].core.cpu.id);
        let dma = &mut self.nodes[node].dma[channel];
        let (size, source, reads_afar) = (dma.size(), dma.address(SOURCE), dma.reads_afar());
        let (from, to) = (globalise(source, id), globalise(dma.address(DESTINATION), id));
        let places = |items: u32| {
            let len = (items * u32::from(size)) as usize;
            (self.layout.place(from, len), self.layout.place(to, len))
        };
        let burst = (dma.registers[COUNT] & 0xFFFF)
            .min(MAX_BURST)
            .min(self.parameters.window as u32)
            .max(1);
        let is_memory =
            |place: Option<Place>| matches!(place, Some(Place::Sram { .. } | Place::External));
        let (burst_from, burst_to) = places(burst);
        let bursts = dma.strides(false) == [u32::from(size); 2]
            && is_memory(burst_from)
            && is_memory(burst_to);
        let items = if bursts { burst } else { 1 };
        let (place, target) = match places(items) {
            (Some(place), Some(target)) => (place, target),
            (None, _) => return Err(self.dma_fault(node, channel, "reads from", source)),
            (_, None) => return Err(self.dma_fault(node, channel, "writes to", to)),
        };
        let mut paced = self.pace_items(node, channel, items.into(), target);
        let dma = &mut self.nodes[node].dma[channel];
        let last = (0..items).fold(false, |_, _| dma.step());
        let tag = match to >> 20 == id {
            _ if !(last && dma.has(MESSAGE)) => Tag::Dma,
            true => Tag::LastOfChannel(channel as u8),
            false => Tag::Message,
        };

        let (mut data, items) = (Data::zeros(size, items as u8), u64::from(items));
        let flight = |to| Flight { sender: Sender::Dma, from: node, to, time: now, items, size };
        let by = self.dma_origin(node, channel, from);
        let sent = match (place, target) {
            (Place::External, Place::External) => {
                self.read_external(from, data.bytes_mut(), by);
                self.mesh.read_external(flight(node));
                self.send_write(node, now, to, data, tag, by)
            }
            (
                Place::External,
                Place::Sram { node: other, .. } | Place::Register { node: other, .. },
            ) => {
                self.read_external(from, data.bytes_mut(), by);
                self.emit(Event::Sent { by, address: to, len: data.bytes().len() });
                let passage = self.mesh.read_external(flight(other));
                self.post(
                    other,
                    passage.arrival,
                    Transaction::Write { place: target, data, tag, by },
                );
                Some(passage.sent)
            }
            _ if !reads_afar => {
                paced = paced.max(self.book_bank(place, items));
                self.read_place(place, data.bytes_mut(), by);
                // A burst is timed so that its last item leaves when it really would.
                self.send_write(node, paced - items, to, data, tag, by)
            }
            (Place::Sram { node: other, .. } | Place::Register { node: other, .. }, _) => {
                let passage = self.mesh.read(flight(other));
                self.post(
                    other,
                    passage.arrival,
                    Transaction::Copy { place, size, items: data.items, to, tag, by },
                );
                Some(passage.sent)
            }
        };
        let next = sent.unwrap_or(now).max(paced);
        let dma = &mut self.nodes[node].dma[channel];
        dma.held_back = next > paced;
        match tag {
            Tag::LastOfChannel(_) => dma.enter(Phase::AwaitingReply, NEVER),
            _ => dma.enter(if last { Phase::Ending } else { Phase::Moving }, next),
        }
        Ok(())
    }

    /// The cycle by which a channel has moved `items`, with nothing in its way.
    fn pace_items(&mut self, node: usize, channel: usize, items: u64, target: Place) -> u64 {
        let runs = |node: usize| {
            let (this, cpu) = (&self.nodes[node], &self.nodes[node].core.cpu);
            this.halt.is_none() && (cpu.is_active() || this.last_active > self.now)
        };
        let item = match target {
            _ if self.nodes[node].dma[channel].reads_afar() => self.parameters.dma_read_item,
            Place::Sram { node, .. } if runs(node) => self.parameters.dma_item_to_running_core,
            _ => self.parameters.dma_item,
        };
        let dma = &mut self.nodes[node].dma[channel];
        let ticks = dma.fraction + items * item;
        dma.fraction = ticks % TICKS;
        self.now + ticks / TICKS
    }
}
