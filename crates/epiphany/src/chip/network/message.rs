//! What tiles send to each other.

use crate::{cpu::timers::Event, observers::Origin};

/// One to eight bytes, of which a single store or a step of DMA moves one.
#[derive(Clone, Copy, Debug)]
pub(in crate::chip) struct Item {
    pub size: u8,
    pub value: u64,
}

/// What the arrival of a write sets off.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::chip) enum Tag {
    Plain,
    /// It raises the message interrupt.
    Message,
    /// It completes the receiver's transfer on this channel.
    LastOfChannel(u8),
}

/// An offset is that of memory or a register in the tile that receives the message.
#[derive(Clone, Copy, Debug)]
pub(in crate::chip) enum Message {
    Write {
        offset: u32,
        size: u8,
        value: u64,
        tag: Tag,
        by: Origin,
    },
    /// A load by the core of node `from`. With a value to store if the word is zero, a TESTSET.
    Load {
        offset: u32,
        size: u8,
        from: u16,
        test_set: Option<u32>,
    },
    /// A read by a DMA channel, whose reply is a write to the global address `to`.
    Copy {
        offset: u32,
        size: u8,
        to: u32,
        tag: Tag,
        by: Origin,
    },
    Reply(u64),
    Interrupt(u32),
    Halt,
    /// Something that a parked core polls in another tile, or off the chip, has been written.
    Wake,
    /// Writes have passed the tile's router, and a mesh monitor counts them.
    Count {
        event: Event,
        times: u64,
    },
}
