//! A small run for the debugger's front ends to work on.

use std::sync::LazyLock;

use corefield::epiphany::Program;
use corefield_debug::{Debugger, Error};

use crate::epiphany::{PAIR, interpreter, start};

/// Each core counts in the first core's memory, through a call, and exits.
static PROGRAM: LazyLock<Program> = LazyLock::new(|| {
    let source = "b main
        .org 0x100
        main: mov sp, #0x7000
        mov r4, #3
        again: bl bump
        sub r4, r4, #1
        bne again
        mov r0, #0
        trap 3
        bump: mov r1, %low(count)
        movt r1, #0x8080
        ldr r0, [r1]
        add r0, r0, #1
        str r0, [r1]
        rts
        .data
        count: .word 0";
    Program::assemble("count.s", source).unwrap()
});

/// A run that ends soon, whatever is done to it.
pub fn debugger() -> Result<Debugger, Error> {
    Debugger::run(|| start(&PAIR, &interpreter(), &PROGRAM), Some(2000), |_, _| {})
}
