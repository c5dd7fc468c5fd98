//! The packets of the host library. `sdk/e-hal/src/protocol.h` is the other side.
//!
//! Every host is little-endian, and every field is 32 bits wide, except for times.

pub(crate) const VERSION: u32 = 2;
pub(crate) const MAX_PAYLOAD: usize = 4096;
const REQUEST_WORDS: usize = 13;
pub(crate) const MAX_PACKET: usize = 4 * REQUEST_WORDS + MAX_PAYLOAD;

/// Cores of the board, in absolute coordinates.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Rectangle {
    pub first_core: u32,
    pub rows: u32,
    pub cols: u32,
}

/// Bytes at a global address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Span {
    pub address: u32,
    pub size: u32,
}

/// A loop that `sdk/e-hal/src/probe.c` has found.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Spin<'a> {
    /// Every lap has the same registers, so only a change of memory can end it.
    pub is_steady: bool,
    pub writes: bool,
    spans: &'a [u8],
}

impl Spin<'_> {
    pub fn spans(self) -> impl Iterator<Item = Span> {
        self.spans.as_chunks().0.iter().map(|&bytes| {
            let pair = u64::from_le_bytes(bytes);
            Span { address: pair as u32, size: (pair >> 32) as u32 }
        })
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Call<'a> {
    /// `e_init`. The reply describes the board, and carries its memory and a lifeline.
    Hello {
        version: u32,
        hdf_path: &'a [u8],
    },
    /// The program is exiting.
    Goodbye {
        status: u32,
    },
    Read(Span),
    Write {
        address: u32,
        bytes: &'a [u8],
    },
    /// Brings the board up to the host's time. Unless its size is zero, the host is about to copy
    /// this span from the shared memory.
    CatchUp {
        read: Span,
    },
    /// The host goes round a loop that touches these spans through pointers.
    Spin(Spin<'a>),
    Sleep {
        seconds: u32,
        nanoseconds: u32,
    },
    Load {
        cores: Rectangle,
        group: Rectangle,
        path: &'a [u8],
    },
    ResetSystem,
    ResetCore {
        core: u32,
    },
    AllocateRegion {
        name: &'a [u8],
        size: u32,
    },
    AttachRegion {
        name: &'a [u8],
    },
    ReleaseRegion {
        name: &'a [u8],
    },
    PrepareRegionTable,
    ReadFpga {
        register: u32,
    },
    WriteFpga {
        register: u32,
        value: u32,
    },
    /// A message that the library has printed.
    Report {
        is_error: bool,
        text: &'a [u8],
    },
    Notice(Notice<'a>),
}

/// What the library tells a board that is being checked. It takes no simulated time.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Notice<'a> {
    /// A copy through the shared memory.
    Copied { address: u32, size: u32, is_write: bool },
    /// The next transfers return to this address in the program's file; zero if unknown.
    Caller { address: u32, program: &'a [u8] },
}

/// A call, and what the host did since its last.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Request<'a> {
    pub call: Call<'a>,
    /// The library has copied into the shared memory.
    pub wrote_memory: bool,
    /// Without a page fault, the program cannot have used a mapped pointer for the first time.
    pub had_page_fault: bool,
    /// The program has threads, or has forked.
    pub is_concurrent: bool,
    /// The library answers the signal that asks whether the program spins on a pointer.
    pub can_probe: bool,
    /// The host's simulated time, in nanoseconds.
    pub time: u64,
    /// The program has 64-bit pointers, and is not one of the SDK's tools.
    pub has_wide_pointers: bool,
}

impl<'a> Request<'a> {
    pub fn decode(packet: &'a [u8]) -> Option<Self> {
        let (header, payload) = packet.split_at_checked(4 * REQUEST_WORDS)?;
        let word = |index: usize| u32::from_le_bytes(header.as_chunks().0[index]);
        let argument = |index: usize| word(5 + index);
        let rectangle = |index| Rectangle {
            first_core: argument(index),
            rows: argument(index + 1),
            cols: argument(index + 2),
        };
        let span = Span { address: argument(0), size: argument(1) };
        let call = match word(0) {
            0 => Call::Hello { version: argument(0), hdf_path: payload },
            1 => Call::Goodbye { status: argument(0) },
            2 if span.size as usize <= MAX_PAYLOAD => Call::Read(span),
            3 => Call::Write { address: argument(0), bytes: payload },
            4 => Call::CatchUp { read: span },
            5 => Call::Sleep { seconds: argument(0), nanoseconds: argument(1) },
            6 => Call::Load { cores: rectangle(0), group: rectangle(3), path: payload },
            7 => Call::ResetSystem,
            8 => Call::ResetCore { core: argument(0) },
            9 => Call::AllocateRegion { name: payload, size: argument(0) },
            10 => Call::AttachRegion { name: payload },
            11 => Call::ReleaseRegion { name: payload },
            12 => Call::PrepareRegionTable,
            13 => Call::ReadFpga { register: argument(0) },
            14 => Call::WriteFpga { register: argument(0), value: argument(1) },
            15 => Call::Report { is_error: argument(0) != 0, text: payload },
            16 => Call::Notice(Notice::Copied {
                address: argument(0),
                size: argument(1),
                is_write: argument(2) != 0,
            }),
            17 => Call::Notice(Notice::Caller { address: argument(0), program: payload }),
            18 => Call::Spin(Spin {
                is_steady: argument(0) != 0,
                writes: argument(1) != 0,
                spans: payload,
            }),
            _ => return None,
        };
        Some(Self {
            call,
            wrote_memory: word(1) & 1 != 0,
            had_page_fault: word(1) & 2 != 0,
            is_concurrent: word(1) & 4 != 0,
            can_probe: word(1) & 8 != 0,
            time: u64::from(word(3)) << 32 | u64::from(word(2)),
            has_wide_pointers: word(4) == 8,
        })
    }
}

#[derive(Debug, Default)]
pub(crate) struct Reply {
    /// Zero, one of the two constants, or a value for `errno`.
    pub status: i32,
    /// No core can run until the host acts, so the library need not report copies at once.
    pub board_is_quiet: bool,
    /// Nor does any core wait for memory to change.
    pub board_ignores_writes: bool,
    /// The checker wants to hear of every copy and caller.
    pub board_is_checked: bool,
    /// The sleep should also last its full length by the wall clock.
    pub sleep_for_real: bool,
    /// The spans that the host has read are still watched, and have not changed.
    pub keeps_polls: bool,
    /// The host may be looking at running cores through a pointer.
    pub is_watched_by_pointer: bool,
    /// The cores may run between calls.
    pub runs_freely: bool,
    /// When the call ends for the host, in nanoseconds, and how far the board has run. Up to then
    /// the library may answer reads of the watched spans by itself.
    pub time: u64,
    pub board_time: u64,
    pub payload: Vec<u8>,
}

impl Reply {
    /// The payload is the message.
    pub const REFUSED: i32 = -1;
    /// The run is over, and the simulator has said why.
    pub const STOPPED: i32 = -2;

    pub fn encode(&self) -> Vec<u8> {
        let flags = u32::from(self.board_is_quiet)
            | u32::from(self.sleep_for_real) << 1
            | u32::from(self.board_ignores_writes) << 2
            | u32::from(self.board_is_checked) << 3
            | u32::from(self.keeps_polls) << 4
            | u32::from(self.is_watched_by_pointer) << 5
            | u32::from(self.runs_freely) << 6;
        let mut packet = words(&[self.status.cast_unsigned(), flags]);
        packet.extend([self.time, self.board_time].iter().flat_map(|time| time.to_le_bytes()));
        packet.extend(self.payload.iter().take(MAX_PAYLOAD));
        packet
    }
}

pub(crate) fn words(values: &[u32]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn malformed_requests_are_not_decoded() {
        let read = |size| words(&[2, 0, 0, 0, 0, 0x8080_0000, size, 0, 0, 0, 0, 0, 0]);
        assert!(Request::decode(&read(4)).is_some());
        assert!(Request::decode(&read(4)[..51]).is_none());
        assert!(Request::decode(&read(u32::MAX)).is_none());
        assert!(Request::decode(&words(&[99; 13])).is_none());
    }
}
