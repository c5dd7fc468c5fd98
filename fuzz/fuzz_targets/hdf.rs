//! HDF files, as `e_init` names them, and the boards that are built from them.
#![no_main]

use corefield_fuzz::{host, scratch_file};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    host::serve(&[host::hello(&scratch_file("board.hdf", bytes))]);
});
