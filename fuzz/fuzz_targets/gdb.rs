//! GDB's packets: one on each line, or else raw bytes with their own checksums.
#![no_main]

use std::io::{Cursor, sink};

use corefield_fuzz::debugger::debugger;

fn framed(body: &[u8]) -> Vec<u8> {
    let sum = body.iter().fold(0, |sum: u8, &byte| sum.wrapping_add(byte));
    [b"$", body, format!("#{sum:02x}").as_bytes()].concat()
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let input = match bytes.first() {
        Some(b'$' | b'+') => bytes.to_vec(),
        _ => bytes.split(|&byte| byte == b'\n').flat_map(framed).collect(),
    };
    let _ = corefield_debug::gdb::serve(debugger().unwrap(), Cursor::new(input), sink());
});
