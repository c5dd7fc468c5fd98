//! Cores that work together.

use corefield_epiphany::{Activity, BoardOptions, CoreState};

use crate::support::{FIRST, Run, assemble, engines, machine, started, word};

/// Two cores pass a count back and forth. `wait` loads the word at r1 into r2 and compares it with r3.
fn ping_pong(wait: &str, settings: &[&str]) -> Run {
    let program = assemble(&format!(
        "mov r1, 0x4000 ` movfs r4, coreid ` mov r5, 1 ` and r3, r4, r5 ` eor r4, r4, r5 ` lsl r4, r4, 20 ` orr r4, r4, r1
         again: {wait} ` bne again
         mov r6, 300 ` 1: sub r6, r6, 1 ` bne 1b
         add r2, r2, 1 ` str r2, [r4] ` add r3, r3, 2 ` sub r2, r3, 400 ` blt again ` exit
         peek: ldr r2, [r1] ` rts"
    ));
    Run::on(&machine("e16", settings), &program, 1, 2)
}

#[test]
fn polling_takes_the_same_time_with_any_window() {
    for wait in ["ldr r2, [r1] ` sub r0, r2, r3", "bl peek ` sub r0, r2, r3"] {
        let [mut default, exact] =
            [&[][..], &["schedule.window=1"]].map(|settings| ping_pong(wait, settings));
        assert_eq!((default.word(0x8080_4000), default.outcome.unwrap()), (400, 0));
        assert_eq!(default.board.cycles(), exact.board.cycles(), "{wait}");
    }
}

#[test]
fn an_interrupt_reaches_a_busy_core_at_once_after_a_long_calm() {
    // Both timers start together. The handler reads its own, and the sender read its before the store.
    let mut run = Run::cores(
        2,
        "b.l main ` .org 36 ` movfs r16, ctimer0 ` exit
         main: leave_reset 0x200 ` li r1, -1 ` movts ctimer0, r1 ` mov r1, 0x10 ` movts config, r1
         on_core 0x808, busy ` li r1, 300000 ` 1: sub r1, r1, 1 ` bne 1b
         li r1, 0x809F042C ` mov r2, 0x200 ` movfs r16, ctimer0 ` str r2, [r1] ` exit
         busy: add r2, r2, 1 ` b busy",
    );
    let ([sent], [heard]) = (run.registers(16), run.registers_of(0x809, 16));
    // A MOVFS takes 14 cycles, the store 1, a hop 3, the entry 4, and the core ends a turn of 5.
    assert!((22..28).contains(&(sent - heard)), "{}", sent - heard);
}

#[test]
fn a_remote_load_sees_a_flag_only_once_it_is_set() {
    // Core 0x808 sends 42 and later sets its own flag. Its neighbour starts to poll that before.
    let mut run = Run::cores(
        2,
        "mov r4, 0x4000 ` li r1, 300000 ` on_core 0x808, reader
         1: sub r1, r1, 1 ` bne 1b ` li r1, 0x80904000 ` mov r2, 42 ` str r2, [r1]
         mov r1, 200 ` 1: sub r1, r1, 1 ` bne 1b ` str r2, [r4]
         mov r1, 5000 ` 1: sub r1, r1, 1 ` bne 1b ` exit
         reader: sub r1, r1, 1000 ` 1: sub r1, r1, 1 ` bne 1b ` li r1, 0x80804000
         1: ldr r2, [r1] ` sub r2, r2, 0 ` beq 1b ` ldr r16, [r4] ` exit",
    );
    assert_eq!(run.registers_of(0x809, 16), [42]);
}

#[test]
fn testset_makes_a_lock() {
    let program = assemble(
        "li r1, 0x80804000 ` mov r2, 0 ` mov r5, 50
         again: mov r0, 1 ` testset r0, [r1, r2] ` sub r0, r0, 0 ` bne again
         ldr r3, [r1, #1] ` add r3, r3, 1 ` str r3, [r1, #1] ` str r2, [r1] ` sub r5, r5, 1 ` bne again ` exit",
    );
    assert_eq!(Run::on(&machine("e16", &[]), &program, 4, 4).word(0x8080_4004), 16 * 50);
}

#[test]
fn code_written_by_another_core_replaces_translated_code() {
    let mut run = Run::cores(
        2,
        "on_core 0x808, writer
         .balignw 8, 0x01a2 ` again: add r16, r16, 1 ` patched: b again ` mov r17, 7 ` exit
         writer: mov r1, 20000 ` 1: sub r1, r1, 1 ` bne 1b
         li r1, 0x80800000 + patched ` mov r2, 0x01a2 ` strh r2, [r1] ` exit",
    );
    let [turns, reached] = run.registers(16);
    assert!(reached == 7 && (20_000..21_000).contains(&turns), "{turns}");
}

#[test]
fn code_runs_from_external_memory_and_from_another_core() {
    let mut run = Run::cores(
        2,
        "on_core 0x808, done ` li r1, far ` jalr r1 ` li r1, 0x80900000 + near ` jalr r1 ` done: exit
         .balignw 8, 0x01a2 ` nop ` nop ` nop ` near: mov r17, 2 ` rts
         .section code_dram, \"ax\" ` far: mov r16, 1 ` rts",
    );
    assert_eq!(run.registers(16), [1, 2]);
    assert!(run.board.cycles() > 500);
}

#[test]
fn a_core_reads_and_interrupts_another_through_its_registers() {
    let mut run = Run::cores(
        2,
        "b.l main ` .org 20 ` b.l woken ` .org 36 ` b.l woken
         woken: movfs r1, ipend ` orr r16, r16, r1 ` rti
         main: leave_reset 0x220 ` on_core 0x808, sleeper
         li r1, 0x809F0404 ` 1: ldr r2, [r1] ` lsl r2, r2, 31 ` bne 1b
         ldr r16, [r1, #(0x704 - 0x404) / 4] ` mov r2, 0x200 ` str r2, [r1, #(0x42C - 0x404) / 4]
         mov r2, 0xC000 ` movts config, r2 ` li r1, 0x80904000 ` str r2, [r1] ` exit
         sleeper: idle ` 1: sub r1, r16, 0x220 ` bne 1b ` exit",
    );
    assert_eq!((run.registers(16), run.word(0x8090_4000)), ([0x809], 0xC000));
}

const BARRIER: &str = "b.l main ` .org 32 ` rti
    main: leave_reset 0x100 ` mov r1, 0x10 ` movts config, r1 ` li r1, -1 ` movts ctimer0, r1
    movfs r1, coreid ` 1: sub r1, r1, 1 ` bne 1b
    gid ` wand ` .balignw 8, 0x01a2 ` gie ` idle ` movfs r16, ctimer0 ` exit";

#[test]
fn wand_releases_all_cores_in_the_same_cycle() {
    let mut run = Run::on(&machine("e16", &[]), &assemble(BARRIER), 4, 4);
    assert_eq!(run.registers_of::<1>(0x8CB, 16), run.registers(16));
    assert_eq!(run.outcome.unwrap(), 0);
}

#[test]
fn wand_waits_for_the_whole_chip_unless_fenced_in() {
    let error = Run::on(&machine("e16", &[]), &assemble(BARRIER), 1, 2).outcome.unwrap_err();
    assert!(error.to_string().contains("cores 0x808, 0x809: waiting at a WAND barrier"), "{error}");
    let mut board =
        started(&machine("e16", &[]), &BoardOptions::default(), &assemble(BARRIER), 1, 2);
    board.write(0x808F_0700, &0x8000u32.to_le_bytes()).unwrap();
    board.write(0x809F_0700, &0xA000u32.to_le_bytes()).unwrap();
    assert_eq!(board.run(None).unwrap(), 0);
}

#[test]
fn sync_starts_the_other_cores() {
    let program = assemble("movfs r16, coreid ` on_core 0x808, 1f ` sync ` 1: exit");
    let mut board = started(&machine("e16", &[]), &BoardOptions::default(), &program, 1, 1);
    let other = board.layout().group(3, 3, 1, 1).unwrap();
    board.load(&program, other, other).unwrap();
    board.advance(1000).unwrap();
    assert_eq!(word(&mut board, 0x8CBF_0040), 0x8CB);
}

#[test]
fn a_multicast_reaches_those_that_listen() {
    let mut run = Run::cores(
        4,
        "movfs r1, coreid ` lsl r1, r1, 31 ` beq 1f ` mov r1, 0x123 ` movts multicast, r1
         1: on_core 0x808, 2f ` mov r1, 0x3000 ` movts config, r1 ` li r2, 0x12304000 ` str r1, [r2] ` 2: exit",
    );
    assert_eq!(
        [0x809, 0x80A, 0x80B].map(|core| run.word(core << 20 | 0x4000)),
        [0x3000, 0, 0x3000]
    );
}

#[test]
fn a_protected_page_refuses_writes_and_interrupts() {
    let mut run = Run::one(
        "b.l main ` .org 8 ` add r16, r16, 1 ` rti
         main: leave_reset 4 ` mov r1, 0x10 ` movts memprotect, r1 ` mov r2, 0x4FFC ` mov r3, 3000
         1: str r1, [r2] ` str r1, [r2, #1] ` sub r3, r3, 1 ` bne 1b ` movfs r17, memstatus ` exit",
    );
    assert_eq!(
        (run.registers(16), run.word(0x8080_4FFC), run.word(0x8080_5000)),
        ([3000, 4], 0, 0x10)
    );
}

#[test]
fn senders_share_a_link_and_are_held_back() {
    let stores = |target: u32, cols: u32| {
        let source = format!(
            "on_core 0x80B, 1f ` exit ` 1: li r1, {target} ` .rept 600 ` str r0, [r1] ` .endr ` exit"
        );
        Run::cores(cols, &source).board.cycles()
    };
    // A core sends one write in 2 cycles, a link carries one a cycle, and the link off the chip one in 14.
    assert!((1200..1260).contains(&stores(0x80B0_4000, 1)));
    assert!((1200..1260).contains(&stores(0x80B0_4000, 2)));
    assert!((1800..1860).contains(&stores(0x80B0_4000, 3)));
    assert!((14 * 590..14 * 600).contains(&stores(0x8E00_0000, 1)));
}

#[test]
fn a_monitor_counts_the_writes_that_enter_on_its_side() {
    // The middle core counts what comes from the west on timer 0, and from the east on timer 1.
    let mut run = Run::cores(
        3,
        "mov r1, 1000 ` movts ctimer0, r1 ` movts ctimer1, r1 ` mov r1, 0xCD0 ` movts meshconfig, r1
         mov r1, 0xFE0 ` movts config, r1 ` on_core 0x808, 1f
         li r1, 0x80A04000 ` .rept 7 ` str r1, [r1] ` .endr ` 1: exit",
    );
    assert_eq!([0x809F_0438, 0x809F_043C].map(|timer| 1000 - run.word(timer)), [7, 0]);
}

#[test]
fn the_host_halts_resumes_resets_and_wakes_a_core() {
    let program = assemble(
        "li r1, 0x8E000000 ` 1: ldr r2, [r1] ` sub r2, r2, 0 ` beq 1b ` .balignw 8, 0x01a2 ` 2: add r16, r16, 1 ` b 2b",
    );
    let mut board = started(&machine("e16", &[]), &BoardOptions::default(), &program, 1, 1);
    assert_eq!(
        (board.advance(1 << 40).unwrap(), board.core_state(FIRST)),
        (Activity::Quiet, Some(CoreState::Polling))
    );
    let mut after = |address: u32, value: u32| {
        board.write(address, &value.to_le_bytes()).unwrap();
        board.advance(5000).unwrap();
        (board.core_state(FIRST).unwrap(), word(&mut board, 0x808F_0040))
    };
    let (state, count) = after(0x8E00_0000, 1);
    assert!(state == CoreState::Running && count > 700);
    assert_eq!(after(0x808F_0448, 1), (CoreState::Halted, count));
    assert_eq!(after(0x808F_0448, 0), (CoreState::Running, count + 1000));
    assert_eq!(after(0x808F_070C, 1), (CoreState::Halted, count + 1000));
    assert_eq!(after(0x808F_070C, 0), (CoreState::Idle, count + 1000));
}

/// Register r16 of core `id` after a run on the first three cores, for each of 40 seeds.
fn perturbed(source: &str, id: u32) -> Vec<u32> {
    let (machine, program) = (machine("e16", &[]), assemble(source));
    let run = |mut options: BoardOptions, seed| {
        options.run.perturb = Some(seed);
        let mut board = started(&machine, &options, &program, 1, 3);
        assert_eq!(board.run(Some(1_000_000)).unwrap(), 0);
        (word(&mut board, id << 20 | 0xF0040), board.cycles())
    };
    let on_both_engines = |seed| {
        let [interpreter, jit, _] = engines();
        let outcome = run(interpreter, seed);
        assert_eq!(outcome, run(jit, seed));
        outcome.0
    };
    (0..40).map(on_both_engines).collect()
}

#[test]
fn perturbation_lets_a_flag_overtake_data_only_on_another_route() {
    // Core 0x808 stores 7 and then raises a flag in 0x809, which reads the 7.
    let source = |data: u32| {
        format!(
            "li r1, {data} ` li r2, 0x80904004 ` on_core 0x808, 1f
             mov r3, 2000 ` 3: sub r3, r3, 1 ` bne 3b ` mov r3, 7 ` str r3, [r1] ` str r3, [r2] ` exit
             1: on_core 0x809, 2f ` mov r2, 0x4004 ` 3: ldr r3, [r2] ` sub r3, r3, 0 ` beq 3b
             ldr r16, [r1] ` 2: exit"
        )
    };
    let (beside_the_flag, elsewhere) = (source(0x8090_4000), source(0x80A0_4000));
    assert_eq!(Run::cores(3, &elsewhere).registers_of(0x809, 16), [7]);
    assert_eq!(perturbed(&beside_the_flag, 0x809), [7; 40]);
    let stale = perturbed(&elsewhere, 0x809).iter().filter(|&&value| value == 0).count();
    assert!((3..30).contains(&stale), "{stale}");
}

#[test]
fn perturbation_changes_which_core_starts_first() {
    let winners = perturbed(
        "li r1, 0x80904000 ` mov r2, 0 ` movfs r16, coreid ` testset r16, [r1, r2] ` exit",
        0x809,
    );
    assert!([0, 0x808, 0x80A].iter().all(|winner| winners.contains(winner)), "{winners:?}");
}
