//! The demo's Epiphany section: two programs swap messages through each other's memory.

use std::{ffi::CStr, fmt::Write};

use corefield_epiphany::{Board, BoardOptions, Program};
use corefield_fabric::Machine;

/// `swap` is a link to `examples/epiphany/swap`, so that the crate's package holds the files.
const PROGRAMS: [(&str, &str); 2] =
    [("west.s", include_str!("swap/west.s")), ("east.s", include_str!("swap/east.s"))];
/// Where each program expects its neighbour's message.
const MAILBOX: u32 = 0x3000;

pub fn demo() -> anyhow::Result<String> {
    let mut board = Board::new(&Machine::load("e16")?, &BoardOptions::default())?;
    let group = board.layout().group(0, 0, 1, 2)?;
    for (col, (name, source)) in (0..).zip(PROGRAMS) {
        board.load(
            &Program::assemble(name, source)?,
            board.layout().group(0, col, 1, 1)?,
            group,
        )?;
    }
    board.start(group);
    board.run(None)?;

    let mut text =
        "Epiphany e16: two programs on a 1x2 work group write to each other's memory\n".to_owned();
    for id in group.cores() {
        let (address, mut sender, mut message) = (id << 20 | MAILBOX, [0; 4], [0; 64]);
        board.read(address, &mut sender)?;
        board.read(address + 4, &mut message)?;
        let (sender, message) = (u32::from_le_bytes(sender), CStr::from_bytes_until_nul(&message)?);
        writeln!(text, "  core {id:#x} holds at {address:#x}: id {sender:#x}, {message:?}")?;
    }
    writeln!(text, "  {} instructions in {} cycles", board.instructions(), board.cycles())?;
    Ok(text)
}
