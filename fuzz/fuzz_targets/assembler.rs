//! Assembly source. What assembles must also read back from the ELF file that is written for it.
#![no_main]

use corefield::epiphany::Program;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(program) = Program::assemble("fuzz.s", &String::from_utf8_lossy(bytes)) {
        corefield_fuzz::epiphany::exercise(&program);
        let again = Program::from_bytes("again.elf", program.to_elf()).unwrap();
        assert!(again.code() == program.code());
    }
});
