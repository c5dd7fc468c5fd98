//! Bursts: runs of DMA items that take no events, because nothing else has to do with them.
//!
//! While a channel has its route to itself, the time of each item depends only on the channel's pace
//! and its source's bank, and each write commutes with all else on the board. Such items are put
//! off. A burst is *ended* by moving those that the reference would have moved by then, and is
//! ended before anything happens that could notice it or change it:
//!
//! - an event of the core or the DMA of either tile, or any access to them that is not shown below
//!   to be harmless;
//! - a write that books one of its links, or any message to its receiver, which must take its place
//!   among the burst's in the order of sending;
//! - an access to either tile's banks that could be the last of a batch, counting the burst's own;
//! - the end of the stretch that is being run.
//!
//! What is checked at the start then holds throughout: neither core has used the bytes ahead of time,
//! or is parked on them, and they have no marks.

use std::ops::Range;

use super::{
    Board,
    network::{Flight, Message, Sender, Tag},
    schedule::{Kind, Moment},
    tile::{Tile, Written, dma::Stream},
};
use crate::{
    layout::OFFSET_MASK,
    observers::{Agent, Origin},
};

/// Fewer items than this are quicker one by one.
const SHORTEST: u32 = 6;
/// The items that go one by one after a burst was refused, or was cut short at once.
const PATIENCE: u8 = 24;

pub(super) struct Burst {
    channel: usize,
    to: usize,
    /// The most items, for each of which a place is reserved in both tiles' batches.
    items: u32,
    source: Range<u32>,
    target: Range<u32>,
    /// When the first item is due, and the ticks for each.
    start: u64,
    ticks: u64,
}

/// A tile's part in bursts.
#[derive(Default)]
pub(super) struct Bursts {
    sent: Option<Burst>,
    /// The tile whose burst it is receiving.
    sender: Option<usize>,
    patience: u8,
}

impl Bursts {
    #[inline(always)]
    pub fn any(&self) -> bool {
        self.sent.is_some() || self.sender.is_some()
    }
}

fn overlap(one: &Range<u32>, other: &Range<u32>) -> bool {
    one.start < other.end && other.start < one.end
}

impl Board {
    fn received_burst(&self, node: usize) -> Option<&Burst> {
        self.tiles[self.tiles[node].bursts.sender?].bursts.sent.as_ref()
    }

    /// Whether a write that arrives now, at `offset` in a tile with bursts, leaves those as they are.
    /// It must come before the first item that the tile receives.
    #[inline]
    pub(super) fn write_spares_bursts(&self, node: usize, offset: u32) -> bool {
        let tile = &self.tiles[node];
        let first_arrival = |it: &Burst| {
            it.start + self.network.mesh.quiet_write(tile.bursts.sender.unwrap_or(node), node)
        };
        !tile.banks.ends_batch()
            && !tile
                .bursts
                .sent
                .as_ref()
                .is_some_and(|it| overlap(&it.source, &(offset..offset + 8)))
            && self.received_burst(node).is_none_or(|it| self.cycles() <= first_arrival(it))
    }

    /// Whether a tile is receiving a burst that covers any of these bytes.
    #[inline]
    pub(super) fn awaits_burst_in(&self, node: usize, bytes: Range<u32>) -> bool {
        self.received_burst(node).is_some_and(|it| overlap(&it.target, &bytes))
    }

    /// Ends the burst of a tile whose DMA is due, and starts the next if it can. Returns whether an
    /// item, or another action, is still due now.
    #[inline(always)]
    pub(super) fn renew_burst(&mut self, node: usize) -> bool {
        let Tile { bursts, dma, .. } = &mut self.tiles[node];
        let has_few_items = dma.iter().all(|channel| channel.stream.items < SHORTEST);
        if bursts.sent.is_none() && (has_few_items || bursts.patience > 0) {
            bursts.patience = bursts.patience.saturating_sub(1);
            return true;
        }
        self.end_burst(node);
        if self.start_burst(node).is_some() {
            return false;
        }
        self.tiles[node].dma.iter().any(|channel| channel.time == self.cycles())
    }

    #[inline(never)]
    fn start_burst(&mut self, node: usize) -> Option<()> {
        let (now, tile) = (self.cycles(), &self.tiles[node]);
        let Some(channel) = tile.lone_stream() else {
            self.tiles[node].bursts.patience = PATIENCE;
            return None;
        };
        let dma = &tile.dma[channel];
        let (Stream { items, to, size, .. }, [source, target]) =
            (dma.stream, dma.stream_addresses());
        let (to, target, size) = (usize::from(to), target & OFFSET_MASK, u32::from(size));
        let receiver = &self.tiles[to];
        let (start, ticks) = (dma.time, self.item_ticks(to));
        let items = items
            .min(tile.banks.room_for_burst(source, size, tile.bursts.sender.is_none()))
            .min(receiver.banks.room_for_burst(target, size, receiver.bursts.sent.is_none()));
        // The burst is ended in this cycle at the latest, by when no more items can be due.
        let end = (start + dma.least_cycles(items, ticks)).min(self.scheduler.end() - 1);
        if items < SHORTEST || end <= start {
            return None;
        }
        let [source, target] = [source, target].map(|first| first..first + items * size);
        let is_alone = to != node
            && self.takes_shortcuts()
            && receiver.bursts.sender.is_none()
            && receiver.is_awake_at(now) == receiver.is_awake_at(end)
            && !self.awaits_burst_in(node, source.clone())
            && !receiver.bursts.sent.as_ref().is_some_and(|it| overlap(&it.source, &target))
            && !tile.may_have_changed(source.start, source.len(), now)
            && receiver.ignores_writes(target.clone(), size, now)
            && self.network.mesh.claim_route(node, to, start);
        if !is_alone {
            self.tiles[node].bursts.patience = PATIENCE;
            return None;
        }
        let receiver = &mut self.tiles[to];
        receiver.bursts.sender = Some(node);
        receiver.banks.reserve(items);
        let tile = &mut self.tiles[node];
        tile.bursts.sent = Some(Burst { channel, to, items, source, target, start, ticks });
        tile.banks.reserve(items);
        tile.dma[channel].time = end;
        self.scheduler.reschedule_dma(tile);
        Some(())
    }

    /// Ends the bursts that a tile sends and receives.
    #[inline(always)]
    pub(super) fn end_bursts(&mut self, node: usize) {
        if self.tiles[node].bursts.any() {
            self.end_burst(node);
            if let Some(sender) = self.tiles[node].bursts.sender {
                self.end_burst(sender);
            }
        }
    }

    /// Ends the bursts whose links a write is about to book.
    #[inline(always)]
    pub(super) fn clear_route(&mut self, from: usize, to: usize) {
        while let Some(sender) = self.network.mesh.claimant(from, to) {
            self.end_burst(sender);
        }
    }

    /// Ends the burst that the tile of `node` sends, if any.
    #[inline(never)]
    pub(super) fn end_burst(&mut self, node: usize) {
        let Some(Burst { channel, to, items, source, target, start, ticks }) =
            self.tiles[node].bursts.sent.take()
        else {
            return;
        };
        let (present, now) = (self.scheduler.present(), self.cycles());
        let [tile, receiver] = self.tiles.get_disjoint_mut([node, to]).expect("they differ");
        tile.banks.release(items);
        receiver.banks.release(items);
        receiver.bursts.sender = None;
        let (mesh, dma) = (&mut self.network.mesh, &mut tile.dma[channel]);
        mesh.release_route(node, to);

        let due_before = now + u64::from(Moment::new(now, Kind::Dma, node) < present);
        let landed_before = self.scheduler.earliest_arrival();
        let (size, journey) = (dma.stream.size, mesh.quiet_write(node, to));
        let (agent, memory) = (Agent::Dma(node as u16, channel as u8), &tile.core.view.local);
        let [own, theirs] = [&tile.core.cpu, &receiver.core.cpu].map(|cpu| cpu.id << 20);
        let (mut time, mut moved, mut landed, mut last) = (start, 0, 0, None);
        let mut written = None;
        while time < due_before {
            let (from, offset) = (source.start + moved, target.start + moved);
            let paced = (time + dma.pace(ticks)).max(tile.banks.book(from, time).0);
            let (by, arrival) =
                (Origin { agent, pc: own | from, cycle: time }, paced - 1 + journey);
            moved += u32::from(size);
            if arrival >= landed_before {
                let value = memory.load_aligned(from, size);
                let message = Message::Write { offset, size, value, tag: Tag::Plain, by };
                self.network.in_flight.push(now, arrival, to, message);
            } else if size == 8 {
                // Consecutive doublewords are remembered as one write.
                (landed, written) = (moved, Some((by, arrival)));
            } else {
                landed = moved;
                let (address, len) = (theirs | offset, size.into());
                receiver.writers.note(Written { address, len, by, landed: arrival });
            }
            (last, time) = (Some((time, paced)), paced);
        }
        let count = moved / u32::from(size);
        assert!(count <= items);
        receiver.core.view.local.copy_from(target.start, memory, source.start, landed as usize);
        receiver.banks.count_burst(target.start, landed / u32::from(size));
        if let Some((by, arrival)) = written {
            let address = theirs | target.start;
            receiver.writers.note(Written { address, len: landed, by, landed: arrival });
        }
        dma.time = start;
        // Each item has found the links free, so only the last leaves a trace on them.
        if let Some((sent, paced)) = last {
            let flight = Flight { sender: Sender::Dma, from: node, to, time: paced - 1, size };
            dma.streamed(count, paced, mesh.write::<true>(flight, sent).sent);
        }
        tile.bursts.patience = if count < SHORTEST / 2 { PATIENCE / 4 } else { 0 };
        self.scheduler.reschedule_dma(tile);
    }
}
