//! Awkward code stays translated, and gives what the interpreter gives.

use corefield_epiphany::Board;
use fastrand::Rng;

use crate::support::{FIRST, Run, assemble, engines, machine, record, started, word};

const REGISTERS: u32 = FIRST << 20 | 0xF0000;
const STATUS: u32 = REGISTERS + 0x404;
/// Zeros, denormals, the ends of the normal numbers and their neighbours, infinities and NaNs.
const FLOATS: [u32; 12] = [
    0,
    1,
    0x007F_FFFF,
    0x0080_0000,
    0x0080_0001,
    0x3F00_0000,
    0x3F7F_FFFE,
    0x3F80_0001,
    0x7F7F_FFFF,
    0x7F80_0000,
    0x7F80_0123,
    0x7FC0_0456,
];

fn translated_share(board: &Board) -> f64 {
    board.translated_instructions() as f64 / board.instructions() as f64
}

#[test]
fn the_fpu_gives_the_same_bits_and_flags_for_special_operands() {
    let mut random = Rng::with_seed(1);
    // The host flushes denormals only for code that does not read STATUS, and truncates only for
    // code that never rounds to nearest.
    let ways = [
        (0, "nop"),
        (1, "nop"),
        (0, "movfs r5, status"),
        (1, "movfs r5, status"),
        (1, "movts config, r7 ` fadd r5, r7, r7 ` movts config, r6"),
    ];
    let binary = ["fadd", "fsub", "fmul", "fmadd", "fmsub"].map(|op| format!("{op} r0, r1, r2"));
    for operation in
        binary.into_iter().chain(["fabs", "fix", "float"].map(|op| format!("{op} r0, r1")))
    {
        for (config, besides) in ways {
            let program = assemble(&format!(
                "mov r6, {config} ` mov r7, 0 ` movts config, r6
                 1: {besides} ` mov r0, r3 ` {operation} ` mov r4, r0 ` add r8, r8, 1 ` b 1b"
            ));
            let [reference, eager, _] = engines();
            let mut boards =
                [reference, eager].map(|it| started(&machine("e16", &[]), &it, &program, 1, 1));
            for _ in 0..400 {
                let operands = [(); 3].map(|()| FLOATS[random.usize(..12)] | random.u32(..2) << 31);
                let cycles = random.u64(150..200);
                let [expected, got] = boards.each_mut().map(|board| {
                    board
                        .write(REGISTERS + 4, operands.map(u32::to_le_bytes).as_flattened())
                        .unwrap();
                    board.write(STATUS, &[0; 4]).unwrap();
                    board.advance(cycles).unwrap();
                    [REGISTERS + 16, REGISTERS + 20, STATUS].map(|address| word(board, address))
                });
                assert_eq!(
                    expected, got,
                    "{operation} ` {besides}, CONFIG {config}: {operands:x?}"
                );
            }
            assert!(translated_share(&boards[1]) > 0.2, "{operation} ` {besides}");
        }
    }
}

#[test]
fn awkward_loops_stay_translated() {
    let cases: String = (0..80).map(|case| format!("add.l r1, r1, {case} ` b.l 2f\n")).collect();
    let switch = format!(
        "add r2, r2, 8 * 37 ` sub r3, r2, 8 * 80 ` movgte r2, r3 ` mov r3, cases ` add r3, r3, r2 ` jr r3
         cases: {cases} 2:"
    );
    let counting =
        "li r1, -1 ` movts ctimer0, r1 ` movts ctimer1, r1 ` mov r1, 0x450 ` movts config, r1";
    for (name, setup, body) in [
        ("NaN", "li r1, 0x7fc00000", "fmadd r2, r1, r1"),
        ("infinity", "li r1, 0x7f800000", "fmul r2, r1, r1"),
        ("overflow", "li r1, 0x7f000000", "fmul r2, r1, r1"),
        ("timers that count instructions", counting, "fadd r2, r2, r2 ` movfs r3, ctimer1"),
        ("stores to itself", "li r1, 0x80804000", "str r0, [r1] ` nop ` nop"),
        ("a switch", "mov r2, 0", &switch),
    ] {
        let run = Run::one(&format!(
            "{setup} ` li r0, 40000 ` 1: {body} ` sub r0, r0, 1 ` bne 1b ` exit"
        ));
        assert!(translated_share(&run.board) > 0.9, "{name}: {}", translated_share(&run.board));
    }
}

#[test]
fn translated_code_reaches_all_of_a_memory_of_any_size_and_no_more() {
    // The pair of loads walks up a memory of 48 KiB, until the second is the first to leave it.
    let program =
        assemble("mov r1, 0x100 ` 1: ldr r2, [r1] ` ldr r3, [r1, #5] ` add r1, r1, 4 ` b 1b");
    let run = Run::on(&machine("e16", &["local.bytes=49152"]), &program, 1, 1);
    assert!(run.outcome.as_ref().unwrap_err().to_string().contains("0x0000c000"));
    assert!(translated_share(&run.board) > 0.99);
}

#[test]
fn a_profile_is_exact_when_a_hardware_loop_ends_by_writing_status() {
    // Each core rolls the other back, which takes a slice's counts back by running it again.
    let program = assemble(
        "leave_reset ` mov r60, 300 ` movfs r40, coreid ` mov r41, 1 ` eor r40, r40, r41
         lsl r40, r40, 20 ` mov r41, 0x4000 ` orr r40, r40, r41
         top: mov r50, 1f ` movts ls, r50 ` mov r50, 2f ` movts le, r50 ` mov r50, 37 ` movts lc, r50
         .balignw 8, 0x01a2
         1: ldr.l r10, [r41] ` .rept 6 ` add.l r11, r11, r10 ` .endr ` 2: movts.l status, r20
         str r60, [r40] ` sub r60, r60, 1 ` bne top ` exit",
    );
    let [reference, _, usual] = engines();
    let [expected, got] = [(1, reference), (16384, usual)].map(|(window, mut options)| {
        (options.run.profile, options.run.threads) = (true, 1.try_into().ok());
        let machine = machine("e16", &[&format!("schedule.window={window}")]);
        let mut board = started(&machine, &options, &program, 1, 2);
        assert_eq!(board.run(None).unwrap(), 0);
        record(&board)
    });
    assert_eq!(expected, got);
}
