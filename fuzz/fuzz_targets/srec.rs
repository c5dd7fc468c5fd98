//! S-records: each input is read as it stands, and again with its checksums put right.
#![no_main]

use corefield::epiphany::Program;

/// `line` with the length and checksum that its other bytes call for.
fn mend(line: &str) -> Option<String> {
    let (kind, digits) = (line.get(..2)?, line.get(4..line.len().checked_sub(2)?)?);
    let length = (digits.len() / 2 + 1) as u8;
    let mut sum = length;
    for at in (0..digits.len()).step_by(2) {
        sum = sum.wrapping_add(u8::from_str_radix(digits.get(at..at + 2)?, 16).ok()?);
    }
    Some(format!("{kind}{length:02X}{digits}{:02X}\n", !sum))
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mended: String = String::from_utf8_lossy(bytes).lines().filter_map(mend).collect();
    for bytes in [bytes, mended.as_bytes()] {
        let Ok(program) = Program::from_bytes("fuzz.srec", bytes.to_vec()) else { continue };
        corefield_fuzz::epiphany::exercise(&program);
        if !bytes.starts_with(b"\x7fELF") {
            let again = Program::from_bytes("again.srec", program.to_srec().into()).unwrap();
            assert_eq!(again.code(), program.code());
        }
    }
});
