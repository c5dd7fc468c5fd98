//! An editor's messages, after a launch: a request on each line, or else raw bytes with headers.
#![no_main]

use std::io::{Cursor, sink};

use corefield_fuzz::{debugger::debugger, without_paths};

const OPENING: &[u8] = br#"{"type":"request","command":"launch","arguments":{"stopOnEntry":true}}
{"type":"request","command":"configurationDone"}
{"type":"request","command":"stackTrace","arguments":{"threadId":2056}}
{"type":"request","command":"scopes","arguments":{"frameId":1}}"#;

fn framed(lines: &[u8]) -> Vec<u8> {
    let frame =
        |line: &[u8]| [format!("Content-Length: {}\r\n\r\n", line.len()).as_bytes(), line].concat();
    lines.split(|&byte| byte == b'\n').flat_map(frame).collect()
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let bytes = without_paths(bytes);
    let rest = if bytes.starts_with(b"{") { framed(&bytes) } else { bytes };
    let input = Cursor::new([framed(OPENING), rest].concat());
    let _ = corefield_debug::dap::serve(input, sink(), &mut |_| debugger());
});
