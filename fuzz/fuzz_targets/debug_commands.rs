//! The debugger's commands, and the C expressions in them.
#![no_main]

use corefield_fuzz::{debugger::debugger, without_paths};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let script = without_paths(bytes);
    // A slash is kept where it begins a format or divides.
    let is_plain = |line: &[u8]| line.starts_with(b"p") || line.starts_with(b"x");
    let lines = bytes.split(|&byte| byte == b'\n').zip(script.split(|&byte| byte == b'\n'));
    let lines: Vec<_> = lines.map(|(own, safe)| if is_plain(own) { own } else { safe }).collect();
    let script = lines.join(&b'\n');
    let _ = corefield_debug::terminal::serve(debugger().unwrap(), &script[..], std::io::sink());
});
