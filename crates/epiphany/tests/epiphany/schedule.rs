//! Compiled programs give one result under every schedule, and parking changes no count.

use std::{fs::File, os::unix::fs::FileExt};

use corefield_epiphany::{BoardOptions, EngineKind, Program};

use crate::support::{
    Run, assemble, compile, machine, record, repository, snapshot, started, word,
};

/// The programs of the benchmarks, each with enough rounds for its slices to have grown.
const PROGRAMS: [(&str, u32); 7] = [
    ("compute", 4),
    ("stencil", 12),
    ("cannon", 8),
    ("locks", 100),
    ("interrupts", 100),
    ("mailbox", 100),
    ("polling", 100),
];

fn benchmark(name: &str, rounds: u32) -> Program {
    let source = repository().join(format!("benches/scale/programs/{name}.c"));
    compile(&source, Some("internal"), &[&format!("-DROUNDS={rounds}")])
}

#[test]
#[ignore = "needs the SDK"]
fn windows_threads_and_engines_change_nothing() {
    for (name, rounds) in PROGRAMS {
        let program = benchmark(name, rounds);
        let outcome = |window: u32, engine, threads: usize| {
            let mut options = BoardOptions::default();
            (options.engine, options.run.threads) = (engine, threads.try_into().ok());
            let machine = machine("e16", &[&format!("schedule.window={window}")]);
            let mut board = started(&machine, &options, &program, 4, 4);
            assert_eq!(board.run(None).unwrap(), 0);
            (board.take_output(), snapshot(&mut board))
        };
        let expected = outcome(1, EngineKind::Interp, 1);
        for (window, threads) in [(16384, 1), (16384, 2), (16384, 7), (100, 1)] {
            let got = outcome(window, EngineKind::Jit, threads);
            assert!(got == expected, "{name}, with a window of {window} on {threads} threads");
        }
    }
}

/// The reference parks cores too, so its check is a twin that counts its turns and cannot be parked.
#[test]
fn a_parked_core_keeps_the_time_of_one_that_executes_every_turn() {
    for (seed, look) in (0..24).zip(
        [
            "ldr r2, [r1]",
            "bl peek",
            "str r1, [r1, #1] ` str r3, [r1, #1] ` ldr r2, [r1]",
            "fadd r10, r11, r11 ` ldr r2, [r1]",
        ]
        .iter()
        .cycle(),
    ) {
        let [parked, counting] = ["r8", "r9"].map(|source| {
            // Each round ends at another point of the waiting core's turn. The other core also
            // reads a word that the loop may be changing, and a timer interrupts both.
            let program = assemble(&format!(
                "b.l main ` .org 12 ` b.l tick ` tick: movts ctimer0, r20 ` movfs r21, iret
                 movfs r22, status ` add r17, r17, r21 ` movts status, r22 ` rti
                 main: mov r20, 7001 + {seed} ` movts ctimer0, r20 ` mov r1, 0x10 ` movts config, r1
                 leave_reset 8 ` mov r3, 0 ` on_core 0x808, waiter ` li r1, 0x80904000
                 1: add r3, r3, 1 ` mov r4, 4000 + 37 * {seed} ` add r4, r4, r3
                 2: sub r4, r4, 1 ` bne 2b ` ldr r5, [r1, #1] ` add r16, r16, r5 ` str r3, [r1]
                 sub r4, r3, 20 ` bne 1b ` exit
                 waiter: mov r1, 0x4000
                 1: add r9, {source}, 1 ` {look} ` sub r2, r2, r3 ` beq 1b
                 movfs r4, ctimer0 ` add r16, r16, r4 ` add r3, r3, 1 ` sub r4, r3, 20 ` blt 1b ` exit
                 peek: ldr r2, [r1] ` rts"
            ));
            let mut run = Run::on(&machine("e16", &[]), &program, 1, 2);
            let record = record(&run.board);
            let sums = [0x808, 0x809].map(|core| run.registers_of::<2>(core, 16));
            assert_eq!(run.outcome.unwrap(), 0);
            let skipped = record.sections["skipped_instructions"].as_u64().unwrap();
            (skipped, (record.cycles, record.instructions, sums))
        });
        assert!(parked.0 > 10_000 && counting.0 == 0, "{look}: {parked:?}, {counting:?}");
        assert_eq!(parked.1, counting.1, "{look}, {seed}");
    }
}

#[test]
fn a_slice_may_end_with_the_store_that_the_mesh_holds_up() {
    for stores in 0..16 {
        // The queue fills after some stores, and each turn of the hardware loop ends with one.
        let program = assemble(&format!(
            "on_core 0x808, 3f ` li r1, 0x80904000 ` mov r2, 1f ` movts ls, r2 ` mov r2, 2f ` movts le, r2
             mov r2, 9 ` movts lc, r2 ` 1: .rept {stores} ` str r2, [r1] ` .endr ` 2: str r2, [r1] ` exit
             3: mov r1, 200 ` 1: sub r1, r1, 1 ` bne 1b ` exit"
        ));
        let outcome = |window: u32| {
            let machine = machine("e16", &[&format!("schedule.window={window}")]);
            let mut board = started(&machine, &BoardOptions::default(), &program, 1, 2);
            (board.run(None).unwrap(), record(&board))
        };
        assert_eq!(outcome(2), outcome(1), "{stores}");
    }
}

#[test]
fn a_core_that_a_host_lets_go_through_shared_memory_does_not_act_in_the_past() {
    // The flag is read early in a long turn, and what follows it reaches the mesh at once.
    let program = assemble(
        "on_core 0x808, 2f ` mov r1, 0x4000 ` li r3, 0x80904000
         1: ldr r2, [r1] ` sub r2, r2, 0 ` bne 1f ` .rept 16 ` nop ` .endr ` b 1b
         1: movts multicast, r2 ` str r2, [r3] ` str r2, [r3, #1] ` exit
         2: mov r1, 0x4000 ` 1: add r4, r4, 1 ` ldr r2, [r1, #1] ` sub r2, r2, 0 ` beq 1b ` exit",
    );
    for delay in 1000..1030 {
        let [usual, exact] = ["schedule.window=16384", "schedule.window=1"].map(|window| {
            let mut options = BoardOptions::default();
            options.shared_memory = true;
            let mut board = started(&machine("e16", &[window]), &options, &program, 1, 2);
            board.advance(delay).unwrap();
            let memory = File::from(board.memory_fd().unwrap().try_clone_to_owned().unwrap());
            memory.write_all_at(&[1], board.memory_offset(0x8080_4000).unwrap()).unwrap();
            board.notice_external_writes();
            assert_eq!(board.run(Some(2000)).unwrap(), 0);
            record(&board)
        });
        assert_eq!(usual, exact, "{delay}");
    }
}

#[test]
fn a_count_passes_through_every_core_of_a_mesh_of_63_by_32() {
    // Each core waits for the count, adds one, and writes it to the next in reading order.
    let program = assemble(
        "movfs r0, coreid ` mov r1, 0x4000 ` mov r2, 0 ` sub r3, r0, 0x40 ` beq add
         wait: ldr r2, [r1] ` sub r2, r2, 0 ` beq wait
         add: add r2, r2, 1 ` add r0, r0, 1 ` lsl r3, r0, 27 ` bne send ` add r0, r0, 32
         lsl r0, r0, 20 ` bne far ` mov r0, 0x40
         send: lsl r0, r0, 20
         far: str r2, [r0, r1] ` exit",
    );
    let mesh = machine("e16", &["grid.rows=63", "grid.cols=32", "grid.first_core=0x40"]);
    let mut board = started(&mesh, &BoardOptions::default(), &program, 63, 32);
    assert_eq!(board.run(None).unwrap(), 0);
    assert_eq!(word(&mut board, 0x0400_4000), 63 * 32);
}
