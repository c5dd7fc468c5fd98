//! ELF files: reading, listing, loading, and the symbols and DWARF lines in a message.
#![no_main]

use corefield::epiphany::Program;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(program) = Program::from_bytes("fuzz.elf", bytes.to_vec()) {
        corefield_fuzz::epiphany::exercise(&program);
    }
});
