//! Encodes the packets that make up nearly all of a trace: events that define no name and carry no
//! annotation. `prost` measures each nested message before it writes it, which would add half to
//! the time of a run whose cores wait often. These packets are short enough to need no measuring.

/// An event on a track. It is encoded to the same bytes as the equal [`super::schema::File`].
#[derive(Clone, Copy)]
pub(super) struct Plain {
    pub timestamp: u64,
    pub kind: i32,
    /// An interned name, or 0 for none.
    pub name: u64,
    pub track: u64,
}

impl Plain {
    pub fn encode(self, out: &mut Vec<u8>) {
        // The tags are those of `File`, then `Packet`, then `Event`.
        message(out, 1, |out| {
            integer(out, 8, self.timestamp);
            integer(out, 10, super::schema::SEQUENCE.into());
            message(out, 11, |out| {
                integer(out, 9, self.kind as u64);
                if self.name != 0 {
                    integer(out, 10, self.name);
                }
                integer(out, 11, self.track);
            });
            if self.name != 0 {
                integer(out, 13, super::schema::NEEDS_STATE.into());
            }
        });
    }
}

/// Writes a field that holds a message of under 128 bytes, whose length therefore takes one.
fn message(out: &mut Vec<u8>, tag: u8, content: impl FnOnce(&mut Vec<u8>)) {
    out.extend([tag << 3 | 2, 0]);
    let start = out.len();
    content(out);
    out[start - 1] = (out.len() - start) as u8;
}

#[inline(always)]
fn integer(out: &mut Vec<u8>, tag: u8, mut value: u64) {
    out.push(tag << 3);
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

#[cfg(test)]
mod tests {
    use prost::Message;

    use super::{super::schema::*, Plain};

    #[test]
    fn the_bytes_are_those_of_prost() {
        let values = || (0..64).flat_map(|bit| [u64::MAX >> bit, 1 << bit]);
        for (timestamp, value) in values().chain([0]).flat_map(|t| values().map(move |v| (t, v))) {
            for (kind, name) in [(BEGIN, value), (INSTANT, 1), (END, 0)] {
                let packet = Packet {
                    timestamp: Some(timestamp),
                    sequence: SEQUENCE,
                    event: Some(Event { kind, name, track: value, ..Event::default() }),
                    flags: if kind == END { 0 } else { NEEDS_STATE },
                    ..Packet::default()
                };
                let mut bytes = Vec::new();
                Plain { timestamp, kind, name, track: value }.encode(&mut bytes);
                assert_eq!(bytes, File { packet: Some(packet) }.encode_to_vec());
            }
        }
    }
}
