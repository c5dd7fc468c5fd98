//! Parking cores that poll what lies beyond them, and waking parked cores.
//!
//! Parking such a core is part of the model, because its traffic is then left out. It is decided at
//! one of the core's requests, so the reference and the default schedule do it alike.

use super::{
    Board,
    network::Message,
    tile::{Parked, State},
};
use crate::{
    cpu::registers::DMA_STATUS,
    engine::{
        Limits,
        interpreter::Request,
        spin::{MAX_STEPS, find_spin},
    },
    layout::{Place, globalise},
    memory::mark,
};

/// The parked core of `node` reads `len` bytes at a global address.
pub(super) struct Watch {
    node: usize,
    address: u32,
    len: u8,
}

impl Board {
    /// Whether a core is parked until something in external memory changes.
    #[doc(hidden)]
    pub fn polls_external_memory(&self) -> bool {
        self.watches.iter().any(|watch| self.external.contains(watch.address, 1))
    }

    /// Parks the core in place of serving `request`, if it spins from there.
    #[inline(never)]
    pub(super) fn try_to_park(&mut self, node: usize, request: Request) -> bool {
        let known = self.watches.len();
        let Some(parked) = self.find_far_spin(node, request) else {
            self.watches.truncate(known);
            return false;
        };
        for watch in &self.watches[known..] {
            match self.layout.place(watch.address, watch.len.into()) {
                Some(Place::Sram { node, offset }) => self.tiles[node].memory().set_mark(
                    offset,
                    watch.len.into(),
                    mark::WATCHED,
                    true,
                ),
                Some(Place::Register { node, .. }) => {
                    self.tiles[node].dma_watched = Some(self.tiles[node].dma_statuses())
                }
                _ => {}
            }
        }
        self.tiles[node].far_polls.parked();
        self.tiles[node].state = State::Parked(parked);
        true
    }

    /// Makes a trial run, and adds a watch for each item that it reads beyond the core.
    fn find_far_spin(&mut self, node: usize, request: Request) -> Option<Parked> {
        let known = self.watches.len();
        loop {
            let Self { tiles, engine, layout, external, network, scheduler, watches, .. } = self;
            let (core, mesh) = (&tiles[node].core, &network.mesh);
            let (mut lead, mut unsettled) = (0, None);
            let read = |given: u32, len: u8| {
                let address = globalise(given, core.cpu.id);
                watches.push(Watch { node, address, len });
                let (other, value) = match layout.place(address, len.into())? {
                    Place::External => {
                        return Some((external.load(address, len), mesh.quiet_read(node, None)));
                    }
                    Place::Sram { node: other, offset } => {
                        let tile = &tiles[other];
                        if tile.bursts.any()
                            || tile.may_have_changed(offset, len.into(), scheduler.horizon(other))
                        {
                            unsettled = Some((other, offset, len));
                            return None;
                        }
                        (other, tile.memory().load(offset, len))
                    }
                    Place::Register { node: other, offset } => {
                        let channel =
                            DMA_STATUS.iter().position(|&status| status == offset && len == 4)?;
                        (other, tiles[other].dma_statuses()[channel].into())
                    }
                };
                let cycles = if given >> 20 == 0 { 0 } else { mesh.quiet_read(node, Some(other)) };
                lead = cycles.saturating_sub(mesh.quiet_write(other, node));
                Some((value, cycles))
            };
            let spin = find_spin(core, &mut engine.rules, MAX_STEPS, Some(request), read);
            let Some((other, offset, len)) = unsettled else {
                let is_lone_load =
                    watches.len() == known + 1 && !matches!(request, Request::Store { .. });
                let lead = if is_lone_load { lead } else { 0 };
                return Some(Parked { spin: spin?, request: Some((request, lead)) });
            };
            self.watches.truncate(known);
            self.prepare_read(other, offset, len.into());
        }
    }

    /// Wakes the core of `node` if it is parked, with the state that it would have reached by now.
    #[inline]
    pub(super) fn unpark(&mut self, node: usize, to_read: bool) {
        let State::Parked(parked) = self.tiles[node].state else { return };
        let horizon = self.scheduler.horizon(node);
        let wait = self.tiles[node].unpark(&parked, horizon, to_read);
        self.account(node, wait);
        if parked.request.is_some() {
            return self.watches.retain(|watch| watch.node != node);
        }
        while self.tiles[node].core.cpu.cycle < horizon
            && self.tiles[node].is_running()
            && self.ending.is_none()
        {
            self.execute(node, Limits::exactly(horizon));
            // The turn has ended, and the core would only have to be woken again.
            if let State::Parked(_) = self.tiles[node].state {
                self.tiles[node].state = State::Ready;
            }
        }
    }

    /// Tells the cores that poll any of `len` bytes at a global address that those have changed.
    #[inline]
    pub(super) fn wake_pollers(&mut self, address: u32, len: usize) {
        if !self.awaited.is_empty() {
            self.tell_awaiting_host(address, len);
        }
        let (start, end) = (address as usize, address as usize + len);
        let touched = |watch: &&Watch| {
            (watch.address as usize) < end
                && start < watch.address as usize + usize::from(watch.len)
        };
        while let Some(&Watch { node, .. }) = self.watches.iter().find(touched) {
            self.watches.retain(|watch| watch.node != node);
            self.post(node, 0, Message::Wake);
        }
    }

    /// Notes when a node's DMA next acts, and wakes the cores that poll a status that has changed.
    #[inline]
    pub(super) fn reschedule_dma(&mut self, node: usize) {
        let tile = &mut self.tiles[node];
        self.scheduler.reschedule_dma(tile);
        if tile.dma_watched.is_some_and(|statuses| statuses != tile.dma_statuses()) {
            tile.dma_watched = None;
            for offset in DMA_STATUS {
                self.wake_pollers(self.address_of(node, offset), 4);
            }
        }
    }
}
