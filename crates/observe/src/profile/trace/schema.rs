//! The part of Perfetto's published trace format that we write. The numbers are its field tags.

use prost::Message;

#[derive(Message)]
pub(super) struct Packet {
    #[prost(uint64, optional, tag = 8)]
    pub timestamp: Option<u64>,
    #[prost(uint32, tag = 10)]
    pub sequence: u32,
    #[prost(message, optional, tag = 11)]
    pub event: Option<Event>,
    #[prost(message, optional, tag = 12)]
    pub interned: Option<Interned>,
    #[prost(uint32, tag = 13)]
    pub flags: u32,
    #[prost(message, optional, tag = 60)]
    pub track: Option<Track>,
}

/// A whole file. Such messages join into one when they are written end to end.
#[derive(Message)]
pub(super) struct File {
    #[prost(message, optional, tag = 1)]
    pub packet: Option<Packet>,
}

/// The value of [`Packet::sequence`]: one writer makes every packet.
pub(super) const SEQUENCE: u32 = 1;

/// Values of [`Packet::flags`]: interned names start here, and this packet uses them.
pub(super) const STATE_CLEARED: u32 = 1;
pub(super) const NEEDS_STATE: u32 = 2;

#[derive(Message)]
pub(super) struct Event {
    #[prost(message, repeated, tag = 4)]
    pub annotations: Vec<Annotation>,
    #[prost(int32, tag = 9)]
    pub kind: i32,
    #[prost(uint64, tag = 10)]
    pub name: u64,
    #[prost(uint64, tag = 11)]
    pub track: u64,
}

/// Values of [`Event::kind`].
pub(super) const BEGIN: i32 = 1;
pub(super) const END: i32 = 2;
pub(super) const INSTANT: i32 = 3;

#[derive(Message)]
pub(super) struct Annotation {
    #[prost(uint64, optional, tag = 3)]
    pub value: Option<u64>,
    #[prost(string, tag = 10)]
    pub name: String,
}

#[derive(Message)]
pub(super) struct Interned {
    #[prost(message, repeated, tag = 2)]
    pub event_names: Vec<Name>,
}

#[derive(Message)]
pub(super) struct Name {
    #[prost(uint64, tag = 1)]
    pub id: u64,
    #[prost(string, tag = 2)]
    pub name: String,
}

#[derive(Message)]
pub(super) struct Track {
    #[prost(uint64, tag = 1)]
    pub id: u64,
    #[prost(string, tag = 2)]
    pub name: String,
    #[prost(uint64, tag = 5)]
    pub parent: u64,
    #[prost(int32, tag = 11)]
    pub child_ordering: i32,
    #[prost(int32, tag = 12)]
    pub rank: i32,
}

/// The value of [`Track::child_ordering`] that sorts children by their ranks.
pub(super) const BY_RANK: i32 = 3;
