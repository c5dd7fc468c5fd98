//! What a DMA channel does beyond its own registers: it reads descriptors, moves items one at a
//! time, and interrupts its core.

use super::{
    Board,
    network::{Delayed, Flight, Item, Message, Sender, Tag},
    tile::dma::{Action, DESCRIPTOR_BYTES, Effect, Stream},
};
use crate::{
    Error,
    cpu::registers::{DMA_AUTO0, interrupt},
    layout::{OFFSET_MASK, Place, globalise},
    observers::{AccessKind, Agent, CHANNELS, Origin, Transfer},
};

impl Board {
    /// Writes the register `offset` bytes into a channel's block.
    pub(super) fn write_dma(&mut self, node: usize, channel: usize, offset: u32, value: u32) {
        let (now, id) = (self.cycles(), self.tiles[node].core.cpu.id);
        let fetched = now + self.parameters.dma_descriptor;
        let started = self.network.mesh.perturbed(Delayed::Dma(node, channel), now + 1);
        match self.tiles[node].dma[channel].write(offset, value, fetched, started) {
            Effect::None => {}
            Effect::Started { was_busy } => {
                self.tiles[node].banks.forget_use();
                self.emit(move |it| it.transfer(Transfer::Started(CHANNELS * node + channel)));
                if was_busy {
                    let name = self.layout.core_name(id);
                    self.warn("dma-busy", channel as u32, |_| {
                        format!("{name}: DMA channel {channel} was started while it was busy")
                    });
                }
            }
            Effect::Passes { item, to, last } => {
                let to = globalise(to, id);
                let by = self.dma_origin(node, channel, self.address_of(node, DMA_AUTO0[channel]));
                if self.send_write((node, now), to, item, Tag::Plain, by).is_none() {
                    let error = self.dma_fault(node, channel, "writes to", to);
                    self.warn("unmapped", to, |_| error.to_string());
                } else if last {
                    let landed = now + self.network.mesh.quiet_write(node, node) + 1;
                    self.tiles[node].dma[channel].end_at(landed);
                }
            }
        }
        self.reschedule_dma(node);
    }

    #[inline]
    fn dma_origin(&self, node: usize, channel: usize, source: u32) -> Origin {
        Origin { agent: Agent::Dma(node as u16, channel as u8), pc: source, cycle: self.cycles() }
    }

    /// Does what is due on the first of a node's channels that has anything due.
    #[inline(always)]
    pub(super) fn step_dma(&mut self, node: usize) -> Result<(), Error> {
        if !self.renew_burst(node) {
            return Ok(());
        }
        let now = self.cycles();
        let (channel, action) = Action::due(&mut self.tiles[node].dma, now);
        if matches!(action, Action::Move) && self.stream_item(node, channel).is_some() {
            return Ok(());
        }
        self.take_action(node, channel, action)
    }

    #[inline(never)]
    fn take_action(&mut self, node: usize, channel: usize, action: Action) -> Result<(), Error> {
        self.end_bursts(node);
        match action {
            Action::Move => self.move_item(node, channel)?,
            Action::FetchDescriptor(address) => self.fetch_descriptor(node, channel, address)?,
            Action::EndDescriptor => self.end_descriptor(node, channel),
            Action::GiveWay => {}
        }
        self.reschedule_dma(node);
        Ok(())
    }

    pub(super) fn last_reply_arrived(&mut self, node: usize, channel: usize) {
        if self.tiles[node].dma[channel].awaits_reply() {
            self.end_descriptor(node, channel);
            self.reschedule_dma(node);
        }
    }

    #[inline(never)]
    fn fetch_descriptor(&mut self, node: usize, channel: usize, offset: u32) -> Result<(), Error> {
        if !self.tiles[node].memory().contains(offset, DESCRIPTOR_BYTES as u32) {
            return Err(self.dma_fault(node, channel, "reads its descriptor from", offset));
        }
        let mut descriptor = [0; DESCRIPTOR_BYTES];
        let by = self.dma_origin(node, channel, self.address_of(node, offset));
        self.read_tile(node, offset, &mut descriptor, by);
        let started = self.network.mesh.perturbed(Delayed::Dma(node, channel), self.cycles());
        self.tiles[node].dma[channel].take_descriptor(&descriptor, started);
        Ok(())
    }

    #[inline(never)]
    fn end_descriptor(&mut self, node: usize, channel: usize) {
        let fetched = self.cycles() + self.parameters.dma_descriptor;
        let (idle, interrupts) = self.tiles[node].dma[channel].end_descriptor(fetched);
        self.emit(move |it| it.transfer(Transfer::Ended(CHANNELS * node + channel, idle)));
        if interrupts {
            self.interrupt(node, interrupt::DMA0 << channel);
        }
    }

    /// [`Board::move_item`] for an item of a stream, if nothing else has to happen with it.
    #[inline(always)]
    fn stream_item(&mut self, node: usize, channel: usize) -> Option<()> {
        let (now, dma) = (self.cycles(), &self.tiles[node].dma[channel % 2]);
        let (Stream { items, to, size, .. }, [source, destination]) =
            (dma.stream, dma.stream_addresses());
        if items == 0 || !self.takes_shortcuts() || self.awaits_burst_in(node, source..source + 8) {
            return None;
        }
        let (to, ticks) = (usize::from(to), self.item_ticks(to.into()));
        self.clear_route(node, to);
        let by = self.dma_origin(node, channel, self.address_of(node, source));
        let tile = &mut self.tiles[node];
        if tile.banks.ends_batch()
            || !tile.ignores(source, now) && tile.may_have_changed(source, size.into(), now)
        {
            return None;
        }
        let (value, read) =
            (tile.memory().load_aligned(source, size), tile.banks.book(source, now).0);
        let dma = &mut tile.dma[channel % 2];
        let paced = (now + dma.pace(ticks)).max(read);
        let flight = Flight { sender: Sender::Dma, from: node, to, time: paced - 1, size };
        let sent = self.network.send_plain(now, flight, destination & OFFSET_MASK, value, by);
        dma.streamed(1, paced, sent);
        self.scheduler.reschedule_dma(tile);
        Some(())
    }

    /// The pace of items from a tile's own memory to that of `target`.
    #[inline(always)]
    pub(super) fn item_ticks(&self, target: usize) -> u64 {
        match self.tiles[target].is_awake_at(self.cycles()) {
            true => self.parameters.dma_item_to_running_core,
            false => self.parameters.dma_item,
        }
    }

    fn move_item(&mut self, node: usize, channel: usize) -> Result<(), Error> {
        let (now, id) = (self.cycles(), self.tiles[node].core.cpu.id);
        let dma = &self.tiles[node].dma[channel];
        let (size, [source, destination], reads_afar) =
            (dma.size(), dma.addresses(), dma.reads_afar());
        let (from, to) = (globalise(source, id), globalise(destination, id));
        let Some(place) = self.layout.place(from, size.into()) else {
            return Err(self.dma_fault(node, channel, "reads from", source));
        };
        let Some(target) = self.layout.place(to, size.into()) else {
            return Err(self.dma_fault(node, channel, "writes to", to));
        };
        let ticks = match target {
            _ if reads_afar => self.parameters.dma_read_item,
            Place::Sram { node, .. } => self.item_ticks(node),
            _ => self.parameters.dma_item,
        };
        let dma = &mut self.tiles[node].dma[channel];
        let (mut paced, last) = (now + dma.pace(ticks), dma.step());
        let tag = match to >> 20 == id {
            _ if !(last && dma.sends_message()) => Tag::Plain,
            true => Tag::LastOfChannel(channel as u8),
            false => Tag::Message,
        };
        let by = self.dma_origin(node, channel, from);
        let sent = match place {
            Place::Sram { offset, .. } | Place::Register { offset, .. } if !reads_afar => {
                let (read, is_sample_due) = self.tiles[node].banks.book(offset, now);
                if is_sample_due {
                    self.sample_banks(node);
                }
                let value = self.read_item(node, offset, size, by);
                paced = paced.max(read);
                self.send_write((node, paced - 1), to, Item { size, value }, tag, by).unwrap_or(now)
            }
            _ => self.read_afar(node, (from, place), (to, target), size, tag, by),
        };
        let awaits_reply = matches!(tag, Tag::LastOfChannel(_));
        self.tiles[node].dma[channel].moved(paced, sent, last, awaits_reply);
        self.tiles[node].dma[channel].plan_stream(&self.layout);
        Ok(())
    }

    /// Asks for an item of another tile or of external memory, which is then written to `target`.
    /// Returns when the channel is free again.
    #[inline(never)]
    fn read_afar(
        &mut self,
        node: usize,
        (from, place): (u32, Place),
        (to, target): (u32, Place),
        size: u8,
        tag: Tag,
        by: Origin,
    ) -> u64 {
        let time = self.cycles();
        let flight = |to| Flight { sender: Sender::Dma, from: node, to, time, size };
        if let Place::Sram { node: other, offset } | Place::Register { node: other, offset } = place
        {
            let passage = self.network.mesh.read(flight(other));
            self.post(other, passage.arrival, Message::Copy { offset, size, to, tag, by });
            return passage.sent;
        }
        self.emit_access(AccessKind::Read, by, from, size.into());
        let value = self.external.load(from, size);
        if target == Place::External {
            self.network.mesh.read_external(flight(node));
            return self
                .send_write((node, time), to, Item { size, value }, tag, by)
                .unwrap_or(time);
        }
        let (other, offset) = target.in_node();
        self.emit_access(AccessKind::Post, by, to, size.into());
        let passage = self.network.mesh.read_external(flight(other));
        self.post(other, passage.arrival, Message::Write { offset, size, value, tag, by });
        passage.sent
    }

    /// Stops a channel that has met an unmapped address.
    #[cold]
    fn dma_fault(&mut self, node: usize, channel: usize, action: &str, address: u32) -> Error {
        self.tiles[node].dma[channel].stop();
        self.reschedule_dma(node);
        let (core, what) =
            (self.layout.core_name(self.tiles[node].core.cpu.id), self.layout.describe(address));
        let message = format!(
            "{core}: DMA channel {channel} {action} unmapped address {address:#010x}, which is {what}"
        );
        Error::new("unmapped", message)
    }
}
