//! The two DMA channels of a tile: their registers, descriptors and phases.

use crate::{
    Layout,
    chip::{
        NEVER,
        network::{Item, TICKS},
    },
    layout::OFFSET_MASK,
};

pub(in crate::chip) const DESCRIPTOR_BYTES: usize = 24;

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

/// What a write to a channel's register sets off.
pub(in crate::chip) enum Effect {
    None,
    Started {
        was_busy: bool,
    },
    /// A slave passes an item on to the address `to`.
    Passes {
        item: Item,
        to: u32,
        last: bool,
    },
}

/// What a channel does when its time comes.
pub(in crate::chip) enum Action {
    /// From this address in the tile.
    FetchDescriptor(u32),
    Move,
    EndDescriptor,
    /// Channel 1 has put its item off, because channel 0 is using up the way out.
    GiveWay,
}

impl Action {
    /// The first of `both` channels that is due at `now`, and what it does.
    #[inline(always)]
    pub fn due(both: &mut [Channel; 2], now: u64) -> (usize, Self) {
        let channel = usize::from(both[0].time > now);
        let action = match both[channel].phase {
            Phase::Moving if channel == 1 && both[0].blocks(&both[1]) => {
                both[1].time = both[0].time;
                Self::GiveWay
            }
            Phase::Moving => Self::Move,
            Phase::FetchingDescriptor => {
                Self::FetchDescriptor(both[channel].registers[CONFIG] >> 16)
            }
            _ => Self::EndDescriptor,
        };
        (channel, action)
    }
}

/// The next items of a channel, if they are of the usual kind: they go from the tile's own memory
/// to that of node `to`, and none ends its row. They need no decoding, and change no status.
#[derive(Clone, Copy, Default)]
pub(in crate::chip) struct Stream {
    pub items: u32,
    strides: [u32; 2],
    pub to: u16,
    pub size: u8,
}

impl Stream {
    /// Whether it has any items, and they follow each other at both ends.
    #[inline]
    pub fn is_consecutive(&self) -> bool {
        self.items > 0 && self.strides == [u32::from(self.size); 2]
    }
}

pub(in crate::chip) struct Channel {
    registers: [u32; 7],
    outer_stride: u32,
    row_items: u32,
    /// The address of the present descriptor.
    descriptor: u32,
    phase: Phase,
    /// The part of a cycle, in ticks, by which its pace has outrun `time`.
    fraction: u64,
    /// Whether its last item had to wait for the mesh.
    held_back: bool,
    pub stream: Stream,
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
            stream: Stream::default(),
            time: NEVER,
        }
    }
}

impl Channel {
    /// Reads the register `offset` bytes into the channel's block.
    #[inline]
    pub fn read(&self, offset: u32) -> u32 {
        let state = match self.phase {
            Phase::Idle => 0,
            Phase::FetchingDescriptor | Phase::Moving | Phase::Ending => 5,
            Phase::Listening => 6,
            Phase::AwaitingReply => 10,
        };
        self.registers.get(offset as usize / 4).copied().unwrap_or(self.descriptor << 16 | state)
    }

    fn has(&self, bits: u32) -> bool {
        self.registers[CONFIG] & bits != 0
    }

    #[inline]
    pub fn size(&self) -> u8 {
        1 << (self.registers[CONFIG] >> 5 & 3)
    }

    /// Whether it sends read requests, and not writes.
    #[inline]
    pub fn reads_afar(&self) -> bool {
        self.registers[SOURCE] >> 20 != 0
    }

    /// Whether it uses up the way out of the node that `other` needs.
    fn blocks(&self, other: &Self) -> bool {
        self.phase == Phase::Moving && self.held_back && self.reads_afar() == other.reads_afar()
    }

    fn enter(&mut self, phase: Phase, time: u64) {
        (self.phase, self.time, self.stream.items) = (phase, time, 0);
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
    #[inline]
    fn strides(&self, outer: bool) -> [u32; 2] {
        let both = if outer { self.outer_stride } else { self.registers[STRIDE] };
        [0, 1].map(|side| {
            let shifted = self.has(1 << (SHIFTS + 2 * u32::from(outer) + side));
            ((both >> (16 * side)) as i16 as u32) << if shifted { 16 } else { 0 }
        })
    }

    /// Works out how many of the next items are a [`Stream`].
    pub fn plan_stream(&mut self, layout: &Layout) {
        let ([source, destination], bytes) = (self.addresses(), layout.local_bytes());
        // How many addresses, from `offset` on, surely lie in a core's memory.
        let room = |offset: u32, stride: u32| match stride as i32 {
            _ if offset >= bytes => 0,
            0 => u32::MAX,
            1.. => (bytes - offset).saturating_sub(8) / stride,
            _ => offset / stride.wrapping_neg(),
        };
        let strides = self.strides(false);
        let items = (self.registers[COUNT] & 0xFFFF).saturating_sub(1);
        let items =
            items.min(room(source, strides[0])).min(room(destination & OFFSET_MASK, strides[1]));
        if let Some(to) = layout.node(destination >> 20).filter(|_| self.phase == Phase::Moving) {
            self.stream = Stream { items, strides, to: to as u16, size: self.size() };
        }
    }

    /// The addresses of the stream's next item.
    #[inline(always)]
    pub fn stream_addresses(&self) -> [u32; 2] {
        let mask = u32::from(self.stream.size).wrapping_neg();
        [self.registers[SOURCE] & mask, self.registers[DESTINATION] & mask]
    }

    /// Steps the addresses and counts past one item. Returns whether it was the last.
    #[inline]
    pub fn step(&mut self) -> bool {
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

    /// The present source and destination, without the low bits that the hardware ignores.
    #[inline]
    pub fn addresses(&self) -> [u32; 2] {
        [SOURCE, DESTINATION]
            .map(|register| self.registers[register] & !(u32::from(self.size()) - 1))
    }

    /// Whether its last item is a message.
    #[inline]
    pub fn sends_message(&self) -> bool {
        self.has(MESSAGE)
    }

    pub fn awaits_reply(&self) -> bool {
        self.phase == Phase::AwaitingReply
    }

    /// Writes the register `offset` bytes into the channel's block. If that starts the channel, it
    /// has `fetched` its descriptor in that cycle, or else has `started` without one.
    pub fn write(&mut self, offset: u32, value: u32, fetched: u64, started: u64) -> Effect {
        let register = offset as usize / 4;
        if register == STATUS {
            self.descriptor = value >> 16;
            return Effect::None;
        }
        (self.registers[register], self.stream.items) = (value, 0);
        if register == CONFIG {
            let was_busy = self.phase != Phase::Idle;
            match self.has(STARTUP) {
                true => self.enter(Phase::FetchingDescriptor, fetched),
                false => self.begin(started),
            }
            if self.phase != Phase::Idle {
                return Effect::Started { was_busy };
            }
        } else if register == AUTO0 && self.phase == Phase::Listening {
            let value = u64::from(self.registers[AUTO1]) << 32 | u64::from(value);
            let (item, [_, to]) = (Item { size: self.size(), value }, self.addresses());
            return Effect::Passes { item, to, last: self.step() };
        }
        Effect::None
    }

    /// Starts at `time` on the descriptor that it has been fetching.
    pub fn take_descriptor(&mut self, bytes: &[u8; DESCRIPTOR_BYTES], time: u64) {
        let [config, stride, count, outer_stride, source, destination] =
            std::array::from_fn(|word| u32::from_le_bytes(bytes.as_chunks().0[word]));
        (self.outer_stride, self.descriptor) = (outer_stride, self.registers[CONFIG] >> 16);
        let registers = [config & !STARTUP, stride, count, source, destination];
        self.registers[..AUTO0].copy_from_slice(&registers);
        self.begin(time);
    }

    /// The whole cycles that an item of `ticks` takes, with nothing in its way.
    #[inline]
    pub fn pace(&mut self, ticks: u64) -> u64 {
        let ticks = self.fraction + ticks;
        self.fraction = ticks % TICKS;
        ticks / TICKS
    }

    /// It has moved an item. Its own pace allows the next in cycle `paced`, and the mesh in `sent`.
    #[inline]
    pub fn moved(&mut self, paced: u64, sent: u64, last: bool, awaits_reply: bool) {
        self.held_back = sent > paced;
        match awaits_reply {
            true => self.enter(Phase::AwaitingReply, NEVER),
            false => self.enter(if last { Phase::Ending } else { Phase::Moving }, sent.max(paced)),
        }
    }

    /// [`Channel::step`] and [`Channel::moved`] for `items` of the stream.
    #[inline(always)]
    pub fn streamed(&mut self, items: u32, paced: u64, sent: u64) {
        let [_, _, count, source, destination, ..] = &mut self.registers;
        *source = source.wrapping_add(items.wrapping_mul(self.stream.strides[0]));
        *destination = destination.wrapping_add(items.wrapping_mul(self.stream.strides[1]));
        (*count, self.stream.items) = (*count - items, self.stream.items - items);
        (self.held_back, self.time) = (sent > paced, sent.max(paced));
    }

    /// The cycles that its own pace takes for `items` of `ticks` each.
    pub fn least_cycles(&self, items: u32, ticks: u64) -> u64 {
        (self.fraction + u64::from(items) * ticks) / TICKS
    }

    pub fn end_at(&mut self, time: u64) {
        self.enter(Phase::Ending, time);
    }

    /// Ends the descriptor. A next one is `fetched` in that cycle. Returns whether the channel is
    /// idle, and whether it interrupts its core.
    pub fn end_descriptor(&mut self, fetched: u64) -> (bool, bool) {
        match self.has(CHAIN) {
            true => self.enter(Phase::FetchingDescriptor, fetched),
            false => self.stop(),
        }
        (!self.has(CHAIN), self.has(INTERRUPT))
    }

    pub fn stop(&mut self) {
        self.enter(Phase::Idle, NEVER);
    }
}
