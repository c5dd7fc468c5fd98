//! Any bytes as guest code, on two cores: the JIT must match the interpreter at every pause.
//!
//! The first byte chooses the machine, the options and the pauses. The rest is the body of the loop
//! in `jit.s`.
#![no_main]

use std::sync::LazyLock;

use corefield::{
    Record,
    epiphany::{Board, BoardOptions, Program},
};
use corefield_fuzz::epiphany::{PAIR, interpreter, record, start};

const MAX_BODY_BYTES: usize = 0x800;
/// A branch back to the instruction before it, to which the body's length is added.
const BRANCH: u32 = 0xE8;

static FRAME: LazyLock<Program> =
    LazyLock::new(|| Program::assemble("jit.s", include_str!("jit.s")).unwrap());

/// The record, the output, and every core's registers and memory.
fn snapshot(board: &mut Board) -> (Record, Vec<u8>, Vec<u8>, Vec<u8>) {
    let (mut registers, mut memory) = (Vec::new(), Vec::new());
    let mut read = |into: &mut Vec<u8>, address, len| {
        let start = into.len();
        into.resize(start + len, 0);
        board.read(address, &mut into[start..]).unwrap();
    };
    for base in [0x8080_0000, 0x8090_0000] {
        read(&mut registers, base + 0xF0000, 0x100);
        read(&mut registers, base + 0xF0400, 0x40);
        read(&mut memory, base, 0x8000);
    }
    read(&mut memory, 0x8E00_0000, 0x100);
    (record(board), board.take_output(), registers, memory)
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((&choices, body)) = bytes.split_first() else { return };
    let body = &body[..body.len().min(MAX_BODY_BYTES) & !1];
    let back = BRANCH | ((body.len() as u32 + 2) / 2).wrapping_neg() << 8;
    // The first word of padding completes a wide instruction that the body leaves open.
    let code = [body, &[0xA2, 0x01], &back.to_le_bytes()].concat();

    let mut machine = PAIR.clone();
    let settings = ["schedule.window=64", "pipeline.branch_penalty=1", "pipeline.fpu_latency=6"];
    for (bit, setting) in settings.into_iter().enumerate() {
        if choices >> bit & 1 == 1 {
            machine.set(setting).unwrap();
        }
    }
    let mut jit = BoardOptions::default();
    jit.jit_threshold = [3, 9][usize::from(choices >> 3 & 1)].try_into().unwrap();
    let mut boards = [interpreter(), jit].map(|mut options| {
        (options.run.check, options.run.profile) = (choices >> 4 & 3 == 2, choices >> 4 & 3 == 3);
        options.run.perturb = (choices >> 6 == 3).then_some(1);
        let mut board = start(&machine, &options, &FRAME).unwrap();
        for core in board.layout().chip().cores() {
            board.write(core << 20 | FRAME.symbol("body").unwrap(), &code).unwrap();
        }
        board
    });
    for cycles in [1500 + u64::from(choices), 700, 3000] {
        let [expected, found] = boards.each_mut().map(|board| {
            (board.advance(cycles).map_err(|error| error.to_string()), snapshot(board))
        });
        assert_eq!((&expected.0, &expected.1.0), (&found.0, &found.1.0));
        assert_eq!(expected.1.2, found.1.2, "the registers differ");
        assert!(expected == found, "the memory or the output differs");
    }
});
