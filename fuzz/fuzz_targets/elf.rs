//! ELF files: reading, listing, loading, and the symbols, DWARF lines and variables in a message.
#![no_main]

use std::hint::black_box;

use corefield::epiphany::Program;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(program) = Program::from_bytes("fuzz.elf", bytes.to_vec()) {
        corefield_fuzz::epiphany::exercise(&program);
        let info = program.debug_info();
        for scope in info.scopes.iter().take(16) {
            black_box(program.frames(scope.entry));
            for address in (0x6FE0..0x7010).step_by(4) {
                black_box(program.local_at(address, 4, scope.entry.wrapping_add(8), 0x7000));
            }
        }
        for variable in info.globals.iter().take(16) {
            black_box(variable.ty.declare(&variable.name));
            let start = variable.fixed_address().unwrap_or_default();
            black_box(program.variable_at(start.wrapping_add(variable.ty.size() / 2), 2));
        }
    }
});
