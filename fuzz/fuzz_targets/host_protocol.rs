//! The host library's requests. Each packet follows a byte that gives the length of its payload.
#![no_main]

use std::{path::PathBuf, sync::LazyLock};

use corefield_fuzz::{
    host::{self, HEADER_BYTES, HELLO, LOAD, MAX_PACKETS},
    scratch_file,
};

/// Waits for a word at 0x4000, and exits with it.
static DEVICE: LazyLock<PathBuf> = LazyLock::new(|| {
    let source = "b go ` .org 0x100 ` go: mov r1, #0x4000
        wait: ldr r0, [r1] ` sub r0, r0, #0 ` beq wait ` trap 3";
    scratch_file("device.s", source.as_bytes())
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (mut rest, mut packets) = (bytes, Vec::new());
    while let Some((&payload, after)) = rest.split_first().filter(|_| packets.len() < MAX_PACKETS) {
        let packet;
        (packet, rest) = after.split_at(after.len().min(HEADER_BYTES + usize::from(payload)));
        // Only our own files are named.
        let header = &packet[..packet.len().min(HEADER_BYTES)];
        packets.push(match packet.first_chunk().copied().map(u32::from_le_bytes) {
            Some(HELLO) => header.to_vec(),
            Some(LOAD) => [header, DEVICE.as_os_str().as_encoded_bytes()].concat(),
            _ => packet.to_vec(),
        });
    }
    host::serve(&packets);
});
